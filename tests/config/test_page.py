"""The examples in docs/config.md."""

import re

from tests.support.docs import blocks, config_files
from tests.support.shared import REPO

ORDER = "capabilities/acme/order.yaml"
ENV = {"ACME_ORDERS_TOKEN": "s3cret-token", "ACME_ACCOUNT": "a1"}


def files(backend):
    address = backend.url.removeprefix("http://")
    return {
        name: text.replace("https://orders.internal", backend.url).replace("127.0.0.1:8081", address)
        for name, text in config_files("config.md").items()
    }


def test_the_files_are_valid_as_they_stand(problems):
    assert len(blocks("config.md", "yaml")) == len(config_files("config.md")) + 1  # and the defaults
    assert problems(config_files("config.md"), ENV) == []


async def test_the_service_is_called_by_an_alias_and_cached(platform, backend):
    order = {"id": "7", "status": "paid", "total": 30}
    backend.answer(order | {"cost_price": 12})
    server = await platform(files(backend), ENV)
    for name in ("查订单", "Find-Order"):
        assert await server.result(name, {"order_id": 7}, context={"store": "s1"}) == order
    (sent,) = backend.requests
    assert (sent.path, sent.query) == ("/api/a1/stores/s1/orders/7", {"lang": ["en"], "customer": ["ana"]})
    assert sent.headers["authorization"] == "Bearer s3cret-token"


async def test_the_defaults_are_the_defaults(platform, backend):
    (defaults,) = blocks("config.md", "yaml", "Timeouts, retries and gates")
    written = files(backend)
    server = await platform(
        written | {"capabilities/acme/same.yaml": defaults + written[ORDER].replace("aliases", "#")}, ENV
    )
    left_out, given = (server.runtime.snapshot("acme").capabilities[name].spec for name in ("order__get", "same__get"))
    for key in re.findall(r"(?m)^\w+", defaults):
        assert left_out.model_dump()[key] == given.model_dump()[key]


async def test_the_expressions_give_what_the_page_says(platform, backend):
    results = {
        "{{ x }}": 5,
        "{{ note | upper if note is defined }}": None,
        "note | default('')": "",
        "(19.99 * 100) | int": 1999,
        "7 == '7'": True,
        "1 == true": False,
        "{{ '{{' }}": "{{",
        "{{ '${NAME}' | int }}": 42,
    }
    page = (REPO / "docs/config.md").read_text("utf-8")
    assert [each for each in results if each not in page] == []
    body = "".join(
        f'\n        k{n}: "{each if "{{" in each else "{{ " + each + " }}"}"' for n, each in enumerate(results)
    )
    service = f"""
http: {{base_url: "{backend.url}"}}
capabilities:
  send:
    description: Send.
    level: write
    input: {{x: integer, note: {{type: string, optional: true}}}}
    request:
      method: POST
      path: /
      json:{body}
"""
    server = await platform({"capabilities/page.yaml": service}, {"NAME": "42"})
    await server.result("page__send", {"x": 5})
    assert backend.requests[0].json == {f"k{n}": each for n, each in enumerate(results.values()) if each is not None}
