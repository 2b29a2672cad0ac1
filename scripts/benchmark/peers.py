"""Workloads that every side can run, interleaved so that noise falls on all of them alike."""

import time
from collections.abc import Iterator
from pathlib import Path

from . import projects
from .rows import Ratio, Row
from .sides import copies, shell, timed

SETTLING = 5
WALKS = {
    "git status": "git status --porcelain",
    "stat walk": "find src -size +1M",
    "rg": "rg -c not_in_the_tree src || test $? = 1",
}
FILES = {
    "read 5,000 files": "find src/part0 -type f -exec cat {} + > /dev/null",
    "create and remove 5,000 ignored files": "mkdir target; seq 5000 | split -l 1 -a 4 - target/; rm -r target",
    "stream 256 MB to an ignored file": "mkdir target; dd if=/dev/zero of=target/f bs=1M count=256 status=none; rm -r target",
}


def compare(origin: Path, where: str, workloads: dict[str, str], runs: int, reset: str = ":") -> Iterator[Row]:
    """Each workload gets fresh mounts, and its first run comes a few seconds later."""
    with copies(origin, with_peers=True) as (disk, ortak, peers):
        sides = [disk, ortak, *peers]
        for name, script in workloads.items():
            for side in sides:
                side.mount()
            time.sleep(SETTLING)
            daemon = ortak.daemon()
            seconds: dict[str, list[float]] = {side.name: [] for side in sides}
            cpu = 0.0
            for run in range(runs + 1):
                # Whoever goes first pays for what the last one left to write out.
                for side in sides[run % len(sides) :] + sides[: run % len(sides)]:
                    before = daemon.cpu_seconds()
                    seconds[side.name].append(timed(script, side.root))
                    cpu += daemon.cpu_seconds() - before if run else 0
                    shell(reset, side.root)
            figures = {"daemon CPU for a run, ms": cpu / runs * 1e3, "daemon memory, MB": daemon.megabytes()}
            for side in sides:
                side.unmount()
            warm = seconds.pop(disk.name)[1:]
            yield Row(f"{name}, {where}", [Ratio(side, times[1:], warm) for side, times in seconds.items()], figures)
            first = [Ratio(side, times[:1], warm) for side, times in seconds.items()]
            yield Row(f"{name}, {where}, first run, {SETTLING} s after mounting", first)


def tree(runs: int) -> Iterator[Row]:
    return compare(projects.generated(20_000), "20,000 files", WALKS | FILES, runs)


def large_tree(runs: int) -> Iterator[Row]:
    return compare(projects.generated(200_000), "200,000 files", WALKS, min(runs, 3))


def cargo(runs: int) -> Iterator[Row]:
    origin = projects.fetched("cargo")
    build = {"cargo build": "cargo build -q --offline 2>&1"}
    return compare(origin, f"{projects.CRATE} and its vendored crates", build, min(runs, 3), reset="rm -r target")


def npm(runs: int) -> Iterator[Row]:
    origin = projects.fetched("npm")
    install = {"npm ci": "npm ci --offline --loglevel error --no-audit --no-update-notifier"}
    return compare(origin, ", ".join(projects.NPM_PACKAGES), install, runs, reset="rm -r node_modules")
