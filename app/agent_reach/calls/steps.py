"""A capability made of others: approved as a whole, run step by step, and taken back if one fails."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agent_reach.calls import ledger
from agent_reach.calls.admission import Denied, admit
from agent_reach.calls.call import Call, Origin
from agent_reach.calls.needs import Need, needs_of, possible_needs
from agent_reach.calls.undo import NotUndoable, undo_row
from agent_reach.calls.walk import Walk
from agent_reach.catalog.capability import Capability, Step
from agent_reach.catalog.snapshot import Snapshot
from agent_reach.errors import OutcomeUnknown, ReachError, Unavailable
from agent_reach.jsonio import dumps_text

if TYPE_CHECKING:
    from agent_reach.calls.path import Calls


def _target(call: Call, name: str) -> Capability:
    if (target := call.visit.snapshot.capabilities.get(name)) is None:
        raise Unavailable(f"{call.capability.name} needs {name}, which is not being served. Nothing was done.")
    return target


def fingerprint(capability: Capability, snapshot: Snapshot) -> str:
    """An approval is of the steps' specs too."""
    targets = [snapshot.capabilities.get(step.spec.call) for step in capability.steps]
    return ledger.digest(capability.fingerprint, [target and target.fingerprint for target in targets])


def redacted_values(capability: Capability, snapshot: Snapshot, arguments: dict[str, Any]) -> list[str]:
    """What goes into a step's `redact` argument. The call as a whole is recorded before that step is reached."""
    values = []
    for step in capability.steps:
        if target := snapshot.capabilities.get(step.spec.call):
            for name in target.arguments.redacted:
                words = set(re.findall(r"\w+", dumps_text(step.spec.arguments.get(name))))
                values += target.arguments.redacted_values({name: [arguments.get(word) for word in words]})
    return values


def allowance(call: Call) -> float:
    """The longest that all steps and their undoing can take: each may wait at two gates, and then run."""
    targets = [_target(call, step.spec.call) for step in call.capability.steps]
    undos = [_target(call, target.spec.undo.call) for target in targets if target.spec.undo]
    targets += undos + [_target(call, step.spec.call) for undo in undos for step in undo.steps]
    return sum(3 * target.spec.timeouts.total + ledger.GRACE for target in targets)


def plan(call: Call) -> list[Need]:
    """Refuse now what would be refused half-way, and gather the approvals that the steps need."""
    visit, values, needs = call.visit, call.invocation.values, []
    call.prepared = []
    for step in call.capability.steps:
        target = _target(call, step.spec.call)
        for name in (target.name, *([target.spec.undo.call] if target.spec.undo else ())):
            if not visit.snapshot.lists(visit.caller, name):
                raise Denied(call.capability.name, f"it uses {name}, which role {visit.caller.role} may not call")
        if step.uses_results:
            rules = [rule for role in visit.snapshot.roles_of(visit.caller) for rule in role.rules[target.name]]
            needs += possible_needs(target, step.spec.arguments, rules)
            call.prepared.append({"call": target.name, "arguments": step.spec.arguments, "when": step.spec.when})
        elif not step.when or step.when(values):
            child = admit(visit, target, step.arguments(values), call.id, Origin(subject=call.origin.subject))
            needs += needs_of(child)
            call.prepared.append({"call": target.name, "request": child.request()})
    return needs


async def run(calls: Calls, call: Call) -> Any:
    origin = replace(call.origin, parent_id=call.id, undoes=None)
    written: list[str] = []
    walk = Walk(call.capability, call.invocation.values)
    for step in call.capability.steps:
        try:
            if not walk.takes(step):
                continue
            arguments = step.arguments(walk.values)
            await call.visit.redact(call.private_in(arguments) + call.derived(steps=walk.values["steps"]))
            outcome = await calls.invoke(call.visit, step.spec.call, arguments, origin=origin)
        except OutcomeUnknown as error:
            message = f"{call.capability.name} stopped, and its earlier steps stand. {error.message}"
            raise OutcomeUnknown(message, details={"step": error.call_id, "done": written}) from error
        except ReachError as error:
            await _take_back(calls, call, step, written, error)
            raise
        walk.gave(step, outcome.result)
        written += [outcome.call_id] if _target(call, step.spec.call).level != "read" else []
    try:
        result = walk.result()
        await call.visit.redact(call.derived(steps=walk.values["steps"]))
    except ReachError as error:
        await _take_back(calls, call, None, written, error)
        raise
    return result


async def _take_back(calls: Calls, call: Call, step: Step | None, written: list[str], cause: ReachError) -> None:
    failed = f"The step {step.spec.call} failed: {cause.message}" if step else cause.message
    standing = []
    for call_id in reversed(written):
        try:
            if call.origin.compensates:  # two capabilities that undo each other would never stop
                raise NotUndoable("It is a step of an undo.")
            row = await call.visit.store.calls.get(call_id)
            assert row is not None
            await undo_row(calls, call.visit, row, parent_id=call.id)
        except ReachError as error:
            standing.append({"call_id": call_id, "why": error.message})
    if standing:
        message = f"{failed} Not all earlier steps could be undone. Do not repeat it: a person must check the backend."
        raise OutcomeUnknown(message, details={"standing": standing}) from cause
    cause.message = f"{failed} The steps before it were undone." if written else failed
