"""The security log: a line for each thing that someone was not allowed to do."""

import logging

from agent_reach.access.caller import Caller

_log = logging.getLogger("agent_reach.security")


def log_denial(name: str, why: str, caller: Caller | None, trace_id: str) -> None:
    """`caller` is None when no credential was accepted."""
    who = {"tenant": caller.tenant, "user_id": caller.user_id} if caller else {}
    _log.warning("denied %s: %s", name, why, extra=who | {"trace_id": trace_id})
