"""A model as the layers above see it."""

from collections.abc import AsyncGenerator, Awaitable
from dataclasses import dataclass, replace

from agent_reach.config.document import Place
from agent_reach.config.secrets import Masker
from agent_reach.errors import Unavailable
from agent_reach.outbound.breaker import Breaker
from agent_reach.outbound.gate import Gate
from agent_reach.outbound.messages import Attempt
from agent_reach.outbound.resources import Shared
from agent_reach.outbound.retry import Retry, Timeouts
from agent_reach.providers.endpoint import Endpoint
from agent_reach.providers.spec import ModelSpec
from agent_reach.providers.tokens import Counter
from agent_reach.providers.types import ChatRequest, ChatResult, Event, Usage


class ModelOff(Unavailable):
    type, retryable = "model_off", False

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"The model '{name}' is off: {reason}.")


@dataclass(frozen=True, slots=True, eq=False)
class Model:
    name: str
    owner: str | None
    """The tenant, or None for the operator."""
    place: Place
    off: str | None
    """Why it cannot be called."""
    protocol: str
    spec: ModelSpec
    """With the provider's quirks, timeouts and retry laid under its own."""
    references: list[tuple[str, Place]]
    """The models that its `fallback` and `pool` name."""
    retry: Retry
    timeouts: Timeouts
    gate: Shared[Gate]
    breaker: Shared[Breaker]
    masker: Masker
    counter: Counter
    """Counts with the model's tokenizer, or estimates."""
    endpoint: Endpoint | None
    """None for a pool, and for a model that is off."""

    def takes(self, parameter: str) -> bool:
        """Whether a field of ChatRequest can be honoured."""
        return self._endpoint().takes(parameter)

    def complete(
        self, request: ChatRequest, attempts: list[Attempt] | None = None, lost: list[Usage] | None = None
    ) -> Awaitable[ChatResult]:
        """One attempt, with no retry, gate or breaker. If it gives no result but is billed, its usage joins `lost`."""
        return self._endpoint().complete(request, attempts, lost)

    def stream(
        self, request: ChatRequest, attempts: list[Attempt] | None = None, lost: list[Usage] | None = None
    ) -> AsyncGenerator[list[Event]]:
        """The same as a stream. Closing the generator hangs up on the server."""
        return self._endpoint().stream(request, attempts, lost)

    def variant(self, spec: ModelSpec) -> Model:
        """The same model under other settings, for trying them out."""
        return replace(self, spec=spec, endpoint=self._endpoint().variant(spec, self.place.document.root))

    def _endpoint(self) -> Endpoint:
        if self.endpoint is None:
            raise ModelOff(self.name, self.off or "it is a pool; call one of its members")
        return self.endpoint
