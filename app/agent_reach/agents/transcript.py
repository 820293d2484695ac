"""A run's state, which is nothing but its steps applied in order. So any replica can rebuild it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from agent_reach.agents.codec import decode
from agent_reach.agents.results import render
from agent_reach.providers.types import ChatRequest, ChatResult, Message, Part, Text, ToolCall, ToolResult, Usage
from agent_reach.store.runs import Step

SEARCH = "search_tools"
_MAX_SOURCES = 1_000_000


@dataclass(slots=True)
class Slot:
    """One call of the model's latest turn."""

    call: ToolCall
    step: int
    position: int
    fault: str | None
    """Why its arguments could not be read."""
    parked: str | None = None
    """The id of the call that waits for approval."""
    result: Step | None = None


@dataclass(slots=True)
class Exchange:
    """The work on one message from the user. Limits apply to each exchange."""

    opening: Step
    request: ChatRequest
    usage: Usage = field(default_factory=lambda: Usage(0, 0))
    cost: float | None = None
    times: dict[str, float] = field(default_factory=lambda: {"model_ms": 0.0, "tool_ms": 0.0, "total_ms": 0.0})
    rounds: int = 0
    searches: int = 0
    takeovers: int = 0
    corrections: set[str] = field(default_factory=set)
    """What the model has been asked to put right: a `call`, its `answer`, or an `echo`."""
    began_writing: bool = False
    reply: ChatResult | None = None
    slots: list[Slot] = field(default_factory=list)
    results: list[Step] = field(default_factory=list)
    writes: dict[str, Step] = field(default_factory=dict)
    """The results of writes that must not be run again, by what they asked for."""

    @property
    def tokens(self) -> int:
        return self.usage.input + self.usage.output

    @property
    def open(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.result is None]

    @property
    def wrote(self) -> bool:
        return bool(self.writes) or any(slot.parked for slot in self.slots)


class Transcript:
    now: Exchange

    def __init__(self, steps: Iterable[Step]) -> None:
        self.length = 0
        self.messages: list[Message] = []
        self._sources: list[Any] = []
        self.shown: list[dict[str, Any]] = []
        """Every result, as the model was given it."""
        self.found: list[str] = []
        """Tools that a search turned up, the latest last."""
        self.redacted: list[str] = []
        for step in steps:
            self.apply(step)

    def sources(self) -> Iterator[Any]:
        """What an answer may rest on: the client's words and the tools' results, the latest first, up to a limit."""
        room = _MAX_SOURCES
        for source in reversed(self._sources):
            yield source[-room:] if isinstance(source, str) else source
            if (room := room - len(render(source))) <= 0:
                return

    def apply(self, step: Step) -> None:
        self.length = step["seq"]
        match step["type"]:
            case "input":
                self._input(step)
            case "turn":
                self._turn(step)
            case "tool_result":
                self._result(step)
            case "parked":
                self.now.slots[step["position"]].parked = step["call"]["call_id"]
            case "correction":
                self.messages.append(Message("user", [Text(step["text"])]))
                self.now.corrections.add(step["of"])
                self.now.rounds += step["of"] == "call"
            case "taken_over":
                self.now.takeovers += 1
        self.now.times = dict(step.get("times", self.now.times))
        self.redacted = step.get("redacted", self.redacted)

    def _input(self, step: Step) -> None:
        self.now = Exchange(step, decode(step["request"]))
        self.messages += self.now.request.messages
        for message in self.now.request.messages:
            if message.role != "assistant":
                self._sources += texts(message.parts)

    def _turn(self, step: Step) -> None:
        now, faults = self.now, step["faults"]
        reply: ChatResult = decode(step["reply"])
        now.reply, now.began_writing = reply, now.began_writing or step["writes"]
        now.usage += reply.usage
        now.cost = now.cost if reply.cost is None else (now.cost or 0) + reply.cost
        now.slots = [Slot(call, step["seq"], at, faults[at]) for at, call in enumerate(reply.calls)]
        if any(call.name != SEARCH for call in reply.calls):
            now.rounds += 1
        elif reply.calls:
            now.searches += 1
        if reply.text or reply.calls:  # vendors refuse an empty message
            self.messages.append(Message("assistant", [*reply.parts]))

    def _result(self, step: Step) -> None:
        now = self.now
        now.slots[step["position"]].result = step
        self.shown.append(step["shown"])
        if "found" in step:
            self.found = [name for name in self.found if name not in step["found"]] + step["found"][::-1]
        else:
            now.results.append(step)
            self._sources += [step["shown"][key] for key in ("data", "error") if key in step["shown"]]
        if step.get("final"):
            now.writes[step["asked"]] = step
        if not now.open:
            results: list[Part] = [
                ToolResult(slot.call.id, [Text(render(result["shown"]))])
                for slot in now.slots
                if (result := slot.result)
            ]
            self.messages.append(Message("tool", results))


def texts(parts: Iterable[Part]) -> list[str]:
    inner = (each for part in parts for each in (part.content if isinstance(part, ToolResult) else [part]))
    return [part.text for part in inner if isinstance(part, Text)]
