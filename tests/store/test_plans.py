"""Postgres keeps a plan while a table grows, so the plan must be right when it knows nothing of the tenant."""

import pytest
from sqlalchemy import text

from agent_reach.config.settings import Settings
from agent_reach.store.database import Store

LOOK_UPS = {
    "calls_pkey": "calls WHERE call_id = 'x'",
    "calls_key": "calls WHERE idempotency_key = 'x'",
    "calls_trace_id": "calls WHERE trace_id = 'x'",
    "state_pkey": "state WHERE space = 'x' AND digest = 'x'",
    "runs_pkey": "runs WHERE run_id = 'x'",
    "runs_waiting": "runs WHERE waiting_on = 'x'",
    "run_keys_pkey": "run_keys WHERE digest = 'x'",
    "run_keys_run_id": "run_keys WHERE run_id = 'x'",
    "run_steps_pkey": "run_steps WHERE run_id = 'x'",
}
OTHERS = """
    INSERT INTO calls (tenant_id, call_id, trace_id, name, status, user_id, role, key_id, created_at, updated_at,
        idempotency_key)
    SELECT 'globex', md5(n::text), md5(n::text), 'n', 'ok', 'u', 'r', 'k', n, n, md5(n::text) || md5(n::text)
    FROM generate_series(1, 5000) n;
"""


@pytest.mark.parametrize("before", ["SELECT", "VACUUM ANALYZE", f"{OTHERS} ANALYZE"], ids=["new", "empty", "others"])
async def test_a_look_up_uses_its_own_index(postgres_server, before):
    url = postgres_server.create_database()

    def plans(connection):
        explain = "EXPLAIN SELECT * FROM {} AND tenant_id = 'acme' LIMIT 1"
        return {index: " ".join(connection.scalars(text(explain.format(sql)))) for index, sql in LOOK_UPS.items()}

    async with await Store.open(Settings(database_url=url, secret_key="k")) as store:
        postgres_server.sql(before, url)
        scope = store.tenant("acme").scope
        for found in (await scope.read(plans), await scope.write(plans)):
            assert {index: plan for index, plan in found.items() if f" {index} " not in plan} == {}
