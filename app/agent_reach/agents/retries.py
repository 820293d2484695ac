"""Chats that an SDK sends again by itself, with no `Idempotency-Key`.

Such a retry cannot be told from that of another, identical request. So it is never given an earlier run's answer:
it runs, and is stopped at its first write if a run of the same request may have written.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from agent_reach.agents.codec import encode
from agent_reach.agents.lease import Lease
from agent_reach.calls import ledger
from agent_reach.errors import Conflict, ReachError, StoreUnavailable
from agent_reach.providers.types import ChatRequest
from agent_reach.store.runs import ACTIVE, Runs
from agent_reach.visit import Visit

_WRITERS, _EXPECTED = "chats that wrote", "expected retries"
_WRITER_SECONDS = 1800
"""The SDKs make three attempts, and wait up to ten minutes for each."""
_EXPECTED_SECONDS = 180


class MayRepeat(Conflict):
    type = "retry_may_repeat"


@asynccontextmanager
async def attempt(visit: Visit, request: ChatRequest, retries: str | None) -> AsyncIterator[bool | None]:
    """Whether an earlier attempt may have written, given how many there were. None if the client does not say."""
    if not (retries and retries.isdecimal() and len(retries) < 9):
        yield None
        return
    count, state = int(retries), visit.store.state
    doubtful = count > 0 and not await state.take(_EXPECTED, f"{count} {_fingerprint(visit, encode(request))}")
    try:
        yield doubtful
    except ReachError as error:
        # The client is about to be told to try again, so that retry is known to repeat nothing.
        if error.retryable and not (doubtful or visit.wrote or isinstance(error, StoreUnavailable)):
            with suppress(StoreUnavailable):
                key = f"{count + 1} {_fingerprint(visit, encode(request))}"
                await state.put(_EXPECTED, key, True, _EXPECTED_SECONDS)
        raise


async def before_first_write(lease: Lease) -> None:
    """Raises if another attempt at this chat may have written. If not, later attempts will find this one."""
    visit, row, opening = lease.visit, lease.row, lease.transcript.now.opening
    if (doubtful := opening.get("doubtful")) is None:
        return
    key, harmless = _fingerprint(visit, opening["request"]), [row.run_id]
    if (last := await visit.store.state.get(_WRITERS, key)) and await _wrote_nothing(visit, last["run_id"]):
        harmless.append(last["run_id"])

    def take(other: dict[str, Any] | None) -> dict[str, Any]:
        # A slow first attempt, whose client gave up unnoticed, can be overtaken by its own retry.
        overtaken = other and other["doubtful"] and other["began"] > row.created_at
        if other and other["run_id"] not in harmless and (doubtful or overtaken):
            raise MayRepeat(
                "An automatic retry could make a write twice, so this attempt wrote nothing: the same request has "
                f"begun to write in another run. Read /v1/runs/{other['run_id']}, and ask again only if you want it "
                "done once more. Send an Idempotency-Key to be given the first answer instead.",
                details={"other_run_id": other["run_id"]},
            )
        return {"run_id": row.run_id, "doubtful": doubtful, "began": row.created_at}

    await visit.store.state.update(_WRITERS, key, take, _WRITER_SECONDS)


async def _wrote_nothing(visit: Visit, run_id: str) -> bool:
    row = await Runs(visit.store.scope).get(run_id)
    return row is not None and row.status not in ACTIVE and not (row.outcome or {}).get("wrote", True)


def _fingerprint(visit: Visit, request: Any) -> str:
    return ledger.digest(visit.caller.user_id, visit.context, request)
