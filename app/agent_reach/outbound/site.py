"""What a kind or protocol is given when its file is compiled: its owner's grant, files and resources."""

import posixpath
from collections.abc import Awaitable, Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from agent_reach.config.document import Place
from agent_reach.config.problems import suggest
from agent_reach.config.secrets import Masker
from agent_reach.outbound.bounds import bounds_of
from agent_reach.outbound.breaker import Breaker, BreakerSpec
from agent_reach.outbound.client import Client
from agent_reach.outbound.gate import Gate
from agent_reach.outbound.hosts import HostNotGranted, Hosts
from agent_reach.outbound.messages import TransportOptions
from agent_reach.outbound.resources import Resources, Shared
from agent_reach.outbound.retry import Timeouts


@dataclass
class Site:
    file: str
    hosts: Hosts
    resources: Resources
    files: Mapping[str, bytes] = field(default_factory=dict)
    masker: Masker = field(default_factory=Masker)
    """This file's secrets. Add any that are derived from them, such as a token or a Basic header."""
    files_read: dict[str, bytes | None] = field(default_factory=dict)

    @property
    def tenant(self) -> str | None:
        """None for the operator, whose files alone may name commands, imports, sockets and local databases."""
        return self.hosts.tenant

    def check_url(self, url: str, place: Place) -> None:
        """At load time. The client checks again on every request."""
        try:
            self.hosts.check_url(url)
        except HostNotGranted as error:
            place.problem(error.message)

    def read(self, name: str, place: Place) -> bytes | None:
        """A file beside this one or below it, from the same revision."""
        home = posixpath.dirname(self.file)
        path = posixpath.normpath(posixpath.join(home, name.replace("\\", "/")))
        # The folders below the operator's files are tenants'.
        if not path.startswith(f"{home}/") or (self.tenant is None and posixpath.dirname(path) != home):
            place.problem(f"'{name}' is outside {home}/; keep the file in that folder")
            return None
        content = self.files_read[path] = self.files.get(path)
        if content is None:
            beside = [other.removeprefix(f"{home}/") for other in self.files if other.startswith(f"{home}/")]
            place.problem(f"there is no file '{name}' in {home}/; {suggest(name, beside)}")
        return content

    def share[T](
        self, key: Hashable, make: Callable[[], T], close: Callable[[T], Awaitable[Any]] | None = None
    ) -> Shared[T]:
        """`key` must hold all the resolved config that `make` uses. Keep the handle for as long as it is needed."""
        return self.resources.share((self.tenant, key), make, close)

    def client(
        self, timeouts: Timeouts, *, ca: bytes | None = None, identity: bytes | None = None, cancellable: bool = False
    ) -> Client:
        options = TransportOptions(timeouts.connect, timeouts.read, ca, identity, cancellable)
        make = self.resources.transport
        transport = self.share(options, lambda: make(options), lambda opened: opened.close())
        return Client(self.hosts, transport, self.resources.settings.max_reply_bytes)

    def gate(self, name: str, limit: int) -> Shared[Gate]:
        """`limit` is for all workers and replicas together."""
        bounds, owner = bounds_of(self.resources), self.tenant
        return self.share(("gate", self.file, name, limit), lambda: bounds.get().gate(owner, name, limit))

    def breaker(self, name: str, spec: BreakerSpec, target: Hashable) -> Shared[Breaker]:
        """`target` is the resolved address, so that pointing at another server starts afresh."""
        bounds, owner = bounds_of(self.resources), self.tenant
        return self.share(("breaker", self.file, name, spec, target), lambda: bounds.get().breaker(owner, name, spec))
