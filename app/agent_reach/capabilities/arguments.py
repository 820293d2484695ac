"""A capability's arguments: what the model is shown, and how what it sends is bound."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic import Field

from agent_reach.access.caller import CALLER_KEYS
from agent_reach.capabilities.coercion import coercer
from agent_reach.capabilities.schemas import Validator, tidy, types_of, written_as
from agent_reach.config.document import Place
from agent_reach.config.expressions import Evaluate, Scope, Values
from agent_reach.config.operations import ABSENT
from agent_reach.config.problems import Problem, nearest
from agent_reach.config.redaction import leaves
from agent_reach.config.secrets import MASK
from agent_reach.config.spec import Spec, TemplateText, parse
from agent_reach.config.templates import compile_expression
from agent_reach.errors import InvalidArguments

AMBIENT = Scope(frozenset({"caller", "context"}), keys={"caller": CALLER_KEYS})
"""What every template can read, beside its own names."""

_NAME = re.compile(r"[^\W\d]\w{0,63}")
_RESERVED = {"caller", "context", "true", "false", "none", "True", "False", "None", "not"}


class ArgumentSpec(Spec):
    """Our own keys, which stand beside the argument's JSON Schema."""

    optional: bool = False
    """It may be left out, and then its key is dropped from the request."""
    value: Any = None
    """A fixed value. The model does not see the argument."""
    source: TemplateText | None = Field(None, alias="from")
    """An expression on `caller` or `context`. The model does not see the argument, and cannot set it."""
    fallback: TemplateText | None = None
    """An expression on `caller` or `context`, used when the argument is left out."""
    sensitive: bool = False
    """A call that has it is parked until it is confirmed."""
    person: bool = False
    """It names a user. A call that names anyone but the caller is parked until it is confirmed."""
    redact: bool = False
    """Its value is masked in the audit, logs and traces."""


OWN_KEYS = frozenset(field.alias or name for name, field in ArgumentSpec.model_fields.items())


@dataclass(frozen=True, slots=True)
class Argument:
    name: str
    place: Place
    schema: dict[str, Any]
    spec: ArgumentSpec
    coerce: Callable[[Any], Any]
    default: Any
    """ABSENT if there is none."""
    ambient: Evaluate | None
    fixed: bool
    nullable: bool

    @property
    def hidden(self) -> bool:
        return self.fixed or self.spec.source is not None


def compile_argument(name: str, written: Any, place: Place) -> Argument:
    if not _NAME.fullmatch(name) or name in _RESERVED:
        advice = "a template could not refer to it. Use letters, digits and _, and give the backend's name in `request`"
        place.problem(f"'{name}' cannot name an argument: {advice}", at_key=True)
    keys = written if isinstance(written, dict) else {}
    spec = parse(ArgumentSpec, {key: keys[key] for key in OWN_KEYS.intersection(keys)}, place) or ArgumentSpec()
    schema = tidy(written, place, OWN_KEYS)
    schema = schema if isinstance(schema, dict) else {}
    clash = [key for key in ("value", "from", "fallback") if key in keys]
    if len(clash) > 1:
        (place / clash[1]).problem(f"'{clash[0]}' and '{clash[1]}' both give the value; keep one", at_key=True)
    coerce, fixed, types = coercer(schema), "value" in keys, types_of(schema)
    default = written_as(spec.value, schema, (place / "value").mark) if fixed else schema.get("default", ABSENT)
    if not fixed and default is ABSENT and "default" in keys:  # it has a variable that is unset
        default = written_as(keys["default"], None)
    if default is None and types and "null" not in types:
        default, spec = ABSENT, spec.model_copy(update={"optional": True})
        schema.pop("default", None)
    if default is not ABSENT:
        default, at = coerce(default), place / ("value" if fixed else "default")
        schema |= {} if fixed else {"default": default}
        checkable = "$ref" not in str(schema) and not at.partly_unknown and not (place / "type").unknown
        if checkable and (faults := Validator(schema, place, formats=True).faults(default)):
            at.problem(f"this does not fit the argument's own schema: {'; '.join(faults)}")
    source = spec.source or spec.fallback
    ambient = compile_expression(source, AMBIENT, place / ("from" if spec.source else "fallback")) if source else None
    return Argument(name, place, schema, spec, coerce, default, ambient, fixed, "null" in types)


def arguments_of(schema: dict[str, Any], place: Place) -> dict[str, Argument]:
    """For a kind that supplies a whole input schema. Its properties may carry our own keys too."""
    required = schema.get("required", [])
    return {
        name: compile_argument(name, inner | {"optional": name not in required}, place / name)
        for name, inner in schema.get("properties", {}).items()
    }


class Arguments:
    def __init__(self, declared: Mapping[str, Argument], place: Place, definitions: Any = None) -> None:
        self.declared = declared
        self.visible = {name: argument for name, argument in declared.items() if not argument.hidden}
        self.redacted = [name for name, argument in declared.items() if argument.spec.redact]
        optional = frozenset(name for name, each in declared.items() if each.spec.optional and each.default is ABSENT)
        self.scope = Scope(AMBIENT.names.union(declared), optional, AMBIENT.keys, templates=[])
        common = {"additionalProperties": False} | ({"$defs": definitions} if definitions else {})
        self.full_schema = {"type": "object", "properties": {n: a.schema for n, a in declared.items()}, **common}
        self.schema: dict[str, Any] = {
            "type": "object",
            "properties": {name: argument.schema for name, argument in self.visible.items()},
            "required": [
                name
                for name, argument in self.visible.items()
                if not argument.spec.optional and argument.default is ABSENT and not argument.ambient
            ],
            **common,
        }
        """What the model is shown."""
        whole: list[Problem] = []
        self._validator = Validator(self.full_schema, place.reporting_to(whole), formats=True)
        if whole:  # that is only the first mistake, and a shared argument is written elsewhere
            before = len(place.document.problems)
            for argument in declared.values():
                Validator(argument.schema | ({"$defs": definitions} if definitions else {}), argument.place)
            if len(place.document.problems) == before:
                place.document.problems.extend(whole)

    def bind(self, given: Any, ambient: Values) -> dict[str, Any]:
        """Raises InvalidArguments with everything that is wrong."""
        if not isinstance(given, dict):
            raise InvalidArguments("The arguments must be a JSON object.")
        bound = {}
        faults: list[str] = []
        if not given.keys() <= self.visible.keys():
            faults += islice((self._unknown(name) for name in given if name not in self.visible), 10)
        for name, argument in self.declared.items():
            value = given.get(name, ABSENT) if name in self.visible else ABSENT
            if value is None and not argument.nullable:  # how strict-mode models leave an argument out
                value = ABSENT
            if value is ABSENT and argument.ambient and (value := argument.ambient(ambient)) is None:
                value = ABSENT
            if value is ABSENT:
                value = argument.default
            if value is not ABSENT:
                bound[name] = argument.coerce(value)
            elif argument.spec.source and not argument.spec.optional:
                faults.append(f"the application must supply {argument.spec.source}")
            elif not argument.spec.optional:
                faults.append(f"'{name}' is required")
        if faults := faults + self._validator.faults(bound):
            raise InvalidArguments(f"Invalid arguments: {'; '.join(faults)}.")
        return bound

    def _unknown(self, name: str) -> str:
        close = nearest(name, self.visible)
        advice = f"did you mean '{close[0]}'?" if close else f"it takes {', '.join(self.visible) or 'no arguments'}"
        return f"'{name[:64]}' is not an argument ({advice})"

    def shown(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Without the fixed ones, which are config and may be secret."""
        return {name: value for name, value in arguments.items() if not self.declared[name].fixed}

    def recorded(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """For the audit. An unknown name's value is masked too: it may be a redacted argument, misspelt."""
        return {
            name: MASK if each is None or each.spec.redact else value
            for name, value in arguments.items()
            if (each := self.declared.get(name)) is None or not each.fixed
        }

    def redacted_values(self, arguments: Mapping[str, Any]) -> list[str]:
        return [text for name in self.redacted for text in leaves(arguments.get(name))]
