"""LiteLLM's proxy as its production guide has it: one Uvicorn worker and a master key. No database, so no records."""

import json
import secrets
from contextlib import contextmanager

from bench import ours
from bench.peers._install import from_pypi
from tests.support.programs import free_port

_BUNDLED = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
"""It fetches each of these from the web unless told to use its own copy."""
_ENV = {"LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR", "DISABLE_ADMIN_UI": "True"}
_NO_ACCESS_LOG = {"version": 1, "disable_existing_loggers": False, "loggers": {"uvicorn.access": {"level": "ERROR"}}}


def config(upstream, key):
    def model(name, known_as, path):
        # Names from its own list of models, so that it takes no slow path for an unknown one.
        parameters = {"model": known_as, "api_base": upstream + path, "api_key": "sk-upstream-key"}
        return {"model_name": name, "litellm_params": parameters}

    return {
        "model_list": [
            model("plain", "openai/gpt-4o-mini", "/plain/v1"),
            model("stream", "openai/gpt-4o-mini", "/stream/v1"),
            model("claude", "anthropic/claude-sonnet-4-5", "/anthropic"),
        ],
        "general_settings": {"master_key": key, "disable_spend_logs": True, "disable_error_logs": True},
        "litellm_settings": {"telemetry": False},
        "router_settings": {"routing_strategy": "simple-shuffle"},
    }


@contextmanager
def start(rig):
    folder, version = from_pypi("litellm", "litellm[proxy]", "opentelemetry-sdk", "uvloop", "httptools")
    key, port = f"sk-{secrets.token_hex(24)}", free_port()
    (rig.folder / "litellm.yaml").write_text(json.dumps(config(rig.upstream, key)))
    (rig.folder / "logging.json").write_text(json.dumps(_NO_ACCESS_LOG))
    command = [folder / "bin/litellm", "--host", "127.0.0.1", "--port", port, "--num_workers", 1]
    command += ["--config", "litellm.yaml", "--log_config", "logging.json"]
    asks = ours.asks({"authorization": f"Bearer {key}"})
    with rig.start(command, port, env=_ENV | {f"LITELLM_LOCAL_{name}": "True" for name in _BUNDLED}) as server:
        server.ready, server.version = server.wait_until_ready("/health/liveliness"), version
        yield server, {work: asks[work] for work in ("chat", "history", "prose", "stream")}
