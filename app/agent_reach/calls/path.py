"""The one path of a capability call, whichever door it came through.

resolve → bind → authorise → quota → idempotency → approval → gate → record intent → send → shape → record outcome
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import Any

from agent_reach.access.quotas import Quotas
from agent_reach.calls import ledger, steps
from agent_reach.calls.admission import Denied, admit
from agent_reach.calls.cache import ResultCache
from agent_reach.calls.call import DIRECT, Call, Origin, Outcome
from agent_reach.calls.needs import Need, needs_of, unmet
from agent_reach.calls.refusals import SwitchedOff, call_refusal, refusal
from agent_reach.calls.sending import broken, send, shape
from agent_reach.calls.switches import Switches
from agent_reach.calls.webhook import Webhooks
from agent_reach.capabilities.aside import aside_if_large
from agent_reach.catalog.capability import Capability
from agent_reach.config.operations import ABSENT
from agent_reach.config.settings import Settings
from agent_reach.errors import ReachError, StoreUnavailable
from agent_reach.ids import new_id
from agent_reach.outbound.gate import Gate
from agent_reach.outbound.tasks import Tasks
from agent_reach.visit import Visit

Begin = Callable[[Call, float], Awaitable[Outcome | None]]
"""Records a call's intent, with its deadline. It gives an outcome if someone else got there first."""


class Calls:
    def __init__(self, settings: Settings, quotas: Quotas, webhooks: Webhooks, tasks: Tasks, gate: Gate) -> None:
        self._public_url = settings.public_url
        self._quotas, self._webhooks, self._tasks, self._gate = quotas, webhooks, tasks, gate
        self._cache = ResultCache()
        self.switches = Switches()

    async def listed(self, visit: Visit) -> list[Capability]:
        """What this caller may call now."""
        off = await self.switches.off(visit.store)
        return [capability for capability in visit.snapshot.listed(visit.caller) if capability.name not in off]

    def dry_run(self, visit: Visit, name: str, arguments: Any) -> dict[str, Any]:
        """What would be decided and sent. Nothing is touched."""
        capability = visit.snapshot.resolve(visit.caller, name)
        try:
            call = admit(visit, capability, arguments, new_id("call_"), DIRECT)
            needs = self.needs(call)
        except Denied as denied:
            return {"capability": capability.name, "decision": "deny", "rule": denied.rule}
        verdict = {"decision": "approve" if needs else "allow", "rule": call.decision.rule}
        parked = {"reasons": [need.reason for need in needs], "approvers": unmet(needs, ())} if needs else {}
        return {"capability": capability.name, **verdict, **parked, "request": call.request()}

    async def invoke(
        self, visit: Visit, name: str, arguments: Any, *, key: str | None = None, origin: Origin = DIRECT
    ) -> Outcome:
        """An outcome that is `ok` or `pending_approval`. Anything else is raised, once it has been recorded."""
        call_id, capability, call = new_id("call_"), None, None
        try:
            capability = visit.snapshot.resolve(visit.caller, name)
            call = await self.admit(visit, capability, arguments, call_id, origin)
            await self.check_on(call)
            needs = self.needs(call)
            if not origin.compensates:
                await self._quotas.admit_call(visit.caller, visit.snapshot.quotas, visit.store, call.decision.rates)
            if origin.undoes:
                call.key = ledger.undo_key(origin.undoes)
            elif key is not None:
                call.key = ledger.user_key(visit.caller.user_id, key)
            if call.key and (first := await visit.store.calls.by_key(call.key)):
                return await ledger.replay(call, first)
            if needs and not origin.compensates and unmet(needs, origin.signatures):
                return await self._park(call, needs)
            return await self.run(call, self._begin if call.key or capability.level != "read" else None)
        except ReachError as error:
            if not (call and call.recorded) and not isinstance(error, StoreUnavailable):
                # Without the capability we cannot know which arguments are redacted, so none are kept.
                await visit.record(
                    call_refusal(visit, capability, arguments, call_id, error)
                    if capability
                    else refusal(visit, "call", name, error, call_id=call_id)
                )
            error.call_id = error.call_id or call_id
            raise

    async def refuse(self, visit: Visit, name: str, error: ReachError) -> None:
        """Record a call that its door turned away, such as one whose body could not be read."""
        error.call_id = new_id("call_")
        await visit.record(refusal(visit, "call", name, error, call_id=error.call_id))

    async def admit(self, visit: Visit, capability: Capability, arguments: Any, call_id: str, origin: Origin) -> Call:
        """Values are redacted as they were given, in case the call is refused, and then as they were bound."""
        if private := capability.arguments.redacted or capability.steps:
            await self.note_redacted(visit, capability, arguments)
        call = admit(visit, capability, arguments, call_id, origin)
        if private:
            await self.note_redacted(visit, capability, call.invocation.arguments)
        if visit.redacted:
            recorded = capability.masker.data(capability.arguments.recorded(call.invocation.arguments))
            call.audited = visit.redacted.data(recorded)
            await visit.redact(call.derived())
        return call

    def needs(self, call: Call) -> list[Need]:
        return needs_of(call) + steps.plan(call) if call.capability.steps else needs_of(call)

    async def check_on(self, call: Call) -> None:
        if off := await self.switches.off(call.visit.store):
            for name in (call.capability.name, *(step.spec.call for step in call.capability.steps if not step.when)):
                if name in off:
                    raise SwitchedOff(f"An admin has switched {name} off. Nothing was done.")

    async def note_redacted(self, visit: Visit, capability: Capability, arguments: Any) -> None:
        if isinstance(arguments, dict):
            own = capability.arguments.redacted_values(arguments)
            await visit.redact(own + steps.redacted_values(capability, visit.snapshot, arguments))

    async def run(self, call: Call, begin: Begin | None) -> Outcome:
        """From the gate on. A call with no `begin` is a plain read, which needs no row."""
        if begin is None:
            return await self._gated(call, None)
        # In a task of its own, so that a client that hangs up never cancels a write.
        return await self._tasks.shielded(self._gated(call, begin))

    async def _gated(self, call: Call, begin: Begin | None) -> Outcome:
        capability, visit = call.capability, call.visit
        if capability.steps:  # it holds no slot, or its own steps could wait on it for ever
            return await self._carry_out(call, begin, steps.allowance(call))
        cache_key = self._cache.key(call) if capability.spec.cache and not begin else None
        if cache_key and (result := self._cache.get(cache_key)) is not ABSENT:
            await visit.record(call.entry("ok", result=result, cached=True))
            return Outcome("ok", call.id, capability.name, result)
        tenant, weight, total = visit.caller.tenant, visit.snapshot.weight, capability.spec.timeouts.total
        # Its own gate first, so that calls queued for one slow backend hold no slots of the shared one.
        gate = capability.gate.get()
        await gate.acquire(tenant, weight, total)
        try:
            await self._gate.acquire(tenant, weight, total)
            try:
                outcome = await self._carry_out(call, begin, total)
            finally:
                self._gate.release(tenant)
        finally:
            gate.release(tenant)
        if cache_key:
            self._cache.put(cache_key, outcome.result, capability.spec.cache or 0)
        return outcome

    async def _carry_out(self, call: Call, begin: Begin | None, total: float) -> Outcome:
        capability, visit = call.capability, call.visit
        if begin is None:
            await visit.store.ready()
        elif first := await begin(call, time.time() + total + ledger.GRACE):
            return first
        call.recorded = True
        visit.wrote |= capability.level != "read"
        try:
            reply = await (send(call, capability.adapter) if capability.adapter else steps.run(self, call))
            size = sum(len(attempt.reply) for attempt in call.invocation.attempts)
            result = await aside_if_large(size, shape, capability, reply)
        except Exception as raised:
            error = raised if isinstance(raised, ReachError) else broken(call, raised)
            error.call_id = call.id
            await (ledger.close_failed(call, error) if begin else visit.record(call.entry("failed", error=error)))
            raise error from error.__cause__
        except asyncio.CancelledError:
            if begin is None:
                self._tasks.start(visit.record(call.entry("cancelled")))
            raise
        await (ledger.close_ok(call, reply, result) if begin else visit.record(call.entry("ok", result=result)))
        return Outcome("ok", call.id, capability.name, result)

    async def _begin(self, call: Call, deadline: float) -> Outcome | None:
        first = await ledger.open_row(
            call, "running", deadline, call.entry("running"), state=ledger.running_state(call)
        )
        return await ledger.replay(call, first) if first else None

    async def _park(self, call: Call, needs: list[Need]) -> Outcome:
        visit, capability, invocation = call.visit, call.capability, call.invocation
        if call.origin.parent_id:
            raise Denied(capability.name, f"this step needs an approval that was not given ({needs[0].reason})")
        reasons = list(dict.fromkeys(need.reason for need in needs))
        url = f"{self._public_url}/console/approvals/{call.id}"
        approval = {"url": url, "reasons": reasons, "needs": unmet(needs, ()), "signatures": []}
        arguments = capability.arguments.shown(invocation.arguments)
        state = {
            "arguments": arguments,
            "request": call.request(),
            "caller": asdict(visit.caller),
            "subject": asdict(invocation.caller),
            "context": invocation.context,
            "private": call.private_in(arguments),
            "undoes": call.origin.undoes,
            "fingerprint": steps.fingerprint(capability, visit.snapshot),
        }
        expires = time.time() + visit.snapshot.tenant.spec.approvals.expire
        entry = call.entry("pending_approval", reasons=reasons)
        if first := await ledger.open_row(call, "pending_approval", expires, entry, approval=approval, state=state):
            return await ledger.replay(call, first)
        visit.wrote = True
        self._webhooks.announce(visit.snapshot, visit.store, call.id)
        return Outcome("pending_approval", call.id, capability.name, approval=approval, expires_at=expires)
