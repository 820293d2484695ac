"""API keys: how they look, and making, listing and revoking them."""

import hmac
import re
import secrets
import time
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StrictBool, ValidationError

from agent_reach.access.caller import CONTROL, Caller, is_user_id, key_digest
from agent_reach.access.denials import log_denial
from agent_reach.access.rates import Limits
from agent_reach.config.problems import suggest
from agent_reach.config.spec import Seconds, Spec
from agent_reach.errors import Forbidden, InvalidArguments, NotFound
from agent_reach.ids import new_id
from agent_reach.store.export import timestamp
from agent_reach.store.records import Entry, KeyRow
from agent_reach.store.tenant import TenantStore

PREFIX = "reach_"
ID_PREFIX = "key_"
SEAL = "api-key-seal"
"""The purpose of the secret that seals keys."""
USER_ID_RULE = "a user id is 1 to 256 characters, with no control character and no space at either end"

_KEY = re.compile(rf"{PREFIX}([0-9a-f]{{48}})([0-9a-f]{{16}})")
_KEY_ID = re.compile(rf"{ID_PREFIX}[0-9a-f]{{32}}")


def _seal(body: str, secret: bytes) -> str:
    return hmac.digest(secret, body.encode(), "sha256")[:8].hex()


def is_sealed(credential: str, secret: bytes) -> bool:
    """Whether this installation made it, which turns invented keys away without a look in the store."""
    match = _KEY.fullmatch(credential)
    return match is not None and hmac.compare_digest(match[2], _seal(match[1], secret))


def status(row: KeyRow) -> str:
    if row.revoked_at is not None:
        return "revoked"
    return "expired" if row.expires_at is not None and row.expires_at <= time.time() else "active"


def describe(row: KeyRow) -> dict[str, Any]:
    """What an admin may see of a key."""
    shown = {name: value for name, value in asdict(row).items() if name not in ("digest", "tenant_id")}
    times = {name: timestamp(value) for name, value in shown.items() if name.endswith("_at") and value}
    return shown | times | {"status": status(row)}


def _user_id(text: str) -> str:
    if not is_user_id(text):
        raise ValueError(USER_ID_RULE)
    return text


def _label(text: str) -> str:
    if CONTROL.search(text):
        raise ValueError("a label is one line of text")
    return text


class NewKey(Spec):
    user_id: Annotated[str, AfterValidator(_user_id)]
    role: str
    approver: StrictBool = False
    """A person's key, which can approve, administer and sign in to the console."""
    service: StrictBool = False
    """An application's key, which acts for its end users."""
    label: Annotated[str, Field(max_length=200), AfterValidator(_label)] = ""
    expires_in: Annotated[Seconds, Field(gt=0)] | None = None
    """Seconds, or a duration such as 12h or 90d."""
    quotas: Limits | None = None


def _checked(fields: Any) -> NewKey:
    try:
        return NewKey.model_validate(fields)
    except ValidationError as error:
        found = [
            f"{'.'.join(map(str, each['loc']))[:100] or 'the request'}: {each['msg'].removeprefix('Value error, ')}"
            for each in error.errors()[:10]
        ]
        raise InvalidArguments(f"No key was made. {'; '.join(found)}.") from None


def _entry(event: str, row: KeyRow, by: Caller, trace_id: str | None) -> Entry:
    detail = {name: getattr(row, name) for name in ("key_id", "user_id", "role", "approver", "service", "label")}
    detail |= {"expires_at": row.expires_at, "quotas": row.quotas}
    return Entry("key", event, "ok", trace_id or new_id(), by.user_id, by.role, by.key_id, detail=detail)


async def create_key(
    store: TenantStore,
    *,
    user_id: str,
    role: str,
    by: Caller,
    approver: bool = False,
    service: bool = False,
    label: str = "",
    expires_in: float | str | None = None,
    quotas: Mapping[str, Any] | None = None,
    trace_id: str | None = None,
) -> tuple[str, KeyRow]:
    """Returns the key, which cannot be had again. For those who are trusted; a door calls `issue_key`."""
    fields = {"user_id": user_id, "role": role, "approver": approver, "service": service, "label": label}
    return await _create(store, _checked(fields | {"expires_in": expires_in, "quotas": quotas}), by, trace_id)


async def issue_key(
    store: TenantStore, fields: Any, *, roles: Collection[str], by: Caller, trace_id: str | None = None
) -> tuple[str, KeyRow]:
    """An admin asks for a key. `fields` are those of `NewKey`, unchecked, and `roles` are the tenant's."""
    await _require_admin(store, by, "create", trace_id)
    wanted = _checked(fields)
    if wanted.role not in roles:
        raise InvalidArguments(
            f"No key was made. There is no role '{wanted.role[:100]}'; {suggest(wanted.role, roles)}"
        )
    return await _create(store, wanted, by, trace_id)


async def _create(store: TenantStore, wanted: NewKey, by: Caller, trace_id: str | None) -> tuple[str, KeyRow]:
    body = secrets.token_hex(24)
    key = f"{PREFIX}{body}{_seal(body, store.derive_key(SEAL))}"
    row = KeyRow(
        new_id(ID_PREFIX),
        store.name,
        key_digest(key),
        wanted.user_id,
        wanted.role,
        wanted.approver,
        wanted.service,
        wanted.label,
        quotas=(wanted.quotas.model_dump(mode="json", exclude_defaults=True) if wanted.quotas else None) or None,
        expires_at=None if wanted.expires_in is None else time.time() + wanted.expires_in,
    )
    await store.keys.add(row, _entry("created", row, by, trace_id))
    return key, row


async def list_keys(store: TenantStore, by: Caller, trace_id: str | None = None) -> list[KeyRow]:
    await _require_admin(store, by, "list", trace_id)
    return await store.keys.list()


async def revoke_key(store: TenantStore, key_id: str, by: Caller, trace_id: str | None = None) -> KeyRow:
    """Revoking a key twice changes nothing."""
    await _require_admin(store, by, "revoke", trace_id)
    row = await store.keys.get(key_id) if _KEY_ID.fullmatch(key_id) else None
    if row is None:
        # What was given is not repeated, since it may be the key itself.
        raise NotFound(f"There is no such key. Give its id, which starts with {ID_PREFIX} and is in the list of keys.")
    if row.revoked_at is None:
        await store.keys.revoke(key_id, _entry("revoked", row, by, trace_id))
    return await store.keys.get(key_id) or row


async def _require_admin(store: TenantStore, by: Caller, action: str, trace_id: str | None) -> None:
    if not by.administers:
        why = "Keys are managed by an admin with a person's key: reach keys create --role admin --approver."
        who = (trace_id := trace_id or new_id(), by.user_id, by.role, by.key_id)
        entry = Entry("security", f"keys.{action}", "denied", *who, error_type=Forbidden.type)
        log_denial(entry.name, why, by, trace_id)
        await store.record(entry)
        raise Forbidden(why)
