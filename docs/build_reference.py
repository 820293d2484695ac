"""Print docs/reference.md, from the models that validate the YAML and read the settings."""

import importlib
import json
import pkgutil

import agent_reach
from agent_reach.catalog.editor_schemas import editor_schema
from agent_reach.config.settings import EnvSettings

FILES = {
    "tenants": "A tenant's file",
    "capabilities": "A service file",
    "providers": "A provider file",
    "agents": "An agent's file",
}
HEAD = "| Key | Type | Default | Meaning |\n|---|---|---|---|"


def title(name):
    return name.rpartition("__")[2].removesuffix("Spec")


def type_of(schema):
    if not isinstance(schema, dict):
        return "any"
    if "$ref" in schema:
        name = title(schema["$ref"].rpartition("/")[2])
        return f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        kinds = [
            type_of(each) for each in schema["anyOf"] if each.get("type") != "null" and each.get("pattern") != r"\$\{"
        ]
        return " or ".join(dict.fromkeys(kinds))
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    for kind, key, words in (("array", "items", "list of"), ("object", "additionalProperties", "map of")):
        if schema.get("type") == kind and isinstance(schema.get(key), dict) and schema[key]:
            return f"{words} {type_of(schema[key])}"
    kind = schema.get("type", "any")
    return " or ".join(kind) if isinstance(kind, list) else kind


def table(schema, spell=str):
    lines = [" ".join(schema.get("description", "").split()), "", HEAD]
    for key, field in schema.get("properties", {}).items():
        if not isinstance(field, dict):
            continue
        default = "" if field.get("default") in (None, [], {}, "") else f"`{json.dumps(field['default'])}`"
        meaning = " ".join(field.get("description", "").split()).replace("|", r"\|")
        required = "required" if key in schema.get("required", ()) else default
        lines.append(f"| `{spell(key)}` | {type_of(field)} | {required} | {meaning} |")
    return "\n".join(lines).strip()


def settings():
    for module in pkgutil.walk_packages(agent_reach.__path__, "agent_reach."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    fields = {}
    for group in EnvSettings.__subclasses__():
        fields |= group.model_json_schema()["properties"]
    return table({"properties": dict(sorted(fields.items()))}, lambda key: f"REACH_{key.upper()}")


def reference():
    parts = ["# Reference\n\nEvery YAML key and setting.\n`make reference` writes this page from the models."]
    definitions = {}
    for name, heading in FILES.items():
        schema = editor_schema(name)
        parts.append(f"## {heading}\n\n{table(schema | {'description': ''})}")
        definitions |= {title(key): value for key, value in schema.get("$defs", {}).items()}
    parts.append(f"## Settings\n\n{settings()}")
    parts.append(
        "## Parts\n\nA service's `capabilities` take the keys of their kind's own part, such as HttpCapability."
    )
    for name, schema in sorted(definitions.items()):
        parts.append(f"### {name}\n\n{table(schema) if 'properties' in schema else type_of(schema)}")
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
