"""One mistake is one message: it hides no other, and causes none elsewhere."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_reach.catalog.compiler import Compiler
from agent_reach.config.folder import Folder
from agent_reach.config.settings import Settings
from agent_reach.config.yaml import read_yaml
from agent_reach.outbound.resources import Resources

TENANT, ORDER, MODELS = "tenants/acme.yaml", "capabilities/acme/order.yaml", "providers/local.yaml"
FILES = {
    TENANT: """\
hosts: [orders.internal]
env: [ACME_*]
models: [small]
roles:
  support:
    - {allow: "order__*", level: write}
    - {deny: order__refund, when: "amount > 5000"}
""",
    ORDER: """\
http: {base_url: "https://orders.internal"}
input:
  shop: {type: string, value: one}
capabilities:
  refund:
    description: Refund.
    level: write
    aliases: [pay back]
    input: {amount: {type: number, maximum: 9, enum: [1, 2], default: 1}}
    approval: {by: [admin]}
    request: {method: POST, path: "/{{ shop }}", json: {amount: "{{ amount }}"}}
    undo: {call: order__cancel, arguments: {id: "{{ result.id }}"}}
  cancel:
    description: Cancel.
    level: write
    input: {id: string}
    request: {method: DELETE, path: "/{{ id }}"}
""",
    MODELS: "preset: ollama\nmodels:\n  small: {fallback: [large]}\n  large: {}\n",
    "agents/acme/support.yaml": "model: small\ncapabilities: [order__*]\n",
}
SECRET = "hunter2-hunter2"


def found(files, secrets=True):
    folder = Folder({name: text.encode() for name, text in (FILES | files).items()})
    variables = {"ACME_TOKEN": SECRET, "ACME_DB": f"postgresql://me:{SECRET}@db/x", "ACME_BYTES": "\udcff"}
    catalog = Compiler(Resources(Settings.load()), secrets=secrets).compile(folder, variables)
    return [str(problem) for problem in catalog.problems]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (ORDER, "http: {", "http: {[", "not valid YAML"),
        (ORDER, "  shop: {type: string, value: one}", "\tshop: ${ACME_SHOP}", "indent with spaces"),
        (TENANT, "roles:", "roles: [", "not valid YAML"),
        (MODELS, "models:", "models: [", "not valid YAML"),
        (MODELS, "large: {}", "large: 5", "4:10: large: this should be a mapping"),
        (
            TENANT,
            "[orders.internal]",
            "[a.b, 'https://orders.internal']",
            "1:14: hosts: 'https://orders.internal' is not a",
        ),
        (TENANT, "[ACME_*]", "[ACME_*, a-b]", "2:15: env: 'a-b' is not a variable"),
        (TENANT, "[small]", "[smal]", "did you mean 'small'"),
        (ORDER, '"https://orders.internal"', "[]", "base_url: this should be text"),
        (ORDER, "level: write\n    aliases", "level: wrte\n    aliases", "7:12: level: this should be"),
        (ORDER, "call: order__cancel, ", "", "'call' is required"),
        (ORDER, "{id: string}", "id", "input: this should be a mapping"),
        (ORDER, "arguments: {id:", "arguments: {idd:", "did you mean 'id'"),
        (ORDER, "value: one", "value: one, minLength: x", "3:47: not valid JSON Schema"),
        (ORDER, "default: 1", "default: x", "does not fit"),
        (ORDER, "Cancel.", "true", "put it in quotes"),
        (ORDER, "Cancel.", "${ACME_BYTES}", "ACME_BYTES is not UTF-8"),
        (ORDER, "http: {", "http: {auth: {bearer: $ACME_TOKEN}, ", "write ${NAME}, not $NAME"),
        (ORDER, "Cancel.", f"*{SECRET}", "quote text that starts with *"),
        (ORDER, "{id: string}", "{id: {pattern: '(?=a*b)a'}}", "no look-around"),
        (ORDER, "Cancel.", f"C.\n    response: {{select: '{' | '.join(['[@,@]'] * 12)}'}}", "over 1,000 times"),
    ],
)
def test_one_mistake_is_one_message(file, old, new, message):
    (only,) = found({file: FILES[file].replace(old, new)})
    assert only.startswith(file)
    assert message in only
    assert SECRET not in only


@pytest.mark.parametrize(
    ("file", "changes", "places"),
    [
        (ORDER, {"[pay back]": "[[x]]", "{{ amount }}": "{{ amont }}"}, ["8:15", "11:65"]),
        (ORDER, {"request: {method: DELETE": "reqest: {method: DELTE"}, ["17:5", "17:22"]),
        (ORDER, {"{id: string}": "{id: {minLength: x}, b: {maxLength: y, optional: true}}"}, ["16:29", "16:48"]),
        (TENANT, {'allow: "order__*", ': "", "order__refund": "order__refnd"}, ["6:7", "7:14"]),
    ],
)
def test_one_mistake_does_not_hide_or_move_another(file, changes, places):
    text = FILES[file]
    for old, new in changes.items():
        text = text.replace(old, new)
    assert [line.partition(": ")[0] for line in found({file: text})] == [f"{file}:{place}" for place in places]


@pytest.mark.parametrize("unreadable", ["hosts: [unclosed", "- a list"])
def test_a_tenants_file_that_cannot_be_read_hides_no_mistake_in_its_other_files(unreadable):
    order = FILES[ORDER].replace("[admin]", "[support]").replace("value: one", "value: '${ACME_UNSET}'")
    order = order.replace("{{ amount }}", "{{ amont }}").replace("call: order__cancel", "call: order__cancle")
    first, second, own = found({TENANT: unreadable, ORDER: order})
    assert "did you mean 'amount'" in first and "did you mean 'order__cancel'" in second and own.startswith(TENANT)


def test_a_tenant_whose_file_cannot_be_read_is_given_no_variable():
    order = FILES[ORDER].replace("{id: string}", "{id: '${ACME_DB}'}")  # an unknown type is quoted
    assert "postgresql" in str(found({ORDER: order}))
    assert "postgresql" not in str(found({TENANT: "hosts: [", ORDER: order}))


def test_roles_that_cannot_be_read_are_not_reported_as_missing():
    files = {"capabilities/acme/_roles.yaml": "boss: [", ORDER: FILES[ORDER].replace("[admin]", "[boss]")}
    (only,) = found(files)
    assert "not valid YAML" in only


def test_a_schema_whose_refs_multiply_is_refused():
    chain = {f"a{n}": {"anyOf": [{"$ref": f"#/$defs/a{n + 1}"}] * 2} for n in range(18)}
    output = {"$ref": "#/$defs/a0", "$defs": chain | {"a18": {"type": "string"}}}
    (only,) = found({ORDER: f"{FILES[ORDER]}    output: {json.dumps(output)}\n"})
    assert "branch into over 20,000 checks" in only


def paths(value, path=()):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, key)
        yield from paths(item, (*path, key))


DATA = {file: read_yaml(file, text.encode()).data for file, text in FILES.items()}
PLACES = [(file, path) for file, data in DATA.items() for path in paths(data)]


def with_value(file, path, value):
    holder = data = copy.deepcopy(DATA[file])
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return {file: json.dumps(data)}


def test_without_secrets_an_unset_variable_is_no_error_wherever_it_stands():
    for file, path in PLACES:
        assert found(with_value(file, path, "${ACME_UNSET}"), secrets=False) == [], path


@settings(max_examples=200)
@given(
    st.sampled_from(PLACES),
    st.sampled_from([None, [], {}, [[1]], {"": {}}, "", -1, 10**90, 1e308, True, "{{", "${ACME_TOKEN}", "${ACME_DB}"]),
)
def test_no_value_breaks_the_compiler_or_shows_a_secret(place, value):
    said = "\n".join(found(with_value(*place, value)))
    assert "compiling this file failed" not in said
    assert SECRET not in said
