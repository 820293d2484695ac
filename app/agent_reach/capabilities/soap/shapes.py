"""zeep's model of an XML Schema type, seen as the JSON object that stands for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from zeep import xsd
from zeep.xsd.elements.builtins import Schema
from zeep.xsd.types.builtins import default_types
from zeep.xsd.types.collection import ListType

_XSI = "{http://www.w3.org/2001/XMLSchema-instance}"
NIL, TYPE = f"{_XSI}nil", f"{_XSI}type"
TYPE_KEY = "_type"
"""Names a subtype, as xsi:type does."""
BOOLEANS = {"true": True, "1": True, "false": False, "0": False}

Sort = Literal["object", "array", "list", "boolean", "integer", "decimal", "float", "duration", "any", "text"]
_SORTS: list[tuple[Any, Sort]] = [
    (ListType, "list"),
    (xsd.Boolean, "boolean"),
    (xsd.Integer, "integer"),
    (xsd.Decimal, "decimal"),
    ((xsd.Float, xsd.Double), "float"),
    (xsd.Duration, "duration"),
]


@dataclass(frozen=True)
class Field:
    key: str
    particle: Any
    """An element, an attribute, or a group that repeats."""
    needed: bool
    """It must be there, or within a choice, must be there if its branch is."""
    repeats: bool = False
    choices: tuple[tuple[int, int], ...] = ()
    """Each choice that it is within, with its branch of that choice."""
    is_text: bool = False
    """The element's own text, beside its attributes."""

    @cached_property
    def required(self) -> bool:
        return self.needed and not self.choices

    @cached_property
    def is_attribute(self) -> bool:
        return isinstance(self.particle, xsd.Attribute)

    @cached_property
    def is_group(self) -> bool:
        return not isinstance(self.particle, xsd.Element)

    @cached_property
    def type(self) -> Any:
        return self.particle if self.is_group else self.particle.type

    @cached_property
    def nillable(self) -> bool:
        return not self.is_group and bool(self.particle.nillable)


@dataclass(frozen=True, slots=True)
class Layout:
    """What is asked of a type at every node. zeep would work it out afresh each time."""

    sort: Sort
    own: list[Field]
    """The element's text and attributes."""
    children: dict[str, tuple[Any, bool]]
    """By name, each one's type and whether it repeats."""
    members: list[Field]
    """In order. A key comes again if its element stands in several branches of a choice."""
    alternatives: list[Field]
    """The members that are within a choice."""
    needs_wildcard: bool


def is_object(kind: Any) -> bool:
    return not isinstance(kind, xsd.AnyType) or (isinstance(kind, xsd.ComplexType) and not item_type(kind))


def item_type(kind: Any) -> Any:
    """The type of its items, if this is an array in SOAP encoding."""
    attribute = getattr(kind, "_array_type", None)
    return attribute and (attribute.array_type or default_types[xsd.AnyType._default_qname])


def fields(kind: Any) -> dict[str, Field]:
    """Of a complex type, or of one round of a group that repeats. Wildcards have none."""
    known: dict[str, Field] | None = kind.__dict__.get("_reach_fields")
    if known is None:
        known = kind._reach_fields = {field.key: field for field in _fields(kind)}
    return known


def layout(kind: Any) -> Layout:
    known: Layout | None = kind.__dict__.get("_reach_layout")
    if known is None:
        sort = _sort(kind)
        members = list(_fields(kind)) if sort == "object" else []
        alternatives = [field for field in members if field.choices]
        wild = sort == "object" and not alternatives and needs_wildcard(kind)
        known = Layout(sort, [], {}, members, alternatives, wild)
        for field in members:
            if field.is_text or field.is_attribute:
                known.own.append(field)
            else:
                known.children.update(_children(field, field.repeats))
        kind._reach_layout = known
    return known


def _sort(kind: Any) -> Sort:
    if item_type(kind):
        return "array"
    if is_object(kind):
        return "object"
    if type(kind) is xsd.AnyType:
        return "any"
    return next((sort for classes, sort in _SORTS if isinstance(kind, classes)), "text")


def _children(field: Field, repeats: bool) -> Iterator[tuple[str, tuple[Any, bool]]]:
    """The members of a group that repeats become lists side by side."""
    if field.is_group:
        for member in fields(field.type).values():
            yield from _children(member, True)
    else:
        yield field.particle.name, (field.type, repeats)


def needs_wildcard(kind: Any) -> bool:
    """Whether it must hold XML that the WSDL does not describe."""
    return any(isinstance(it, xsd.Any) and it.min_occurs > 0 for _, it in getattr(kind, "elements", ()))


def subtypes(kind: Any, schema: Any) -> dict[str, Any]:
    if not isinstance(kind, xsd.ComplexType) or not kind.is_global:
        return {}
    if (known := kind.__dict__.get("_reach_subtypes")) is None:
        complex_types = (other for other in schema.types if isinstance(other, xsd.ComplexType) and other is not kind)
        known = kind._reach_subtypes = {  # type: ignore[attr-defined]
            other.qname.localname: other
            for other in complex_types
            if any(getattr(base, "_xsd_type", other).qname == kind.qname for base in other.accepted_types)
        }
    return known


def _fields(kind: Any) -> Iterator[Field]:
    if not isinstance(kind, xsd.ComplexType):
        yield from _members(kind, True, ())
        return
    for key, particle in kind.elements_nested:
        if isinstance(particle, xsd.Element):
            yield Field(key, particle, needed=False, is_text=True)
        else:
            yield from _particle(key, particle, True, ())
    for key, attribute in kind.attributes:
        if isinstance(attribute, xsd.Attribute):
            yield Field(key, attribute, attribute.required)


def _particle(key: str, particle: Any, required: bool, choices: tuple[tuple[int, int], ...]) -> Iterator[Field]:
    if isinstance(particle, xsd.Any | Schema):  # the second is how .NET starts a DataSet
        return
    required = required and particle.min_occurs > 0
    if isinstance(particle, xsd.Element) or particle.accepts_multiple:
        yield Field(key, particle, required, particle.accepts_multiple, choices)
    else:
        yield from _members(particle, required, choices)


def _members(group: Any, required: bool, choices: tuple[tuple[int, int], ...]) -> Iterator[Field]:
    if isinstance(group, xsd.Group):
        yield from _particle("_value_1", group.child, required, choices)
        return
    for branch, (key, particle) in enumerate(group.elements_nested):
        if isinstance(group, xsd.Choice):
            yield from _particle(key, particle, True, (*choices, (id(group), branch)))
        else:
            yield from _particle(key, particle, required, choices)
