"""The `sql` kind: one statement with named parameters, on Postgres, MySQL, MariaDB or SQLite."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from agent_reach.capabilities.attempts import noted
from agent_reach.capabilities.kind import Adapter, Build, Invocation, Kind
from agent_reach.capabilities.spec import CapabilitySpec
from agent_reach.capabilities.sql.address import read_address
from agent_reach.capabilities.sql.database import Database
from agent_reach.capabilities.sql.driver import Query
from agent_reach.capabilities.sql.statement import read_statement
from agent_reach.config.document import Place
from agent_reach.config.expressions import Evaluate
from agent_reach.config.operations import ABSENT
from agent_reach.config.spec import Spec
from agent_reach.config.templates import compile_value
from agent_reach.jsonio import dumps
from agent_reach.outbound.resources import Shared
from agent_reach.outbound.site import Site


class SqlConnection(Spec):
    url: str
    """A `postgresql://`, `mysql://` or `mariadb://` URL, or in an operator's file `sqlite:///path`."""
    ca: str | None = None
    """The authority that signed the server's certificate: a PEM file beside this one, or PEM text from a variable."""
    pool: Annotated[int, Field(ge=1, le=100)] = 10
    """Connections open at once, in each process."""


class SqlRequest(Spec):
    statement: str
    """One statement. `:name` binds the argument or parameter of that name."""
    parameters: dict[str, Any] = Field(default_factory=dict)
    """Further values to bind, worked out from the arguments, `caller` and `context`."""
    max_rows: PositiveInt = 1000
    """Rows past this are left out, and the result says `truncated: true`."""


class SqlCapability(CapabilitySpec):
    request: SqlRequest


class Sql(Kind[SqlConnection, SqlCapability]):
    connection_spec = SqlConnection
    capability_spec = SqlCapability

    def __init__(self, connection: SqlConnection, site: Site, place: Place) -> None:
        super().__init__(connection, site, place)
        self._address = read_address(connection.url, connection.ca, site, place)

    def adapter(self, spec: SqlCapability, build: Build) -> SqlAdapter:
        address, request, place = self._address, spec.request, build.place / "request"
        derived = {
            name: compile_value(value, build.scope, place / "parameters" / name)
            for name, value in request.parameters.items()
        }
        bindable = build.schema.get("properties", {}) | {name: {} for name in derived}
        statement = read_statement(request.statement, address.dialect, bindable, place / "statement")
        if spec.level == "read" and statement.changes_schema:
            (place / "statement").problem(f"`{statement.verb}` changes the database; set `level: destructive`")
        config = (address, self.connection.pool, build.timeouts.connect, self.site.resources.settings.max_reply_bytes)
        database = self.site.share(("sql", *config), lambda: Database(*config), Database.close)
        query = Query(statement, spec.level == "read", request.max_rows, build.timeouts.read)
        return SqlAdapter(str(address), request.statement, query, derived, database)


@dataclass
class SqlAdapter(Adapter[dict[str, Any]]):
    target: str
    source: str
    query: Query
    derived: dict[str, Evaluate]
    database: Shared[Database]

    def prepare(self, call: Invocation) -> dict[str, Any]:
        values = call.arguments | {name: evaluate(call.values) for name, evaluate in self.derived.items()}
        return {name: None if (value := values.get(name)) is ABSENT else value for name in self.query.statement.names}

    def describe(self, prepared: dict[str, Any]) -> dict[str, Any]:
        return {"database": self.target, "statement": self.source, "parameters": prepared}

    async def send(self, prepared: dict[str, Any], call: Invocation) -> Any:
        with noted(call, "SQL", self.target, {"statement": self.source, "parameters": prepared}) as attempt:
            result = await self.database.get().run(self.query, prepared, call)
            attempt.reply = dumps(result)
            return result
