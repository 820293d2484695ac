"""The examples of http.md, kinds.md and providers.md, as they stand on the page, against local backends."""

import asyncio
import json
import os
import re
import shlex
import sqlite3
import sys
import textwrap
import tomllib
from base64 import b64encode
from contextlib import closing
from email import message_from_bytes
from urllib.parse import unquote

import pytest
from lxml import etree
from typer.testing import CliRunner

from agent_reach.cli import build
from tests.kinds import upstream
from tests.kinds.parts import FILES, WSDLS, envelope, error_of, order, service
from tests.support.backend import Reply
from tests.support.docs import blocks, config_files, examples
from tests.support.programs import free_port
from tests.support.shared import REPO

RUN = {
    "http.md": ["HTTP capabilities", "Files and XML", "Files and XML", "Replies", "Pagination"],
    "kinds.md": ["soap", "graphql", "sql", "mcp", "python", "python", "Importing", *["Adding a kind"] * 3],
    "providers.md": ["Model providers", "Keys", "Your own inference service", *["Adding a protocol"] * 2],
}
HI = [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize("page", RUN)
def test_a_page_has_no_example_beyond_those_that_are_run_here(page):
    assert [example.heading for example in examples(page)] == RUN[page]


def local(text, url):
    return re.sub(r"https://\w+\.internal|http://127\.0\.0\.1:8080", url, text)


def shown(page, heading, url=""):
    return {name: local(text, url) for name, text in config_files(page, heading).items()}


def rows(page, head):
    """The cells of the table whose first column is headed so."""
    table = re.search(rf"(?m)^\| {head} \|.*\n\|-.*\n((?:\|.*\n)+)", (REPO / "docs" / page).read_text("utf-8"))[1]
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in table.splitlines()]


def around(fragment, head, inputs="{}"):
    """A service file whose one capability ends with the fragment."""
    own = textwrap.indent(f"description: Use to try it.\nlevel: read\ninput: {inputs}\n{fragment}", "    ")
    return {"capabilities/acme/shop.yaml": f"{head}\ncapabilities:\n  it:\n{own}"}


async def test_the_first_http_example(platform, backend):
    backend.answer({"id": "7", "status": "sent", "cost": 3})
    server = await platform(shown("http.md", "HTTP capabilities", backend.url), env={"ACME_ORDERS_TOKEN": "token-1"})
    assert await server.result("order__get", {"order_id": "7"}) == {"id": "7", "status": "sent"}
    (sent,) = backend.requests
    assert (sent.path, sent.headers["authorization"]) == ("/api/orders/7", "Bearer token-1")


async def test_each_way_to_sign_in(platform, backend):
    backend.answer(lambda request: {"access_token": "issued-1"} if request.path == "/token" else {})
    ways = [local(example.split("`")[1], backend.url) for _, example in rows("http.md", "`auth`")]
    file = service("http", {"base_url": backend.url, "auth": "WAY"}, it={"request": {}})
    files = {f"capabilities/acme/way{n}.yaml": file.replace('"WAY"', way) for n, way in enumerate(ways)}
    server = await platform(files, env={f"ACME_{name}": "value-1" for name in ("TOKEN", "PASSWORD", "KEY", "SECRET")})
    carried = []
    for n in range(len(ways)):
        await server.result(f"way{n}__it")
        headers = backend.requests[-1].headers
        carried.append(headers.get("authorization") or headers["x-api-key"])
    assert carried == ["Bearer value-1", f"Basic {b64encode(b'reach:value-1').decode()}", "value-1", "Bearer issued-1"]


async def test_each_style_is_spelt_as_its_row_says(platform, backend):
    table = {name.strip("`").replace(" ", "_"): spelt for name, *spelt in rows("http.md", "Style")}
    styles = {name: {} if name == "none_given" else {"a": name} for name in table}
    specs = {
        name: {"input": {"a": {}}, "request": {"query": {"a": "{{ a }}"}, "styles": styles[name]}} for name in table
    }
    server = await platform({"capabilities/acme/shop.yaml": service("http", {"base_url": backend.url}, **specs)})
    for name, spelt in table.items():
        for value, cell in zip(([1, 2], {"x": 1, "y": 2}), spelt, strict=True):
            await server.result(f"shop__{name}", {"a": value})
            assert unquote(backend.requests[-1].target.partition("?")[2]) == cell.strip("`").replace("\\", "")


async def test_the_multipart_and_xml_bodies(platform, backend):
    async def send(fragment, **arguments):
        inputs = json.dumps({name: {} for name in arguments})
        files = around(f"request:\n{textwrap.indent(fragment, '  ')}", f"http: {{base_url: {backend.url}}}", inputs)
        await (await platform(files)).result("shop__it", arguments)
        assert backend.requests[-1].method == "POST"
        return backend.requests[-1]

    multipart, xml = blocks("http.md", "yaml", "Files and XML")
    sent = await send(multipart, title="Tea", notes="Green", name="tea.png", image="/wA=")
    parts = message_from_bytes(f"content-type: {sent.headers['content-type']}\n\n".encode() + sent.body).get_payload()
    assert [(part.get_filename(), part.get_payload(decode=True)) for part in parts] == [
        (None, b"Tea"),
        ("notes.txt", b"Green"),
        ("tea.png", b"\xff\x00"),
    ]
    sent = await send(xml, order_id="7", skus=["A", "B"])
    assert sent.body.endswith(b'<Order xmlns="urn:shop" id="7"><Sku>A</Sku><Sku>B</Sku></Order>')


async def test_a_backend_that_fails_with_a_200(platform, backend):
    (head,) = blocks("http.md", "yaml", "Replies")
    server = await platform(around("request: {}\nretry: {backoff: 0}", local(head, backend.url)))
    backend.answer({"errcode": -1, "errmsg": "busy"}, {"stock": 3}, {"errcode": 40, "errmsg": "No such part"})
    assert await server.result("shop__it") == {"stock": 3}
    error = await error_of(server, "shop__it")
    assert (error["type"], error["message"], len(backend.requests)) == ("business_error", "No such part", 3)


async def test_pagination(platform, backend):
    (fragment,) = blocks("http.md", "yaml", "Pagination")
    backend.answer({"data": [{"id": 1}], "meta": {"next_cursor": "c1"}}, {"data": [{"id": 2}], "meta": {}})
    server = await platform(around(fragment, f"http: {{base_url: {backend.url}}}"))
    assert await server.result("shop__it") == {"ids": [1, 2], "truncated": False}
    assert backend.requests[-1].target == "/orders?limit=100&after=c1"


async def test_soap(platform, backend):
    busy = envelope("<s:Fault><faultcode>s:Server</faultcode><faultstring>SERVER_BUSY</faultstring></s:Fault>", 500)
    backend.answer(busy, order("<t:status>open</t:status>"))
    env = {"ACME_SHOP_PASSWORD": "password-1", "ACME_SHOP_SESSION": "session-1"}
    server = await platform(WSDLS | shown("kinds.md", "soap", backend.url), env=env)
    assert (await server.result("shop__order", {"id": "7"}))["status"] == "open"
    assert list(etree.fromstring(backend.requests[1].body).itertext()) == ["reach", "password-1", "7"]


async def test_graphql(platform, backend):
    backend.answer({"data": {"product": {"name": "Tea", "price": 3}}})
    server = await platform(shown("kinds.md", "graphql", backend.url), env={"ACME_CATALOGUE_TOKEN": "token-1"})
    assert await server.result("catalogue__product", {"sku": "A1"}) == {"product": {"name": "Tea", "price": 3}}
    assert backend.requests[0].json["variables"] == {"sku": "A1", "user": "ana"}


@pytest.mark.parametrize("database", ["postgres", "mariadb", "sqlite"])
async def test_sql(platform, request, tmp_path, database):
    script = """create table stock (sku varchar(9), quantity int, name varchar(9), warehouse varchar(9));
        insert into stock values ('A1', 5, 'tea', 'north'), ('B2', 1, 'coffee', 'north');"""
    files = shown("kinds.md", "sql")
    if database == "sqlite":
        files, url = {name.replace("acme/", ""): text for name, text in files.items()}, "sqlite:///../stock.db"
        with closing(sqlite3.connect(tmp_path / "stock.db")) as connection:
            connection.executescript(script)
    else:
        engine = request.getfixturevalue(f"{database}_server")
        engine.sql(script, url := engine.create_database())
    server = await platform(files, env={"ACME_STOCK_DB": url})
    promised = json.loads(re.search(r"The result is `(.*?)`", (REPO / "docs/kinds.md").read_text("utf-8"))[1])
    for more in ({}, {"warehouse": "north"}):
        assert await server.result("stock__search", {"name": "te"} | more) == promised
    assert (await server.result("stock__search", {"name": "te", "warehouse": "south"}))["rows"] == []


async def test_mcp(platform):
    def book_desk(desk: str, person: str) -> dict[str, str]:
        return {"booked": desk, "for": person}

    async with upstream.Upstream(free_port(), sessions=False, more=[book_desk]).running() as desks:
        files = shown("kinds.md", "mcp", desks.url.removesuffix("/mcp"))
        server = await platform(files, env={"ACME_DESKS_TOKEN": "token-1"})
        assert await server.result("desks__book", {"desk": "7"}) == {"booked": "7", "for": "ana"}
        assert desks.requests[-1]["authorization"] == "Bearer token-1"


async def test_python(platform):
    (code,) = blocks("kinds.md", "python", "python")
    server = await platform(shown("kinds.md", "python") | {code.split()[1]: code})
    assert await server.result("shipping__quote", {"kilos": 3}) == {"price": "3.30"}
    assert (await error_of(server, "shipping__quote", {"kilos": 31}))["message"] == "We carry at most 30 kg."


async def test_each_import_gives_a_service_that_can_be_called(platform, backend, tmp_path, monkeypatch):
    (tmp_path / "config").mkdir()
    (tmp_path / "vies.wsdl").write_bytes((FILES / "legacy.wsdl").read_bytes())
    (npx := tmp_path / "npx").write_text(f"#!/bin/sh\nexec {shlex.join([sys.executable, upstream.__file__])}\n")
    npx.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("REACH_CONFIG", "config")
    monkeypatch.setenv("ACME_DESKS_TOKEN", "token-1")
    backend.answer(envelope("<r><items/></r>"))
    async with upstream.Upstream(free_port(), sessions=False).running() as desks:
        (lines,) = blocks("kinds.md", "sh", "Importing")
        for line in local(lines.replace("https://desks.internal/mcp", desks.url), backend.url).splitlines():
            done = await asyncio.to_thread(CliRunner().invoke, build(), shlex.split(line)[1:], catch_exceptions=False)
            assert done.exit_code == 0, done.output
        server = await platform()
        assert await server.result("vat__find_items", {"ids": [1], "like": []}) == {"items": []}
        for name in ("desks", "files"):
            assert (await server.result(f"{name}__find_desk", {"place": {"city": "Oslo"}}))["desk"] == "Oslo-7"


def test_a_separate_package_adds_a_kind_and_a_protocol(reach, backend, tmp_path):
    (info := tmp_path / "site" / "extras-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: extras\nVersion: 1.0\n")
    points = ""
    for page, heading in (("kinds.md", "Adding a kind"), ("providers.md", "Adding a protocol")):
        ((group, named),) = tomllib.loads(*blocks(page, "toml", heading))["project"]["entry-points"].items()
        ((name, target),) = named.items()
        points += f"[{group}]\n{name} = {target}\n"
        (info.parent / f"{target.partition(':')[0]}.py").write_text(*blocks(page, "python", heading))
    (info / "entry_points.txt").write_text(points)
    provider = f"protocol: plain\nbase_url: {backend.url}\nmodels: {{mine: {{}}}}"
    reach.write(shown("kinds.md", "Adding a kind") | {"providers/plain.yaml": provider})
    env = {"PYTHONPATH": os.pathsep.join(filter(None, [str(info.parent), os.environ.get("PYTHONPATH")]))}
    assert "Hello, Ana" in reach("call", "door__welcome", '{"name": "Ana"}', env=env).stdout
    backend.answer({"answer": "Good day."})
    assert "Good day." in reach("chat", "mine", input="Hi\n", env=env).stdout
    assert backend.requests[0].json == {"turns": ["Hi"]}


async def chat(server, model, **more):
    return await server.post("/v1/chat/completions", {"model": model, "messages": HI, **more})


async def test_a_preset_is_off_until_its_key_is_set_and_then_backs_up_a_pool(platform, model_server):
    ((name, text),) = shown("providers.md", "Model providers").items()
    files = {name: f"{text}base_url: {model_server.url}\n"} | shown("providers.md", "Keys")
    down = {"preset": "vllm", "base_url": f"{model_server.url}/down", "retry": {"times": 0}}
    files["providers/gpus.yaml"] = json.dumps(down | {"models": {"gpu-a": {}, "gpu-b": {}}})
    model_server.answer(lambda request: Reply(status=503) if request.path.startswith("/down") else "Hello.")
    assert "DEEPSEEK_API_KEY" in (await chat(await platform(files, env={}), "chat")).text
    server = await platform(env={"DEEPSEEK_API_KEY": "sk-deepseek-1"})
    for model in ("chat", "fast"):
        assert (await chat(server, model)).json()["choices"][0]["message"]["content"] == "Hello."
        assert model_server.requests[-1].json["model"] == "deepseek-chat"
    assert model_server.requests[1].json["model"].startswith("gpu-")


async def test_your_own_inference_service(platform, backend):
    (text,) = blocks("providers.md", "yaml", "Your own inference service")
    server = await platform({"providers/local.yaml": local(text, backend.url)})
    backend.answer({"output": "Hello.### user more", "counts": {"output": 5}})
    whole = (await chat(server, "local", max_tokens=9)).json()
    assert (whole["choices"][0]["message"]["content"], whole["usage"]["completion_tokens"]) == ("Hello.", 5)
    assert backend.requests[0].json == {"inputs": "### user\nHi\n### assistant", "limit": 9}
    backend.answer(Reply(b'{"piece": "Hel"}\n{"piece": "lo.##"}\n{"piece": "# user", "last": true}\n'))
    streamed = (await chat(server, "local", stream=True)).text
    assert "".join(re.findall(r'"content":"(.*?)"', streamed)) == "Hello." and backend.requests[1].path == "/stream"
