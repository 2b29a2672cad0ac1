"""ortak's commands beside the git commands that they stand in for."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

from . import projects
from .rows import Ratio, Row
from .sides import copies, shell, timed

Script = tuple[str, Path]


def interleaved(name: str, ours: Script, theirs: Script, runs: int) -> Row:
    seconds, reference = zip(*((timed(*ours), timed(*theirs)) for _ in range(runs + 1)), strict=True)
    return Row(name, [Ratio("ortak", seconds[1:], reference[1:])])


def beside_git(runs: int) -> Iterator[Row]:
    with copies(projects.generated(20_000), with_peers=False) as (disk, ortak, _):
        joins, worktrees = [], []
        for _ in range(runs):
            worktrees.append(timed("git worktree add -q --detach ../tree", disk.root))
            shell("git worktree remove ../tree; rm -rf ../../ortak/{state,checkout/.ortak}; sync", disk.root)
            start = time.perf_counter()
            ortak.mount()
            shell("ortak run alice -- true 2>&1", ortak.root, session=None)
            joins.append(time.perf_counter() - start)
            ortak.unmount()
        yield Row("a first mount and a first agent, against git worktree add", [Ratio("ortak", joins, worktrees)])

        ortak.mount()
        event = {"hook_event_name": "PostToolUse", "session_id": "s", "cwd": str(ortak.root), "tool_name": "Bash"}
        (ortak.home / "event").write_text(json.dumps(event | {"tool_input": {"command": "true"}}))
        hook = "for _ in {1..100}; do ortak hook claude < ../event; done", ortak.root
        head = "for _ in {1..100}; do git rev-parse HEAD; done", disk.root
        yield interleaved("100 hook calls, against git rev-parse HEAD", hook, head, runs)

        shell("echo 'int unseen(void);' >> src/part0/dir50/file1000.c", ortak.root, session="bob")
        output = shell("rg -n --sort path '' src/part0/dir5[01]", ortak.root, session=None).replace("unseen", "other")
        carried = {"tool_input": {"command": "rg -n ''"}, "tool_response": output[:50_000]}
        (ortak.home / "loaded").write_text(json.dumps(event | carried))
        loaded = "for _ in {1..100}; do ortak hook codex < ../loaded; done", ortak.root
        yield interleaved("100 hook calls with 50 KB of output, against 100 with none", loaded, hook, runs)

        edit = 'sed -i "1i int added_$RANDOM(void) { return 0; }" src/part0/dir[0-4]/*'
        publishes, commits = [], []
        for _ in range(runs):
            shell(edit, ortak.root)
            shell(edit, disk.root)
            publishes.append(timed("ortak publish 2>&1", ortak.root))
            commits.append(timed("git add -A; git commit -qm work", disk.root))
        yield Row("publish 100 files, against git add and commit", [Ratio("ortak", publishes, commits)])
        shell("sed -i 's/step_499(int x)/step_499(long x)/' big.c", ortak.root)
        impact, search = ("ortak impact", ortak.root), ("rg -w step_499", ortak.root)
        yield interleaved("impact, against rg on the mount", impact, search, runs)

        daemon = ortak.daemon()
        # Its side threads end after 10 s with no work.
        time.sleep(15)
        before = daemon.cpu_seconds()
        time.sleep(10)
        yield Row("idle for 10 s", figures={"daemon CPU, ms": (daemon.cpu_seconds() - before) * 1e3})
