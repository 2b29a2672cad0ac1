"""How long callers wait while one daemon takes another's place."""

import time
from collections.abc import Iterator

from . import projects
from .costs import longest_save_during
from .peers import SETTLING
from .rows import Ratio, Row
from .sides import copies, shell

WAYS = {
    "ortak restart": "ortak restart",
    "kill -9": "kill -9 {daemon}; sleep 0.1; ortak status; sleep 1",
}


def pauses(runs: int) -> Iterator[Row]:
    with copies(projects.generated(20_000), with_peers=False) as (_, ortak, _):
        shell("cp big.c elsewhere.c", ortak.root)
        mounts: list[float] = []
        longest: dict[str, list[float]] = {name: [] for name in WAYS}
        for _run in range(runs):
            start = time.perf_counter()
            ortak.mount()
            mounts.append(time.perf_counter() - start)
            time.sleep(SETTLING)
            for name, script in WAYS.items():
                longest[name].append(longest_save_during(script.format(daemon=ortak.daemon().folder.name), ortak))
            ortak.unmount()
        for name, seconds in longest.items():
            title = f"the longest save during {name} on 20,000 files, against a fresh mount"
            yield Row(title, [Ratio(ortak.name, seconds, mounts)])
