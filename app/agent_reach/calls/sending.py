"""Send a call with retries, and shape its reply. This is where a write's outcome is found to be unknown."""

import asyncio
import logging
from typing import Any

from agent_reach.calls.call import Call
from agent_reach.capabilities.kind import Adapter
from agent_reach.catalog.capability import Capability
from agent_reach.config.templates import TemplateError
from agent_reach.errors import BackendError, BusinessError, OutcomeUnknown, ReachError, TransientError
from agent_reach.outbound.hosts import HostNotGranted
from agent_reach.outbound.retry import with_retries

log = logging.getLogger(__name__)


def unknown(name: str, cause: str) -> OutcomeUnknown:
    return OutcomeUnknown(
        f"{name} may or may not have been carried out. {cause} Do not repeat it: a person must check the backend."
    )


async def send(call: Call, adapter: Adapter[Any]) -> Any:
    """The backend's reply. A write raises OutcomeUnknown unless it is certain that nothing was done."""
    capability, spec = call.capability, call.capability.spec
    repeatable = capability.level == "read" or adapter.repeatable
    doubts = 0

    async def attempt() -> Any:
        nonlocal doubts
        doubts += 1  # first, so that it stands if the total timeout cuts the attempt off
        try:
            return await adapter.send(call.prepared, call.invocation)
        except ReachError as error:
            if _did_nothing(error):
                doubts -= 1
            raise
        except asyncio.CancelledError:
            if not call.invocation.in_doubt:
                doubts -= 1
            raise
        except Exception as error:
            log.error("%s failed with %s", capability.name, type(error).__name__, extra={"call_id": call.id})
            raise BackendError(f"The adapter failed with {type(error).__name__}.") from error

    def should_retry(error: ReachError) -> bool:
        if isinstance(error, TransientError):
            return repeatable or not error.sent
        return repeatable and isinstance(error, BusinessError) and _declared_transient(capability, error)

    try:
        return await with_retries(
            attempt,
            retry=spec.retry,
            total=spec.timeouts.total,
            breaker=capability.breaker.get(),
            should_retry=should_retry,
        )
    except ReachError as error:
        _mask(capability, error)
        if doubts and capability.level != "read":
            raise unknown(capability.name, error.message) from error
        raise


def broken(call: Call, error: Exception) -> ReachError:
    """For a fault of ours after sending. Its text may quote the reply, so only its type is told."""
    name, cause = call.capability.name, f"Its reply could not be handled ({type(error).__name__})."
    log.error("%s: %s", name, cause, extra={"call_id": call.id})
    return BackendError(cause) if call.capability.level == "read" else unknown(name, cause)


def _mask(capability: Capability, error: ReachError) -> None:
    error.message, error.details = capability.masker.text(error.message), capability.masker.data(error.details)


def _did_nothing(error: ReachError) -> bool:
    if isinstance(error, TransientError):
        return not error.sent
    return isinstance(error, BusinessError | HostNotGranted) or not isinstance(error, BackendError | OutcomeUnknown)


def _declared_transient(capability: Capability, error: BusinessError) -> bool:
    details = error.details if isinstance(error.details, dict) else {}
    try:
        return bool(capability.retry_when and capability.retry_when({"error": {"message": error.message} | details}))
    except TemplateError:
        return False


def shape(capability: Capability, reply: Any) -> Any:
    """The result that the caller sees."""
    try:
        result = capability.select(reply) if capability.select else reply
        if capability.output and (faults := capability.output.faults(result)):
            raise BackendError(f"The backend's reply does not match the declared output: {'; '.join(faults)}.")
    except BackendError as error:
        _mask(capability, error)
        if capability.level == "read":
            raise
        raise unknown(capability.name, f"The backend accepted it, but: {error.message}") from error
    return capability.masker.data(result)
