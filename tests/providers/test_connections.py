"""Reaching a model's server: private CAs, proxies, and errors that say what to check."""

import ssl

import pytest

from tests.kinds.test_sql_tls import self_signed
from tests.providers.harness import completion
from tests.support.backend import HANG_UP, Backend
from tests.support.certificates import private_ca
from tests.support.programs import free_port


def provider(name, url, extra=""):
    return f"protocol: openai\nbase_url: {url}\nretry: {{times: 0}}\n{extra}\nmodels: {{{name}: {{}}}}"


async def said(server, model):
    response = await server.post("/v1/responses", {"model": model, "input": "Hi"})
    reply = response.json()
    return reply["error"]["message"] if reply["error"] else reply["output"][0]["content"][0]["text"]


async def test_a_private_ca_is_trusted_only_where_it_is_named_and_for_its_own_host(platform, tmp_path):
    certificate, key = self_signed()
    (both := tmp_path / "server.pem").write_bytes(certificate + key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(both)
    with Backend(tls) as model:
        model.answer(completion(content="Hello"))
        named = f"https://localhost:{model.port}"
        server = await platform(
            {
                "providers/ca.pem": certificate,
                "providers/a.yaml": provider("trusted", named, "ca: ca.pem"),
                "providers/b.yaml": provider("unknown", named),
                "providers/c.yaml": provider("misnamed", model.url, "ca: ca.pem"),
            }
        )
        assert await said(server, "trusted") == "Hello"
        assert "set `ca`" in await said(server, "unknown")
        assert "mismatch" in await said(server, "misnamed")


async def test_a_home_made_ca_that_serves_a_backend_serves_a_model_too(platform, tmp_path, monkeypatch):
    pki = private_ca()
    (both := tmp_path / "server.pem").write_text(pki["server"] + pki["server_key"])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(both)
    with Backend(tls) as model:
        model.answer(completion(content="Hello"))
        files = {"providers/ca.pem": pki["ca"], "providers/other.pem": private_ca()["ca"]}
        files |= {f"providers/{name}.yaml": provider(name, model.url, f"ca: {name}.pem") for name in ("ca", "other")}
        server = await platform(files)
        assert await said(server, "ca") == "Hello"
        assert "certificate" in await said(server, "other")
        monkeypatch.setenv("SSL_CERT_FILE", str(server.folder / "providers/ca.pem"))
        assert await said(await platform({"providers/p.yaml": provider("system", model.url)}), "system") == "Hello"


async def test_the_environments_proxy_is_used_except_where_it_says_not(platform, backend, model_server, monkeypatch):
    backend.answer(completion(content="By proxy"))
    behind = f"localhost:{model_server.port}/v1"
    files = {"providers/a.yaml": model_server.provider(), "providers/b.yaml": provider("far", f"http://{behind}")}
    server = await platform(files | {"providers/c.yaml": provider("tunnelled", f"https://{behind}")})
    for name, value in {"http_proxy": backend.url, "https_proxy": backend.url, "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    assert [await said(server, name) for name in ("chat", "far")] == ["Hello.", "By proxy"]
    assert [request.target for request in backend.requests] == [f"http://{behind}/chat/completions"]
    assert "the proxy answered 501" in await said(server, "tunnelled")


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("http://127.0.0.1:{closed}", "connection refused; check `base_url`"),
        ("http://127.0.0.1:{open}", "the server closed it"),
    ],
)
async def test_a_failed_connection_says_why_and_quotes_no_query(platform, backend, url, words):
    backend.answer(HANG_UP)
    text = provider("m", url.format(closed=free_port(), open=backend.port), "query: {tag: private}")
    message = await said(await platform({"providers/p.yaml": text}), "m")
    assert words in message
    assert "private" not in message
