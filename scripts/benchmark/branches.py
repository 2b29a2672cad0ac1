"""Listing many branches, and syncing, on a large tree."""

from collections.abc import Iterator

from . import projects
from .rows import Ratio, Row
from .sides import copies, shell, timed

BRANCHES = 50


def listing(runs: int) -> Iterator[Row]:
    with copies(projects.generated(20_000), with_peers=False) as (disk, ortak, _):
        ortak.mount()
        for number in range(BRANCHES):
            files = f"git ls-files src | sed -n '{number + 1}~4000p'"
            shell(f"{files} | xargs sed -i '$a //'; ortak publish", ortak.root, session=f"agent{number}")
        for number in range(20):
            shell(f"echo x > moved{number}; git add moved{number}; git commit -qm moved moved{number}", ortak.root)
        shell(f"test $(ortak branches | grep -c behind) = {BRANCHES}", ortak.root)
        pairs = [(timed("ortak branches", ortak.root), timed("git status", disk.root)) for _ in range(runs)]
        name = f"branches, with {BRANCHES} of 5 files each that are 20 commits behind, against git status"
        yield Row(name, [Ratio("ortak", [own for own, _ in pairs], [plain for _, plain in pairs])])


def syncing(runs: int) -> Iterator[Row]:
    """Each commit changes 100 files, and an agent has uncommitted work in 20 of them."""
    with copies(projects.generated(20_000), with_peers=False) as (disk, ortak, _):
        files = "git ls-files src | sed -n '1~200p'"
        shell("git checkout -qb next", disk.root)
        for run in range(runs):
            shell(f"{files} | xargs sed -i '1i // {run}'; git commit -qam next; git tag next{run}", disk.root)
        shell("git checkout -q -", disk.root)
        shell(f"git fetch -q --tags {disk.root} next", ortak.root)
        ortak.mount()
        shell(f"{files} | head -20 | xargs sed -i '$a //'", ortak.root, session="bob")
        own, plain = [], []
        for run in range(runs):
            own.append(timed(f"ortak sync next{run}", ortak.root))
            plain.append(timed(f"git merge -q --ff-only next{run}", disk.root))
        yield Row("sync of 100 files among 20,000, against git merge --ff-only", [Ratio("ortak", own, plain)])
