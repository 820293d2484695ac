"""Time each work through each gateway, in one run, and print Markdown."""

import argparse
import importlib
import pkgutil

from bench import ours, peers
from bench.rig import Rig, median

WORKS = ("chat", "history", "prose", "stream", "mcp", "invoke", "write")
OURS = {"ours-sqlite": ours.on_sqlite, "ours-postgres": ours.on_postgres}


def gateways():
    """Each is a context manager of the rig, which gives a server and its asks by work."""
    names = [module.name for module in pkgutil.iter_modules(peers.__path__) if not module.name.startswith("_")]
    return OURS | {name: importlib.import_module(f"bench.peers.{name}").start for name in names}


def main():
    known = gateways()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateways", nargs="+", choices=known, default=list(known))
    parser.add_argument("--works", nargs="+", choices=WORKS, default=WORKS)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    heads = ("Work", "Gateway", "Requests/s", "Slowest", "Fastest", "Wrong", "CPU µs", "p99 ms", "p50 ms, 1 connection")
    with Rig(options.seconds, options.runs) as rig:
        started = {name: rig.enter_context(known[name](rig)) for name in options.gateways}
        memory = {}
        print(f"| {' | '.join(heads)} |\n" + "|---" * len(heads) + "|")
        for work in options.works:
            able = {name: (server, asks[work]) for name, (server, asks) in started.items() if work in asks}
            for (name, (server, ask)), runs in zip(able.items(), rig.by_turns(able.values()), strict=True):
                print(f"| {work} | {name} | {cells(runs, rig.wrk(server, ask, 1, 2))} |", flush=True)
                memory[name] = server.memory_mb()
    print("\n| Gateway | Start-up s | Memory after load MB |\n|---|---|---|")
    for name, used in memory.items():
        server, _ = started[name]
        print(f"| {name} {server.version} | {server.ready:.2f} | {used:.0f} |")


def cells(runs, alone):
    many, rates = median(runs), [run.rate for run in runs]
    return (
        f"{many.rate:,.0f} | {min(rates):,.0f} | {max(rates):,.0f} | {many.wrong + alone.wrong} | "
        f"{many.cpu_us:,.0f} | {many.p99_ms:.1f} | {alone.p50_ms:.2f}"
    )


if __name__ == "__main__":
    main()
