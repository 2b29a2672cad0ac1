"""Gives commits in turn to three agents, and publishes, merges and syncs in a seeded order.

Every commit is written into the checkout in the history's order, so the checkout must always hold the latest one's
tree. A task that git can cherry-pick ahead of the other open ones must have just that tree on its branch. Any other
may be left out, and must otherwise gain and lose the same lines as its commit. The oldest task can always go ahead.
"""

import json
import random
import re
from collections import Counter
from dataclasses import dataclass

from .history import Commit, Objects
from .team import HUMAN, Team

AGENTS = ("alice", "bob", "carol")
LEFT_OUT = 3


class Mismatch(Exception):
    def __init__(self, summary: str, details: str, paths: list[str]) -> None:
        super().__init__(summary)
        self.details = details
        self.paths = paths


@dataclass
class Task:
    agent: str
    commit: Commit
    # The branch's commit, once it has been pushed with no file left out.
    pushed: str | None = None


def squeezed(line: bytes) -> bytes:
    return re.sub(rb"[\s,]", b"", line)


class Replay:
    def __init__(self, team: Team, objects: Objects, start: str, seed: int, counts: Counter[str]) -> None:
        self.team = team
        self.objects = objects
        self.random = random.Random(seed)
        self.counts = counts
        self.open: list[Task] = []
        self.upstream = start
        self.latest = start
        self.is_synced = True
        # How many commits have been begun.
        self.taken = 0

    def play(self, commits: list[Commit]) -> None:
        for commit in commits:
            self.take(commit)
        while self.open:
            self.merge(self.random.choice(self.ready()))
        self.sync()
        self.compare("upstream's last tree", self.latest, self.team.look("git rev-parse 'HEAD^{tree}'"))
        for agent in AGENTS:
            self.check_nothing_is_left(agent)

    def take(self, commit: Commit) -> None:
        if len(self.open) == len(AGENTS):
            self.merge(self.random.choice(self.ready()))
            if self.random.random() < 0.25:
                self.merge(self.random.choice(self.ready()))
        if self.alone(commit) is None:
            self.counts["commits that git can't separate from an open one"] += 1
            if self.may_join_open_work(commit) or self.random.random() < 0.3:
                while self.open:
                    self.merge(self.open[0])
        self.sync()

        self.taken += 1
        self.counts["commits"] += 1
        alone = self.alone(commit)
        if alone is not None and self.open and self.random.random() < 0.15:
            self.push_upstream(commit, alone)
            return
        task = self.write(commit)
        if self.random.random() < 0.7:
            self.publish(task)

    def alone(self, commit: Commit) -> str | None:
        """Upstream's tree with this commit and no other open one, if git can separate them."""
        waiting = [task.commit for task in self.open]
        if commit not in waiting:
            waiting.append(commit)
        return self.objects.pick_ahead(commit, waiting, self.upstream)

    def ready(self) -> list[Task]:
        return [task for task in self.open if self.alone(task.commit) is not None]

    def may_join_open_work(self, commit: Commit) -> bool:
        """Whether the commit tidies lines, or brings back some that an open one removed.

        Such a change stays with the lines' first owner, so neither branch would be its commit.
        """
        gone = {line for hunk in self.objects.hunks(self.upstream, commit.before) for line in hunk.removed}
        for hunk in self.objects.hunks(commit.before, commit.after):
            removed = [squeezed(line) for line in hunk.removed]
            added = [squeezed(line) for line in hunk.added]
            if b"".join(removed) == b"".join(added) or any(line and line in removed for line in added):
                return True
            if any(line in gone and re.search(rb"\w", line) for line in hunk.added):
                return True
        return False

    def write(self, commit: Commit) -> Task:
        busy = [task.agent for task in self.open]
        in_turn = AGENTS[self.taken % len(AGENTS) :] + AGENTS
        task = Task(next(agent for agent in in_turn if agent not in busy), commit)
        edits = self.team.script_for(commit.before, commit.after)
        script = f"ortak intent {commit.name}\nortak catchup . > ../seen\n{edits}\nortak release --all"
        done = self.team.step(task.agent, script)
        if done.returncode:
            raise Mismatch(f"{task.agent} couldn't write {commit.name}", done.stderr, self.paths_of([commit]))
        paths = set(self.paths_of([commit]))
        if paths.intersection(self.paths_of([other.commit for other in self.open])):
            self.counts["commits written into a file with another's open work"] += 1
        self.open.append(task)
        self.latest = commit.after
        return task

    def push_upstream(self, commit: Commit, tree: str) -> None:
        edits = self.team.script_for(self.upstream, tree)
        self.team.must(HUMAN, f"{edits}\ngit add -Af\ngit commit -qm {commit.name}\ngit push -q", "maintainer")
        self.counts["commits pushed by the maintainer instead"] += 1
        self.latest = commit.after
        self.move_upstream(tree)
        self.sync()

    def move_upstream(self, tree: str) -> None:
        """The open commits now come after what upstream has gained, so each is restated on top of that."""
        self.upstream = tree
        self.is_synced = False
        for task in self.open:
            after = self.objects.pick(task.commit, tree)
            assert after is not None, "`alone` has made the same picks"
            task.commit = Commit(task.commit.name, tree, after)
            tree = after

    def publish(self, task: Task) -> None:
        self.sync()
        name = f"{task.agent}'s branch for {task.commit.name}"
        done = self.team.step(task.agent, "ortak publish --push --json")
        if done.returncode not in (0, LEFT_OUT):
            raise Mismatch(f"{name} wasn't published", done.stdout + done.stderr, self.open_paths())
        expected = self.alone(task.commit)
        left_out = [file["path"] for file in json.loads(done.stdout)["left_out"]]
        if left_out:
            if task is self.open[0]:
                raise Mismatch(f"{name} lacks files, though no open commit is older", done.stdout, left_out)
            cause = "as git would" if expected is None else "where git would not"
            self.counts[f"publishes that waited for another's work, {cause}"] += 1
            task.pushed = None
            return

        task.pushed = self.team.look(f"git -C ../origin rev-parse -q --verify task/{task.agent} || :")
        if not task.pushed:
            raise Mismatch(f"{name} wasn't pushed", done.stdout, self.paths_of([task.commit]))
        found = self.objects.tree_of(task.pushed)
        if expected is not None:
            self.compare(name, expected, found)
            self.counts["branches equal to git's cherry-pick"] += 1
            return
        net_lines = self.objects.net_lines(task.commit.before, task.commit.after)
        if self.objects.net_lines(self.upstream, found) != net_lines:
            details = f"The commit:\n{self.diff(task.commit.before, task.commit.after)}\n"
            details += f"The branch:\n{self.diff(self.upstream, found)}"
            raise Mismatch(f"{name} has other lines than its commit", details, self.paths_of([task.commit]))
        self.counts["branches with their commit's lines, where git can't pick it"] += 1

    def merge(self, task: Task) -> None:
        """Merges the task, or the oldest if ortak holds this one back. A branch that is behind may be merged as it is."""
        expected = self.alone(task.commit)
        assert expected is not None, "only a ready task is merged"
        main = self.team.look("git -C ../origin rev-parse main")
        if task.pushed is None or self.objects.merge(main, task.pushed) != expected or self.random.random() < 0.5:
            self.publish(task)
        if task.pushed is None:
            self.merge(self.open[0])
            return

        branch = f"task/{task.agent}"
        if self.random.random() < 0.5:
            script = f"git merge -q --squash origin/{branch}\ngit commit -q --allow-empty -m {task.commit.name}"
            self.counts["squashes"] += 1
        else:
            script = f"git merge -q --no-ff -m {task.commit.name} origin/{branch}"
            self.counts["true merges"] += 1
        deletion = f" :{branch}" if self.random.random() < 0.5 else ""
        done = self.team.step(HUMAN, f"git fetch -qp\n{script}\ngit push -q origin main{deletion}", "maintainer")
        if done.returncode:
            raise Mismatch(f"git can't merge {branch}", done.stdout + done.stderr, self.open_paths())
        merged = self.team.look("git -C ../origin rev-parse 'main^{tree}'")
        self.compare(f"the merge of {task.commit.name}", expected, merged)
        self.open.remove(task)
        self.move_upstream(expected)

    def sync(self) -> None:
        if self.is_synced:
            return
        done = self.team.step(HUMAN, "ortak sync")
        if done.returncode:
            head = self.team.look("git rev-parse 'HEAD^{tree}'")
            raise Mismatch(
                "a sync failed", done.stdout + done.stderr, self.objects.differing_paths(head, self.upstream)
            )
        self.compare("the checkout after a sync", self.latest, self.team.checkout_tree())
        self.compare("HEAD after a sync", self.upstream, self.team.look("git rev-parse 'HEAD^{tree}'"))
        self.counts["syncs"] += 1
        self.is_synced = True

    def check_nothing_is_left(self, agent: str) -> None:
        done = self.team.step(agent, "ortak publish --dry-run --json")
        if done.returncode not in (0, LEFT_OUT):
            raise Mismatch(f"{agent}'s last publish failed", done.stdout + done.stderr, [])
        report = json.loads(done.stdout)
        files = report["left_out"] + [file for branch in report["branches"] for file in branch["files"]]
        if files:
            paths = [file["path"] for file in files]
            raise Mismatch(f"{agent} still has work after everything was merged", done.stdout, paths)

    def compare(self, name: str, expected: str, found: str) -> None:
        if found != expected:
            details = f"From what it should hold to what it does:\n{self.diff(expected, found)}"
            raise Mismatch(f"{name} is wrong", details, self.objects.differing_paths(expected, found))

    def diff(self, before: str, after: str) -> str:
        return self.objects.git("diff-tree", "-p", before, after)

    def paths_of(self, commits: list[Commit]) -> list[str]:
        return [path for commit in commits for path in self.objects.differing_paths(commit.before, commit.after)]

    def open_paths(self) -> list[str]:
        return self.paths_of([task.commit for task in self.open])
