"""Each harness beside an agent that is a shell."""

import os
import signal
import time

import pytest
from checkout import eventually, text

REFUSAL = "ortak: refused"
JSON_PID = """node -p 'JSON.parse(fs.readFileSync(0)).pid'"""


def bob_edits(checkout, path="a.txt"):
    """His session ends at once, so that he holds no region."""
    checkout.run(f"ortak run bob -- sed -i 's/^line 30$/BOB/' {path}")
    # Long enough for a harness that watches files to read this one again.
    time.sleep(1)


def test_without_hooks_a_stale_write_fails_and_status_says_why_nobody_hears(checkout, harness):
    checkout.run("ortak mount")
    alice = harness.start("alice", session="alice")
    alice.do(harness.read("a.txt"))
    bob_edits(checkout)
    alice.do(harness.edit("a.txt", "line 5", "ALICE"))
    # Copilot CLI replaces a file through its shell, whose stderr has the report.
    assert (REFUSAL in alice.do(harness.write("a.txt", text(l5="STALE")))) == (harness.name == "copilot")
    assert checkout.read("a.txt") == text(l5="ALICE", l30="BOB")
    for command in ("status", "mount"):
        assert f"Fix: ortak setup {harness.name}" in checkout.run(f"ortak {command}")
    alice.do(harness.shell("nl -ba a.txt | sed -n 25,35p"))
    alice.do(harness.shell("sed -i /BOB/d a.txt"))
    alice.finish()
    assert checkout.authors("a.txt") == ["bob", "alice", "alice"]


def test_a_refused_model_hears_once_and_recovers(checkout, any_version):
    harness = any_version
    checkout.run("ortak mount && ortak intent 'Fix the port'", "carol")
    alice = harness.run("alice", prompt="A private wish")
    assert "you are alice" in alice.hear() and "carol (Fix the port)" in alice.hear()
    assert "no hooks" not in checkout.run("ortak status")
    alice.do(harness.read("a.txt"))
    bob_edits(checkout)

    alice.do(harness.edit("a.txt", "line 5", "ALICE"))
    stale = [harness.shell(f"cat b.txt {hidden} > a.txt") for hidden in ("", "2> /dev/null")]
    for call in [*stale, harness.write("a.txt", text(l5="STALE"))] * 2:
        told = alice.do(call)
        assert told.count(REFUSAL) == (harness.printed_reports if call is stale[0] else 1) and "+BOB" in told, told
    assert REFUSAL not in alice.do(harness.read("a.txt"))
    assert REFUSAL not in alice.do(harness.write("a.txt", text(l5="ALICE", l30="SEEN")))
    assert checkout.read("a.txt") == text(l5="ALICE", l30="SEEN")
    assert checkout.ask("log")[1]["note"].strip('"').startswith("A private wish")

    checkout.run("echo 'exit 1' > test.sh", "carol")
    assert alice.do(harness.shell("sh test.sh")).count("test.sh (carol)") == 1

    checkout.run("ortak tell alice 'The schema moved'", "carol")
    assert alice.do(harness.shell("true")).count("The schema moved") == 1
    alice.finish()
    assert checkout.state("alice") == "ended"
    checkout.run("ortak publish alice --stack")
    assert "private" not in checkout.run("git log --all")


def test_an_edit_tool_hears_of_a_region_and_each_prompt_can_be_rewound(checkout, harness):
    alice = harness.run("alice")
    alice.do(harness.edit("a.txt", "line 5", "ALICE"))
    checkout.run("sed -i 30s/.*/BOB/ a.txt", "bob")
    alice.do(harness.read("a.txt"))
    told = alice.do(harness.edit("a.txt", "BOB", "MINE"))
    assert told.count(REFUSAL) == 1 and "bob, edited" in told, told
    checkout.run("ortak release --all", "bob")
    assert REFUSAL not in alice.do(harness.edit("a.txt", "BOB", "MINE"))
    assert checkout.read("a.txt") == text(l5="ALICE", l30="MINE")
    alice.finish()
    checkout.run("ortak rewind --session alice --prompt")
    assert checkout.read("a.txt") == text(l30="BOB")


def test_only_what_reached_the_model_is_seen(checkout, any_version):
    harness = any_version
    (checkout.root / "long.txt").write_text("".join(f"row {number} {'x' * 60}\n" for number in range(20000)))
    checkout.run("git add . && git commit -qm long")
    alice = harness.run("alice")
    alice.hear()
    edits = "2s/.*/NEAR/; 10s/.*/FOUND/; 20s/.*/QUOTED/; 30s/.*/BOB/"
    checkout.run(f"ortak run bob -- sh -c \"sed -i '{edits}' a.txt; sed -i '10000s/.*/MIDDLE/' long.txt\"")
    alice.do(harness.read_start("a.txt", 3))
    alice.do(harness.shell("rg FOUND .; cat a.txt | wc -l"))
    assert "MIDDLE" not in alice.do(harness.shell("cat long.txt"))
    alice.do(harness.edit("a.txt", "QUOTED", "ALICE"))
    told = alice.do(harness.shell("sed -i '/NEAR/d; /FOUND/d' a.txt; sed -i /BOB/d a.txt; sed -i /MIDDLE/d long.txt"))
    assert told.count(REFUSAL) == 2 * harness.printed_reports, told
    assert checkout.read("a.txt") == text(l2="", l10="", l20="ALICE", l30="BOB").replace("\n\n", "\n")
    alice.finish()


def test_setup_alone_gives_an_unnamed_harness_a_session(checkout, harness):
    checkout.run("ortak mount; ortak setup")
    agent = harness.start("agent", options="--dangerously-bypass-hook-trust" if harness.name == "codex" else "")
    agent.do(harness.write("new.txt", "one\n"))
    agent.do(harness.shell("echo two >> new.txt", why="Count on"))
    [session] = checkout.ask("sessions")
    assert session["name"].startswith(harness.name) and session["hooks"] == "heard"
    assert checkout.authors("new.txt") == [session["name"]] * 2
    if harness.describes:
        assert checkout.ask("log")[-1]["note"] == "Count on"
    os.killpg(agent.job.pid, signal.SIGKILL)
    eventually("its session ends", lambda: checkout.state(session["name"]) == "ended")


def test_the_harness_outlives_the_mount(checkout, harness):
    alice = harness.run("alice")
    alice.hear()
    checkout.run(f"cd /; ortak unmount --no-publish {checkout.root}")
    assert "forty-two" in alice.do(harness.shell("echo forty-$(echo two)"))
    alice.finish()
    assert alice.job.returncode == 0


def test_codex_hears_which_files_of_a_patch_were_written(checkout, direct_codex):
    codex = direct_codex
    alice = codex.run("alice")
    alice.do(codex.read("b.txt"))
    bob_edits(checkout, path="b.txt")
    parts = codex.add("z.txt", "z\n"), codex.add("b.txt", text()), codex.update("a.txt", "line 5", "ALICE")
    assert "Written before it: z.txt. Not written: b.txt, a.txt." in alice.do(codex.patch(*parts))
    assert [checkout.read(name) for name in ("z.txt", "b.txt", "a.txt")] == ["z\n", text(l30="BOB"), text()]
    alice.finish()


@pytest.mark.parametrize("options", ["-c approval_policy=never", "--dangerously-bypass-approvals-and-sandbox"])
def test_codex_hears_of_a_refusal_though_it_never_asks_for_approval(checkout, direct_codex, options):
    codex = direct_codex
    alice = codex.run("alice", options=options)
    alice.do(codex.read("a.txt"))
    bob_edits(checkout)
    told = alice.do(codex.patch(codex.add("z.txt", "z\n"), codex.add("a.txt", text(l5="MINE"))))
    assert told.count(REFUSAL) == 1 and "+BOB" in told and "No part of the patch" in told, told
    assert "Success" in alice.do(codex.edit("a.txt", "line 5", "ALICE"))
    # Only Codex's own looser matching finds this line, so the mount refuses it, and the turn can't end unheard.
    alice.do(codex.edit("a.txt", "  BOB", "MINE"))
    assert "+BOB" in alice.do()
    alice.finish()
    assert checkout.read("a.txt") == text(l5="ALICE", l30="BOB")
    assert not (checkout.root / "z.txt").exists()


def test_commands_work_in_codexs_sandbox_or_say_how(checkout, codex):
    alice = codex.run("alice")
    alice.do(codex.edit("a.txt", "line 5", "ALICE"))
    commands = "status", "sessions", "intent Work", "log", "diff", "blame a.txt", "why a.txt", "catchup", "impact"
    commands += "tell human hi", "inbox", "report a.txt:5:bad", "resolved", "undo", "restore a.txt@1", "release --all"
    script = " && ".join(f"ortak {command}" for command in commands)
    assert "exited with code 0" in (told := alice.do(codex.shell(script))), told
    for command in ("publish -m Done", "sync main", "unmount"):
        assert f'"require_escalated"): ortak {command}' in alice.do(codex.shell(f"ortak {command}"))
    assert "to run: ortak publish alice" in alice.do(codex.shell("ortak publish"))
    assert checkout.ask("status")["mounted"] and checkout.branches() == []
    alice.finish()


@pytest.mark.parametrize(("name", "clear"), [("claude", "/clear"), ("codex", "/clear"), ("opencode", "/new")])
def test_in_a_terminal_the_model_is_briefed_again_and_keeps_its_name(checkout, request, name, clear):
    harness = request.getfixturevalue(name)
    prompt = "--prompt" if harness.name == "opencode" else ""
    alice = harness.in_terminal("alice", f"ortak run alice -- {harness.name} {prompt} 'Work <<alice>>'")
    for number, command in enumerate(("/compact", clear)):
        alice.do(harness.write(f"{number}.txt", "x\n"))
        alice.send()
        eventually("alice is idle", lambda: checkout.state("alice") == "idle")
        checkout.type_line("alice", command)
        time.sleep(3)
        checkout.type_line("alice", "Go on <<alice>>")
        assert "you are alice" in alice.hear()
    alice.do(harness.shell("echo x > 2.txt"))
    assert [landing["session"] for landing in checkout.ask("log")] == ["alice"] * 3


@pytest.mark.parametrize(
    ("name", "option", "clear"),
    [("copilot", "--allow-all -i", "/clear"), ("gemini", "--yolo -i", "/clear"), ("pi", "", "/new")],
)
def test_in_a_terminal_a_cleared_model_is_briefed_again(checkout, request, name, option, clear):
    harness = request.getfixturevalue(name)
    alice = harness.in_terminal("alice", f"ortak run alice -- {name} {option} 'Work <<alice>>'")
    alice.do(harness.write("0.txt", "x\n"))
    alice.send()
    eventually("alice is idle", lambda: checkout.state("alice") == "idle")
    checkout.type_line("alice", clear)
    time.sleep(3)
    checkout.type_line("alice", "Go on <<alice>>")
    assert "you are alice" in alice.hear()
    alice.do(harness.shell("echo x > 1.txt"))
    assert [landing["session"] for landing in checkout.ask("log")] == ["alice"] * 2


def test_a_harness_and_a_dev_server_work_on_through_kills_and_a_restart(checkout, harness):
    server = """
        const log = fs.openSync("server.log", "a");
        fs.watch(".", (_, name) => name === "a.txt" && fs.writeSync(log, fs.readFileSync("a.txt")));
        fs.writeSync(log, "ready\\n");"""
    alice = harness.run("alice")
    alice.hear()
    serving = checkout.start(f"exec node -e '{server}'", "server")
    eventually("the server is ready", (checkout.root / "server.log").exists)
    kill = f"kill -9 $(ortak status --json | {JSON_PID})"
    line = "line 5"
    for number, interruption in enumerate([kill, "ortak restart", kill]):
        alice.do(harness.read("a.txt"))
        background = checkout.start(f"sleep 0.0{number}; {interruption}")
        assert REFUSAL not in alice.do(harness.edit("a.txt", line, line := f"EDIT{number}"))
        assert background.wait() == 0
        eventually("the server has seen the edit", lambda line=line: line in checkout.read("server.log"))
    alice.finish()
    assert serving.poll() is None
    assert checkout.authors("a.txt") == ["alice"] * 3
    assert checkout.read("a.txt") == text(l5="EDIT2")
