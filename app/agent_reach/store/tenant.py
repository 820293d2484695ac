"""The store as one tenant sees it."""

from sqlalchemy import Connection

from agent_reach.config.secrets import Masker
from agent_reach.store.audit import Audit
from agent_reach.store.calls import CallRows
from agent_reach.store.engine import Engine
from agent_reach.store.expiry import Retention
from agent_reach.store.keys import Keys
from agent_reach.store.records import Entry
from agent_reach.store.scope import Scope
from agent_reach.store.secret import Secret
from agent_reach.store.snapshots import remask
from agent_reach.store.state import State
from agent_reach.store.tables import audit, snapshots
from agent_reach.store.verify import Checkpoint, Verdict, verify
from agent_reach.store.writer import Writer


class TenantStore:
    """Every failure of the database is a StoreUnavailable."""

    def __init__(self, name: str, engine: Engine, writer: Writer, secret: Secret, retention: Retention) -> None:
        self.name, self.retention = name, retention
        self.scope = Scope(name, engine, writer, secret)
        """For a table that is kept by a module of its own."""
        self.calls = CallRows(self.scope)
        self.keys = Keys(self.scope)
        self.state = State(self.scope, secret.derive(f"state keys of {name}"))
        self.audit = Audit(self.scope)
        self._writer = writer
        self._secret = secret

    def derive_key(self, purpose: str) -> bytes:
        """The same as `Store.derive_key`, whichever the tenant."""
        return self._secret.for_others(purpose)

    async def record(self, *entries: Entry) -> None:
        """Returns once the entries are durable. They are written even if the caller is cancelled meanwhile."""
        await self._writer.submit(self.name, entries)

    async def ready(self) -> None:
        """Ask before doing what is only recorded afterwards. It costs nothing unless the last write failed."""
        if self._writer.failing:
            # A write, because a full disk still reads. Those who ask together share its commit.
            await self.state.put("store", "probe", None, 0)
            self._writer.failing = False

    async def verify(self, checkpoint: Checkpoint | None = None, *, resume: bool = False) -> Verdict:
        """Check the audit's chain. With `resume`, only from the checkpoint on."""
        return await verify(self.scope, self._writer.chain, checkpoint or Checkpoint(), resume=resume)

    async def scrub(self, trace_id: str, masker: Masker) -> None:
        """Mask the snapshots that a trace already has, for a value that turned out to be private only later."""

        def look(connection: Connection) -> tuple[list[int], list[int]]:
            rows = self.audit.part_of_trace(connection, trace_id, after, audit.c.seq)
            stale = [row.seq for row in rows if row.data and remask(row.data, masker) != row.data]
            return [row.seq for row in rows], stale

        def rewrite(connection: Connection) -> None:
            # Masked anew under the lock, or this could undo another scrub of the same trace.
            for _, seq, _, data in self.scope.engine.find(connection, snapshots.c.seq, found, tenant_id=self.name):
                update = snapshots.update().where(self.scope.owns(snapshots, seq=seq))
                connection.execute(update.values(data=remask(data, masker)))

        after = 0
        while True:
            seqs, found = await self.scope.read(look)
            if not seqs:
                return
            if found:
                await self.scope.write(rewrite)
            after = seqs[-1]
