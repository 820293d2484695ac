"""What passes from one step of a capability to the next."""

from collections.abc import Mapping
from typing import Any

from agent_reach.catalog.capability import Capability, Step
from agent_reach.config.operations import ABSENT


class Walk:
    """Whoever walks says what each step gave: a real call, a test's reply or a recording."""

    def __init__(self, capability: Capability, values: Mapping[str, Any]) -> None:
        self._result = capability.steps_result
        self._last: Any = None
        self.values = {**values, "steps": {}}

    def takes(self, step: Step) -> bool:
        return not step.when or bool(step.when(self.values))

    def gave(self, step: Step, result: Any) -> None:
        self._last = result
        if step.spec.id:
            self.values["steps"][step.spec.id] = result

    def result(self) -> Any:
        result = self._result(self.values) if self._result else self._last
        return None if result is ABSENT else result
