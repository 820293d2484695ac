"""What every kind that speaks HTTP shares: credentials, headers, TLS and the idempotency key.

connection = Connection(spec, site, place)       # once for the service
channel = connection.channel(build, spec.level)  # once for each capability
request = channel.prepare(Request(...), call)    # holds no `auth`; `describe` gives what is safe to show
response = await channel.send(request, call.attempts)
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import quote

from pydantic import Field

from agent_reach.capabilities.http.auth import AuthSpec, Tokens, basic_value, token_request
from agent_reach.capabilities.http.headers import compile_headers, fixed_names
from agent_reach.capabilities.http.tls import TlsSpec, load_tls
from agent_reach.capabilities.kind import Build, Invocation
from agent_reach.capabilities.spec import Level
from agent_reach.config.document import Place
from agent_reach.config.operations import as_text
from agent_reach.config.secrets import MASK, looks_secret, secrets_in
from agent_reach.config.spec import Spec, left_out
from agent_reach.outbound.client import Client, Stream
from agent_reach.outbound.headers import check_key, check_value, header_name
from agent_reach.outbound.messages import Attempt, Request, Response
from agent_reach.outbound.resources import Shared
from agent_reach.outbound.site import Site

Read = Callable[[Stream], Awaitable[Response]]
"""Takes as much of a reply as is needed, for one that may never end."""
_Check = Callable[[str, Place], None]


class ConnectionSpec(Spec):
    """A kind subclasses this to add its address."""

    auth: AuthSpec = left_out(AuthSpec)
    headers: dict[str, Any] = Field(default_factory=dict)
    """Sent with every request. Values may be templates."""
    tls: TlsSpec = left_out(TlsSpec)
    idempotency_header: str | None = None
    """The header in which the backend honours idempotency keys. Declaring it lets writes be retried."""


class Connection:
    def __init__(self, spec: ConnectionSpec, site: Site, place: Place) -> None:
        self.site, self.place = site, place
        self.repeatable = spec.idempotency_header is not None
        self.key_header = header_name(spec.idempotency_header or "Idempotency-Key", place / "idempotency_header")
        self.ca, self.identity = load_tls(spec.tls, site, place / "tls")
        self.headers = dict(spec.headers)
        self.masked: dict[str, str] = {}
        """The headers that carry credentials, as they are shown."""
        self.tokens: Shared[Tokens] | None = None
        self._secret: dict[str, str] = {}
        self._query: tuple[str, str] | None = None
        self._cookie: tuple[str, str] | None = None
        self._recent_tokens = ("", "")
        site.masker.add(*secrets_in(spec))
        for name, value in spec.headers.items():
            if looks_secret(name) and "{{" not in as_text(value):
                self._keep(name, "", as_text(self.headers.pop(name)), place / "headers" / name, check_value)
        self._read_auth(spec.auth, place / "auth")

    def channel(self, build: Build, level: Level, headers: Mapping[str, Any] | None = None) -> Channel:
        """`headers` are the capability's own, as the YAML has them."""
        return Channel(self, build, level, fixed_names(self.headers) | fixed_names(headers or {}))

    def _keep(self, name: str, scheme: str, value: str, place: Place, check: _Check = check_key) -> None:
        name, value = header_name(name, place), value.strip()
        check(value, place)
        self.site.masker.add(value, value.rpartition(" ")[2])
        self._secret[name], self.masked[name] = scheme + value, scheme + MASK

    def _read_auth(self, auth: AuthSpec, place: Place) -> None:
        if auth.bearer is not None:
            self._keep("authorization", "Bearer ", auth.bearer.get_secret_value(), place / "bearer")
        if auth.basic:
            value = basic_value(auth.basic.username, auth.basic.password.get_secret_value())
            self._keep("authorization", "Basic ", value, place / "basic")
        if auth.oauth2:
            self.site.check_url(auth.oauth2.token_url, place / "oauth2" / "token_url")
            request = token_request(auth.oauth2, self.site.masker)
            self.tokens = self.site.share(("oauth2", repr(request), self.identity), lambda: Tokens(request))
            self.masked["authorization"] = f"Bearer {MASK}"
        if key := auth.api_key:
            value = key.value.get_secret_value()
            if key.query:
                self._query = (f"{quote(key.query, safe='')}=", quote(value, safe=""))
            elif key.cookie:
                self._cookie = (f"{quote(key.cookie, safe='')}=", quote(value, safe="!#$%&'()*+/:<=>?@[]^`{|}"))
            else:
                self._keep(key.header or "X-API-Key", "", value, place / "api_key")

    def sign(self, request: Request, token: str | None = None, *, masked: bool = False) -> Request:
        """A copy of `request` with the credentials, or with masks where they go."""
        url, headers = request.url, request.headers | (self.masked if masked else self._secret)
        if token:
            headers["authorization"] = f"Bearer {token}"
        if self._cookie:
            cookie = self._cookie[0] + (MASK if masked else self._cookie[1])
            headers["cookie"] = f"{cookie}; {headers['cookie']}" if "cookie" in headers else cookie
        if self._query:
            # A next-page link may repeat the key.
            address, _, query = url.partition("?")
            pairs = [pair for pair in query.split("&") if pair and not pair.startswith(self._query[0])]
            url = f"{address}?{'&'.join([*pairs, self._query[0] + (MASK if masked else self._query[1])])}"
        return Request(request.method, url, headers, request.body)

    async def token(self, client: Client) -> str | None:
        """The OAuth2 token, if that is how this connection signs in."""
        if self.tokens is None:
            return None
        token = await self.tokens.get().get(client, self.site.masker)
        if token not in self._recent_tokens:
            # The last one stays masked, since calls that carry it may be in flight.
            self.site.masker.discard(self._recent_tokens[0])
            self.site.masker.add(token)
            self._recent_tokens = (self._recent_tokens[1], token)
        return token


class Channel:
    """A connection as one capability uses it."""

    def __init__(self, connection: Connection, build: Build, level: Level, hidden: set[str]) -> None:
        self.connection, self.repeatable = connection, connection.repeatable
        self.masker = connection.site.masker
        self.client = connection.site.client(build.timeouts, ca=connection.ca, identity=connection.identity)
        self._headers = compile_headers(connection.headers, build.scope, connection.place / "headers")
        self._key_header = None if level == "read" else connection.key_header
        self._hidden = hidden - {self._key_header}

    def prepare(self, request: Request, call: Invocation) -> Request:
        """Add the service's headers, which the request's own override, and a write's idempotency key."""
        request.headers = self._headers(call.values) | request.headers
        if self._key_header:
            request.headers[self._key_header] = call.call_id
        return request

    def describe(self, request: Request, **body: Any) -> dict[str, Any]:
        """`body` is the payload as data, such as `json=...`. Without it, any body is shown as text."""
        shown = self._shown(request)
        if not body and shown.body:
            body = {"body": shown.body.decode(errors="replace")}
        described: dict[str, Any] = self.masker.data(
            {"method": shown.method, "url": shown.url, "headers": shown.headers, **body}
        )
        return described

    def _shown(self, request: Request) -> Request:
        shown = self.connection.sign(request, masked=True)
        for name in self._hidden.intersection(request.headers):
            shown.headers[name] = MASK
        return shown

    async def send(self, request: Request, attempts: list[Attempt], read: Read | None = None) -> Response:
        """Any status is a reply. A 401 to an OAuth2 token means that nothing was done, so a new token gets one try."""
        tokens = self.connection.tokens
        token = await self.connection.token(self.client) if tokens else None
        response = await self._exchange(request, token, attempts, read)
        if response.status == 401 and tokens and token:
            tokens.get().refused(token)
            response = await self._exchange(request, await self.connection.token(self.client), attempts, read)
        return response

    async def _exchange(
        self, request: Request, token: str | None, attempts: list[Attempt], read: Read | None
    ) -> Response:
        signed, before = self.connection.sign(request, token), len(attempts)
        try:
            if read is None:
                return await self.client.send(signed, attempts)
            async with self.client.stream(signed, attempts) as stream:
                return await read(stream)
        finally:
            # The masker cannot find a short credential, so none is left in the trace for it to find.
            if len(attempts) > before:
                attempts[before].request = self._shown(request)
