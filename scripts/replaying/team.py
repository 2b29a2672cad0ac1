"""A mounted checkout, its remote and a maintainer's clone. Every step is a shell script, and is kept for a reproduction."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path, PurePosixPath

from .history import ABSENT, FileChange, Objects

TIME_LIMIT = 300
SYMLINK = "120000"
EXECUTABLE = "100755"
HUMAN = "human"

# A lockfile with several writers goes on no branch, and no generator is at hand to make it again.
PREPARE = """\
mkdir -p home/.config/ortak home/.config/git
printf '[gate]\\ngenerated = []\\n' > home/.config/ortak/config.toml
printf '[user]\\nname = Replay\\nemail = replay@example.com\\n[gc]\\nauto = 0\\n[maintenance]\\nauto = false\\n' > home/.gitconfig
git init -q -b main repo
echo '* -text -filter -ident' > repo/.git/info/attributes"""

SHARE = """\
git add -Af
git commit -q --allow-empty -m start
git clone -q --bare . ../origin
git remote add origin ../origin
git push -qu origin main
git clone -qn ../origin ../maintainer
cp .git/info/attributes ../maintainer/.git/info
git -C ../maintainer reset -q --hard"""

REPRODUCTION = """\
#!/usr/bin/env bash
# Takes the steps again in a new folder, with the ortak on the PATH, and leaves that folder unmounted.
top=$(mktemp -d)
cp -r "$(dirname "$0")/files" "$top"
cd "$top" || exit
unset ORTAK_SESSION ORTAK_STATE_DIR XDG_CONFIG_HOME XDG_STATE_HOME
export HOME=$top/home
trap 'ortak unmount repo --no-publish; echo "See $top"' EXIT
"""


class Team:
    def __init__(self, top: Path, objects: Objects, environment: dict[str, str]) -> None:
        self.top = top
        self.objects = objects
        self.environment = environment | {"HOME": str(top / "home")}
        self.steps: list[str] = []
        (top / "files").mkdir(parents=True)

    def start(self, tree: str) -> None:
        self.must(HUMAN, PREPARE, folder=".")
        self.must(HUMAN, self.script_for(self.objects.empty_tree, tree) + "\n" + SHARE)
        self.must(HUMAN, "ortak mount repo", folder=".")

    def close(self) -> None:
        self.shell(HUMAN, "ortak unmount repo --no-publish", folder=".")
        if os.path.ismount(self.top / "repo"):
            self.shell(HUMAN, "fusermount3 -uz repo", folder=".")
        # The daemon may still be closing its store.
        shutil.rmtree(self.top, ignore_errors=True)

    def shell(self, session: str, script: str, folder: str = "repo") -> subprocess.CompletedProcess[str]:
        environment = self.environment if session == HUMAN else self.environment | {"ORTAK_SESSION": session}
        # A script for a whole tree is too long for an argument.
        (self.top / "step").write_bytes(os.fsencode(script))
        return subprocess.run(
            ["env", "-C", self.top / folder, "bash", "-e", self.top / "step"],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="surrogateescape",
            timeout=TIME_LIMIT,
        )

    def step(self, session: str, script: str, folder: str = "repo") -> subprocess.CompletedProcess[str]:
        variable = "" if session == HUMAN else f" ORTAK_SESSION={session}"
        self.steps.append(f"env -C {folder}{variable} bash -ec {shlex.quote(script)}")
        return self.shell(session, script, folder)

    def must(self, session: str, script: str, folder: str = "repo") -> None:
        """Takes a step whose failure would say nothing about ortak's branches."""
        done = self.step(session, script, folder)
        if done.returncode:
            raise SystemExit(f"This failed:\n{script}\n{done.stderr}")

    def look(self, script: str) -> str:
        """Asks git, as a session that never writes."""
        done = self.shell("onlooker", script)
        if done.returncode:
            raise SystemExit(f"This failed:\n{script}\n{done.stderr}")
        return done.stdout.strip()

    def checkout_tree(self) -> str:
        """What the files hold, by an index of the oracle's own."""
        place = f"export GIT_DIR={shlex.quote(str(self.objects.folder))} GIT_WORK_TREE=. GIT_INDEX_FILE=../index"
        return self.look(f"{place}; git add -Af -- . ':!.ortak'; git write-tree")

    def script_for(self, before: str, after: str) -> str:
        """The commands that turn one tree into the other."""
        changes = self.objects.changes(before, after)
        commands = []
        for change in changes:
            if change.mode == ABSENT:
                commands.append(shlex.join(["rm", "--", change.path]))
        for change in changes:
            if change.mode != ABSENT:
                commands += [shlex.join(words) for words in self.commands_for(change)]
        return "\n".join(commands)

    def commands_for(self, change: FileChange) -> list[list[str]]:
        commands = []
        is_moved = change.old_path != change.path
        if "/" in change.path and (is_moved or change.old_mode == ABSENT):
            commands.append(["mkdir", "-p", "--", str(PurePosixPath(change.path).parent)])
        if is_moved:
            commands.append(["mv", "--", change.old_path, change.path])
        if change.mode == SYMLINK:
            return [*commands, ["ln", "-sfT", "--", os.fsdecode(self.objects.content(change.blob)), change.path]]
        if change.old_mode == SYMLINK:
            commands.append(["rm", "--", change.path])
        if change.blob != change.old_blob or change.old_mode == SYMLINK:
            (self.top / "files" / change.blob[:12]).write_bytes(self.objects.content(change.blob))
            commands.append(["cp", "--", f"../files/{change.blob[:12]}", change.path])
        if (change.mode == EXECUTABLE) != (change.old_mode == EXECUTABLE):
            commands.append(["chmod", "+x" if change.mode == EXECUTABLE else "-x", "--", change.path])
        return commands

    def save_reproduction(self, folder: Path, explanation: str) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.top / "files", folder / "files")
        (folder / "run").write_bytes(os.fsencode(REPRODUCTION + "\n".join(self.steps) + "\n"))
        (folder / "run").chmod(0o755)
        (folder / "mismatch.txt").write_bytes(os.fsencode(explanation))
