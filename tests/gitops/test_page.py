"""The examples in docs/gitops.md."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from agent_reach.cli import main
from agent_reach.config.yaml import read_yaml
from agent_reach.runtime.git import Address
from tests.gitops.parts import BROKEN, service, tenant, two_tenants
from tests.support.docs import blocks
from tests.support.platform import write_config
from tests.support.shared import REPO

URL, ORDER = "http://127.0.0.1:9", "capabilities/acme/order.yaml"
(COMMANDS,) = blocks("gitops.md", "sh")
*SERVE, PLAN = (shlex.split(line, comments=True) for line in COMMANDS.splitlines())


@pytest.mark.parametrize("words", SERVE, ids=["folder", "git"])
def test_a_server_starts_on_a_folder_and_on_a_git_url(reach, repository, words):
    *settings, _, command = (word.replace("https://github.com/example/config.git", repository.url) for word in words)
    if settings:
        repository.push(two_tenants(URL), "reach")
    else:
        reach.write(two_tenants(URL))
    server = reach.serve(
        command=command, env=dict(each.split("=", 1) for each in settings) | {"REACH_DRAIN_DELAY": "0"}
    )
    assert httpx.get(f"{server.url}/readyz", verify=False).is_success


def test_plan_prints_what_the_page_shows(repository, monkeypatch, capsys):
    first = {
        ORDER: service(URL, "refund", level="write", approval={"by": "admin"}),
        "tenants/globex.yaml": tenant("globex", models=["m"]),
        "providers/m.yaml": f"{{protocol: openai, base_url: '{URL}', models: {{m: {{}}}}}}",
        "capabilities/globex/stock.yaml": service(URL, "by_sku"),
        "agents/globex/stock.yaml": "model: m",
    }
    repository.push(two_tenants(URL) | first)
    repository.git("fetch", repository.url, "main:refs/remotes/origin/main")
    second = {
        ORDER: service(URL, "refund", level="write"),
        "tenants/acme.yaml": tenant(hosts=["127.0.0.1", "*.bank.example"]),
        "capabilities/globex/stock.yaml": None,
        "agents/globex/stock.yaml": None,
    }
    monkeypatch.chdir(write_config(repository.work, second))
    with pytest.raises(SystemExit, match="0"):
        main(PLAN[1:])
    assert [capsys.readouterr().out] == blocks("gitops.md", "", "Plan")


def test_the_git_urls_mean_what_the_page_says():
    written = re.findall(r"(?m)^\| `(\S+\.git#\S*)` \|", (REPO / "docs/gitops.md").read_text("utf-8"))
    found = [Address.parse(each) for each in written]
    assert [(each.ref, each.folder) for each in found] == [
        ("main", ""),
        ("main", "reach"),
        ("HEAD", "reach"),
        ("refs/tags/v3", ""),
    ]
    assert "TOKEN" not in str(found[0])


async def test_the_status_has_the_shape_that_the_page_shows(platform, change):
    def shape(value):
        if isinstance(value, dict):
            return {key: shape(item) for key, item in value.items() if key != "history"}
        return [shape(item) for item in value] if isinstance(value, list) else type(value)

    server = await platform(two_tenants(URL))
    await change(server, {ORDER: BROKEN})
    status = (await server.get("/v1/config", await server.key(approver=True))).json()
    shown = json.loads(*blocks("gitops.md", "json"))
    assert status.keys() == shown.keys()
    assert shape(status) == shape(shown) == shape(status["history"][0])


def test_the_workflows_commands_pass_with_no_secrets(repository, tmp_path):
    workflow = read_yaml("check.yml", (REPO / "docs/examples/config-repo/check.yml").read_bytes()).data
    commands = [step["run"] for step in workflow["jobs"]["check"]["steps"] if step.get("run", "").startswith("reach")]
    paid = {"connection": {"auth": {"bearer": "${ACME_TOKEN}"}}, "tests": [{"reply": {"json": 1}, "result": 1}]}
    repository.push(two_tenants(URL))
    repository.push({"capabilities/acme/paid.yaml": service(URL, **paid)})
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": str(summary := tmp_path / "summary.md")}
    done = subprocess.run(["sh", "-ec", "\n".join(commands)], cwd=repository.work, env=env, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "tool paid__get is added" in summary.read_text()
