"""One attempt at one model: send the request, read the reply, and give every failure its type."""

import asyncio
import time
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from agent_reach.config.document import Place
from agent_reach.config.secrets import Masker
from agent_reach.errors import BackendError, Timeout, TransientError
from agent_reach.jsonio import REPLY_DEPTH, dumps, loads
from agent_reach.outbound.client import Client, Stream
from agent_reach.outbound.frames import FRAMERS, Frame, SseFramer
from agent_reach.outbound.messages import Attempt, Request, Response
from agent_reach.providers.echoes import Echoes, StreamEchoes
from agent_reach.providers.errors import (
    MalformedReply,
    ModelBadRequest,
    ModelError,
    ModelTimeout,
    ModelUnavailable,
    Reported,
    classify,
)
from agent_reach.providers.parameters import Parameters, merged
from agent_reach.providers.prompted import PromptedReply, into_prompt, offered
from agent_reach.providers.protocol import Protocol
from agent_reach.providers.reply import Reply
from agent_reach.providers.spec import ModelSpec
from agent_reach.providers.tokens import Counter
from agent_reach.providers.types import ChatRequest, ChatResult, Event, Usage

_WRONG_SHAPE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
_FAILURES = (Reported, BackendError, *_WRONG_SHAPE)


class Endpoint:
    def __init__(self, name: str, protocol: Protocol, client: Client, counter: Counter, masker: Masker) -> None:
        provider, model = protocol.provider, protocol.model
        self._name, self._protocol, self._client, self._counter, self._masker = name, protocol, client, counter, masker
        self._protocol_name, self._timeouts, self._echoes = provider.protocol, model.timeouts, Echoes(masker.secrets)
        self._parameters = Parameters(name, provider.protocol, protocol)
        self._prompted = model.tools == "prompt"
        self._framer = FRAMERS[protocol.framing] if protocol.framing and model.streaming else None
        key = provider.api_key.get_secret_value().strip() if provider.api_key else None
        own_header = {provider.api_key_header: key} if key and provider.api_key_header else {}
        headers = {"content-type": "application/json"} | protocol.headers(None if own_header else key) | own_header
        self._headers = {name.lower(): value for name, value in (headers | provider.headers).items()}
        self._urls = [provider.base_url.rstrip("/") + protocol.path(stream) for stream in (False, True)]
        if provider.query:
            self._urls = [f"{url}{'&' if '?' in url else '?'}{urlencode(provider.query)}" for url in self._urls]

    def variant(self, spec: ModelSpec, root: Place) -> Endpoint:
        protocol = type(self._protocol)(self._protocol.provider, spec, root)
        return Endpoint(self._name, protocol, self._client, self._counter, self._masker)

    def takes(self, parameter: str) -> bool:
        return parameter not in self._parameters.refused

    async def complete(
        self, request: ChatRequest, attempts: list[Attempt] | None, lost: list[Usage] | None
    ) -> ChatResult:
        return await self._whole(*self._prepare(request, False), attempts, lost)

    async def stream(
        self, request: ChatRequest, attempts: list[Attempt] | None, lost: list[Usage] | None
    ) -> AsyncGenerator[list[Event]]:
        outgoing, reply = self._prepare(request, self._framer is not None)
        masked = StreamEchoes(self._echoes).masked
        if self._framer is None:
            result = await self._whole(outgoing, reply, attempts, lost)
            yield masked([*reply.events, result])
            return
        framer, deadline = self._framer(), time.monotonic() + self._timeouts.total
        raw: list[bytes] = []
        unframed: list[bytes] = []
        try:
            async with self._client.stream(outgoing, attempts) as stream:
                if stream.head.status >= 300:
                    raise self._refusal(await stream.read())
                try:
                    while (chunk := await self._next_chunk(stream, reply, deadline)) is not None:
                        self._read_frames(framer.feed(chunk), reply, raw)
                        if not raw:
                            unframed.append(chunk)
                        events, reply.events = masked(reply.events), []
                        if events:
                            yield events
                    self._read_end(framer.end(), reply, raw)
                    if not raw and (body := b"".join(unframed).strip()) and not body.startswith(b":"):
                        reply.repairs["stream"] = "is ignored: the reply came whole"
                        stream.attempt.reply = body
                        result = self._read_whole(body, reply)
                    else:
                        result = self._streamed_result(reply, raw)
                except (ModelError, *_FAILURES) as error:
                    # As they would have gone had the read ended before the fault.
                    if not reply.ended and (events := masked(reply.events)):
                        yield events
                    raise self._typed(error) from None
                finally:
                    if raw:
                        _keep(stream.attempt, reply)
        except BaseException as error:
            raise self._failure(error, reply, lost) from None
        yield masked([*reply.events, result])

    async def _next_chunk(self, stream: Stream, reply: Reply, deadline: float) -> bytes | None:
        left = deadline - time.monotonic()
        try:
            if left > self._timeouts.read:
                return await anext(stream, None)
            if left > 0:
                async with asyncio.timeout(left):
                    return await anext(stream, None)
        except TimeoutError:
            pass
        except TransientError:
            if not reply.ended:
                raise
        if reply.ended:  # all that can be lost now is the usage
            return None
        raise ModelTimeout(f"The model '{self._name}' did not finish within {self._timeouts.total:g} s.")

    def _prepare(self, request: ChatRequest, stream: bool) -> tuple[Request, Reply]:
        try:
            sent = self._parameters.check(into_prompt(request) if self._prompted else request)
            body = self._protocol.body(sent, stream)
            encoded = dumps(merged(sent.extras, body) if sent.extras else body)
        except _WRONG_SHAPE as error:  # schemas, extras and returned reasoning are the caller's own JSON
            raise ModelBadRequest(f"The request cannot be put to the model '{self._name}': {error}.") from None
        if self._prompted and offered(request):
            reply: Reply = PromptedReply(self._name, self._protocol_name, sent, self._counter, request)
        else:
            reply = Reply(self._name, self._protocol_name, sent, self._counter)
        if self._prompted or not self._protocol.enforces_strict:
            reply.strict = {tool.name: tool.schema for tool in request.tools if tool.strict}
        return Request("POST", self._urls[stream], self._headers, encoded), reply

    async def _whole(
        self, outgoing: Request, reply: Reply, attempts: list[Attempt] | None, lost: list[Usage] | None
    ) -> ChatResult:
        try:
            response = await self._client.send(outgoing, attempts)
            if response.status >= 300:
                raise self._refusal(response)
            if not response.body.startswith((b"data:", b"event:")):
                return self._read_whole(response.body, reply)
            reply.repairs["stream"] = "is ignored: the reply came as a stream"
            raw: list[bytes] = []
            try:
                framer = SseFramer()
                self._read_frames(framer.feed(response.body), reply, raw)
                self._read_end(framer.end(), reply, raw)
                return self._streamed_result(reply, raw)
            finally:
                if attempts:
                    _keep(attempts[-1], reply)
        except BaseException as error:
            raise self._failure(error, reply, lost) from None

    def _read_whole(self, body: bytes, reply: Reply) -> ChatResult:
        data = loads(body.removeprefix(BOM_UTF8), REPLY_DEPTH)
        _check_reported(data)
        self._protocol.read(data, reply)
        return self._result(reply, data)

    def _read_frames(self, frames: list[Frame], reply: Reply, raw: list[bytes]) -> None:
        read = self._protocol.read_event
        for name, payload in frames:
            if payload.startswith(b"[DONE]"):
                reply.ended = reply.ended or bool(raw)
            elif name == b"error":
                raw.append(payload)
                raise Reported(_data_or_text(payload.decode(errors="replace")))
            elif payload and name != b"ping":
                try:
                    data = loads(payload, REPLY_DEPTH)
                except ValueError:
                    if b"\n" in payload:
                        reply.repairs["stream"] = "has no blank line between its events"
                        self._read_frames([(b"", line) for line in payload.split(b"\n")], reply, raw)
                        continue
                    raw.append(payload)
                    reply.state["unreadable"] = self._masker.raw(payload)[:4000].decode(errors="replace")
                    raise
                raw.append(payload)
                _check_reported(data)
                read(data, reply)

    def _read_end(self, frames: list[Frame], reply: Reply, raw: list[bytes]) -> None:
        with suppress(ValueError):  # half an event, which the check for an ending deals with
            self._read_frames(frames, reply, raw)
            if raw:
                self._protocol.read_end(reply)

    def _streamed_result(self, reply: Reply, raw: list[bytes]) -> ChatResult:
        if not reply.ended:
            raise ModelUnavailable(f"The stream from the model '{self._name}' broke off before its end.")
        return self._result(reply, raw)

    def _result(self, reply: Reply, raw: Any) -> ChatResult:
        if reply.failed:
            raise ModelUnavailable(f"The model '{self._name}' gave up part way ({reply.failed}).")
        return self._echoes.result(reply.result(raw))

    def _refusal(self, response: Response) -> ModelError:
        body = self._masker.data(_data_or_text(response.text()))
        return classify(self._name, response.status, body, response.retry_after)

    def _failure(self, error: BaseException, reply: Reply, lost: list[Usage] | None) -> BaseException:
        if isinstance(error, (ModelError, *_FAILURES)):
            error = self._typed(error)
        # A vendor bills for whatever it wrote, and for a request that we walked away from.
        abandoned = isinstance(error, ModelTimeout) or not isinstance(error, Exception)
        if lost is not None and (abandoned or reply.billed):
            lost.append(reply.usage())
        return error

    def _typed(self, error: Exception) -> Exception:
        if isinstance(error, ModelError):
            error.message = self._masker.text(error.message)
            return error
        if isinstance(error, Reported):
            return classify(self._name, None, self._masker.data(error.body))
        if isinstance(error, Timeout) and error.sent:
            return ModelTimeout(f"The model '{self._name}' did not answer in time.")
        if isinstance(error, TransientError):
            return ModelUnavailable(f"The model '{self._name}' is unavailable. {error.message}")
        if isinstance(error, BackendError):
            return error
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        return MalformedReply(
            f"The reply of the model '{self._name}' does not follow the {self._protocol_name} protocol "
            f"({self._masker.text(reason)[:200]}). `reach probe {self._name}` shows where it departs."
        )


def _check_reported(data: Any) -> None:
    if type(data) is str or (type(data) is dict and (data.get("error") or data.get("object") == "error")):
        raise Reported(data)


def _keep(attempt: Attempt, reply: Reply) -> None:
    unreadable = {"unreadable": reply.state["unreadable"]} if "unreadable" in reply.state else {}
    attempt.reply = dumps({"assembled_from_stream": True, **reply.so_far(), **unreadable})
    attempt.content_type = "application/json"


def _data_or_text(text: str) -> Any:
    try:
        return loads(text, REPLY_DEPTH)
    except ValueError:
        return text
