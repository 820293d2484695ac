"""Several pages of one read, gathered within bounds."""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import urldefrag, urljoin, urlsplit

from agent_reach.capabilities.aside import aside_if_large
from agent_reach.capabilities.http.connection import Channel
from agent_reach.capabilities.http.requests import Draft, RequestTemplate
from agent_reach.capabilities.http.rules import Reader
from agent_reach.capabilities.http.spec import HttpCapabilitySpec, PagingSpec
from agent_reach.capabilities.kind import Build, Invocation
from agent_reach.config.picks import compile_pick
from agent_reach.errors import BackendError
from agent_reach.outbound.messages import Request, Response

_OF_BODY = ("content-type", "content-length")
_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_NEXT = re.compile(r'\brel\s*=\s*(next\b|"([^"]*\s)?next(\s[^"]*)?")', re.IGNORECASE)


def check_paging(spec: HttpCapabilitySpec, paging: PagingSpec, build: Build) -> None:
    place = build.place / "paginate"
    if spec.level != "read":
        place.problem("only a read can be paginated, since each page is a request of its own", at_key=True)
    body = {"query": spec.request.query, "json": spec.request.json_, "form": spec.request.form}[paging.send_in]
    if not isinstance(body, dict):
        (place / "send_in").problem(f"the request has no `{paging.send_in}` mapping to send it in; add one")
    if spec.response.select and "truncated" not in spec.response.select:
        (build.place / "response" / "select").problem(
            'this would hide that the list was cut; keep the flag, as in "{ids: items[].id, truncated: truncated}"'
        )


class Pager:
    def __init__(self, spec: PagingSpec, build: Build, template: RequestTemplate, channel: Channel, reader: Reader):
        self._spec, self._template, self._channel, self._reader = spec, template, channel, reader
        place, site = build.place / "paginate", channel.connection.site
        self._items = compile_pick(spec.items, place / "items")
        self._next = compile_pick(spec.next, place / "next") if spec.next else None
        self._cursor = compile_pick(spec.cursor, place / "cursor") if spec.cursor else None
        self._more = compile_pick(spec.more, place / "more") if spec.more else None
        self._max_bytes = site.resources.settings.max_reply_bytes
        self._anonymous = site.client(build.timeouts, ca=channel.connection.ca)

    async def gather(self, draft: Draft, first: Request, call: Invocation) -> dict[str, Any]:
        spec, request, size = self._spec, first, 0
        items: list[Any] = []
        asked: set[tuple[str, bytes | None]] = set()
        last: list[Any] = []
        while True:
            asked.add((request.url, request.body))
            if _origin(request.url) == _origin(first.url):
                response = await self._channel.send(request, call.attempts)
            else:  # the client still checks it against the grant
                response = await self._anonymous.send(Request("GET", request.url), call.attempts)
            reply = await aside_if_large(len(response.body), self._reader.read, response)
            page = self._page(reply, len(asked))
            if page and page == last:
                return {"items": items, "truncated": True}  # the backend is not moving on
            items += page
            last, size = page, size + len(response.body)
            following = None
            if self._more is None or self._more(reply):
                if spec.cursor or spec.page or spec.offset:
                    following = self._counted(draft, reply, bool(page), len(asked), len(items), call)
                elif link := self._link(request, response, reply):
                    following = Request("GET", link, {k: v for k, v in first.headers.items() if k not in _OF_BODY})
            if following is None:
                cut = len(items) > spec.max_items or bool(self._more and self._more(reply))
                return {"items": items[: spec.max_items], "truncated": cut}
            full = len(asked) == spec.max_pages or len(items) >= spec.max_items or size >= self._max_bytes
            if full or (following.url, following.body) in asked:
                return {"items": items[: spec.max_items], "truncated": True}
            request = following

    def _page(self, reply: Any, number: int) -> list[Any]:
        page = self._items(reply)
        if isinstance(page, list):
            return page
        # Many backends leave an empty list out. A reply that has some other list means that `items` is mistaken.
        if page is None and (number > 1 or not _holds_list(reply)):
            return []
        raise BackendError(f"`{self._spec.items}` is not a list in the reply; correct paginate.items.")

    def _counted(
        self, draft: Draft, reply: Any, had_items: bool, pages: int, count: int, call: Invocation
    ) -> Request | None:
        spec = self._spec
        fields = draft.query if spec.send_in == "query" else draft.body
        if self._cursor:
            name, value = spec.param, self._cursor(reply)
            if not value:
                return None
        elif not had_items:
            return None
        else:
            name, start, step = (spec.page, 1, pages) if spec.page else (str(spec.offset), 0, count)
            try:
                value = int(fields.get(name, start)) + step
            except TypeError, ValueError:
                raise BackendError(f"Cannot count pages on from {name}, which is not a whole number.") from None
        fields = fields | {name: value}
        moved = replace(draft, query=fields) if spec.send_in == "query" else replace(draft, body=fields)
        return self._channel.prepare(self._template.encode(moved), call)

    def _link(self, request: Request, response: Response, reply: Any) -> str | None:
        if self._next:
            link = self._next(reply)
        else:
            link = next((url for url, rest in _LINK.findall(response.header("link") or "") if _NEXT.search(rest)), None)
        try:
            return str(urldefrag(urljoin(request.url, link)).url) if link else None
        except TypeError, ValueError:
            raise BackendError("The link to the next page is not an address.") from None


def _holds_list(reply: Any) -> bool:
    if isinstance(reply, dict):
        return any(map(_holds_list, reply.values()))
    return isinstance(reply, list) and bool(reply)


def _origin(url: str) -> tuple[str, str]:
    """By its spelling, so that no difference between two parsers can make another host look like ours."""
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
