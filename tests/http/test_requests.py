"""What goes on the wire."""

import email
import email.policy
from urllib.parse import parse_qsl, unquote

import pytest
from lxml import etree

from agent_reach.errors import InvalidArguments, OutcomeUnknown
from tests.support.backend import Reply


async def test_a_path_argument_is_one_encoded_segment(serve, backend):
    tool = await serve('input: {id: string}\nrequest: {path: "/orders/{{ id }}/lines"}', base_url=f"{backend.url}/v1/")
    await tool(id="a b/../c?d#e%2F")
    assert backend.requests[0].target == "/v1/orders/a%20b%2F..%2Fc%3Fd%23e%252F/lines"
    assert backend.requests[0].method == "GET"


async def test_an_empty_or_dot_path_argument_is_refused_before_sending(serve, backend):
    tool = await serve('input: {id: string}\nrequest: {path: "/orders/{{ id }}"}')
    for value in ("", ".", ".."):
        with pytest.raises(InvalidArguments, match="path"):
            await tool(id=value)
    assert not backend.requests


async def test_text_that_looks_like_a_number_stays_the_same_text(serve, backend):
    tool = await serve("""
        input: {v: string}
        request:
          method: post
          path: "/{{ v }}"
          query: {v: "{{ v }}", phone: +14155550100, zip: 0123, version: 1.10}
          headers: {X-V: "{{ v }}", X-Version: 1.10}
          json: {v: "{{ v }}", zip: 0123}
    """)
    for value in ("+14155550100", "0123", "1.10"):
        await tool(v=value)
        sent = backend.requests[-1]
        assert unquote(sent.path) == f"/{value}"
        assert sent.query == {"v": [value], "phone": ["+14155550100"], "zip": ["0123"], "version": ["1.10"]}
        assert (sent.headers["x-v"], sent.headers["x-version"]) == (value, "1.10")
        assert sent.json == {"v": value, "zip": "0123"}


async def test_a_header_carries_any_script_as_utf8(serve, backend):
    await (await serve('input: {v: string}\nrequest: {headers: {X-V: "{{ v }}"}}'))(v="José 订单")
    assert backend.requests[0].headers["x-v"].encode("latin-1").decode() == "José 订单"


async def test_money_and_long_ids_keep_their_digits(serve, backend):
    backend.answer(lambda request: request.json)
    tool = await serve("""
        input: {id: integer, amount: number}
        request: {method: POST, path: "/{{ id }}", json: {id: "{{ id }}", cents: "{{ (amount * 100) | int }}"}}
    """)
    for id in (2005000002, 2**53 + 1, 2**70 + 1):
        assert await tool(id=id, amount=19.99) == {"id": id, "cents": 1999}
        assert backend.requests[-1].path == f"/{id}"


async def test_an_absent_argument_drops_its_key_everywhere(serve, backend):
    tool = await serve("""
        input: {a: {type: string, optional: true}}
        request:
          method: POST
          query: {a: "{{ a }}"}
          headers: {X-A: "{{ a }}"}
          cookies: {a: "{{ a }}"}
          json: {a: "{{ a }}", b: true}
    """)
    await tool()
    (sent,) = backend.requests
    assert (sent.target, sent.json) == ("/", {"b": True})
    assert not sent.headers.keys() & {"x-a", "cookie"}


async def test_a_whole_body_can_be_optional(serve, backend):
    tool = await serve('input: {a: {type: array, optional: true}}\nrequest: {method: POST, json: "{{ a }}"}')
    await tool()
    await tool(a=[1])
    assert [sent.body for sent in backend.requests] == [b"", b"[1]"]


async def test_lists_and_objects_are_spelt_in_each_style(serve, backend):
    spellings = {
        "repeat": ("a=1&a=2", "a[x]=1&a[y]=2"),
        "comma": ("a=1,2", "a=x,1,y,2"),
        "pipe": ("a=1|2", "a=x|1|y|2"),
        "space": ("a=1 2", "a=x 1 y 2"),
        "brackets": ("a[]=1&a[]=2", "a[x]=1&a[y]=2"),
        "deep": ("a[0]=1&a[1]=2", "a[x]=1&a[y]=2"),
        "spread": ("a=1&a=2", "x=1&y=2"),
        "json": ("a=[1,2]", 'a={"x":1,"y":2}'),
    }
    tool = await serve(
        {
            style: 'input: {a: {}}\nrequest: {method: POST, query: {a: "{{ a }}"}, form: {a: "{{ a }}"}, styles: {a: '
            + style
            + "}}"
            for style in spellings
        }
    )
    for style, expected in spellings.items():
        for value, spelt in zip(([1, 2], {"x": 1, "y": 2}), expected, strict=True):
            await tool(style, a=value)
            sent = backend.requests[-1]
            assert (unquote(sent.target), unquote(sent.body)) == (f"/?{spelt}", spelt)
            assert sent.headers["content-type"] == "application/x-www-form-urlencoded"


async def test_an_argument_cannot_add_an_item_a_parameter_or_a_header(serve, backend):
    tool = await serve("""
        input: {ids: {optional: true}, more: {optional: true}, deep: {optional: true}, note: {optional: true}}
        request:
          query: {ids: "{{ ids }}", more: "{{ more }}", deep: "{{ deep }}", owner: "{{ caller.user_id }}"}
          styles: {ids: pipe, more: spread}
          headers: {X-Note: "{{ note }}"}
    """)
    for arguments in ({"ids": ["1|2"]}, {"more": {"owner": "b"}}, {"deep": {"a][b": 1}}, {"note": "a\r\nX-Admin: 1"}):
        with pytest.raises(InvalidArguments):
            await tool(**arguments)
    assert not backend.requests


async def test_multipart_carries_fields_and_files(serve, backend):
    tool = await serve("""
        input: {title: string, name: string, image: string, meta: object, extra: {type: string, optional: true}}
        request:
          method: POST
          multipart:
            title: "{{ title }}"
            tags: [a, b]
            meta: "{{ meta }}"
            scan: {filename: "{{ name }}", content_type: image/png, base64: "{{ image }}"}
            extra: {filename: extra.txt, content: "{{ extra }}"}
    """)
    arguments = {"title": "订单\r\n--x", "name": 'a"\r\n.png', "meta": {"filename": "x", "content": "y"}}
    await tool(image="AAH/", **arguments)
    (sent,) = backend.requests
    head = f"Content-Type: {sent.headers['content-type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + sent.body, policy=email.policy.HTTP).iter_parts()
    assert [
        (
            it.get_param("name", header="content-disposition"),
            it.get_filename(),
            it["content-type"],
            it.get_payload(decode=True),
        )
        for it in parts
    ] == [
        ("title", None, None, "订单\r\n--x".encode()),
        ("tags", None, None, b"a"),
        ("tags", None, None, b"b"),
        ("meta", None, "application/json", b'{"filename":"x","content":"y"}'),
        ("scan", "a%22%0D%0A.png", "image/png", b"\x00\x01\xff"),
    ]
    with pytest.raises(InvalidArguments, match="base64"):
        await tool(image="not base64!", **arguments)


async def test_xml_is_built_as_data_with_its_namespaces(serve, backend):
    tool = await serve("""
        input: {id: string, skus: array}
        request:
          method: POST
          xml:
            s:Order:
              "@xmlns:s": urn:shop
              "@id": "{{ id }}"
              Lines: {"@xmlns": "urn:lines", Sku: "{{ skus }}"}
              Total: {"@currency": EUR, "#text": 1.10}
    """)
    await tool(id='"><x/>', skus=["</Sku><Admin/>", "é"])
    root = etree.fromstring(backend.requests[0].body)
    assert (root.tag, root.attrib) == ("{urn:shop}Order", {"id": '"><x/>'})
    assert [(it.tag, it.text) for it in root.iterdescendants()] == [
        ("{urn:lines}Lines", None),
        ("{urn:lines}Sku", "</Sku><Admin/>"),
        ("{urn:lines}Sku", "é"),
        ("Total", "1.10"),
    ]
    with pytest.raises(InvalidArguments, match="XML"):
        await tool(id="\x00", skus=[])


async def test_text_and_binary_bodies_go_with_their_content_type(serve, backend):
    tool = await serve(
        {
            "csv": 'input: {v: string}\nrequest: {method: PUT, text: "{{ v }}", content_type: text/csv}',
            "raw": 'input: {v: string}\nrequest: {method: PUT, base64: "{{ v }}", cookies: {s: "a; b=c"}}',
            "none": "request: {method: POST}",
        }
    )
    await tool("csv", v="a,é")
    await tool("raw", v="AAH/")
    await tool("none")
    csv, raw, none = backend.requests
    assert (csv.headers["content-type"], csv.body) == ("text/csv", "a,é".encode())
    assert (raw.headers["content-type"], raw.body) == ("application/octet-stream", b"\x00\x01\xff")
    assert raw.headers["cookie"] == "s=a%3B%20b%3Dc"
    assert none.headers["content-length"] == "0"


async def test_a_write_is_retried_with_one_key_only_where_the_backend_honours_it(serve, backend):
    write = "level: write\nrequest: {method: POST, form: {a: 1}}"
    backend.answer(Reply(status=503), {})
    await (await serve(write, http="idempotency_header: X-Request-Id"))()
    first, second = backend.requests
    assert first.headers["x-request-id"] == second.headers["x-request-id"]
    assert parse_qsl(second.body) == [(b"a", b"1")]

    backend.answer(Reply(status=503), {})
    with pytest.raises(OutcomeUnknown) as raised:
        await (await serve(write))()
    assert [sent.headers["idempotency-key"] for sent in backend.requests[2:]] == [raised.value.call_id]


@pytest.mark.parametrize(
    ("capability", "remedy"),
    [
        ("input: {x: string}\nrequest:\n  query:\n    a: {{ x }}", "needs quotes"),
        ('input: {x: {type: string, optional: true}}\nrequest: {query: {a: "{{ x | upper }}"}}', "is defined"),
        ('request: {path: "/a?b=1"}', "under `query`"),
        ('input: {id: string}\nrequest: {path: "/a/{id}"}', "{{ id }}"),
        ("input: {id: string}\nrequest: {path: /a/:id/b}", "{{ id }}"),
        ("input: {id: string}\nrequest: {path: /a/<int:id>}", "{{ id }}"),
        ("request: {path: /a/../b}", "shorten base_url"),
        ('request: {path: "https://b.internal/a"}', "leave the scheme and host out"),
        ("request: {json: {}, form: {}}", "keep one of json and form"),
        ('input: {x: string}\nrequest: {json: \'{"a": "{{ x }}"}\'}', "write it as data"),
        ('input: {x: string}\nrequest: {xml: "<a>{{ x }}</a>"}', "under one root element"),
        ("request: {xml: {s:A: 1}}", "@xmlns:s"),
        ("request: {query: {ids: [1]}, styles: {idz: comma}}", "did you mean 'ids'"),
        ("request: {headers: {Host: b.internal}}", "remove it"),
        ("request: {multipart: {f: {content: a, file_name: b}}}", "did you mean 'filename'"),
        ("request: {converter: json:dumps}", "only the operator's files"),
        ("request: {}\nresponse: {converter: json:loads}", "only the operator's files"),
        ("level: write\nrequest: {}\npaginate: {items: a}", "only a read"),
        ("request: {}\npaginate: {items: a}\nresponse: {select: items}", "keep the flag"),
    ],
)
def test_a_mistake_in_a_request_is_a_load_error_with_its_remedy(mistakes, capability, remedy):
    (problem,) = mistakes(capability)
    assert remedy in problem


@pytest.mark.parametrize(("named", "method"), [("", "POST"), (", method: GET", "GET")])
async def test_a_body_is_posted_unless_the_method_is_named(serve, backend, named, method):
    await (await serve(f"request: {{json: {{a: 1}}{named}}}"))()
    assert (backend.requests[0].method, backend.requests[0].json) == (method, {"a": 1})
