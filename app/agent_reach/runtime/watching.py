"""Noticing that the config has changed.

By looking, not by inotify: a look sees swapped symlinks, network disks and container mounts alike, and with nothing
changed it costs one `stat` for each file.
"""

import asyncio
import time
from contextlib import suppress

from agent_reach.runtime.live import LiveConfig

LOOK_SECONDS = 0.7


class Watcher:
    def __init__(self, config: LiveConfig) -> None:
        self._config, self._fetched_at = config, time.monotonic()

    async def look(self) -> None:
        """Wait for the next look or a webhook, and reload whatever has changed."""
        config, options = self._config, self._config.origin.options
        with suppress(TimeoutError):
            async with asyncio.timeout(LOOK_SECONDS):
                await config.nudged.wait()
        due = config.nudged.is_set()
        config.nudged.clear()
        if config.origin.checkout:
            due |= options.reload and time.monotonic() - self._fetched_at >= options.git_poll_seconds
        else:
            due |= options.reload
        if not due and (config.origin.checkout or options.git_webhook_secret):
            due = await config.behind()  # a webhook reaches one process, and the others learn of it from the store
        if due or options.reload:
            await config.reload(fetch=due, settle=True)
        else:
            await config.record()
        if due:
            self._fetched_at = time.monotonic()
