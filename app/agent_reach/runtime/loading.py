"""From settings to the config's files and variables, and to a catalog for commands that need no store."""

import gc
from collections.abc import Mapping
from pathlib import Path

from pydantic import PositiveFloat, SecretStr

from agent_reach.catalog.compiler import Catalog, Compiler
from agent_reach.config.folder import Folder, read_folder
from agent_reach.config.settings import EnvSettings, Settings
from agent_reach.config.variables import read_variables
from agent_reach.outbound.resources import Resources
from agent_reach.runtime.git import Address, Checkout

_MANY_OBJECTS = 200_000
"""About a thousand capabilities."""


class ReloadSettings(EnvSettings):
    reload: bool = True
    """Watch the config and its variables. Without it, only SIGHUP and the webhook reload."""
    git_poll_seconds: PositiveFloat = 30
    """How often a Git URL is fetched."""
    git_timeout_seconds: PositiveFloat = 30
    """How long one fetch may take."""
    git_webhook_secret: SecretStr | None = None
    """What GitHub or GitLab signs its webhook with. Unset, there is no webhook."""


class ConfigOrigin:
    """Where the config comes from: a folder, or a Git URL. `variables` are laid over those of the environment."""

    def __init__(self, settings: Settings, variables: Mapping[str, str] | None = None) -> None:
        self.options = ReloadSettings.load()
        address = Address.parse(settings.config)
        self.checkout = Checkout(address, settings.data_dir, self.options.git_timeout_seconds) if address else None
        self.name = str(address or Path(settings.config).absolute())
        """It holds no credentials."""
        self.settings = settings.model_copy(update={"config": str(self.checkout.root)}) if self.checkout else settings
        """With `config` a folder on this machine, which files' relative paths start from."""
        self._variables = {} if variables is None else variables

    def folder(self, earlier: Folder | None = None) -> Folder:
        return self.checkout.read(earlier) if self.checkout else read_folder(Path(self.settings.config), earlier)

    def variables(self) -> dict[str, str]:
        """A repository's `.env` is never read."""
        folder = None if self.checkout else Path(self.settings.config)
        return read_variables(folder, self.settings.secrets_dir) | dict(self._variables)


def compile_cold(compiler: Compiler, folder: Folder, variables: Mapping[str, str]) -> Catalog:
    """With the cycle collector kept away from it.

    Walking a large catalog takes a third of its load, and later stops a server for seconds. Snapshots hold no cycles,
    so frozen ones are still freed when they are replaced.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        return compiler.compile(folder, variables)
    finally:
        if gc.get_count()[0] > _MANY_OBJECTS:
            gc.freeze()
        if collecting:
            gc.enable()


def load_catalog(
    settings: Settings,
    resources: Resources | None = None,
    *,
    secrets: bool = True,
    variables: Mapping[str, str] | None = None,
) -> Catalog:
    """It may have problems. `variables` are laid over those of the environment."""
    origin = ConfigOrigin(settings, variables)
    resources = resources or Resources(settings)
    resources.settings = origin.settings
    return compile_cold(Compiler(resources, secrets=secrets), origin.folder(), origin.variables())
