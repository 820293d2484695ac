"""An agent's file."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from agent_reach.access.policy import select
from agent_reach.capabilities.arguments import AMBIENT
from agent_reach.catalog.loader import Source
from agent_reach.config.document import Place
from agent_reach.config.expressions import Values
from agent_reach.config.problems import Problem, suggest
from agent_reach.config.spec import Names, Seconds, Spec, TemplateText, parse
from agent_reach.config.templates import compile_text

AGENT = "agent/"
"""Before an agent's name, wherever a model could be named."""
MIN_RESULT_BYTES = 500


class VerifySpec(Spec):
    fields: Names = ()
    """Keys of tool results whose values the answer must state as they were returned."""


def _switch(value: Any) -> Any:
    return {} if value is True else None if value is False else value


class AgentSpec(Spec):
    model: str
    description: str | None = None
    instructions: TemplateText = ""
    """The system prompt. It may use `caller` and `context`."""
    capabilities: Names = ()
    """Names or globs, narrowed further to what the caller may use."""
    max_tool_rounds: Annotated[int, Field(ge=1, le=100)] = 4
    """After this many, it must answer from what it has."""
    verify: Annotated[VerifySpec | None, BeforeValidator(_switch, json_schema_input_type=bool | VerifySpec)] = None
    """Check the answer's figures and identifiers against the tool results: `true`, or `{fields: [stock]}`."""
    timeout: Annotated[Seconds, Field(gt=0)] = 300
    """How long it may work on one message. Time spent waiting for approval does not count."""
    token_budget: PositiveInt = 500_000
    """Tokens in and out, over all the model's turns for one message."""
    max_result_bytes: Annotated[int, Field(ge=MIN_RESULT_BYTES)] = 20_000
    """A longer tool result is cut, and says what was left out."""
    tool_search_above: NonNegativeInt = 30
    """With more tools than this, the model is given a search tool in place of the list."""
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    """Used when the client sends none."""


@dataclass(frozen=True)
class Agent:
    name: str
    spec: AgentSpec
    place: Place
    instructions: Callable[[Values], str]
    capabilities: tuple[str, ...] = ()


def build_agent(source: Source) -> Agent | None:
    root = source.document.root
    spec = parse(AgentSpec, source.document.data, root)
    if spec is None:
        return None
    return Agent(source.name, spec, root, compile_text(spec.instructions, AMBIENT, root / "instructions"))


def link_agent(agent: Agent, tools: Collection[str], models: Collection[str], problems: list[Problem]) -> Agent:
    """Check what it names against what its tenant has."""
    place = agent.place.reporting_to(problems)
    if agent.spec.model not in models:
        advice = f"{suggest(agent.spec.model, models)} (the operator grants models with `models` in the tenant's file)"
        (place / "model").problem(f"the tenant has no model '{agent.spec.model}'; {advice}")
    return replace(agent, capabilities=tuple(select(agent.spec.capabilities, tools, place / "capabilities")))
