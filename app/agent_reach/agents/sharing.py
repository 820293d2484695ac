"""The audit entry of a model's turn or a read shares a commit with the step that follows from it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Self

from agent_reach.store.records import Entry
from agent_reach.visit import Visit


@dataclass(slots=True)
class RunVisit(Visit):
    """An entry is held only until the run next waits for anything, and no step is stored ahead of one."""

    holding: bool = False
    """Set only for work whose result nothing uses until a step has been saved."""
    held: list[Entry] = field(default_factory=list)
    storing: list[asyncio.Task[None]] = field(default_factory=list)

    @classmethod
    def of(cls, visit: Visit) -> Self:
        return cls(**{each.name: getattr(visit, each.name) for each in fields(Visit)})

    async def record(self, entry: Entry) -> None:
        self.held.append(entry)
        if self.holding:
            asyncio.get_running_loop().call_soon(self._let_go)
        else:
            await self.flush()

    async def redact(self, values: Sequence[str]) -> None:
        if values:
            await self.flush()  # only what is stored gets masked
            await Visit.redact(self, values)

    async def take(self) -> list[Entry]:
        """Those that the caller must store. All earlier ones are durable. Raises StoreUnavailable."""
        await self._stored()
        entries, self.held[:] = [*self.held], []
        return entries

    async def flush(self) -> None:
        self._let_go()
        await self._stored()

    async def store_alone(self, entries: list[Entry]) -> None:
        await self.store.record(*entries)
        for entry in entries:
            self.observe(entry)

    async def _stored(self) -> None:
        while self.storing:
            awaited = [*self.storing]
            await asyncio.shield(asyncio.gather(*awaited))
            self.storing[:] = [each for each in self.storing if each not in awaited]

    def _let_go(self) -> None:
        if self.held:
            self.storing.append(asyncio.create_task(self.store_alone([*self.held])))
            self.held.clear()
