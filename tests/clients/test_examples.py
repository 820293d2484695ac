"""The docs' own code, on the real libraries."""

import asyncio

import pytest

from tests.clients.shop import ANSWER, shop
from tests.support.docs import blocks


@pytest.fixture
async def run(platform, backend, model_server, monkeypatch, capsys, reach):
    server = await platform(shop(backend, model_server))
    variables = {"REACH_URL": server.url, "REACH_API_KEY": await server.key("writer"), "LANGSMITH_TRACING_V2": "false"}
    for name, value in (variables | reach.env).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(server.folder)

    async def example(page, heading):
        await asyncio.to_thread(exec, blocks(page, "python", heading)[0], {"__name__": "example"})
        return capsys.readouterr().out.strip(), await server.audit()

    return example


@pytest.mark.parametrize(
    ("page", "heading"),
    [
        ("python.md", "A tool conversation"),
        ("python.md", "An agent"),
        ("frameworks.md", "LangChain"),
        ("frameworks.md", "LangChain through ChatOpenAI"),
        ("frameworks.md", "Pydantic AI"),
        ("frameworks.md", "OpenAI Agents SDK"),
    ],
)
async def test_the_example_finishes_a_tool_conversation_that_is_audited(run, backend, page, heading):
    printed, audit = await run(page, heading)
    assert printed == ANSWER
    assert [request.path for request in backend.requests] == ["/orders/7"]
    steps = [(entry.name, entry.user_id, entry.status) for entry in audit if entry.kind in ("model", "call")]
    assert steps == [(name, "ana", "ok") for name in ("sonnet", "order__get", "sonnet")]


async def test_the_mcp_example_reads_the_order(run):
    assert (await run("mcp.md", "The Python client"))[0] == ANSWER


async def test_the_approval_example_refunds_once_a_manager_agrees(run, backend):
    printed, audit = await run("python.md", "Approvals")
    assert printed.splitlines() == ["{'order_id': '7', 'amount': 500}", "{'refunded': 500}"]
    assert [entry.user_id for entry in audit if entry.status == "approved"] == ["bo"]
    assert len(backend.requests) == 1
