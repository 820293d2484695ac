"""`reach trace replay`: a trace's calls, built and shaped again by today's config, on the recorded replies."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from agent_reach.access.caller import Caller
from agent_reach.calls.sending import shape
from agent_reach.calls.walk import Walk
from agent_reach.capabilities.arguments import Arguments
from agent_reach.capabilities.kind import Adapter, Invocation
from agent_reach.catalog.capability import Capability
from agent_reach.catalog.snapshot import Snapshot
from agent_reach.config.operations import as_text
from agent_reach.config.secrets import MASK
from agent_reach.errors import InvalidArguments, OutcomeUnknown, ReachError
from agent_reach.jsonio import dumps_text, loads
from agent_reach.store.snapshots import capture, decode
from agent_reach.testing.offline import OVER_HTTP
from agent_reach.testing.recordings import Incomparable, Json, Recording, changes, content, last_try, sent

_CARRIED_OUT = ("ok", "failed", "outcome_unknown")
_EXPIRED = "the snapshot has expired"


@dataclass(slots=True)
class Replayed:
    """`request` and `result` are `same`, `differs` or `unknown`. A model's are `recorded`, and None is no such part."""

    seq: int
    kind: str
    name: str
    request: str | None = None
    result: str | None = None
    notes: list[str] = field(default_factory=list)
    reply: Any = None
    """A model's recorded reply, or a call's result today."""

    def judge(self, found: list[str]) -> str:
        self.notes += found[:10]
        return "differs" if found else "same"


class Replay:
    def __init__(self, snapshot: Snapshot, recording: Recording, steps: list[Json], context: Json) -> None:
        self._snapshot, self._recording, self._steps, self._context = snapshot, recording, steps, context
        self._children: dict[str | None, list[Json]] = {}
        for step in steps:
            if step["kind"] == "call" and step["status"] in _CARRIED_OUT and "undoes" not in step["detail"]:
                self._children.setdefault(step["detail"].get("parent_id"), []).append(step)

    async def run(self) -> list[Replayed]:
        steps = [each for each in self._steps if each["kind"] in ("call", "model") and each["status"] != "running"]
        return [await self._step(step) for step in steps]

    async def _step(self, step: Json) -> Replayed:
        replayed = Replayed(step["seq"], step["kind"], step["name"])
        if step["status"] not in _CARRIED_OUT or step["detail"].get("cached"):
            replayed.notes.append(f"{'cached' if step['status'] == 'ok' else step['status']}: nothing to run again")
            return replayed
        try:
            if step["kind"] == "model":
                _model(step, replayed)
            else:
                await self._call(step, replayed)
        except Incomparable as why:
            replayed.request, replayed.result = replayed.request or "unknown", "unknown"
            replayed.notes.append(str(why))
        return replayed

    async def _call(self, step: Json, replayed: Replayed) -> None:
        if (capability := self._snapshot.capabilities.get(step["name"])) is None:
            replayed.request = replayed.judge(["today's config has no such capability"])
            return
        if step["status"] != "ok" and (capability.steps or not step["snapshot"]):
            if not capability.steps:
                raise Incomparable(f"nothing was sent, or {_EXPIRED}")
            replayed.notes.append("it stopped at a step")
            return
        payload = _payload(step)
        arguments = _arguments(step)
        try:
            call = self._invocation(capability, step, arguments)
            if capability.adapter is None:
                self._composed(capability, call, step, replayed)
            elif not (attempts := step["snapshot"]["attempts"]):
                raise Incomparable("no exchange was recorded")
            elif capability.kind in OVER_HTTP:
                await self._over_http(capability, capability.adapter, call, step, last_try(attempts), replayed)
            else:
                _in_process(capability, capability.adapter, call, step, replayed)
        except InvalidArguments as error:
            if MASK in dumps_text(arguments):
                raise Incomparable(f"an argument is masked: {error.message}") from None
            replayed.request = replayed.judge([error.message])
        finally:
            lacking = ", ".join(key for key in payload.get("context_keys", ()) if key not in self._context)
            if lacking and replayed.request == "differs":
                replayed.notes.append(f"the call's context is not recorded; --context gives {lacking}")

    def _invocation(self, capability: Capability, step: Json, recorded: Json) -> Invocation:
        """What came from the caller or the context is as it was recorded. A masked value fits any schema."""
        given, declared = dict(recorded), {}
        for name, each in capability.arguments.declared.items():
            if each.fixed or MASK in dumps_text(given.get(name)):
                each = replace(each, schema={})
            if each.spec.source and name in given:
                each = replace(each, ambient=None, default=given.pop(name))
            declared[name] = each
        caller = Caller(self._snapshot.tenant.name, step["user_id"], step["role"], step["key_id"])
        ambient = caller.ambient(self._context)
        binder = Arguments(declared, capability.place, capability.arguments.full_schema.get("$defs"))
        arguments = binder.bind(given, ambient)
        return Invocation(step["call_id"], step["trace_id"], caller, self._context, arguments, arguments | ambient)

    async def _over_http(
        self,
        capability: Capability,
        adapter: Adapter[Any],
        call: Invocation,
        step: Json,
        recorded: list[Json],
        replayed: Replayed,
    ) -> None:
        prepared = adapter.prepare(call)
        self._recording.replay(recorded, call.attempts)
        try:
            reply = await adapter.send(prepared, call)
        except (ReachError, Incomparable) as error:
            reply = error
        today = [sent(attempt) for attempt in decode(capture(call.attempts, None, [capability.masker]))["attempts"]]
        found = [] if len(today) == len(recorded) else [f"{len(recorded)} requests were sent, and now {len(today)}"]
        for then, now in zip(recorded, today, strict=False):
            found += changes(sent(then), now, "request")
        replayed.request = replayed.judge(found)
        if isinstance(reply, Incomparable):
            raise reply
        if recorded[-1]["error"]:
            replayed.notes.append(f"there was no reply: {recorded[-1]['error']}")
        else:
            _judge_result(capability, step, reply, replayed)

    def _composed(self, capability: Capability, call: Invocation, step: Json, replayed: Replayed) -> None:
        """Each step is replayed on its own. Here they give their recorded results."""
        walk, found = Walk(capability, call.values), list[str]()
        children = iter(self._children.get(call.call_id, ()))
        for each in filter(walk.takes, capability.steps):
            if (child := next(children, None)) is None or child["name"] != each.spec.call:
                replayed.request = replayed.judge([f"it would now call {each.spec.call} here"])
                return
            then = _arguments(child)
            for name, value in each.arguments(walk.values).items():
                if as_text(value) != as_text(then.get(name)):  # the step coerces what it is given
                    found += changes(then.get(name), value, f"{each.spec.call}.{name}")
            walk.gave(each, _payload(child).get("result"))
        replayed.request = replayed.judge(found + [f"it would not call {child['name']}" for child in children])
        _judge_result(capability, step, walk.result(), replayed)


def _payload(step: Json) -> Json:
    if not step["snapshot"]:
        raise Incomparable(_EXPIRED)
    if cut := step["snapshot"].get("payload_cut"):
        content(cut)
    return step["snapshot"]["payload"] or {}


def _arguments(step: Json) -> Json:
    """Those too large for the audit are in the snapshot."""
    arguments: Json | None = _payload(step).get("arguments", step["detail"].get("arguments"))
    if arguments is None:
        raise Incomparable("no arguments were recorded")
    return arguments


def _model(step: Json, replayed: Replayed) -> None:
    if not step["snapshot"]:
        raise Incomparable(_EXPIRED)
    replayed.request = replayed.result = "recorded"
    for attempt in step["snapshot"]["attempts"][-1:]:
        replayed.reply = attempt["reply"]["body"]
        with suppress(ValueError):
            replayed.reply = loads(content(attempt["reply"]))


def _in_process(
    capability: Capability, adapter: Adapter[Any], call: Invocation, step: Json, replayed: Replayed
) -> None:
    """A kind that could reach a real system is never sent. Its attempt holds the request and the reply as JSON."""
    attempt = step["snapshot"]["attempts"][-1]
    now, then = capability.masker.data(adapter.describe(adapter.prepare(call))), sent(attempt)["body"]
    over_http = attempt["request"]["url"].startswith(("http://", "https://"))
    if capability.kind == "python":
        then = {"handler": attempt["request"]["url"], "arguments": then}
    elif over_http and isinstance(then, dict) and "params" in then:
        then = {"tool": then["params"].get("name"), "arguments": then["params"].get("arguments")}
    if not isinstance(then, dict):
        raise Incomparable(f"a request of the kind {capability.kind} cannot be compared")
    replayed.request = replayed.judge(list(changes(then, {key: now.get(key) for key in then}, "request")))
    if over_http:
        raise Incomparable("a reply that belongs to a session cannot be read again without one")
    if attempt["error"]:
        replayed.notes.append(f"there was no reply: {attempt['error']}")
    else:
        _judge_result(capability, step, loads(content(attempt["reply"]) or b"null"), replayed)


def _judge_result(capability: Capability, step: Json, reply: Any, replayed: Replayed) -> None:
    """`reply` is the backend's, or the error that it stands for."""
    try:
        if isinstance(reply, ReachError):
            raise reply
        replayed.reply = shape(capability, reply)
    except ReachError as error:
        # Whether a write's failure leaves its outcome unknown depends on earlier attempts too.
        same = step["error_type"] in (error.type, OutcomeUnknown.type)
        found = [] if same else [f"it was {step['error_type'] or 'ok'}, and is now {error.type}: {error.message}"]
    else:
        found = [f"it was {step['error_type']}, and is now ok"]
        if step["status"] == "ok":
            found = list(changes(_payload(step).get("result"), replayed.reply, "result"))
    replayed.result = replayed.judge(found)
