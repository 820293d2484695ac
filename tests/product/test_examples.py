"""The examples on the pages for users of the product, taken from the pages and run on real parts."""

import asyncio
import json
import os
import re
import signal
import subprocess

import httpx
import pytest
from mcp import Client, StdioServerParameters

from agent_reach.cli.commands.init import init
from tests.clients.shop import ANSWER, shop
from tests.support.docs import blocks, config_files, examples
from tests.support.models import Turn, failure
from tests.support.platform import TENANT
from tests.support.programs import PATH, bash, free_port, need, wait_for_port
from tests.support.shared import REPO

COUNTED_BY_THEIR_TESTS = {"agents.md", "http.md", "kinds.md", "providers.md"}
RUN_ELSEWHERE = {
    "config.md": 3,  # tests/config/test_page.py
    "gitops.md": 3,  # tests/gitops/test_page.py
    "governance.md": 11,  # this and the next three: test_governing_pages.py. One is a diagram
    "identity.md": 3,
    "quotas.md": 2,
    "records.md": 5,
    "tutorial.md": 8,  # test_tutorial.py
}
NOT_RUN_HERE = {
    ("../README.md", "sh", "Agent-Reach"): "make installs from a registry; test_demo.py runs `reach demo`",
    ("frameworks.md", "python", "CrewAI"): "make test-frameworks",
    ("frameworks.md", "python", "LlamaIndex"): "make test-frameworks",
    ("operations.md", "yaml", "Metrics"): "make test-deploy has promtool read it",
    ("operations.md", "sh", "Compose"): "it needs a container engine",
    ("operations.md", "sh", "Kubernetes"): "it needs a cluster",
}
_taken = set()


def shown(page, language, *headings):
    """Hands a test each block under these headings, as `example`."""
    _taken.update((page, language, heading) for heading in headings)
    found = [pytest.param(text, id=heading) for heading in headings for text in blocks(page, language, heading)]
    return pytest.mark.parametrize("example", found)


def test_every_example_is_run_or_has_a_reason_not_to_be():
    assert {page: len(examples(page)) for page in RUN_ELSEWHERE} == RUN_ELSEWHERE, "run the new one, then count it"
    pages = {"../README.md", *(path.name for path in REPO.glob("docs/*.md"))}
    pages -= COUNTED_BY_THEIR_TESTS | RUN_ELSEWHERE.keys()
    found = {(page, each.language, each.heading) for page in pages for each in examples(page)}
    assert found - _taken == NOT_RUN_HERE.keys()


@pytest.fixture
async def server(platform, backend, model_server, monkeypatch, reach):
    """The shop, with the working folder and the variables that the pages assume."""
    server = await platform(shop(backend, model_server))
    variables = {"REACH_URL": server.url, "REACH_API_KEY": await server.key("writer"), "LANGSMITH_TRACING_V2": "false"}
    for name, value in (variables | reach.env).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(server.folder)
    return server


@pytest.fixture
def python(capsys):
    async def run(code):
        capsys.readouterr()
        await asyncio.to_thread(exec, code, {"__name__": "example"})
        return capsys.readouterr().out.strip()

    return run


@pytest.fixture
def shell(reach):
    return lambda script, typed="": asyncio.to_thread(bash, script, reach.folder, reach.env, typed)


@pytest.fixture
def initialised(reach, backend, model_server, monkeypatch):
    """What `reach init` writes is the working folder. The one departure: the models are ours."""
    init(reach.folder)
    for name, path in (("openai", "/v1"), ("anthropic", "")):
        with (reach.folder / f"providers/{name}.yaml").open("a") as file:
            file.write(f"base_url: {model_server.url}{path}\n")
    reach.write({".env": f"OPENAI_API_KEY=sk-example\nANTHROPIC_API_KEY=sk-example\nACME_ORDERS_URL={backend.url}"})
    monkeypatch.chdir(reach.folder)
    reach.env.clear()


@shown("../README.md", "yaml", "Agent-Reach")
async def test_the_readmes_refund_waits_for_an_admin_above_100(example, platform, backend):
    files = {"capabilities/acme/order.yaml": example.replace("https://orders.internal", backend.url)}
    server = await platform(files, env={"ACME_ORDERS_TOKEN": "tok-123456"})
    backend.answer({})
    small, large = [await server.invoke("order__refund", {"order_id": "7", "amount": n}) for n in (100, 101)]
    assert (small.status_code, large.json()["approvers"]) == (200, [["admin"]])
    assert [(each.path, each.json) for each in backend.requests] == [("/api/orders/7/refunds", {"amount": 100})]


@shown("python.md", "python", "A tool conversation", "An agent")
async def test_a_program_finishes_a_tool_conversation(example, initialised, python, backend, model_server):
    backend.answer({"status": "settled"})
    model_server.answer(Turn(calls=[("order__get", {"order_id": "7"})]), ANSWER)
    assert await python(example) == ANSWER
    assert [request.path for request in backend.requests] == ["/orders/7"]
    assert b"settled" in model_server.requests[-1].body


@shown("python.md", "python", "Approvals")
async def test_a_refund_is_made_once_a_manager_agrees(example, initialised, python, backend, shell):
    backend.answer({"refunded": 500})
    assert (await python(example)).splitlines() == ["{'order_id': '7', 'amount': 500}", "{'refunded': 500}"]
    assert json.loads(await shell("reach audit export --status approved"))["user_id"] == "bo"
    assert len(backend.requests) == 1


@shown("frameworks.md", "python", "LangChain", "LangChain through ChatOpenAI", "Pydantic AI", "OpenAI Agents SDK")
async def test_a_framework_finishes_a_tool_conversation_that_is_audited(example, python, server, backend):
    assert await python(example) == ANSWER
    assert [request.path for request in backend.requests] == ["/orders/7"]
    steps = [(each.name, each.user_id, each.status) for each in await server.audit() if each.kind in ("model", "call")]
    assert steps == [(name, "ana", "ok") for name in ("sonnet", "order__get", "sonnet")]


@shown("mcp.md", "python", "The Python client")
async def test_the_mcp_client_reads_the_order(example, server, python):
    assert await python(example) == ANSWER


@shown("mcp.md", "json", "Desktop clients")
async def test_a_desktop_client_reads_the_order(example, server):
    filled = example.replace("https://reach.example.com", server.url).replace("your key", await server.key())
    entry = json.loads(filled)["mcpServers"]["reach"]
    entry["env"] |= {"PATH": PATH, "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    async with Client(StdioServerParameters(**entry)) as client:
        reply = await client.call_tool("order__get", {"order_id": "7"})
    assert reply.structured_content["result"]["status"] == "paid"


@shown("api.md", "sh", "Keys")
async def test_the_keys_are_an_agents_and_an_admins(example, server, shell):
    agent, admin = (await shell(example + 'echo "$REACH_API_KEY" "$ADMIN_KEY"')).split()
    assert (await server.invoke("order__refund", {"order_id": "7", "amount": 5}, agent)).status_code == 200
    assert [(await server.get("/v1/keys", key)).status_code for key in (agent, admin)] == [403, 200]


@shown("api.md", "sh", "Calling a capability")
async def test_curl_reads_the_order(example, server, shell):
    need("curl")
    assert json.loads(await shell(example))["result"]["status"] == "paid"


@shown("importing.md", "sh", "Importing OpenAPI")
async def test_an_import_is_served_once_it_has_the_grants_that_it_names(example, reach, shell, platform, backend):
    account = {"name": "AccountSid", "in": "path", "required": True, "schema": {"type": "string"}}
    messages = {"get": {"operationId": "ListMessage"}, "post": {"operationId": "CreateMessage"}}
    paths = {"/{AccountSid}/Messages": messages | {"parameters": [account], "delete": {"operationId": "Purge"}}}
    reach.write({"twilio.json": json.dumps({"openapi": "3.0.1", "servers": [{"url": backend.url}], "paths": paths})})

    grants = re.findall(r"^  ((?:hosts|env): .*)", await shell(example), re.MULTILINE)

    server = await platform({"tenants/acme.yaml": "\n".join(grants)}, env={"ACME_TWILIO_SID": "AC1"})
    assert sorted(server.runtime.snapshot("acme").capabilities) == ["sms__create_message", "sms__list_message"]
    await server.result("sms__list_message")
    assert [request.path for request in backend.requests] == ["/AC1/Messages"]


@shown("testing.md", "sh", "Testing capabilities")
async def test_the_sample_tests_pass_and_are_reported(example, reach, shell):
    reach.write(config_files("testing.md"))
    assert (await shell(example)).splitlines() == ["2 passed, 0 failed"] * 2
    assert "an unknown order" in (reach.folder / "report.xml").read_text()


@shown("testing.md", "yaml", "Testing capabilities")
async def test_the_sample_service_does_live_what_its_tests_say(example, platform, backend):
    backend.answer({"id": "7", "status": "paid", "cost_price": 12})
    env = {"ACME_ORDERS_URL": backend.url, "ACME_ORDERS_TOKEN": "tok-123456"}
    server = await platform({"capabilities/acme/order.yaml": example}, env=env)
    assert await server.result("order__get", {"order_id": "7"}) == {"id": "7", "status": "paid"}


@shown("models.md", "python", "Using models")
async def test_a_vendors_sdk_gets_an_answer(example, server, python, model_server):
    model_server.answer("Hello.")
    assert await python(example) == "Hello."


@shown("models.md", "sh", "`reach chat`")
async def test_chat_answers_a_question_and_then_typed_turns(example, reach, shell, backend, model_server):
    reach.write(shop(backend, model_server))
    model_server.answer(ANSWER, "One.", "Two.")
    assert (await shell(example, typed="Hi\nMore\n")).splitlines() == [ANSWER, "One.", "Two."]


@pytest.fixture
def chat_with(platform, model_server):
    """Serves a fragment of a provider's file, and gives a way to ask its models."""

    async def start(fragment):
        head = f"protocol: openai\nbase_url: {model_server.url}/v1\nretry: {{times: 0}}\n"
        server = await platform({"tenants/acme.yaml": TENANT, "providers/p.yaml": head + fragment})

        async def ask(model, *texts):
            messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
            return (await server.post("/v1/chat/completions", {"model": model, "messages": messages})).json()

        return ask

    return start


@shown("models.md", "yaml", "Fallback and pools")
async def test_a_fallback_and_a_pool_answer_when_other_models_fail(example, chat_with, model_server):
    model_server.answer(lambda request: failure(503) if request.json["model"].startswith("claude") else "Hello.")
    ask = await chat_with(example)
    assert [(await ask(model, "Hi"))["model"] for model in ("sonnet", "fast")] == ["local", "local"]


@shown("models.md", "yaml", "Context fitting")
async def test_a_long_history_is_trimmed(example, chat_with, model_server):
    reply = await (await chat_with(example))("local", "word " * 10_000, "Noted.", "Hi")
    assert reply["reach"]["fitted"] == {"strategy": "trim", "messages": 2}
    assert [message["content"] for message in model_server.requests[-1].json["messages"]] == ["Hi"]


@pytest.fixture
async def served(reach, backend, platform):
    """Runs a line that starts a server, has a reader ask it for a refund, stops it, and gives its log."""
    key = await (await platform(shop(backend))).key("reader")

    def run(line):
        port = free_port()
        reach.write({".env": f"REACH_PORT={port}"})
        env = os.environ | reach.env | {"PATH": PATH}
        command = [need("bash"), "-c", f"exec env {line}"]
        with subprocess.Popen(command, cwd=reach.folder, env=env, stderr=subprocess.PIPE, text=True) as process:
            try:
                wait_for_port(port, process)
                url, refund = f"http://127.0.0.1:{port}/v1/tools/order__refund", {"order_id": "7", "amount": 5}
                assert httpx.post(url, json=refund, headers={"x-api-key": key}, timeout=60).status_code == 403
            finally:
                process.send_signal(signal.SIGTERM)
                log = process.communicate()[1]
        assert process.returncode == 0, log
        return [json.loads(each) for each in log.splitlines()]

    return run


@shown("operations.md", "sh", "Operations")
def test_each_way_to_serve_answers_and_stops_cleanly(example, served):
    for line in example.replace("0.0.0.0", "127.0.0.1").splitlines():  # a test's server stays on loopback
        assert [each["level"] for each in served(line)].count("warning") == 1


@shown("operations.md", "json", "Logs")
def test_a_denial_is_logged_as_shown(example, served):
    sample, own = json.loads(example), ("time", "pid", "trace_id")
    (logged,) = [each for each in served("reach serve") if each["level"] == "warning"]
    assert logged == sample | {name: logged[name] for name in own}


@shown("operations.md", "sh", "OpenTelemetry")
def test_spans_reach_a_collector(example, served, backend):
    pytest.importorskip("opentelemetry.sdk")
    backend.answer(b"")
    served(example.replace("http://127.0.0.1:4318", backend.url))
    assert b"execute_tool order__refund" in b"".join(it.body for it in backend.requests if it.path == "/v1/traces")
