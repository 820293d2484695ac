"""A capability's `request:`, compiled."""

from dataclasses import dataclass
from typing import Any

from agent_reach.capabilities.http.bodies import compile_body
from agent_reach.capabilities.http.headers import compile_headers
from agent_reach.capabilities.http.spec import RequestSpec
from agent_reach.capabilities.http.urls import compile_path, encode_pairs, escape
from agent_reach.config.document import Place
from agent_reach.config.expressions import Scope, Values
from agent_reach.config.operations import ABSENT, as_text
from agent_reach.config.problems import suggest
from agent_reach.config.templates import compile_value
from agent_reach.outbound.headers import CONTROL
from agent_reach.outbound.messages import Request
from agent_reach.outbound.site import Site


@dataclass(slots=True)
class Draft:
    """A request as data, which paging alters and encodes again."""

    path: str
    query: dict[str, Any]
    headers: dict[str, str]
    body: Any


class RequestTemplate:
    def __init__(self, base_url: str, spec: RequestSpec, scope: Scope, site: Site, place: Place) -> None:
        self._base_url, self._root, self._spec = base_url, base_url.rstrip("/"), spec
        self._path = compile_path(spec.path, scope, place / "path")
        self._query = compile_value(spec.query, scope, place / "query") if spec.query else None
        self._headers = compile_headers(spec.headers, scope, place / "headers")
        self._cookies = compile_value(spec.cookies, scope, place / "cookies") if spec.cookies else None
        self._declared = frozenset(spec.query)
        self.body = compile_body(spec, scope, site, place)
        self._method = spec.method or ("POST" if self.body else "GET")
        # Some servers answer 411 to a POST with no Content-Length.
        self._no_body = {"content-length": "0"} if self._method in ("POST", "PUT", "PATCH") else {}
        if not isinstance(spec.form, str):
            fields = [*spec.query, *(spec.form if isinstance(spec.form, dict) else ())]
            for name in spec.styles.keys() - fields:
                message = f"'{name}' is not in the query or the form; {suggest(name, fields)}"
                (place / "styles" / name).problem(message, at_key=True)
        if spec.content_type and (spec.multipart is not None or CONTROL.search(spec.content_type)):
            (place / "content_type").problem("content_type should be one line, and a multipart body sets its own")

    def draft(self, values: Values) -> Draft:
        headers = self._headers(values)
        if self._cookies and (cookies := self._cookies(values)):
            pairs = [f"{escape(name)}={escape(as_text(it))}" for name, it in cookies.items() if it is not None]
            headers |= {"cookie": "; ".join(pairs)} if pairs else {}
        query = self._query(values) if self._query else {}
        return Draft(self._path(values), query, headers, self.body.build(values) if self.body else ABSENT)

    def encode(self, draft: Draft) -> Request:
        spec = self._spec
        url = self._root + draft.path if draft.path else self._base_url
        if draft.query and (query := encode_pairs(draft.query, spec.styles, self._declared)):
            url = f"{url}?{query}"
        if self.body is None or draft.body is ABSENT:
            return Request(self._method, url, draft.headers | self._no_body)
        content_type, content = self.body.encode(draft.body)
        return Request(self._method, url, {"content-type": spec.content_type or content_type} | draft.headers, content)
