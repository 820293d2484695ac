"""The one path of a model call.

resolve → quota → for each candidate: restore reasoning → fit → gate → breaker and retries → record
"""

import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from agent_reach.access.quotas import Quotas
from agent_reach.completions.call import ModelCall
from agent_reach.completions.fitting import budget_after, budget_for, fitted
from agent_reach.completions.history import without_tools
from agent_reach.completions.reasoning import ReasoningMemory
from agent_reach.completions.routing import candidates, resolve
from agent_reach.errors import ReachError, StoreUnavailable, Timeout
from agent_reach.outbound.retry import MAX_BACKOFF, with_retries
from agent_reach.providers.errors import (
    ContextOverflow,
    MalformedReply,
    ModelAuth,
    ModelRateLimited,
    ModelTimeout,
    ModelUnavailable,
)
from agent_reach.providers.model import Model, ModelOff
from agent_reach.providers.spec import Fit
from agent_reach.providers.types import ChatRequest, ChatResult, Event
from agent_reach.store.records import Entry
from agent_reach.visit import Visit

log = logging.getLogger(__name__)

Events = AsyncGenerator[list[Event]]
type Send[T] = Callable[[ModelCall, Model, ChatRequest], Awaitable[T]]
"""One attempt, as far as it can be taken back: the whole reply, or the start of a stream."""


class Completions:
    """`fit` asks for context fitting whatever the model's YAML says."""

    def __init__(self, quotas: Quotas) -> None:
        self._quotas = quotas
        self._reasoning = ReasoningMemory()

    async def complete(self, visit: Visit, request: ChatRequest, *, fit: Fit | None = None) -> ChatResult:
        return await self._complete(ModelCall(visit, request, False, fit), None)

    async def stream(self, visit: Visit, request: ChatRequest, *, fit: Fit | None = None) -> Events:
        """Close it, as with `aclosing`, if you leave before its end."""
        call = ModelCall(visit, request, True, fit)
        try:
            batch, rest = await self._first_answer(call, None, _open_stream)
            model = call.tried[-1]
            try:
                call.first_token = time.perf_counter()
                async with aclosing(rest):
                    while not isinstance(result := batch[-1], ChatResult):
                        yield batch
                        batch = await anext(rest)
            except ModelUnavailable, ModelTimeout:
                model.breaker.get().failed()
                raise
            finally:
                model.gate.get().release(visit.caller.tenant)
        except BaseException as error:
            await self._record(call, call.failed(error))
            raise
        await self._record(call, call.succeeded(result), result)
        yield batch

    async def _complete(self, call: ModelCall, model: Model | None) -> ChatResult:
        try:
            result = await self._first_answer(call, model, _whole)
        except BaseException as error:
            await self._record(call, call.failed(error))
            raise
        call.tried[-1].gate.get().release(call.visit.caller.tenant)
        call.first_token = time.perf_counter()
        await self._record(call, call.succeeded(result), result)
        return result

    async def _first_answer[T](self, call: ModelCall, asked: Model | None, send: Send[T]) -> T:
        """Returns holding a slot in the gate of the last model tried."""
        visit = call.visit
        asked = asked or resolve(visit.snapshot, call.request.model)
        await visit.store.ready()
        await self._quotas.admit_model(visit.caller, visit.snapshot.quotas, visit.store)
        first: ReachError | None = ModelOff(asked.name, asked.off) if asked.off else None
        failures = [{"model": asked.name, "error": first.type}] if first else []
        for model in candidates(visit.snapshot, asked, set()):
            call.tried.append(model)
            call.notes = {"fallback": list(failures)} if first else {}
            try:
                return await self._answer(call, asked, model, send)
            except ReachError as error:
                if isinstance(error, ModelAuth):
                    log.error("ALERT: the provider of the model %r refused our key: %s", model.name, error.upstream)
                # The caller's own mistake is the same everywhere, but a stand-in may refuse what the others take.
                if isinstance(error, StoreUnavailable) or (error.status < 429 and len(call.tried) == 1):
                    raise
                first = first or error
                failures.append({"model": model.name, "error": error.type})
        raise first or ModelOff(asked.name, "so is every member of its pool")

    async def _answer[T](self, call: ModelCall, asked: Model, model: Model, send: Send[T]) -> T:
        """One model's turn, with one more try after an overflow and one after a malformed reply."""
        whole = request = await self._reasoning.restore(call.visit, model, call.request)
        fit = call.fit or model.spec.fit or asked.spec.fit
        if fit and (window := model.spec.context_window or asked.spec.context_window):
            request = await self._fit(call, model, whole, fit, budget_for(whole, fit, window))
        overflowed = malformed = False
        while True:
            try:
                return await _send_guarded(call, model, request, send)
            except ContextOverflow as overflow:
                if overflowed or not fit:
                    raise
                shorter = await self._fit(call, model, whole, fit, budget_after(overflow, request, model, fit))
                if len(shorter.messages) >= len(request.messages):
                    raise
                overflowed, request = True, shorter
            except MalformedReply:
                if malformed:
                    raise
                malformed = True
                if model.spec.plain_text_retry:
                    whole, request = _plain(whole), _plain(request)
                    call.notes["plain_text_retry"] = True

    async def _fit(self, call: ModelCall, model: Model, request: ChatRequest, fit: Fit, budget: int) -> ChatRequest:
        request, done = await fitted(request, model, fit, budget, partial(self._summarise, call.visit, model))
        if done:
            call.notes["fitted"] = done
        return request

    async def _summarise(self, visit: Visit, model: Model, request: ChatRequest) -> str | None:
        try:
            return (await self._complete(ModelCall(visit, request, False, None, {"purpose": "summary"}), model)).text
        except StoreUnavailable:
            raise
        except ReachError:  # it has a record of its own, and trimming still serves
            return None

    async def _record(self, call: ModelCall, entry: Entry, result: ChatResult | None = None) -> None:
        visit = call.visit
        try:
            if result:
                await self._reasoning.record(visit, call.tried[-1], call.request, result, entry)
            else:
                await visit.record(entry)
        except StoreUnavailable:
            if entry.status != "cancelled":  # a cancellation must go on being one
                raise
        finally:
            if tokens := (entry.input_tokens or 0) + (entry.output_tokens or 0):
                quotas = visit.snapshot.quotas
                await self._quotas.spend(visit.caller, quotas, visit.store, tokens=tokens, cost=entry.cost)


async def _send_guarded[T](call: ModelCall, model: Model, request: ChatRequest, send: Send[T]) -> T:
    attempt, tenant, gate = partial(send, call, model, request), call.visit.caller.tenant, model.gate.get()
    await gate.acquire(tenant, call.visit.snapshot.weight, model.timeouts.read)
    try:
        return await with_retries(
            attempt, retry=model.retry, total=model.timeouts.total, breaker=model.breaker.get(), should_retry=_passing
        )
    except BaseException as error:
        gate.release(tenant)
        if isinstance(error, Timeout):
            raise ModelTimeout(f"The model '{model.name}' did not answer within {model.timeouts.total:g} s.") from None
        raise


def _passing(error: ReachError) -> bool:
    """A server that asks for a longer wait than any backoff is not waited for: the fallback or the client is next."""
    return isinstance(error, ModelRateLimited | ModelUnavailable) and (error.retry_after or 0) <= MAX_BACKOFF


def _whole(call: ModelCall, model: Model, request: ChatRequest) -> Awaitable[ChatResult]:
    return model.complete(request, call.attempts, call.lost.setdefault(model, []))


async def _open_stream(call: ModelCall, model: Model, request: ChatRequest) -> tuple[list[Event], Events]:
    events = model.stream(request, call.attempts, call.lost.setdefault(model, []))
    return await anext(events), events


def _plain(request: ChatRequest) -> ChatRequest:
    messages = list(without_tools(request.messages))
    return replace(
        request, messages=messages, tools=[], tool_choice=None, tool_name=None, parallel_tool_calls=None, output=None
    )
