"""Proving that a tenant's audit is as it was written."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Self

from sqlalchemy import Connection, select

from agent_reach.errors import BadRequest
from agent_reach.store.chain import Chain, head
from agent_reach.store.rollup import watermark
from agent_reach.store.scope import Scope
from agent_reach.store.tables import audit

_PAGE = 1000


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """An entry's place and hash. Kept outside the database, it proves that the audit once reached that far."""

    seq: int = 0
    hash: bytes = b""

    def __str__(self) -> str:
        return f"{self.seq}:{self.hash.hex()}"

    @classmethod
    def parse(cls, text: str) -> Self:
        if not re.fullmatch(r"0:|[1-9][0-9]{0,17}:[0-9a-f]{64}", text := text.strip()):
            raise BadRequest("A checkpoint is SEQ:HASH, as `reach audit verify` prints it.")
        seq, _, digest = text.partition(":")
        return cls(int(seq), bytes.fromhex(digest))


@dataclass(frozen=True, slots=True)
class Verdict:
    reached: Checkpoint
    """The last entry that was found sound."""
    problem: str | None = None


async def verify(scope: Scope, chain: Chain, checkpoint: Checkpoint, *, resume: bool) -> Verdict:
    # The end is fixed first, or a busy tenant's audit would be chased for ever.
    (end, _), counted = await scope.read(lambda db: (head(scope.engine, db, scope.tenant), watermark(db, scope)))
    if end < (known := max(checkpoint.seq, counted)):
        cut = f"The audit ends at entry {end}, but once reached entry {known}: its tail was cut."
        checkpoint, resume = Checkpoint(), False
    else:
        cut = None
    reached = checkpoint if resume else Checkpoint()
    while True:
        verdict = await scope.read(partial(_page, scope, chain, reached, checkpoint))
        if verdict.problem:
            return verdict
        if verdict.reached.seq >= end:
            return Verdict(verdict.reached, cut)
        if verdict.reached == reached:
            return Verdict(reached, f"Entry {reached.seq + 1} is missing.")
        reached = verdict.reached


def _page(scope: Scope, chain: Chain, start: Checkpoint, checkpoint: Checkpoint, connection: Connection) -> Verdict:
    seq, digest = start.seq, start.hash
    query = select(audit).where(scope.owns(audit)).order_by(audit.c.seq).limit(_PAGE)
    # The first page has no lower bound and the others overlap by a row, so no row can hide before or between them.
    with connection.execute(query.where(audit.c.seq >= seq) if seq else query) as rows:
        if seq and ((first := rows.fetchone()) is None or (first.seq, first.hash) != (seq, digest)):
            return Verdict(Checkpoint(), _differs(seq))
        for row in rows:
            if row[1] != seq + 1:
                problem = f"Entry {seq + 1} is missing: the next one is numbered {row.seq}."
            elif row[-1] != chain.link(digest, row[:-1]):
                problem = f"Entry {row.seq} does not match its hash: it was edited, moved or forged."
            elif row[1] == checkpoint.seq and row[-1] != checkpoint.hash:
                problem = _differs(row.seq)
            else:
                seq, digest = row[1], row[-1]
                continue
            return Verdict(Checkpoint(seq, digest), problem)
    return Verdict(Checkpoint(seq, digest))


def _differs(seq: int) -> str:
    return f"Entry {seq} is not the checkpoint's: the tail was cut and written over, or this is another audit."
