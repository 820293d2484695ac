"""`reach keys`. Listing and revoking need no working config, so that a broken file never holds a revocation back."""

import getpass
import os
import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from agent_reach.access.caller import key_digest
from agent_reach.cli.common import ConfigOption, TenantOption, choose_tenant, settings
from agent_reach.cli.output import print_json, print_table
from agent_reach.cli.records import with_records, with_store
from agent_reach.errors import BadRequest, NotFound

if TYPE_CHECKING:
    from agent_reach.access.caller import Caller
    from agent_reach.store.database import Store
    from agent_reach.store.records import KeyRow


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

    if expires and expires[-1].isdigit():  # it would be read as seconds
        raise BadRequest(f"Give --expires a unit, as in {expires}d or {expires}h.")
    given = settings(config)
    catalog = load_catalog(given, secrets=False)  # making a key takes no backend's secret
    if tenant is None or tenant not in catalog.tenants or role not in catalog.tenants[tenant].roles:
        catalog.checked()  # a broken file may be why
    name = choose_tenant(tenant, catalog.tenants)
    fields = {"user_id": user, "role": role, "approver": approver, "service": service, "label": label}
    fields |= {"expires_in": expires, "quotas": {"calls": calls, "tokens": tokens, "cost": cost}}
    roles, by = catalog.tenants[name].roles, _operator(name)
    key, row = with_store(given, lambda store: issue_key(store.tenant(name), fields, roles=roles, by=by), create=True)
    print(key)
    print(f"Made {row.key_id} ({_kind(row)}) for {user}, {role} in {name}. It is not shown again.", file=sys.stderr)


def show(
    tenant: TenantOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    config: ConfigOption = None,
) -> None:
    """List a tenant's keys, newest first."""
    from agent_reach.access import keys

    rows = with_records(config, tenant, lambda store: keys.list_keys(store, _operator(store.name)))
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

    async def work(store: Store) -> KeyRow:
        known = await store.system.tenants()
        found = await store.system.find_key(key_digest(key))
        key_id = found.key_id if found else key
        for name in [choose_tenant(tenant, known)] if tenant else known:
            if await store.tenant(name).keys.get(key_id):
                return await keys.revoke_key(store.tenant(name), key_id, _operator(name))
        raise NotFound("There is no such key. `reach keys list` shows the ids.")

    row = with_store(settings(config), work)
    print(f"Revoked {row.key_id}, the key of {row.user_id} in {row.tenant_id}.")


def _operator(tenant: str) -> Caller:
    from agent_reach.access.caller import LOCAL, Caller

    try:
        name = getpass.getuser()
    except OSError:  # as in a container that runs under a bare uid
        name = f"uid-{os.getuid()}"
    return Caller(tenant, name, "admin", LOCAL, approver=True)


def _kind(row: KeyRow) -> str:
    if row.service:
        return "service+approver" if row.approver else "service"
    return "person" if row.approver else "agent"


def _when(seconds: float | None) -> str:
    return "never" if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"
