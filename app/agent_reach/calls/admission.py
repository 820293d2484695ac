"""The start of the path: resolve the name, bind the arguments, and ask the policy. Nothing here touches anything."""

from typing import Any

from agent_reach.access.policy import decide
from agent_reach.calls.call import Call, Origin
from agent_reach.capabilities.kind import Invocation
from agent_reach.catalog.capability import Capability
from agent_reach.errors import Forbidden
from agent_reach.visit import Visit


class Denied(Forbidden):
    def __init__(self, name: str, rule: str) -> None:
        super().__init__(f"You may not make this call to {name}: {rule}.")
        self.rule = rule


def admit(visit: Visit, capability: Capability, given: Any, call_id: str, origin: Origin) -> Call:
    """Raises InvalidArguments or Denied."""
    caller, snapshot = visit.caller, visit.snapshot
    roles, name = snapshot.roles_of(caller), capability.name
    for role in roles:
        # Before binding, whose complaints would describe a tool that this caller is not shown.
        if not role.lists(name, caller):
            raise Denied(name, role.barrier(name))
    subject, context = origin.subject or (caller, visit.context)
    ambient = subject.ambient(context)
    arguments = capability.arguments.bind(given, ambient)
    values = arguments | ambient
    decision = decide(roles, name, values if subject is caller else values | {"caller": caller.values()})
    if decision.effect == "deny":
        raise Denied(name, decision.rule)
    invocation = Invocation(call_id, visit.trace_id, subject, context, arguments, values)
    call = Call(visit, capability, invocation, decision, origin)
    if capability.adapter:
        call.prepared = capability.adapter.prepare(invocation)
    return call
