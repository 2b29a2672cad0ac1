"""Listing, pushing and updating many branches, and syncing, on a large tree."""

from collections.abc import Iterator

from . import projects
from .rows import Ratio, Row
from .sides import Disk, copies, shell, timed

BRANCHES = 50
OPEN_BRANCHES = 20
REBASED_BRANCHES = 5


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


def add_remote(side: Disk) -> None:
    """Gives the checkout a remote, and a teammate a clone of that."""
    shell("git branch -M main; git clone -q --bare . ../origin; git remote add origin ../origin", side.root)
    shell("git push -qu origin main; git clone -q --no-checkout ../origin ../mate", side.root)


def pushing(runs: int) -> Iterator[Row]:
    with copies(projects.generated(20_000), with_peers=False) as (disk, ortak, _):
        add_remote(disk)
        add_remote(ortak)
        ortak.mount()
        own, plain = [], []
        for run in range(runs):
            edit = f"git ls-files src | sed -n '1~50p' | xargs sed -i '1i // {run}'"
            shell(edit, ortak.root)
            shell(edit, disk.root)
            own.append(timed("ortak publish --push 2>&1", ortak.root))
            plain.append(timed("git commit -qam work; git push -q origin HEAD:refs/heads/work", disk.root))
        yield Row("publish --push of 400 files among 20,000, against git commit and push", [Ratio("ortak", own, plain)])


def updating(runs: int) -> Iterator[Row]:
    """Each branch has 5 files, and upstream gains a commit before each run."""
    with copies(projects.generated(20_000), with_peers=False) as (disk, ortak, _):
        add_remote(disk)
        add_remote(ortak)
        ortak.mount()
        for number in range(OPEN_BRANCHES):
            edit = f"git ls-files src | sed -n '{number + 1}~4000p' | xargs sed -i '$a //'"
            shell(f"{edit}; ortak publish --push 2>&1", ortak.root, session=f"agent{number}")
            if number < REBASED_BRANCHES:
                shell(f"git checkout -qb work{number} main; {edit}; git commit -qam work", disk.root)
                shell("git push -q origin HEAD", disk.root)
        rebase = "git rebase -q origin/main work$n; git push -q --force-with-lease origin HEAD"
        by_hand = f"git fetch -q; for n in $(seq 0 {REBASED_BRANCHES - 1}); do {rebase}; done"
        own, plain = [], []
        for run in range(runs):
            commit = f"git reset -q; echo x > moved{run}; git add moved{run}; git commit -qm moved; git push -q"
            for side in (disk, ortak):
                shell(commit, side.home / "mate")
            own.append(timed("env -u ORTAK_SESSION ortak sync --push 2>&1", ortak.root))
            plain.append(timed(by_hand, disk.root))
        shell(f"test $(ortak branches | grep -cw open) = {OPEN_BRANCHES}", ortak.root)
        name = f"sync --push with {OPEN_BRANCHES} open branches, against rebasing and pushing {REBASED_BRANCHES}"
        yield Row(name, [Ratio("ortak", own, plain)])
