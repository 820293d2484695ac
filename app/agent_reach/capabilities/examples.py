"""The `tests:` beside a capability."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from agent_reach.config.spec import Spec, left_out


class CallerSpec(Spec):
    user_id: str = "test"
    role: str = "admin"
    claims: dict[str, Any] = Field(default_factory=dict)


class ReplySpec(Spec):
    status: Annotated[int, Field(ge=200, le=599)] = 200
    headers: dict[str, str] = Field(default_factory=dict)
    json_: Any = Field(None, alias="json")
    """A JSON body. For a kind that does not speak plain HTTP, or for a step, the reply as data."""
    xml: str | None = None
    text: str | None = None

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if sum(body is not None for body in (self.json_, self.xml, self.text)) > 1:
            raise ValueError("a reply has one body; keep one of json, xml and text")
        return self


class ErrorSpec(Spec):
    type: str | None = None
    """Such as invalid_arguments or business_error."""
    message: str | None = None
    """Text that the message must contain."""


class ExampleSpec(Spec):
    name: str | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)
    """As a model would send them. A fixed argument may be given too, in place of its variable."""
    caller: CallerSpec = left_out(CallerSpec)
    context: dict[str, Any] = Field(default_factory=dict)
    request: dict[str, Any] | None = None
    """Any part of the request, as a dry run shows it, or its `path` and `query`. Null means that a key is absent."""
    reply: Annotated[
        list[ReplySpec],
        BeforeValidator(
            lambda value: value if isinstance(value, list) else [value],
            json_schema_input_type=ReplySpec | list[ReplySpec],
        ),
    ] = Field(default_factory=list)
    """What the backend answers. A list gives one reply for each page or step."""
    result: Any = None
    """Exactly what the caller gets."""
    error: ErrorSpec | None = None
    """In place of `result`, how the call must fail."""

    @model_validator(mode="after")
    def _result_has_a_reply(self) -> Self:
        if "result" in self.model_fields_set and self.error:
            raise ValueError("a test expects a result or an error; keep one")
        if "result" in self.model_fields_set and not self.reply:
            raise ValueError("a result comes from a reply; add one, as in reply: {json: {id: 7}}")
        return self
