"""What holds across the `reach` commands."""

import json
import os
import pwd
import signal
import subprocess
import sys
import threading
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest

from agent_reach.cli import main
from tests.clients.shop import shop


@pytest.fixture
def here(reach, monkeypatch, capsys):
    """Runs a command in this process, and gives its exit code and all that it printed."""
    monkeypatch.chdir(reach.folder)
    for name, value in reach.env.items():
        monkeypatch.setenv(name, value)

    def run(*words):
        with pytest.raises(SystemExit) as ended:
            main(list(words))
        return ended.value.code, "".join(capsys.readouterr())

    return run


def test_chat_turns_and_a_servers_requests_use_up_one_quota(reach, model_server):
    reach.write(
        {
            "tenants/acme.yaml": 'models: ["*"]\nquotas: {calls: 3/minute}',
            "providers/p.yaml": model_server.provider(),
        }
    )
    key = reach("keys", "create", "--user", "ana", "--role", "reader").stdout.strip()
    server = reach.serve()

    def ask():
        body = {"model": "chat", "messages": [{"role": "user", "content": "Hi"}]}
        return httpx.post(f"{server.url}/v1/chat/completions", json=body, headers={"x-api-key": key}, timeout=60)

    assert ask().status_code == 200
    done = reach("chat", "chat", input="One\nTwo\nThree\n", expect=1)
    assert (done.stdout, "3/minute" in done.stderr) == ("Hello.\nHello.\n", True)
    assert ask().status_code == 429


def test_an_account_with_no_login_name_can_make_a_key_and_must_name_its_caller(reach, here, monkeypatch):
    def nameless(uid):
        raise KeyError("getpwuid(): uid not found")

    reach.write({"tenants/acme.yaml": "weight: 1"})
    monkeypatch.setattr(pwd, "getpwuid", nameless)
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    assert here("keys", "create", "--user", "ana", "--role", "reader")[0] == 0
    assert json.loads(here("audit", "export", "--kind", "key")[1])["user_id"] == f"uid-{os.getuid()}"
    assert "--user" in here("call", "order__get")[1]


@pytest.mark.parametrize("words", [("keys", "list"), ("keys", "revoke", "key_1"), ("audit", "verify")])
def test_a_command_in_the_wrong_place_makes_no_empty_database(reach, here, words):
    reach.write({"tenants/acme.yaml": "weight: 1"})
    code, said = here(*words)
    assert (code, "There is no database" in said, Path(reach.env["REACH_DATA_DIR"]).exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (("keys", "create", "--user", "ana", "--role", "reader", "--expires", "90"), "as in 90d"),
        (("audit", "list", "--kind", "calls"), "'call'"),
        (("call", "order__get", "--user", ""), "a user id is"),
    ],
)
def test_a_slip_that_would_pass_for_something_else_is_refused(reach, here, words, advice):
    reach.write({"tenants/acme.yaml": "weight: 1"})
    code, said = here(*words)
    assert code and advice in said


def test_a_calls_id_finds_the_trace_in_which_it_was_made(reach, here, backend):
    reach.write(shop(backend))
    refund = ("call", "order__refund", "order_id=7", "amount=5", "--idempotency-key", "k")
    first, again = (json.loads(here(*refund)[1]) for _ in range(2))
    assert json.loads(here("trace", "export", again["call_id"], "-c", ".")[1])["trace_id"] == first["trace_id"]
    assert here("trace", "replay", first["call_id"])[0] == 0


def test_an_interrupted_call_waits_no_longer_than_the_drain_timeout(reach, backend):
    reach.write(shop(backend))
    arrived, ended, answered = (threading.Event() for _ in range(3))

    def slowly(_):
        arrived.set()
        ended.wait(8)
        answered.set()
        return {}

    backend.answer(slowly)
    # A suite that runs in the background passes on an ignored SIGINT.
    program = "import signal, agent_reach.cli as cli; signal.signal(2, signal.default_int_handler); cli.main()"
    command = [sys.executable, "-c", program, "call", "order__refund", "order_id=7", "amount=5"]
    with subprocess.Popen(command, cwd=reach.folder, env=os.environ | reach.env | {"REACH_DRAIN_TIMEOUT": "0"}) as call:
        assert arrived.wait(60)
        call.send_signal(signal.SIGINT)
    assert (call.returncode, answered.is_set()) == (130, False)
    ended.set()


def test_the_command_tells_its_version(reach):
    assert reach("--version").stdout == version("agent-reach") + "\n"
