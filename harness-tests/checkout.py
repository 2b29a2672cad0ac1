"""A scratch checkout with a home folder of its own, and the processes that a test runs in it."""

import json
import os
import shlex
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from model import PATIENCE

PROJECT = Path(__file__).resolve().parent.parent
ORTAK = PROJECT / "target/debug/ortak"
HARNESSES = PROJECT / "target/tools/harnesses/node_modules/.bin"
# It is there only if the machine's own Node.js is too old for pi.
NEWER_NODE = PROJECT / "target/tools/node-22/bin"


def text(**changes):
    """Forty numbered lines; `text(l5="X")` has X for the fifth."""
    return "".join(changes.get(f"l{number}", f"line {number}") + "\n" for number in range(1, 41))


def eventually(what, condition):
    deadline = time.monotonic() + PATIENCE / 4
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)


class Checkout:
    def __init__(self, top):
        self.top, self.root, self.home = top, top / "repo", top / "home"
        for folder in (self.root, self.home, top / "bin", top / "tmp"):
            folder.mkdir()
        (top / "bin/ortak").symlink_to(ORTAK)
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        self.environment = {
            "PATH": f"{top / 'bin'}:{HARNESSES}:{NEWER_NODE}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(top / "tmp"),
            # tmux ignores TMPDIR, and would join the server of another test or of the user.
            "TMUX_TMPDIR": str(top / "tmp"),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "TERM": "xterm",
        }
        self.jobs = []
        for name in ("a.txt", "b.txt"):
            (self.root / name).write_text(text())
        self.run("git init -qb main && git add . && git commit -qm start")

    def start(self, script, session=None):
        """The job's `said()` is all that it has printed."""
        log = self.top / f"job-{len(self.jobs)}.log"
        with log.open("wb") as output:
            job = subprocess.Popen(
                ["bash", "-ec", script],
                cwd=self.root,
                env=self.environment | ({"ORTAK_SESSION": session} if session else {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        job.said = lambda: log.read_text(errors="replace")
        self.jobs.append(job)
        return job

    def run(self, script, session=None):
        job = self.start(script, session)
        assert job.wait(PATIENCE) == 0, f"`{script}` failed:\n{job.said()}"
        return job.said()

    def ask(self, query):
        return json.loads(self.run(f"ortak {query} --json"))

    def read(self, path):
        return self.run(f"dd if={path} status=none", "onlooker")

    def authors(self, path):
        return [landing["session"] for landing in self.ask(f"log {path}")]

    def state(self, name):
        return next(session["state"] for session in self.ask("sessions") if session["name"] == name)

    def branches(self):
        return self.run("git for-each-ref --format='%(refname:short)' refs/heads/task").split()

    def await_screen(self, terminal, words):
        eventually(f"the screen says {words}", lambda: words in self.run(f"tmux capture-pane -pt {terminal}"))

    def type_line(self, terminal, line):
        # A key that comes right after the text would be taken for part of a paste.
        self.run(f"tmux send-keys -t {terminal} -l {shlex.quote(line)}; sleep 1; tmux send-keys -t {terminal} Enter")

    def close(self):
        """Ends every process that has this test's home folder, the harnesses' own daemons included."""
        self.start("ortak unmount --no-publish").wait(PATIENCE)
        home = f"HOME={self.home}".encode()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if home in (process / "environ").read_bytes().split(b"\0"):
                    os.kill(int(process.name), signal.SIGKILL)
        for job in self.jobs:
            job.wait(PATIENCE)
