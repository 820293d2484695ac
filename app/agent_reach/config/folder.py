"""A config folder read into memory. Compiling from this, not from the disk, makes a revision one fixed thing."""

import hashlib
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from agent_reach.config.problems import Problem
from agent_reach.config.yaml import MAX_BYTES
from agent_reach.errors import SetupError

SECTIONS = ("tenants", "capabilities", "providers", "agents")
YAML_SUFFIXES = (".yaml", ".yml")
# Files that YAML may point at. Anything else, such as a README or an editor's backup, is not read.
_SUFFIXES = (*YAML_SUFFIXES, ".wsdl", ".xsd", ".xml", ".json", ".pem", ".crt", ".cer", ".graphql", ".jinja")
# Clocks of file systems tick slowly, so a file this young could change again and keep its times.
_YOUNG_SECONDS = 2


def digest_files(files: Mapping[str, bytes]) -> str:
    hashed = hashlib.sha256()
    for name, content in sorted(files.items()):
        hashed.update(b"%s\0%d\0%s" % (name.encode(errors="replace"), len(content), content))
    return hashed.hexdigest()


@dataclass(frozen=True)
class Folder:
    files: dict[str, bytes]
    """By POSIX path from the folder's root, such as `capabilities/acme/order.yaml`."""
    problems: list[Problem] = field(default_factory=list)
    commit: str | None = None
    stamps: dict[str, tuple[int, ...]] = field(default_factory=dict, compare=False)
    """How each file looked on the disk, so that the next reading can pass over it."""

    @cached_property
    def revision(self) -> str:
        return (self.commit or digest_files(self.files))[:12]


def read_folder(root: Path, earlier: Folder | None = None, within: Path | None = None) -> Folder:
    """Reads only what has changed since `earlier`. No link may lead out of `within`."""
    # Resolved once, so that a symlink swapped meanwhile cannot give us half of each revision.
    real = Path(os.path.realpath(root))
    reader = _Reader(earlier or Folder({}), within and within.resolve())
    sections = [name for name in SECTIONS if (real / name).is_dir()]
    if not sections:
        raise SetupError(
            f"{root} is not a config folder: it has none of {'/, '.join(SECTIONS)}/. "
            "Run `reach init` to make one, or set REACH_CONFIG"
        )
    for name in sections:
        if reader.inside(str(real / name), f"{name}/", None):
            reader.directory(os.path.realpath(real / name), name, None)
    return reader.folder


class _Reader:
    """`fence` is a tenant's own folder, which none of its links may leave."""

    def __init__(self, earlier: Folder, within: Path | None) -> None:
        self.folder, self._earlier, self._within = Folder({}), earlier, within

    def _problem(self, name: str, message: str) -> None:
        self.folder.problems.append(Problem(name, 1, 1, message))

    def inside(self, path: str, name: str, fence: Path | None) -> bool:
        for limit, what in ((fence, "tenant's folder"), (self._within, "repository")):
            if limit and not Path(os.path.realpath(path)).is_relative_to(limit):
                self._problem(name, f"this link leaves the {what}; copy the file in")
                return False
        return True

    def directory(self, path: str, name: str, fence: Path | None) -> None:
        try:
            entries = sorted(os.scandir(path), key=lambda entry: entry.name)
        except OSError as error:
            self._problem(f"{name}/", f"cannot read the folder: {error.strerror}")
            return
        for entry in entries:
            if not entry.name.startswith((".", "#", "~", "__")):
                try:
                    self._entry(entry, f"{name}/{entry.name}", fence)
                except OSError as error:
                    self._problem(f"{name}/{entry.name}", f"cannot read the file: {error.strerror}")

    def _entry(self, entry: os.DirEntry[str], name: str, fence: Path | None) -> None:
        is_folder = entry.is_dir()
        if not is_folder and not name.lower().endswith(_SUFFIXES):
            return
        if entry.is_symlink() and not self.inside(entry.path, f"{name}/" if is_folder else name, fence):
            return
        if is_folder and fence and entry.is_symlink():
            self._problem(name, "links to folders are not followed; copy the folder in")
        elif is_folder:
            own = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
            self.directory(own, name, fence or Path(own))
        elif entry.is_file():
            self._file(entry, name)
        else:
            self._problem(name, "this is a broken link, or not a regular file")

    def _file(self, entry: os.DirEntry[str], name: str) -> None:
        found = entry.stat()
        if found.st_size > MAX_BYTES:
            self._problem(name, f"the file is over the limit of {MAX_BYTES >> 20} MB; split it")
            return
        stamp = (found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        settled, known = time.time() - found.st_ctime > _YOUNG_SECONDS, self._earlier.files.get(name)
        content = known if known and self._earlier.stamps.get(name) == stamp else Path(entry.path).read_bytes()
        self.folder.files[name] = known if known is not None and known == content else content  # one copy in memory
        if settled:
            self.folder.stamps[name] = stamp
