"""A view beside the plain disk, and beside the worktree that it stands in for."""

from collections.abc import Iterator

from . import projects
from .rows import Ratio, Row
from .sides import Disk, Ortak, copies, shell, timed

WORKTREE = "git worktree add -q --detach ../tree"


def opening(runs: int) -> Iterator[Row]:
    with copies(projects.generated(20_000), with_peers=False) as (disk, ortak, _):
        worktrees = []
        for _ in range(runs):
            worktrees.append(timed(WORKTREE, disk.root))
            shell("git worktree remove ../tree", disk.root)
        ortak.mount()
        for count in (20, 200, 2000):
            shell(f"git ls-files src | sed -n 1,{count}p | xargs sed -i '$a //'", ortak.root, session="bob")
            views = [timed("ortak try -- true", ortak.root) for _ in range(runs)]
            name = f"a view in which {count:,} files differ, against git worktree add"
            yield Row(name, [Ratio("ortak", views, worktrees)])


def beside_the_disk(name: str, command: str, disk: Disk, ortak: Ortak, runs: int) -> Row:
    """Each run has a new view. The checkout has had the command before, so its caches are warm."""
    in_view = f"ortak try -- {command} > /dev/null"
    plain = f"{command} > /dev/null"
    for script, side in ((plain, disk), (plain, ortak), (in_view, ortak)):
        shell(script, side.root)
    views, plains = [], []
    for _ in range(runs):
        views.append(timed(in_view, ortak.root))
        plains.append(timed(plain, disk.root))
    return Row(f"{name}, in a new view", [Ratio("ortak", views, plains)])


def everyday(runs: int) -> Iterator[Row]:
    python = "env PYTHONPATH=.venv python3"
    with copies(projects.fetched("python"), with_peers=False) as (disk, ortak, _):
        ortak.mount()
        shell("echo unfinished > notes.txt", ortak.root, session="bob")
        yield beside_the_disk("rg -uu over click and its environment", "rg -uu -c import .", disk, ortak, runs)
        yield beside_the_disk(
            "mypy with a warm cache", f"{python} -m mypy --ignore-missing-imports src/click", disk, ortak, runs
        )
        yield beside_the_disk("importing pandas and sympy", f"{python} -c 'import pandas, sympy'", disk, ortak, runs)
    with copies(projects.generated(20_000), with_peers=False) as (disk, ortak, _):
        ortak.mount()
        shell("echo unfinished >> big.c", ortak.root, session="bob")
        yield beside_the_disk("git status on 20,000 files", "git status", disk, ortak, runs)


def first_test(runs: int) -> Iterator[Row]:
    test, change = "cargo test -q --offline --lib 2>&1", 'echo "// $RANDOM" >> src/lib.rs'
    with copies(projects.fetched("cargo"), with_peers=False) as (disk, ortak, _):
        ortak.mount()
        shell(test, ortak.root)
        shell("echo broken >> src/colors.rs", ortak.root, session="bob")
        views, worktrees = [], []
        for _ in range(min(runs, 3)):
            shell(change, ortak.root)
            views.append(timed(f"ortak try -- {test}", ortak.root))
            worktrees.append(timed(f"{WORKTREE}; cd ../tree; {change}; {test}", disk.root))
            shell("git worktree remove --force ../tree", disk.root)
        name = f"the first cargo test of {projects.CRATE} in a view, against a fresh worktree"
        yield Row(name, [Ratio("ortak", views, worktrees)])
