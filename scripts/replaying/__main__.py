"""Replays a range of commits, prints the counts, and saves a small reproduction of the first mismatches."""

import argparse
import os
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from .history import Commit, Objects
from .replay import Mismatch, Replay
from .team import Team

# A reproduction is sought among this many of the last commits to the files that went wrong, with a few seeds each.
SHORTER_LENGTHS = (2, 3, 5, 8)
SHORTER_SEEDS = 3


@dataclass
class Failure:
    mismatch: Mismatch
    taken: int


class Stage:
    """A scratch folder in which one replay after another runs."""

    def __init__(self, folder: Path, source: Path, ortak: Path) -> None:
        self.folder = folder
        self.source = source
        self.plays = 0
        (folder / "bin").mkdir()
        (folder / "bin/ortak").symlink_to(ortak.resolve())
        (folder / ".gitconfig").write_text("[user]\nname = Replay\nemail = replay@example.com\n")
        self.environment = {
            "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self.objects = Objects(folder / "oracle", self.environment)
        (folder / "oracle/info/attributes").write_text("* -text -filter -ident\n")
        self.objects.borrow(source)

    def play(self, commits: list[Commit], seed: int, counts: Counter[str], saved: Path | None) -> Failure | None:
        self.plays += 1
        team = Team(self.folder / f"play-{self.plays}", self.objects, self.environment)
        replay = Replay(team, self.objects, commits[0].before, seed, counts)
        try:
            team.start(commits[0].before)
            self.objects.borrow(self.source, team.top / "origin/objects")
            replay.play(commits)
        except Mismatch as mismatch:
            if saved:
                team.save_reproduction(saved, f"After the last step, {mismatch}.\n{mismatch.details}\n")
            return Failure(mismatch, replay.taken)
        finally:
            self.objects.borrow(self.source)
            team.close()
        return None

    def shorten(self, commits: list[Commit], paths: list[str], saved: Path) -> None:
        """Replaces the saved reproduction, if a few commits to these files alone go wrong too."""
        narrow = self.objects.narrowed(commits, paths)
        for length in SHORTER_LENGTHS:
            for seed in range(SHORTER_SEEDS):
                if narrow and self.play(narrow[-length:], seed, Counter(), saved):
                    return
            if length >= len(narrow):
                return


def ask_source(repository: Path, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", repository, "rev-parse", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{repository}: {done.stderr.strip()}")
    return done.stdout.strip()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/replay",
        description="Give a repository's commits in turn to three agents in one scratch checkout, and publish, merge "
        "and sync. Each branch must be its commit, and the last tree upstream's. After a mismatch the replay goes on "
        "in a new checkout, and the exit status is 1. It needs git 2.40.",
    )
    parser.add_argument("repository", type=Path, help="any git repository; it is only read")
    parser.add_argument("range", help="FIRST..LAST along first parents, such as HEAD~300..HEAD")
    parser.add_argument("ortak", type=Path, help="the binary to test")
    parser.add_argument("paths", nargs="*", help="keep only these files or folders, so that more commits meet")
    parser.add_argument("--seed", type=int, default=1, help="chooses the order of the steps (default: 1)")
    parser.add_argument("--save", type=Path, default=Path("target/replay"), help="default: target/replay")
    parser.add_argument("--reproductions", type=int, default=3, help="how many mismatches to save there (default: 3)")
    options = parser.parse_args()
    if options.range.count("..") != 1:
        parser.error("give the range as FIRST..LAST")
    if not os.access(options.ortak, os.X_OK):
        parser.error(f"{options.ortak} is no program")
    return options


def main() -> None:
    options = parse_options()
    source = Path(ask_source(options.repository, "--path-format=absolute", "--git-path", "objects"))
    first, last = [ask_source(options.repository, "--verify", end or "HEAD") for end in options.range.split("..")]
    counts: Counter[str] = Counter(mismatches=0)
    with tempfile.TemporaryDirectory(prefix="ortak-replay-", ignore_cleanup_errors=True) as folder:
        stage = Stage(Path(folder), source, options.ortak)
        commits = stage.objects.line_of_commits(first, last)
        if options.paths:
            commits = stage.objects.narrowed(commits, options.paths)
        if not commits:
            raise SystemExit(f"No commit in {options.range} changes a file.")
        while commits:
            saved = None
            if counts["mismatches"] < options.reproductions:
                saved = options.save / str(counts["mismatches"] + 1)
            failure = stage.play(commits, options.seed, counts, saved)
            if failure is None:
                break
            counts["mismatches"] += 1
            paths = failure.mismatch.paths
            print(f"At {commits[failure.taken - 1].name}, {failure.mismatch}: {' '.join(paths)}", flush=True)
            if saved:
                stage.shorten(commits[: failure.taken], paths, saved)
                print(f"  See {saved}/mismatch.txt. {saved}/run takes the steps again.", flush=True)
            commits = commits[failure.taken :]
    for name, count in sorted(counts.items()):
        print(f"{count:6} {name}")
    raise SystemExit(1 if counts["mismatches"] else 0)


if __name__ == "__main__":
    main()
