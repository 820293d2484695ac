"""How the config stands, and the webhook with which a Git host says that it has changed."""

import base64
import hmac
from contextlib import suppress
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agent_reach.api.http import header, json_response, read_body, route, runtime_of
from agent_reach.calls.refusals import require_admin
from agent_reach.errors import NotFound, Unauthenticated
from agent_reach.runtime.status import Status
from agent_reach.store.export import timestamp
from agent_reach.visit import Visit

_MAX_PUSH_BYTES = 25 * 1024 * 1024  # the most that GitHub sends


def _shown(status: Status) -> dict[str, Any]:
    return status.to_json() | {
        "applied_at": timestamp(status.applied_at),
        "attempted_at": timestamp(status.attempted_at),
    }


async def get_config(request: Request, visit: Visit) -> Response:
    """The applied and the attempted revision, this tenant's errors, and its history."""
    await require_admin(visit, "config", "see how the config stands")
    config, tenant = runtime_of(request).config, visit.caller.tenant
    history = [_shown(status) for status in await config.history(tenant)]
    return json_response(_shown(config.status(tenant)) | {"history": history})


async def _signed(request: Request, secret: bytes) -> bool:
    def given(name: bytes) -> bytes:
        return (header(request, name) or "").encode()

    if signature := given(b"x-hub-signature-256"):
        expected = hmac.digest(secret, await read_body(request, _MAX_PUSH_BYTES), "sha256")
        return hmac.compare_digest(signature, b"sha256=" + expected.hex().encode())
    if (signatures := given(b"webhook-signature").split()) and secret.startswith(b"whsec_"):
        message = b".".join(
            [given(b"webhook-id"), given(b"webhook-timestamp"), await read_body(request, _MAX_PUSH_BYTES)]
        )
        with suppress(ValueError):
            expected = base64.b64encode(
                hmac.digest(base64.b64decode(secret.removeprefix(b"whsec_")), message, "sha256")
            )
            return any(hmac.compare_digest(each, b"v1," + expected) for each in signatures)
    return hmac.compare_digest(given(b"x-gitlab-token"), secret)


async def config_webhook(request: Request) -> Response:
    """Nothing in the body is believed: it only brings the next fetch forward, so a replay does no harm."""
    config = runtime_of(request).config
    if not (secret := config.origin.options.git_webhook_secret):
        raise NotFound("There is no webhook. The operator can set REACH_GIT_WEBHOOK_SECRET.")
    if not await _signed(request, secret.get_secret_value().encode()):
        raise Unauthenticated("The signature does not match. Give the Git host REACH_GIT_WEBHOOK_SECRET.")
    config.nudged.set()
    return json_response({"status": "accepted"}, 202)


ROUTES = [route("GET", "/v1/config", get_config), Route("/v1/config/webhook", config_webhook, methods=["POST"])]
