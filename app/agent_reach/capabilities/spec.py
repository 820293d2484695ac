"""The keys that every service file has, whatever its kind."""

from typing import Annotated, Any

from pydantic import Field, PositiveInt

from agent_reach.access.policy import Level as Level
from agent_reach.capabilities.examples import ExampleSpec
from agent_reach.config.spec import Names, Seconds, Spec, TemplateText, left_out
from agent_reach.outbound.breaker import BreakerSpec
from agent_reach.outbound.retry import Retry, Timeouts


class BackendRetry(Retry):
    when: TemplateText | None = None
    """A condition on `error` (its `message` and details) under which a business error is retried too."""


class ResponseSpec(Spec):
    select: str | None = None
    """JMESPath that picks the result from the reply. The model sees nothing else."""


class ApprovalSpec(Spec):
    when: TemplateText | None = None
    """A condition on the arguments and `caller`. Without one, every call is parked."""
    by: Annotated[Names, Field(min_length=1)] = ("self",)
    """Who confirms: `self` is the user, and a role means another person who has it."""


class UndoSpec(Spec):
    call: str
    """The capability that reverses this one."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """Its arguments, from this call's own and from `result`, the reply before `select`."""


class ServiceWide(Spec):
    """Set for a whole service, and again for any capability that differs."""

    timeouts: Timeouts = left_out(Timeouts)
    retry: BackendRetry = left_out(BackendRetry)
    breaker: BreakerSpec = left_out(BreakerSpec)
    concurrency: PositiveInt = 50
    """Calls to one capability in flight at once."""
    input: dict[str, Any] = Field(default_factory=dict)
    """JSON Schema for each argument; `string` is short for `{type: string}`."""


class CapabilitySpec(ServiceWide):
    """A kind subclasses this to add its `request`."""

    description: str
    """What it does and when to use it. Models choose tools by this."""
    level: Level
    """What it can change. This decides who may call it, and what may be retried."""
    aliases: Names = ()
    """Other names that resolve to it."""
    output: dict[str, Any] | None = None
    """JSON Schema that the result must match."""
    response: ResponseSpec = left_out(ResponseSpec)
    cache: Seconds | None = None
    """For a read, how long a result is reused for the same caller and arguments."""
    approval: ApprovalSpec | None = None
    undo: UndoSpec | None = None
    tests: list[ExampleSpec] = Field(default_factory=list)
    """Run offline by `reach test`."""


class StepSpec(Spec):
    call: str
    """The capability to call, as the caller."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """From this capability's arguments, and from `steps.ID`, the result of an earlier step."""
    id: Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")] | None = None
    when: TemplateText | None = None
    """Without it, the step always runs."""


class StepsSpec(CapabilitySpec):
    """A capability made of others. It has `steps` in place of `request`, in a file of any kind or of none."""

    steps: Annotated[list[StepSpec], Field(min_length=1, max_length=20)]
    result: Any = None
    """What to return, from the arguments and `steps`. The default is the last step's result."""
