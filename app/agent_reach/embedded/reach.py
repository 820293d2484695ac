"""`from agent_reach import Reach`."""

import asyncio
import copy
import re
from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from os import PathLike, fspath
from typing import Any, Self

from agent_reach.api.http import checked_context
from agent_reach.config.problems import suggest
from agent_reach.config.settings import Settings
from agent_reach.embedded.caller import local_caller
from agent_reach.embedded.door import Door, Json, copied
from agent_reach.embedded.worker import Worker
from agent_reach.errors import BadRequest, SetupError

Messages = str | Sequence[Json]


class Reach:
    """A config folder's capabilities, models and agents, as one caller, with the server's checks and records.

    Failures are raised as ReachError. `settings` are the `REACH_*` settings in lower case, as in `data_dir=...`, and
    `variables` are laid over the environment's for `${NAME}`.
    """

    def __init__(
        self,
        config: str | PathLike[str] | None = None,
        *,
        tenant: str | None = None,
        user: str | None = None,
        role: str = "writer",
        context: Json | None = None,
        variables: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> None:
        if unknown := settings.keys() - Settings.model_fields.keys():
            raise SetupError(f"There is no setting '{min(unknown)}'; {suggest(min(unknown), Settings.model_fields)}")
        self._worker = Worker(Settings.load(config=config and fspath(config), **settings), variables)
        try:
            self._door = self._open(tenant, user, role, context or {}, None)
        except Exception:
            self.close()
            raise

    def _open(self, tenant: str | None, user: str | None, role: str, context: Json, trace_id: str | None) -> Door:
        runtime = self._worker.runtime
        if tenant is None:
            if len(tenants := runtime.catalog.tenants) != 1:
                raise BadRequest(f"Say which tenant with tenant=: {', '.join(tenants) or 'tenants/ has none'}.")
            [tenant] = tenants
        if trace_id is not None and not re.fullmatch("[0-9a-f]{32}", trace_id):
            raise BadRequest("A trace id is 32 lower-case hex digits, such as uuid.uuid4().hex.")
        caller = local_caller(runtime.snapshot(tenant), user, role)
        return Door(runtime, caller, checked_context(copied(runtime, context, "The context")), trace_id)

    def using(
        self,
        *,
        tenant: str | None = None,
        user: str | None = None,
        role: str | None = None,
        context: Json | None = None,
        trace_id: str | None = None,
    ) -> Self:
        """The same platform for another caller, context or trace. It is cheap, so make one for each request."""
        other, door = copy.copy(self), self._door
        other._door = self._open(
            door.caller.tenant if tenant is None else tenant,
            door.caller.user_id if user is None else user,
            door.caller.role if role is None else role,
            door.context if context is None else context,
            door.trace_id if trace_id is None else trace_id,
        )
        return other

    @property
    def identity(self) -> Json:
        """The tenant, user, role and context that it acts with."""
        caller, context = self._door.caller, copy.deepcopy(self._door.context)
        return {"tenant": caller.tenant, "user": caller.user_id, "role": caller.role, "context": context}

    def tools(self, format: str = "openai") -> list[Json]:
        """What this caller may call, in `openai`, `anthropic`, `gemini` or `mcp` form."""
        return self._worker.run(self._door.tools(format))

    async def atools(self, format: str = "openai") -> list[Json]:
        return await self._worker.arun(self._door.tools(format))

    def invoke(self, name: str, arguments: Json | None = None, *, idempotency_key: str | None = None) -> Json:
        """`{"status": "ok", "call_id", "result"}`, or `{"status": "pending_approval", "call_id", ...}`."""
        return self._worker.run(self._door.invoke(name, arguments, idempotency_key))

    async def ainvoke(self, name: str, arguments: Json | None = None, *, idempotency_key: str | None = None) -> Json:
        return await self._worker.arun(self._door.invoke(name, arguments, idempotency_key))

    def chat(self, model: str, messages: Messages, *, idempotency_key: str | None = None, **options: Any) -> Json:
        """A chat completion. Messages, options and the reply are OpenAI's, as dicts; a string is a user's message."""
        return self._worker.run(self._door.chat(_body(model, messages, options), idempotency_key))

    async def achat(
        self, model: str, messages: Messages, *, idempotency_key: str | None = None, **options: Any
    ) -> Json:
        return await self._worker.arun(self._door.chat(_body(model, messages, options), idempotency_key))

    def stream(
        self, model: str, messages: Messages, *, idempotency_key: str | None = None, **options: Any
    ) -> Generator[Json]:
        """The chunks of a chat completion. Closing the generator stops the model."""
        return self._worker.iterate(self._door.stream(_body(model, messages, options), idempotency_key))

    def astream(
        self, model: str, messages: Messages, *, idempotency_key: str | None = None, **options: Any
    ) -> AsyncGenerator[Json]:
        return self._worker.aiterate(self._door.stream(_body(model, messages, options), idempotency_key))

    def run_tools(self, reply: Json) -> list[Json]:
        """Run a reply's tool calls, and give the messages to append: the assistant's, then one for each call."""
        return self._worker.run(self._door.run_tools(reply))

    async def arun_tools(self, reply: Json) -> list[Json]:
        return await self._worker.arun(self._door.run_tools(reply))

    def outcome(self, call_id: str) -> Json:
        """What became of a call. For a parked one, what its approver should see."""
        return self._worker.run(self._door.outcome(call_id))

    async def aoutcome(self, call_id: str) -> Json:
        return await self._worker.arun(self._door.outcome(call_id))

    def decide(self, call_id: str, *, approve: bool, comment: str = "") -> Json:
        """Relay this user's decision on a parked call. The last approval that it needs runs it."""
        return self._worker.run(self._door.decide(call_id, comment, approve=approve))

    async def adecide(self, call_id: str, *, approve: bool, comment: str = "") -> Json:
        return await self._worker.arun(self._door.decide(call_id, comment, approve=approve))

    def run(self, run_id: str) -> Json:
        """An agent's run, once it has gone as far as it can: the way to its answer after a parked call is decided."""
        return self._worker.run(self._door.run(run_id))

    async def arun(self, run_id: str) -> Json:
        return await self._worker.arun(self._door.run(run_id))

    def close(self) -> None:
        """Wait for work in flight, then release everything, for each Reach made with `using` too."""
        self._worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)


def _body(model: str, messages: Messages, options: Json) -> Json:
    listed = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    return {"model": model, "messages": listed, **options}
