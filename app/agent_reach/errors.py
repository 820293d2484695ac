"""The exception tree. Every door turns these into its own protocol; nothing else reaches a caller."""

import logging
from typing import Any, Self

log = logging.getLogger(__name__)


class ReachError(Exception):
    """A failure whose message is safe to show, and written so that a model can correct itself."""

    type = "internal_error"
    status = 500
    retryable = False

    def __init__(self, message: str, *, retry_after: float | None = None, details: Any = None) -> None:
        super().__init__(message)
        self.message = message
        self.retry_after = retry_after
        self.details = details
        self.call_id: str | None = None

    def __str__(self) -> str:
        return self.message

    def to_json(self) -> dict[str, Any]:
        body = {"type": self.type, "message": self.message, "retryable": self.retryable}
        return body if self.details is None else body | {"details": self.details}

    @classmethod
    def from_json(cls, body: dict[str, Any], status: int) -> Self:
        """Rebuild a stored error, so that a replay answers as the first call did."""
        error = cls(body["message"], details=body.get("details"))
        error.type, error.retryable, error.status = body["type"], body["retryable"], status
        return error


def safe_error(error: Exception, trace_id: str) -> ReachError:
    """Only a ReachError may be shown. Any other is logged, and the caller gets the trace id to quote."""
    if isinstance(error, ReachError):
        return error
    log.error("a request failed", exc_info=error, extra={"trace_id": trace_id})
    return ReachError(f"Something went wrong on our side. The trace id is {trace_id}.")


# The caller, or its model, can put these right.


class BadRequest(ReachError):
    type, status = "bad_request", 400


class Unauthenticated(ReachError):
    type, status = "unauthenticated", 401


class Forbidden(ReachError):
    type, status = "forbidden", 403


class NotFound(ReachError):
    type, status = "not_found", 404


class Conflict(ReachError):
    type, status = "conflict", 409


class TooLarge(ReachError):
    type, status = "too_large", 413


class InvalidArguments(ReachError):
    type, status = "invalid_arguments", 422


class RateLimited(ReachError):
    type, status, retryable = "rate_limited", 429, True


# What a backend did.


class BackendError(ReachError):
    """A failure that we cannot classify, so it is not retried."""

    type, status = "backend_error", 502


class BusinessError(BackendError):
    """The backend understood the request and said no. Nothing was done."""

    type = "business_error"


class TransientError(BackendError):
    """The backend may do better on another try. `sent=False` claims proof that it did nothing."""

    type, retryable = "backend_unavailable", True

    def __init__(
        self, message: str, *, sent: bool = True, retry_after: float | None = None, details: Any = None
    ) -> None:
        super().__init__(message, retry_after=retry_after, details=details)
        self.sent = sent


class Timeout(TransientError):
    type, status = "timeout", 504


class OutcomeUnknown(ReachError):
    """A write may or may not have happened. Only a person can find out."""

    type, status = "outcome_unknown", 502


# The operator can put these right. Nothing was done.


class Unavailable(ReachError):
    type, status, retryable = "unavailable", 503, True


class Overloaded(Unavailable):
    type = "overloaded"


class CircuitOpen(Unavailable):
    type = "circuit_open"


class StoreUnavailable(Unavailable):
    type = "store_unavailable"


class SetupError(ReachError):
    """A setting, plugin or config folder that stops us from starting."""

    type = "setup_error"
