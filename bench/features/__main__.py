"""Time each kind, each pair of protocols, agent runs and the commands, on a small input and on ten times as much."""

import argparse
import re
import resource
import statistics
import subprocess
import sys
import time
from dataclasses import replace

from bench import ours
from bench.features import SCALES, commands, kinds, models
from bench.rig import ENV, GATEWAY_CORE, Rig, median


def requests(rig, group, wanted):
    files, works = group.prepare(rig)
    with ours.serve(rig, files, role="admin") as server:
        for (work, small), ask_at in works.items():
            if wanted(work):
                yield work, small, lambda ask_at=ask_at: _timed(rig, server, map(ask_at, SCALES))


def _timed(rig, server, asks):
    """The gateway's CPU milliseconds for each."""
    pairs = [(server, replace(ask, headers=ask.headers | server.headers)) for ask in asks]
    timed = rig.by_turns(pairs, connections=8, replies=80)  # or those that are cut off at the end would count for much
    if any(load.wrong or not load.rate for runs in timed for load in runs):
        raise RuntimeError("wrong replies, or none in time")
    return [(median(runs).cpu_us / 1000,) for runs in timed]


def command_lines(rig, wanted):
    for number, ((work, small), prepare) in enumerate(commands.COMMANDS.items()):
        if wanted(work):
            places = {scale: rig.folder / f"command-{number}-{scale}" for scale in (SCALES if small else SCALES[:1])}
            yield work, small, lambda of=prepare, at=places: [_command(rig, of, *each) for each in at.items()]


def _command(rig, prepare, scale, folder):
    """CPU and clock milliseconds."""
    folder.mkdir()
    arguments, expect = prepare(folder, scale)
    line, times = ["taskset", "-c", str(GATEWAY_CORE), *ours.REACH, *arguments], []
    # An installed package has its bytecode. Here the first run writes it, and is not counted.
    env = ENV | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(rig.folder / "bytecode")}
    for _ in range(rig.runs + (scale == 1)):
        cpu, began = _children_cpu(), time.perf_counter()
        done = subprocess.run(line, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        times.append(((_children_cpu() - cpu) * 1000, (time.perf_counter() - began) * 1000))
        if done.returncode or expect not in done.stdout:
            raise RuntimeError(f"exited with {done.returncode}: {done.stdout[-300:]}")
    return statistics.median_low(times[-rig.runs :])


def _children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def cells(figures):
    cpu = [f"{each[0]:,.2f}" if each[0] < 100 else f"{each[0]:,.0f}" for each in figures]
    growth = [f"{figures[1][0] / figures[0][0]:.1f}"] if len(figures) > 1 else ["", ""]
    return " | ".join([*cpu, *growth, " / ".join(f"{each[1]:,.0f}" for each in figures if len(each) > 1)])


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.features", description=__doc__)
    parser.add_argument("--only", type=re.compile, default="", help="a regular expression for the works' names")
    parser.add_argument("--seconds", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    wanted, failed = options.only.search, []
    print("| Work | Small input | CPU ms | At ten times | Ratio | Clock ms |\n" + "|---" * 6 + "|")
    with Rig(options.seconds, options.runs) as rig:
        for group in (requests(rig, kinds, wanted), requests(rig, models, wanted), command_lines(rig, wanted)):
            for work, small, measure in group:
                try:
                    said = cells(measure())
                except RuntimeError as error:
                    failed.append(work)
                    said = " ".join(f"{error} | | |".split())
                print(f"| {work} | {small} | {said} |", flush=True)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
