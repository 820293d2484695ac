"""Credentials reach the backend, and nothing else."""

import asyncio
import base64
import itertools
import ssl
from urllib.parse import parse_qs

import pytest

from agent_reach.access.caller import Caller
from agent_reach.errors import BusinessError, ReachError, TransientError
from tests.support.backend import Backend, Reply
from tests.support.certificates import private_ca

GET, WRITE = "request: {path: /x, query: {a: 1}}", "level: write\nrequest: {method: POST}"
SECRET = "s3cr3t/+=value"
BASIC = base64.b64encode(f"ana:{SECRET}".encode()).decode()


@pytest.mark.parametrize(
    ("http", "where", "expected"),
    [
        ('auth: {bearer: "${ACME_S}"}', "authorization", f"Bearer {SECRET}"),
        ('auth: {basic: {username: ana, password: "${ACME_S}"}}', "authorization", f"Basic {BASIC}"),
        ('auth: {api_key: {value: "${ACME_S}"}}', "x-api-key", SECRET),
        ('auth: {api_key: {cookie: sid, value: "${ACME_S}"}}', "cookie", f"sid={SECRET}"),
        ('auth: {api_key: {query: k, value: "${ACME_S}"}}', "target", "/x?a=1&k=s3cr3t%2F%2B%3Dvalue"),
        ('headers: {Authorization: "Token ${ACME_S}"}', "authorization", f"Token {SECRET}"),
    ],
)
async def test_a_credential_is_sent_and_is_masked_when_echoed(serve, backend, http, where, expected):
    tool = await serve(GET, http=http, variables={"ACME_S": SECRET})
    backend.answer(lambda request: request.headers | {"target": request.target})
    result = await tool()
    assert (backend.requests[0].headers | {"target": backend.requests[0].target})[where] == expected
    runtime = tool.server.runtime
    dry_run = runtime.calls.dry_run(runtime.visit(Caller("acme", "ana", "admin", "cli"), {}), "shop__it", {})
    for shown in (result[where], str(dry_run)):
        assert "***" in shown
        assert "s3cr3t" not in shown
        assert BASIC not in shown


async def test_a_fixed_header_is_sent_but_never_shown_whatever_its_name(serve, backend):
    own = "request: {path: /x, headers: {X-Own: pin77, X-Who: '{{ caller.user_id }}'}}"
    tool = await serve(own, http="headers: {X-Acme: pin88, Api-Version: v3}")
    await tool()
    sent = {"x-own": "pin77", "x-acme": "pin88", "x-who": "ana", "api-version": "v3"}
    assert backend.requests[0].headers.items() >= sent.items()
    runtime = tool.server.runtime
    dry_run = runtime.calls.dry_run(runtime.visit(Caller("acme", "ana", "admin", "cli"), {}), "shop__it", {})
    trace = await tool.server.get(
        f"/v1/traces/{(await tool.server.audit())[-1].trace_id}", await tool.server.key(approver=True)
    )
    for shown in (str(dry_run), trace.text):
        assert all(plain in shown for plain in ("x-own", "x-acme", "v3"))
        assert "pin77" not in shown
        assert "pin88" not in shown


async def test_a_long_explanation_is_not_cut_in_the_middle_of_a_secret(serve, backend):
    backend.answer(Reply({"message": "x" * 992 + SECRET + "y" * 50}, 400))
    with pytest.raises(BusinessError) as raised:
        await (await serve(GET, http=f"auth: {{bearer: {SECRET}}}"))()
    assert raised.value.message == "x" * 992 + "***yyyyy…"


async def test_the_callers_own_headers_never_reach_the_backend(serve, backend):
    await (await serve(GET))()
    assert backend.requests[0].headers.keys() <= {"host", "accept", "accept-encoding", "user-agent"}


@pytest.fixture
def issuer():
    numbers = itertools.count(1)
    with Backend() as server:
        server.issue = lambda _, life=3600: {"access_token": f"access-token-{next(numbers)}", "expires_in": life}
        server.answer(server.issue)
        yield server


async def with_oauth(serve, issuer, capability=GET, more=""):
    client = f"token_url: '{issuer.url}/token', client_id: ana, client_secret: client-secret, scope: [a, b]"
    return await serve(capability, http=f"auth: {{oauth2: {{{client}{more}}}}}", hosts=[issuer.host])


async def test_concurrent_calls_share_one_token_and_one_refresh(serve, backend, issuer):
    tool = await with_oauth(serve, issuer)
    backend.answer(lambda request: {"saw": request.headers["authorization"]})
    assert await asyncio.gather(*(tool() for _ in range(10))) == [{"saw": "Bearer ***"}] * 10
    (asked,) = issuer.requests
    assert parse_qs(asked.body.decode()) == {"grant_type": ["client_credentials"], "scope": ["a b"]}
    assert base64.b64decode(asked.headers["authorization"].split()[1]) == b"ana:client-secret"

    backend.answer(lambda request: {} if request.headers["authorization"].endswith("-2") else Reply(status=401))
    assert await asyncio.gather(*(tool() for _ in range(10))) == [{}] * 10
    assert len(issuer.requests) == 2


async def test_an_expired_token_is_replaced(serve, backend, issuer):
    issuer.answer(lambda request: issuer.issue(request, life=0))
    tool = await with_oauth(serve, issuer, more=", client_auth: body, params: {audience: shop}")
    await tool()
    await tool()
    assert [sent.headers["authorization"][-1] for sent in backend.requests] == ["1", "2"]
    assert issuer.requests[0].body.endswith(b"audience=shop&client_id=ana&client_secret=client-secret")


async def test_a_write_that_got_no_token_is_known_not_to_have_happened(serve, backend, issuer):
    tool = await with_oauth(serve, issuer, WRITE)
    issuer.answer(Reply({"error": "invalid_client"}, 401))
    with pytest.raises(ReachError, match=r"nothing was done.*invalid_client") as raised:
        await tool()
    assert (raised.value.type, len(issuer.requests), backend.requests) == ("token_refused", 1, [])
    issuer.answer(Reply(status=503), issuer.issue)
    await tool()
    assert len(backend.requests) == 1


def test_a_token_url_needs_the_grant(mistakes):
    (problem,) = mistakes(GET, http="auth: {oauth2: {token_url: 'http://sso.invalid', client_id: a, client_secret: b}}")
    assert "sso.invalid:80 is not granted" in problem


@pytest.fixture(scope="module")
def pki():
    return private_ca()


async def test_mutual_tls_with_a_private_ca(serve, pki, tmp_path):
    (tmp_path / "server.pem").write_text(pki["server"] + pki["server_key"])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_verify_locations(cadata=pki["ca"])
    context.load_cert_chain(tmp_path / "server.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    with Backend(tls=context) as server:
        server.answer({"secure": True})

        async def call(tls):
            files, variables = {"ca.pem": pki["ca"], "me.crt": pki["client"]}, {"ACME_KEY": pki["client_key"]}
            tool = await serve(
                GET, http=tls, base_url=server.url, hosts=[server.host], files=files, variables=variables
            )
            return await tool()

        assert await call('tls: {ca: ca.pem, cert: me.crt, key: "${ACME_KEY}"}') == {"secure": True}
        for lacking in ("tls: {ca: ca.pem}", 'tls: {cert: me.crt, key: "${ACME_KEY}"}'):
            with pytest.raises(TransientError):
                await call(lacking)
        assert len(server.requests) == 1


def test_bad_tls_material_is_a_load_error(mistakes, pki):
    files = {"me.crt": pki["client"], "other.pem": pki["server_key"], "junk.pem": "junk"}
    for tls, remedy in {
        "{cert: me.crt, key: other.pem}": "does not belong",
        "{cert: me.crt}": "unencrypted PEM private key",
        "{ca: junk.pem}": "no PEM certificate",
        "{ca: ../other/ca.pem}": "outside capabilities/acme/",
    }.items():
        (problem,) = mistakes(GET, http=f"tls: {tls}", files=files)
        assert remedy in problem
