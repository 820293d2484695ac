"""Where a page of records starts, for the API and the console alike."""

from starlette.requests import Request

from agent_reach.errors import BadRequest


def seq_in(request: Request, name: str) -> int | None:
    """The query parameter `name`, if it is given."""
    text = request.query_params.get(name)
    if text and not (text.isdecimal() and len(text) < 19):
        raise BadRequest(f"{name} must be a `seq`, such as the `next` of the page before.")
    return int(text) if text else None
