import asyncio
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from agent_reach import Reach, ReachError
from tests.clients.shop import ANSWER, ORDER
from tests.support.backend import Reply
from tests.support.models import Turn, failure
from tests.support.platform import TENANT, write_config

GET, REFUND = ("order__get", {"order_id": "7"}), ("order__refund", {"order_id": "7", "amount": 5})


def text(chunks):
    return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)


def test_calls_are_made_as_the_caller_with_its_context(embedded, backend):
    reader = embedded.using(role="reader", context={"store": "s1"})
    assert reader.invoke(*GET)["result"] == ORDER
    assert [tool["name"] for tool in reader.tools("anthropic")] == ["order__get"]
    with pytest.raises(ReachError) as refused:
        reader.invoke(*REFUND)
    assert embedded.outcome(refused.value.call_id)["status"] == "denied"
    assert [request.target for request in backend.requests] == ["/orders/7?store=s1"]


def test_changing_what_it_gave_changes_nothing_inside(embedded):
    embedded.tools()[0]["function"]["parameters"]["properties"].clear()
    assert embedded.tools()[0]["function"]["parameters"]["properties"]


def test_many_threads_with_one_key_write_once(embedded, backend):
    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(embedded.invoke, *REFUND, idempotency_key="k") for _ in range(8)]
    assert {future.exception().status for future in futures if future.exception()} <= {409}
    assert embedded.invoke(*REFUND, idempotency_key="k")["replayed"] and len(backend.requests) == 1


def test_one_reach_serves_one_event_loop_after_another(embedded):
    async def converse():
        messages = [{"role": "user", "content": "Where is order 7?"}]
        messages += await embedded.arun_tools(await embedded.achat("sonnet", messages, tools=await embedded.atools()))
        assert embedded.invoke(*GET)["result"] == (await embedded.ainvoke(*GET))["result"]
        return text([chunk async for chunk in embedded.astream("sonnet", messages)])

    assert [asyncio.run(converse()) for _ in range(2)] == [ANSWER, ANSWER]


def test_running_a_reply_twice_repeats_no_write_and_bad_calls_go_back_to_the_model(embedded, backend, model_server):
    model_server.answer(Turn(calls=[REFUND, REFUND, ("order__gte", {}), GET]))
    reply = embedded.chat("sonnet", "Refund it.", tools=embedded.tools())
    calls = reply["choices"][0]["message"]["tool_calls"]
    calls[1]["function"]["arguments"] = '{"order_id": "7", "amount": 15'
    for _ in range(2):
        assistant, *results = embedded.run_tools(reply)
        assert assistant["tool_calls"] == calls
        assert [result["tool_call_id"] for result in results] == [call["id"] for call in calls]
        endings = [json.loads(result["content"]).get("error", {}).get("type") for result in results]
        assert endings == [None, "invalid_arguments", "not_found", None]
    assert [request.method for request in backend.requests] == ["POST", "GET", "GET"]


def test_a_turns_reads_run_together(embedded, backend, model_server):
    both = threading.Barrier(2, timeout=8)
    backend.answer(lambda _: ORDER | {"place": both.wait()})
    model_server.answer(Turn(calls=[GET, GET]))
    results = embedded.run_tools(embedded.chat("sonnet", "Both.", tools=embedded.tools()))[1:]
    assert {json.loads(result["content"])["result"]["place"] for result in results} == {0, 1}


def test_a_decision_is_held_to_the_approval_rules(embedded, backend):
    call_id = embedded.invoke("order__refund", {"order_id": "7", "amount": 500})["call_id"]
    with pytest.raises(ReachError) as refused:
        embedded.using(role="admin").decide(call_id, approve=True)
    assert refused.value.status == 403
    assert embedded.using(user="bo", role="admin").decide(call_id, approve=False)["status"] == "denied"
    assert not backend.requests


def test_a_stream_that_breaks_raises(embedded, model_server):
    model_server.answer(Turn("A long answer that never gets to its end.", broken=True), failure(400))
    for _ in range(2):
        with pytest.raises(ReachError):
            list(embedded.stream("sonnet", "Hello"))


def test_closing_a_stream_hangs_up_on_the_model(embedded, model_server):
    gone = threading.Event()

    def endless():
        try:
            while not gone.wait(0.01):
                yield b'data: {"choices": [{"index": 0, "delta": {"content": "more "}}]}\n\n'
        finally:
            gone.set()

    model_server.answer(lambda _: Reply(endless(), headers={"content-type": "text/event-stream"}))
    chunks = embedded.stream("sonnet", "Hello")
    next(chunks)
    chunks.close()
    assert gone.wait(20)


def test_mistakes_name_their_remedy(embedded, folder, tmp_path):
    for mistake, words in [
        (lambda: Reach(folder, data_dri="x"), "data_dir"),
        (lambda: Reach(tmp_path / "nowhere", data_dir=tmp_path / "data"), "nowhere"),
        (lambda: embedded.using(tenant="acne"), "acme"),
        (lambda: embedded.using(role="raeder"), "reader"),
        (lambda: embedded.using(user=""), "user"),
        (lambda: embedded.using(trace_id="7"), "32"),
        (lambda: embedded.tools("claude"), "anthropic"),
        (lambda: embedded.invoke("order__get", {"order_id": object()}), "plain JSON"),
        (lambda: embedded.chat("sonnet", "Hello", stream=True), "astream"),
        (lambda: embedded.run_tools({"choices": []}), "a reply from chat"),
        (lambda: embedded.close() or embedded.tools(), "closed"),
    ]:
        with pytest.raises(ReachError, match=words):
            mistake()


def test_a_program_that_never_closes_it_ends_cleanly_and_the_import_is_lazy(folder, backend):
    code = f"""
import sys, agent_reach
assert "pydantic" not in sys.modules
reach = agent_reach.Reach()
print(reach.invoke(*{REFUND})["status"])
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "ok\n", "")


@pytest.mark.parametrize(("approve", "writes"), [(True, [500, 5]), (False, [])])
def test_an_agents_parked_run_goes_on_once_decided_with_no_server(embedded, backend, model_server, approve, writes):
    model_server.answer(Turn(calls=[("order__refund", {"order_id": "7", "amount": 500}), REFUND]), "Settled.")
    parked = embedded.chat("agent/support", "Refund it")["reach"]
    assert embedded.run(parked["run_id"])["status"] == "pending_approval"

    embedded.using(user="bo", role="admin").decide(parked["pending"][0]["call_id"], approve=approve)

    assert embedded.run(parked["run_id"])["answer"] == "Settled."
    assert [request.json["amount"] for request in backend.requests] == writes
    with pytest.raises(ReachError, match="no run"):
        embedded.using(user="cy").run(parked["run_id"])


@pytest.mark.parametrize("model", ["sonnet", "agent/support"])
def test_an_idempotency_key_replays_the_first_answer(embedded, model_server, model):
    model_server.answer("First.", "Second.")
    embedded.chat(model, "Hi", idempotency_key="k")

    assert embedded.chat(model, "Hi", idempotency_key="k")["choices"][0]["message"]["content"] == "First."
    assert text(embedded.stream(model, "Hi", idempotency_key="k")) == "First."


def test_a_program_and_a_server_use_up_one_quota_without_redis(folder, reach):
    write_config(folder, {"tenants/acme.yaml": TENANT + "quotas: {calls: 3/minute}", "tenants/abc.yaml": "weight: 1"})
    key = reach("keys", "create", "--tenant", "acme", "--user", "bo", "--role", "reader").stdout.strip()
    url = f"{reach.serve().url}/v1/tools/order__get"

    def ask():
        return httpx.post(url, json=GET[1], headers={"x-api-key": key}, timeout=60).status_code

    assert ask() == 200
    settings = {name.removeprefix("REACH_").lower(): value for name, value in reach.env.items()}
    with Reach(folder, tenant="acme", user="ana", **settings) as program:
        assert [program.invoke(*GET)["status"] for _ in range(2)] == ["ok", "ok"]
        with pytest.raises(ReachError, match="3/minute"):
            program.invoke(*GET)
    assert ask() == 429


def test_closing_cuts_a_write_off_after_the_drain_timeout(folder, backend, tmp_path):
    arrived, closed = threading.Event(), threading.Event()
    backend.answer(lambda _: (arrived.set(), closed.wait(8)) and {"refunded": 5})
    with ThreadPoolExecutor() as pool, Reach(folder, user="ana", data_dir=tmp_path / "data", drain_timeout=0) as first:
        pool.submit(first.invoke, *REFUND, idempotency_key="k")
        assert arrived.wait(30)
    closed.set()
    with Reach(folder, user="ana", data_dir=tmp_path / "data") as second, pytest.raises(ReachError) as repeated:
        second.invoke(*REFUND, idempotency_key="k")
    assert repeated.value.type == "in_flight" and len(backend.requests) == 1  # until its deadline, as after a crash
