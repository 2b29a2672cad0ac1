"""Gated, journaled saves: one agent's, a crowd's, and what a long history costs."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import projects
from .commands import interleaved
from .peers import FILES
from .rows import Ratio, Row
from .sides import Disk, Ortak, copies, shell, timed

SAVER = f"python3 {Path(__file__).with_name('saver.py')}"
AGENTS = 16


def save(root: Path, count: int) -> float:
    return float(shell(f"{SAVER} big.c {count}", root))


def await_shadow(ortak: Ortak, landings: int) -> float:
    """The seconds until the shadow repository has a commit for the last landing. Asking ortak would hurry it."""
    start = time.perf_counter()
    waiting = "SELECT count(*), count(commit_id) FROM landings"
    query = f"import sqlite3; print(*sqlite3.connect('.ortak/db.sqlite').execute('{waiting}').fetchone())"
    while (counts := [*map(int, shell(f'python3 -c "{query}"', ortak.root).split())]) != [landings, landings]:
        if counts[0] > landings or time.perf_counter() - start > 600:
            raise SystemExit(f"expected {landings} landings with commits, and found {counts}")
        time.sleep(0.25)
    return time.perf_counter() - start


def saves(runs: int) -> Iterator[Row]:
    with copies(projects.generated(0), with_peers=True) as (disk, ortak, peers):
        sides, batch = [disk, ortak, *peers], 1000 // runs + 1
        for side in sides:
            side.mount()
        plain, *others = zip(*([save(side.root, batch) for side in sides] for _ in range(runs)), strict=True)
        ratios = [Ratio(side.name, times, plain) for side, times in zip(sides[1:], others, strict=True)]
        yield Row("save a 500-line file", ratios)

        save(ortak.root, 10_000 - batch * runs)
        await_shadow(ortak, 10_000)
        ortak.unmount()
        megabytes = int(shell("du -sB1 state", ortak.home).split()[0]) / 1e6
        yield Row("10,000 one-line edits to a 20 KB file", figures={"store, MB": megabytes})
        ortak.mount()
        later = [save(ortak.root, batch) for _ in range(runs)]
        yield Row("that save after 10,000 landings, against the first", [Ratio(ortak.name, later, others[0])])


def together(side: Disk, count: int, rate: str = "") -> float:
    """Each agent saves a file of its own. Gives landings a second."""
    start = time.perf_counter()
    agents = " & ".join(f"ORTAK_SESSION=agent{n} {SAVER} own{n}.c {count} {rate}" for n in range(AGENTS))
    shell(f"{agents} & wait", side.root)
    return AGENTS * count / (time.perf_counter() - start)


def with_own_files(others: int = 20_000) -> Path:
    origin = projects.generated(others)
    shell(f"for n in $(seq 0 {AGENTS - 1}); do cp big.c own$n.c; done; git add -A; git commit -qm own", origin)
    return origin


def many_saves(runs: int) -> Iterator[Row]:
    with copies(with_own_files(0), with_peers=True) as (disk, ortak, peers):
        sides = [disk, ortak, *peers]
        for side in sides:
            side.mount()
        plain, *others = zip(*([1 / together(side, 250) for side in sides] for _ in range(runs)), strict=True)
        ratios = [Ratio(side.name, times, plain) for side, times in zip(sides[1:], others, strict=True)]
        yield Row(f"a save among {AGENTS} agents that each save a file of their own", ratios)


def crowd(runs: int) -> Iterator[Row]:
    with copies(with_own_files(), with_peers=False) as (_, ortak, _):
        ortak.mount()
        read = FILES["read 5,000 files"]
        quiet = [timed(read, ortak.root) for _ in range(runs + 1)][1:]
        busy = []
        with ThreadPoolExecutor() as pool:
            paced = pool.submit(together, ortak, 2600, "130")
            time.sleep(2)
            while not paced.done():
                busy.append(timed(read, ortak.root))
                time.sleep(1)
        figures = {"landings a second": paced.result(), "shadow done after, s": await_shadow(ortak, AGENTS * 2600)}
        yield Row("a reader beside 16 paced agents, against its quiet time", [Ratio(ortak.name, busy, quiet)], figures)
        rate = together(ortak, 2000)
        figures = {"landings a second": rate, "shadow done after, s": await_shadow(ortak, AGENTS * 4600)}
        yield Row("16 agents at full speed", figures=figures)


def growth(runs: int) -> Iterator[Row]:
    with copies(with_own_files(), with_peers=False) as (disk, ortak, _):
        ortak.mount()
        done = 0
        for landings in (10_000, 100_000):
            rate = together(ortak, (landings - done) // AGENTS)
            await_shadow(ortak, done := landings)
            memory = ortak.daemon().megabytes()
            ortak.unmount()
            start = time.perf_counter()
            ortak.mount()
            mounting = (time.perf_counter() - start) * 1e3
            figures = {"landings a second": rate, "daemon memory, MB": memory, "mount, ms": mounting}
            yield Row(f"{landings:,} landings on 16 files", figures=figures)
            if len(json.loads(shell("ortak log own0.c --json", ortak.root))) != landings // AGENTS:
                raise SystemExit("landings are missing from the log")
            for query in ("status", "blame own0.c", "log own0.c"):
                pair = (f"ortak {query} > /dev/null", ortak.root), ("git status > /dev/null", disk.root)
                yield interleaved(f"ortak {query} at {landings:,} landings, against git status", *pair, runs)
