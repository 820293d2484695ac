"""What a kind of backend implements. It registers under its YAML key in the `agent_reach.kinds` entry points.

The call path does everything else: arguments, policy, approval, gates, the total timeout, retries, the breaker,
`response.select`, `output`, masking and records.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from agent_reach.access.caller import Caller
from agent_reach.capabilities.spec import CapabilitySpec
from agent_reach.config.document import Place
from agent_reach.config.expressions import Scope, Values
from agent_reach.config.spec import Spec
from agent_reach.outbound.messages import Attempt
from agent_reach.outbound.retry import Timeouts
from agent_reach.outbound.site import Site
from agent_reach.plugins import Registry


@dataclass(slots=True)
class Invocation:
    call_id: str
    """Also the idempotency key that a write carries to the backend."""
    trace_id: str
    caller: Caller
    context: dict[str, Any]
    arguments: dict[str, Any]
    """Bound and validated, hidden ones included. An optional one that was left out has no key."""
    values: Values
    """What templates see: the arguments, `caller` and `context`."""
    attempts: list[Attempt] = field(default_factory=list)
    """Hand this to `Client.send`, or append to it, so that each exchange is in the trace."""
    in_doubt: bool = True
    """An adapter that is cut off by the total timeout may clear this, if it knows that nothing was done."""


@dataclass(frozen=True, slots=True)
class Build:
    """What is known of one capability when its adapter is compiled."""

    name: str
    schema: dict[str, Any]
    """JSON Schema of all its arguments, hidden ones included."""
    scope: Scope
    timeouts: Timeouts
    place: Place


class Adapter[PreparedT](ABC):
    repeatable = False
    """The backend is declared to honour idempotency keys, so a write may be sent again."""

    @abstractmethod
    def prepare(self, call: Invocation) -> PreparedT:
        """Build the request, touching nothing. Raises InvalidArguments."""

    @abstractmethod
    def describe(self, prepared: PreparedT) -> dict[str, Any]:
        """The exact request as JSON data with credentials masked, for dry runs, approvers and `reach test`."""

    @abstractmethod
    async def send(self, prepared: PreparedT, call: Invocation) -> Any:
        """Make one attempt, and return the reply as JSON data.

        Raise BusinessError when the backend said no and did nothing (`details` is a dict, which `retry.when` and
        the caller see), TransientError when another try may work, and BackendError for anything else.
        """


class Kind[ConnectionT: Spec, SpecT: CapabilitySpec](ABC):
    """One instance for each service file. It is built at load time, perhaps in a thread, and connects to nothing.

    Problems are noted with `place.problem` and never raised, so that one run reports them all.
    """

    connection_spec: ClassVar[type[Spec]]
    capability_spec: ClassVar[type[CapabilitySpec]]

    def __init__(self, connection: ConnectionT, site: Site, place: Place) -> None:
        self.connection, self.site, self.place = connection, site, place

    def schemas(self, spec: SpecT, place: Place) -> tuple[dict[str, Any] | None, dict[str, Any] | None]:
        """The input and output schemas, for a kind that takes them from somewhere other than the YAML."""
        return None, None

    @abstractmethod
    def adapter(self, spec: SpecT, build: Build) -> Adapter[Any] | None:
        """None only after noting a problem."""


KINDS: Registry[type[Kind[Any, Any]]] = Registry("agent_reach.kinds")
