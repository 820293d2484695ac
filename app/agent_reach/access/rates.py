"""Quotas as they are written: `600/minute`, for a tenant, a role or a key."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema
from pydantic_core import core_schema

from agent_reach.config.document import Place
from agent_reach.config.problems import suggest
from agent_reach.config.spec import Spec

Meter = Literal["calls", "tokens", "cost"]
METERS: tuple[Meter, ...] = ("calls", "tokens", "cost")

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400, "month": 31 * 86400}
_PATTERN = rf"^([0-9]{{1,15}}(?:\.[0-9]{{1,9}})?) ?/ ?({'|'.join(_SECONDS)})$"
_RATE = re.compile(_PATTERN)
_FIRST_MONDAY = 4 * 86400


@dataclass(frozen=True, slots=True)
class Rate:
    amount: float
    period: str

    @classmethod
    def parse(cls, value: Any) -> Rate:
        if isinstance(value, Rate):
            return value
        if not isinstance(value, str) or not (match := _RATE.match(value.strip())):
            raise ValueError(f"write an amount and a period, as in 600/minute; the periods are {', '.join(_SECONDS)}")
        return cls(float(match[1]), match[2])

    def __str__(self) -> str:
        return f"{f'{self.amount:.9f}'.rstrip('0').rstrip('.')}/{self.period}"

    @property
    def seconds(self) -> int:
        return _SECONDS[self.period]

    def window(self, now: float) -> tuple[int, int] | None:
        """The start and end of the UTC calendar period. A second or a minute has none: it opens with its first use."""
        if self.period == "month":
            first = datetime.fromtimestamp(int(now), UTC).replace(day=1, hour=0, minute=0, second=0)
            return int(first.timestamp()), int((first + timedelta(days=31)).replace(day=1).timestamp())
        if (length := _SECONDS[self.period]) <= 60:
            return None
        start = int(now) - (int(now) - _FIRST_MONDAY) % length
        return start, start + length

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(cls.parse, serialization=core_schema.to_string_ser_schema())

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        return {"type": "string", "pattern": _PATTERN}


def _whole(rates: tuple[Rate, ...]) -> tuple[Rate, ...]:
    if not all(rate.amount.is_integer() for rate in rates):
        raise ValueError("the amount should be a whole number; for less, choose a longer period")
    return rates


def _rates(value: Any) -> tuple[Rate, ...]:
    return tuple(map(Rate.parse, value if isinstance(value, list | tuple) else [value]))


Rates = Annotated[
    tuple[Rate, ...],
    BeforeValidator(_rates),
    WithJsonSchema({"type": ["string", "array"], "pattern": _PATTERN, "items": {"pattern": _PATTERN}}),
]


class Limits(Spec):
    """Each is one rate or a list, as in [20/second, 100000/day]."""

    calls: Annotated[Rates, AfterValidator(_whole)] = ()
    """Capability calls and model calls, as in 600/minute."""
    tokens: Annotated[Rates, AfterValidator(_whole)] = ()
    """Model tokens, in and out, as in 2000000/day."""
    cost: Rates = ()
    """In the currency of the models' prices, as in 50/month."""

    def rates(self, meters: tuple[Meter, ...]) -> Iterator[tuple[Meter, Rate]]:
        return ((meter, rate) for meter in meters for rate in getattr(self, meter))


class QuotaSpec(Limits):
    """For the tenant as a whole."""

    roles: dict[str, Limits] = Field(default_factory=dict)
    """For everyone in a role, together."""
    per_key: Limits | None = None
    """For each key, and each user of the tenant's OIDC issuer."""

    def check_roles(self, roles: Collection[str], place: Place) -> None:
        for name in self.roles:
            if name not in roles:
                (place / "roles" / name).problem(f"there is no role '{name}'; {suggest(name, roles)}", at_key=True)
