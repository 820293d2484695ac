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
