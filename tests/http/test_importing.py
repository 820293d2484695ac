"""`reach import openapi`, from a description to the request that a backend receives."""

import json
import re
from urllib.parse import unquote

import pytest
import yaml
from lxml import etree

from agent_reach.errors import InvalidArguments, SetupError
from tests.http.descriptions import LIST, NUMBER, TEXT, body, convert, described, param, record, ref
from tests.support.backend import Reply


async def test_references_give_a_complete_and_finite_schema(served, backend):
    schemas = {
        "Order": {"allOf": [ref("Base"), record(customer=ref("Customer"), parent=ref("Order"))]},
        "Base": record(id={**NUMBER, "readOnly": True}, note=TEXT) | {"required": ["id", "note"]},
        "Customer": record(address=ref("Address")),
        "Address": record(country=ref("Country")),
        "Country": {"type": "string", "enum": ["NO", "CN"]},
    }
    tool = await served(described(body(ref("Order")), schemas=schemas))
    (listed,) = (await tool.server.get("/v1/capabilities?format=mcp")).json()["data"]
    assert "$ref" not in json.dumps(listed)
    assert listed["inputSchema"]["required"] == ["note"]
    order = {"note": "a", "customer": {"address": {"country": "NO"}}, "parent": {"parent": {"note": "b"}}}
    await tool(**order)
    assert backend.requests[0].json == order
    with pytest.raises(InvalidArguments, match=r"customer\.address\.country"):
        await tool(note="a", customer={"address": {"country": "XX"}})


def test_references_that_multiply_are_cut_and_reported():
    schemas = {f"S{n}": record(**{key: ref(f"S{n + 1}") for key in "abcd"}) for n in range(30)} | {"S30": TEXT}
    imported = convert(described(body(ref("S0")), schemas=schemas))
    assert len(json.dumps(imported.capabilities)) < 200_000
    assert "checked to 4 levels" in imported.report()


async def test_parameters_are_serialised_as_openapi_defines(served, backend):
    point = record(x=NUMBER, y=NUMBER)
    parameters = [
        param("ids", LIST, "path", required=True),
        param("each", LIST),
        param("csv", LIST, explode=False),
        param("pipes", LIST, style="pipeDelimited"),
        param("spaces", LIST, style="spaceDelimited"),
        param("deep", point, style="deepObject", explode=True),
        param("flat", point),
        param("pairs", point, explode=False),
        {"name": "doc", "in": "query", "content": {"application/json": {"schema": point}}},
        param("limit", NUMBER | {"default": 20}),
        param("X-Tags", LIST, "header"),
        param("seen", LIST, "cookie"),
    ]
    tool = await served(described({"parameters": parameters}, "/x/{ids}", "get"))
    lists = dict.fromkeys(("ids", "each", "csv", "pipes", "spaces", "X_Tags", "seen"), ("a", "b"))
    await tool(**lists, **{name: {"x": 1, "y": 2} for name in ("deep", "flat", "pairs", "doc")})
    (sent,) = backend.requests
    assert unquote(sent.target) == (
        "/x/a,b?each=a&each=b&csv=a,b&pipes=a|b&spaces=a b&deep[x]=1&deep[y]=2&x=1&y=2&pairs=x,1,y,2"
        '&doc={"x":1,"y":2}&limit=20'
    )
    assert (sent.headers["x-tags"], unquote(sent.headers["cookie"])) == ("a,b", "seen=a,b")
    with pytest.raises(InvalidArguments):
        await tool(ids=["a"], flat={"admin": True})


async def test_swagger_has_its_own_defaults_forms_and_base_path(served, backend):
    parameters = [
        {"name": "csv", "in": "query", **LIST},
        {"name": "each", "in": "query", "collectionFormat": "multi", **LIST},
        {"name": "tags", "in": "formData", "required": True, "collectionFormat": "pipes", **LIST},
    ]
    paths = {"/x": {"post": {"operationId": "it", "parameters": parameters}}}
    await (await served({"swagger": "2.0", "basePath": "/v2/", "paths": paths}))(
        **dict.fromkeys(("csv", "each", "tags"), ("a", "b"))
    )
    assert (backend.requests[0].target, backend.requests[0].body) == ("/v2/x?csv=a,b&each=a&each=b", b"tags=a%7Cb")


async def test_one_name_in_two_places_is_two_arguments(served, backend):
    operation = {"parameters": [param("id", where="path"), param("id")]} | body(record(id=NUMBER))
    await (await served(described(operation, "/x/{id}")))(id="p", query_id="q", body_id=3)
    assert (backend.requests[0].target, backend.requests[0].json) == ("/x/p?id=q", {"id": 3})


async def test_bodies_are_sent_as_declared(served, backend):
    file = {"type": "string", "format": "binary"}
    pet = record(
        id=NUMBER | {"xml": {"attribute": True}},
        tags={"type": "array", "xml": {"wrapped": True}, "items": TEXT | {"xml": {"name": "tag"}}},
    )
    bodies = {
        "form": body(record(a=LIST, b=record(c=NUMBER)), "application/x-www-form-urlencoded"),
        "parts": body(
            record(title=TEXT, scan=file), "multipart/form-data", encoding={"scan": {"contentType": "image/png"}}
        ),
        "patch": body({"type": "array", "items": record(op=TEXT)}, "application/json-patch+json"),
        "raw": body(file, "image/png"),
        "xml": body(ref("Pet"), "application/xml")
        | {"responses": {"200": {"content": {"application/xml": {"schema": ref("Pet")}}}}},
    }
    paths = {f"/{name}": {"post": {"operationId": name, **each}} for name, each in bodies.items()}
    tool = await served({"openapi": "3.0.3", "paths": paths, "components": {"schemas": {"Pet": pet}}})
    await tool("form", a=["1", "2"], b={"c": 3})
    await tool("parts", title="t", scan="aGk=", scan_filename="a.png")
    await tool("patch", body=[{"op": "add"}])
    await tool("raw", body="aGk=")
    backend.answer(lambda request: Reply(request.body, headers={"content-type": "application/xml"}))
    assert await tool("xml", id=1, tags=["a"]) == {"Pet": {"@id": "1", "tags": {"tag": ["a"]}}}
    form, parts, patch, raw, xml = backend.requests
    assert unquote(form.body) == 'a=1&a=2&b={"c":3}'
    assert b'name="scan"; filename="a.png"\r\nContent-Type: image/png\r\n\r\nhi\r\n' in parts.body
    assert (patch.headers["content-type"], patch.json) == ("application/json-patch+json", [{"op": "add"}])
    assert (raw.headers["content-type"], raw.body) == ("image/png", b"hi")
    assert etree.tostring(etree.fromstring(xml.body)) == b'<Pet id="1"><tags><tag>a</tag></tags></Pet>'


async def test_null_is_sent_where_it_is_allowed_and_a_body_default_never_is(served, backend):
    fields = record(
        old={"type": "string", "enum": ["a"], "nullable": True},
        new={"type": ["string", "null"]},
        either={"oneOf": [{"type": "null"}, NUMBER]},
        public={"type": "boolean", "default": True},
    )
    await (await served(described(body(fields), method="patch")))(old=None, new=None, either=None)
    assert backend.requests[0].json == {"old": None, "new": None, "either": None}


async def test_awkward_names_become_usable_ones_and_the_originals_go_on_the_wire(served, backend):
    names = {"StartTime": "StartTime", "StartTime<": "StartTime_lt", "StartTime>": "StartTime_gt", "$top": "top"}
    names |= {"context": "arg_context", "in": "arg_in", "2fa": "arg_2fa", "page[size]": "page_size", "año": "ano"}
    tool = await served(described({"parameters": [param(name) for name in [*names, "订单", "x" * 70]]}))
    await tool(**{ours: theirs for theirs, ours in names.items()})
    assert backend.requests[0].query == {name: [name] for name in names}
    (listed,) = (await tool.server.get("/v1/capabilities?format=mcp")).json()["data"]
    assert [bool(re.fullmatch(r"[A-Za-z]\w{0,63}", it, re.ASCII)) for it in listed["inputSchema"]["properties"]] == [
        True
    ] * 11


def test_tool_names_are_short_unique_and_the_same_in_any_order_or_selection():
    ids = ["long" * 20 + "A", "long" * 20 + "B", "getPet", "get_pet", "listIDs", "查询", ""]
    paths = {f"/p{n}": {"get": {"operationId": id}} for n, id in enumerate(ids)}

    def names(paths, **options):
        capabilities = convert({"openapi": "3.1.0", "paths": paths}, **options).capabilities
        return {spec["request"]["path"]: name for name, spec in capabilities.items()}

    given = names(paths)
    assert len(set(given.values())) == len(ids)
    assert all(re.fullmatch(r"[a-z0-9_]{1,64}", f"shop__{name}") for name in given.values())
    assert (given["/p4"], given["/p6"]) == ("list_ids", "get_p6")
    assert names(dict(reversed(paths.items()))) == given
    assert names(paths, only=["getPet"]) == {"/p2": given["/p2"]}


async def test_imported_text_is_never_a_template_a_variable_or_one_of_our_keys(served, backend):
    text = "${ACME_SECRET} $${ACME_SECRET} {{ caller.user_id }} {{{ no."
    schema = {"type": "string", "enum": [text], "default": text, "description": text, "from": "caller.user_id"}
    operation = {"summary": text, "parameters": [param("${ACME_SECRET}", schema)]}
    tool = await served(described(operation, f"/$metadata?v={text}", "get"), env={"ACME_SECRET": "hunter2"})
    await tool()
    assert (backend.requests[0].path, backend.requests[0].query) == (
        "/$metadata",
        {"v": [text], "${ACME_SECRET}": [text]},
    )
    (listed,) = (await tool.server.get("/v1/capabilities?format=mcp")).json()["data"]
    assert listed["description"] == listed["inputSchema"]["properties"]["ACME_SECRET"]["description"] == text


def test_levels_are_cautious():
    operations = {
        ("get", "getTransfer"): "read",
        ("get", "logoutUser"): "write",
        ("get", "actions/get-workflow-run"): "read",
        ("get", "Transfer_Get"): "read",
        ("get", "watchAppsV1DaemonSet"): "read",
        ("get", "getOrCreateUser"): "write",
        ("get", "todoListDelete"): "destructive",
        ("get", "deleteCache"): "destructive",
        ("post", "searchOrders"): "write",
        ("post", "purgeQueue"): "destructive",
        ("delete", "unpin"): "destructive",
    }
    paths = {f"/{id}": {method: {"operationId": id}} for method, id in operations}
    levels = [spec["level"] for spec in convert({"openapi": "3.1.0", "paths": paths}).capabilities.values()]
    assert levels == list(operations.values())


@pytest.mark.parametrize(
    ("scheme", "auth"),
    [
        ({"type": "http", "scheme": "Bearer"}, {"bearer": "${ACME_SHOP_TOKEN}"}),
        ({"type": "basic"}, {"basic": {"username": "${ACME_SHOP_USERNAME}", "password": "${ACME_SHOP_PASSWORD}"}}),
        ({"type": "apiKey", "in": "query", "name": "k"}, {"api_key": {"query": "k", "value": "${ACME_SHOP_API_KEY}"}}),
        (
            {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/token"}}},
            {
                "oauth2": {
                    "token_url": "http://shop.invalid/token",
                    "client_id": "${ACME_SHOP_CLIENT_ID}",
                    "client_secret": "${ACME_SHOP_CLIENT_SECRET}",
                    "scope": ["orders"],
                }
            },
        ),
    ],
)
def test_auth_is_filled_in(scheme, auth):
    imported = convert(described({"security": [{"s": ["orders"]}]}, securitySchemes={"s": scheme}))
    assert yaml.safe_load(imported.yaml())["http"]["auth"] == auth


def test_retries_are_allowed_only_if_every_write_takes_a_key():
    description = described({"parameters": [param("Idempotency-Key", where="header")]})
    imported = convert(description)
    assert imported.head["http"]["idempotency_header"] == "Idempotency-Key"
    assert "input" not in imported.capabilities["it"]
    description["paths"]["/y"] = {"post": {}}
    assert "idempotency_header" not in convert(description).head["http"]


def test_what_cannot_be_converted_is_listed_and_costs_nothing_else():
    description = described({})
    description["paths"] |= {
        "/remote": {"post": body({"$ref": "http://other.invalid/a.json"})},
        "/broken": {"get": {"parameters": [{"name": "a"}]}},
        "/elsewhere": {"get": {"servers": [{"url": "https://files.invalid"}]}},
    }
    report = convert(description).report()
    assert "1 of 4 operations" in report
    for line in ("POST /remote: it refers to http://other", "GET /broken: it is not valid", "on another server"):
        assert line in report


def test_a_constraint_that_is_not_understood_is_reported():
    report = convert(described(body(record(a={"type": "Text", "minimum": "one", "pattern": "("})))).report()
    for line in ('`type: "Text"` is not', '`minimum: "one"` is not', '`pattern: "("` is not'):
        assert line in report


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tags": ["order"]}, "did you mean 'orders'"),
        ({"only": ["POST /y"]}, "did you mean 'POST /x'"),
        ({"fixed": {"acount": "1"}}, "did you mean 'account'"),
        ({"base_url": None}, "pass --base-url"),
        ({"base_url": "shop.invalid"}, "should start with https://"),
    ],
)
def test_a_mistaken_option_gives_its_remedy(options, message):
    with pytest.raises(SetupError, match=message):
        convert(described({"tags": ["orders"], "parameters": [param("account")]}), **options)


def test_the_command_writes_a_service_that_works_with_the_grants_it_prints(reach, backend):
    reach.write(
        {
            "api.yaml": """
            openapi: 3.0.1
            security: [{key: []}]
            components: {securitySchemes: {key: {type: apiKey, in: header, name: X-Key}}}
            paths:
              /{AccountSid}/calls:
                parameters: [{name: AccountSid, in: path, required: true, schema: {type: string}}]
                get: {operationId: ListCall, tags: [calls]}
                post: {operationId: CreateCall}
            """
        }
    )
    line = ["import", "openapi", "api.yaml", "--tenant", "acme", "--service", "voice", "--base-url", backend.url]
    printed = reach(*line, "--tag", "calls", "--set", "AccountSid=${ACME_SID}").stdout
    reach.write({"tenants/acme.yaml": "\n".join(re.findall(r"^  ((?:hosts|env): .*)", printed, re.MULTILINE))})
    reach("call", "voice__list_call", env={"ACME_SID": "AC1", "ACME_VOICE_API_KEY": "key-123456"})
    assert (backend.requests[0].path, backend.requests[0].headers["x-key"]) == ("/AC1/calls", "key-123456")

    assert "--force" in reach(*line, expect=1).stderr
    assert "create_call" not in (reach.folder / "capabilities/acme/voice.yaml").read_text()


async def test_a_default_that_breaks_its_own_format_is_not_sent(served, backend):
    days = [param(name, {"type": "string", "format": "date", "default": name}) for name in ("today", "2027-01-31")]
    await (await served(described({"parameters": days}, method="get")))()
    assert backend.requests[-1].query == {"2027-01-31": ["2027-01-31"]}


async def test_a_format_gives_way_to_the_form_that_the_description_shows(served, backend):
    def of(name, form, **more):
        return param(name, {"type": "string", "format": form}) | more

    parameters = [
        of("on", "date-time", description="Specify a date as `YYYY-MM-DD` in UTC."),
        of("from", "date", description="As `YYYY-MM-DD`, or `>=YYYY-MM-DD`."),
        of("user", "uuid", example="me"),
        of("hook", "uri"),
        of("day", "date", description="ISO 8601: YYYY-MM-DD."),
        of("at", "date-time", description="As yyyy-MM-dd'T'HH:mm:ss."),
    ]
    tool = await served(described({"parameters": parameters}, method="get"))
    given = {"on": "2027-01-31", "from": ">=2027-01-31", "user": "me", "hook": ""}
    await tool(**given)
    assert backend.requests[-1].target.endswith("?on=2027-01-31&from=%3E%3D2027-01-31&user=me&hook=")
    with pytest.raises(InvalidArguments, match=r"(?=.*day: the value)(?=.*at: the value)"):
        await tool(day="2027-13-45", at="2027-01-31")
