"""Request bodies. Each is built as data, and then encoded."""

import hashlib
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from agent_reach.capabilities.http.converters import load_converter
from agent_reach.capabilities.http.spec import RequestSpec
from agent_reach.capabilities.http.urls import encode_pairs
from agent_reach.config.document import Place
from agent_reach.config.expressions import Evaluate, Scope, Values
from agent_reach.config.operations import ABSENT, as_text
from agent_reach.config.problems import suggest
from agent_reach.config.templates import compile_parts, compile_value
from agent_reach.errors import InvalidArguments
from agent_reach.jsonio import dumps
from agent_reach.outbound.headers import CONTROL
from agent_reach.outbound.site import Site

_JSON, _TEXT, _BYTES = "application/json", "text/plain; charset=utf-8", "application/octet-stream"
_PART_KEYS = ("content", "base64", "filename", "content_type")


@dataclass(frozen=True, slots=True)
class Body:
    name: str
    """The key under which its data is described."""
    build: Evaluate
    encode: Callable[[Any], tuple[str, bytes]]
    """Gives the content type and the bytes."""


def compile_body(spec: RequestSpec, scope: Scope, site: Site, place: Place) -> Body | None:
    if spec.json_ is not None:
        _refuse_markup(spec.json_, "json", scope, place)
        return Body("json", compile_value(spec.json_, scope, place / "json"), lambda data: (_JSON, dumps(data)))
    if spec.form is not None:
        return _form(spec, scope, place)
    if spec.multipart is not None:
        return _multipart(spec.multipart, scope, place / "multipart")
    if spec.xml is not None:
        return _xml(spec.xml, scope, place / "xml")
    if spec.text is not None:
        if re.search("json|xml|urlencoded", spec.content_type or ""):
            _refuse_markup(spec.text, "text", scope, place)
        return Body("body", compile_value(spec.text, scope, place / "text"), lambda it: (_TEXT, as_text(it).encode()))
    if spec.base64 is not None:
        return Body("base64", compile_value(spec.base64, scope, place / "base64"), lambda it: (_BYTES, _binary(it)))
    return _converted(spec.converter, site, place / "converter") if spec.converter else None


def _refuse_markup(source: Any, key: str, scope: Scope, place: Place) -> None:
    if not isinstance(source, str):
        return
    parts = compile_parts(source, scope, place.reporting_to([]))  # its mistakes are noted when it is compiled for use
    if len(parts) > 1 and not all(isinstance(part, str) for part in parts):
        (place / key).problem(
            "an argument inside text could change the body's structure; "
            'write it as data under json, form or xml, as in json: {name: "{{ name }}"}'
        )


def _binary(text: Any) -> bytes:
    try:
        return b64decode("".join(as_text(text).split()), validate=True)
    except ValueError:
        raise InvalidArguments("The content of a file must be valid base64.") from None


def _form(spec: RequestSpec, scope: Scope, place: Place) -> Body:
    _refuse_markup(spec.form, "form", scope, place)
    if not (isinstance(spec.form, dict) or (isinstance(spec.form, str) and "{{" in spec.form)):
        (place / "form").problem('form should be a mapping of fields, as in {name: "{{ name }}"}')
    declared = frozenset(spec.form if isinstance(spec.form, dict) else ())

    def encode(data: Any) -> tuple[str, bytes]:
        if not isinstance(data, dict):
            raise InvalidArguments("A form is made from an object.")
        return "application/x-www-form-urlencoded", encode_pairs(data, spec.styles, declared).encode()

    return Body("form", compile_value(spec.form, scope, place / "form"), encode)


def _xml(source: Any, scope: Scope, place: Place) -> Body | None:
    from agent_reach.capabilities.http.xml import write_xml

    if not isinstance(source, dict) or len(source) != 1:
        place.problem('write XML as data under one root element, as in xml: {Order: {"@id": "{{ id }}", Qty: 1}}')
        return None
    try:
        write_xml(source)
    except InvalidArguments as error:
        place.problem(error.message)
    build = compile_value(source, scope, place)
    return Body("xml", lambda values: build(values) or ABSENT, lambda data: ("application/xml", write_xml(data)))


def _converted(name: str, site: Site, place: Place) -> Body:
    convert = load_converter(name, site, place, InvalidArguments)

    def build(values: Values) -> dict[str, Any]:
        made = convert(dict(values))
        if isinstance(made, bytes):
            return {"base64": b64encode(made).decode()}
        return {"content": made}

    return Body("converted", build, _content)


def _content(part: dict[str, Any]) -> tuple[str, bytes]:
    if "base64" in part:
        return _BYTES, _binary(part["base64"])
    return _JSON if isinstance(part["content"], dict | list) else _TEXT, as_text(part["content"]).encode()


def _multipart(fields: dict[str, Any], scope: Scope, place: Place) -> Body:
    # The file decides which fields are files. An object argument with the same keys is only ever a JSON part.
    files = {name for name, value in fields.items() if _is_file(value)}
    for name in files:
        for part in fields[name] if isinstance(fields[name], list) else [fields[name]]:
            for key in part.keys() - _PART_KEYS:
                (place / name / key).problem(f"unknown key '{key}'; {suggest(key, _PART_KEYS)}", at_key=True)

    def parts(data: dict[str, Any]) -> Iterator[bytes]:
        for name, value in data.items():
            for item in value if isinstance(value, list) else [value]:
                part = item if name in files else {"content": item}
                content = part.get("base64", part.get("content"))
                # A list of contents is one file for each.
                for each in content if "base64" in part and isinstance(content, list) else [content]:
                    if each is not None:
                        yield _part(name, part | {"base64" if "base64" in part else "content": each})

    def encode(data: dict[str, Any]) -> tuple[str, bytes]:
        made = list(parts(data))
        # No content can hold its own hash, and a call that is prepared twice gives the same bytes.
        boundary = hashlib.sha256(b"".join(made)).hexdigest()[:40].encode()
        body = b"".join(b"--%s\r\n%s\r\n" % (boundary, part) for part in made) + b"--%s--\r\n" % boundary
        return f"multipart/form-data; boundary={boundary.decode()}", body

    return Body("multipart", compile_value(fields, scope, place), encode)


def _is_file(value: Any) -> bool:
    written = value if isinstance(value, list) and value else [value]
    return all(isinstance(part, dict) and ("content" in part or "base64" in part) for part in written)


def _part(name: str, part: dict[str, Any]) -> bytes:
    usual, content = _content(part)
    head = f'Content-Disposition: form-data; name="{_quoted(name)}"'
    if "filename" in part or "base64" in part:
        head += f'; filename="{_quoted(as_text(part.get("filename", name)))}"'
    if usual != _TEXT or part.keys() & {"content_type", "filename"}:
        if CONTROL.search(content_type := as_text(part.get("content_type", usual))):
            raise InvalidArguments(f"The content type of {name} cannot hold line breaks or control characters.")
        head += f"\r\nContent-Type: {content_type}"
    return f"{head}\r\n\r\n".encode() + content


def _quoted(text: str) -> str:
    return re.sub(r'["\\\x00-\x1f\x7f]', lambda match: f"%{ord(match[0]):02X}", text)
