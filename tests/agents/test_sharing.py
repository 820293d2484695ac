import pytest
from sqlalchemy import text

from tests.support.models import Turn

STOCK = ("shop__stock", {"sku": "A-1"})


@pytest.mark.parametrize(
    ("kind", "calls", "stored"),
    [("model", [STOCK], ["input"]), ("call", [STOCK], ["input", "turn"]), ("call", [STOCK] * 2, ["input", "turn"])],
    ids=["turn", "read", "reads"],
)
async def test_no_step_is_stored_or_acted_on_without_its_audit_entry(desk, backend, model_server, kind, calls, stored):
    agent = await desk()
    api = agent.platform
    model_server.answer(Turn(calls=calls), "Done.")
    refuse = f"CREATE TRIGGER refuse BEFORE INSERT ON audit WHEN NEW.kind = '{kind}' BEGIN SELECT RAISE(ABORT, ''); END"
    await api.runtime.store.engine.alter(lambda connection: connection.execute(text(refuse)).close())

    assert (await agent.chat()).status_code == 503

    [run] = (await api.get("/v1/runs")).json()["data"]
    assert [step["type"] for step in (await api.get(f"/v1/runs/{run['run_id']}")).json()["steps"]] == stored
    assert (len(model_server.requests), bool(backend.requests)) == (1, kind == "call")


async def test_an_answer_that_was_held_back_is_not_streamed_without_its_audit_entry(desk, model_server):
    agent = await desk(verify=True)
    model_server.answer("Unrecorded.")
    await agent.platform.key()
    refuse = text("CREATE TRIGGER refuse BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, ''); END")
    await agent.platform.runtime.store.engine.alter(lambda connection: connection.execute(refuse).close())

    response = await agent.chat(stream=True)

    assert (response.status_code, len(model_server.requests)) == (503, 1)
