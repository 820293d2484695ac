"""OpenTelemetry spans in the GenAI conventions. Each is made when its work is over, from the audit entry."""

import os
import time
from secrets import token_hex
from typing import Any
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, Status, StatusCode, TraceFlags
from opentelemetry.trace.propagation import set_span_in_context

from agent_reach.catalog.agents import AGENT
from agent_reach.outbound.tracing import CURRENT, TraceContext
from agent_reach.runtime.runtime import Runtime
from agent_reach.store.records import Entry
from agent_reach.store.snapshots import decode

_SCOPE = InstrumentationScope("agent_reach")
_OPERATIONS = {"call": "execute_tool", "model": "chat", "run": "invoke_agent"}
_PROVIDERS = {"openai-responses": "openai", "gemini": "gcp.gemini"}
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
_UNTRACED = ("/healthz", "/readyz", "/metrics")


def _context(trace: TraceContext, span_id: str, *, remote: bool = False) -> SpanContext:
    return SpanContext(int(trace.trace_id, 16), int(span_id, 16), remote, TraceFlags(trace.sampled))


class Spans:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        named = os.environ.get("OTEL_SERVICE_NAME") or "service.name=" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
        self._resource = Resource.create({} if named else {"service.name": "agent-reach"})
        self._sampler = TracerProvider(shutdown_on_exit=False).sampler
        # No global provider is set: libraries would then export spans of their own, with whatever they hold.
        self._processor = BatchSpanProcessor(OTLPSpanExporter())

    def close(self) -> None:
        self._processor.shutdown()  # type: ignore[no-untyped-call]

    def begin(self, trace: TraceContext) -> TraceContext:
        parent = trace.parent_id and NonRecordingSpan(_context(trace, trace.parent_id, remote=True))
        verdict = self._sampler.should_sample(
            set_span_in_context(parent) if parent else None, int(trace.trace_id, 16), ""
        )
        trace.sampled, trace.span_id = verdict.decision is Decision.RECORD_AND_SAMPLE, token_hex(8)
        return trace

    def end(self, trace: TraceContext, method: str, route: str, status: int, seconds: float) -> None:
        if not (trace.sampled and trace.span_id) or route in _UNTRACED:
            return
        method = method if method in _METHODS else "_OTHER"
        attributes = {"http.request.method": method, "http.route": route, "http.response.status_code": status}
        attributes["error.type"] = str(status) if status >= 500 else ""
        name, ids = f"{method} {route}".strip(), (trace.span_id, trace.parent_id)
        self._export(trace, ids, name, SpanKind.SERVER, time.time() - seconds, seconds, attributes)

    def add_entry(self, tenant: str, name: str, entry: Entry) -> None:
        if entry.kind not in _OPERATIONS or entry.status == "running" or not entry.trace_id:
            return
        if (trace := CURRENT.get()) is None:  # no request is waiting, as for a run that was picked up
            trace = self.begin(TraceContext(entry.trace_id))
            trace.span_id = None
        if not trace.sampled:
            return
        operation, name = _OPERATIONS[entry.kind], name.removeprefix(AGENT) if entry.kind == "run" else name
        attributes = {
            "gen_ai.operation.name": operation,
            "error.type": entry.error_type,
            "reach.tenant": tenant,
            "reach.status": entry.status,
            "reach.trace_id": entry.trace_id,
        } | self._particulars(tenant, name, entry)
        span_id, seconds = token_hex(8), (entry.duration_ms or 0) / 1000
        kind = SpanKind.CLIENT if entry.kind == "model" else SpanKind.INTERNAL
        ids = span_id, trace.span_id
        self._export(trace, ids, f"{operation} {name}", kind, entry.at - seconds, seconds, attributes)
        for attempt in decode(entry.snapshot)["attempts"] if entry.snapshot else ():
            self._add_attempt(trace, span_id, attempt)

    def _particulars(self, tenant: str, name: str, entry: Entry) -> dict[str, Any]:
        detail = entry.detail
        if entry.kind == "call":
            return {"gen_ai.tool.name": name, "gen_ai.tool.call.id": entry.call_id, "gen_ai.tool.type": "extension"}
        if entry.kind == "run":
            return {"gen_ai.agent.name": name, "reach.run_id": detail.get("run_id")}
        snapshot = self._runtime.catalog.tenants.get(tenant)
        model = snapshot.models.get(detail.get("model", name)) if snapshot else None
        return {
            "gen_ai.provider.name": model and _PROVIDERS.get(model.protocol, model.protocol),
            "gen_ai.request.model": name,
            "gen_ai.response.model": detail.get("model"),
            "gen_ai.response.finish_reasons": [detail["finish"]] if "finish" in detail else None,
            "gen_ai.usage.input_tokens": entry.input_tokens,
            "gen_ai.usage.output_tokens": entry.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": detail.get("cache_read_tokens"),
            "reach.cost": entry.cost,
        }

    def _add_attempt(self, trace: TraceContext, parent_id: str, attempt: dict[str, Any]) -> None:
        """The span that the server was told is its parent."""
        request, status = attempt["request"], attempt["reply"]["status"]
        if request["method"] not in _METHODS:
            return
        attributes = {
            "http.request.method": request["method"],
            "server.address": urlsplit(request["url"]).hostname,
            "http.response.status_code": status,
            "error.type": "_OTHER" if not status else str(status) if status >= 400 else None,
        }
        ids, seconds = (trace.attempt_id(attempt["started"]), parent_id), attempt["duration_ms"] / 1000
        self._export(trace, ids, request["method"], SpanKind.CLIENT, attempt["started"], seconds, attributes)

    def _export(
        self,
        trace: TraceContext,
        ids: tuple[str, str | None],
        name: str,
        kind: SpanKind,
        start: float,
        seconds: float,
        attributes: dict[str, Any],
    ) -> None:
        """`ids` are the span's own and its parent's."""
        span = ReadableSpan(
            name,
            _context(trace, ids[0]),
            _context(trace, ids[1]) if ids[1] else None,
            self._resource,
            {key: value for key, value in attributes.items() if value not in (None, "")},
            kind=kind,
            status=Status(StatusCode.ERROR if attributes["error.type"] else StatusCode.UNSET),
            start_time=round(start * 1e9),
            end_time=round((start + seconds) * 1e9),
            instrumentation_scope=_SCOPE,
        )
        self._processor.on_end(span)
