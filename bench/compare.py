"""Time each work through each gateway, in one run, and print Markdown."""

import argparse
import importlib
import pkgutil

from bench import ours, peers
from bench.rig import Rig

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

    footprints = []
    print("| Gateway | Work | Requests/s | Wrong | CPU µs | p99 ms | p50 ms at one connection |\n" + "|---" * 7 + "|")
    for name in options.gateways:
        with Rig(options.seconds, options.runs) as rig, known[name](rig) as (server, asks):
            for work in (work for work in options.works if work in asks):
                print(f"| {name} | {work} | {measure(rig, server, asks[work])} |", flush=True)
            footprints.append(f"| {name} {server.version} | {server.ready:.2f} | {server.memory_mb():.0f} |")
    print("\n| Gateway | Start-up s | Memory after load MB |\n|---|---|---|", *footprints, sep="\n")


def measure(rig, server, ask):
    try:
        many = rig.load(server, ask)
    except RuntimeError as error:
        return f"{error} | | | |".replace("\n", " ")
    one = rig.wrk(server, ask, connections=1, seconds=2)
    return f"{many.rate:,.0f} | {many.wrong + one.wrong} | {many.cpu_us:,.0f} | {many.p99_ms:.1f} | {one.p50_ms:.2f}"


if __name__ == "__main__":
    main()
