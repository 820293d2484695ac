"""The `auth:` of a connection, and OAuth2 tokens."""

import asyncio
import time
from base64 import b64encode
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote_plus, urlencode

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from agent_reach.capabilities.aside import aside_if_large
from agent_reach.capabilities.http.replies import check_status, decode
from agent_reach.config.operations import as_text
from agent_reach.config.secrets import Masker
from agent_reach.config.spec import Names, Spec
from agent_reach.errors import ReachError, TransientError
from agent_reach.outbound.client import Client
from agent_reach.outbound.messages import Request, Response
from agent_reach.outbound.tasks import shield

Secret = Annotated[
    SecretStr, BeforeValidator(lambda value: as_text(value) if isinstance(value, int | float) else value)
]

ASSUMED_LIFETIME = 300.0


class BasicSpec(Spec):
    username: str
    password: Secret = SecretStr("")


class ApiKeySpec(Spec):
    value: Secret
    header: str | None = None
    """The header that carries it. With no `header`, `query` or `cookie`, this is X-API-Key."""
    query: str | None = None
    """The query parameter that carries it."""
    cookie: str | None = None
    """The cookie that carries it."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if sum(map(bool, (self.header, self.query, self.cookie))) > 1:
            raise ValueError("give one of header, query and cookie")
        return self


class OAuth2Spec(Spec):
    """The client credentials grant."""

    token_url: str
    client_id: str
    client_secret: Secret
    scope: Names = ()
    client_auth: Literal["basic", "body"] = "basic"
    """Whether the id and secret go in a Basic header or in the form."""
    params: dict[str, str] = Field(default_factory=dict)
    """More fields for the token request, such as `audience`."""


class AuthSpec(Spec):
    bearer: Secret | None = None
    basic: BasicSpec | None = None
    oauth2: OAuth2Spec | None = None
    api_key: ApiKeySpec | None = None
    """Alone, or beside one of the others."""

    @model_validator(mode="after")
    def _one_authorization(self) -> Self:
        if sum(each is not None for each in (self.bearer, self.basic, self.oauth2)) > 1:
            raise ValueError("bearer, basic and oauth2 all set the Authorization header; keep one")
        return self


class TokenRefused(ReachError):
    """Not a BackendError, because the request itself never left, and not retried, because the operator must act."""

    type, status = "token_refused", 502


def basic_value(username: str, password: str) -> str:
    return b64encode(f"{username}:{password}".encode()).decode()


def token_request(spec: OAuth2Spec, masker: Masker) -> Request:
    secret = spec.client_secret.get_secret_value()
    headers = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
    form = {"grant_type": "client_credentials"} | ({"scope": " ".join(spec.scope)} if spec.scope else {}) | spec.params
    if spec.client_auth == "body":
        form |= {"client_id": spec.client_id, "client_secret": secret}
    else:
        value = basic_value(quote_plus(spec.client_id), quote_plus(secret))  # RFC 6749, 2.3.1
        masker.add(value)
        headers["authorization"] = f"Basic {value}"
    return Request("POST", spec.token_url, headers, urlencode(form).encode())


class Tokens:
    """One client's current token. Calls that need a new one at the same time share one request for it."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._token, self._renew_at = "", 0.0
        self._fetching: asyncio.Task[str | ReachError] | None = None

    async def get(self, client: Client, masker: Masker) -> str:
        if time.monotonic() < self._renew_at:
            return self._token
        if self._fetching is None:
            self._fetching = asyncio.create_task(self._fetch(client, masker))
        # Shielded, so that one call's timeout does not cancel the request that the others wait for.
        outcome = await shield(self._fetching)
        if isinstance(outcome, str):
            return outcome
        message = f"Cannot get an OAuth2 token, so nothing was done. {outcome}"
        if outcome.retryable:
            raise TransientError(message, sent=False, retry_after=outcome.retry_after)
        raise TokenRefused(message)

    def refused(self, token: str) -> None:
        if token == self._token:
            self._renew_at = 0

    async def _fetch(self, client: Client, masker: Masker) -> str | ReachError:
        try:
            async with asyncio.timeout(30):
                response = await client.send(self._request)
            self._token, lifetime = await aside_if_large(len(response.body), _read_token, response, masker)
            self._renew_at = time.monotonic() + lifetime - min(60, lifetime / 10)
            return self._token
        except TimeoutError:
            return TransientError("The token server did not answer in time.")
        except ReachError as error:
            return error
        finally:
            self._fetching = None


def _read_token(response: Response, masker: Masker) -> tuple[str, float]:
    check_status(response, masker)
    reply: Any = decode(response)
    token = reply.get("access_token") if isinstance(reply, dict) else None
    if not (token and isinstance(token, str) and token.isascii() and token.isprintable()):
        raise ReachError("The token server's reply has no usable access_token.")
    try:
        return token, float(reply["expires_in"])
    except KeyError, TypeError, ValueError, OverflowError:
        return token, ASSUMED_LIFETIME
