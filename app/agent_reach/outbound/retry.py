"""Retries with backoff inside one total deadline, for backends and models alike."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import Field

from agent_reach.config.spec import Seconds, Spec
from agent_reach.errors import ReachError, Timeout
from agent_reach.outbound.breaker import Breaker

Limit = Annotated[Seconds, Field(gt=0)]

MAX_BACKOFF = 8.0


class Timeouts(Spec):
    """In seconds."""

    connect: Limit = 3
    """To open a connection."""
    read: Limit = 10
    """For the reply to start, and between its pieces."""
    total: Limit = 30
    """For all attempts and the waits between them."""


class Retry(Spec):
    times: Annotated[int, Field(ge=0, le=10)] = 3
    """Retries after the first attempt."""
    backoff: Seconds = 1
    """The first wait. It doubles each time, up to 8 s, with a fifth of jitter either way."""

    def wait(self, retries_done: int) -> float:
        jittered: float = self.backoff * 2**retries_done * random.uniform(0.8, 1.2)
        return min(jittered, max(MAX_BACKOFF, self.backoff))


async def with_retries[T](
    attempt: Callable[[], Awaitable[T]],
    *,
    retry: Retry,
    total: float,
    breaker: Breaker,
    should_retry: Callable[[ReachError], bool],
) -> T:
    """Run `attempt` until it succeeds, `should_retry` says no, or tries or time run out. Raises its last error.

    The breaker counts the whole as one call, and as failed if its last error is `retryable`.
    """
    breaker.admit()
    now = asyncio.get_running_loop().time
    deadline, retries = now() + total, 0
    while True:
        try:
            async with asyncio.timeout_at(deadline):
                result = await attempt()
        except TimeoutError:
            breaker.failed()
            raise Timeout(f"There was no answer within {total:g} s.") from None
        except ReachError as error:
            wait = max(retry.wait(retries), error.retry_after or 0)
            if not should_retry(error) or retries == retry.times or now() + wait >= deadline:
                if error.retryable:
                    breaker.failed()
                elif error.status >= 500:  # it answered; a request refused before it left proves nothing
                    breaker.succeeded()
                raise
        else:
            breaker.succeeded()
            return result
        retries += 1
        await asyncio.sleep(wait)
