"""Compile a service file into capabilities."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from agent_reach.capabilities.arguments import Argument, Arguments, arguments_of, compile_argument
from agent_reach.capabilities.kind import KINDS, Build, Kind
from agent_reach.capabilities.schemas import Validator, tidy
from agent_reach.capabilities.spec import CapabilitySpec, ServiceWide, StepsSpec
from agent_reach.catalog.capability import Capability, Step
from agent_reach.catalog.loader import Source
from agent_reach.config.document import Place
from agent_reach.config.expressions import Scope
from agent_reach.config.picks import compile_pick
from agent_reach.config.problems import nearest, suggest
from agent_reach.config.secrets import secrets_in
from agent_reach.config.spec import parse
from agent_reach.config.templates import compile_expression, compile_value
from agent_reach.errors import SetupError
from agent_reach.jsonio import canonical

# What every vendor takes as a tool's name. One bad name fails a whole model request.
_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_VARIABLE = re.compile(rb"\$\{(\w+)")


class ServiceSpec(ServiceWide):
    """A service file, less its connection, which stands under the name of its kind."""

    description: str | None = None
    capabilities: dict[str, Any]


@dataclass
class Service:
    names: dict[str, Place] = field(default_factory=dict)
    """Every tool that the file declares, even one that did not compile."""
    capabilities: dict[str, Capability] = field(default_factory=dict)


def build_service(source: Source) -> Service:
    root, data = source.document.root, source.document.data
    kind_name, kind_class, kind = _connect(source)
    spec, service = parse(ServiceSpec, data, root), Service()
    if spec is None:
        return service
    source.site.masker.add(*secrets_in(spec))
    shared = {name: compile_argument(name, written, root / "input" / name) for name, written in spec.input.items()}
    builder = _Builder(source, spec, shared, kind_name, kind)
    for key, written in spec.capabilities.items():
        name, place = f"{source.name}__{key}", root / "capabilities" / key
        service.names[name] = place
        if not _TOOL_NAME.fullmatch(name):
            advice = "use at most 64 of A-Z a-z 0-9 _ - in the file's name and this key, and put others in `aliases`"
            place.problem(f"'{name}' cannot name a tool; {advice}", at_key=True)
        model = kind_class.capability_spec if kind_class else None
        if isinstance(written, dict) and "steps" in written:
            model = StepsSpec
        if model is None:
            if not kind_name:
                root.problem(f"say how to reach the backend with one of: {', '.join(KINDS.names)}")
        elif own := parse(model, written, place):
            service.capabilities[name] = builder.build(key, name, own, place)
    return service


def _connect(source: Source) -> tuple[str | None, type[Kind[Any, Any]] | None, Kind[Any, Any] | None]:
    """Take the connection out of the file's data, and build its kind."""
    root, data = source.document.root, source.document.data
    known = [*KINDS.names, *ServiceSpec.model_fields]
    found = {key: key for key in data if key in KINDS.names}
    for key in [key for key in data if key not in known]:
        if (meant := nearest(key, known)) and meant[0] in KINDS.names:
            (root / key).problem(f"unknown key '{key}'; {suggest(key, known)}", at_key=True)
            found[key] = meant[0]
    if not found:
        return None, None, None
    (key, name), *others = found.items()
    for other, _ in others:
        (root / other).problem(f"a file has one kind, and this one has '{key}' already; split it", at_key=True)
    written, *_ = (data.pop(each) for each in found)
    try:
        kind_class = KINDS.load(name)
    except SetupError as error:
        (root / key).problem(error.message, at_key=True)
        return name, None, None
    connection = parse(kind_class.connection_spec, written, root / key)
    source.site.masker.add(*secrets_in(connection))
    return name, kind_class, kind_class(connection, source.site, root / key) if connection else None


class _Builder:
    def __init__(
        self, source: Source, service: ServiceSpec, shared: dict[str, Argument], kind_name: str | None, kind: Any
    ) -> None:
        self._source, self._service, self._shared = source, service, shared
        self._kind_name = kind_name or ""
        self._kind: Kind[Any, Any] | None = kind
        head = {key: value for key, value in source.written.items() if key != "capabilities"}
        self._head = self._resolved(head, source.site.files_read)

    def build(self, key: str, name: str, spec: CapabilitySpec, place: Place) -> Capability:
        spec, site = self._inherit(spec), self._source.site
        if (place / "input").unknown or (place.document.root / "input").unknown:
            for user in ("input", "request", "response", "approval", "undo", "steps", "result"):
                (place / user).reject()  # or each use of an argument would be reported too
        kind = None if isinstance(spec, StepsSpec) else self._kind
        site.masker.add(*secrets_in(spec))
        given_input, given_output = kind.schemas(spec, place) if kind else (None, None)
        declared = self._shared | arguments_of(given_input or {}, place / "input")
        declared |= {each: compile_argument(each, value, place / "input" / each) for each, value in spec.input.items()}
        arguments = Arguments(declared, place / "input", (given_input or {}).get("$defs"))
        scope = arguments.scope
        output = tidy(spec.output, place / "output") if spec.output else None if spec.response.select else given_output
        _check_level(spec, place)
        build = Build(name, arguments.full_schema, scope, spec.timeouts, place)
        undo = None
        if spec.undo:
            undo = compile_value(spec.undo.arguments, scope.adding("result"), place / "undo" / "arguments")
        retry_at = (place if "when" in (place / "retry").mark.children else place.document.root) / "retry" / "when"
        return Capability(
            name=name,
            owner=site.tenant,
            kind="steps" if isinstance(spec, StepsSpec) else self._kind_name,
            level=spec.level,
            spec=spec,
            place=place,
            arguments=arguments,
            masker=site.masker,
            gate=site.gate(name, spec.concurrency),
            breaker=site.breaker(name, spec.breaker, self._head),
            adapter=kind.adapter(spec, build) if kind else None,
            select=compile_pick(spec.response.select, place / "response" / "select") if spec.response.select else None,
            output_schema=output,
            output=Validator(output, place / "output") if output else None,
            retry_when=_condition(spec.retry.when, Scope(frozenset({"error"})), retry_at),
            approval_when=_condition(spec.approval.when if spec.approval else None, scope, place / "approval" / "when"),
            undo_arguments=undo,
            fingerprint=self._fingerprint(key),
            **(_steps(spec, scope, place) if isinstance(spec, StepsSpec) else {}),
        )

    def _inherit(self, spec: CapabilitySpec) -> CapabilitySpec:
        update = {}
        for key in self._service.model_fields_set & {"timeouts", "retry", "breaker", "concurrency"}:
            outer, inner = getattr(self._service, key), getattr(spec, key)
            if key not in spec.model_fields_set:
                update[key] = outer
            elif key != "concurrency":
                update[key] = outer.model_copy(update={each: getattr(inner, each) for each in inner.model_fields_set})
        return spec.model_copy(update=update) if update else spec

    def _resolved(self, written: Any, files: Iterable[str]) -> bytes:
        """A digest of part of the file, with the files that it reads and its variables that are not secret."""
        text, usage, site = canonical(_spelt(written)), self._source.usage, self._source.site
        names = {name.decode() for name in _VARIABLE.findall(text)} - usage.secret
        masker = site.masker.declared()
        values = {name: masker.text(usage.values.get(name) or "") for name in names}
        digests = [hashlib.sha256(site.files_read[file] or b"").hexdigest() for file in sorted(files)]
        return hashlib.sha256(masker.raw(text) + canonical([values, digests])).digest()

    def _fingerprint(self, key: str) -> str:
        every = self._source.written.get("capabilities")
        own = every.get(key) if isinstance(every, dict) else None
        own = {name: value for name, value in own.items() if name != "tests"} if isinstance(own, dict) else own
        files = [file for file in self._source.site.files_read if file.rpartition("/")[2] in str(own)]
        return hashlib.sha256(self._head + self._resolved(own, files)).hexdigest()[:32]


def _spelt(written: Any) -> Any:
    """1.10 and 1.1 are one number, but two texts."""
    if isinstance(written, dict):
        return {key: _spelt(value) for key, value in written.items()}
    if isinstance(written, list):
        return [_spelt(item) for item in written]
    return [None, str(written)] if isinstance(written, float) else written


def _condition(source: str | None, scope: Scope, place: Place) -> Any:
    return compile_expression(source, scope, place) if source else None


def _check_level(spec: CapabilitySpec, place: Place) -> None:
    if (place / "level").unknown:
        return
    if spec.cache and (spec.level != "read" or isinstance(spec, StepsSpec)):
        (place / "cache").problem("only a single read can be cached; remove `cache`", at_key=True)
    if spec.undo and spec.level == "read":
        (place / "undo").problem("a read has nothing to undo; remove `undo`, or set level: write", at_key=True)


def _steps(spec: StepsSpec, scope: Scope, place: Place) -> dict[str, Any]:
    def after(done: set[str]) -> Scope:
        return Scope(scope.names | {"steps"}, scope.optional, {**scope.keys, "steps": frozenset(done)}, scope.templates)

    steps: list[Step] = []
    done: set[str] = set()
    if "steps" in scope.names:
        (place / "input" / "steps").problem("`steps` holds the steps' results here; rename the argument", at_key=True)
    for index, step in enumerate(spec.steps):
        at = place / "steps" / index
        arguments = compile_value(step.arguments, after(done), at / "arguments")
        when = _condition(step.when, after(done), at / "when")
        # Compiled again without `steps` in scope, it has problems exactly if it reads them.
        trial = at.reporting_to([])
        compile_value(step.arguments, scope, trial)
        _condition(step.when, scope, trial)
        steps.append(Step(step, arguments, when, bool(trial.document.problems)))
        if step.id in done:
            (at / "id").problem(f"an earlier step is '{step.id}' too; rename one")
        done |= {step.id} if step.id else set()
    result = None if spec.result is None else compile_value(spec.result, after(done), place / "result")
    return {"steps": tuple(steps), "steps_result": result}
