"""Headers from YAML."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from agent_reach.config.document import Place
from agent_reach.config.expressions import Scope, Values
from agent_reach.config.operations import ABSENT, as_text
from agent_reach.config.templates import compile_value
from agent_reach.config.variables import Expanded
from agent_reach.errors import InvalidArguments
from agent_reach.outbound.headers import CONTROL, header_name

_PLAIN = re.compile(r"accept.*|content-type|user-agent|soapaction|.*-version", re.IGNORECASE)
_WORDS = re.compile(
    r"(?:[A-Z]?[a-z]{1,12}|[A-Z]{2,3}|v?[0-9]{1,3})(?:[ ./=_-](?:[A-Z]?[a-z]{1,12}|[A-Z]{2,3}|[0-9]{1,3})){0,2}"
)
"""Such as `web`, `agent-reach`, `zh-CN` or `v2.1`, and unlike a key."""


def fixed_names(headers: Mapping[str, Any]) -> set[str]:
    """Those with one value for every call, which may be a credential whatever its name."""

    def harmless(name: str, value: Any) -> bool:
        written_out = not isinstance(value, Expanded) and _WORDS.fullmatch(as_text(value))
        return bool("{{" in as_text(value) or _PLAIN.fullmatch(name) or written_out)

    return {name.lower() for name, value in headers.items() if not harmless(name, value)}


def compile_headers(headers: Mapping[str, Any], scope: Scope, place: Place) -> Callable[[Values], dict[str, str]]:
    compiled = [
        (header_name(name, place / name), compile_value(value, scope, place / name)) for name, value in headers.items()
    ]

    def build(values: Values) -> dict[str, str]:
        built = {}
        for name, evaluate in compiled:
            if (value := evaluate(values)) is ABSENT or value is None:
                continue
            built[name] = text = ",".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
            if CONTROL.search(text):
                raise InvalidArguments(
                    f"The value for the {name} header cannot hold line breaks or control characters."
                )
        return built

    return build
