"""One file at a time: parse it, fill in its variables, build it, and remember it for the next reload."""

import logging
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from agent_reach.config.document import Document
from agent_reach.config.folder import Folder
from agent_reach.config.problems import Problem
from agent_reach.config.variables import Usage, expand
from agent_reach.config.yaml import read_yaml
from agent_reach.outbound.hosts import Hosts
from agent_reach.outbound.resources import Resources
from agent_reach.outbound.site import Site

Variables = Mapping[str, str]

log = logging.getLogger(__name__)


class Kept[T]:
    """What was built before. A name can have several versions, since one reload may try the new and the last good."""

    def __init__(self) -> None:
        self._earlier: dict[str, list[T]] = {}
        self._used: dict[str, list[T]] = {}

    def get(self, name: str, fits: Callable[[T], bool], build: Callable[[], T]) -> T:
        used = self._used.setdefault(name, [])
        if (found := next(filter(fits, used), None)) is None:
            used.append(found := next(filter(fits, self._earlier.get(name, ())), None) or build())
        return found

    def forget(self) -> None:
        """Let go of what has not been asked for since the last time, and so of its pools."""
        self._earlier, self._used = self._used, {}


@dataclass(frozen=True, slots=True)
class Grant:
    """What a file's owner may reach. The default is the operator's, which is everything."""

    hosts: Hosts = field(default_factory=Hosts)
    env: tuple[str, ...] | None = ()
    """None if it is not known, and then no variable is read or reported."""


@dataclass(eq=False)
class Source:
    """A file on its way to being built."""

    content: bytes
    grant: Grant
    document: Document
    written: Any
    """Its data before variables were filled in, so without secrets."""
    usage: Usage
    site: Site
    off: str | None = None
    """Set by a builder for an optional file whose variables are unset, which is then no error."""

    @property
    def name(self) -> str:
        return PurePosixPath(self.document.file).stem


@dataclass(frozen=True, eq=False)
class Loaded[T]:
    source: Source
    value: T | None
    """With `problems`, it is good only for checking other files against."""
    problems: list[Problem]
    unchecked: list[Problem]


def without_anchors(data: dict[str, Any]) -> dict[str, Any]:
    """`x-` keys at the top of a file are a home for anchors."""
    return {key: value for key, value in data.items() if not key.startswith("x-")}


class Loader:
    def __init__(self, resources: Resources, *, secrets: bool = True) -> None:
        """With `secrets=False`, a value whose variable is unset is listed as unchecked, and is no problem."""
        self._resources, self._secrets = resources, secrets
        self._kept: Kept[Loaded[Any]] = Kept()

    def begin(self, folder: Folder, variables: Variables, pinned: Mapping[str, Variables]) -> None:
        self._folder, self._variables, self._pinned = folder, variables, pinned

    def forget(self) -> None:
        self._kept.forget()

    def load[T](self, file: str, grant: Grant, build: Callable[[Source], T | None]) -> Loaded[T]:
        variables, files = self._pinned.get(file, self._variables), self._folder.files

        def unchanged(loaded: Loaded[Any]) -> bool:
            source = loaded.source
            return (
                source.content == files[file]
                and source.grant == grant
                and all(variables.get(name) == value for name, value in source.usage.values.items())
                and all(files.get(name) == content for name, content in source.site.files_read.items())
            )

        return self._kept.get(file, unchanged, lambda: self._build(file, grant, variables, build))

    def _build[T](
        self, file: str, grant: Grant, variables: Variables, build: Callable[[Source], T | None]
    ) -> Loaded[T]:
        content = self._folder.files[file]
        document = read_yaml(file, content)
        if isinstance(document.data, dict):
            document.data = without_anchors(document.data)
        elif document.data is not None:
            document.root.problem("the file should be a mapping of keys to values, written `key: value`")
            document.data = None
        written = document.data
        usage = expand(document, variables, grant.hosts.tenant, grant.env)
        site = Site(file, grant.hosts, self._resources, self._folder.files)
        site.masker.add(*(usage.values[name] or "" for name in usage.secret))
        source = Source(content, grant, document, written, usage, site)
        try:
            value = None if document.data is None else build(source)
        except Exception as error:  # a fault in a kind or a plugin must not stop every other tenant's reload
            log.error("compiling %s failed\n%s", file, site.masker.text(traceback.format_exc()))
            document.root.problem(f"compiling this file failed with {type(error).__name__}; the log has the details")
            value = None
        site.files = {}  # or a file that never changes would keep a whole old revision in memory
        document.data = None  # the specs have what they need of it

        def masked(problem: Problem) -> Problem:
            return Problem(problem.file, problem.line, problem.column, site.masker.text(problem.message))

        problems = list(map(masked, document.problems))
        if self._secrets:
            return Loaded(source, value, problems + ([] if source.off else list(usage.unset)), [])
        unchecked = [
            Problem(at.file, at.line, at.column, f"not checked: needs the variable {name}")
            for at, name in usage.unset.items()
        ]
        return Loaded(source, value, problems, unchecked)
