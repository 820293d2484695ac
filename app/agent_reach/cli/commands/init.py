"""`reach init`."""

from pathlib import Path
from typing import Annotated

import typer

from agent_reach.errors import BadRequest, Conflict

_FILES = {
    "tenants/TENANT.yaml": """\
# What the operator grants to this tenant. Whatever is not granted is refused.
hosts: ["127.0.0.1"]
env: [PREFIX_*]
models: ["*"]
""",
    "capabilities/TENANT/order.yaml": """\
# Each capability here is a tool named order__NAME.
http:
  base_url: ${PREFIX_ORDERS_URL:-http://127.0.0.1:8081}
  # auth: {bearer: "${PREFIX_ORDERS_TOKEN}"}

capabilities:
  get:
    description: Look up one order. Use when the user asks where an order is or what it holds.
    level: read
    input:
      order_id: {type: string, description: The order number}
    request: {method: GET, path: "/orders/{{ order_id }}"}
    tests:
      - arguments: {order_id: "7"}
        reply: {json: {id: "7", status: paid}}
        result: {id: "7", status: paid}

  refund:
    description: Refund part or all of an order. Use only after the user has asked for a refund.
    level: write
    input:
      order_id: {type: string, description: The order number}
      amount: {type: number, exclusiveMinimum: 0, description: How much to pay back}
    approval: {when: "amount > 100", by: [admin]}
    request: {method: POST, path: "/orders/{{ order_id }}/refunds", json: {amount: "{{ amount }}"}}
""",
    "providers/anthropic.yaml": """\
preset: anthropic
api_key: ${ANTHROPIC_API_KEY}
optional: true
models:
  sonnet: {id: claude-sonnet-4-5}
""",
    "providers/openai.yaml": """\
preset: openai
api_key: ${OPENAI_API_KEY}
optional: true  # off, and no error, until the key is set
models:
  chat: {id: gpt-4.1-mini}
""",
    "agents/TENANT/support.yaml": """\
# Served as the model agent/support.
model: chat
instructions: You help {{ caller.user_id }} with orders.
capabilities: ["order__*"]
""",
}
_IGNORED = (".env", ".reach/")
_NEXT = """
Next{cd}:
  reach validate
  reach call order__get order_id=7 --dry-run
  reach keys create --tenant {tenant} --user ana --role reader            # for an agent
  reach keys create --tenant {tenant} --user bo --role admin --approver   # for the console
  reach serve
Secrets go in .env, and `reach schema --out .schemas` lets your editor complete the YAML."""


def register(app: typer.Typer) -> None:
    app.command()(init)


def init(
    folder: Annotated[Path, typer.Argument(help="It is made if need be.")] = Path(),
    tenant: Annotated[str, typer.Option(help="The first tenant's name.")] = "acme",
) -> None:
    """Write a small config folder to start from. No file is overwritten."""
    from agent_reach.catalog.layout import TENANT_NAME

    if not TENANT_NAME.fullmatch(tenant) or tenant[0].isdigit():
        raise BadRequest("A tenant's name is a letter, then at most 39 of a-z 0-9 _ -.")
    prefix = tenant.upper().replace("-", "_")
    if f"{prefix}_".startswith("REACH_"):  # the platform's own settings, which cannot be granted
        prefix = f"TENANT_{prefix}"
    files = {folder / name.replace("TENANT", tenant): text.replace("PREFIX", prefix) for name, text in _FILES.items()}
    if taken := [str(path) for path in files if path.exists()]:
        raise Conflict(f"Nothing was written, because these are there already: {', '.join(taken)}")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        print(f"Wrote {path}")
    with (folder / ".gitignore").open("a+", encoding="utf-8", errors="replace") as ignore:
        ignore.seek(0)
        listed = ignore.read().splitlines()
        ignore.write("\n" * bool(listed) + "".join(f"{name}\n" for name in _IGNORED if name not in listed))
    print(_NEXT.format(tenant=tenant, cd="" if folder == Path() else f", in {folder}"))
