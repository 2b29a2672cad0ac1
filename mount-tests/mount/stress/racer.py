"""One agent's hands: makes the system calls of each way to save, with no program to start.

It answers each line of JSON with one. `gate.viewers` names it, so its read-only opens count as seeing.
"""

import contextlib
import errno
import json
import os
import sys
import time
import traceback

ROOT = os.getcwd()
TRUNCATE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
REFUSALS = (errno.ESTALE, errno.ETXTBSY, errno.EBUSY)
NEED_THE_FILE = ("look", "remove", "move", "edit", "with_backup")


class Killed(Exception):
    """To a filesystem, a killed program is one that closes its files and does no more."""


class Hands:
    def __init__(self, file, stops_after):
        self.file = file
        self.spare = f"{file}~{os.getpid()}.{time.monotonic_ns()}"
        self.steps_left = stops_after

    def step(self, call, *arguments):
        if self.steps_left == 0:
            raise Killed
        if self.steps_left is not None:
            self.steps_left -= 1
        return call(*arguments)

    @contextlib.contextmanager
    def open(self, path, flags):
        """Like most programs, it doesn't hear of a refusal at close."""
        handle = self.step(os.open, path, flags, 0o644)
        try:
            yield handle
        finally:
            with contextlib.suppress(OSError):
                os.close(handle)

    def write(self, path, flags, text):
        with self.open(path, flags) as handle:
            self.step(os.write, handle, text.encode())

    def look(self):
        with self.open(self.file, os.O_RDONLY) as handle:
            return os.read(handle, 1 << 20).decode()

    def remove(self):
        os.unlink(self.file)

    def move(self, target):
        os.rename(self.file, target)

    def append(self, line):
        self.write(self.file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, line + "\n")

    def edit(self, line, victim):
        with self.open(self.file, os.O_RDWR) as handle:
            kept = [old for old in os.read(handle, 1 << 20).decode().splitlines() if old != victim]
            new = "".join(f"{each}\n" for each in ([line] if line else []) + kept).encode()
            self.step(os.pwrite, handle, new, 0)
            self.step(os.ftruncate, handle, len(new))

    def truncating(self, text):
        self.write(self.file, TRUNCATE, text)

    def in_buffers(self, text):
        with open(self.step(os.open, self.file, TRUNCATE, 0o644), "wb", buffering=0) as file:
            for start in range(0, len(text), 8192):
                self.step(file.write, text[start : start + 8192].encode())

    def cutting_last(self, text):
        with self.open(self.file, os.O_WRONLY | os.O_CREAT) as handle:
            if not text:
                # With no write, only the cut can tell it of a refusal.
                self.step(os.ftruncate, handle, 0)
            written = 0
            try:
                written = self.step(os.write, handle, text.encode())
            finally:
                if self.steps_left != 0:
                    with contextlib.suppress(OSError):
                        os.ftruncate(handle, written)
            self.step(os.fstat, handle)

    def by_rename(self, text):
        self.write(self.spare, CREATE, text)
        try:
            self.step(os.rename, self.spare, self.file)
        except OSError:
            os.unlink(self.spare)
            raise

    def by_unlink(self, text):
        with contextlib.suppress(FileNotFoundError):
            self.step(os.unlink, self.file)
        self.write(self.file, CREATE, text)

    def with_backup(self, text):
        self.step(os.rename, self.file, self.spare)
        self.write(self.file, TRUNCATE, text)
        self.step(os.unlink, self.spare)


def enter():
    """Fails unless the mount is there. Before Linux 6.9 this can itself be cut off."""
    while True:
        with contextlib.suppress(ConnectionAbortedError):
            os.chdir(ROOT)
            return os.stat(".ortak/control")


def ending_of(error, file, call):
    if error.errno in REFUSALS:
        return "Refused"
    if error.errno == errno.ECONNABORTED:
        return "Cut"
    is_gone = error.errno == errno.ENOENT and call in NEED_THE_FILE
    is_taken = error.errno == errno.EEXIST and call == "by_unlink"
    return "Overtaken" if error.filename == file and (is_gone or is_taken) else "Failed"


def perform(file, stops_after, call, *arguments):
    try:
        enter()
        return "Done", getattr(Hands(file, stops_after), call)(*arguments) or ""
    except Killed:
        return "Killed", ""
    except OSError as error:
        steps = " ".join(frame.name for frame in traceback.extract_tb(error.__traceback__))
        return ending_of(error, file, call), f"{error} in {steps}"
    finally:
        os.chdir("/")


for request in sys.stdin:
    print(json.dumps(perform(*json.loads(request))), flush=True)
