"""The transport for models, over aiohttp.

pyreqwest cannot drop a request before its reply starts, and a model would go on generating, and billing, for a client
that has gone. aiohttp sends only idempotent methods again by itself, and models are called with POST.
"""

import os
import ssl
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from agent_reach.errors import InvalidArguments, ReachError
from agent_reach.outbound.messages import Request, TransportOptions, connection_failed, timed_out

_FAILURES = (aiohttp.ClientError, TimeoutError)
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class AiohttpEngine:
    def __init__(self, options: TransportOptions) -> None:
        trust = ssl.create_default_context()
        # Strictness refuses a CA for lacking key identifiers, as many home-made ones do, and backends take those.
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if options.ca:
            trust.load_verify_locations(cadata=options.ca.decode(errors="ignore"))
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4, ssl=trust),
            timeout=aiohttp.ClientTimeout(connect=options.connect_timeout, sock_read=options.read_timeout),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"user-agent": "agent-reach"},
        )
        self._routes: dict[str, tuple[URL, str | None]] = {}
        """Each URL parsed, with its proxy. aiohttp's own `trust_env` would also send credentials from .netrc."""

    async def open(self, request: Request, *, stream: bool) -> _Incoming:
        try:
            url, proxy = self._routes.get(request.url) or self._route(request.url)
            response = await self._session.request(
                request.method, url, data=request.body, headers=request.headers, proxy=proxy, allow_redirects=False
            )
        except _FAILURES as error:
            raise _translate(error) from None
        except ValueError:
            raise InvalidArguments("The request cannot be sent: its address or a header is not valid.") from None
        return _Incoming(response)

    def _route(self, address: str) -> tuple[URL, str | None]:
        url, proxies = URL(address), getproxies()
        proxy = None if proxy_bypass(url.host or "") else proxies.get(url.scheme) or proxies.get("all")
        self._routes[address] = url, proxy
        return url, proxy

    async def close(self) -> None:
        await self._session.close()


class _Incoming:
    __slots__ = ("_response", "status")

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response, self.status = response, response.status

    def header(self, name: str) -> str | None:
        value = self._response.headers.get(name)
        return value if value and value.isascii() else None

    async def read(self, size: int) -> bytes:
        chunks = []
        while size > 0 and (chunk := await self.chunk()):
            chunks.append(chunk)
            size -= len(chunk)
        return b"".join(chunks)

    async def chunk(self) -> bytes | None:
        try:
            return await self._response.content.readany() or None
        except _FAILURES as error:
            raise _translate(error) from None

    async def close(self) -> None:
        self._response.close()  # a connection whose reply was read to its end is back in the pool already


def _translate(error: Exception) -> ReachError:
    sent = not isinstance(error, _NEVER_SENT)
    if isinstance(error, TimeoutError):
        return timed_out(sent=sent)
    return connection_failed(_reason(error), sent=sent)


def _reason(error: Exception) -> str:
    """aiohttp's own messages are not quoted: they hold the URL, whose query may hold a key."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        fault = getattr(error.certificate_error, "verify_message", "not valid")
        return f"its certificate is not trusted ({fault}); for a private CA, set `ca` in the provider file"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed; check that the server speaks https"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}; check HTTPS_PROXY and NO_PROXY"
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = os.strerror(error.errno).lower() if error.errno and error.errno > 0 else "its address was not found"
        proxied = isinstance(error, aiohttp.ClientProxyConnectionError)
        return f"{cause}; check {'the proxy' if proxied else '`base_url`, and that the server is running'}"
    if isinstance(error, aiohttp.ClientResponseError):
        return "the reply is not HTTP"
    return "the server closed it before the reply was complete"
