"""The calls of a model's turn: reads together, writes in order and once, and each through the one call path."""

import asyncio
import re
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any

from agent_reach.agents.lease import Lease
from agent_reach.agents.results import envelope
from agent_reach.agents.transcript import SEARCH, Slot
from agent_reach.calls import ledger
from agent_reach.calls.call import Outcome
from agent_reach.calls.path import Calls
from agent_reach.calls.sending import unknown
from agent_reach.catalog.agents import MIN_RESULT_BYTES, Agent
from agent_reach.catalog.capability import Capability
from agent_reach.catalog.search import search
from agent_reach.catalog.snapshot import normalise
from agent_reach.config.problems import suggest
from agent_reach.errors import Conflict, InvalidArguments, NotFound, ReachError, StoreUnavailable
from agent_reach.jsonio import TooDeep, dumps_text, loads
from agent_reach.providers.types import ChatResult, Tool
from agent_reach.store.records import CallRow

_MAX_CALLS = 64
_MAX_NESTING = 64
_MAX_NAME = 100
_HITS = 8
_FINAL_ERRORS = ("outcome_unknown", "business_error", "approval_denied", "approval_expired")
"""After any other error nothing was done and nobody said no, so the model may ask again."""
_PAIR = re.compile(r"""\b(\w{1,64})["']? ?: ?(?:"([^"]{1,999})"|'([^']{1,999})'|([\w.-]{1,99})(?=[\s,}]))""")
_SEARCH_TOOL = Tool(
    SEARCH,
    "Find the tools for a task. Most tools are not listed until a search finds them; then you can call them.",
    {
        "type": "object",
        "properties": {"query": {"type": "string", "description": "A few words for what you need to do"}},
        "required": ["query"],
    },
)


class NotRun(Conflict):
    type = "not_run"


class Toolbox:
    def __init__(self, calls: Calls, lease: Lease, agent: Agent | None) -> None:
        """With no agent, as when its file has gone, it is good only for `close`."""
        self._calls, self._lease, self._visit, self._agent = calls, lease, lease.visit, agent
        self._allowed = frozenset(agent.capabilities if agent else ())
        self._inherited = lease.transcript.length
        """Calls up to this step may have been made by an earlier holder of the lease."""

    async def offered(self, threshold: int) -> list[Tool]:
        listed = await self._listed()
        more = [_SEARCH_TOOL] if len(listed) > threshold else []
        if more:
            found = self._lease.transcript.found[-max(threshold, _HITS) :]
            listed = [each for each in listed if each.name in found]
        return [*more, *(Tool(each.name, each.spec.description, each.arguments.schema) for each in listed)]

    async def note_redacted(self, reply: ChatResult) -> None:
        """A call that is never made, being broken, late or not allowed, has its values in the trace all the same."""
        for call in reply.calls:
            if capability := self._named(call.name):
                await self._calls.note_redacted(self._visit, capability, _legible(call.arguments))

    def read_turn(self, reply: ChatResult) -> tuple[list[str | None], bool]:
        """What is wrong with each call's arguments, and whether any call writes. Unreadable ones are blanked."""
        faults, writes, calls = list[str | None](), False, reply.calls
        for position, call in enumerate(calls):
            fault = _fault(call.arguments, cut_off=reply.finish == "length" and call is calls[-1])
            if fault:
                call.arguments = "{}"  # some servers refuse a history that holds broken JSON
            elif position >= _MAX_CALLS:
                fault = f"A turn may make at most {_MAX_CALLS} calls."
            if capability := self._resolve(call.name):
                writes |= not fault and capability.level != "read"
            faults.append(fault)
        return faults, writes

    async def advance(self, timeout: float) -> list[Outcome]:
        """Make the next write, or the next reads. Gives the calls that the run must now wait for."""
        lease, slots = self._lease, self._lease.transcript.now.open
        with lease.timing("tool_ms"):
            if reads := list(takewhile(lambda slot: not self._writes(slot), slots)):
                async with lease.interruptible(timeout):
                    settled = await _together([*map(self._settle, reads)])
            else:
                lease.check(timeout)
                settled = [await self._settle(slots[0])]
        for each in settled:
            if isinstance(each, BaseException):
                raise each
        return [each for each in settled if isinstance(each, Outcome)]

    async def close(self) -> None:
        """The run is ending early: withdraw what is parked, and find out what became of the rest."""
        stopped = NotRun("The run ended before this call was carried out.")
        for slot in self._lease.transcript.now.open:
            row = await self._row(slot)
            if row and row.status == "pending_approval":
                await ledger.end_parked(self._visit.store, row, "denied", stopped)
                row = await self._row(slot)
            outcome = Outcome.of(row) if row else _failed(slot, stopped)
            if outcome.status == "running":
                outcome.error = unknown(outcome.name, "It was still running when the run ended.")
            self._finish(slot, outcome, self._key(slot))

    async def _settle(self, slot: Slot) -> Outcome | None:
        if slot.call.name == SEARCH and not slot.fault:
            await self._search(slot)
            return None
        capability = self._resolve(slot.call.name)
        asked = self._asked(slot, capability) if capability and not slot.fault else self._key(slot)
        try:
            if row := await self._row(slot):
                outcome = Outcome.of(row)
            elif slot.parked:
                raise unknown(slot.call.name, "Its record has expired.")
            elif earlier := self._lease.transcript.now.writes.get(asked):
                await self._repeat(slot, earlier)
                return None
            else:
                outcome = await self._invoke(slot, capability)
        except StoreUnavailable:
            raise
        except ledger.InFlight as error:
            return Outcome("running", error.call_id or "", slot.call.name)
        except ReachError as error:
            outcome = _failed(slot, error)
        if outcome.status == "pending_approval" and not slot.parked:
            self._lease.add("parked", position=slot.position, call=pending(outcome))
        if outcome.status in ("pending_approval", "running"):
            return outcome
        self._finish(slot, outcome, asked)
        return None

    async def _invoke(self, slot: Slot, capability: Capability | None) -> Outcome:
        name, writes = slot.call.name[:_MAX_NAME], self._writes(slot)
        refusal: ReachError | None
        if capability is None:
            listed = [each.name for each in await self._listed()]
            refusal = NotFound(f"There is no tool '{name}'; {suggest(name, listed)}")
        else:
            name = capability.name
            refusal = InvalidArguments(slot.fault) if slot.fault else self._hold_back(slot) if writes else None
        if refusal:
            await self._calls.refuse(self._visit, name, refusal)
            raise refusal
        key = self._key(slot) if writes else None
        return await self._calls.invoke(self._visit, name, loads(slot.call.arguments), key=key)

    def _hold_back(self, slot: Slot) -> NotRun | None:
        now = self._lease.transcript.now
        if any(result["status"] == "outcome_unknown" for result in now.writes.values()):
            return NotRun("Not run: the outcome of an earlier write is unknown. Tell the user; a person must check it.")
        if any(self._writes(each) and each.result and "error" in each.result["shown"] for each in now.slots):
            return NotRun("Not run, because a write before it in this turn failed. Call it again if it is still right.")
        return None

    async def _repeat(self, slot: Slot, earlier: dict[str, Any]) -> None:
        shown, call_id = earlier["shown"], earlier["call_id"]
        await self._visit.record(self._visit.entry("call", shown["tool"], "replayed", detail={"of": call_id}))
        shown = shown | {"note": "You made this very call before, and it was not run again. This is its result."}
        self._lease.add("tool_result", position=slot.position, status="replayed", call_id=call_id, shown=shown)

    async def _search(self, slot: Slot) -> None:
        query = loads(slot.call.arguments).get("query")
        hits = search(self._visit.snapshot, await self._listed(), query if isinstance(query, str) else "", _HITS)
        names = [each.name for each in hits]
        note = "You can call these now." if hits else "No tool matches. Give `query` other words, or another language."
        shown = {"tool": SEARCH, "data": names, "note": note}
        self._lease.add("tool_result", position=slot.position, status="ok", call_id=None, shown=shown, found=names)

    def _finish(self, slot: Slot, outcome: Outcome, asked: str) -> None:
        error, name = outcome.error, outcome.name[:_MAX_NAME]
        key, value = ("error", error.to_json()) if error else ("data", outcome.result)
        shown = envelope(name, key, value, self._room())
        wrote = self._writes(slot) or not self._resolve(slot.call.name)  # one that has gone since may have been a write
        final = wrote and (not error or error.type in _FINAL_ERRORS)
        about = {"status": outcome.status, "call_id": outcome.call_id or None, "asked": asked, "final": final}
        self._lease.add("tool_result", position=slot.position, shown=shown, **about)

    def _room(self) -> int:
        """A token is three or four bytes, so a result takes no more than a third of the model's window."""
        if self._agent is None:
            return MIN_RESULT_BYTES
        spec = self._agent.spec
        window = self._visit.snapshot.models[spec.model].spec.context_window or spec.max_result_bytes
        return max(MIN_RESULT_BYTES, min(spec.max_result_bytes, window))

    async def _row(self, slot: Slot) -> CallRow | None:
        """Asked before the call path, whose answer today (a quota, a changed rule) could hide that it was done."""
        store, row = self._visit.store, None
        if slot.parked:
            row = await store.calls.get(slot.parked)
        elif slot.step <= self._inherited:
            row = await store.calls.by_key(ledger.user_key(self._visit.caller.user_id, self._key(slot)))
        return await ledger.settle(store, row) if row else None

    def _key(self, slot: Slot) -> str:
        return f"{self._lease.row.run_id}/{slot.step}/{slot.position}"

    def _asked(self, slot: Slot, capability: Capability) -> str:
        """The same for two calls that differ only in spelling: an alias, a default, "30" or 30.0 for 30."""
        arguments, visit = loads(slot.call.arguments), self._visit
        with suppress(ReachError):
            ambient = visit.caller.ambient(visit.context)
            arguments = capability.arguments.shown(capability.arguments.bind(arguments, ambient))
        return ledger.digest(capability.name, _whole_numbers(loads(dumps_text(arguments))))

    def _named(self, name: str) -> Capability | None:
        snapshot = self._visit.snapshot
        known = name if name in snapshot.capabilities else snapshot.aliases.get(normalise(name[: 2 * _MAX_NAME]), "")
        return snapshot.capabilities.get(known)

    def _resolve(self, name: str) -> Capability | None:
        capability = self._named(name)
        return capability if capability and capability.name in self._allowed else None

    def _writes(self, slot: Slot) -> bool:
        capability = self._resolve(slot.call.name)
        return capability is not None and capability.level != "read"

    async def _listed(self) -> list[Capability]:
        return [each for each in await self._calls.listed(self._visit) if each.name in self._allowed]


async def _together(reads: Sequence[Awaitable[Outcome | None]]) -> Sequence[Outcome | BaseException | None]:
    # One alone stays in the run's own task, where its audit entry can share the commit of its result.
    return await asyncio.gather(*reads, return_exceptions=True) if len(reads) > 1 else [await reads[0]]


def pending(outcome: Outcome) -> dict[str, Any]:
    return outcome.to_json() | {"capability": outcome.name}


def _failed(slot: Slot, error: ReachError) -> Outcome:
    status = error.type if error.type == "outcome_unknown" else "failed"
    return Outcome(status, error.call_id or "", slot.call.name, error=error)


def _fault(arguments: str, *, cut_off: bool) -> str | None:
    if cut_off:
        return "The call was cut off at the limit on output, so it was not run. Send it again, shorter."
    try:
        value = loads(arguments, _MAX_NESTING)
    except TooDeep:
        value = None
    except ValueError as error:
        return f"The arguments are not valid JSON ({error}), so the call was not run. Send it again."
    if not isinstance(value, dict):
        return f"The arguments must be one JSON object, at most {_MAX_NESTING} levels deep. Send the call again."
    return None


def _legible(arguments: str) -> Any:
    """Of broken JSON, the names and values that are whole."""
    if not _fault(arguments, cut_off=False):
        return loads(arguments)
    return {name: "".join(value) for name, *value in _PAIR.findall(arguments)}


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
