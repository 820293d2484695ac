"""What every page shares: the session, the check against forged requests, the security headers, and errors as pages."""

import hmac
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from urllib.parse import parse_qsl, urlencode, urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from agent_reach.access.denials import log_denial
from agent_reach.api.http import error_response, header, read_body, runtime_of, seq_in
from agent_reach.console import sessions
from agent_reach.console.sessions import Session
from agent_reach.errors import BadRequest, Forbidden, ReachError, Unauthenticated, safe_error
from agent_reach.runtime.runtime import Runtime
from agent_reach.visit import Visit

Access = Literal["anyone", "person", "admin"]

HOME = "/console"
COOKIE = "reach_session"
ROWS = 50
MAX_FORM_BYTES = 1024 * 1024
_MAX_FIELDS = 1000
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


@dataclass
class Page:
    """One request to the console."""

    request: Request
    runtime: Runtime
    form: dict[str, str] = field(default_factory=dict)
    session: Session = field(init=False)
    visit: Visit = field(init=False)
    signed_in: bool = False
    """Until then there is no `session` and no `visit`."""

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()

    def param(self, name: str) -> str:
        return str(self.request.path_params[name])

    def part_of(self, items: list[Any]) -> tuple[list[Any], int | None]:
        """The items from the query's `start`, and the `start` of the next part."""
        start = seq_in(self.request, "start") or 0
        return items[start : start + ROWS], start + ROWS if start + ROWS < len(items) else None

    def as_agent(self, context: dict[str, Any] | None = None) -> Visit:
        return replace(self.visit, caller=self.session.agent, context=context or {})

    def as_requester(self) -> Visit:
        return replace(self.visit, caller=self.session.requester)

    def render(self, template: str, status: int = 200, /, **values: Any) -> Response:
        from agent_reach.console.templating import templates  # a server that shows no page never loads them

        if self.signed_in:
            values |= {"me": self.session.caller, "csrf": self.session.csrf}
        text = templates.get_template(f"{template}.html").render(values, query=dict(self.request.query_params))
        return HTMLResponse(text.encode(errors="replace"), status)

    def set_cookie(self, response: Response, name: str, value: str, max_age: int | None = None) -> Response:
        # Lax, so that a link to an approval works from a chat or a mail.
        secure = self.runtime.settings.public_url.startswith("https:")
        response.set_cookie(name, value, max_age, path=HOME, secure=secure, httponly=True, samesite="lax")
        return response


Handler = Callable[[Page], Awaitable[Response]]


def redirect(address: str) -> Response:
    return RedirectResponse(address, 303)


def route(method: str, path: str, handler: Handler, access: Access = "admin") -> Route:
    return Route(HOME + path, _Endpoint(handler, access), methods=[method], name=f"console_{handler.__name__}")


class _Endpoint:
    def __init__(self, handler: Handler, access: Access) -> None:
        self.handler, self.access = handler, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive, send)
        page = Page(request, runtime_of(request))
        try:
            await self._admit(page)
            response = await self.handler(page)
        except ClientDisconnect:
            return
        except Exception as error:
            response = _refusal(page, safe_error(error, scope["trace_id"]))
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        await response(scope, receive, send)

    async def _admit(self, page: Page) -> None:
        request = page.request
        if self.access != "anyone":
            if (session := await sessions.find(page.runtime, request.cookies.get(COOKIE, ""))) is None:
                raise Unauthenticated("Your session has ended. Sign in again.")
            page.visit = page.runtime.visit(session.caller, trace_id=request.scope["trace_id"])
            page.session, page.signed_in = session, True
            if request.scope["trace_joined"]:
                await page.visit.join(page.visit.trace_id)
        if request.method == "POST":
            page.form = await _read_form(request)
            token = page.form.pop("csrf", "").encode()
            if not _from_here(page) or (page.signed_in and not hmac.compare_digest(token, page.session.csrf.encode())):
                raise self._denied(
                    page, "This form is out of date, or was sent from another site. Reload it and try again."
                )
        if self.access == "admin" and not page.session.caller.administers:
            raise self._denied(page, "This page is for the tenant's admins.")

    def _denied(self, page: Page, why: str) -> Forbidden:
        caller = page.session.caller if page.signed_in else None
        log_denial(f"console.{self.handler.__name__}", why, caller, page.request.scope["trace_id"])
        return Forbidden(why)


def _from_here(page: Page) -> bool:
    """The sign-in form has no session, and so no token. This is what stops another site from submitting it."""
    if site := header(page.request, b"sec-fetch-site"):
        return site in ("same-origin", "none")
    origin, ours = header(page.request, b"origin"), urlsplit(page.runtime.settings.public_url).netloc
    return origin is None or origin.partition("://")[2] in (header(page.request, b"host"), ours)


async def _read_form(request: Request) -> dict[str, str]:
    try:
        fields = parse_qsl((await read_body(request, MAX_FORM_BYTES)).decode(), max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise BadRequest(f"A form is URL-encoded UTF-8, with at most {_MAX_FIELDS:,} fields.") from None
    return {name: value.replace("\r\n", "\n") for name, value in fields}


def _refusal(page: Page, error: ReachError) -> Response:
    request = page.request
    if header(request, b"accept") == "application/json":
        return error_response(error)
    if isinstance(error, Unauthenticated) and not page.signed_in:
        here = request.scope["raw_path"] + b"?" + request.scope["query_string"]
        back = f"?{urlencode({'next': here.rstrip(b'?')})}" if request.method == "GET" else ""
        return redirect(f"{HOME}/sign-in{back}")
    return page.render("error", error.status, error=error)
