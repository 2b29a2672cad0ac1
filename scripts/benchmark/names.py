"""What the index of names costs on a large tree, while one agent's change concerns another's new lines."""

from collections.abc import Iterator
from pathlib import Path

from .costs import mounted
from .rows import Ratio, Row
from .sides import Ortak, shell, timed

SMALL_TREE = 1_000
LARGE_TREE = 20_000
TASK_FILES = 20
SAVES = 200

SAVER = f"""python3 -c '
import pathlib, time
file = pathlib.Path("pkg/dir0/file0.py")
for _ in range({SAVES}):
    file.write_text(file.read_text().rpartition("# saved")[0] + f"# saved {{time.time_ns()}}\\n")'"""


def modules(count: int) -> Iterator[tuple[str, str]]:
    """Each imports the one before it, and has 30 functions."""
    for n in range(count):
        before = (n - 1) % count
        functions = "".join(f"def step_{n}_{k}(x):\n    return step_{before}_0(x) + {k}\n\n\n" for k in range(30))
        imported = f"from pkg.dir{before // 20}.file{before} import step_{before}_0\n\n\n"
        yield f"pkg/dir{n // 20}/file{n}.py", f"{imported}{functions}# saved\n"


def set_to_work(root: Path) -> None:
    """bob calls a function whose signature alice changes, so that the daemon has a break to find after each save."""
    shell("printf 'from pkg.dir0.file0 import step_0_0\\nstep_0_0(1)\\n' > caller.py", root, "bob")
    shell("sed -i 's/def step_0_0(x/&, y/' pkg/dir0/file0.py", root)
    if "step_0_0" not in shell("ortak inbox --wait 10", root, "bob"):
        raise SystemExit("bob wasn't told of alice's change.")


def publishes(ortak: Ortak, runs: int) -> list[float]:
    seconds = []
    for run in range(runs):
        shell(
            f"for n in {{20..{19 + TASK_FILES}}}; do echo step_${{n}}_1\\({run}\\) >> pkg/dir1/file$n.py; done",
            ortak.root,
        )
        seconds.append(timed("ortak publish 2>&1", ortak.root))
    return seconds


def index(runs: int) -> Iterator[Row]:
    with mounted(modules(SMALL_TREE)) as ortak:
        set_to_work(ortak.root)
        in_small_tree = publishes(ortak, runs)
    with mounted(modules(LARGE_TREE)) as ortak:
        shell("rg -w step_0_0", ortak.root)
        alone = [timed(SAVER, ortak.root) for _ in range(runs)]
        idle_memory = ortak.daemon().megabytes()
        set_to_work(ortak.root)
        watched = [timed(SAVER, ortak.root) for _ in range(runs)]
        yield Row(
            f"{SAVES} saves that break another's line, against {SAVES} alone", [Ratio(ortak.name, watched, alone)]
        )

        pairs = [(timed("ortak impact", ortak.root), timed("rg -w step_0_0", ortak.root)) for _ in range(runs)]
        impacts, searches = zip(*pairs, strict=True)
        yield Row("impact with a break, against rg on the mount", [Ratio(ortak.name, impacts, searches)])

        name = f"publish {TASK_FILES} files among {LARGE_TREE:,}, against among {SMALL_TREE:,}"
        yield Row(name, [Ratio(ortak.name, publishes(ortak, runs), in_small_tree)])

        memory = ortak.daemon().megabytes()
        figures = {"before, MB": idle_memory, "after, MB": memory, "ratio": memory / idle_memory}
        yield Row("the daemon's memory once it has parsed, against before", figures=figures)
