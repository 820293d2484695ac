import hashlib
from base64 import b64decode, b64encode

import pytest
from lxml import etree

from tests.kinds.parts import SOAP_12, WSDLS, envelope, error_of, order, service
from tests.support.backend import Reply

GET = {"input": {"id": "string"}, "request": {"operation": "GetOrder", "body": {"id": "{{ id }}"}}}
PLACE = {
    "level": "write",
    "input": {"order": "object"},
    "request": {"operation": "PlaceOrder", "body": {"order": "{{ order }}"}},
}
FIND = {
    "input": {"ids": "array", "like": "array"},
    "request": {"operation": "findItems", "body": {"ids": "{{ ids }}", "like": "{{ like }}"}},
}
NAMES = {"shop": "urn:shop", "t": "urn:shop:types", "xsi": "http://www.w3.org/2001/XMLSchema-instance"}
EMPTY = dict.fromkeys(("status", "urgent", "due", "total", "store", "address", "label", "replaces")) | {"line": []}


@pytest.fixture
def shop(platform, backend):
    backend.answer(order("<t:status>open</t:status>"))

    def start(capabilities=None, **connection):
        connection = {"wsdl": "shop.wsdl", "url": backend.url} | connection
        file = service("soap", connection, **capabilities or {"get": GET, "place": PLACE})
        return platform(WSDLS | {"capabilities/acme/shop.yaml": file})

    return start


def sent(backend, path):
    return etree.fromstring(backend.requests[-1].body).xpath(path, namespaces=NAMES)


async def test_nested_types_and_headers_are_sent_in_the_namespaces_that_the_wsdl_gives(shop, backend):
    server = await shop(soap_headers={"Session": "{{ caller.user_id }}"})
    lines = [{"sku": "0123", "count": 2**53 + 1}, {"_type": "GiftLine", "sku": "B", "count": 1, "card": "生日快乐"}]
    total = {"_value_1": 1e-7, "currency": "EUR"}
    placed = {"status": "no", "urgent": False, "due": None, "total": total, "line": lines, "store": 0}
    await server.result("shop__place", {"order": placed})
    texts = sent(backend, "*/shop:PlaceOrder/shop:order/t:*//text()")
    assert texts == ["no", "false", "0.0000001", "0123", "9007199254740993", "B", "1", "生日快乐", "0"]
    assert sent(backend, "//t:due/@xsi:nil | //t:total/@currency") == ["true", "EUR"]
    assert sent(backend, "//t:line[2]/@xsi:type")[0].endswith(":GiftLine")
    assert sent(backend, "*[1]/shop:Session/text()") == ["ana"]
    assert backend.requests[0].headers["soapaction"] == '"urn:place"'
    await server.result("shop__get", {"id": "7"})
    assert not sent(backend, "//shop:Session")


async def test_what_the_wsdl_does_not_allow_is_refused_before_sending(shop, backend):
    server = await shop()
    for wrong, said in [
        ({"urgent": "no"}, "true or false"),
        ({"store": 1, "address": "a"}, "not both"),
        ({"stor": 1}, "did you mean 'store'"),
        ({"line": [{"sku": "A", "count": 1.5}]}, "whole number"),
        ({"line": [{"sku": "A"}]}, "count is required"),
        ({"line": [{"_type": "Order"}]}, "no subtype"),
        ({"address": {"street": "a"}}, "single value"),
        ({"address": "\x00"}, "cannot be sent"),
    ]:
        error = await error_of(server, "shop__place", {"order": {"status": "open"} | wrong})
        assert error["type"] == "invalid_arguments" and said in error["message"]
    assert not backend.requests


async def test_groups_that_are_optional_or_repeat_are_sent_as_the_schema_says(platform, backend):
    groups = b"""
        <xs:sequence minOccurs="0"><xs:element name="year" type="xs:gYear"/></xs:sequence>
        <xs:choice minOccurs="0" maxOccurs="9">
          <xs:element name="tag" type="xs:string"/><xs:element name="flag" type="xs:boolean"/>
        </xs:choice>
        <xs:any namespace="##other" minOccurs="0"/>"""
    last = b'<xs:element name="replaces" type="t:Order" minOccurs="0"/>'
    types = WSDLS["capabilities/acme/types.xsd"].replace(last, groups)
    file = service("soap", {"wsdl": "shop.wsdl", "url": backend.url}, place=PLACE)
    server = await platform(WSDLS | {"capabilities/acme/types.xsd": types, "capabilities/acme/shop.yaml": file})
    backend.answer(order("<t:tag>a</t:tag><t:flag>false</t:flag><t:tag>b</t:tag>"))
    for given, texts in [
        ({}, []),
        ({"total": {"currency": "EUR"}}, []),
        ({"year": "2027", "_value_1": [{"tag": "a"}, {"flag": False}, {"tag": "b"}]}, ["2027", "a", "false", "b"]),
    ]:
        result = (await server.result("shop__place", {"order": {"status": "open"} | given}))["order"]
        assert sent(backend, "//shop:order//text()") == ["open", *texts]
    assert (result["tag"], result["flag"]) == (["a", "b"], [False])


async def test_a_reply_is_typed_by_the_wsdl_and_nothing_in_it_is_lost(shop, backend):
    backend.answer(
        order(
            "<t:status>no</t:status><t:added>new</t:added><t:urgent>1</t:urgent><t:due>2027-01-02+01:00</t:due>"
            '<t:total currency="EUR">12345678901234567890.12</t:total><t:line xsi:type="t:GiftLine"><t:sku>0123</t:sku>'
            '<t:count>9007199254740993</t:count><t:card/></t:line><t:store>n/a</t:store><t:replaces xsi:nil="true"/>'
        )
    )
    assert (await (await shop()).result("shop__get", {"id": "7"}))["order"] == EMPTY | {
        "status": "no",
        "added": "new",
        "urgent": True,
        "due": "2027-01-02+01:00",
        "total": {"_value_1": "12345678901234567890.12", "currency": "EUR"},
        "line": [{"_type": "GiftLine", "sku": "0123", "count": 9007199254740993, "card": ""}],
        "store": "n/a",
    }


@pytest.mark.parametrize(("message", "tries"), [("NO_ORDER", 1), ("SERVER_BUSY", 4)])
async def test_a_fault_sent_as_500_is_a_business_error_retried_only_when_the_yaml_says(shop, backend, message, tries):
    fault = f"<faultcode>s:Server</faultcode><faultstring>{message}</faultstring><detail><why>gone</why></detail>"
    backend.answer(envelope(f"<s:Fault>{fault}</s:Fault>", 500))
    server = await shop({"get": GET | {"retry": {"when": "error.message in ['SERVER_BUSY']"}}})
    error = await error_of(server, "shop__get", {"id": "7"})
    assert (error["type"], error["message"], len(backend.requests)) == ("business_error", message, tries)
    assert error["details"] == {"code": "Server", "detail": {"why": "gone"}}


async def test_soap_12_has_its_own_envelope_action_and_fault(shop, backend):
    code = "<s:Code><s:Value>s:Sender</s:Value><s:Subcode><s:Value>t:Gone</s:Value></s:Subcode></s:Code>"
    backend.answer(envelope(f"<s:Fault>{code}<s:Reason><s:Text>No order</s:Text></s:Reason></s:Fault>", 400, SOAP_12))
    error = await error_of(await shop({"get": GET}, version=1.2), "shop__get", {"id": "7"})
    assert (error["message"], error["details"]) == ("No order", {"code": "Sender", "subcode": "Gone"})
    assert sent(backend, "namespace-uri(/*)") == SOAP_12
    assert backend.requests[0].headers["content-type"] == 'application/soap+xml; charset=utf-8; action="urn:get"'


async def test_a_proxys_error_page_is_transient_and_leaves_a_write_unknown(shop, backend):
    backend.answer(Reply(b"<html><p>Bad gateway</html>", 502, {"content-type": "text/html"}))
    server = await shop()
    assert (await error_of(server, "shop__place", {"order": {"status": "open"}}))["type"] == "outcome_unknown"
    assert (await error_of(server, "shop__get", {"id": "7"}))["type"] == "backend_unavailable"
    assert len(backend.requests) == 1 + 4


@pytest.mark.parametrize("digest", [False, True])
async def test_a_username_token_is_fresh_on_each_try_and_never_recorded(shop, backend, digest):
    backend.answer(Reply(status=503), order(""))
    server = await shop(wsse={"username": "shop", "password": "p<w9", "digest": digest, "timestamp": True})
    response = await server.invoke("shop__get", {"id": "7"})
    first, second = (etree.fromstring(request.body) for request in backend.requests)
    password, nonce, created = (
        second.findtext(f".//{{*}}UsernameToken/{{*}}{it}") for it in ("Password", "Nonce", "Created")
    )
    if digest:
        assert password == b64encode(hashlib.sha1(b64decode(nonce) + f"{created}p<w9".encode()).digest()).decode()
        assert nonce != first.findtext(".//{*}Nonce")
    else:
        assert password == "p<w9"
    assert second.find(".//{*}Timestamp/{*}Expires") is not None
    trace = await server.get(f"/v1/traces/{response.headers['x-trace-id']}", await server.key(approver=True))
    assert "UsernameToken" in trace.text and "w9<" not in trace.text


async def test_a_wsdl_that_asks_for_addressing_gets_the_same_message_id_on_each_try(platform, backend):
    marker = b'<UsingAddressing xmlns="http://www.w3.org/2006/05/addressing/wsdl"/><s11:binding '
    wsdl = WSDLS["capabilities/acme/shop.wsdl"].replace(b"<s11:binding ", marker)
    file = service("soap", {"wsdl": "shop.wsdl", "url": backend.url}, get=GET)
    server = await platform(WSDLS | {"capabilities/acme/shop.wsdl": wsdl, "capabilities/acme/shop.yaml": file})
    backend.answer(Reply(status=503), order(""))
    await server.result("shop__get", {"id": "7"})
    action, message_id, to = sent(backend, "*[1]/*/text()")
    assert (action, to) == ("urn:get", backend.url) and message_id.encode() in backend.requests[0].body


async def test_a_reply_cannot_read_a_local_file_through_an_entity(shop, backend, tmp_path):
    (secret := tmp_path / "secret").write_text("local-secret")
    reply = order("<t:status>&leak;</t:status>")
    reply.body = f'<!DOCTYPE x [<!ENTITY leak SYSTEM "{secret.as_uri()}">]>'.encode() + reply.body
    backend.answer(reply)
    error = await error_of(await shop(), "shop__get", {"id": "7"})
    assert "entities" in error["message"] and "local-secret" not in str(error)


async def test_an_mtom_reply_gives_its_attachment_as_base64(shop, backend):
    include = '<t:label><x:Include xmlns:x="http://www.w3.org/2004/08/xop/include" href="cid:a%40b"/></t:label>'
    parts = [b"content-id: <root>\r\n\r\n" + order(include).body, b"content-id: <a@b>\r\n\r\n\xff\r\n\x00"]
    body = b"".join(b"--cut\r\n" + part + b"\r\n" for part in parts) + b"--cut--"
    backend.answer(Reply(body, 200, {"content-type": 'multipart/related; boundary="cut"'}))
    assert b64decode((await (await shop()).result("shop__get", {"id": "7"}))["order"]["label"]) == b"\xff\r\n\x00"


async def test_rpc_with_encoded_arrays_and_references_needs_no_fetch(shop, backend):
    found = '<findItemsResponse><items><item href="#a"/></items></findItemsResponse>'
    found += '<multiRef id="a"><id>1</id>{}</multiRef>'
    backend.answer(envelope(found.format("")), envelope(found.format('<parts><item href="#a"/></parts>')))
    server, arguments = await shop({"find": FIND}, wsdl="legacy.wsdl"), {"ids": [1, 2], "like": [{"id": 3}]}
    assert await server.result("shop__find", arguments) == {"items": [{"id": 1, "parts": None}]}
    assert sent(backend, "//ids/*/text() | //like/*/id/text()") == ["1", "2", "3"]
    assert sent(backend, "//ids/@*[local-name() = 'arrayType']") == ["xsd:int[2]"]
    assert "repeat without end" in (await error_of(server, "shop__find", arguments))["message"]


@pytest.mark.parametrize(
    ("request_", "said"),
    [
        ({"operation": "GetOrdr"}, "did you mean 'GetOrder'"),
        ({"operation": "GetOrder"}, "requires 'id'"),
        ({"operation": "PlaceOrder", "body": {"order": {"statu": "open"}}}, "did you mean 'status'"),
        ({"operation": "GetOrder", "body": {"id": "7"}, "soap_headers": {"Token": "a"}}, "no header 'Token'"),
    ],
)
def test_a_request_that_does_not_fit_the_wsdl_is_a_load_error(problems, request_, said):
    file = service("soap", {"wsdl": "shop.wsdl", "url": "http://127.0.0.1/"}, get={"request": request_})
    (found,) = problems(WSDLS | {"capabilities/acme/shop.yaml": file})
    assert said in found


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("types.xsd", "../other/types.xsd", "outside capabilities/acme/"),
        ("types.xsd", "{folder}/capabilities/other/types.xsd", "outside capabilities/acme/"),
        ("types.xsd", "file://{folder}/capabilities/other/types.xsd", "outside capabilities/acme/"),
        ("types.xsd", "{url}/types.xsd", "never fetched"),
        ("<types>", '<import namespace="urn:x" location="{url}/more.wsdl"/><types>', "never fetched"),
        ("<definitions", '<!DOCTYPE d [<!ENTITY % e SYSTEM "{url}/e"> %e;]><definitions', "shop.wsdl' cannot be read"),
        ("<definitions", '<!DOCTYPE d SYSTEM "{url}/d.dtd"><definitions', "DOCTYPE"),
        ("", "", "host shop.example:443 is not granted"),
    ],
)
def test_a_wsdl_reaches_nothing_beyond_the_grant(problems, backend, tmp_path, old, new, said):
    new = new.format(url=backend.url, folder=tmp_path / "config")
    files = WSDLS | {
        "tenants/acme.yaml": 'hosts: ["127.0.0.1"]',
        "tenants/other.yaml": "",
        "capabilities/other/types.xsd": WSDLS["capabilities/acme/types.xsd"],
        "capabilities/acme/shop.wsdl": WSDLS["capabilities/acme/shop.wsdl"].replace(old.encode(), new.encode()),
        "capabilities/acme/shop.yaml": service("soap", {"wsdl": "shop.wsdl"}, get=GET),
    }
    (found,) = problems(files)
    assert said in found and not backend.requests


def doubling(tag, wrap="{}"):
    twice = (wrap.format(f'<{tag} ref="t:g{n + 1}"/>' * 2) for n in range(40))
    return "".join(f'<{tag} name="g{n}">{inner}</{tag}>' for n, inner in enumerate([*twice, wrap.format("")]))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (doubling("group", "<sequence>{}</sequence>"), "expands to over"),
        (doubling("attributeGroup"), "expands to over"),
        ('<group name="g"><sequence><group ref="t:g"/></sequence></group>', "includes itself"),
        ("".join(f'<include schemaLocation="more.xsd?{n}"/>' for n in range(300)), "over the limit of 200 files"),
    ],
    ids=["groups", "attributes", "cycle", "includes"],
)
def test_a_wsdl_that_expands_without_bound_is_refused(problems, content, said):
    schema = '<schema xmlns="http://www.w3.org/2001/XMLSchema" xmlns:t="urn:t" targetNamespace="urn:t">{}</schema>'
    wsdl = (
        f'<definitions xmlns="http://schemas.xmlsoap.org/wsdl/"><types>{schema.format(content)}</types></definitions>'
    )
    files = {"a.wsdl": wsdl, "more.xsd": schema.format(""), "a.yaml": service("soap", {"wsdl": "a.wsdl"}, get=GET)}
    (problem,) = problems({f"capabilities/acme/{name}": text for name, text in files.items()})
    assert said in problem


async def test_an_encoded_array_may_be_empty(shop, backend):
    backend.answer(envelope(""))
    await (await shop({"find": FIND}, wsdl="legacy.wsdl")).result("shop__find", {"ids": [], "like": []})
    assert sent(backend, "//ids/@*[local-name() = 'arrayType']") == ["xsd:int[0]"] and not sent(backend, "//ids/*")


async def test_only_the_branch_that_is_taken_needs_its_members(platform, backend):
    branch = b"""<xs:sequence>
        <xs:element name="street" type="xs:string"/><xs:element name="city" type="xs:string"/>
      </xs:sequence>
      <xs:sequence><xs:element name="box" type="xs:int"/><xs:element name="city" type="xs:string"/></xs:sequence>
      <xs:element name="locker" type="xs:string" nillable="true"/>"""
    types = WSDLS["capabilities/acme/types.xsd"].replace(b'<xs:element name="address" type="xs:string"/>', branch)
    file = service("soap", {"wsdl": "shop.wsdl", "url": backend.url}, place=PLACE)
    server = await platform(WSDLS | {"capabilities/acme/types.xsd": types, "capabilities/acme/shop.yaml": file})
    backend.answer(envelope(""))
    for given, names in [
        ({}, []),
        ({"store": 1, "locker": None}, ["store"]),
        ({"locker": None}, ["locker"]),
        ({"city": "Oslo", "street": "Storgata"}, ["street", "city"]),
        ({"city": "Oslo", "box": 7}, ["box", "city"]),
    ]:
        await server.result("shop__place", {"order": {"status": "open"} | given})
        assert [etree.QName(node).localname for node in sent(backend, "//shop:order/*")] == ["status", *names]
    half = await error_of(server, "shop__place", {"order": {"status": "open", "city": "Oslo"}})
    assert "street is required" in half["message"]
