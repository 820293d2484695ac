"""`reach demo` and `reach init`, from the checkout and as they are installed."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import jsonschema_rs
import pytest

from agent_reach.config.yaml import read_yaml
from agent_reach.demo.run import if_free
from agent_reach.jsonio import dumps, loads
from tests.support.programs import bash, free_port, need
from tests.support.shared import REPO


def start_demo(reach, **env):
    """With no model, whatever this machine has."""
    none = {"OLLAMA_URL": f"http://127.0.0.1:{free_port()}", "ANTHROPIC_API_KEY": "", "OPENAI_API_KEY": ""}
    server = reach.serve(command="demo", env=none | env)
    while "Ctrl-C" not in (said := server.log.read_text()):
        assert server.poll() is None, said
        time.sleep(0.05)
    return server, said


def test_the_commands_that_the_demo_prints_work_when_pasted(reach):
    server, said = start_demo(reach, REACH_DATA_DIR="o'neil's data")
    assert '"quantity":5' in said
    assert "No model was found" in said

    script = "\necho\n".join(re.findall(r"^(?:export|curl|\(cd) .*", said, re.MULTILINE))
    pasted = bash(script)
    for expected in ("order__refund", '"total":1299', '"quantity":730', "pending_approval", '"seq"', "Bearer ***"):
        assert expected in pasted
    assert '"error":' not in pasted

    admin = {"authorization": "Bearer " + re.search(r"ADMIN=(\S+)", said)[1]}
    with httpx.Client(base_url=server.url, headers=admin, timeout=60) as http:

        def result(name, **arguments):
            return http.post(f"/v1/capabilities/{name}/invoke", json={"arguments": arguments}).json()["result"]

        call = "/v1/calls/" + re.search(r'"pending_approval","call_id":"(\w+)"', pasted)[1]
        http.post(f"{call}/approve")
        assert result("order__get", order_id="1002")["refunded"] == 650
        http.post(f"{call}/undo")
        assert result("order__get", order_id="1002")["refunded"] == 0
        assert result("vat__check", country="DE", number="123456789") == {"valid": True, "name": "Beispiel GmbH"}
        assert result("products__search", word="Mouse")["rows"][0]["sku"] == "MS-200"


def test_the_demo_gives_up_its_usual_port_if_that_is_taken():
    port = free_port()
    assert if_free(port) == port
    with socket.create_server(("127.0.0.1", port)):
        assert if_free(port) == 0


def test_init_writes_a_folder_that_validates_and_overwrites_nothing(reach):
    reach.write({"tenants/shop-eu.yaml": "weight: 2", ".gitignore": "dist/"})
    assert "tenants/shop-eu.yaml" in reach("init", "--tenant", "shop-eu", expect=1).stderr
    reach.write({"tenants/shop-eu.yaml": None})

    reach("init", "--tenant", "shop-eu")
    assert "Valid: 1 tenant, 2 capabilities" in reach("validate", "--strict").stdout
    assert (reach.folder / ".gitignore").read_text().split() == ["dist/", ".env", ".reach/"]


def test_the_editors_schemas_take_the_example_config_and_refuse_a_typo(reach):
    schemas = json.loads(reach("schema").stdout)
    for section in ("tenants", "capabilities", "providers", "agents"):
        validator = jsonschema_rs.validator_for(schemas[section])
        for path in (REPO / section).rglob("*.yaml"):
            content = path.read_bytes()
            validator.validate(loads(dumps(read_yaml(path.name, content).data)))
            for key in (b"level:", b"hosts:", b"optional:", b"instructions:"):
                if key in content:
                    assert not validator.is_valid(loads(dumps(read_yaml("", content.replace(key, b"x" + key)).data)))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout(reach, tmp_path, source):
    """The package is installed afresh; its dependencies are this environment's."""
    pip, site = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, REPO], check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        need("git")
        package = f"git+{REPO.as_uri()}"
    subprocess.run(
        [*pip, "install", "--no-deps", "--no-build-isolation", "--no-compile", "-t", site, package], check=True
    )

    reach.env["PYTHONPATH"] = str(site)
    _, said = start_demo(reach)
    assert Path(re.search(r"with the config in (.*)", said)[1]).is_relative_to(site)
    assert '"quantity":5' in said
    reach("init")
    assert "Valid" in reach("validate").stdout
    assert os.access(site / "bin" / "reach", os.X_OK)
