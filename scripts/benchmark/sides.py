"""The four ways to reach a checkout, each with a copy of its own."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

TIME_LIMIT = 1800


def shell(script: str, folder: Path, session: str | None = "alice") -> str:
    environment = os.environ | ({"ORTAK_SESSION": session} if session else {})
    command = ["bash", "-ec", script]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True, timeout=TIME_LIMIT)


def timed(script: str, folder: Path) -> float:
    start = time.perf_counter()
    shell(script, folder)
    return time.perf_counter() - start


class Disk:
    name = "disk"

    def __init__(self, origin: Path) -> None:
        self.home = origin.with_name(self.name)
        self.root = self.home / "checkout"
        self.is_mounted = False
        self.home.mkdir()
        # git reads again every file that is as young as the index.
        shell(f"cp -a {origin} checkout; sleep 1.1; git -C checkout status", self.home)

    def mount(self) -> None:
        self.is_mounted = True

    def unmount(self) -> None:
        self.is_mounted = False

    def remove(self) -> None:
        if self.is_mounted:
            self.unmount()
        shutil.rmtree(self.home)


class Bindfs(Disk):
    name = "bindfs"
    command = "bindfs -f --no-allow-other checkout mount"

    def mount(self) -> None:
        self.root = self.home / "mount"
        script = f"mkdir -p mount upper work; exec {self.command} 2> log"
        self.server = subprocess.Popen(["bash", "-ec", script], cwd=self.home)
        while not self.root.is_mount():
            if self.server.poll() is not None:
                raise SystemExit(f"{self.name} didn't mount: {(self.home / 'log').read_text()}")
            time.sleep(0.01)
        super().mount()

    def unmount(self) -> None:
        shell("fusermount3 -uz mount", self.home)
        # It clears up after itself, which must not run into the next measurement.
        self.server.wait(TIME_LIMIT)
        super().unmount()


class Overlay(Bindfs):
    name = "fuse-overlayfs"
    command = "fuse-overlayfs -f -o lowerdir=checkout,upperdir=upper,workdir=work mount"

    def remove(self) -> None:
        # It leaves a folder that nobody may enter.
        shell("chmod -R u+rwX work", self.home)
        super().remove()


class Ortak(Disk):
    name = "ortak"

    def mount(self) -> None:
        shell(f"ORTAK_STATE_DIR={self.home}/state ortak mount checkout 2>&1", self.home, session=None)
        super().mount()

    def unmount(self) -> None:
        shell(f"ORTAK_STATE_DIR={self.home}/state ortak unmount checkout --no-publish 2>&1", self.home, session=None)
        super().unmount()

    def daemon(self) -> "Daemon":
        return Daemon(json.loads(shell("ortak status --json", self.root))["pid"])


class Daemon:
    def __init__(self, pid: int) -> None:
        self.folder = Path(f"/proc/{pid}")

    def cpu_seconds(self) -> float:
        user, system = (self.folder / "stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def megabytes(self) -> float:
        return int((self.folder / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6

    def peak_megabytes(self) -> float:
        return int((self.folder / "status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@contextmanager
def copies(origin: Path, with_peers: bool) -> Iterator[tuple[Disk, Ortak, list[Disk]]]:
    """The disk, ortak and the peers, none of them mounted yet. `origin` is removed with them."""
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, origin)
        disk, ortak = Disk(origin), Ortak(origin)
        peers: list[Disk] = [Bindfs(origin), Overlay(origin)] if with_peers else []
        for side in (disk, ortak, *peers):
            stack.callback(side.remove)
        os.sync()
        yield disk, ortak, peers
