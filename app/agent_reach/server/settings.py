"""What `reach serve` also takes as options."""

from pydantic import Field

from agent_reach.config.settings import EnvSettings


class ServeSettings(EnvSettings):
    host: str = "127.0.0.1"
    """The address to listen on. `0.0.0.0` lets other machines in."""
    port: int = Field(8000, ge=0, le=65535)
    """The port to listen on. 0 picks a free one."""
    workers: int = Field(1, ge=1, le=256)
    """Processes that share the port. More than one needs Linux."""
