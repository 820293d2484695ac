import asyncio
import gc

import pytest

from agent_reach.access.recent import Recent
from agent_reach.errors import Unavailable
from agent_reach.outbound.tasks import Tasks


@pytest.mark.parametrize(
    "wait_on", [lambda work: Tasks().shielded(work()), lambda work: Recent(1).load("key", work)], ids=["write", "load"]
)
async def test_work_outlives_its_waiter_and_an_ordinary_failure_of_it_is_not_logged_as_a_crash(wait_on, caplog):
    began, release, ended = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def work():
        began.set()
        await release.wait()
        asyncio.get_running_loop().call_later(0.01, ended.set)
        raise Unavailable("The backend is down.")

    waiter = asyncio.create_task(wait_on(work))
    await began.wait()
    waiter.cancel()
    await asyncio.wait([waiter])
    release.set()
    await asyncio.wait_for(ended.wait(), 30)
    assert waiter.cancelled()
    del waiter
    gc.collect()  # a failure that nobody read is logged when its task is freed
    assert [record.getMessage() for record in caplog.records] == []
