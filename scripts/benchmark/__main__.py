"""Runs the chosen groups of measurements in the current folder, and prints their rows."""

import argparse
import dataclasses
import json
import os
import platform
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from . import branches, commands, costs, guard, history, names, noting, past, peers, projects, restarts, screen, views
from .rows import Row

GROUPS: dict[str, Callable[[int], Iterator[Row]]] = {
    "tree": peers.tree,
    "large-tree": peers.large_tree,
    "cargo": peers.cargo,
    "npm": peers.npm,
    "noting": noting.beside_work,
    "saves": history.saves,
    "many-saves": history.many_saves,
    "restarts": restarts.pauses,
    "crowd": history.crowd,
    "history": history.growth,
    "commands": commands.beside_git,
    "names": names.index,
    "views": views.opening,
    "in-views": views.everyday,
    "first-test": views.first_test,
    "branches": branches.listing,
    "sync": branches.syncing,
    "push": branches.pushing,
    "sync-push": branches.updating,
    "guard": guard.everyday,
    "ui": screen.first_screen,
    "pieces": costs.pieces,
    "memory": costs.memory,
    "notebooks": past.notebooks,
    "long-log": past.long_log,
    "appends": costs.appends,
    "refusals": costs.refusals,
    "stalls": costs.stalls,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description="Time ortak beside the disk and its peers.")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--runs", type=int, default=7, help="warm runs of each workload (default: 7)")
    parser.add_argument("--json", action="store_true", help="print one JSON object, with every sample")
    parser.add_argument("--fetch-into", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    groups: list[str] = options.groups or list(GROUPS)
    if options.runs < 1 or not set(groups) <= set(GROUPS):
        parser.error(f"give at least one run, and groups among: {', '.join(GROUPS)}")
    if options.fetch_into:
        projects.fetch(options.fetch_into, groups)
        return

    for name, value in (("user.name", "Bench"), ("user.email", "bench@example.com"), ("gc.auto", "0")):
        subprocess.run(["git", "config", "--global", name, value], check=True)
    machine = f"Linux {platform.release()}, {os.cpu_count()} cores, uid {os.getuid()}"
    rows = (row for group in groups for row in GROUPS[group](options.runs))
    if options.json:
        print(json.dumps({"machine": machine, "rows": [dataclasses.asdict(row) for row in rows]}, indent=1))
        return
    print(f"{machine}. Ratios of medians, with the lowest and the highest run.")
    for row in rows:
        print(row, flush=True)


main()
