"""The commits to replay, and what git makes of them. Nothing here asks ortak, so this is the oracle."""

import os
import subprocess
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

ABSENT = "000000"
SUBMODULE = "160000"


@dataclass(frozen=True)
class Commit:
    """One step of the history, from one tree to the next."""

    name: str
    before: str
    after: str


@dataclass(frozen=True)
class FileChange:
    """`old_path` differs from `path` for a move. A mode is `ABSENT` where there is no file."""

    old_path: str
    path: str
    old_mode: str
    mode: str
    old_blob: str
    blob: str


@dataclass
class Hunk:
    removed: list[bytes]
    added: list[bytes]


class Objects:
    """A bare repository that borrows the objects of others, so that those are only ever read."""

    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        self.folder = folder
        self.environment = environment | {"GIT_DIR": str(folder), "GIT_LITERAL_PATHSPECS": "1"}
        self.commits: dict[str, str] = {}
        self.picks: dict[tuple[Commit, str], str | None] = {}
        self.git("init", "--quiet", "--bare")
        self.empty_tree = self.git("mktree")

    def run(self, *arguments: str, data: bytes = b"", allowed: tuple[int, ...] = (0,)) -> tuple[int, bytes]:
        done = subprocess.run(["git", *arguments], env=self.environment, input=data, capture_output=True)
        if done.returncode not in allowed:
            raise SystemExit(f"git {' '.join(arguments)}: {os.fsdecode(done.stderr)}")
        return done.returncode, done.stdout

    def git(self, *arguments: str, data: bytes = b"") -> str:
        return os.fsdecode(self.run(*arguments, data=data)[1]).removesuffix("\n")

    def borrow(self, *folders: Path) -> None:
        lines = [os.fsencode(folder) + b"\n" for folder in folders]
        (self.folder / "objects/info/alternates").write_bytes(b"".join(lines))

    def content(self, blob: str) -> bytes:
        return self.run("cat-file", "blob", blob)[1]

    def tree_of(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def line_of_commits(self, first: str, last: str) -> list[Commit]:
        """The first-parent commits after `first`, up to `last`. A merge counts as all that it brought."""
        listing = self.git("log", "--first-parent", "--reverse", "--format=%h %T", f"{first}..{last}")
        states = [["", self.tree_of(first)]] + [line.split() for line in listing.splitlines()]
        return [Commit(name, before, after) for (_, before), (name, after) in pairwise(states) if before != after]

    def narrowed(self, commits: list[Commit], paths: list[str]) -> list[Commit]:
        """The same history, had the project held only these files."""
        narrow = [Commit(each.name, self.only(each.before, paths), self.only(each.after, paths)) for each in commits]
        return [commit for commit in narrow if commit.before != commit.after]

    def only(self, tree: str, paths: list[str]) -> str:
        _, entries = self.run("ls-tree", "-rz", tree, "--", *paths)
        self.git("read-tree", "--empty")
        self.git("update-index", "-z", "--index-info", data=entries)
        return self.git("write-tree")

    def changes(self, before: str, after: str) -> list[FileChange]:
        fields = iter(self.git("diff-tree", "-r", "-z", "--find-renames", before, after).split("\0")[:-1])
        changes = []
        for summary in fields:
            old_mode, mode, old_blob, blob, status = summary.removeprefix(":").split()
            old_path = next(fields)
            path = next(fields) if status.startswith("R") else old_path
            if mode == SUBMODULE:
                raise SystemExit(f"{path} is a submodule. Choose a range in which the project has none.")
            changes.append(FileChange(old_path, path, old_mode, mode, old_blob, blob))
        return changes

    def differing_paths(self, before: str, after: str) -> list[str]:
        return self.git("diff-tree", "-r", "-z", "--name-only", before, after).split("\0")[:-1]

    def hunks(self, before: str, after: str) -> list[Hunk]:
        indicators = ["--output-indicator-old=<", "--output-indicator-new=>"]
        _, patch = self.run("diff-tree", "-r", "--unified=0", "--find-renames", *indicators, before, after)
        hunks = []
        for line in patch.split(b"\n"):
            if line.startswith(b"@@"):
                hunks.append(Hunk([], []))
            elif line.startswith(b"<"):
                hunks[-1].removed.append(line[1:])
            elif line.startswith(b">"):
                hunks[-1].added.append(line[1:])
        return hunks

    def net_lines(self, before: str, after: str) -> Counter[bytes]:
        """How many copies of each line were gained or lost, which no choice of a diff's changes.

        A last comma is left aside, since a list's new item takes along the comma of the line above it.
        """
        net: Counter[bytes] = Counter()
        for hunk in self.hunks(before, after):
            net.update(line.removesuffix(b",") for line in hunk.added)
            net.subtract(line.removesuffix(b",") for line in hunk.removed)
        return net

    def merge(self, *arguments: str) -> str | None:
        """The merged tree, or `None` if git finds a conflict."""
        status, output = self.run("merge-tree", "--write-tree", *arguments, allowed=(0, 1))
        return None if status else output.split()[0].decode()

    def pick(self, commit: Commit, onto: str) -> str | None:
        """The tree that `git cherry-pick` would give, or `None` if it finds a conflict or drops a part as done."""
        if onto == commit.before:
            return commit.after
        if (commit, onto) not in self.picks:
            base = f"--merge-base={self.commit_of(commit.before)}"
            tree = self.merge(base, self.commit_of(onto), self.commit_of(commit.after))
            if tree is not None and self.net_lines(onto, tree) != self.net_lines(commit.before, commit.after):
                tree = None
            self.picks[commit, onto] = tree
        return self.picks[commit, onto]

    def commit_of(self, tree: str) -> str:
        if tree not in self.commits:
            self.commits[tree] = self.git("commit-tree", "-m", "tree", tree)
        return self.commits[tree]

    def pick_ahead(self, commit: Commit, waiting: list[Commit], onto: str) -> str | None:
        """The tree with `commit` alone, if it can go ahead of the rest of `waiting` and leave the end as it was."""
        alone = self.pick(commit, onto)
        tree = alone
        for other in waiting:
            if tree is not None and other != commit:
                tree = self.pick(other, tree)
        return alone if tree == waiting[-1].after else None
