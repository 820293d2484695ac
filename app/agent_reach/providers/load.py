"""Compile a provider file into its models."""

import re
from typing import Any

from agent_reach.config.document import Document, Place
from agent_reach.config.problems import suggest
from agent_reach.config.secrets import looks_secret, secrets_in
from agent_reach.config.spec import Spec, parse
from agent_reach.errors import SetupError
from agent_reach.outbound.certificates import read_certificates
from agent_reach.outbound.headers import check_key, check_value, header_name
from agent_reach.outbound.site import Site
from agent_reach.providers.endpoint import Endpoint
from agent_reach.providers.model import Model
from agent_reach.providers.parameters import merged
from agent_reach.providers.presets import presets, recognised_quirks, settings_of
from agent_reach.providers.protocol import PROTOCOLS, Protocol
from agent_reach.providers.spec import ModelSpec, ProviderSpec, Quirks
from agent_reach.providers.tokens import ESTIMATOR, load_counter

_NAME = re.compile(r"(?!agent/)\w[\w.:/@+-]{0,127}")
_POOL_KEYS = {"pool", "description", "fallback", "context_window", "fit"}


def load_models(document: Document, site: Site, off: str | None) -> dict[str, Model]:
    """Problems are noted in `document`. `off` is why an optional file's models cannot be called."""
    root = document.root
    data = _with_preset(document.data, root)
    protocol = _protocol(data, root)
    if protocol is None or (provider := parse(protocol.spec, data, root)) is None:
        return {}
    site.masker.add(*(secret.strip() for secret in secrets_in(provider)))
    for name, value in (provider.headers | provider.query).items():
        if looks_secret(name):
            site.masker.add(value.strip().rpartition(" ")[2])  # less any scheme, such as Bearer
    if not provider.models:
        (root / "models").problem("name at least one model, as in `models: {chat: {id: the-vendor-s-name}}`")
    if not all(spec.pool for spec in provider.models.values()):
        _check_connection(provider, site, root, off)
    return {name: _model(name, protocol, provider, site, root, off) for name in provider.models}


def provider_schema() -> dict[str, Any]:
    """JSON Schema of a provider file, for editors. It has the keys of every protocol."""
    schema = ProviderSpec.model_json_schema()
    for name in PROTOCOLS.names:
        schema = merged(PROTOCOLS.load(name).spec.model_json_schema(), schema)
    return merged(schema, {"properties": {"protocol": {"enum": PROTOCOLS.names}, "preset": {"enum": list(presets())}}})


def _with_preset(data: Any, root: Place) -> Any:
    if not isinstance(data, dict) or data.get("preset") is None:
        return data
    # So that llama.cpp, LM Studio and Azure_OpenAI work as people write them.
    known = {re.sub("[^a-z]", "", name): name for name in presets()}
    if name := known.get(re.sub("[^a-z]", "", str(data["preset"]).lower())):
        return merged(settings_of(name), {key: value for key, value in data.items() if value is not None})
    (root / "preset").problem(f"unknown preset '{data['preset']}'; {suggest(str(data['preset']), presets())}")
    return data


def _protocol(data: Any, root: Place) -> type[Protocol] | None:
    name = str(data.get("protocol") or "openai") if isinstance(data, dict) else "openai"
    if name not in PROTOCOLS.names:
        (root / "protocol").problem(f"unknown protocol '{name}'; {suggest(name, PROTOCOLS.names)}")
        return None
    try:
        return PROTOCOLS.load(name)
    except SetupError as error:
        (root / "protocol").problem(error.message)
        return None


def _check_connection(provider: ProviderSpec, site: Site, root: Place, off: str | None) -> None:
    address = root / ("base_url" if "base_url" in root.document.data else "preset")
    if not provider.preset and "protocol" not in provider.model_fields_set:
        root.problem(f"add `protocol`, one of {', '.join(PROTOCOLS.names)}; or a `preset`")
    if not provider.base_url:
        if provider.preset is None or "protocol" in provider.model_fields_set:
            address.problem("'base_url' is required; add the server's address, as the vendor's own SDK takes it")
    elif "?" in provider.base_url or "#" in provider.base_url:
        address.problem("base_url cannot hold a query; put its parameters under `query`")
    elif not (off and address.unresolved):
        site.check_url(provider.base_url, address)
    if provider.api_key:
        check_key(provider.api_key.get_secret_value().strip(), root / "api_key")
    if provider.api_key_header:
        header_name(provider.api_key_header, root / "api_key_header")
    for name, value in provider.headers.items():
        if name.lower() != "connection":  # `close` is the cure for a server that mishandles keep-alive
            header_name(name, root / "headers" / name)
        check_value(value, root / "headers" / name)


def _over[S: Spec](under: S, over: S) -> S:
    return under.model_copy(update={name: getattr(over, name) for name in over.model_fields_set})


def _resolved(name: str, provider: ProviderSpec) -> ModelSpec:
    spec = provider.models[name]
    model_id = spec.id or name
    known = {} if provider.preset else recognised_quirks(provider.protocol, provider.base_url, model_id)
    return spec.model_copy(
        update={
            "id": model_id,
            "tools": spec.tools if provider.native_tools or "tools" in spec.model_fields_set else "prompt",
            "quirks": _over(_over(Quirks(**known), provider.quirks), spec.quirks),
            "timeouts": _over(provider.timeouts, spec.timeouts),
            "retry": _over(provider.retry, spec.retry),
        }
    )


def _model(name: str, kind: type[Protocol], provider: ProviderSpec, site: Site, root: Place, off: str | None) -> Model:
    place, spec = root / "models" / name, _resolved(name, provider)
    if not _NAME.fullmatch(name):
        place.problem("a model's name has letters, digits and . : / @ + - _, and cannot start with agent/", at_key=True)
    if spec.fit and not spec.context_window and not spec.pool:
        (place / "fit").problem("`fit` needs `context_window`; add the model's size in tokens")
    counter, endpoint = ESTIMATOR, None
    if spec.pool:
        for key in provider.models[name].model_fields_set - _POOL_KEYS:
            (place / key).problem(f"a pool has no '{key}' of its own; set it on the members", at_key=True)
    else:
        protocol = kind(provider, spec, root)
        if not off:
            counter = load_counter(spec.tokenizer, site, place / "tokenizer")
            client = site.client(spec.timeouts, ca=read_certificates(provider.ca, site, root / "ca"), cancellable=True)
            endpoint = Endpoint(name, protocol, client, counter, site.masker)
    references = [(other, place / "fallback" / index) for index, other in enumerate(spec.fallback)]
    references += [(other, place / "pool" / other) for other in spec.pool]
    return Model(
        name=name,
        owner=site.tenant,
        place=place,
        off=off,
        protocol=provider.protocol,
        spec=spec,
        references=references,
        retry=spec.retry,
        timeouts=spec.timeouts,
        gate=site.gate(f"the provider in {site.file}", provider.concurrency),
        breaker=site.breaker(f"The model '{name}'", provider.breaker, (provider.base_url, spec.id)),
        masker=site.masker,
        counter=counter,
        endpoint=endpoint,
    )
