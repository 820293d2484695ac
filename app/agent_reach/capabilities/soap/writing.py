"""Data written as XML, by zeep's model of the WSDL.

zeep's own walk sends the text "no" as the boolean true, and drops all but one branch of a choice without a word.
"""

import re
from decimal import Decimal
from typing import Any

from lxml.etree import SubElement
from zeep import xsd

from agent_reach.capabilities.soap.shapes import (
    BOOLEANS,
    NIL,
    TYPE,
    TYPE_KEY,
    Field,
    Sort,
    fields,
    is_object,
    item_type,
    layout,
    subtypes,
)
from agent_reach.config.document import Place
from agent_reach.config.operations import as_text
from agent_reach.config.problems import suggest
from agent_reach.errors import InvalidArguments

_NAMED_TYPES: dict[type, Any] = {bool: xsd.Boolean, int: xsd.Long, float: xsd.Double}
_INTEGER = re.compile(r"([-+]?[0-9]+)(\.0*)?")
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")


def check_template(template: Any, kind: Any, schema: Any, place: Place) -> None:
    """At load time: the keys that the YAML spells out."""
    if isinstance(template, list):
        for index, item in enumerate(template):
            check_template(item, item_type(kind) or kind, schema, place / index)
    if not isinstance(template, dict):
        return
    if not is_object(kind):
        if template:
            place.problem("the WSDL has a value or a list here, not elements")
        return
    if "{{" in str(chosen := template.get(TYPE_KEY)):
        return
    known = fields(subtypes(kind, schema).get(str(chosen), kind))
    unknown = [key for key in template if key not in known and key != TYPE_KEY]
    for key in unknown:
        (place / key).problem(f"the WSDL has no '{key}' here; {suggest(key, known)}", at_key=True)
    for key, field in known.items():
        if key in template:
            check_template(template[key], field.type, schema, place / key)
        elif field.required and not field.nillable and not unknown:
            place.problem(f"the WSDL requires '{key}' here; add it")


def write(parent: Any, element: Any, value: Any, schema: Any) -> None:
    """Add `element` to `parent`. Raises InvalidArguments."""
    try:
        _fill(SubElement(parent, element.qname), value, element.type, schema, element.name)
    except ValueError as error:
        raise InvalidArguments(f"This cannot be sent as {element.name}: {error}.") from None


def _fill(node: Any, value: Any, kind: Any, schema: Any, path: str) -> None:
    sort = layout(kind).sort
    if sort == "object":
        _object(node, value, kind, schema, path)
    elif sort == "array":
        _array(node, _listed(value), kind, schema, path)
    else:
        node.text = _text(value, kind, sort, path)
        if sort == "any":  # Axis and .NET cannot read such a value unless xsi:type names its type
            named = next((it for plain, it in _NAMED_TYPES.items() if isinstance(value, plain)), xsd.String)
            node.set(TYPE, named._default_qname)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _array(node: Any, values: list[Any], kind: Any, schema: Any, path: str) -> None:
    items, declared = item_type(kind), kind.elements[0][1]
    qname = items.qname or items._default_qname
    prefix = next(prefix for prefix, namespace in schema.prefix_map.items() if namespace == qname.namespace)
    node.set(kind._array_type.qname, f"{prefix}:{qname.localname}[{len(values)}]")
    for value in values:
        if isinstance(declared, xsd.Element):
            item = SubElement(node, declared.qname)
        elif isinstance(items, xsd.ComplexType):
            item = SubElement(node, qname.localname)
        else:
            item = SubElement(node, "item")
            item.set(TYPE, qname)
        _fill(item, value, items, schema, path)


def _object(node: Any, value: Any, kind: Any, schema: Any, path: str) -> None:
    if not isinstance(value, dict):
        text = next((field.key for field in fields(kind).values() if field.is_text), None)
        if text is None:
            raise InvalidArguments(f"{path} must be an object with {', '.join(fields(kind)) or 'no keys'}.")
        value = {text: value}
    if TYPE_KEY in value and (chosen := value[TYPE_KEY]) not in (None, getattr(kind, "name", None)):
        others = subtypes(kind, schema)
        if (kind := others.get(str(chosen))) is None:
            raise InvalidArguments(f"{path} has no subtype '{chosen}'; {suggest(str(chosen), others)}")
        node.set(TYPE, kind.qname)
    known, shape = fields(kind), layout(kind)
    for key in value:
        if key not in known and key != TYPE_KEY:
            raise InvalidArguments(f"{path} has no '{key}'; {suggest(key, known)}")
    if shape.needs_wildcard:
        raise InvalidArguments(f"{path} must hold XML that the WSDL does not describe, which cannot be sent.")
    taken = _branches(value, shape.alternatives, path) if shape.alternatives else {}
    for field in shape.members:
        if field.choices and any(taken.get(choice) != branch for choice, branch in field.choices):
            continue
        if (given := value.get(key := field.key)) is not None:
            _field(node, given, field, schema, f"{path}.{key}")
        elif field.nillable and (field.needed or key in value):
            SubElement(node, field.particle.qname, {NIL: "true"})
        elif field.needed:
            raise InvalidArguments(f"{path}.{key} is required.")


def _branches(value: dict[str, Any], alternatives: list[Field], path: str) -> dict[int, int]:
    """The branch that `value` takes in each choice. A null takes one only where nothing else has."""
    taken: dict[int, int] = {}
    by: dict[int, str] = {}
    places: dict[str, list[Field]] = {}
    for field in alternatives:
        if value.get(field.key) is not None:
            places.setdefault(field.key, []).append(field)

    def misfit(field: Field) -> tuple[bool, bool]:
        lacking = any(it.needed and it.choices == field.choices and it.key not in value for it in alternatives)
        return any(taken.get(choice, branch) != branch for choice, branch in field.choices), lacking

    # An element that stands in several branches goes with the others that were given.
    for options in sorted(places.values(), key=len):
        field = min(options, key=misfit) if len(options) > 1 else options[0]
        for choice, branch in field.choices:
            first = by.setdefault(choice, field.key)
            if taken.setdefault(choice, branch) != branch:
                raise InvalidArguments(f"{path} takes either '{first}' or '{field.key}', not both.")
    for field in alternatives:
        if field.nillable and field.key in value:
            taken = dict(field.choices) | taken
    return taken


def _field(node: Any, value: Any, field: Field, schema: Any, path: str) -> None:
    particle, kind = field.particle, field.type
    if field.is_attribute:
        node.set(particle.qname, _text(value, kind, layout(kind).sort, path))
        return
    items = _listed(value) if field.repeats else (value,)
    if field.repeats and isinstance(particle.max_occurs, int) and len(items) > particle.max_occurs:
        raise InvalidArguments(f"{path} takes at most {particle.max_occurs} items.")
    if field.is_group or field.is_text:
        for item in items:
            _fill(node, item, kind, schema, path)
        return
    if len(items) < particle.min_occurs:
        raise InvalidArguments(f"{path} takes at least {particle.min_occurs} items.")
    for item in items:
        if item is None and field.nillable:
            SubElement(node, particle.qname, {NIL: "true"})
        else:
            _fill(SubElement(node, particle.qname), item, kind, schema, path)


def _text(value: Any, kind: Any, sort: Sort, path: str) -> str:
    if sort == "list":
        inner = layout(kind.item_type).sort
        return " ".join(_text(item, kind.item_type, inner, path) for item in _listed(value))
    if value is None or isinstance(value, (dict, list)):
        raise InvalidArguments(f"{path} must be a single value.")
    text = as_text(value)
    match sort:
        case "boolean":
            if text not in BOOLEANS:
                raise InvalidArguments(f"{path} must be true or false.")
            return as_text(BOOLEANS[text])
        case "integer":
            if not (whole := _INTEGER.fullmatch(text)):
                raise InvalidArguments(f"{path} must be a whole number.")
            return whole[1]
        case "decimal":
            if not _NUMBER.fullmatch(text):
                raise InvalidArguments(f"{path} must be a number.")
            return format(Decimal(text), "f")  # xsd:decimal has no exponents
        case "float" | "duration":
            return str(kind.xmlvalue(text))
    return text
