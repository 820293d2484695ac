"""`tests:` beside a capability, and `reach test`."""

from xml.etree import ElementTree

import pytest

from agent_reach.config.settings import Settings
from agent_reach.testing.offline import Script, compile_offline
from agent_reach.testing.runner import capabilities_of, run_tests
from tests.kinds import parts
from tests.support.docs import blocks, config_files
from tests.support.platform import write_config

ORDER = """
http:
  base_url: ${ACME_URL}/api
  auth: {oauth2: {token_url: "https://${ACME_SSO}:${ACME_PORT}/token", client_id: a, client_secret: "${ACME_SECRET}"}}
input: {account: {type: string, pattern: "^AC", value: "${ACME_ACCOUNT}"}}
capabilities:
  list:
    description: List orders.
    level: read
    input: {size: integer, note: {type: string, optional: true}, who: {type: string, from: caller.user_id}}
    request: {path: "/{{ account }}/orders", query: {size: "{{ size }}", note: "{{ note }}", who: "{{ who }}"}}
    paginate: {items: data, cursor: after}
    tests:
"""


@pytest.fixture
def failures(tmp_path):
    async def run(files):
        script = Script()
        catalog = compile_offline(Settings.load(config=str(write_config(tmp_path, files))), script)
        return [verdict.failures for verdict in await run_tests(capabilities_of(catalog, None, []), script)]

    return run


def order(*tests):
    return {"capabilities/acme/order.yaml": ORDER + "".join(f"      - {test}\n" for test in tests)}


async def test_tests_pass_with_no_address_and_no_secret(failures):
    assert await failures(
        order(
            "{arguments: {size: 2, account: AC1}, caller: {user_id: bo}, request: {method: GET, path: /api/AC1/orders, "
            "query: {size: 2, who: bo, note: null}, headers: {Authorization: Bearer ***}}}",
            "{arguments: {size: 2}, reply: [{json: {data: [1], after: x}}, {json: {data: [2.50]}}], "
            "result: {items: [1, 2.5], truncated: false}}",
            "{arguments: {size: 2}, reply: {status: 404, text: 没有}, error: {type: business_error, message: 没有}}",
            "{arguments: {size: many}, error: {type: invalid_arguments}}",
        )
    ) == [[], [], [], []]


async def test_each_difference_fails_and_says_where(failures):
    page = "arguments: {size: 2}, reply: {json: {data: [1]}}"
    expected = {
        "{arguments: {size: 2}, request: {query: {size: 3}}}": 'request.query.size: expected "3", got "2"',
        "{arguments: {size: 2}, request: {query: {size: null}}}": 'request.query.size: expected null, got "2"',
        "{arguments: {size: 2}, request: {paht: /}}": "did you mean 'path'",
        f"{{{page}, result: {{items: [1]}}}}": "result.truncated: expected nothing, got false",
        f"{{{page}, result: {{items: [true], truncated: false}}}}": "result.items[0]: expected true, got 1",
        f"{{{page}, result: null}}": "result: expected null",
        f"{{{page}, error: {{type: business_error}}}}": "but the call did not fail",
        "{arguments: {size: 2}, reply: {status: 404}, error: {message: gone}}": "The backend answered 404",
        "{arguments: {}}": "'size' is required",
    }
    for (failure,), text in zip(await failures(order(*expected)), expected.values(), strict=True):
        assert text in failure


async def test_other_kinds_and_steps_are_tested_without_being_run(failures, backend):
    stock = """
        sql: {url: "${ACME_DB}"}
        capabilities:
          count:
            description: Count stock.
            level: read
            input: {sku: string}
            request: {statement: "select n from stock where sku = :sku"}
            response: {select: "rows[0].n"}
            tests: [{arguments: {sku: 0123}, reply: {json: {rows: [{n: 5}]}}, result: 5}]
          twice:
            description: Count stock, then count that.
            level: read
            steps:
              - {call: stock__count, id: first, arguments: {sku: A}}
              - {call: stock__count, arguments: {sku: "n{{ steps.first }}"}}
            tests:
              - {reply: [{json: 5}, {json: 6}], request: {steps: [{}, {arguments: {sku: n5}}]}, result: 6}
    """
    graph = f"""
        graphql: {{url: {backend.url}}}
        capabilities:
          me:
            description: Who am I.
            level: read
            request: {{query: "query {{ me }}"}}
            tests: [{{reply: {{json: {{errors: [{{message: denied}}]}}}}, error: {{message: denied}}}}]
    """
    assert await failures({"capabilities/acme/stock.yaml": stock, "capabilities/acme/graph.yaml": graph}) == [[]] * 3
    assert not backend.requests


async def test_the_examples_in_the_manual_pass(failures):
    example = blocks("testing.md", "yaml")[0]
    assert await failures({"capabilities/acme/order.yaml": example}) == [[], []]


def test_the_command_reports_failures_by_line_and_as_junit_and_makes_no_store(reach, tmp_path):
    reach.write(order("{arguments: {size: 2}}", '{name: "<wrong>\\x01", arguments: {size: 2}, request: {method: PUT}}'))
    printed = reach("test", "--junit", "out/report.xml", expect=1).stdout
    assert printed.startswith("capabilities/acme/order.yaml:14:9: order__list: <wrong>")
    assert printed.endswith("1 passed, 1 failed\n")
    report = ElementTree.parse(reach.folder / "out/report.xml").getroot()
    assert (report.get("tests"), report.get("failures")) == ("2", "1")
    assert [it.text for it in report.iter("failure")] == ['request.method: expected "PUT", got "GET"']
    assert not (tmp_path / "data").exists()


async def test_soap_mcp_and_python_are_tested_offline(failures):
    def tested(capability, **test):
        return capability | {"tests": [test, test | {"result": "something else"}]}

    get = {"input": {"id": "string"}, "request": {"operation": "GetOrder", "body": {"id": "{{ id }}"}}}
    get["response"] = {"select": "order.status"}
    xml = parts.order("<t:status>open</t:status>").body.decode()
    get = tested(get, arguments={"id": "7"}, request={"method": "POST"}, reply={"xml": xml}, result="open")
    book = {"input": {"desk": "string"}, "request": {"tool": "book"}}
    book = tested(book, arguments={"desk": "a"}, request={"arguments": {"desk": "a"}}, reply={"json": 1}, result=1)
    wait = tested({"request": {"handler": "offline_handler:wait"}}, reply={"json": 2}, result=2)
    files = {
        "capabilities/acme/shop.yaml": parts.service("soap", {"wsdl": "shop.wsdl", "url": "${ACME_URL}"}, get=get),
        "capabilities/acme/desk.yaml": parts.service("mcp", {"url": "${ACME_MCP}"}, book=book),
        "capabilities/code.yaml": parts.service("python", {}, wait=wait),
        "offline_handler.py": "async def wait(): raise AssertionError",
    }
    assert [len(found) for found in await failures(parts.WSDLS | files)] == [0, 1] * 3


def test_the_http_manuals_example_loads(problems):
    files = config_files("http.md") | {"tenants/acme.yaml": 'hosts: ["*.internal"]\nenv: [ACME_*]'}
    assert problems(files, env={"ACME_ORDERS_TOKEN": "token"}) == []
