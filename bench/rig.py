"""The test rig: a gateway pinned to one core, and wrk and a static nginx on another. All of it is on loopback."""

import json
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import httpx

from bench.works import UPSTREAM
from tests.support.postgres import PostgresServer
from tests.support.programs import free_port, need, wait_for_port

GATEWAY_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
ENV = {name: value for name, value in os.environ.items() if not name.startswith("REACH_")}

_LUA = """
wrk.method = "POST"
wrk.body = io.open([==[%(body)s]==]):read("*a")
%(headers)s
local threads = {}
wrong = 0
function setup(thread) table.insert(threads, thread) end
function response(status, headers, body)
  if status ~= 200 or not body:find([==[%(expect)s]==], 1, true) then wrong = wrong + 1 end
end
function done(summary, latency)
  local e = summary.errors
  print(string.format("RESULT %%d %%d %%d %%d %%d", summary.requests, summary.duration,
    threads[1]:get("wrong") + e.connect + e.read + e.write + e.timeout, latency:percentile(50), latency:percentile(99)))
end
"""


@dataclass(frozen=True)
class Load:
    rate: float
    """Correct replies a second."""
    wrong: int
    p50_ms: float
    p99_ms: float
    cpu_us: float
    """The gateway's CPU time for each request."""


def median(runs):
    """The median of each figure, with the wrong replies of all."""
    middle = Load(*map(statistics.median, zip(*map(astuple, runs), strict=True)))
    return replace(middle, wrong=sum(run.wrong for run in runs))


class Server:
    """A process of ours, with its children."""

    def __init__(self, process, port, log):
        self.process, self.port, self.log = process, port, log
        self.url = f"http://127.0.0.1:{port}"
        self.started, self.version = time.perf_counter(), ""

    def _stats(self):
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                fields = path.read_text().rpartition(")")[2].split()
                if int(fields[3]) == self.process.pid:
                    yield fields

    def cpu_seconds(self):
        return sum(int(fields[11]) + int(fields[12]) for fields in self._stats()) / os.sysconf("SC_CLK_TCK")

    def memory_mb(self):
        return sum(int(fields[21]) for fields in self._stats()) * os.sysconf("SC_PAGE_SIZE") / 2**20

    def wait_until_ready(self, path, timeout=300):
        """Seconds from its start to its first answer."""
        with httpx.Client(trust_env=False) as client:
            while time.perf_counter() - self.started < timeout and self.process.poll() is None:
                with suppress(httpx.TransportError):
                    if client.get(self.url + path).status_code < 500:
                        return time.perf_counter() - self.started
                time.sleep(0.02)
        raise RuntimeError(f"{self.process.args} did not start:\n{self.log.read_text()[-3000:]}")

    def stop(self):
        for number, wait in ((signal.SIGTERM, 20), (signal.SIGKILL, 5)):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self.process.pid, number)
                self.process.wait(wait)


class DurablePostgres(PostgresServer):
    """With its own defaults, so it waits for the disk. It shares the load generator's core."""

    def start(self):
        self.run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-p {self.port} -h 127.0.0.1 -k ''")


class Rig(ExitStack):
    def __init__(self, seconds=5, runs=3):
        super().__init__()
        self.seconds, self.runs = seconds, runs

    def __enter__(self):
        super().__enter__()
        os.sched_setaffinity(0, {LOAD_CORE})  # whatever is not a gateway inherits this
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="reach-bench-")))
        self.upstream = self._nginx().url
        return self

    @contextmanager
    def start(self, command, port, *, env=None, cwd=None, core=GATEWAY_CORE):
        log = self.folder / f"{port}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                ["taskset", "-c", str(core), *map(str, command)],
                env=ENV | (env or {}),
                cwd=cwd or self.folder,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        server = Server(process, port, log)
        try:
            yield server
        finally:
            server.stop()

    def postgres(self):
        """The URL of a fresh database."""
        server = DurablePostgres()
        self.callback(server.close)
        return server.create_database()

    def _nginx(self):
        port, locations = free_port(), []
        for number, (prefix, (content_type, body)) in enumerate(UPSTREAM.items()):
            (self.folder / f"reply{number}").write_text(body)
            # nginx serves no file to a POST, but it does serve an error page.
            locations.append(
                f"location {prefix} {{ error_page 405 =200 /reply{number}; return 405; }}"
                f"location = /reply{number} {{ root {self.folder}; default_type {content_type}; }}"
            )
        config, kinds = self.folder / "nginx.conf", ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = "".join(f"{kind}_temp_path {self.folder}/{kind};" for kind in kinds)
        config.write_text(
            f"daemon off; master_process off; pid {self.folder}/nginx.pid; events {{ worker_connections 4096; }}"
            f"http {{ access_log off; keepalive_requests 100000000; client_max_body_size 64m; open_file_cache max=16;"
            f"{temporary} server {{ listen 127.0.0.1:{port}; {''.join(locations)} }} }}"
        )
        server = self.enter_context(self.start([need("nginx"), "-e", "stderr", "-c", config], port, core=LOAD_CORE))
        wait_for_port(port, server.process)
        return server

    def check(self, server, ask):
        """One request, so that a wrong reply can be read."""
        reply = httpx.post(server.url + ask.path, json=ask.body, headers=ask.headers, timeout=120, trust_env=False)
        if reply.status_code != 200 or ask.expect not in reply.text:
            raise RuntimeError(f"answered {reply.status_code}: {reply.text[:300]}")

    def by_turns(self, pairs, connections=32, replies=0):
        """The runs of each server and its ask, after one to warm up. Each lasts long enough for so many replies.

        A shared host's speed can halve from one minute to the next, so what is compared takes turns, run by run.
        """
        for server, ask in pairs:
            self.check(server, ask)
        slowest = min(self.wrk(*pair, connections, self.seconds).rate for pair in pairs)
        seconds = max(self.seconds, round(replies / max(slowest, connections)))
        rounds = [[self.wrk(*pair, connections, seconds) for pair in pairs] for _ in range(self.runs)]
        return list(zip(*rounds, strict=True))

    def wrk(self, server, ask, connections, seconds):
        body, script = self.folder / "body.json", self.folder / "ask.lua"
        body.write_text(json.dumps(ask.body))
        headers = {"content-type": "application/json"} | ask.headers
        lines = "\n".join(f'wrk.headers["{name}"] = [==[{value}]==]' for name, value in headers.items())
        script.write_text(_LUA % {"body": body, "headers": lines, "expect": ask.expect})
        command = [need("wrk"), "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s", "-s", script]
        before = server.cpu_seconds()
        said = subprocess.run([*command, server.url + ask.path], capture_output=True, text=True, check=True).stdout
        cpu = server.cpu_seconds() - before
        count, micros, wrong, p50, p99 = map(int, re.search(r"RESULT (.*)", said)[1].split())
        self._settle(server)
        return Load(max(0, count - wrong) / micros * 1e6, wrong, p50 / 1000, p99 / 1000, cpu / max(count, 1) * 1e6)

    def _settle(self, server):
        """A slow gateway is still working on what wrk left behind, which must not count against its next run."""
        for _ in range(100):
            before = server.cpu_seconds()
            time.sleep(0.2)
            if server.cpu_seconds() - before < 0.05:
                return
