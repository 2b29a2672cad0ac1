"""What a file's past costs in memory, in the store and at the unmount."""

import base64
import random
import time
from collections.abc import Iterator

from .costs import mounted
from .history import await_shadow
from .rows import Row
from .sides import shell

SAVES = 50
IMAGES = 120
APPENDS = 38_000


def notebook(dice: random.Random) -> str:
    """About 12 MB, with images that no compression shrinks."""
    cell = '  {{\n   "cell_type": "code",\n   "outputs": [{{\n    "image/png": "{}"\n   }}]\n  }}'
    cells = (cell.format(base64.b64encode(dice.randbytes(75_000)).decode()) for _ in range(IMAGES))
    return '{\n "cells": [\n' + ",\n".join(cells) + "\n ]\n}\n"


def notebooks(_runs: int) -> Iterator[Row]:
    dice = random.Random(1)
    with mounted([("n.ipynb", "{}\n")]) as ortak:
        fresh = ortak.daemon().peak_megabytes()
        draft = ortak.home / "draft"
        for _ in range(SAVES):
            draft.write_text(notebook(dice))
            shell("cp ../draft n.tmp; mv n.tmp n.ipynb", ortak.root)
        await_shadow(ortak, SAVES)
        size = draft.stat().st_size / 1e6
        peak = ortak.daemon().peak_megabytes()
        name = f"the daemon's peak after {SAVES} saves of a notebook with new images, against the file"
        yield Row(name, figures={"peak, MB": peak, "file, MB": size, "ratio": peak / size})

        ortak.unmount()
        store = sum(file.stat().st_size for file in (ortak.home / "state").rglob("*") if file.is_file()) / 1e6
        figures = {"store, MB": store, "ratio": store / (SAVES * size)}
        yield Row("the store, against the bytes that were new in those saves", figures=figures)

        ortak.mount()
        shell("git rm -qf n.ipynb; git commit -qm gone", ortak.root)
        shell("ortak restart", ortak.root, session=None)
        shell("echo '{}' > n.ipynb", ortak.root)
        figures = {"peak, MB": ortak.daemon().peak_megabytes(), "a new daemon's, MB": fresh}
        yield Row("the daemon after its deletion is committed, a restart, and a small file there", figures=figures)


def long_log(_runs: int) -> Iterator[Row]:
    with mounted([("run.txt", "start\n")]) as ortak:
        line = "request $n was served in 12 ms, and nothing else is worth saying of it"
        shell(f"for n in {{1..{APPENDS}}}; do echo {line} >> run.txt; done", ortak.root)
        start = time.perf_counter()
        ortak.unmount()
        yield Row(f"unmount after {APPENDS:,} appends to one log", figures={"s": time.perf_counter() - start})
