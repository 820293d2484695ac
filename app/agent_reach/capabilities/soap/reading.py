"""A reply envelope as JSON data, typed by zeep's model of the WSDL.

zeep's own walk turns a value that it cannot read into null, and fails on an element that the server has added
since the WSDL was saved. Here both are kept as they came.
"""

from base64 import b64encode
from email import message_from_bytes
from email.message import Message
from typing import Any
from urllib.parse import unquote

from zeep.exceptions import Error

from agent_reach.capabilities.exact import exact
from agent_reach.capabilities.http.replies import media_type
from agent_reach.capabilities.http.xml import local_name, parse_xml
from agent_reach.capabilities.soap.growth import XS
from agent_reach.capabilities.soap.shapes import BOOLEANS, NIL, TYPE, TYPE_KEY, Layout, Sort, item_type, layout
from agent_reach.errors import BackendError
from agent_reach.outbound.messages import Response

_SCHEMA = f"{XS}schema"
_UNDESCRIBED = Layout("text", [], {}, [], [], needs_wildcard=False)
_UNKNOWN = (None, False)
_INCLUDE = "{http://www.w3.org/2004/08/xop/include}Include"
_MAX_DEPTH = 100
_MAX_GROWTH = 20
"""How many times over a reply may grow as its references are followed."""


class Reply:
    def __init__(self, response: Response, schema: Any) -> None:
        self._schema, self._budget = schema, _MAX_GROWTH * len(response.body)
        self._attachments: dict[str, bytes] = {}
        envelope = parse_xml(self._root_part(response) if media_type(response) == "multipart/related" else response)
        self.body: Any = envelope.find("{*}Body")
        if self.body is None or local_name(envelope.tag) != "Envelope":
            raise BackendError("The reply is not a SOAP envelope.")
        self._by_id = {f"#{node.get('id')}": node for node in self.body if node.get("id")}

    def fault(self) -> tuple[str, dict[str, Any]] | None:
        """The message and details of a Fault of either version."""
        node = self.body.find(f"{self.body.tag.removesuffix('Body')}Fault")
        if node is None:
            return None
        codes = [(code.text or "").strip().rpartition(":")[2] for code in node.iterfind("{*}faultcode")]
        codes += [(code.text or "").strip().rpartition(":")[2] for code in node.iterfind("{*}Code//{*}Value")]
        details: dict[str, Any] = dict(zip(("code", "subcode"), codes, strict=False))
        for detail in node.iterchildren("{*}detail", "{*}Detail"):
            details["detail"] = self.read(detail, None)
        return node.findtext("{*}faultstring") or node.findtext("{*}Reason/{*}Text") or "", details

    def read(self, node: Any, kind: Any, depth: int = 0) -> Any:
        if self._by_id:
            node = self._by_id.get(node.get("href"), node)
        text, actual = node.text or "", kind
        self._spend(4 + len(text), depth)
        if given := node.items():
            self._spend(sum(len(value) for _, value in given), depth)
            if node.get(NIL) in ("true", "1"):
                return None
            actual = kind if item_type(kind) else self._declared(node) or kind
        if self._attachments and (include := node.find(_INCLUDE)) is not None:
            return self._attachment(include.get("href", ""))
        known = _UNDESCRIBED if actual is None else layout(actual)
        if known.sort == "object":
            data = self._object(node, known, depth)
            same = actual is kind or kind is None or actual.qname == kind.qname
            return data if same else {TYPE_KEY: actual.name} | data
        if known.sort == "array":
            items = item_type(actual)
            return [self.read(child, items, depth + 1) for child in node]
        content = self._object(node, known, depth) if len(node) else _simple(text, actual, known.sort)
        undescribed = actual is None and self._by_id.get(f"#{node.get('id')}") is not node
        if not (undescribed and (attributes := {name: it for name, it in given if "{" not in name})):
            return content
        return attributes | (content if len(node) else {"_value_1": content} if content else {})

    def _object(self, node: Any, known: Layout, depth: int) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for field in known.own:
            text = (node.text or "") if field.is_text else node.get(field.particle.qname.text)
            data[field.key] = None if text is None else _simple(text, field.type, layout(field.type).sort)
        elements = known.children
        for name, (_, repeats) in elements.items():
            data[name] = [] if repeats else None
        seen: dict[str, list[Any]] = {}
        for child in node:
            if (tag := child.tag) == _SCHEMA:
                continue  # a DataSet's description of itself, which is often longer than its rows
            kind, repeats = elements.get(name := local_name(tag), _UNKNOWN)
            value = self.read(child, kind, depth + 1)
            if name in seen:
                data[name] = seen[name]
                data[name].append(value)
            else:
                seen[name] = [value]
                data[name] = seen[name] if repeats else value
        self._spend(len(data), depth)
        return data

    def _declared(self, node: Any) -> Any:
        if not (declared := node.get(TYPE)):
            return None
        prefix, _, name = declared.rpartition(":")
        try:
            return self._schema.get_type(f"{{{node.nsmap.get(prefix or None)}}}{name}", fail_silently=True)
        except Error, ValueError:
            return None

    def _spend(self, size: int, depth: int) -> None:
        self._budget -= size
        if self._budget < 0 or depth > _MAX_DEPTH:
            raise BackendError("The reply is nested too deeply, or its references repeat without end.")

    def _attachment(self, href: str) -> str:
        if (content := self._attachments.get(f"<{unquote(href.removeprefix('cid:'))}>")) is None:
            raise BackendError("The reply refers to an attachment that it does not have.")
        self._spend(len(content), 0)
        return b64encode(content).decode()

    def _root_part(self, response: Response) -> Response:
        """Of an MTOM reply."""
        message = message_from_bytes(
            f"content-type: {response.header('content-type')}\r\n\r\n".encode() + response.body
        )
        parts: list[Message] = [part for part in message.walk() if not part.is_multipart()]
        contents: list[Any] = [part.get_payload(decode=True) for part in parts]
        self._attachments = {str(part["content-id"]): content for part, content in zip(parts, contents, strict=True)}
        return Response(response.status, parts[0].get, contents[0]) if parts else response


def _simple(text: str, kind: Any, sort: Sort) -> Any:
    """Dates, durations and base64 stay as the server wrote them."""
    if sort == "list":
        return [_simple(item, kind.item_type, layout(kind.item_type).sort) for item in text.split()]
    if sort not in ("boolean", "integer", "decimal", "float"):
        return text
    if not text.strip():
        return None
    if sort == "boolean":
        return BOOLEANS.get(text.strip().lower(), text)
    try:
        return int(text) if sort == "integer" else exact(kind.pythonvalue(text))
    except ValueError, ArithmeticError:
        return text
