"""The config that is being served: reloading it, and keeping the record of that."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from agent_reach.catalog.compiler import Catalog, Compiler
from agent_reach.catalog.holdback import Holdback, Owner
from agent_reach.config.folder import Folder, digest_files
from agent_reach.config.problems import ConfigError, Problem
from agent_reach.errors import SetupError, StoreUnavailable
from agent_reach.runtime.loading import ConfigOrigin, compile_cold
from agent_reach.runtime.status import MAX_PROBLEMS, Status
from agent_reach.store.database import Store
from agent_reach.store.records import Entry
from agent_reach.store.revisions import Revisions, Stored

_SETTLE_SECONDS = 0.15
_SETTLE_TRIES = 8
_STORE_SECONDS = 3
"""A store that does not answer must not hold up a revocation, nor a slow one a start."""
_NEVER = Status("", "", [], 0, 0)
_UNREAD = "REACH_CONFIG"
"""Stands as the file of the problem that the config cannot be read."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    folder: Folder
    variables: Mapping[str, str] = field(repr=False)
    failure: str | None = None
    """Why the files could not be had. `folder` is then that of the reading before."""


class First:
    """The reading that a process starts with. It needs no store, so a wrong folder leaves no database behind."""

    def __init__(self, origin: ConfigOrigin, compiler: Compiler) -> None:
        self.began, variables, self.tenants = time.time(), origin.variables(), 0
        self.refusal: SetupError | None = None
        try:
            self.reading = Reading(origin.folder(), variables)
        except SetupError as error:
            self.reading, self.refusal = Reading(Folder({}), variables, error.message), error
        else:
            catalog = compile_cold(compiler, self.reading.folder, variables)
            self.tenants = len(catalog.tenants)
            self.refusal = ConfigError(catalog.problems) if catalog.problems else None


class LiveConfig:
    catalog: Catalog

    def __init__(self, origin: ConfigOrigin, compiler: Compiler, store: Store) -> None:
        self.origin = origin
        self.nudged = asyncio.Event()
        """Set it to have a server reload soon. Many at once cost one reload."""
        self._store, self._revisions = store, Revisions(store, origin.name)
        self._holdback = Holdback(compiler)
        self._reading, self._read_at = Reading(Folder({}), {}), 0.0
        self._statuses: dict[Owner, Status] = {}
        self._unrecorded, self._warned = True, False
        self._lock = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "reload")

    @property
    def attempted(self) -> Folder:
        """The newest files that were read, good or not."""
        return self._reading.folder

    def status(self, tenant: str | None = None) -> Status:
        """A tenant's has only the problems in its own files. None is the operator, who sees them all."""
        return self._statuses.get(tenant, _NEVER)

    async def history(self, tenant: str, limit: int = 50) -> list[Status]:
        """The revisions that changed this tenant's files or problems, newest first."""
        entries = await self._store.tenant(tenant).audit.list(kind="config", name="revision", limit=limit)
        return [Status.from_json(entry.detail) for entry in entries]

    async def start(self, first: First, *, serving: bool) -> None:
        """A config with problems is refused, unless this is a server and an earlier one was stored."""
        stored = await self._revisions.since(0) if serving and (first.refusal or not first.tenants) else {}
        if first.refusal and None not in stored:
            raise first.refusal
        self._restore(stored)
        await self._apply(first.reading, first.began)
        if serving:
            await self.record()

    async def reload(self, *, fetch: bool = True, settle: bool = False) -> Status:
        """Read the config now. What is wrong with it is in the status, and is never raised.

        Without `fetch`, only variables are read. With `settle`, a change is taken once it has stopped changing.
        """
        async with self._lock:
            began, reading = time.time(), await self._off_loop(self._read, self._reading, fetch)
            for _ in range(_SETTLE_TRIES if settle and reading != self._reading else 0):
                await asyncio.sleep(_SETTLE_SECONDS)
                earlier = reading
                reading = await self._off_loop(self._read, earlier, fetch and not self.origin.checkout)
                if reading == earlier:
                    break
            # Another replica may have seen a good revision that this one missed.
            caught_up = fetch and (reading != self._reading or bool(reading.failure)) and await self._catch_up()
            if reading != self._reading or caught_up:
                await self._apply(reading, began if fetch else self._read_at)
            elif fetch and not reading.failure:
                self._reading, self._read_at = reading, began
        await self.record()
        return self.status()

    async def record(self) -> None:
        """Store and audit what is served, if that is still to do. What does not fit in the time waits for the next."""
        async with self._lock:
            if self._unrecorded:
                with suppress(StoreUnavailable, TimeoutError):
                    async with asyncio.timeout(_STORE_SECONDS):
                        await self._record()

    async def behind(self) -> bool:
        """Whether another replica has stored a revision that it read after this one last did."""
        with suppress(StoreUnavailable, TimeoutError):
            async with asyncio.timeout(_STORE_SECONDS):
                return await self._revisions.any_since(self._read_at)
        return False

    def close(self) -> None:
        if self.origin.checkout:
            self.origin.checkout.abort()
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _off_loop[T](self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def _read(self, earlier: Reading, fetch: bool) -> Reading:
        variables = earlier.variables
        try:
            variables, self._warned = self.origin.variables(), False
        except SetupError as error:  # not a failure of the reading, which would hold back revocations
            if not self._warned:
                log.warning("the variables keep their last values: %s", error.message)
            self._warned = True
        try:
            return (
                Reading(self.origin.folder(earlier.folder), variables)
                if fetch
                else replace(earlier, variables=variables)
            )
        except SetupError as error:
            return Reading(earlier.folder, variables, error.message)

    async def _catch_up(self) -> bool:
        with suppress(StoreUnavailable, TimeoutError):
            async with asyncio.timeout(_STORE_SECONDS):
                stored = await self._revisions.since(self._read_at)
            if stored:
                self._restore(stored)
                return True
        return False

    def _restore(self, stored: Mapping[Owner, Stored]) -> None:
        for owner, row in stored.items():
            self._holdback.restore(owner, _bytes(row.data["served"]), _bytes(row.data["good"]))
            self._statuses[owner] = Status.from_json(row.data["status"])
            self._read_at = max(self._read_at, min(row.read_at, time.time()))
        # A tenant's row is not written for revisions that leave it alone.
        whole = self.status()
        for owner, status in self._statuses.items():
            if owner and not status.problems and status.attempted_at < whole.attempted_at:
                self._statuses[owner] = _after(status, whole.attempted, [], whole.attempted_at)

    async def _apply(self, reading: Reading, read_at: float) -> None:
        failure = reading.failure
        try:
            self._holdback.refuse_if_emptied(reading.folder)
        except SetupError as error:
            failure = failure or error.message
        folder = self._holdback.last() if failure else reading.folder
        served = await self._off_loop(self._holdback.advance, folder, reading.variables)
        self.catalog, self._reading, self._unrecorded = served.catalog, reading, True
        if failure:
            self._stall(failure)
        else:
            self._read_at, now = read_at, time.time()
            problems = served.problems | {None: sorted(each for own in served.problems.values() for each in own)}
            self._statuses = {
                owner: _after(self.status(owner), folder.revision, problems.get(owner, []), now)
                for owner in self._holdback.owners()
            }
        if problems_now := self.status().problems:
            listed = "\n".join(map(str, problems_now[:MAX_PROBLEMS]))
            log.warning("the config has problems, so its last good files are served in their place:\n%s", listed)
        else:
            log.info("serving config revision %s", folder.revision)

    def _stall(self, failure: str) -> None:
        self._statuses = {owner: replace(status, stalled=True) for owner, status in self._statuses.items()}
        others = [problem for problem in self.status().problems if problem.file != _UNREAD]
        self._statuses[None] = replace(self.status(), problems=[Problem(_UNREAD, 1, 1, failure), *others])

    async def _record(self) -> None:
        """The operator's row goes last, so that a first start which is cut short leaves nothing to start from."""
        marks = await self._revisions.marks()
        rows = await self._off_loop(self._changed, marks)
        for owner in sorted(rows, key=lambda each: each is None):  # one at a time, leaving the store to requests
            await self._revisions.put(owner, *rows[owner])
        self._unrecorded = False

    def _changed(self, marks: Mapping[Owner, str]) -> dict[Owner, tuple[Stored, Entry]]:
        rows, whole = {}, self.status()
        for owner in {*self._holdback.owners(), *marks}:
            served, good = self._holdback.files_of(owner)
            if owner in self._statuses:
                status = self._statuses[owner]
            else:
                served, good, status = {}, {}, _after(_NEVER, whole.attempted, [], whole.attempted_at)
            # Replicas word one outage differently, and each tenant hears only of revisions that touch it.
            problems = [str(problem) for problem in status.problems if problem.file != _UNREAD]
            facts = repr(
                [
                    digest_files(served),
                    digest_files(good),
                    problems,
                    None if owner else (status.attempted, status.stalled),
                ]
            )
            if (mark := digest_files({"": facts.encode()})) != marks.get(owner):
                data = {"served": _text(served), "good": _text(good), "status": status.to_json()}
                entry = status.entry() if owner in self._statuses else replace(status.entry(), name="tenant removed")
                rows[owner] = (Stored(mark, self._read_at, data), entry)
        return rows


def _after(status: Status, revision: str, problems: list[Problem], now: float) -> Status:
    """A rotated secret is no new revision, and leaves the times alone."""
    if (status.attempted, status.problems) != (revision, problems):
        status = replace(status, attempted=revision, problems=problems, attempted_at=now)
    if not problems and status.applied != revision:
        status = replace(status, applied=revision, applied_at=now)
    return replace(status, stalled=False)


def _text(files: Mapping[str, bytes]) -> dict[str, str]:
    """Latin-1 carries any bytes through JSON."""
    return {file: content.decode("latin-1") for file, content in files.items()}


def _bytes(files: Mapping[str, str]) -> dict[str, bytes]:
    return {file: content.encode("latin-1") for file, content in files.items()}
