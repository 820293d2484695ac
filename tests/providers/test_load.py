"""Provider files."""

import jsonschema_rs
import pytest
import tiktoken
from tokenizers import Tokenizer, models, pre_tokenizers

from agent_reach.config.yaml import read_yaml
from agent_reach.jsonio import dumps, loads
from agent_reach.outbound.hosts import Hosts
from agent_reach.providers.load import provider_schema
from agent_reach.providers.model import ModelOff
from agent_reach.providers.presets import presets
from agent_reach.providers.tokens import ESTIMATOR, estimate_text
from tests.providers.harness import WEATHER, Wire, ask, completion, load
from tests.support.docs import blocks
from tests.support.shared import REPO

HEAD = "protocol: openai\nbase_url: http://model.test\n"
ONE = "\nmodels: {m: {}}"
ACME = Hosts("acme", ("model.test",))


@pytest.mark.parametrize("name", presets())
def test_every_preset_loads_and_is_in_the_docs(name):
    address = "" if "base_url" in presets()[name] else "\nbase_url: https://mine.test"
    loaded, problems = load(f"preset: {name}{address}{ONE}")
    assert (problems, loaded["m"].protocol) == ([], presets()[name]["protocol"])
    assert loaded["m"].gate.get().limit == (20 if "127.0.0.1" in presets()[name].get("base_url", "") else 200)
    assert f"`{name}`" in (REPO / "docs" / "providers.md").read_text()


def test_the_examples_in_the_docs_load_and_fit_the_editor_schema():
    examples = blocks("providers.md", "yaml")
    assert examples
    for text in examples:
        assert load(text)[1] == []
        jsonschema_rs.validate(provider_schema(), loads(dumps(read_yaml("p.yaml", text.encode()).data)))
    assert not jsonschema_rs.is_valid(provider_schema(), {"protocol": "opnai", "models": {}})


def test_a_models_settings_lie_over_its_providers_and_those_over_the_presets():
    loaded, _ = load("""preset: Mistral
timeouts: {read: 30}
quirks: {stream_usage: true}
models:
  a: {timeouts: {total: 2m}, quirks: {call_ids: standard}, fit: trim, context_window: 99}
  b:
""")
    a, b = loaded.values()
    assert (a.timeouts.connect, a.timeouts.read, a.timeouts.total, b.timeouts.total) == (5, 30, 120, 600)
    assert (a.spec.quirks.call_ids, b.spec.quirks.call_ids, b.spec.quirks.stream_usage) == (
        "standard",
        "nine_characters",
        True,
    )
    assert (a.spec.id, a.spec.fit.strategy, a.spec.fit.ratio, b.spec.fit) == ("a", "trim", 0.8, None)
    assert a.gate is b.gate and a.breaker is not b.breaker


def test_a_vendors_address_brings_its_quirks():
    loaded, _ = load(f"protocol: openai\nbase_url: https://api.openai.com/v1/{ONE}")
    assert loaded["m"].spec.quirks.max_tokens_field == "max_completion_tokens"


def test_a_file_of_pools_needs_no_server():
    loaded, problems = load("models:\n  fast: {pool: {a: 3, b: 1}, fallback: c}\n  even: {pool: [a, b]}")
    assert (problems, loaded["fast"].spec.pool, loaded["even"].spec.pool) == ([], {"a": 3, "b": 1}, {"a": 1, "b": 1})
    assert [name for name, _ in loaded["fast"].references] == ["c", "a", "b"]


async def test_a_model_that_is_off_says_why():
    loaded, _ = load(HEAD + ONE, off="KEY is not set")
    with pytest.raises(ModelOff, match="KEY is not set"):
        await loaded["m"].complete(ask())


async def test_a_variant_tries_other_settings_on_the_same_server():
    wire = Wire()
    wire.model = wire.model.variant(wire.model.spec.model_copy(update={"tools": "prompt"}))
    await wire.complete(completion(content="Hi"), ask(tools=[WEATHER]))
    assert "tools" not in wire.sent


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("preset: depseek" + ONE, "1:9: unknown preset 'depseek'; did you mean 'deepseek'?"),
        ("protocol: antropic" + ONE, "1:11: unknown protocol 'antropic'; did you mean 'anthropic'?"),
        ("base_url: http://model.test" + ONE, "add `protocol`"),
        ("preset: azure-openai" + ONE, "'base_url' is required"),
        ("preset: openai" + ONE, "1:9: host api.openai.com:443 is not granted"),
        (HEAD + "models: {m: {contxt_window: 9}}", "did you mean 'context_window'?"),
        ("preset: groq\nbase_url: http://model.test\nmodels: {m: {tool: prompt}}", "3:14: unknown key 'tool'"),
        (HEAD + "models: {}", "at least one model"),
        (HEAD + "models: {agent/x: {}}", "cannot start with agent/"),
        (HEAD + "models: {m: {fit: trim}}", "needs `context_window`"),
        (HEAD + "models: {m: {pool: [a], id: x}}", "a pool has no 'id'"),
        (HEAD + "models: {m: {tokenizer: 'tiktoken:o200k_base'}}", "only the operator's files"),
        (HEAD + "api_key: 密钥" + ONE, "not ASCII"),
        (HEAD + "headers: {Host: other.test}" + ONE, "set from the request itself"),
        ("- a list", "should be a mapping"),
    ],
)
def test_a_mistake_is_reported_once_with_its_remedy(text, problem):
    (found,) = load(text, hosts=ACME)[1]
    assert problem in found


def test_a_ca_file_that_is_not_pem_is_a_load_error():
    (found,) = load(HEAD + "ca: ca.pem" + ONE, files={"providers/ca.pem": b"not a certificate"})[1]
    assert "holds no PEM certificate" in found


def test_keys_in_headers_and_queries_are_masked_too():
    loaded, _ = load(HEAD + "headers: {x-token: Bearer first-secret}\nquery: {key: second-secret}" + ONE)
    assert loaded["m"].masker.text("first-secret second-secret") == "*** ***"


@pytest.mark.parametrize(
    ("text", "least", "most"),
    [
        ("The quick brown fox jumps over the lazy dog. " * 10, 90, 125),
        ("今天天气很好，我们去公园散步吧。" * 10, 100, 200),
        ('{"id":2005000002,"total":19.99},' * 10, 140, 260),
        ("", 0, 0),
    ],
)
def test_the_estimate_is_near_what_real_tokenizers_count(text, least, most):
    assert least <= estimate_text(text) <= most


def test_tools_count_towards_the_estimate():
    assert ESTIMATOR.request(ask(tools=[WEATHER])) > ESTIMATOR.request(ask()) + 15


def test_an_operator_can_name_a_tokenizer_file():
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    text = HEAD + "models: {m: {tokenizer: 'huggingface:words.json'}}"
    loaded, problems = load(text, files={"providers/words.json": tokenizer.to_str().encode()})
    assert problems == []
    assert loaded["m"].counter.text("incomprehensibly longwinded") == 2
    assert "cannot load the tokenizer" in load(text, files={"providers/words.json": b"{}"})[1][0]


def test_an_operator_can_name_a_tiktoken_encoding(monkeypatch):
    ranks = {bytes([byte]): byte for byte in range(256)}
    encoding = tiktoken.Encoding("bytes", pat_str=r"\S+|\s+", mergeable_ranks=ranks, special_tokens={"<|end|>": 256})
    monkeypatch.setitem(tiktoken.registry.ENCODINGS, "bytes", encoding)  # the real ones are downloads
    loaded, problems = load(HEAD + "models: {m: {tokenizer: 'tiktoken:bytes'}}")
    assert (problems, loaded["m"].counter.text("好 <|end|>")) == ([], 11)
    assert "Unknown encoding" in load(HEAD + "models: {m: {tokenizer: 'tiktoken:none'}}")[1][0]


def test_a_provider_may_turn_keep_alive_off():
    assert load(HEAD + "headers: {Connection: close}" + ONE)[1] == []
