"""What it costs to note which uncommitted work programs read: each workload with another's work in its way, and with none."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from . import projects
from .rows import Ratio, Row
from .sides import Ortak, shell, timed


class Busy(Ortak):
    name = "busy"


def compare(origin: Path, name: str, work: str, script: str, reset: str, runs: int) -> Row:
    """bob runs `work` on one of two mounts. Then alice's runs of `script` take turns on them."""
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, origin)
        sides = [Ortak(origin), Busy(origin)]
        for side in sides:
            stack.callback(side.remove)
            side.mount()
        shell(work, sides[1].root, session="bob")
        seconds: dict[str, list[float]] = {side.name: [] for side in sides}
        for run in range(runs + 1):
            for side in sides if run % 2 else reversed(sides):
                seconds[side.name].append(timed(script, side.root))
                shell(reset, side.root)
    return Row(
        f"{name}, against a mount with no uncommitted work", [Ratio("ortak", seconds["busy"][1:], seconds["ortak"][1:])]
    )


def beside_work(runs: int) -> Iterator[Row]:
    edits = "for file in src/part0/dir?/*.c; do echo '// bob' >> $file; done"
    search = "rg -c not_in_the_tree src || test $? = 1"
    yield compare(projects.generated(20_000), "rg over 20,000 files, 200 of them changed", edits, search, ":", runs)

    edits = "echo '# bob' >> Cargo.toml; echo '// bob' >> src/lib.rs"
    build = "cargo build -q --offline 2>&1"
    name = f"cargo build of {projects.CRATE} with a changed manifest and source"
    yield compare(projects.fetched("cargo"), name, edits, build, "rm -r target", min(runs, 3))

    install = "npm ci --offline --loglevel error --no-audit --no-update-notifier"
    name = "npm ci with a changed manifest"
    yield compare(projects.fetched("npm"), name, "echo >> package.json", install, "rm -r node_modules", runs)
