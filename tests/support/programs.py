"""Programs that tests start for themselves."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
"""With this environment's `reach` and `python3` first."""


def need(name, *extra_dirs):
    """The program's path. Without it the test skips, or fails where REQUIRE_PROGRAMS is set, as in CI."""
    search = os.pathsep.join([*map(str, extra_dirs), os.environ.get("PATH", ""), "/usr/sbin"])
    if path := shutil.which(name, path=search):
        return path
    if os.environ.get("REQUIRE_PROGRAMS"):
        pytest.fail(f"{name} is not installed, and REQUIRE_PROGRAMS is set")
    pytest.skip(f"{name} is not installed")


def bash(script, folder=None, env=None, typed=""):
    """What the script prints. A line of it that fails, fails the test."""
    options = {"cwd": folder, "env": os.environ | {"PATH": PATH} | (env or {}), "input": typed, "text": True}
    done = subprocess.run([need("bash"), "-ec", script], capture_output=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def free_port():
    """From below the range that the system hands out, where another test could be given it before it is bound."""
    while True:
        port = 12000 + secrets.randbelow(20000)
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port


def wait_for_port(port, process=None, timeout=90):
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        assert process is None or process.poll() is None, f"{process.args[0]} exited with {process.returncode}"
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise TimeoutError(f"nothing listens on port {port}")
