"""A tenant's audit, a page at a time."""

from starlette.requests import Request
from starlette.responses import Response

from agent_reach.access.denials import log_denial
from agent_reach.api.http import json_response, page_size, route, seq_in
from agent_reach.errors import BadRequest, Forbidden
from agent_reach.store.audit import FILTERS
from agent_reach.store.export import entry_json, parse_time
from agent_reach.visit import Visit

_PARAMETERS = (*FILTERS, "since", "until", "before", "limit")


def _denied(visit: Visit, why: str) -> Forbidden:
    log_denial("audit", why, visit.caller, visit.trace_id)
    return Forbidden(why)


async def list_audit(request: Request, visit: Visit) -> Response:
    caller, query = visit.caller, request.query_params
    if caller.roles != ("admin",):
        raise _denied(visit, "Only an admin can read the audit.")
    # A misspelt filter would otherwise pass for one that matched.
    if unknown := query.keys() - _PARAMETERS:
        raise BadRequest(f"There is no parameter {min(unknown)[:50]!r}. Use {', '.join(_PARAMETERS)}.")
    filters = {name: query.get(name) or None for name in FILTERS}
    if not caller.administers:
        if filters["user_id"] not in (None, caller.user_id):
            raise _denied(visit, "An agent's key reads only its own user's entries. Use a person's key (--approver).")
        filters["user_id"] = caller.user_id
    limit = page_size(request)
    entries = await visit.store.audit.list(
        since=parse_time(query.get("since")),
        until=parse_time(query.get("until")),
        before_seq=seq_in(request, "before"),
        after_seq=None,
        limit=limit + 1,
        **filters,
    )
    following = entries[limit - 1].seq if len(entries) > limit else None
    return json_response({"data": [entry_json(entry) for entry in entries[:limit]], "next": following})


ROUTES = [route("GET", "/v1/audit", list_audit)]
