"""What the git guard and the keeping of ignored files cost."""

from collections.abc import Iterator

from . import projects
from .commands import interleaved
from .rows import Ratio, Row
from .sides import copies, shell, timed

EDIT = 'file=$(git ls-files src | sed -n 100p); echo "// $RANDOM" >> $file'
INSTALL = "for n in {1..100}; do mkdir -p node_modules/p$n; seq 100 | split -l 1 - node_modules/p$n/; done; sync"


def everyday(runs: int) -> Iterator[Row]:
    with copies(projects.generated(20_000), with_peers=False) as (disk, ortak, _):
        ortak.mount()
        shell("echo '// bob' >> big.c", ortak.root, session="bob")
        for name, script in (
            ("git add and git commit of one file", f"{EDIT}; git add $file; git commit -qm work"),
            ("git commit of one file by its path", f"{EDIT}; git commit -qm work $file"),
            ("git status", "git status"),
        ):
            yield interleaved(f"an agent's {name}, against the disk", (script, ortak.root), (script, disk.root), runs)
        own: list[float] = []
        plain: list[float] = []
        for _ in range(runs):
            for side, seconds in ((ortak, own), (disk, plain)):
                shell(INSTALL, side.root, session=None)
                seconds.append(timed("rm -rf node_modules", side.root))
        yield Row("an agent's rm -rf of 10,000 files in node_modules, against the disk", [Ratio("ortak", own, plain)])
