"""Turn each stored audit entry into metrics, a log line and a span."""

import logging
import os
from collections.abc import Sized
from typing import TYPE_CHECKING

from agent_reach.catalog.agents import AGENT
from agent_reach.errors import SetupError
from agent_reach.observe.metrics import Metrics
from agent_reach.runtime.runtime import Runtime
from agent_reach.store.records import Entry

if TYPE_CHECKING:
    from agent_reach.observe.spans import Spans

UNKNOWN = "(unknown)"
_LOGGED = ("kind", "status", "trace_id", "call_id", "user_id", "role", "error_type", "duration_ms")

log = logging.getLogger("agent_reach.audit")


class Monitor:
    def __init__(self, runtime: Runtime, requests: Sized) -> None:
        self._runtime = runtime
        self.metrics = Metrics(runtime, requests)
        self.spans = _configured_spans(runtime)
        runtime.observers.append(self._observe)

    def close(self) -> None:
        if self.spans:
            self.spans.close()

    def _observe(self, tenant: str, entry: Entry) -> None:
        name = self._known_name(tenant, entry)
        self.metrics.count_entry(tenant, name, entry)
        level = logging.WARNING if entry.status == "outcome_unknown" else logging.DEBUG
        if log.isEnabledFor(level):
            fields = {field: getattr(entry, field) for field in _LOGGED}
            log.log(level, "%s %s: %s", entry.kind, name, entry.status, extra=fields | {"tenant": tenant})
        if self.spans:
            try:
                self.spans.add_entry(tenant, name, entry)
            except Exception:  # the work is done and recorded, so its caller must get the answer
                log.exception("a span could not be made")

    def _known_name(self, tenant: str, entry: Entry) -> str:
        """Only a name from the config: a refused request's is whatever its caller typed."""
        if (snapshot := self._runtime.catalog.tenants.get(tenant)) is None:
            return UNKNOWN
        name = entry.name
        known = name in snapshot.capabilities or name in snapshot.models or name.removeprefix(AGENT) in snapshot.agents
        return name if known else UNKNOWN


def _configured_spans(runtime: Runtime) -> Spans | None:
    wanted = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    if not wanted or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    try:
        from agent_reach.observe.spans import Spans
    except ModuleNotFoundError:
        raise SetupError("An OTLP endpoint is set, which needs: pip install 'agent-reach[otel]'") from None
    return Spans(runtime)
