"""The YAML of the `http` kind."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from agent_reach.capabilities.http.connection import ConnectionSpec
from agent_reach.capabilities.http.replies import Format
from agent_reach.capabilities.http.urls import Style
from agent_reach.capabilities.spec import CapabilitySpec, ResponseSpec
from agent_reach.config.spec import Names, Spec, TemplateText, left_out

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"]
BODIES = ("json_", "form", "multipart", "xml", "text", "base64", "converter")


class RequestSpec(Spec):
    method: Annotated[Method | None, BeforeValidator(lambda it: it.upper() if isinstance(it, str) else it)] = None
    """GET by default, or POST if there is a body."""
    path: TemplateText = ""
    """Added to `base_url`. Each `{{ }}` is escaped, so it stays inside its segment."""
    query: dict[str, Any] = Field(default_factory=dict)
    styles: dict[str, Style] = Field(default_factory=dict)
    """How a list or object is spelt in the query or form. Lists `repeat` and objects are `deep` unless named here."""
    headers: dict[str, Any] = Field(default_factory=dict)
    cookies: dict[str, Any] = Field(default_factory=dict)
    json_: Any = Field(None, alias="json")
    """A JSON body."""
    form: Any = None
    """A URL-encoded body."""
    multipart: dict[str, Any] | None = None
    """A multipart body. A file is `{filename, content_type, content}`, or has `base64` in place of `content`."""
    xml: Any = None
    """An XML body, as data under one root: `@name` is an attribute, `#text` is text, and a list repeats an element."""
    text: TemplateText | None = None
    """A plain text body."""
    base64: TemplateText | None = None
    """A binary body."""
    converter: str | None = None
    """`module:function` that makes the body from the arguments. Operator files only."""
    content_type: str | None = None
    """In place of the body's usual type, such as application/json-patch+json."""

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if len(given := [name.rstrip("_") for name in BODIES if getattr(self, name) is not None]) > 1:
            raise ValueError(f"a request has one body; keep one of {' and '.join(given)}")
        return self


class ErrorRule(Spec):
    when: TemplateText | None = None
    """A condition on `result`, the decoded reply, and `status`, under which a 2xx reply is a business error."""
    message: str | None = None
    """JMESPath to the backend's explanation. Without it, the usual keys are tried."""
    code: str | None = None
    """JMESPath to its error code, which becomes `error.code`."""


class ReplyRules(Spec):
    """Set for a whole service, and again for any capability that differs."""

    format: Format | None = None
    """How to read the reply, if its Content-Type cannot be trusted."""
    lists: Names | None = None
    """XML elements that repeat, as `item` or `parent/item`, so that one of them is still a list."""
    success: TemplateText | None = None
    """A condition on `result`, the decoded reply, and `status`. A 2xx reply that fails it is a business error."""
    error: ErrorRule | None = None
    converter: str | None = None
    """`module:function` that makes data from the reply's bytes. Operator files only."""


class HttpResponseSpec(ResponseSpec, ReplyRules):
    pass


class PagingSpec(Spec):
    """The result is `{items, truncated}`. With no `next`, `cursor`, `page` or `offset`, the Link header is followed."""

    items: str
    """JMESPath to the list in each page."""
    next: str | None = None
    """JMESPath to the next page's address."""
    cursor: str | None = None
    """JMESPath to the next page's cursor, which is sent as `param`."""
    param: str = "cursor"
    """The parameter that takes the cursor."""
    page: str | None = None
    """The parameter that takes the page number. It counts on from the request's own value, or from 1."""
    offset: str | None = None
    """The parameter that takes the number of items to skip."""
    more: str | None = None
    """JMESPath that is true while pages remain."""
    send_in: Literal["query", "json", "form"] = "query"
    """Where the cursor, page number or offset goes."""
    max_pages: Annotated[int, Field(ge=1, le=1000)] = 10
    max_items: Annotated[int, Field(ge=1, le=100_000)] = 1000

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(map(bool, (self.next, self.cursor, self.page, self.offset))) > 1:
            raise ValueError("give one of next, cursor, page and offset")
        return self


class HttpCapabilitySpec(CapabilitySpec):
    request: RequestSpec
    response: HttpResponseSpec = left_out(HttpResponseSpec)
    paginate: PagingSpec | None = None


class HttpSpec(ConnectionSpec):
    base_url: str
    response: ReplyRules = left_out(ReplyRules)
    """How to read every reply of this service."""
