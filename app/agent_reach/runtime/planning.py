"""The two catalogs that `reach plan` compares."""

import tempfile
from dataclasses import replace
from pathlib import Path

from agent_reach.catalog.compiler import Catalog, Compiler
from agent_reach.config.folder import Folder, read_folder
from agent_reach.config.settings import Settings
from agent_reach.errors import SetupError
from agent_reach.outbound.resources import Resources
from agent_reach.runtime.git import Address, Checkout, NoConfig, start_git
from agent_reach.runtime.loading import ConfigOrigin, compile_cold


def load_both(settings: Settings, base: str) -> tuple[Catalog, Catalog]:
    """`base` is a folder, a Git URL, or a revision of the config's own repository. Unset variables are no error."""
    origin = ConfigOrigin(settings)
    variables, compiler = origin.variables(), Compiler(Resources(origin.settings), secrets=False)
    after = compile_cold(compiler, origin.folder(), variables)
    before = _read_base(settings.config, base, origin.options.git_timeout_seconds)
    return compile_cold(compiler, before, variables), after


def _read_base(config: str, base: str, timeout: float) -> Folder:
    if (address := Address.parse(base)) is None:
        # A bare word is a revision even if a folder has that name, which a pull request could arrange.
        if (own := Address.parse(config)) is None:
            address = _local(config, base)
        elif not base.startswith((".", "/")):
            address = replace(own, ref=base)
    if address is None:
        if not Path(base).is_dir():
            raise SetupError(
                f"'{base}' is not a folder, a Git URL or a revision of the config's repository. "
                "Give one to compare with, as in `reach plan origin/main`; in CI, fetch that branch first"
            )
        return read_folder(Path(base))
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return Checkout(address, Path(scratch), timeout).read()
        except NoConfig:
            if Address.parse(base):
                raise
            return Folder({})  # the change is the one that adds the config


def _local(folder: str, revision: str) -> Address | None:
    if revision.startswith((".", "/", "-")):
        return None
    asked = ["--show-toplevel", "--show-prefix", "--verify", f"{revision}^{{commit}}"]
    with start_git(["-C", folder, "rev-parse", *asked], {}) as git:
        lines = git.communicate()[0].splitlines()
    return None if git.returncode else Address(Path(lines[0]).as_uri(), lines[2], lines[1].strip("/"))
