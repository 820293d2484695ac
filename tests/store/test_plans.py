"""Postgres keeps a plan while a table grows, so the plan must be right when it knows nothing of the tenant."""

import re

import pytest
from sqlalchemy import text

from agent_reach.config.secrets import Masker
from agent_reach.config.settings import Settings
from agent_reach.store.database import Store
from agent_reach.store.records import Entry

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


ROWS = 600
GROWTH = f"""
    INSERT INTO audit (tenant_id, seq, at, kind, name, status, trace_id, user_id, call_id, detail, hash)
    SELECT 'acme', n + 99, 1, 'call', 'n', 'ok', n, 'u', n, '{{}}', '' FROM generate_series(1, {ROWS}) n;
    INSERT INTO snapshots SELECT 'acme', n + 99, 9e9, '' FROM generate_series(1, {ROWS}) n;
    INSERT INTO state SELECT 'acme', 'space', md5(n::text)::bytea, 9e9, '' FROM generate_series(1, {ROWS}) n;
    INSERT INTO calls (tenant_id, call_id, trace_id, name, status, user_id, role, key_id, created_at, updated_at)
    SELECT 'acme', n, n, 'n', 'ok', 'u', 'r', 'k', 1, 9e9 FROM generate_series(1, {ROWS}) n;
"""
EXPLAIN = {"session_preload_libraries": "auto_explain", "auto_explain.log_min_duration": 0}
EXPLAIN |= {"auto_explain.log_analyze": "on"}


@pytest.mark.parametrize("before", ["SELECT", "VACUUM ANALYZE"], ids=["new", "empty"])
async def test_a_tenant_that_has_grown_is_not_read_whole_by_a_plan_made_before(postgres_server, before):
    url, log = postgres_server.create_database(), postgres_server.folder / "log"
    postgres_server.sql("".join(f"ALTER DATABASE {url.split('/')[-1]} SET {k} = {v};" for k, v in EXPLAIN.items()))

    async def work():
        await acme.record(Entry("call", "n", "ok", "t", "u", call_id="c"))
        await acme.audit.list(trace_id="t")
        await acme.audit.list(call_id="c", kind="call")
        await acme.audit.trace("t")
        await acme.scrub("t", Masker(["private"]))
        await acme.state.get_many("space", ["a", "b"])
        await acme.calls.list(status="pending_approval", user_id="u")
        await store.sweep()

    async with await Store.open(Settings(database_url=url, secret_key="k")) as store:
        acme = store.tenant("acme")
        await acme.record(Entry("call", "n", "ok"))
        postgres_server.sql(before, url)
        for _ in range(6):  # from the sixth use, a statement's plan is kept
            await work()
        postgres_server.sql(GROWTH, url)
        start = log.stat().st_size
        await work()

    plans = log.read_bytes()[start:].decode().split("Query Text:")[1:]
    wasted = [(plan, int(rows)) for plan in plans for rows in re.findall(r"Rows Removed by [\w ]+: (\d+)", plan)]
    # Expiry looks at the oldest 500 snapshots.
    assert len(plans) > 10 and [plan for plan, rows in wasted if rows > 500] == []


async def test_totals_read_only_the_entries_past_the_fold_before_there_are_statistics(postgres_server):
    url, log = postgres_server.create_database(), postgres_server.folder / "log"
    postgres_server.sql("".join(f"ALTER DATABASE {url.split('/')[-1]} SET {k} = {v};" for k, v in EXPLAIN.items()))
    async with await Store.open(Settings(database_url=url, secret_key="k")) as store:
        acme = store.tenant("acme")
        await acme.record(*(Entry("call", "n", "ok", "t", "u", detail={"text": "x" * 900}) for _ in range(5000)))
        await store.sweep()
        start = log.stat().st_size
        for facet in ("name", "user_id") * 7:
            assert [each.calls for each in (await acme.audit.totals(0, facet, "kind")).values()] == [5000]
    # Another index is in the order of the groups, and would be read from end to end.
    assert set(re.findall(r"using audit_acme_[0-9a-f]+_(\w+) on \w+ audit", log.read_bytes()[start:].decode())) == {
        "pkey"
    }
