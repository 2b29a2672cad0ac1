"""The first screen of `ortak ui` in Chromium, with a short journal and a long one."""

import json
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from .history import AGENTS, await_shadow, together, with_own_files
from .rows import Ratio, Row
from .sides import Ortak, copies

FIRST_PAINT = """
new PerformanceObserver((seen) => arguments[0](seen.getEntries()[0].startTime)).observe({type: "paint", buffered: true});
"""
# Where the script came back for the rest, that counts from when the rest had arrived.
WHOLE = """
const look = setInterval(() => {
    const [paint] = performance.getEntriesByType("paint");
    if (!paint || document.getElementById("pending")) return;
    clearInterval(look);
    arguments[0](Math.max(paint.startTime, performance.getEntriesByName(location.href, "resource")[0]?.responseEnd ?? 0));
}, 20);
"""
SCREENS = {
    "Now": ("", FIRST_PAINT),
    "Now with its maps": ("", WHOLE),
    "Timeline": ("timeline", FIRST_PAINT),
    "File": ("file?path=own0.c", FIRST_PAINT),
    "Ship": ("ship", FIRST_PAINT),
}


class Longer(Ortak):
    name = "longer"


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


def seconds(session: str, address: str, until: str) -> float:
    post(f"{session}/url", {"url": address})
    milliseconds = post(f"{session}/execute/async", {"script": until, "args": []})
    post(f"{session}/url", {"url": "about:blank"})
    return float(milliseconds) / 1e3


def screens(sides: tuple[Ortak, Ortak], state: str, runs: int) -> Iterator[Row]:
    ui = ["ortak", "ui", "--no-open"]
    with browser() as session, serving(ui, sides[0].root, "http") as one, serving(ui, sides[1].root, "http") as other:
        for name, (view, until) in SCREENS.items():
            pairs = [[seconds(session, address + view, until) for address in (one, other)] for _ in range(runs + 1)]
            short, long = zip(*pairs[1:], strict=True)
            yield Row(f"{name}, {state}: 100,000 landings against 1,000", [Ratio("ortak", long, short)])


def first_screen(runs: int) -> Iterator[Row]:
    origin = with_own_files()
    with copies(origin, with_peers=False) as (_, short, _), ExitStack() as clearing:
        sides = short, Longer(origin)
        clearing.callback(sides[1].remove)
        for side, landings in zip(sides, (1_000, 100_000), strict=True):
            side.mount()
            together(side, landings // AGENTS)
            await_shadow(side, landings // AGENTS * AGENTS)
        yield from screens(sides, "mounted", runs)
        for side in sides:
            side.unmount()
        yield from screens(sides, "unmounted", runs)
