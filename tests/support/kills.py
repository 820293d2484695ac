"""Kill a server again and again under write load, then compare its clients, its audit and its backend."""

import http.client
import itertools
import json
import random
import threading
import time
from collections import Counter, deque

from tests.support.programs import free_port

CLIENTS = 8
# With no idempotency_header: this backend carries out every request that it is sent.
TILL = """
http: {base_url: "%s"}
timeouts: {total: 2}
capabilities:
  pay:
    description: Pay.
    level: write
    input: {n: integer}
    request: {method: POST, path: /pay, json: {n: "{{ n }}"}}
"""


class Clients:
    """Each payment is sent under its own idempotency key, again and again until it has a final answer."""

    def __init__(self, port, key):
        self.port, self.key = port, key
        self.answers = {}
        self.retries = 0
        self.paying = True
        self._numbers, self._later = itertools.count(), deque()
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(CLIENTS)]
        for thread in self._threads:
            thread.start()

    def wait_for(self, answers):
        deadline = time.monotonic() + 60
        while len(self.answers) < answers:
            assert time.monotonic() < deadline, "the server has stopped answering"
            time.sleep(0.002)

    def finish(self):
        self.paying = False
        for thread in self._threads:
            thread.join(60)
            assert not thread.is_alive(), "a payment never got a final answer"

    def _work(self):
        while self.paying:
            self._pay(next(self._numbers))
        while True:
            try:
                number = self._later.popleft()
            except IndexError:
                return
            self._pay(number)
            time.sleep(0.05)

    def _pay(self, number):
        while (answer := self._send(number)) is None:
            self.retries += 1
            time.sleep(0.1)
        if answer.get("error", {}).get("retryable"):
            self._later.append(number)  # a call that a kill cut off reads as in flight until its deadline
        else:
            self.answers[number] = answer

    def _send(self, number):
        headers = {"authorization": f"Bearer {self.key}", "idempotency-key": f"pay-{number}"}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request(
                "POST", "/v1/capabilities/till__pay/invoke", json.dumps({"arguments": {"n": number}}), headers
            )
            return json.loads(connection.getresponse().read())
        except OSError, http.client.HTTPException:
            return None
        finally:
            connection.close()


async def survive_kills(platform, reach, backend, database_url, kills):
    """Asserts every promise, and gives the counts."""
    chance = random.Random(kills)
    backend.answer(lambda request: time.sleep(random.random() / 100) or request.json)
    records = await platform({"capabilities/acme/till.yaml": TILL % backend.url}, database_url=database_url)
    reach.env |= {"REACH_DATABASE_URL": database_url} if database_url else {}
    port = free_port()
    server = reach.serve(port=port)
    clients = Clients(port, await records.key("writer"))
    try:
        for _ in range(kills):
            clients.wait_for(len(clients.answers) + chance.randint(2 * CLIENTS, 100))
            time.sleep(chance.random() / 20)
            server.kill()
            server.wait()
            server = reach.serve(port=port)
    finally:
        clients.finish()

    calls = await records.runtime.store.tenant("acme").audit.list(after_seq=0, limit=1_000_000, kind="call")
    effects = Counter(request.json["n"] for request in backend.requests)
    intents = {entry.detail["arguments"]["n"] for entry in calls if entry.status == "running"}
    done = {(entry.call_id, entry.detail["arguments"]["n"]) for entry in calls if entry.status == "ok"}
    flagged = {entry.call_id for entry in calls if entry.status == "outcome_unknown"}
    acknowledged = {n: answer for n, answer in clients.answers.items() if answer.get("status") == "ok"}
    unknown = {n: answer for n, answer in clients.answers.items() if n not in acknowledged}

    assert clients.retries >= kills, "the kills did not meet any load"
    assert [n for n, count in effects.items() if count > 1] == [], "done twice"
    assert effects.keys() - intents == set(), "done with no intent on record"
    assert {(answer["call_id"], n) for n, answer in acknowledged.items()} - done == set(), "missing from the audit"
    assert [n for n, answer in acknowledged.items() if not effects[n] or answer["result"] != {"n": n}] == []
    assert {answer["error"]["type"] for answer in unknown.values()} <= {"outcome_unknown"}
    assert {answer["call_id"] for answer in unknown.values()} <= flagged
    reach("audit", "verify", "--tenant", "acme")
    return {
        "kills": kills,
        "acknowledged": len(acknowledged),
        "of those replayed": sum("replayed" in answer for answer in acknowledged.values()),
        "outcome unknown": len(unknown),
        "of those carried out": len(unknown.keys() & effects.keys()),
        "backend effects": effects.total(),
        "audit entries": len(calls),
    }
