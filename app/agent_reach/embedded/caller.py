"""The caller that a program or a command names. It holds the config and the database, and so needs no key."""

import getpass

from agent_reach.access.caller import LOCAL, Caller, is_user_id
from agent_reach.access.keys import USER_ID_RULE
from agent_reach.catalog.snapshot import Snapshot
from agent_reach.config.problems import suggest
from agent_reach.errors import BadRequest, NotFound


def local_caller(snapshot: Snapshot, user: str | None, role: str) -> Caller:
    tenant = snapshot.tenant.name
    if role not in snapshot.roles:
        raise NotFound(f"{tenant} has no role '{role}'; {suggest(role, snapshot.roles)}")
    try:
        user = getpass.getuser() if user is None else user
    except OSError:  # as in a container that runs under a bare uid
        raise BadRequest("This account has no login name. Say who acts with --user, or in Python user=.") from None
    if not isinstance(user, str) or not is_user_id(user):
        raise BadRequest(f"user: {USER_ID_RULE}.")
    return Caller(tenant, user, role, LOCAL)
