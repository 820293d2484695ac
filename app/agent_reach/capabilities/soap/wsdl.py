"""A WSDL, read by zeep from files that we hand it. It has no way to fetch anything."""

import io
import posixpath
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from lxml import etree
from zeep.loader import parse_xml
from zeep.settings import Settings
from zeep.wsdl import Document
from zeep.wsdl.bindings.soap import Soap12Binding, SoapBinding
from zeep.xsd.types.builtins import default_types

from agent_reach.capabilities.soap.growth import Growth
from agent_reach.config.problems import suggest

MAX_FILES = 200
MAX_BYTES = 32 * 1024 * 1024
ENCODING = "http://schemas.xmlsoap.org/soap/encoding/"

_HOME = "/config/folder"
"""Where zeep believes the files to be, so that it resolves relative locations as URLs and not on the disk."""

_SCHEMA = '<schema xmlns="http://www.w3.org/2001/XMLSchema" xmlns:t="{0}" targetNamespace="{0}">{1}</schema>'
_ENCODING = _SCHEMA.format(
    ENCODING,
    '<attribute name="arrayType" type="string"/>'
    '<group name="Array"><sequence><any minOccurs="0" maxOccurs="unbounded"/></sequence></group>'
    '<complexType name="Array"><group ref="t:Array" minOccurs="0"/><attribute ref="t:arrayType"/></complexType>'
    '<simpleType name="base64"><restriction base="base64Binary"/></simpleType>'
    '<attribute name="offset" type="string"/><attributeGroup name="commonAttributes"/><complexType name="Struct"/>'
    + "".join(
        f'<simpleType name="{name.localname}"><restriction base="{name.localname}"/></simpleType>'
        for name in default_types
        if name.localname not in ("anyType", "anySimpleType")
    ),
)
_XML = (
    '<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="http://www.w3.org/XML/1998/namespace">'
    + "".join(f'<attribute name="{name}" type="string"/>' for name in ("lang", "space", "base", "id"))
    + "</schema>"
)
# What we need of the standard schemas that WSDLs name by their web address.
_STANDARD = {"schemas.xmlsoap.org/soap/encoding/": _ENCODING, "www.w3.org/2001/xml.xsd": _XML}


class WsdlError(Exception):
    """With no message when the reader of a file has reported it already."""


@dataclass(frozen=True)
class Operation:
    wsdl: Wsdl
    address: str
    version: str
    definition: Any
    """zeep's own operation."""

    @property
    def headers(self) -> dict[str, Any]:
        """The SOAP headers that it declares."""
        header = self.definition.input.header
        return {element.name: element for _, element in header.type.elements} if header else {}


class Wsdl:
    def __init__(self, name: str, read: Callable[[str], bytes | None]) -> None:
        self._read, self._growth, self._sizes = read, Growth(), list[int]()
        self.trees: dict[str, etree._Element] = {}
        """Each file that was read, for what zeep does not keep: facets, documentation and policies."""
        self._settings = Settings(forbid_dtd=True)
        location = f"file://{quote(posixpath.join(_HOME, name))}"
        try:
            content = io.BytesIO(self.load(location))
            with warnings.catch_warnings(action="ignore"):  # of operations that it drops, which we report ourselves
                self._document = Document(content, self, base=location, settings=self._settings)  # type: ignore[arg-type]
        except WsdlError:
            raise
        except Exception as error:  # zeep raises whatever a malformed document leads it into
            reason = "it has a DOCTYPE; remove that" if "Forbidden" in type(error).__name__ else error
            raise WsdlError(f"'{name}' cannot be read as a WSDL: {reason}") from None
        self.types: Any = self._document.types
        self.addressing = bool(self.nodes("{*}UsingAddressing", "{*}Addressing"))
        self.encoded = any(node.get("use") == "encoded" for node in self.nodes("{*}body"))

    def nodes(self, *tags: str) -> list[Any]:
        return [node for tree in self.trees.values() for node in tree.iter(*tags)]

    def load(self, url: str) -> bytes:
        """All that zeep asks of a transport."""
        if standard := _STANDARD.get(url.partition("://")[2]):
            return standard.encode()
        parts = urlsplit(url)
        if parts.scheme != "file" or parts.netloc:
            raise WsdlError(f"the WSDL refers to {url}, which is never fetched; save it beside the WSDL and name that")
        name = posixpath.relpath(unquote(parts.path), _HOME)
        if (content := self._read(name)) is None:
            raise WsdlError
        # Counted on each load, since one file has many spellings.
        self._sizes.append(len(content))
        if len(self._sizes) > MAX_FILES or sum(self._sizes) > MAX_BYTES:
            raise WsdlError(f"the WSDL's imports are over the limit of {MAX_FILES} files or {MAX_BYTES >> 20} MB")
        if name not in self.trees:
            self.trees[name] = parse_xml(content, self, settings=self._settings)  # type: ignore[arg-type]
            self._growth.add(self.trees[name])
        return content

    def operations(self, port: str | None = None, version: str | None = None) -> dict[str, Operation]:
        ports = [found for found in self._ports() if isinstance(found[1], SoapBinding)]
        names = [name for name, _, _ in ports]
        if port and port not in names:
            raise WsdlError(f"the WSDL has no SOAP port '{port}'; {suggest(port, names)}")
        operations: dict[str, Operation] = {}
        for name, binding, address in ports:
            speaks = "1.2" if isinstance(binding, Soap12Binding) else "1.1"
            if port in (None, name) and version in (None, speaks):
                for definition in binding.all().values():
                    if definition.input:
                        operations.setdefault(definition.name, Operation(self, address, speaks, definition))
        if not operations:
            raise WsdlError(f"the WSDL has no operations for SOAP {version or '1.1 or 1.2'}")
        return operations

    @cached_property
    def header_names(self) -> set[str]:
        return {name for operation in self.operations().values() for name in operation.headers}

    @cached_property
    def soap_port_types(self) -> dict[str, str]:
        """A SOAP port for each port type that has one."""
        return {it.port_name.localname: name for name, it, _ in self._ports() if isinstance(it, SoapBinding)}

    def _ports(self) -> Iterator[tuple[str, Any, str]]:
        for service in self._document.services.values():
            for name, port in service.ports.items():
                yield name, port.binding, (port.binding_options or {}).get("address") or ""
        if not self._document.services:
            for binding in self._document.bindings.values():
                yield binding.name.localname, binding, ""
