"""Settings, from `REACH_*` variables and `.env`."""

import os
import re
from pathlib import Path
from typing import Any, Literal, Self

from dotenv.main import resolve_variables
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from agent_reach.config.described import Described
from agent_reach.config.dotenv import Unreadable, read_dotenv
from agent_reach.errors import SetupError


class EnvSettings(BaseSettings, Described):
    """A part with settings of its own subclasses this, beside the code that reads them."""

    model_config = SettingsConfigDict(
        env_prefix="REACH_", env_ignore_empty=True, extra="ignore", frozen=True, defer_build=True
    )

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        """The first that has a setting wins: `overrides`, the environment, `.env`."""
        given = {name: value for name, value in overrides.items() if value is not None}
        written = resolve_variables(read_dotenv(Path(".env")).items(), override=True)
        written = {variable.upper(): value for variable, value in written.items()}
        for name in cls.model_fields.keys() - given.keys():
            value = None if os.environ.get(variable := f"REACH_{name.upper()}") else written.get(variable)
            if isinstance(value, Unreadable):
                raise SetupError(f"{variable}: {value.advice}")
            if value:
                given[name] = value
        try:
            return cls(**given)
        except ValidationError as error:
            lines = [
                f"REACH_{str(found['loc'][0]).upper()}: {found['msg'].removeprefix('Value error, ')}"
                for found in error.errors()
            ]
            raise SetupError("\n".join(lines)) from None


class Settings(EnvSettings):
    config: str = Field(".", repr=False)
    """The config folder, or a Git URL, which may hold credentials."""
    data_dir: Path = Path(".reach")
    """Where the SQLite database and the generated secret key live."""
    database_url: SecretStr | None = None
    """A `postgresql://` URL. Unset, the store is SQLite in the data folder."""
    redis_url: SecretStr | None = None
    """Redis or Valkey, for quotas that replicas share."""
    secret_key: SecretStr | None = None
    """Keys the audit chain and encrypts working state. Made in the data folder for SQLite; required with Postgres."""
    secrets_dir: Path | None = None
    """A folder with one file for each variable, as Docker and Kubernetes mount secrets."""
    public_url: str = "http://127.0.0.1:8000"
    """The address at which people reach this server, for approval links."""
    concurrency: PositiveInt = 200
    """Capability calls in flight at once, over all capabilities."""
    max_body_bytes: PositiveInt = 32 * 1024 * 1024
    """The largest request body."""
    max_nesting: PositiveInt = 64
    """The deepest JSON in a request."""
    max_reply_bytes: PositiveInt = 32 * 1024 * 1024
    """The largest reply from a backend or a model, after decompression."""
    client_timeout: PositiveFloat = 30
    """Seconds for which a client may sit idle, or stall in sending a request or reading its reply."""
    drain_delay: NonNegativeFloat = 2
    """Seconds between `/readyz` failing on SIGTERM and the port closing, for a load balancer to notice."""
    drain_timeout: NonNegativeFloat = 30
    """Seconds that work in flight then has to finish."""
    metrics_token: SecretStr | None = None
    """The bearer token that reads `/metrics`. Unset, nobody can."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """`debug` adds a line for each audit entry."""
    log_format: Literal["json", "text"] | None = None
    """Unset, text on a terminal and JSON anywhere else."""
    log_details: bool = False
    """Also log the text of exceptions and of libraries' messages, which may hold secrets and tenants' data."""

    @field_validator("public_url")
    @classmethod
    def _origin_only(cls, url: str) -> str:
        """The console's links and cookies start at the root."""
        if not re.fullmatch(r"https?://[^/?#@\s]+/?", url):
            raise ValueError("give a scheme and a host with no path, as in https://reach.example.com")
        return url.rstrip("/")
