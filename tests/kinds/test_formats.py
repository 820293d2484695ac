import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_reach.capabilities.formats import CHECKS
from tests.kinds.parts import error_of, service

CASES = {
    "date": (["2024-02-29", "2024-02-29+01:00"], ["2024-13-45", "2023-02-29", "20240229", "2024-02-29\n", "tomorrow"]),
    "date-time": (
        ["2024-02-29T10:00:00.5+08:00", "2024-02-29T10:00:00", "2024-02-29 10:00Z"],
        ["2024-02-29", "2024-02-30T10:00:00Z", "2024-02-29T25:00:00Z"],
    ),
    "time": (["09:30", "23:59:60Z"], ["9am", "12:61"]),
    "duration": (["P1DT2H", "-PT0.5S"], ["2 hours", "P", "P1DT"]),
    "email": (["o'neil+a@example.com", "李@例子.中国"], ["ana", "a@example.com, b@example.com", "Ana <a@example.com>"]),
    "uuid": (["0B0E7C1E-3a55-4d5c-9f57-5a1f0c9d2e11", "0b0e7c1e3a554d5c9f575a1f0c9d2e11"], ["7"]),
    "uri": (["https://example.com/茶?a=[1]", "urn:a:b"], ["example.com", "https://example.com/a b"]),
    "ipv4": (["192.0.2.1"], ["192.0.2.256"]),
    "ipv6": (["2001:db8::1"], ["192.0.2.1"]),
}
HINTS = ("int32", "binary", "password", "hostname", "regex", "uri-reference")


def shop(url, inputs, **more):
    request = {"method": "POST", "json": {name: f"{{{{ {name} }}}}" for name in inputs}}
    spec = {"input": inputs, "request": request, **more}
    return {"capabilities/acme/shop.yaml": service("http", {"base_url": url}, it=spec)}


async def test_a_value_that_breaks_its_format_is_refused_with_the_right_form_and_never_sent(platform, backend):
    cases = {name.replace("-", "_"): (name, *CASES.get(name, (["( _ ["], []))) for name in (*CASES, *HINTS)}
    inputs = {key: {"type": "string", "format": name, "optional": True} for key, (name, _, _) in cases.items()}
    server = await platform(shop(backend.url, inputs))
    for key, (_, good, bad) in cases.items():
        for value in good:
            await server.result("shop__it", {key: value})
            assert backend.requests.pop().json == {key: value}
        for value in bad:
            error = await error_of(server, "shop__it", {key: value})
            assert error["type"] == "invalid_arguments" and f"{key}: the value must be " in error["message"]
    assert not backend.requests


async def test_a_format_is_explained_inside_alternatives_and_a_reply_is_not_held_to_one(platform, backend):
    day = {"type": "string", "format": "date"}
    inputs = {"days": {"type": "array", "items": {"anyOf": [{"type": "null"}, day]}}}
    server = await platform(shop(backend.url, inputs, output={"type": "object", "properties": {"due": day}}))
    error = await error_of(server, "shop__it", {"days": [None, "2024-13-45"]})
    assert error["message"] == "Invalid arguments: days.1: the value must be a real date, written like 2027-01-31."
    backend.answer({"due": "31/01/2027"})
    assert await server.result("shop__it", {"days": ["2027-01-31"]}) == {"due": "31/01/2027"}


def test_a_default_that_breaks_its_format_is_a_load_error(problems):
    (found,) = problems(shop("http://127.0.0.1", {"day": {"type": "string", "format": "date", "default": "soon"}}))
    assert "2027-01-31" in found


@pytest.mark.parametrize(
    ("name", "values"),
    [("date", st.dates()), ("date-time", st.datetimes()), ("time", st.times()), ("uuid", st.uuids())],
)
@given(data=st.data())
def test_what_python_writes_fits(name, values, data):
    assert CHECKS[name](str(data.draw(values)))
