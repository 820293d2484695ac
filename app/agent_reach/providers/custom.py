"""Any HTTP inference service, described in YAML alone."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from agent_reach.config.document import Place
from agent_reach.config.expressions import Scope, Values
from agent_reach.config.picks import Pick, compile_pick
from agent_reach.config.problems import suggest
from agent_reach.config.prompts import BUILT_IN, compile_prompt
from agent_reach.config.templates import TemplateError, compile_text, compile_value
from agent_reach.errors import BackendError
from agent_reach.jsonio import dumps_text
from agent_reach.providers.custom_spec import CustomSpec, Picks
from agent_reach.providers.errors import Reported, Unsupported
from agent_reach.providers.history import images_in
from agent_reach.providers.openai import OpenAI, function_tools
from agent_reach.providers.parameters import merged
from agent_reach.providers.protocol import Protocol, asked
from agent_reach.providers.reply import Reply
from agent_reach.providers.spec import ModelSpec
from agent_reach.providers.stops import Cutter
from agent_reach.providers.types import ChatRequest

_SAMPLING = ("max_tokens", "temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty")
_PARAMETERS = {
    name: name for name in (*_SAMPLING, "tool_choice", "parallel_tool_calls", "reasoning_effort", "reasoning_budget")
}
_OPTIONAL = frozenset({*_PARAMETERS, "stop", "tools", "schema"})
_SCOPE = Scope(_OPTIONAL | {"model", "messages", "stream"}, _OPTIONAL)
_ANY_MARKER = r"<[|｜][^\s<>]{1,40}[|｜]>"
_MARKER = re.compile(r"</?\w{1,40}>|<</?\w{1,40}>>|\[/?[A-Z_]{1,40}\]")
_MAX_STOPS, _MAX_STOP_LENGTH = 64, 1000


class Custom(Protocol):
    spec = CustomSpec
    enforces_strict = False

    def __init__(self, provider: CustomSpec, model: ModelSpec, place: Place) -> None:
        super().__init__(provider, model, place)
        request, stream = provider.request, provider.stream
        self._chat = OpenAI(provider, model, place)
        built_in = BUILT_IN.get(provider.prompt or "")
        template = built_in.template if built_in else provider.prompt
        self._stops = [*provider.stop, *([built_in.stop] if built_in else [])]
        self._prompt = _prompt(template, place / "prompt") if template else None
        scope = _SCOPE.adding("prompt")
        self._body = compile_value(request.body, scope, place / "request" / "json")
        self._stream_body = compile_value(stream.body if stream else {}, scope, place / "stream" / "json")
        whole = _path(request.path, model, place / "request" / "path")
        self._paths = whole, _path(stream.path, model, place / "stream" / "path") if stream and stream.path else whole
        self.framing = stream.framing if stream else None
        self._whole = _picks(provider.response, place / "response")
        self._event = self._whole | (_picks(stream, place / "stream") if stream else {})
        self._says_when_done = bool(stream and (stream.done or stream.finish_reason))

        used = _words(request.body)
        if "prompt" in used and not template:
            (place / "request" / "json").problem(f"{{{{ prompt }}}} needs a `prompt`, such as {', '.join(BUILT_IN)}")
        elif not used & {"prompt", "messages"}:
            (place / "request" / "json").problem("the request must use {{ prompt }} or {{ messages }}")
        used |= _words(template)
        self._takes_images = not template
        # `stop` is always honoured, since we cut the text ourselves.
        unused = _OPTIONAL - used - {"stop"}
        self.lacks = frozenset({"output" if name == "schema" else name for name in unused})
        self.lacks |= {"tool_name"} if "tool_choice" in unused else set()

    def path(self, stream: bool) -> str:
        return self._paths[stream]

    def body(self, request: ChatRequest, stream: bool) -> dict[str, Any]:
        if not self._takes_images and any(images_in(message.parts) for message in request.messages):
            raise Unsupported(request.model, "image_url")
        if request.stop and (len(request.stop) > _MAX_STOPS or max(map(len, request.stop)) > _MAX_STOP_LENGTH):
            raise Unsupported(request.model, "stop", f"Give at most {_MAX_STOPS}, of {_MAX_STOP_LENGTH} characters.")
        values = {"model": self.model.id, "messages": self._chat.messages(request.messages), "stream": stream}
        values |= asked(request, _PARAMETERS)
        if limit := self._limit(request):
            values["max_tokens"] = limit
        if stops := self._stops_for(request):
            values["stop"] = stops
        if request.tools:
            values["tools"] = function_tools([t for t in request.tools if request.tool_name in (None, t.name)])
        if request.output:
            values["schema"] = request.output.schema or {"type": "object"}
        try:
            if self._prompt:
                values["prompt"] = self._prompt(values)
            body: dict[str, Any] = self._body(values)
            return merged(body, self._stream_body(values)) if stream else body
        except TemplateError as error:
            raise ValueError(error.message.rstrip(".")) from None

    def read(self, data: Any, reply: Reply) -> None:
        self._read(self._whole, data, reply)
        self._close(reply, "`response.text` finds nothing in it")

    def read_event(self, data: Any, reply: Reply) -> None:
        if self._read(self._event, data, reply).get("done"):
            reply.ended = True

    def read_end(self, reply: Reply) -> None:
        reply.ended = reply.ended or not self._says_when_done
        if reply.ended:
            self._close(reply, "`stream.text` finds nothing in any event")

    def _limit(self, request: ChatRequest) -> int | None:
        return request.max_tokens or self.model.max_output_tokens

    def _stops_for(self, request: ChatRequest) -> list[str]:
        return [stop for stop in (*(request.stop or ()), *self._stops) if stop]

    def _read(self, picks: dict[str, Pick], data: Any, reply: Reply) -> dict[str, Any]:
        """What the picks found. In most events that is only text."""
        try:
            found = {name: value for name, pick in picks.items() if (value := pick(data)) is not None}
        except BackendError as error:
            raise TypeError(error.message) from None
        if found.get("error"):
            raise Reported({"error": found["error"]})
        if thought := found.get("reasoning"):
            reply.think(thought)
        if "text" in found:
            if (cutter := reply.state.get("cutter")) is None:
                cutter = reply.state["cutter"] = Cutter(self._stops_for(reply.request))
            if text := cutter.feed(found["text"] or ""):
                reply.text(text)
        if calls := found.get("tool_calls"):
            for call in [calls] if isinstance(calls, dict) else calls:
                function = call.get("function") or call
                reply.call(call.get("index", object()), call.get("id"), function.get("name"), function.get("arguments"))
        if reason := found.get("finish_reason"):
            reply.state["reason"], reply.ended = reason, True
        if output := found.get("completion_tokens"):
            reply.state["output"] = output
        if (prompt := found.get("prompt_tokens")) or output:
            reply.count(input=prompt, output=output)
        return found

    def _close(self, reply: Reply, lacking: str) -> None:
        if "cutter" not in reply.state and not reply.call_count:
            raise LookupError(lacking)
        cutter = reply.state.get("cutter") or Cutter(())
        if text := cutter.end():
            reply.text(text)
        if cutter.found in (reply.request.stop or ()):
            reply.stop_sequence = cutter.found
        at_limit = (limit := self._limit(reply.request)) and reply.state.get("output") == limit
        reply.finish("stop" if cutter.found else reply.state.get("reason", "length" if at_limit else "stop"))


def _prompt(template: str, place: Place) -> Callable[[Values], str]:
    if "{" not in template:
        place.problem(f"unknown prompt template '{template}'; {suggest(template, BUILT_IN)}")
    render = compile_prompt(template, _SCOPE, place)
    markers = re.compile("|".join([_ANY_MARKER, *map(re.escape, set(_MARKER.findall(template)))]))

    def inert(value: Any) -> Any:
        """The server reads control tokens wherever they stand, so a message could otherwise forge a turn."""
        if isinstance(value, str):
            return markers.sub(_broken, value) if "<" in value or "[" in value else value
        if isinstance(value, dict):
            return {inert(key): inert(item) for key, item in value.items()}
        return [inert(item) for item in value] if isinstance(value, list) else value

    return lambda values: render(inert(values))


def _broken(marker: re.Match[str]) -> str:
    return f"{marker[0][:2]}\u200b{marker[0][2:]}"


def _path(source: str, model: ModelSpec, place: Place) -> str:
    if source and not source.startswith("/"):
        place.problem("a path starts with /")
    try:
        return compile_text(source, Scope(frozenset({"model"})), place)({"model": quote(model.id)})
    except TemplateError as error:
        place.problem(error.message)
        return ""


def _picks(spec: Picks, place: Place) -> dict[str, Pick]:
    sources = {name: getattr(spec, name, None) for name in (*Picks.model_fields, "done")}
    return {name: compile_pick(source, place / name) for name, source in sources.items() if source}


def _words(template: Any) -> set[str]:
    """The words inside a template's braces, which hold the names that it reads."""
    expressions = [piece.partition("}}")[0].partition("%}")[0] for piece in re.split(r"\{[{%]", dumps_text(template))]
    return set(re.findall(r"\w+", " ".join(expressions[1:])))
