"""Run each test through the real binding, adapter and shaping. It makes one attempt, with no policy or approval."""

import time
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from agent_reach.access.caller import Caller
from agent_reach.calls.sending import shape
from agent_reach.calls.walk import Walk
from agent_reach.capabilities.arguments import Arguments
from agent_reach.capabilities.examples import ExampleSpec
from agent_reach.capabilities.kind import Invocation
from agent_reach.capabilities.schemas import written_as
from agent_reach.catalog.capability import Capability
from agent_reach.catalog.compiler import Catalog
from agent_reach.config.document import Place
from agent_reach.errors import ReachError
from agent_reach.testing.compare import differences, request_differences
from agent_reach.testing.offline import OVER_HTTP, Script

CALL_ID = "call_test"


@dataclass(frozen=True, slots=True)
class Verdict:
    capability: Capability
    name: str
    place: Place
    failures: list[str]
    seconds: float


def capabilities_of(catalog: Catalog, tenant: str | None, globs: list[str]) -> list[Capability]:
    """Each one once, though several tenants may be granted one of the operator's."""
    if tenant:
        found = list(catalog.tenants[tenant].capabilities.values())
    else:
        owners = [catalog.operator.capabilities, *(snapshot.capabilities for snapshot in catalog.tenants.values())]
        found = list(dict.fromkeys(capability for owner in owners for capability in owner.values()))
    return [each for each in found if any(fnmatchcase(each.name, glob) for glob in globs or ["*"])]


async def run_tests(capabilities: list[Capability], script: Script) -> list[Verdict]:
    verdicts = []
    for capability in capabilities:
        for index, test in enumerate(capability.spec.tests):
            started = time.perf_counter()
            failures = [capability.masker.text(failure) for failure in await _judge(capability, test, script)]
            name, place = test.name or f"test {index + 1}", capability.place / "tests" / index
            verdicts.append(Verdict(capability, name, place, failures, time.perf_counter() - started))
    return verdicts


async def _judge(capability: Capability, test: ExampleSpec, script: Script) -> list[str]:
    described: dict[str, Any] = {}
    result, error = None, None
    try:
        result = await _call(capability, test, script, described)
    except ReachError as raised:
        error = raised
    failures: list[str] = []
    if test.request and (described or test.error):
        failures += request_differences(test.request, capability.masker.data(described))
    if error:
        wanted = test.error
        if not wanted or wanted.type not in (None, error.type) or (wanted.message or "") not in error.message:
            expected = f"expected {wanted.type or 'an error'} '{wanted.message or ''}', but " if wanted else ""
            failures.append(f"{expected}the call failed with {error.type}: {error.message}")
    elif test.error:
        failures.append(f"expected {test.error.type or 'an error'}, but the call did not fail")
    elif "result" in test.model_fields_set:
        failures += differences(test.result, result, "result")
    return failures


async def _call(capability: Capability, test: ExampleSpec, script: Script, described: dict[str, Any]) -> Any:
    """Fills in `described` as it goes, so that the request can be checked even if the call then fails."""
    call = _invocation(capability, test)
    if (adapter := capability.adapter) is None:
        return _steps(capability, test, call, described)
    prepared = adapter.prepare(call)
    described |= adapter.describe(prepared)
    if not test.reply:
        return None
    if capability.kind not in OVER_HTTP:
        return shape(capability, written_as(test.reply[0].json_, None))
    script.play(test.reply, call.attempts)
    return shape(capability, await adapter.send(prepared, call))


def _invocation(capability: Capability, test: ExampleSpec) -> Invocation:
    schema = capability.arguments.full_schema
    given = written_as(test.arguments, schema)
    # A fixed argument's variable may be unset, so its schema is not applied, and the test may give its value.
    declared = {
        name: replace(each, schema={}, default=given.pop(name, each.default)) if each.fixed else each
        for name, each in capability.arguments.declared.items()
    }
    who, context = test.caller, written_as(test.context, None)
    caller = Caller(capability.owner or "test", who.user_id, who.role, "test", claims=written_as(who.claims, None))
    ambient = caller.ambient(context)
    arguments = Arguments(declared, capability.place, schema.get("$defs")).bind(given, ambient)
    return Invocation(CALL_ID, "trace_test", caller, context, arguments, arguments | ambient)


def _steps(capability: Capability, test: ExampleSpec, call: Invocation, described: dict[str, Any]) -> Any:
    """Each reply is the result of one step that runs. The steps' own capabilities have their own tests."""
    walk, replies = Walk(capability, call.values), iter(test.reply)
    described["steps"] = []
    for step in filter(walk.takes, capability.steps):
        described["steps"].append({"call": step.spec.call, "arguments": step.arguments(walk.values)})
        walk.gave(step, written_as(reply.json_, None) if (reply := next(replies, None)) else None)
    return shape(capability, walk.result()) if test.reply else None
