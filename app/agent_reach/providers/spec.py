"""A provider file."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, SecretStr, WithJsonSchema

from agent_reach.config.spec import Names, Spec, left_out
from agent_reach.outbound.breaker import BreakerSpec
from agent_reach.outbound.retry import Limit, Retry, Timeouts


class ModelTimeouts(Timeouts):
    """In seconds."""

    connect: Limit = 5
    """To open a connection."""
    read: Limit = 120
    """For the reply to start, and between its pieces."""
    total: Limit = 600
    """For all attempts and the waits between them."""


class Price(Spec):
    """For a million tokens."""

    input: NonNegativeFloat = 0
    output: NonNegativeFloat = 0
    cache_read: NonNegativeFloat | None = None
    """Left out, it is the price of input."""
    cache_write: NonNegativeFloat | None = None
    """Left out, it is the price of input."""


class Fit(Spec):
    strategy: Literal["trim", "summarize"] = "trim"
    """What becomes of the oldest turns."""
    ratio: Annotated[float, Field(gt=0, le=1)] = 0.8
    """The share of `context_window` to fill."""


class Quirks(Spec):
    """Where a server departs from its protocol. Presets set these."""

    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    """openai: the name under which the limit on output is sent."""
    seed_field: Literal["seed", "random_seed"] = "seed"
    """openai: the name under which the seed is sent."""
    stream_usage: bool = True
    """openai: whether `stream_options` may be sent, to ask for usage."""
    call_ids: Literal["standard", "nine_characters"] = "standard"
    """openai: the tool call ids that the server takes. Others are mapped."""
    reasoning_back: Literal["as_received", "reasoning_content", "content", "never"] = "as_received"
    """openai: how earlier reasoning is sent back."""
    cache_markers: bool = False
    """openai: whether the server takes `cache_control`."""
    thinking: Literal["budget", "adaptive"] = "budget"
    """anthropic: how a reasoning effort is asked for."""
    unsupported: Names = ()
    """Parameters that the server would ignore or must not get, which are refused by name."""


def _strategy(value: Any) -> Any:
    return {"strategy": value} if isinstance(value, str) else value


def _weights(value: Any) -> Any:
    return dict.fromkeys(map(str, value), 1) if isinstance(value, list) else value


class ModelSpec(Spec):
    id: str = ""
    """The provider's name for the model. Left out, it is the same as ours."""
    description: str = ""
    context_window: PositiveInt | None = None
    """In tokens."""
    max_output_tokens: PositiveInt | None = None
    """The most that may be asked for, and what is asked for where the protocol needs a number."""
    tools: Literal["native", "prompt"] = "native"
    """`prompt` is for a model without tool calling."""
    streaming: bool = True
    """False for a server that cannot stream. Clients can still ask for a stream."""
    price: Price | None = None
    fallback: Names = ()
    """Models to try in turn when this one fails."""
    pool: Annotated[
        dict[str, PositiveFloat], BeforeValidator(_weights), WithJsonSchema({"type": ["object", "array"]})
    ] = Field(default_factory=dict)
    """Makes this a pool: other models' names with their weights, or a list for equal weights."""
    fit: Annotated[
        Fit | None, BeforeValidator(_strategy, json_schema_input_type=Fit | Literal["trim", "summarize"])
    ] = None
    """Lets plain calls lose history to fit `context_window`: `trim`, `summarize`, or {strategy, ratio}."""
    tokenizer: str | None = None
    """Operator's files only: `tiktoken:ENCODING`, or `huggingface:` and a tokenizer.json beside this file or a repo."""
    plain_text_retry: bool = False
    """After a malformed reply, try again without tools or structured output."""
    quirks: Quirks = left_out(Quirks)
    """Laid over the provider's."""
    extras: dict[str, Any] = Field(default_factory=dict)
    """Vendor fields added to every request, unless the caller gives them."""
    timeouts: ModelTimeouts = left_out(ModelTimeouts)
    """Laid over the provider's."""
    retry: Retry = left_out(Retry)
    """Laid over the provider's."""


class ProviderSpec(Spec):
    preset: str | None = None
    """A known vendor or server, which fills in the protocol, address and quirks."""
    protocol: str = "openai"
    """The wire format."""
    base_url: str = ""
    """As the vendor's own SDK takes it."""
    api_key: SecretStr | None = None
    api_key_header: str | None = None
    """The header that carries the bare key, if it is not the protocol's own."""
    headers: dict[str, str] = Field(default_factory=dict)
    query: dict[str, str] = Field(default_factory=dict)
    """Added to every URL, such as an api-version."""
    ca: str | None = None
    """Certificates to trust beside the system's: a PEM file beside this one, or PEM text from a variable."""
    optional: bool = False
    """With a variable unset, the models are listed as off, and it is no error."""
    timeouts: ModelTimeouts = left_out(ModelTimeouts)
    retry: Retry = left_out(Retry)
    breaker: BreakerSpec = left_out(BreakerSpec)
    concurrency: PositiveInt = 200
    """Calls in flight at once, over all of this provider's models."""
    quirks: Quirks = left_out(Quirks)
    models: dict[str, ModelSpec]
    """By the name that callers use."""

    @property
    def native_tools(self) -> bool:
        """Whether a model that does not say is taken to have tool calling."""
        return True
