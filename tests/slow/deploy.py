"""What can be checked of deploy/ without a container engine."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest
from ruamel.yaml import YAML

from tests.support.docs import blocks
from tests.support.platform import SECRET_KEY
from tests.support.programs import free_port, need, wait_for_port
from tests.support.watching import METRICS_TOKEN, eventually, total

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/agent-reach"
REQUIRED = ["image.repository=example.com/reach", "settingsSecret=reach", "publicUrl=https://reach.example.com"]
VARIANTS = {
    "git": ["config.gitUrl=https://example.com/config.git#main", "serviceMonitor.enabled=true"],
    "volume": [
        "config.volume.configMap.name=reach",
        "config.variablesSecret=variables",
        "autoscaling.enabled=false",
        "env.REACH_MAX_BODY_BYTES=64000000",
    ],
}


def run(program, *arguments, **options):
    done = subprocess.run([need(program), *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def rendered(variant):
    values = ["--set", ",".join(REQUIRED + VARIANTS[variant])]
    run("helm", "lint", "--strict", CHART, *values)
    return {each["kind"]: each for each in YAML(typ="safe").load_all(run("helm", "template", "a", CHART, *values))}


def test_the_dockerfile_lints_and_its_context_builds_a_whole_wheel(tmp_path):
    run("hadolint", DEPLOY / "Dockerfile")
    for line in (DEPLOY / "Dockerfile.dockerignore").read_text().splitlines():
        if line.startswith("!"):
            source = ROOT / line[1:]
            (shutil.copytree if source.is_dir() else shutil.copy)(source, tmp_path / source.name)
    subprocess.run([sys.executable, "-m", "build", "--wheel", tmp_path], check=True, capture_output=True)
    assert "agent_reach/_bundled/migrations/env.py" in zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))).namelist()


def test_the_compose_settings_serve_on_postgres_and_valkey(reach, postgres_url, tmp_path):
    given = {"POSTGRES_PASSWORD": "p", "REACH_SECRET_KEY": SECRET_KEY, "REACH_METRICS_TOKEN": METRICS_TOKEN}
    env = os.environ | given | {"CONFIG_FOLDER": str(reach.folder)}
    services = json.loads(run("docker-compose", "config", "--format", "json", cwd=DEPLOY, env=env))["services"]
    port, (program, *options) = free_port(), services["valkey"]["command"]
    command = [need(program), *options, "--bind", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as valkey:
        try:
            wait_for_port(port, valkey)
            local = {"REACH_DATABASE_URL": postgres_url, "REACH_REDIS_URL": f"redis://127.0.0.1:{port}/0"}
            reach.env |= services["reach"]["environment"] | local
            tool = "capabilities: {one: {description: One., level: read, request: {statement: select 1}}}"
            reach.write({"capabilities/db.yaml": f"sql: {{url: '{postgres_url}'}}\n{tool}"})
            key = reach("keys", "create", "--tenant", "acme", "--user", "a", "--role", "reader", "--calls", "2/month")
            url, headers = reach.serve().url, {"x-api-key": key.stdout.strip()}
            calls = [httpx.post(f"{url}/v1/capabilities/db__one/invoke", headers=headers) for _ in range(3)]
            assert [call.status_code for call in calls] == [200, 200, 429]
            assert httpx.post(f"{url}/mcp", headers=headers | {"host": "reach:8000"}, json={}).status_code != 421
            assert run("valkey-cli", "-p", port, "dbsize").strip() != "0"
            token = {"authorization": f"Bearer {METRICS_TOKEN}"}
            eventually(lambda: total(httpx.get(f"{url}/metrics", headers=token).text, "reach_config_info") == 2)
        finally:
            valkey.kill()


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_chart_renders_what_kubernetes_accepts(variant, tmp_path):
    found = rendered(variant)
    assert {"Deployment", "Service", "Job", "PodDisruptionBudget"} <= found.keys()
    assert ("HorizontalPodAutoscaler" in found) != ("replicas" in found["Deployment"]["spec"])
    pods = {kind: found[kind]["spec"]["template"]["metadata"]["labels"].items() for kind in ("Deployment", "Job")}
    assert [found["Service"]["spec"]["selector"].items() <= labels for labels in pods.values()] == [True, False]
    for kind in found.keys() - {"ServiceMonitor"}:
        (tmp_path / f"{kind}.yaml").write_text(json.dumps(found[kind]))
    run("kubernetes-validate", "--strict", *tmp_path.glob("*.yaml"))


def test_the_charts_commands_migrate_and_answer_its_probes(reach, postgres_url):
    found, secret = rendered("volume"), {"REACH_DATABASE_URL": postgres_url, "REACH_SECRET_KEY": SECRET_KEY}
    job, server = (found[kind]["spec"]["template"]["spec"]["containers"][0] for kind in ("Job", "Deployment"))

    def env(container):
        return {each["name"]: each.get("value") or secret[each["name"]] for each in container["env"]}

    reach.write({})
    assert "Applied" in reach(*job["args"], env=env(job)).stdout
    (secrets := reach.folder.parent / "secrets").mkdir()
    url = reach.serve(command=server["args"][0], env=env(server) | {"REACH_SECRETS_DIR": str(secrets)}).url
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert httpx.get(url + server[probe]["httpGet"]["path"]).status_code == 200
    key = reach("keys", "create", "--tenant", "acme", "--user", "a", "--role", "reader", env=env(job)).stdout.strip()
    hosts = (f"{found['Service']['metadata']['name']}.default.svc", "elsewhere.example")
    replies = [httpx.post(f"{url}/mcp", headers={"x-api-key": key, "host": host}, json={}) for host in hosts]
    assert [reply.status_code == 421 for reply in replies] == [False, True]


def test_prometheus_parses_every_query_of_the_dashboard(tmp_path):
    panels = json.loads((DEPLOY / "grafana/agent-reach.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "5m") for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(rules)} rules found" in run("promtool", "check", "rules", tmp_path / "rules.yaml")


def test_prometheus_takes_the_scrape_config_in_the_docs(tmp_path):
    (tmp_path / "prometheus.yaml").write_text(*blocks("operations.md", "yaml", "Metrics"))
    assert "SUCCESS" in run("promtool", "check", "config", "--syntax-only", tmp_path / "prometheus.yaml")
