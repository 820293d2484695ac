"""Processes that share a database find each other in it, and then share their gates and quota counts."""

import asyncio
import logging
import math
import os
import socket
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from agent_reach.access.counters import Counters, MemoryCounters
from agent_reach.catalog.snapshot import Snapshot
from agent_reach.errors import StoreUnavailable, Unavailable
from agent_reach.ids import new_id
from agent_reach.outbound.bounds import bounds_of, share_of
from agent_reach.outbound.tasks import stop
from agent_reach.runtime.runtime import Runtime
from agent_reach.server.workers import Worker
from agent_reach.store.counts import StoredCounters
from agent_reach.store.lines import LAPSE_SECONDS, Lines

_SERVERS, _GUEST = "servers", "guest"
_LOOK_SECONDS = 1.0
_RENEW_SECONDS = LAPSE_SECONDS / 4
_TURN_SECONDS = 0.02
_LOOKS_KEPT = 3

log = logging.getLogger(__name__)


def _process_table() -> str:
    """The same for processes that see each other's ids, which two containers on one host do not."""
    try:
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return new_id()


def _has_ended(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


class _Peer(NamedTuple):
    """What a process says of itself in the line of servers."""

    server: str
    worker: str
    """Its index, or `guest`."""
    redis: str
    """A digest of which Redis it has, or empty."""
    table: str
    pid: str
    address: str

    def __str__(self) -> str:
        return " ".join(self)


class Peers:
    def __init__(self, runtime: Runtime, address: str, worker: Worker, *, guest: bool = False) -> None:
        """A guest shares the quota counts, and takes no part of any gate."""
        self.count = 1
        """The processes that serve this database, this one included."""
        self._runtime, self._worker, self._guest = runtime, worker, guest
        self._lines, self._bounds = Lines(runtime.store.engine), bounds_of(runtime.resources)
        url = runtime.settings.redis_url
        redis = sha256(url.get_secret_value().split("/", 2)[-1].rpartition("@")[2].encode()).hexdigest() if url else ""
        where = _process_table(), str(os.getpid()), f"{socket.gethostname()}/{address}"
        self._self = _Peer(worker.server, _GUEST if guest else str(worker.index), redis[:16], *where)
        self._held = {str(self._self)}
        self._renew_at, self._agreed = 0.0, True
        self._seen: deque[tuple[int, bool]] = deque(maxlen=_LOOKS_KEPT)
        """How many processes there were, and whether this one's own counters would do for them all."""
        self._stored = StoredCounters(runtime.store)
        self._own = runtime.quotas.counters
        runtime.gate.limit = share_of(runtime.settings.concurrency, worker.index, worker.count)

    @asynccontextmanager
    async def joined(self) -> AsyncIterator[None]:
        me = self._self
        # We have its port, so that server was killed. If it is a namesake on another machine, it joins again.
        if killed := [each for each in await self._peers() if each.address == me.address and each.server != me.server]:
            await self._lines.leave([*map(str, killed)])
        peers = await self._look()
        watching = asyncio.create_task(self._watch())
        try:
            shares = not self._guest or self._runtime.quotas.counters is self._stored
            if shares and any(each.server != me.server and each.worker != _GUEST for each in peers):
                await asyncio.sleep(_LOOK_SECONDS * 1.25)  # for them to see us, move their counts and give up our share
            yield
        finally:
            await stop(watching)
            if self._runtime.quotas.counters is not self._own:
                await self._own.close()
            with suppress(StoreUnavailable, TimeoutError):
                async with asyncio.timeout(_LOOK_SECONDS):
                    await self._lines.leave(self._held)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            with suppress(Unavailable):  # what was last seen holds until the store or Redis is back
                await self._look()

    async def _peers(self) -> list[_Peer]:
        """One that was killed on this machine is left out at once. Any other keeps its place until that lapses."""
        peers = [_Peer(*name.split(" ", len(_Peer._fields) - 1)) for name in await self._lines.holders(_SERVERS)]
        if ended := [each for each in peers if each.table == self._self.table and _has_ended(int(each.pid))]:
            await self._lines.leave([*map(str, ended)])
        return [each for each in peers if each not in ended]

    async def _look(self) -> list[_Peer]:
        me = self._self
        if time.monotonic() >= self._renew_at:
            await self._lines.renew(self._held)
            self._renew_at = time.monotonic() + _RENEW_SECONDS
        while me not in (peers := await self._peers()):
            await self._lines.join(_SERVERS, str(me))
        servers, agreed = [each for each in peers if each.worker != _GUEST], all(p.redis == me.redis for p in peers)
        if self._agreed and not agreed:
            log.warning("processes differ in REACH_REDIS_URL, so quotas are counted in the database until they agree")
        self._agreed = agreed
        # Sharing begins at once but ends late, because after an outage the others' places have lapsed too.
        self._seen.append((len(servers), agreed if me.redis else peers == servers == [me] and self._worker.count == 1))
        if not self._guest:
            if (count := max(*(seen for seen, _ in self._seen), self._worker.count)) != self.count:
                log.info("processes serving this database: %d", count)
                self.count = count
            self._bounds.get().divide(servers.index(me), count, self._turn)
        await self._count_in(self._own if all(enough for _, enough in self._seen) else self._stored)
        return peers

    async def _count_in(self, new: Counters) -> None:
        if (old := self._runtime.quotas.counters) is new:
            return
        # Copied before the switch, so that no count starts from nothing, and after, for what was counted meanwhile.
        # Redis cannot list its own: budgets then come from the audit, and a second's or a minute's count starts again.
        for _ in range(2):
            counts = await old.live() if isinstance(old, MemoryCounters | StoredCounters) else []
            now = time.time()
            await asyncio.gather(*(new.raise_to(key, math.ceil(at - now), n) for key, n, at in counts if at > now))
            self._runtime.quotas.count_in(new)

    async def _turn(self, line: str, slots: int) -> Callable[[], None]:
        self._held.add(holder := new_id())

        def leave() -> None:
            self._held.discard(holder)
            self._runtime.tasks.start(self._lines.leave([holder]))

        try:
            await self._lines.join(line, holder)
            while holder not in (await self._lines.holders(line))[:slots]:
                await asyncio.sleep(_TURN_SECONDS)
        except BaseException:
            leave()
            raise
        return leave


def as_guest(runtime: Runtime, *snapshots: Snapshot) -> AbstractAsyncContextManager[None]:
    """For a command's or a program's calls, so that they are counted with the servers' and with each other's."""
    roles = (role for snapshot in snapshots for role in snapshot.roles.values())
    rated = any(rule.spec.rate for role in roles for rules in role.rules.values() for rule in rules)
    if rated or any(snapshot.quotas.model_fields_set for snapshot in snapshots):
        return Peers(runtime, new_id(), Worker(), guest=True).joined()
    return nullcontext()
