"""One operation: its envelope on the way out, and its reply or Fault on the way back."""

from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from lxml import etree
from zeep import ns
from zeep.wsse.username import UsernameToken
from zeep.wsse.utils import WSU

from agent_reach.capabilities.aside import aside_if_large
from agent_reach.capabilities.http.connection import Channel
from agent_reach.capabilities.http.replies import check_status, explain
from agent_reach.capabilities.kind import Adapter, Build, Invocation
from agent_reach.capabilities.soap import SoapConnection, SoapRequest, WsseSpec
from agent_reach.capabilities.soap.reading import Reply
from agent_reach.capabilities.soap.writing import check_template, write
from agent_reach.capabilities.soap.wsdl import ENCODING, Operation
from agent_reach.config.document import Place
from agent_reach.config.expressions import Evaluate
from agent_reach.config.operations import ABSENT
from agent_reach.config.problems import suggest
from agent_reach.config.secrets import MASK
from agent_reach.config.templates import compile_value
from agent_reach.errors import BackendError, BusinessError
from agent_reach.outbound.messages import Request, Response


@dataclass(frozen=True, slots=True)
class Envelope:
    request: Request
    """Its body has no WS-Security token, since each attempt needs a fresh one."""
    tree: Any


class SoapAdapter(Adapter[Envelope]):
    def __init__(
        self,
        operation: Operation,
        url: str,
        connection: SoapConnection,
        request: SoapRequest,
        channel: Channel,
        build: Build,
    ) -> None:
        self.repeatable = channel.repeatable
        self._operation, self._url, self._channel, self._wsse = operation, url, channel, connection.wsse
        self._schema, self._build = operation.wsdl.types, build
        definition, place = operation.definition, build.place / "request"
        self._namespace = definition.nsmap["soap-env"]
        # An encoded array names the type of its items by prefix.
        self._prefixes = {"soap": self._namespace} | (self._schema.prefix_map if definition.style == "rpc" else {})
        self._encoded = operation.wsdl.encoded and definition.style == "rpc" and operation.version == "1.1"
        self._action = definition.soapaction or ""
        self._http_headers = (
            {"content-type": "text/xml; charset=utf-8", "soapaction": f'"{self._action}"'}
            if operation.version == "1.1"
            else {"content-type": f'application/soap+xml; charset=utf-8; action="{self._action}"'}
        )
        self._body: list[tuple[Any, Evaluate]] = []
        if (element := definition.input.body) is not None:
            self._body.append(self._compile(element, request.body, place / "body"))
        elif request.body:
            (place / "body").problem(f"{definition.name} takes no body; leave it out")
        self._headers = {
            **self._compile_headers(connection.soap_headers, channel.connection.place / "soap_headers", shared=True),
            **self._compile_headers(request.soap_headers, place / "soap_headers", shared=False),
        }

    def _compile(self, element: Any, template: Any, place: Place) -> tuple[Any, Evaluate]:
        check_template(template, element.type, self._schema, place)
        return element, compile_value(template, self._build.scope, place)

    def _compile_headers(self, templates: dict[str, Any], place: Place, *, shared: bool) -> dict[str, Any]:
        compiled, declared = {}, self._operation.headers
        for name, template in templates.items():
            element = declared.get(name)
            if element is None and shared and name in self._operation.wsdl.header_names:
                continue  # it is for other operations
            # A service may want a header that its schema describes and its binding does not mention.
            element = element or next((each for each in self._schema.elements if each.name == name), None)
            if element is None:
                (place / name).problem(f"the WSDL has no header '{name}'; {suggest(name, declared)}", at_key=True)
            else:
                compiled[name] = self._compile(element, template, place / name)
        return compiled

    def prepare(self, call: Invocation) -> Envelope:
        soap = f"{{{self._namespace}}}"
        tree = etree.Element(f"{soap}Envelope", nsmap=self._prefixes)
        if self._encoded:
            tree.set(f"{soap}encodingStyle", ENCODING)
        header = etree.SubElement(tree, f"{soap}Header")
        if self._operation.wsdl.addressing:
            action = self._operation.definition.abstract.wsa_action or self._action
            message_id = uuid5(NAMESPACE_OID, call.call_id).urn
            for name, text in (("Action", action), ("MessageID", message_id), ("To", self._url)):
                etree.SubElement(header, f"{{{ns.WSA}}}{name}").text = text
        for element, evaluate in self._headers.values():
            if (value := _filled(evaluate(call.values))) is not None:
                write(header, element, value, self._schema)
        if not len(header):
            tree.remove(header)
        # For a message of several parts, zeep's element is the Body itself.
        whole = any(element.qname.text == f"{soap}Body" for element, _ in self._body)
        parent = tree if whole else etree.SubElement(tree, f"{soap}Body")
        for element, evaluate in self._body:
            value = evaluate(call.values)
            write(parent, element, {} if value is ABSENT else value, self._schema)
        request = Request("POST", self._url, dict(self._http_headers), _serialise(tree))
        return Envelope(self._channel.prepare(request, call), tree)

    def describe(self, prepared: Envelope) -> dict[str, Any]:
        return self._channel.describe(self._secured(prepared, masked=True))

    def _secured(self, prepared: Envelope, *, masked: bool) -> Request:
        if self._wsse is None:
            return prepared.request
        tree = deepcopy(prepared.tree)
        _token(self._wsse).apply(tree, {})
        for password in tree.iter(f"{{{ns.WSSE}}}Password") if masked else ():
            password.text = MASK
        return replace(prepared.request, body=_serialise(tree))

    async def send(self, prepared: Envelope, call: Invocation) -> Any:
        before = len(call.attempts)
        try:
            response = await self._channel.send(self._secured(prepared, masked=False), call.attempts)
        finally:
            for attempt in call.attempts[before:] if self._wsse else ():
                attempt.request.body = self._secured(prepared, masked=True).body
        return await aside_if_large(len(response.body), self._result, response)

    def _result(self, response: Response) -> Any:
        masker = self._channel.masker
        try:
            reply = Reply(response, self._schema) if response.body.strip() else None
        except BackendError:
            check_status(response, masker)
            raise
        if reply and (fault := reply.fault()):
            raise BusinessError(explain(fault[0], masker) or "The backend sent a Fault.", details=fault[1])
        check_status(response, masker)
        output = self._operation.definition.output
        if reply is None or not len(reply.body) or not output or output.body is None:
            return None
        whole = output.body.qname.text == f"{{{self._namespace}}}Body"
        return reply.read(reply.body if whole else reply.body[0], output.body.type)


def _filled(header: Any) -> Any:
    """A header less what is empty, as a `${NAME:-}` that is not set is. None if nothing is left."""
    if isinstance(header, dict) and header:
        return {key: found for key, value in header.items() if (found := _filled(value)) is not None} or None
    return None if header is ABSENT or header == "" else header


def _token(spec: WsseSpec) -> Any:
    now = datetime.now(UTC)
    stamps = [moment.strftime("%Y-%m-%dT%H:%M:%SZ") for moment in (now, now + timedelta(minutes=5))]
    timestamp = WSU.Timestamp(WSU.Created(stamps[0]), WSU.Expires(stamps[1])) if spec.timestamp else None
    token: Any = UsernameToken
    password = spec.password.get_secret_value()
    return token(spec.username, password, use_digest=spec.digest, timestamp_token=timestamp, zulu_timestamp=True)


def _serialise(tree: Any) -> bytes:
    return etree.tostring(tree, xml_declaration=True, encoding="utf-8")
