import base64
import json

from hypothesis import given
from hypothesis import strategies as st

from agent_reach.config.secrets import Masker
from agent_reach.outbound.messages import Attempt, Request
from agent_reach.store.audit import MAX_STEPS
from agent_reach.store.records import Entry, Step
from agent_reach.store.snapshots import MAX_BODY, MAX_SNAPSHOT, capture, decode, remask
from agent_reach.store.traces import read, trace_json


def attempt(reply=b"", url="http://shop.test/", headers=None, body=None, error=None):
    return Attempt(Request("POST", url, headers or {}, body), 1.0, 0.25, 200, "application/json", reply, error)


def test_credentials_are_masked_by_name_and_secrets_wherever_they_are_echoed():
    sent = attempt(
        b'{"echo": "s3cret/value"}',
        "http://ana:hunter2@shop.test/s3cret%2Fvalue?api%5Fkey=abc&q=shoes&token=xyz",
        {"authorization": "Basic YQ==", "x-api-key": "abc", "accept": "*/*", "x-custom": "s3cret/value"},
        b"a=s3cret%2Fvalue",
        "refused s3cret/value",
    )
    assert decode(capture([sent], {"result": ["s3cret/value"]}, [Masker(["s3cret/value"])])) == {
        "payload": {"result": ["***"]},
        "attempts": [
            {
                "started": 1.0,
                "duration_ms": 250,
                "request": {
                    "method": "POST",
                    "url": "http://ana:***@shop.test/***?api%5Fkey=***&q=shoes&token=***",
                    "headers": {"authorization": "***", "x-api-key": "***", "accept": "*/*", "x-custom": "***"},
                    "body": "a=***",
                },
                "reply": {"status": 200, "content_type": "application/json", "body": '{"echo": "***"}'},
                "error": "refused ***",
            }
        ],
    }


def test_a_cut_says_so_and_splits_neither_a_secret_nor_a_character():
    body = b"x" * (MAX_BODY - 5) + "s3cret-value查询".encode()
    found = decode(capture([attempt(body)], {"text": "y" * MAX_BODY}, [Masker(["s3cret-value"])]))
    reply = found["attempts"][0]["reply"]
    assert reply["body"].endswith("x***")
    assert reply["cut_from"] == MAX_BODY + 4
    assert (found["payload"], found["payload_cut"]["cut_from"]) == (None, MAX_BODY + 11)


def test_many_large_attempts_share_one_cap_and_the_last_is_kept_whole():
    snapshot = capture([attempt(b"x" * MAX_BODY)] * 20, None, [])
    replies = [found["reply"] for found in decode(snapshot)["attempts"]]
    assert len(snapshot) < MAX_SNAPSHOT + 5000
    assert (replies[0]["cut_from"], len(replies[-1]["body"])) == (MAX_BODY, MAX_BODY)


@given(st.binary() | st.text().map(str.encode))
def test_a_reply_comes_back_byte_for_byte(body):
    reply = decode(capture([attempt(body)], None, []))["attempts"][0]["reply"]
    assert (base64.b64decode(reply["body"]) if "encoding" in reply else reply["body"].encode()) == body


async def test_scrub_masks_a_value_in_the_steps_that_were_stored_before_it_was_known(acme):
    snapshot = capture([attempt(b"pay DE89370400", body=b"pin 123456")], {"pin": 123456, "to": "DE89370400"}, [])
    await acme.record(*(Entry("model", "m", "ok", trace, snapshot=snapshot) for trace in ("t1", "t1", "t2")))
    await acme.scrub("t1", Masker(["DE89370400", "123456"]))
    for step in await acme.audit.trace("t1"):
        assert step.snapshot["payload"] == {"pin": "***", "to": "***"}
        assert step.snapshot["attempts"][0]["request"]["body"] == "pin ***"
        assert "DE89" not in json.dumps(step.snapshot)
    assert (await acme.audit.trace("t2"))[0].snapshot == decode(snapshot)


async def test_a_very_long_trace_is_read_in_parts_and_scrubbed_whole(acme):
    snapshot = capture([], {"to": "DE89370400"}, [])
    await acme.record(
        *(Entry("call", "n", "ok", "t") for _ in range(MAX_STEPS)), Entry("call", "n", "ok", "t", snapshot=snapshot)
    )
    await acme.scrub("t", Masker(["DE89370400"]))
    first = await read(acme, "t")
    rest = await read(acme, "t", first["next"])
    assert (len(first["steps"]), rest["next"]) == (MAX_STEPS, None)
    assert [step["snapshot"]["payload"] for step in rest["steps"]] == [{"to": "***"}]


async def test_the_size_of_a_part_of_a_trace_is_that_of_its_snapshots_once_unpacked(acme, monkeypatch):
    monkeypatch.setattr("agent_reach.store.audit.MAX_TRACE_BYTES", 250_000)
    snapshot = capture([attempt(b" " * 100_000)], None, [])
    await acme.record(*(Entry("call", "n", "ok", "t", snapshot=snapshot) for _ in range(3)))
    part = await read(acme, "t")
    assert (len(snapshot) < 1000, len(part["steps"]), part["next"]) == (True, 2, 2)


def test_a_trace_flags_slow_steps_and_does_not_count_the_wait_for_an_approval():
    def trace(*timings):
        steps = [Entry(kind, "n", "ok", "t", at=end, duration_ms=ms) for kind, end, ms in timings]
        return trace_json("acme", [Step(step, None) for step in steps])

    found = trace(("model", 105, 5000), ("call", 108, 3000), ("call", 108.5, 3500), ("call", 9000, 1000))
    assert [step["slow"] for step in found["steps"]] == [False, False, True, False]
    assert (found["model_ms"], found["tool_ms"], found["total_ms"], found["slow"]) == (5000, 4500, 9500, False)
    found = trace(("model", 106, 5001), ("run", 111, 11_000))
    assert (found["steps"][0]["slow"], found["total_ms"], found["slow"]) == (True, 11_000, True)


@given(body=st.binary(max_size=40), times=st.sampled_from([1, 1000]))
def test_a_snapshot_of_any_size_opens_whole_and_can_be_masked_later(body, times):
    sent = base64.b64encode(body * times) + b" DE893704"
    kept = capture([attempt(body=sent)], None, [])
    assert len(kept) < 8192
    assert decode(kept)["attempts"][0]["request"]["body"] == sent.decode()
    masked = decode(remask(kept, Masker([" DE893704"])))
    assert masked["attempts"][0]["request"]["body"] == sent.decode().replace(" DE893704", "***")
