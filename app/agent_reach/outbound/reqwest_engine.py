"""The transport for backends, over pyreqwest, which is the faster engine and never sends a request again."""

from datetime import timedelta

from pyreqwest.client import ClientBuilder
from pyreqwest.exceptions import BuilderError, DecodeError, RequestError, RequestTimeoutError
from pyreqwest.request import StreamRequest
from pyreqwest.response import Response

from agent_reach.errors import BackendError, InvalidArguments, ReachError
from agent_reach.outbound.messages import Request, TransportOptions, connection_failed, timed_out


class ReqwestEngine:
    def __init__(self, options: TransportOptions) -> None:
        builder = (
            ClientBuilder()
            .follow_redirects(False)  # a redirect could leave the tenant's grant, and take credentials along
            .user_agent("agent-reach")
            .connect_timeout(timedelta(seconds=options.connect_timeout))
            .read_timeout(timedelta(seconds=options.read_timeout))
            # Below the 5 s after which many servers drop an idle connection: a write that raced with
            # that would have an unknown outcome.
            .pool_idle_timeout(timedelta(seconds=4))
        )
        if options.ca:
            builder = builder.add_root_certificate_pem(options.ca)
        if options.identity:
            builder = builder.identity_pem(options.identity)
        self._client = builder.build()

    async def open(self, request: Request, *, stream: bool) -> _Incoming:
        try:
            builder = self._client.request(request.method, request.url).headers(request.headers)
            if request.body is not None:
                builder = builder.body_bytes(request.body)
            if stream:
                builder = builder.streamed_read_buffer_limit(0)  # or it holds back the first 64 KB
            pending = builder.build_streamed()
        except (BuilderError, ValueError) as error:
            raise InvalidArguments(f"The request cannot be sent: {str(error).splitlines()[0]}.") from None
        try:
            return _Incoming(pending, await pending.__aenter__())
        except RequestError as error:
            raise _translate(error) from None

    async def close(self) -> None:
        await self._client.close()


class _Incoming:
    __slots__ = ("_pending", "_reader", "_response", "status")

    def __init__(self, pending: StreamRequest, response: Response) -> None:
        self._pending, self._response, self._reader = pending, response, response.body_reader
        self.status = response.status

    def header(self, name: str) -> str | None:
        try:
            return self._response.get_header(name)
        except ValueError:  # not ASCII
            return None

    async def read(self, size: int) -> bytes:
        try:
            return bytes(await self._reader.read(size) or b"")
        except RequestError as error:
            raise _translate(error) from None

    async def chunk(self) -> bytes | None:
        try:
            chunk = await self._reader.read_chunk()
        except RequestError as error:
            raise _translate(error) from None
        return None if chunk is None else bytes(chunk)

    async def close(self) -> None:
        await self._pending.__aexit__(None, None, None)


def _translate(error: RequestError) -> ReachError:
    causes = [cause["message"] for cause in error.details.get("causes") or []]
    # The class is no proof: ConnectError is also raised when the server read a whole POST and then closed.
    sent = "client error (Connect)" not in causes
    # The first cause quotes the URL, whose query may hold a key.
    reason = causes[-1] if len(causes) > 1 else "the connection failed"
    if isinstance(error, RequestTimeoutError):
        return timed_out(sent=sent)
    if isinstance(error, DecodeError):
        return BackendError(f"The reply cannot be decompressed: {reason}.")
    return connection_failed(reason, sent=sent)
