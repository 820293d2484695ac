"""The audit: filters, paging, the state of its chain, and export."""

from typing import Any

from starlette.responses import Response, StreamingResponse

from agent_reach.api.http import seq_in
from agent_reach.console import chain
from agent_reach.console.web import HOME, ROWS, Page, redirect, route
from agent_reach.errors import BadRequest
from agent_reach.store.audit import FILTERS
from agent_reach.store.export import Format, export, parse_time

_FORMATS: dict[Format, str] = {"csv": "text/csv", "json": "application/json"}


def _filters(page: Page) -> dict[str, Any]:
    times = {name: parse_time(page.query(name)) for name in ("since", "until")}
    return times | {name: page.query(name) or None for name in FILTERS}


async def list_audit(page: Page) -> Response:
    store, filters = page.visit.store, _filters(page)
    entries = await store.audit.list(before_seq=seq_in(page.request, "before"), limit=ROWS + 1, **filters)
    return page.render(
        "audit",
        entries=entries[:ROWS],
        older=entries[ROWS - 1].seq if len(entries) > ROWS else None,
        filters={name: page.query(name) for name in filters if page.query(name)},
        chain=await chain.status(store),
    )


async def export_audit(page: Page) -> Response:
    if (form := next((each for each in _FORMATS if each == page.query("format")), None)) is None:
        raise BadRequest(f"format must be one of {', '.join(_FORMATS)}.")
    pieces = export(page.visit.store.audit, form, **_filters(page))
    headers = {"content-disposition": f'attachment; filename="audit.{form}"'}
    return StreamingResponse(pieces, headers=headers, media_type=_FORMATS[form])


async def verify_audit(page: Page) -> Response:
    # A long check goes on, and keeps its verdict, even if the browser or a proxy gives up waiting.
    await page.runtime.tasks.shielded(chain.check(page.visit.store, whole=True))
    return redirect(f"{HOME}/audit")


ROUTES = [
    route("GET", "/audit", list_audit),
    route("GET", "/audit/export", export_audit),
    route("POST", "/audit/verify", verify_audit),
]
