"""What holds whatever the kind."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from tests.kinds.parts import WSDLS, order, service

AWAY = "https://elsewhere.example/"
PIECES = [
    "'",
    '"',
    "\\",
    ";",
    "--",
    "</id>",
    "<![CDATA[",
    "]]>",
    "&amp;",
    "{{ caller }}",
    "${ACME_X}",
    "\r\n",
    "}",
    "%s",
]
TEXTS = st.lists(st.sampled_from([*PIECES, ":v", "$1", "?", "@a.example/"]) | st.text(max_size=4), max_size=6).map(
    "".join
)
GET_ORDER = {"operation": "GetOrder", "body": {"id": "{{ v }}"}}
QUERY = "query($v: String) { order(id: $v) { id } }"


@pytest.mark.parametrize(
    ("kind", "connection", "request_", "said"),
    [
        ("graphql", {"url": AWAY}, {"query": "{ a }"}, "is not granted"),
        ("soap", {"wsdl": "shop.wsdl", "url": AWAY}, GET_ORDER, "is not granted"),
        ("soap", {"wsdl": f"{AWAY}?wsdl"}, GET_ORDER, "never fetched"),
        ("soap", {"wsdl": "../shop.wsdl"}, GET_ORDER, "outside"),
        ("mcp", {"url": AWAY}, {"tool": "a"}, "is not granted"),
        ("mcp", {"command": ["true"]}, {"tool": "a"}, "cannot start a command"),
        ("sql", {"url": "postgresql://u@127.0.0.1/d", "ca": "../ca.pem"}, {"statement": "select 1"}, "outside"),
        (
            "mcp",
            {
                "url": "http://127.0.0.1/",
                "auth": {"oauth2": {"token_url": AWAY, "client_id": "a", "client_secret": "b"}},
            },
            {"tool": "a"},
            "is not granted",
        ),
    ],
)
def test_a_tenants_file_stays_within_its_grant(problems, kind, connection, request_, said):
    file = service(kind, connection, get={"input": {"v": "string"}, "request": request_})
    (found,) = problems(WSDLS | {"capabilities/acme/own.yaml": file})
    assert said in found


async def test_no_argument_changes_a_requests_host_or_structure(
    platform, backend, postgres_server, mariadb_server, tmp_path
):
    def answer(request):
        if request.path == "/soap":
            return order("")
        result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}}
        return {"jsonrpc": "2.0", "id": request.json.get("id"), "result": result | {"content": []}, "data": {}}

    backend.answer(answer)
    (tmp_path / "empty.db").touch()
    echo = {"statement": "select :v as v, 'after' as w"}
    kinds = {
        "soap": ("soap", {"wsdl": "shop.wsdl", "url": f"{backend.url}/soap"}, GET_ORDER),
        "graphql": ("graphql", {"url": f"{backend.url}/graphql"}, {"query": QUERY}),
        "mcp": ("mcp", {"url": f"{backend.url}/mcp"}, {"tool": "echo"}),
        "python": ("python", {}, {"handler": "tests.kinds.handlers:echo"}),
        "postgres": ("sql", {"url": postgres_server.url()}, echo),
        "mariadb": ("sql", {"url": mariadb_server.create_database()}, echo),
        "sqlite": ("sql", {"url": f"sqlite:///{tmp_path}/empty.db"}, echo),
    }
    files = {
        f"capabilities/{name}.yaml": service(kind, connection, get={"input": {"v": "string"}, "request": request})
        for name, (kind, connection, request) in kinds.items()
    }
    server = await platform({name.replace("acme/", ""): content for name, content in WSDLS.items()} | files)

    async def check(text):
        for name, (kind, _, _) in kinds.items():
            before = len(backend.requests)
            response = await server.invoke(f"{name}__get", {"v": text})
            if response.status_code != 200:  # XML has no control characters, and Postgres no NUL
                assert name in ("soap", "postgres") and not text.isprintable() and len(backend.requests) == before
                continue
            result = response.json()["result"]
            if kind in ("sql", "python"):
                assert result == ({"rows": [{"v": text, "w": "after"}], "truncated": False} if kind == "sql" else text)
                continue
            request = backend.requests[-1]
            assert (request.target, request.headers["host"]) == (f"/{name}", backend.host)
            if kind == "soap":
                nodes = list(etree.fromstring(request.body).iter())
                assert [etree.QName(node).localname for node in nodes] == ["Envelope", "Body", "GetOrder", "id"]
                assert (nodes[-1].text or "") == text
            elif kind == "graphql":
                assert request.json == {"query": QUERY, "variables": {"v": text}}
            else:
                assert (request.json["params"]["name"], request.json["params"]["arguments"]) == ("echo", {"v": text})

    loop = asyncio.get_running_loop()

    @settings(max_examples=25)
    @given(TEXTS)
    def holds(text):
        asyncio.run_coroutine_threadsafe(check(text), loop).result()

    await asyncio.to_thread(holds)
