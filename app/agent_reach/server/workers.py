"""`--workers N`: whole copies of the server on one port, among which the kernel spreads connections."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agent_reach.errors import SetupError
from agent_reach.ids import new_id

_VARIABLE = "_REACH_WORKER"
_SIGNALS = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGCHLD}
_RESTART_SECONDS = 1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Worker:
    index: int = 0
    count: int = 1
    folder: Path | None = None
    """Private to one server. Each of its workers listens there once it is serving."""
    server: str = field(default_factory=new_id)

    def sockets(self) -> list[Path]:
        return [self.folder / str(index) for index in range(self.count)] if self.folder else []


def as_worker() -> Worker | None:
    """If a supervisor started this process, tie its life to the supervisor's."""
    if not (given := os.environ.pop(_VARIABLE, None)):
        return None
    index, count, server, folder = given.split(" ", 3)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS - {signal.SIGHUP})

    def follow() -> None:
        os.read(0, 1)  # nothing is ever written: it returns when the supervisor's end of the pipe is gone
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)  # with no draining, since whoever restarts the server needs the port

    threading.Thread(target=follow, daemon=True).start()
    return Worker(int(index), int(count), Path(folder), server)


def supervise(arguments: Sequence[str], environment: dict[str, str], count: int, patience: float) -> int:
    """Keep `count` workers running until told to stop, then give them `patience` seconds. Gives the exit code."""
    if sys.platform != "linux":
        raise SetupError("--workers needs Linux. Elsewhere, run several servers behind a load balancer.")
    # Workers inherit the mask, so a SIGHUP waits for one that is still starting.
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    running: dict[int, subprocess.Popen[bytes]] = {}
    with tempfile.TemporaryDirectory(prefix="reach-", ignore_cleanup_errors=True) as folder:
        server, served = new_id(), False
        sockets, start_at = Worker(0, count, Path(folder)).sockets(), [0.0] * count
        try:
            while True:
                served = served or all(path.exists() for path in sockets)
                for index, process in list(running.items()):
                    if (code := process.poll()) is None:
                        continue
                    if not served:
                        return code if code > 0 else 1
                    log.error("worker %d ended with code %d, and will be replaced", index, code)
                    running.pop(index).communicate()
                    start_at[index] = time.monotonic() + _RESTART_SECONDS
                # One goes first, so that a bad setting is reported once.
                for index in range(count if served or sockets[0].exists() else 1):
                    if index not in running and time.monotonic() >= start_at[index]:
                        env = os.environ | environment | {_VARIABLE: f"{index} {count} {server} {folder}"}
                        command = [sys.executable, "-P", "-m", "agent_reach", *arguments]
                        running[index] = subprocess.Popen(command, env=env, stdin=subprocess.PIPE)
                got = signal.sigtimedwait(_SIGNALS, 0.5 if served else 0.05)
                if got and got.si_signo != signal.SIGCHLD:
                    for process in running.values():
                        process.send_signal(got.si_signo)
                    if got.si_signo != signal.SIGHUP:
                        return 0
        finally:
            _end(list(running.values()), time.monotonic() + patience)


def _end(processes: list[subprocess.Popen[bytes]], deadline: float) -> None:
    for process in processes:
        process.terminate()
    for process in processes:
        try:
            process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            log.error("a worker did not stop in time, and was killed")
            process.kill()
        process.communicate()
