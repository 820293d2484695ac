"""An OpenAPI description of any version, read into one shape: that of 3.x."""

import posixpath
from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from agent_reach.capabilities.schemas import pointed_at
from agent_reach.config.yaml import read_yaml
from agent_reach.errors import SetupError
from agent_reach.jsonio import loads

MAX_BYTES = 64 * 1024 * 1024
METHODS = ("get", "put", "post", "delete", "patch", "head", "options", "trace")
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"

# A description can be wrong in any place, and one bad operation must not cost the others.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)

_STYLES = {"csv": "form", "ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited", "multi": "form"}


class Unconvertible(Exception):
    """The message says why."""


def flag(value: Any) -> bool:
    """Descriptions written for YAML 1.1 say `yes`."""
    return str(value).lower() in ("true", "yes", "on")


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    data: dict[str, Any]
    item: dict[str, Any]

    @property
    def label(self) -> str:
        return f"{self.method.upper()} {self.path}"

    @property
    def id(self) -> str:
        return str(self.data.get("operationId") or "")

    @property
    def tags(self) -> list[str]:
        tags = self.data.get("tags") or []
        return [str(tag) for tag in (tags if isinstance(tags, list) else [tags])]


class Description:
    def __init__(self, name: str, content: bytes, folder: Path | None = None) -> None:
        """`folder` holds any other files that it refers to."""
        data = _parse(name, content)
        self._folder, self._files = folder, {"": data, Path(name).name: data}
        version = str(data.get("openapi") or data.get("swagger")).strip() if isinstance(data, dict) else ""
        if not version.startswith(("2", "3")):
            raise SetupError(f"{name} is not an OpenAPI description: it has no `openapi: 3.x` or `swagger: 2.0` key")
        if not isinstance(data.get("paths"), dict):
            raise SetupError(f"{name} has no `paths`, so there is nothing to import")
        self.data: dict[str, Any] = data
        self.swagger = version.startswith("2")

    def target(self, reference: str) -> Any:
        name, _, pointer = reference.partition("#")
        found = self._file(posixpath.normpath(unquote(name)) if name and ":" not in name else name)
        try:
            if pointer[:1] not in ("", "/"):
                raise LookupError
            return pointed_at(found, pointer)
        except LookupError, TypeError, ValueError:
            raise Unconvertible(f"it refers to {reference}, which is not in the file") from None

    def _file(self, name: str) -> Any:
        if name not in self._files:
            path = self._folder / name if self._folder and ":" not in name else None
            if not (self._folder and path and path.is_file() and path.resolve().is_relative_to(self._folder.resolve())):
                raise Unconvertible(f"it refers to {name}, outside the file; keep that beside the description or below")
            self._files[name] = _rebased(_parse(str(path), _read(path)), name)
        return self._files[name]

    def follow(self, node: Any) -> Any:
        for _ in range(50):
            if not isinstance(node, dict) or "$ref" not in node:
                return node
            node = self.target(node["$ref"]) | {key: value for key, value in node.items() if key != "$ref"}
        raise Unconvertible("one of its references leads only to itself")

    def operations(self, skipped: dict[str, str]) -> list[Operation]:
        found = []
        for path, item in self.data["paths"].items():
            try:
                item = {} if path.startswith("x-") else self.follow(item or {})
                methods = [key for key in item if key in METHODS]
                found += [Operation(key, path, dict(self.follow(item[key]) or {}), item) for key in methods]
            except Unconvertible as reason:
                skipped[path] = str(reason)
            except MALFORMED:
                skipped[path] = "it is not valid OpenAPI"
        return found

    def server(self, operation: Operation | None = None) -> str:
        """It may be relative, or empty."""
        if self.swagger:
            schemes, host = self.data.get("schemes") or ["https"], self.data.get("host")
            origin = f"{'https' if 'https' in schemes else schemes[0]}://{host}" if host else ""
            return f"{origin}{self.data.get('basePath') or ''}".rstrip("/")
        own = operation and (operation.data.get("servers") or operation.item.get("servers"))
        server = (own or self.data.get("servers") or [{}])[0]
        url = str(server.get("url") or "")
        for name, variable in (server.get("variables") or {}).items():
            url = url.replace(f"{{{name}}}", str(variable["default"]))
        return url.rstrip("/")

    def _declared(self, operation: Operation) -> list[dict[str, Any]]:
        listed = [*(operation.item.get("parameters") or ()), *(operation.data.get("parameters") or ())]
        return list({(each["in"], str(each["name"])): each for each in map(self.follow, listed)}.values())

    def parameters(self, operation: Operation) -> list[dict[str, Any]]:
        found = [each for each in self._declared(operation) if each["in"] not in ("body", "formData")]
        return [_upgraded(each) for each in found] if self.swagger else found

    def body(self, operation: Operation) -> dict[str, Any]:
        """As a Request Body Object, which is empty if there is none."""
        if not self.swagger:
            return self.follow(operation.data.get("requestBody")) or {}
        declared = self._declared(operation)
        consumes = operation.data.get("consumes") or self.data.get("consumes") or []
        for each in declared:
            if each["in"] == "body":
                return each | {"content": {it: {"schema": each["schema"]} for it in consumes or ["application/json"]}}
        if not (fields := {str(each["name"]): _upgraded(each) for each in declared if each["in"] == "formData"}):
            return {}
        files = any(each.get("type") == "file" for each in fields.values())
        schema = {
            "properties": {name: each["schema"] for name, each in fields.items()},
            "required": [name for name, each in fields.items() if flag(each.get("required"))],
        }
        media = MULTIPART if files or (MULTIPART in consumes and FORM not in consumes) else FORM
        return {"required": True, "content": {media: {"schema": schema, "encoding": fields}}}

    def replies(self, operation: Operation) -> dict[str, Any]:
        """The schema of a successful reply, by media type."""
        responses = operation.data.get("responses") or {}
        try:
            reply = self.follow(next((it for status, it in responses.items() if status.startswith("2")), None)) or {}
        except Unconvertible:  # a call can be made without knowing this
            return {}
        if self.swagger:
            return dict.fromkeys(operation.data.get("produces") or self.data.get("produces") or (), reply.get("schema"))
        return {media: (content or {}).get("schema") for media, content in (reply.get("content") or {}).items()}

    def security(self, operation: Operation) -> list[dict[str, list[str]]]:
        """The alternatives, each a set of schemes with their scopes."""
        return operation.data.get("security", self.data.get("security")) or []

    def schemes(self) -> dict[str, Any]:
        components = self.data.get("components") or {}
        return self.data.get("securityDefinitions") or components.get("securitySchemes") or {}


def read_description(file: Path) -> Description:
    return Description(str(file), _read(file), file.parent)


def _read(file: Path) -> bytes:
    if file.stat().st_size > MAX_BYTES:
        raise SetupError(f"{file} is over the limit of {MAX_BYTES >> 20} MB; split it")
    return file.read_bytes()


def _parse(name: str, content: bytes) -> Any:
    with suppress(ValueError):
        return loads(content.removeprefix(BOM_UTF8))
    document = read_yaml(name, content, max_bytes=MAX_BYTES, max_values=5_000_000)
    if document.problems:
        raise SetupError("\n".join(map(str, document.problems)))
    return document.data


def _rebased(node: Any, name: str) -> Any:
    """Part of the file `name`, with each reference spelt as the main file would spell it."""
    if isinstance(node, list):
        return [_rebased(item, name) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _rebased(value, name) for key, value in node.items()}
    if isinstance(reference := node.get("$ref"), str) and "://" not in reference:
        other, _, pointer = reference.partition("#")
        other = posixpath.normpath(posixpath.join(posixpath.dirname(name), other)) if other else name
        node["$ref"] = f"{other}#{pointer}" if pointer else other
    return node


def _upgraded(parameter: dict[str, Any]) -> dict[str, Any]:
    collection = parameter.get("collectionFormat", "csv")
    schema = parameter.get("schema") or {key: value for key, value in parameter.items() if key != "required"}
    return parameter | {"schema": schema, "style": _STYLES[collection], "explode": collection == "multi"}
