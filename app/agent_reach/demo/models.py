"""Find a real model for the demo's agents."""

from collections.abc import Mapping
from dataclasses import dataclass

import httpx

_BY_KEY = {"ANTHROPIC_API_KEY": "sonnet", "OPENAI_API_KEY": "gpt"}


@dataclass(frozen=True)
class Found:
    description: str
    model: str
    variables: dict[str, str]


def find_model(variables: Mapping[str, str]) -> Found | None:
    """A local model first, since it costs nothing."""
    if local := _ollama(variables.get("OLLAMA_URL") or "http://127.0.0.1:11434", variables.get("OLLAMA_MODEL")):
        return local
    return next(
        (Found(f"{model}, with {key}", model, {}) for key, model in _BY_KEY.items() if variables.get(key)), None
    )


def _ollama(url: str, wanted: str | None) -> Found | None:
    try:
        with httpx.Client(base_url=url, timeout=3, trust_env=False) as ollama:
            names = [wanted] if wanted else [model["name"] for model in ollama.get("/api/tags").json()["models"]]
            able = {
                name: ollama.post("/api/show", json={"model": name}).json().get("capabilities", []) for name in names
            }
    except httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError, AttributeError:
        return None
    for needed, tools in (("tools", "native"), ("completion", "prompt")):
        for name in (name for name in names if needed in able[name]):
            return Found(f"{name}, on Ollama", "local", {"OLLAMA_MODEL": name, "OLLAMA_TOOLS": tools})
    return None
