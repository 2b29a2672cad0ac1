"""The first screen of `ortak ui` in Chromium, with a short journal and a long one."""

import json
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .history import AGENTS, await_shadow, together, with_own_files
from .rows import Ratio, Row
from .sides import copies

VIEWS = {"Now": "", "Timeline": "timeline", "File": "file?path=own0.c", "Ship": "ship"}
FIRST_PAINT = "new PerformanceObserver((seen) => arguments[0](seen.getEntries()[0].startTime))"
FIRST_PAINT += ".observe({type: 'paint', buffered: true})"


def post(address: str, body: object) -> Any:
    with urllib.request.urlopen(address, json.dumps(body).encode(), timeout=120) as response:
        return json.load(response)["value"]


@contextmanager
def serving(command: list[str], folder: Path, sign: str) -> Iterator[str]:
    """Gives the last word of the first line that has `sign` in it."""
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(line for line in server.stdout or () if sign in line).split()[-1].rstrip(".")
        finally:
            server.terminate()


@contextmanager
def browser() -> Iterator[str]:
    with serving(["chromedriver", "--port=0"], Path(), "successfully") as port:
        wanted = {"goog:chromeOptions": {"args": ["--headless", "--no-sandbox", "--window-size=1280,900"]}}
        sessions = f"http://127.0.0.1:{port}/session"
        session = f"{sessions}/{post(sessions, {'capabilities': {'alwaysMatch': wanted}})['sessionId']}"
        try:
            yield session
        finally:
            urllib.request.urlopen(urllib.request.Request(session, method="DELETE"), timeout=120).close()


def paints(session: str, root: Path, runs: int) -> dict[str, list[float]]:
    """For each view, the seconds from asking for its address to its first paint."""

    def paint(address: str) -> float:
        post(f"{session}/url", {"url": address})
        milliseconds = post(f"{session}/execute/async", {"script": FIRST_PAINT, "args": []})
        post(f"{session}/url", {"url": "about:blank"})
        return float(milliseconds) / 1e3

    with serving(["ortak", "ui", "--no-open"], root, "http://") as address:
        return {name: [paint(address + view) for _ in range(runs + 1)][1:] for name, view in VIEWS.items()}


def first_screen(runs: int) -> Iterator[Row]:
    with copies(with_own_files(), with_peers=False) as (_, ortak, _):
        done, times = 0, []
        for landings in (1_000, 100_000):
            ortak.mount()
            each = (landings - done) // AGENTS
            together(ortak, each)
            await_shadow(ortak, done := done + each * AGENTS)
            with browser() as session:
                mounted = paints(session, ortak.root, runs)
                ortak.unmount()
                times.append({"mounted": mounted, "unmounted": paints(session, ortak.root, runs)})
        short, long = times
        for state, views in short.items():
            for name, seconds in views.items():
                ratio = Ratio(ortak.name, long[state][name], seconds)
                yield Row(f"{name}, {state}: 100,000 landings against 1,000", [ratio])
