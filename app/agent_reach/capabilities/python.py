"""The `python` kind: an async function of the operator's, whose Pydantic models give the schemas."""

import inspect
import logging
import sys
import traceback
from annotationlib import Format, ForwardRef
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_type_hints

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from agent_reach.capabilities.attempts import noted
from agent_reach.capabilities.kind import Adapter, Build, Invocation, Kind
from agent_reach.capabilities.spec import CapabilitySpec
from agent_reach.config.document import Place
from agent_reach.config.spec import Spec
from agent_reach.errors import BackendError, InvalidArguments, ReachError
from agent_reach.jsonio import dumps, loads
from agent_reach.outbound.site import Site

log = logging.getLogger(__name__)

_OFFERED = ("caller", "context", "call_id", "settings")


class PythonConnection(Spec):
    module: str | None = None
    """Where handlers are imported from, unless one names its own module."""
    settings: dict[str, Any] | None = None
    """Given to each handler that has a `settings` parameter."""
    idempotent: bool = False
    """The handlers do a write only once for each `call_id`, so writes may be retried."""


class PythonRequest(Spec):
    handler: str
    """An async function, as `package.module:name`, or a name in the service's `module`."""


class PythonCapability(CapabilitySpec):
    request: PythonRequest


@dataclass(frozen=True, slots=True)
class Handler:
    name: str
    function: Callable[..., Awaitable[Any]]
    model: type[BaseModel] | None
    returns: TypeAdapter[Any]
    wants: tuple[str, ...]
    schemas: tuple[dict[str, Any] | None, dict[str, Any] | None]


class Python(Kind[PythonConnection, PythonCapability]):
    connection_spec = PythonConnection
    capability_spec = PythonCapability

    def __init__(self, connection: PythonConnection, site: Site, place: Place) -> None:
        super().__init__(connection, site, place)
        self._handlers: dict[str, Handler] = {}
        if site.tenant:
            place.problem(
                "a tenant's file cannot import Python; the operator can define it in capabilities/ and grant its tools",
                at_key=True,
            )

    def schemas(self, spec: PythonCapability, place: Place) -> tuple[dict[str, Any] | None, dict[str, Any] | None]:
        if self.site.tenant:
            return None, None
        name, module = spec.request.handler, self.connection.module
        path = f"{module}:{name}" if module and ":" not in name else name
        try:
            handler = self._handlers[name] = _inspect(path, self.site)
        except _Unfit as unfit:
            (place / "request" / "handler").problem(str(unfit))
            return None, None
        return handler.schemas

    def adapter(self, spec: PythonCapability, build: Build) -> PythonAdapter | None:
        handler = self._handlers.get(spec.request.handler)
        return PythonAdapter(handler, self.connection) if handler else None


def operators_code(name: str, site: Site) -> Any:
    """`module:name`, from an installed package or the top of the config folder. Never for a tenant's file."""
    folder = Path(site.resources.settings.config).absolute()
    if folder.is_dir() and str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that nothing there can stand in for an installed package
    return resolve_name(name)


class _Unfit(Exception):
    pass


class _Schemas(GenerateJsonSchema):
    """Plain JSON Schema, without the titles that only repeat each name, or OpenAPI's discriminator."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def tagged_union_schema(self, schema: Any) -> JsonSchemaValue:
        return {key: value for key, value in super().tagged_union_schema(schema).items() if key != "discriminator"}


def _inspect(name: str, site: Site) -> Handler:
    if ":" not in name:
        raise _Unfit(f"write the handler as package.module:{name}, or set `module` under `python`")
    try:
        function = operators_code(name, site)
        # The types of what we offer may be imported for the type checker alone.
        hints = get_type_hints(function, include_extras=True, format=Format.FORWARDREF)
    except Exception as error:
        raise _Unfit(
            f"cannot import {name} ({type(error).__name__}: {error}); install its package beside agent-reach, "
            "or keep the module at the top of the config folder"
        ) from None
    if not inspect.iscoroutinefunction(function):
        raise _Unfit(f"{name} must be an `async def` function")
    parameters = list(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters)
    first = hints.get(parameters[0]) if parameters and parameters[0] not in _OFFERED else None
    for hint in (first, hints.get("return")):
        if isinstance(hint, ForwardRef):
            raise _Unfit(f"{name} needs the type {hint.__forward_arg__} when it runs; import it outside TYPE_CHECKING")
    model = first if isinstance(first, type) and issubclass(first, BaseModel) else None
    wants = tuple(parameters[1:] if model else parameters)
    if unknown := [parameter for parameter in wants if parameter not in _OFFERED]:
        raise _Unfit(
            f"nothing can be given for '{unknown[0]}'; a handler takes a Pydantic model of its arguments first, "
            f"then any of {', '.join(_OFFERED)}"
        )
    try:
        returns: TypeAdapter[Any] = TypeAdapter(hints.get("return", Any))
        takes = model.model_json_schema(schema_generator=_Schemas) if model else {}
        gives = returns.json_schema(mode="serialization", schema_generator=_Schemas)
    except PydanticUserError as error:
        raise _Unfit(f"the types of {name} have no JSON Schema: {error.message.splitlines()[0]}") from None
    if "$ref" in takes:  # a model that holds itself
        takes = takes["$defs"][takes["$ref"].rpartition("/")[2]] | {"$defs": takes["$defs"]}
    return Handler(name, function, model, returns, wants, (takes or None, gives or None))


class PythonAdapter(Adapter[tuple[dict[str, Any], tuple[BaseModel, ...]]]):
    def __init__(self, handler: Handler, connection: PythonConnection) -> None:
        self._handler, self._settings = handler, dumps(connection.settings or {})
        self.repeatable = connection.idempotent

    def prepare(self, call: Invocation) -> tuple[dict[str, Any], tuple[BaseModel, ...]]:
        if (model := self._handler.model) is None:
            return call.arguments, ()
        try:
            return call.arguments, (model.model_validate_json(dumps(call.arguments)),)
        except ValidationError as error:
            reasons = [f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}" for each in error.errors()]
            raise InvalidArguments(f"{'; '.join(reasons[:10])}.") from None

    def describe(self, prepared: tuple[dict[str, Any], tuple[BaseModel, ...]]) -> dict[str, Any]:
        return {"handler": self._handler.name, "arguments": prepared[0]}

    async def send(self, prepared: tuple[dict[str, Any], tuple[BaseModel, ...]], call: Invocation) -> Any:
        handler = self._handler
        offered = (call.caller, call.context, call.call_id, loads(self._settings))
        extras = {name: value for name, value in zip(_OFFERED, offered, strict=True) if name in handler.wants}
        with noted(call, "PYTHON", handler.name, prepared[0]) as attempt:
            try:
                result = await handler.function(*prepared[1], **extras)
                attempt.reply = handler.returns.dump_json(handler.returns.validate_python(result), by_alias=True)
            except ReachError:
                raise
            except Exception as error:
                # Its text may quote a secret or a redacted argument, so only its class and place are told.
                where = "".join(traceback.format_tb(error.__traceback__))
                log.error("%s raised %s in call %s\n%s", handler.name, type(error).__name__, call.call_id, where)
                raise BackendError(f"The handler failed with {type(error).__name__}.") from None
            return loads(attempt.reply)
