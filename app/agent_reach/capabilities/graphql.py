"""The `graphql` kind. The document is fixed at load time, and arguments travel only as variables."""

import re
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from agent_reach.capabilities.aside import aside_if_large
from agent_reach.capabilities.http.connection import Channel, Connection, ConnectionSpec
from agent_reach.capabilities.http.replies import check_status, error_body, json_body, refusal
from agent_reach.capabilities.kind import Adapter, Build, Invocation, Kind
from agent_reach.capabilities.spec import CapabilitySpec
from agent_reach.config.document import Place
from agent_reach.config.expressions import Evaluate
from agent_reach.config.problems import suggest
from agent_reach.config.spec import Spec
from agent_reach.config.templates import compile_value
from agent_reach.errors import BackendError
from agent_reach.jsonio import dumps, loads
from agent_reach.outbound.messages import Request, Response
from agent_reach.outbound.site import Site

_TOKEN = re.compile(
    r'#[^\n\r]*|"""(?:\\"""|.)*?(?:"""|\Z)|"(?:[^"\\\n\r]|\\.)*+"?|\$\s*\w+|\w+|[^\s,\ufeff]', re.DOTALL
)
_HEADERS = {"content-type": "application/json", "accept": "application/graphql-response+json, application/json"}


class GraphqlConnection(ConnectionSpec):
    url: str
    """The endpoint."""


class GraphqlRequest(Spec):
    query: str
    """One query or mutation with any fragments, or the name of a `.graphql` file beside this one."""
    variables: dict[str, Any] = Field(default_factory=dict)
    """Values may be templates. A variable that is not listed takes the argument of the same name."""


class GraphqlCapability(CapabilitySpec):
    request: GraphqlRequest


@dataclass
class _Operation:
    keyword: str
    variables: dict[str, bool] = field(default_factory=dict)
    """Whether each must be given."""


def _operations(document: str) -> list[_Operation]:
    found: list[_Operation] = []
    depth, between, variable = 0, True, ""
    for token in _TOKEN.findall(document):
        if token[0] in '#"':
            continue
        if between:
            found.append(_Operation("query" if token == "{" else token))
        if depth == 1 and token[0] == "$":
            variable = token[1:].strip()
            found[-1].variables[variable] = False
        elif depth == 1 and variable and token in "!=":
            found[-1].variables[variable] = token == "!"
        depth += (token in "{([") - (token in "})]")
        between = depth == 0 and token == "}"
        variable = variable if depth else ""
    return [operation for operation in found if operation.keyword != "fragment"]


class Graphql(Kind[GraphqlConnection, GraphqlCapability]):
    connection_spec = GraphqlConnection
    capability_spec = GraphqlCapability

    def __init__(self, connection: GraphqlConnection, site: Site, place: Place) -> None:
        super().__init__(connection, site, place)
        site.check_url(connection.url, place / "url")
        self._connection = Connection(connection, site, place)

    def adapter(self, spec: GraphqlCapability, build: Build) -> GraphqlAdapter | None:
        place, document = build.place / "request", spec.request.query
        if document.endswith(".graphql"):
            if (content := self.site.read(document, place / "query")) is None:
                return None
            document = content.decode("utf-8-sig", "replace")
        operations = _operations(document)
        if "{{" in document:
            (place / "query").problem("a query is not a template; declare a variable, as in query($id: ID!) { ... }")
        if len(operations) != 1 or operations[0].keyword not in ("query", "mutation"):
            (place / "query").problem("write exactly one query or mutation, with any fragments that it needs")
            return None
        if operations[0].keyword == "mutation" and spec.level == "read":
            (build.place / "level").problem("a mutation is not a read; set `level: write` or `level: destructive`")
        declared, variables = operations[0].variables, dict(spec.request.variables)
        for name in variables.keys() - declared.keys():
            message = f"the query declares no ${name}; {suggest(name, declared)}"
            (place / "variables" / name).problem(message, at_key=True)
        for name in (name for name in declared if name not in spec.request.variables):
            if name in build.schema.get("properties", {}):
                variables[name] = f"{{{{ {name} }}}}"
            elif declared[name]:
                (place / "query").problem(f"${name} has no value; add the argument '{name}', or set it in `variables`")
        channel = self._connection.channel(build, spec.level)
        evaluate = compile_value(variables, build.scope, place / "variables")
        return GraphqlAdapter(self.connection.url, document, evaluate, spec.level != "read", channel)


@dataclass
class GraphqlAdapter(Adapter[Request]):
    url: str
    document: str
    variables: Evaluate
    writes: bool
    channel: Channel

    def __post_init__(self) -> None:
        self.repeatable = self.channel.repeatable

    def prepare(self, call: Invocation) -> Request:
        body = dumps({"query": self.document, "variables": self.variables(call.values)})
        return self.channel.prepare(Request("POST", self.url, dict(_HEADERS), body), call)

    def describe(self, prepared: Request) -> dict[str, Any]:
        return self.channel.describe(prepared, json=loads(prepared.body or b"null"))

    async def send(self, prepared: Request, call: Invocation) -> Any:
        response = await self.channel.send(prepared, call.attempts)
        return await aside_if_large(len(response.body), self._result, response)

    def _result(self, response: Response) -> Any:
        masker = self.channel.masker
        reply = json_body(response) if 200 <= response.status < 300 else error_body(response)
        if not (isinstance(reply, dict) and reply.get("errors")):
            check_status(response, masker)
            if not isinstance(reply, dict) or "data" not in reply:
                raise BackendError("The reply has neither `data` nor `errors`, so it is not GraphQL.")
            return reply["data"]
        listed = reply["errors"] if isinstance(reply["errors"], list) else [reply["errors"]]
        errors = [each if isinstance(each, dict) else {"message": each} for each in listed[:20]]
        extensions = errors[0].get("extensions")
        code = extensions.get("code") if isinstance(extensions, dict) else None
        error = refusal(response, None, masker, "; ".join(str(each.get("message")) for each in errors), code)
        data = reply.get("data")
        if self.writes and isinstance(data, dict) and any(value is not None for value in data.values()):
            raise BackendError(f"The mutation ran, but not all of it succeeded: {error}", details=error.details)
        raise error
