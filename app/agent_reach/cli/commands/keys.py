"""`reach keys`. Listing and revoking need no working config, so that a broken file never holds a revocation back."""

import getpass
import os
import sys
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from agent_reach.access.caller import key_digest
from agent_reach.cli.common import ConfigOption, TenantOption, choose_tenant, print_json, run, settings
from agent_reach.cli.records import print_table
from agent_reach.errors import NotFound

if TYPE_CHECKING:
    from agent_reach.access.caller import Caller
    from agent_reach.store.database import Store
    from agent_reach.store.records import KeyRow

T = TypeVar("T")


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True, rich_markup_mode=None)
    for name, command in (("create", create), ("list", show), ("revoke", revoke)):
        group.command(name)(command)
    app.add_typer(group, name="keys")


def create(
    user: Annotated[str, typer.Option(help="Whom the key acts as.")],
    role: Annotated[str, typer.Option(help="reader, writer, admin, or one of the tenant's own.")],
    tenant: TenantOption = None,
    approver: Annotated[bool, typer.Option("--approver", help="A person's key: approves and administers.")] = False,
    service: Annotated[bool, typer.Option("--service", help="An application's key: acts for its end users.")] = False,
    label: Annotated[str, typer.Option(help="What the key is for.")] = "",
    expires: Annotated[str | None, typer.Option(help="How long it lasts, as in 12h or 90d.")] = None,
    calls: Annotated[list[str] | None, typer.Option(help="A quota, as in 60/minute.")] = None,
    tokens: Annotated[list[str] | None, typer.Option(help="A quota, as in 100000/day.")] = None,
    cost: Annotated[list[str] | None, typer.Option(help="A quota, as in 5/month.")] = None,
    config: ConfigOption = None,
) -> None:
    """Make a key and print it, this once."""
    from agent_reach.access.keys import issue_key
    from agent_reach.runtime.loading import load_catalog

    catalog = load_catalog(settings(config), secrets=False)  # making a key takes no backend's secret
    if tenant is None or tenant not in catalog.tenants or role not in catalog.tenants[tenant].roles:
        catalog.checked()  # a broken file may be why
    name = choose_tenant(tenant, catalog.tenants)
    fields = {"user_id": user, "role": role, "approver": approver, "service": service, "label": label}
    fields |= {"expires_in": expires, "quotas": {"calls": calls, "tokens": tokens, "cost": cost}}
    roles = catalog.tenants[name].roles
    key, row = _with_store(config, lambda store: issue_key(store.tenant(name), fields, roles=roles, by=_operator(name)))
    print(key)
    print(f"Made {row.key_id} ({_kind(row)}) for {user}, {role} in {name}. It is not shown again.", file=sys.stderr)


def show(
    tenant: TenantOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    config: ConfigOption = None,
) -> None:
    """List a tenant's keys, newest first."""
    from agent_reach.access import keys
    from agent_reach.runtime.loading import load_catalog

    async def read(store: "Store") -> "list[KeyRow]":
        known = set(await store.system.tenants())
        if tenant not in known:
            known.update(load_catalog(settings(config), secrets=False).tenants)
        name = choose_tenant(tenant, sorted(known))
        return await keys.list_keys(store.tenant(name), _operator(name))

    rows = _with_store(config, read)
    if as_json:
        print_json([keys.describe(row) for row in rows])
    elif not rows:
        print("There are no keys. Make one with `reach keys create`.", file=sys.stderr)
    else:
        lines = []
        for row in rows:
            times = _when(row.expires_at), _when(row.last_used_at)
            lines.append((row.key_id, row.user_id, row.role, _kind(row), keys.status(row), *times, row.label))
        print_table(("ID", "USER", "ROLE", "KIND", "STATUS", "EXPIRES (UTC)", "LAST USED", "LABEL"), lines)


def revoke(
    key: Annotated[str, typer.Argument(help="The key's id, or the key itself.")],
    tenant: Annotated[str | None, typer.Option("--tenant", "-t", help="Look in this tenant only.")] = None,
    config: ConfigOption = None,
) -> None:
    """Revoke a key. Every replica refuses it within seconds."""
    from agent_reach.access import keys

    async def work(store: "Store") -> "KeyRow":
        known = await store.system.tenants()
        found = await store.system.find_key(key_digest(key))
        key_id = found.key_id if found else key
        for name in [choose_tenant(tenant, known)] if tenant else known:
            if await store.tenant(name).keys.get(key_id):
                return await keys.revoke_key(store.tenant(name), key_id, _operator(name))
        raise NotFound("There is no such key. `reach keys list` shows the ids.")

    row = _with_store(config, work)
    print(f"Revoked {row.key_id}, the key of {row.user_id} in {row.tenant_id}.")


def _with_store(config: str | None, work: Callable[["Store"], Awaitable[T]]) -> T:
    from agent_reach.store.database import Store

    async def opened() -> T:
        async with await Store.open(settings(config)) as store:
            return await work(store)

    return run(opened())


def _operator(tenant: str) -> "Caller":
    from agent_reach.access.caller import LOCAL, Caller

    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # as in a container that runs under a bare uid
        name = f"uid-{os.getuid()}"
    return Caller(tenant, name, "admin", LOCAL, approver=True)


def _kind(row: "KeyRow") -> str:
    if row.service:
        return "service+approver" if row.approver else "service"
    return "person" if row.approver else "agent"


def _when(seconds: float | None) -> str:
    return "never" if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"
