"""An SDK's own retries, with no Idempotency-Key."""

import asyncio

import anthropic
import openai
import pytest

from tests.agents.watching import until
from tests.support.models import Turn, failure

REFUND = Turn(calls=[("shop__refund", {"order_id": "7", "amount": 30})])
ASKED = {"model": "agent/support", "messages": [{"role": "user", "content": "Refund 30"}], "max_tokens": 50}


def retry(count):
    return {"x-stainless-retry-count": str(count)}


def refunding(request):
    return "Refunded." if request.json["messages"][-1]["role"] == "tool" else REFUND


async def test_a_retry_after_a_replica_has_died_does_not_write_again(desk, reach, backend, model_server, held):
    survivor = await desk()
    model_server.answer(REFUND, held("Lost."), refunding)
    doomed = reach.serve(env={"REACH_RUN_LEASE_SECONDS": "1"})
    async with openai.AsyncOpenAI(base_url=f"{doomed.url}/v1", api_key=await survivor.platform.key()) as client:
        asking = asyncio.create_task(client.chat.completions.create(**ASKED))
        await until(lambda: len(model_server.requests) == 2)
        client.base_url = f"{survivor.platform.url}/v1"  # as a load balancer would
        doomed.kill()
        with pytest.raises(openai.ConflictError) as refused:
            await asking

    assert refused.value.code == "retry_may_repeat"
    first = await survivor.settled({"run_id": refused.value.body["details"]["other_run_id"]})
    assert (first["answer"], len(backend.requests)) == ("Refunded.", 1)


async def test_identical_requests_each_write_even_if_one_has_to_be_retried(desk, backend, model_server):
    agent = await desk()
    model_server.answer(refunding, refunding, refunding, refunding, failure(503), refunding)

    async with anthropic.AsyncAnthropic(base_url=agent.platform.url, api_key=await agent.platform.key()) as client:
        replies = [await client.messages.create(**ASKED) for _ in range(3)]

    assert [reply.content[0].text for reply in replies] == ["Refunded."] * 3
    assert len(backend.requests) == 3


async def test_a_retry_is_stopped_only_by_the_same_users_same_request_that_wrote(desk, backend, model_server):
    agent = await desk()
    model_server.answer(Turn(calls=[("shop__refund", {"order_id": "7"})]), refunding)
    await agent.answer(headers=retry(0))  # its write lacks an argument, and is not sent

    await agent.answer(headers=retry(1))
    await agent.answer("Other words", headers=retry(1))
    await agent.answer(headers=retry(1), key=await agent.platform.key(user="bob"))
    model_server.answer(failure(503), refunding)
    failed, again = [await agent.chat(headers=retry(count)) for count in (2, 3)]

    assert failed.status_code >= 500
    assert (again.status_code, again.headers["x-should-retry"], len(backend.requests)) == (409, "false", 3)


async def test_a_first_attempt_that_its_retry_overtakes_does_not_write(desk, backend, model_server, held, database_url):
    agent = await desk(database_url=database_url)
    model_server.answer(held(REFUND), refunding)
    slow = asyncio.create_task(agent.chat(headers=retry(0)))
    await until(lambda: model_server.requests)

    await agent.answer(headers=retry(1))
    held.go.set()

    assert ((await slow).status_code, len(backend.requests)) == (409, 1)
