"""Count calls, tokens and cost against the quotas of a tenant, a role and a key."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agent_reach.access.caller import Caller
from agent_reach.access.rates import METERS, Limits, Meter, QuotaSpec, Rate
from agent_reach.access.recent import Recent
from agent_reach.config.settings import Settings
from agent_reach.errors import RateLimited, Unavailable
from agent_reach.store.tenant import TenantStore

if TYPE_CHECKING:
    from agent_reach.access.counters import Counters

_UNITS = {"calls": 1, "tokens": 1, "cost": 10**9}
"""Counters hold integers."""
_MOST_SPENT, _MOST_RESTORED = 2**52, 2**62
"""A provider that reports an absurd figure must not overflow a counter in Redis."""
_RECHECK_SECONDS = 3600
_RULES = "rule rates"
"""The audit's totals are not kept by rule, so a rule's budget has a count of its own in the store."""


@dataclass(frozen=True, slots=True)
class Standing:
    role: str | None
    """None for the tenant as a whole."""
    meter: Meter
    rate: Rate
    used: float
    resets_at: float


class _Quota:
    """One limit in its current window."""

    __slots__ = ("base", "key", "limit", "meter", "name", "rate", "scope", "ttl", "window")

    def __init__(self, tenant: str, scope: str, name: str, meter: Meter, rate: Rate, now: float) -> None:
        self.scope, self.name, self.meter, self.rate = scope, name, meter, rate
        self.limit = round(rate.amount * _UNITS[meter]) if meter == "cost" else int(rate.amount)
        self.window = window = rate.window(now)
        self.ttl = rate.seconds if window is None else window[1] - int(now) + 60  # replicas' clocks differ
        self.key = f"{tenant}/{meter}/{rate.period}/{window[0] if window else ''}/{scope}/{name}"
        # A budget is restored from the store. It counts from 1, which tells an unused one from a lost one.
        self.base = 1 if window else 0

    def refusal(self, wait: float) -> RateLimited:
        whose = {"tenant": "The tenant's", "role": f"The {self.name} role's", "key": "This credential's"}
        seconds = max(1, math.ceil(wait))
        return RateLimited(
            f"{whose.get(self.scope, 'Your')} quota of {self.rate} for "
            f"{'calls to this tool' if self.scope == 'rule' else self.meter} is used up. "
            f"Nothing was done; try again in {seconds} s.",
            retry_after=seconds,
            details={"scope": self.scope, "meter": self.meter, "limit": str(self.rate)},
        )


def _applying(caller: Caller, spec: QuotaSpec | None, meters: tuple[Meter, ...]) -> list[_Quota]:
    """Narrowest first, so that one key's flood is turned away before it touches a counter that others share."""
    if not caller.quotas and (spec is None or not spec.model_fields_set):
        return []
    rates: list[tuple[str, str, Meter, Rate]] = []
    key = caller.credential
    if own := caller.quotas:
        rates += [("key", key, meter, Rate.parse(text)) for meter in meters for text in own.get(meter, ())]
    if spec is not None:
        scopes = [("key", key, spec.per_key), ("role", caller.role, spec.roles.get(caller.role))]
        for scope, name, limits in (*scopes, ("tenant", "", spec)):
            if limits is not None:
                rates += [(scope, name, meter, rate) for meter, rate in limits.rates(meters)]
    now = time.time()
    return [_Quota(caller.tenant, *each, now) for each in rates]


def _strictest(quotas: list[_Quota]) -> list[_Quota]:
    """Limits on the same thing over the same period share a counter."""
    kept: dict[str, _Quota] = {}
    for quota in quotas:
        if quota.key not in kept or quota.limit < kept[quota.key].limit:
            kept[quota.key] = quota
    return list(kept.values())


class Quotas:
    def __init__(self, settings: Settings) -> None:
        from agent_reach.access.counters import MemoryCounters, RedisCounters  # slow to import, for `reach validate`

        self._restored: Recent[int] = Recent(_RECHECK_SECONDS)
        url = settings.redis_url
        # Counts may be lost in an outage, so every budget is then compared with the audit again.
        self.counters: Counters = (
            RedisCounters(url.get_secret_value(), self._restored.clear) if url else MemoryCounters()
        )

    def count_in(self, counters: Counters) -> None:
        """Budgets are compared with the store again, since these counters have missed what the others saw."""
        self.counters = counters
        self._restored.clear()

    async def admit_call(
        self, caller: Caller, spec: QuotaSpec | None, store: TenantStore, rates: Sequence[tuple[str, Rate]] = ()
    ) -> None:
        """Count one capability call, or raise RateLimited and count nothing. `rates` are for each user."""
        quotas = _applying(caller, spec, ("calls",))
        if rates:
            now, user = time.time(), caller.user_id
            quotas[:0] = [_Quota(caller.tenant, "rule", repr((label, user)), "calls", r, now) for label, r in rates]
        if quotas:
            await self._admit(_strictest(quotas), store)

    async def admit_model(self, caller: Caller, spec: QuotaSpec | None, store: TenantStore) -> None:
        """Count one model call, if there are tokens and money left. What it uses is known only afterwards."""
        if quotas := _applying(caller, spec, METERS):
            await self._admit(_strictest(quotas), store)

    async def spend(
        self, caller: Caller, spec: QuotaSpec | None, store: TenantStore, *, tokens: int = 0, cost: float | None = None
    ) -> None:
        """Never raises: the reply is already paid for, and what cannot be counted now is found in the audit."""
        if not (quotas := _applying(caller, spec, ("tokens", "cost"))):
            return
        with suppress(Unavailable):
            for quota in _strictest(quotas):
                amount = tokens if quota.meter == "tokens" else (cost or 0) * _UNITS["cost"]
                if amount >= 1 and (not quota.base or await self.counters.get(quota.key)):
                    await self.counters.add(quota.key, quota.ttl, round(min(amount, _MOST_SPENT)))

    async def standing(self, spec: QuotaSpec | None, store: TenantStore) -> list[Standing]:
        """Use against the quotas of the tenant and its roles. Raises Unavailable."""
        scopes: list[tuple[str | None, Limits]] = [(None, spec), *spec.roles.items()] if spec else []
        found, now = [], time.time()
        for role, limits in scopes:
            for meter, rate in limits.rates(METERS):
                quota = _Quota(store.name, "role" if role else "tenant", role or "", meter, rate, now)
                used = await self._used(quota, store) / _UNITS[meter]
                found.append(Standing(role, meter, rate, used, now + await self._wait(quota)))
        return found

    async def close(self) -> None:
        await self.counters.close()

    async def _admit(self, quotas: list[_Quota], store: TenantStore) -> None:
        for quota in quotas:
            if (quota.base or quota.meter != "calls") and await self._used(quota, store) >= quota.limit:
                raise quota.refusal(await self._wait(quota))
        calls = [quota for quota in quotas if quota.meter == "calls"]
        for index, quota in enumerate(calls):
            if await self.counters.add(quota.key, quota.ttl, 1) - quota.base > quota.limit:
                wait = await self._wait(quota)
                for counted in calls[: index + 1]:
                    await self.counters.add(counted.key, counted.ttl, -1)
                raise quota.refusal(wait)
        for quota in calls:
            if quota.scope == "rule" and quota.base:
                await store.state.update(_RULES, quota.key, lambda count: (count or 0) + 1, quota.ttl)

    async def _used(self, quota: _Quota, store: TenantStore) -> int:
        count = await self.counters.get(quota.key)
        if quota.base and not (count and self._restored.get(quota.key)):
            count = await self._restored.load(quota.key, lambda: self._restore(quota, store))
        return max(0, count - quota.base)

    async def _restore(self, quota: _Quota, store: TenantStore) -> int:
        assert quota.window
        if quota.scope == "rule":
            counted = await store.state.get(_RULES, quota.key) or 0
            return await self.counters.raise_to(quota.key, quota.ttl, quota.base + counted)
        usage = await store.audit.usage(
            quota.window[0],
            role=quota.name if quota.scope == "role" else None,
            key_id=quota.name if quota.scope == "key" else None,
        )
        totals = {"calls": usage.calls + usage.model_calls, "tokens": usage.tokens, "cost": usage.cost}
        used = round(min(totals[quota.meter] * _UNITS[quota.meter], _MOST_RESTORED))
        return await self.counters.raise_to(quota.key, quota.ttl, quota.base + max(0, used))

    async def _wait(self, quota: _Quota) -> float:
        if quota.window:
            return quota.window[1] - time.time()
        if not quota.limit:
            return quota.ttl
        return min(await self.counters.expiry(quota.key) - time.time(), quota.ttl)
