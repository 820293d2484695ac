"""Who is calling. Only a credential decides this; context never does."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Any

CALLER_KEYS = frozenset({"tenant", "user_id", "role", "claims"})
LOCAL = "cli"
"""The key id of the `reach` command and of the Python API, which act for the operator and have no key."""
CONSOLE = "console:"
"""Before a person's key id, it names the agent that the console is for them. They can then confirm its calls."""
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def key_digest(credential: str) -> str:
    """A key is 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(credential.encode(errors="replace")).hexdigest()


def is_user_id(text: str) -> bool:
    return 0 < len(text) <= 256 and text == text.strip() and not CONTROL.search(text)


@dataclass(frozen=True, slots=True)
class Caller:
    tenant: str
    user_id: str
    role: str
    key_id: str
    """The credential: a key's id, or what identifies a token, a console sign-in or the command line."""
    approver: bool = False
    """A person's credential, not an agent's."""
    key_role: str | None = None
    """For a service key acting for an end user, its own role, which must allow the call too."""
    claims: dict[str, Any] = field(default_factory=dict)
    quotas: dict[str, Any] | None = None
    """The key's own quotas."""

    @property
    def credential(self) -> str:
        """The key or token that it rests on, whose revocation and quotas apply."""
        return self.key_id.removeprefix(CONSOLE)

    @property
    def roles(self) -> tuple[str, ...]:
        return (self.role,) if self.key_role in (None, self.role) else (self.role, str(self.key_role))

    @property
    def administers(self) -> bool:
        return self.approver and self.roles == ("admin",)

    def holds(self, role: str) -> bool:
        """A service key vouches only for its own role, unless it is an admin's."""
        return self.role == role and self.key_role in (None, role, "admin")

    def values(self) -> dict[str, Any]:
        """What templates and conditions see as `caller`."""
        return {"tenant": self.tenant, "user_id": self.user_id, "role": self.role, "claims": self.claims}

    def ambient(self, context: dict[str, Any]) -> dict[str, Any]:
        """What every template can read, beside its own names."""
        return {"caller": self.values(), "context": context}
