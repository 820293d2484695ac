import json

import pytest

from tests.agents.watching import events
from tests.support.models import Turn

STOCK = Turn(calls=[("shop__stock", {"sku": "A-1"})])
DATA = {"sku": "A-1", "stock": 5, "price": 12.5}
SHOWN = json.dumps({"tool": "shop__stock", "data": DATA})
ECHOES = [
    f"<tool_response>{SHOWN}</tool_response>",
    f"Result of shop__stock:\n<tool_response>{SHOWN}",
    SHOWN,
    SHOWN[:-9],
    f"\n{json.dumps(DATA)}.",
    f"```json\n{json.dumps(DATA, indent=2)}\n```",
]


async def streamed(agent, words="Stock?"):
    sent = events(await agent.platform.post("/v1/runs", {"agent": "support", "input": words, "stream": True}))
    return [each["text"] for each in sent if each["type"] == "text"]


@pytest.mark.parametrize("verify", [False, True])
async def test_a_repeated_result_is_not_sent_and_the_model_is_asked_again(desk, backend, model_server, verify):
    agent = await desk(verify=verify)
    backend.answer(DATA)

    for echo in ECHOES:
        model_server.answer(STOCK, echo, "We have 5.")
        assert "".join(await streamed(agent)) == "We have 5."
        assert "only repeats a tool's result" in model_server.requests[-1].json["messages"][-1]["content"]


@pytest.mark.parametrize("before", [[], ["We have 50."]], ids=["answer", "correction"])
async def test_a_model_that_keeps_repeating_the_result_is_never_verified(desk, backend, model_server, before):
    agent = await desk(verify=True)
    backend.answer(DATA)
    model_server.answer(STOCK, *before, ECHOES[0])

    text, notes = await agent.answer()

    assert "could not turn them into an answer" in text and "stock = 5" in text and "tool_response" not in text
    assert (notes["stopped"], notes["verification"]["verdict"]) == ("repeated_result", "unverified")
    assert len(model_server.requests) == 3 + len(before)


async def test_an_answer_that_only_looks_like_a_result_is_sent(desk, backend, model_server):
    agent = await desk()
    backend.answer(DATA)

    for words, answer in [
        ("Stock, as JSON?", json.dumps(DATA)),
        ("Stock?", f"{json.dumps(DATA)} means that we have 5."),
        ("Stock?", '{"left": 5}'),
        ("Stock? Give me the raw record.", json.dumps(DATA)),
        ("Stock?", "5"),
        ("Stock?", "```5```"),
        ("Stock?", "[A-1](https://shop.example/a-1): 5"),
        ("Stock?", "Result of the count: 5"),
    ]:
        model_server.answer(STOCK, Turn("[Once more]", calls=STOCK.calls), answer, "Asked again.")
        assert "".join(await streamed(agent, words)) == f"[Once more]\n\n{answer}"


async def test_json_that_was_asked_for_earlier_in_the_conversation_is_an_answer(desk, backend, model_server):
    agent = await desk()
    backend.answer(DATA)
    model_server.answer("I will.", STOCK, json.dumps(DATA))
    run = await agent.start("From now on, answer in JSON.")

    reply = await agent.platform.post(f"/v1/runs/{run['run_id']}/continue", {"input": "Stock?", "wait": True})

    assert json.loads(reply.json()["answer"]) == DATA
