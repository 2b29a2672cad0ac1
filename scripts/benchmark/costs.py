"""Costs that must grow no faster than the work. Each compares two sizes or two ways, and needs no peer."""

import os
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from . import projects
from .history import await_shadow
from .rows import Ratio, Row
from .sides import TIME_LIMIT, Ortak, copies, shell, timed

LONG_FILE = 200_000
TREE_FILES = 10_000


def long_source() -> str:
    """Its lines are short, since the daemon's memory grows with their number as well as their size."""
    return "".join(f"int step_{n}(void) {{ return {n}; }}\n" for n in range(LONG_FILE))


@contextmanager
def mounted(files: Iterable[tuple[str, str]]) -> Iterator[Ortak]:
    with copies(projects.committed(Path("origin").absolute(), files), with_peers=False) as (_, ortak, _):
        ortak.mount()
        yield ortak


@contextmanager
def contested_file() -> Iterator[Ortak]:
    """bob holds a line at the top of `long.c`, so that every save of alice's has to be judged."""
    with mounted([("long.c", long_source())]) as ortak:
        shell("sed -i s/step_2\\(/bobs_step\\(/ long.c", ortak.root, "bob")
        shell("head -5 long.c", ortak.root)
        yield ortak


def pieces(runs: int) -> Iterator[Row]:
    def save(ortak: Ortak, line: int, size: str) -> float:
        shell(f"sed s/step_{line}\\(/alices_{line}\\(/ long.c > ../draft", ortak.root)
        return timed(f"dd if=../draft of=long.c bs={size} status=none", ortak.root)

    with contested_file() as ortak:
        pairs = [(save(ortak, 100 + 2 * run, "16M"), save(ortak, 101 + 2 * run, "8K")) for run in range(runs)]
        whole, in_pieces = zip(*pairs, strict=True)
        name = f"a contested {LONG_FILE:,}-line save in 8 KiB pieces, against one write"
        yield Row(name, [Ratio(ortak.name, in_pieces, whole)])


def memory(_runs: int) -> Iterator[Row]:
    with contested_file() as ortak:
        for turn, session in enumerate(["alice", "bob"] * 10, start=1):
            shell(f"sed -i s/step_{turn * 1000}\\(/edit_{turn}\\(/ long.c", ortak.root, session)
        peak, size = ortak.daemon().peak_megabytes(), (ortak.root / "long.c").stat().st_size / 1e6
        figures = {"peak, MB": peak, "file, MB": size, "ratio": peak / size}
        yield Row(f"the daemon's peak memory over 20 edits to {LONG_FILE:,} lines, against the file", figures=figures)


def appends(runs: int) -> Iterator[Row]:
    def append(ortak: Ortak, name: str) -> float:
        return timed(f"for n in {{1..100}}; do echo $n >> {name}; done", ortak.root)

    with mounted([("short.c", projects.source(1_000)), ("long.c", projects.source(100_000))]) as ortak:
        # The first append to a file also journals its baseline.
        pairs = [(append(ortak, "short.c"), append(ortak, "long.c")) for _ in range(runs + 1)]
        short, long = zip(*pairs[1:], strict=True)
        yield Row("100 appends to 100,000 lines, against 1,000", [Ratio(ortak.name, long, short)])


def refusals(runs: int) -> Iterator[Row]:
    """One line goes back and forth, which gives a report the most landings to sort through."""
    landings = {"few.c": 2_000, "many.c": 20_000}

    def refusal(ortak: Ortak, name: str, session: str) -> float:
        start = time.perf_counter()
        said = shell(f"! {{ echo stale > {name}; }} 2>&1", ortak.root, session)
        if "ortak: refused" not in said:
            raise SystemExit(f"{session}'s write to {name} failed without a refusal: {said}")
        return time.perf_counter() - start

    with mounted((name, projects.source(40)) for name in landings) as ortak:
        for name, count in landings.items():
            save = f"""printf '%s\\n' "state $((n % 2))" "$text" > {name}"""
            shell(f"text=$(cat {name}); for n in {{1..{count}}}; do {save}; done", ortak.root)
        await_shadow(ortak, sum(landings.values()))
        # A new session each time, since a second refusal may reuse the first one's work.
        pairs = [[refusal(ortak, name, f"late{run}") for name in landings] for run in range(runs)]
        few, many = zip(*pairs, strict=True)
        yield Row("a refusal after 20,000 landings, against 2,000", [Ratio(ortak.name, many, few)])


def longest_save_during(script: str, ortak: Ortak) -> float:
    command = ["python3", str(Path(__file__).with_name("bystander.py")), "elsewhere.c"]
    environment = os.environ | {"ORTAK_SESSION": "bob"}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=ortak.root, env=environment, stdin=pipe, stdout=pipe, text=True) as bob:
        assert bob.stdout
        bob.stdout.readline()
        shell(script, ortak.root)
        return float(bob.communicate(timeout=TIME_LIMIT)[0])


def stalls(runs: int) -> Iterator[Row]:
    files = [(f"tree/dir{n % 100}/file{n}.c", f"// {n}\n{projects.source(50)}") for n in range(TREE_FILES)]
    works = {
        "moves": "mv tree moved",
        "is edited and published": "for file in tree/*/*; do echo // >> $file; done; ortak publish 2>&1",
    }
    for name, script in works.items():
        longest, reference = [], []
        # A new store each time, since only the first touch of a file journals its baseline.
        for _ in range(min(runs, 3)):
            with mounted([*files, ("elsewhere.c", projects.source(100))]) as ortak:
                reference.append(timed("cp -a tree ../plain; cd ../plain; git init -q; git add -A", ortak.root))
                longest.append(longest_save_during(script, ortak))
        title = f"the longest save elsewhere while a {TREE_FILES:,}-file folder {name}, against copying and adding it"
        # ext4 is slow to create files soon after many were removed, which would flatter ortak.
        yield Row(title, [Ratio(Ortak.name, longest, [min(reference)])])
