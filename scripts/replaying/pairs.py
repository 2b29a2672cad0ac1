"""Replays pairs of commits that git can apply in either order, and prints what ortak finds between them by name."""

import argparse
import json
import shlex
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .__main__ import Stage, ask_source
from .history import ABSENT, Commit, Objects
from .team import HUMAN, Team

CODE = (".py", ".rs", ".go", ".js", ".jsx", ".ts", ".tsx", ".c", ".h", ".cc", ".cpp", ".java", ".kt", ".cs")


def independent_pairs(objects: Objects, commits: list[Commit]) -> Iterator[tuple[Commit, Commit]]:
    """Each is a commit that changes code, and all up to the next that does. No commit is in two pairs."""
    first = None
    for commit in commits:
        if not any(path.endswith(CODE) for path in objects.differing_paths(commit.before, commit.after)):
            continue
        if first:
            second = Commit(commit.name, first.after, commit.after)
            if objects.pick_ahead(second, [first, second], first.before):
                yield first, second
                first = None
                continue
        first = commit


def write(team: Team, agent: str, commit: Commit) -> None:
    changes = team.objects.changes(commit.before, commit.after)
    existing = [change.old_path for change in changes if change.old_mode != ABSENT]
    reading = shlex.join(["cat", "--", "/dev/null", *existing])
    team.must(agent, f"{reading}\n{team.script_for(commit.before, commit.after)}\nortak release --all")


def findings(team: Team) -> Iterator[tuple[str, str]]:
    """Each is a kind of finding, and what it is about."""
    for agent, order in ("alice", "earlier"), ("bob", "later"):
        done = team.shell(agent, "ortak publish --dry-run --json")
        if done.returncode not in (0, 3):
            raise SystemExit(f"{agent}'s publish failed:\n{done.stderr}")
        outcome = json.loads(done.stdout)
        for file in outcome["left_out"]:
            for need in file["depends_on"]:
                if need["names"]:
                    yield (
                        f"needs of the {order} commit",
                        f"{file['path']}: {', '.join(need['names'])} in {need['path']}",
                    )
        for line in outcome["borrowed"]:
            yield f"loans to the {order} commit", f"{line['path']}: {line['text']}"
    for impact in json.loads(team.look("ortak impact alice --json")):
        for use in impact.get("breaks", []):
            yield "breaks", f"{use['path']}:{use['line']}: {impact['name']} in {impact['path']} ({impact['change']})"


def replay(stage: Stage, pairs: list[tuple[Commit, Commit]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    team = Team(stage.folder / "pairs", stage.objects, stage.environment)
    tree = pairs[0][0].before
    try:
        team.start(tree)
        for first, second in pairs:
            catch_up = team.script_for(tree, first.before)
            team.must(
                HUMAN, f"ortak force -- bash -ec {shlex.quote(catch_up)}\ngit add -Af\ngit commit -qm on --allow-empty"
            )
            write(team, "alice", first)
            write(team, "bob", second)
            found = list(findings(team))
            counts.update(["pairs", *{f"pairs with {kind}" for kind, _ in found}])
            for kind, subject in found:
                print(f"{first.name} {second.name} {kind}: {subject}", flush=True)
            tree = second.after
    finally:
        team.close()
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/replay-pairs",
        description="Give pairs of commits that git can apply in either order to two agents, and list the needs, loans "
        "and breaks that ortak finds by name. The earlier commit can't depend on the later one, and neither breaks the "
        "other, so all of those are needless. What the later commit needs may be true, and has to be read.",
    )
    parser.add_argument("repository", type=Path, help="any git repository; it is only read")
    parser.add_argument("range", help="FIRST..LAST along first parents, such as HEAD~300..HEAD")
    parser.add_argument("ortak", type=Path, help="the binary to test")
    options = parser.parse_args()
    if options.range.count("..") != 1:
        parser.error("give the range as FIRST..LAST")
    source = Path(ask_source(options.repository, "--path-format=absolute", "--git-path", "objects"))
    first, last = [ask_source(options.repository, "--verify", end or "HEAD") for end in options.range.split("..")]
    with tempfile.TemporaryDirectory(prefix="ortak-pairs-", ignore_cleanup_errors=True) as folder:
        stage = Stage(Path(folder), source, options.ortak)
        pairs = list(independent_pairs(stage.objects, stage.objects.line_of_commits(first, last)))
        if not pairs:
            raise SystemExit(f"{options.range} has no such pair.")
        for name, count in sorted(replay(stage, pairs).items()):
            print(f"{count:6} {name}")


if __name__ == "__main__":
    main()
