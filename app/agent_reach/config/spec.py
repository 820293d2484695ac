"""The base of every YAML model, and validation that reports all that is wrong, each at its line."""

import re
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal, cast, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails

from agent_reach.config.described import Described
from agent_reach.config.document import Key, Place
from agent_reach.config.problems import nearest, suggest

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d)?")


class Spec(Described):
    """A docstring under a field is its description in editors and in the reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_left_out(cls, data: Any) -> Any:
        """A key whose lines are all commented out reads as null."""
        if data is None:
            return {}
        if isinstance(data, dict) and None in data.values():
            fields = cls.model_fields
            return {k: v for k, v in data.items() if v is not None or k not in fields or fields[k].annotation is Any}
        return data


def seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (match := _DURATION.fullmatch(value.strip())):
        raise ValueError("write a number of seconds, or a duration such as 500ms, 30s, 5m, 24h or 7d")
    return float(match[1]) * _UNITS[match[2] or "s"]


def _template_text(value: Any) -> str:
    if isinstance(value, dict | list) or value is None:
        raise ValueError("this should be text")
    return value if isinstance(value, str) else str(value)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Seconds = Annotated[
    float, Field(ge=0, le=10**9), BeforeValidator(seconds), WithJsonSchema({"type": ["number", "string"]})
]
TemplateText = Annotated[str, PlainValidator(_template_text), WithJsonSchema({"type": "string"})]
"""Text to compile as a template. A plain `str` field would forget which parts came from variables."""
AS_NAMES = (BeforeValidator(_listed), WithJsonSchema({"type": ["array", "string"], "items": {"type": "string"}}))
Names = Annotated[tuple[str, ...], *AS_NAMES]
"""A list of names, or one name alone."""


@cache
def _defaults(model: type[BaseModel]) -> BaseModel:
    """The spec with nothing written. It is frozen, so one serves for all."""
    return model.model_validate({})


def left_out[S: BaseModel](model: type[S]) -> S:
    """The default of a field that is a spec itself."""
    return Field(default_factory=lambda: cast(S, _defaults(model)))


def parse[S: BaseModel](model: type[S], data: Any, place: Place) -> S | None:
    """Validate `data`, noting problems at `place`.

    Mistakes are patched in `data` where they can be, so that the caller's own checks run too. A spec that comes
    back from a document with problems is good for finding more of them, and for nothing else.
    """
    patched: set[tuple[Key, ...]] = set()
    for _ in range(4):
        try:
            return cast(S, _defaults(model)) if data == {} else model.model_validate(data)
        except ValidationError as error:
            _report(model, data, place, error.errors(), patched)
    return None


def _report(model: Any, data: Any, place: Place, errors: list[ErrorDetails], patched: set[tuple[Key, ...]]) -> None:
    earlier = {path[:length] for path in patched for length in range(len(path) + 1)}
    located = [(_path(data, found), found) for found in errors]
    wrong: dict[tuple[Key, ...], ErrorDetails] = {}
    # Unknown keys first: a misspelt key explains a missing one.
    for path, found in sorted(located, key=lambda each: each[1]["type"] != "extra_forbidden"):
        if path in patched and path not in earlier:
            continue
        at, parent = Place(place.document, place.path + path), _value_at(data, path[:-1])
        fields = _fields_at(model, path[:-1])
        if found["type"] == "extra_forbidden" and isinstance(parent, dict):
            patched.update((*path[:-1], meant) for meant in _respell(parent, fields, at))
            continue
        if path not in earlier:
            at.problem(_message(path, found, fields))
        patched.add(path)
        wrong[path] = found
    for path, found in wrong.items():
        while path and isinstance(path[-1], int):  # the whole list goes, or its other items would change places
            path = path[:-1]
        if path and isinstance(parent := _value_at(data, path[:-1]), dict):
            annotation = _fields_at(model, path[:-1]).get(str(path[-1]))
            stand_in = None if path in earlier else _stand_in(annotation, found)
            parent.pop(path[-1], None)
            parent.update({} if stand_in is None else {path[-1]: stand_in})
            Place(place.document, place.path + path).reject()


def _respell(parent: dict[Key, Any], fields: dict[str, Any], at: Place) -> list[str]:
    """Report an unknown key, and move its value to the key that was probably meant, if there is one."""
    key, free = str(at.path[-1]), [name for name in fields if name not in parent]
    at.problem(
        f"unknown key '{key}'; {suggest(key, fields if nearest(key, fields) or not free else free)}", at_key=True
    )
    value, holder = parent.pop(key, None), Place(at.document, at.path[:-1])
    for meant in (close := nearest(key, free)):
        parent[meant] = value
        holder.mark.children = {meant: at.mark, **holder.mark.children}
        inside = [path[len(at.path) :] for path in at.document.unresolved if path[: len(at.path)] == at.path]
        at.document.rejected.update((*holder.path, meant, *rest) for rest in inside)
    return close


def _stand_in(annotation: Any, found: ErrorDetails) -> Any:
    if get_origin(annotation) is Literal:
        return get_args(annotation)[0]
    if found["type"] == "model_type" or (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return {}
    return "?" if annotation is str else None


def _message(path: tuple[Key, ...], found: ErrorDetails, fields: dict[str, Any]) -> str:
    name = next((key for key in reversed(path) if isinstance(key, str)), None)
    annotation = fields.get(name or "")
    choices = [str(choice) for choice in get_args(annotation)] if get_origin(annotation) is Literal else []
    if found["type"] == "missing":
        return f"'{name}' is required; add it" + (f" with one of {', '.join(choices)}" if choices else "")
    if found["type"] in ("model_type", "dict_type"):
        text = "this should be a mapping of keys to values, written `key: value` with a space after the colon"
    elif found["type"] in ("list_type", "tuple_type"):
        text = "this should be a list, as in [a, b]"
    elif found["type"] == "string_type":
        text = "this should be text" + ("" if isinstance(found["input"], dict | list) else "; put it in quotes")
    elif found["type"] == "too_short" and not found["input"]:
        text = "this cannot be empty; fill it in or remove it"
    else:
        text = found["msg"].removeprefix("Value error, ").replace("Input should", "this should")
    return f"{name}: {text}" if name else text


def _path(data: Any, found: ErrorDetails) -> tuple[Key, ...]:
    """Pydantic's location, less the labels that it adds for the members of a union."""
    path: list[Key] = []
    for index, key in enumerate(found["loc"]):
        if (isinstance(data, dict) and key in data) or (isinstance(data, list) and isinstance(key, int)):
            data = data[key]  # type: ignore[index]
            path.append(key)
        elif found["type"] == "missing" and index == len(found["loc"]) - 1:
            path.append(key)
    return tuple(path)


def _value_at(data: Any, path: tuple[Key, ...]) -> Any:
    with suppress(LookupError, TypeError):
        for key in path:
            data = data[key]
        return data
    return None


def _fields_at(annotation: Any, path: tuple[Key, ...]) -> dict[str, Any]:
    """The keys, and their types, of the model that `path` leads to."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = {field.alias or name: field.annotation for name, field in annotation.model_fields.items()}
        return _fields_at(fields.get(str(path[0])), path[1:]) if path else fields
    rest = path[1:] if get_origin(annotation) in (dict, list, tuple) else path
    return {key: value for inner in get_args(annotation) for key, value in _fields_at(inner, rest).items()}
