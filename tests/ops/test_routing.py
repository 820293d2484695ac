"""What every request goes through before its route."""

import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st
from starlette.routing import Match

from agent_reach.api.routing import Routes, api_routes
from agent_reach.console.app import ROUTES as CONSOLE
from agent_reach.ids import new_id

ROUTES = Routes([*api_routes(), *CONSOLE])
TEXT = st.text("ab/.{}%\n", max_size=4) | st.sampled_from(["invoke", "a/invoke", "static"])


@given(near=st.sampled_from(ROUTES.served), method=st.sampled_from(["GET", "HEAD", "POST", "DELETE"]), data=st.data())
def test_the_index_finds_no_other_route_than_starlette_would(near, method, data):
    path = near.path_format.format(**{name: data.draw(TEXT) for name in near.param_convertors})
    scope = {"type": "http", "method": method, "path": path}
    matches = ((route, *route.matches(scope)) for route in ROUTES.served)
    first = next(((route, child["path_params"]) for route, match, child in matches if match is Match.FULL), None)
    ROUTES.find(scope)
    assert "route" not in scope or (scope["route"], scope["path_params"]) == first


def test_the_busiest_routes_are_in_the_index():
    for path in ("/v1/chat/completions", "/v1/messages", "/mcp", "/v1/capabilities/order__get/invoke"):
        scope = {"method": "POST", "path": path}
        assert ROUTES.find(scope) is scope["route"].app


def test_ids_differ_in_more_than_their_time_even_across_a_fork():
    assert len({new_id()[12:] for _ in range(1000)}) == 1000
    code = "import os; from agent_reach.ids import new_id; new_id(); os.fork(); os.write(1, new_id(' ').encode())"
    parent, child = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split()
    assert (len(parent), len(child)) == (32, 32)
    assert parent[12:] != child[12:]


async def test_a_request_for_no_route_is_told_what_to_change(platform):
    server = await platform()
    for method, path, status, advice in [
        ("POST", "/chat/completions", 404, "There is no POST '/chat/completions'. Add /v1"),
        ("POST", "/v1/v1/messages", 404, "Take /v1 off"),
        ("GET", "/", 404, "/console"),
        ("GET", "/v1/capabilities/order__get/invoke", 405, "Use POST."),
        ("PUT", "/v1/runs", 405, "Use GET or HEAD or POST."),
    ]:
        response = await server.request(method, path)
        assert response.status_code == status
        assert advice in response.json()["error"]["message"]
    assert response.headers["allow"] == "GET, HEAD, POST"


async def test_a_json_reply_has_its_length_and_one_to_head_has_no_body(platform):
    server = await platform()
    whole, head = [await server.request(method, "/openapi.json") for method in ("GET", "HEAD")]
    assert int(whole.headers["content-length"]) == len(whole.content)
    assert (head.status_code, head.content) == (200, b"")
    assert head.headers.get("content-length") in (None, whole.headers["content-length"])
