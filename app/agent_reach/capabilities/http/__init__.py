"""The `http` kind. `connection` and `replies` also serve the other kinds that speak HTTP."""

from typing import Any

from agent_reach.capabilities.aside import aside_if_large
from agent_reach.capabilities.http.connection import Connection
from agent_reach.capabilities.http.paging import Pager, check_paging
from agent_reach.capabilities.http.requests import Draft, RequestTemplate
from agent_reach.capabilities.http.rules import Reader
from agent_reach.capabilities.http.spec import HttpCapabilitySpec, HttpSpec
from agent_reach.capabilities.kind import Adapter, Build, Invocation, Kind
from agent_reach.config.document import Place
from agent_reach.config.operations import ABSENT
from agent_reach.outbound.messages import Request
from agent_reach.outbound.site import Site

Prepared = tuple[Draft, Request]


class Http(Kind[HttpSpec, HttpCapabilitySpec]):
    connection_spec = HttpSpec
    capability_spec = HttpCapabilitySpec

    def __init__(self, connection: HttpSpec, site: Site, place: Place) -> None:
        super().__init__(connection, site, place)
        if any(sign in connection.base_url for sign in "{?#"):
            (place / "base_url").problem("base_url is a fixed address; put templates and parameters under `request`")
        else:
            site.check_url(connection.base_url, place / "base_url")
        self.link = Connection(connection, site, place)

    def adapter(self, spec: HttpCapabilitySpec, build: Build) -> HttpAdapter:
        return HttpAdapter(self, spec, build)


class HttpAdapter(Adapter[Prepared]):
    def __init__(self, kind: Http, spec: HttpCapabilitySpec, build: Build) -> None:
        service, site, place = kind.connection, kind.site, build.place
        self.repeatable = kind.link.repeatable
        self._channel = kind.link.channel(build, spec.level, spec.request.headers)
        self._template = RequestTemplate(service.base_url, spec.request, build.scope, site, place / "request")
        self._reader = Reader(service.response, kind.place / "response", spec, place / "response", site)
        self._pager = None
        if spec.paginate:
            check_paging(spec, spec.paginate, build)
            self._pager = Pager(spec.paginate, build, self._template, self._channel, self._reader)

    def prepare(self, call: Invocation) -> Prepared:
        draft = self._template.draft(call.values)
        return draft, self._channel.prepare(self._template.encode(draft), call)

    def describe(self, prepared: Prepared) -> dict[str, Any]:
        (draft, request), body = prepared, self._template.body
        return self._channel.describe(request, **({body.name: draft.body} if body and draft.body is not ABSENT else {}))

    async def send(self, prepared: Prepared, call: Invocation) -> Any:
        if self._pager:
            return await self._pager.gather(*prepared, call)
        response = await self._channel.send(prepared[1], call.attempts)
        return await aside_if_large(len(response.body), self._reader.read, response)
