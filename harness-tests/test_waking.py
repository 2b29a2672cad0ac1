"""An idle agent is woken with no key pressed, and hears why."""

import pytest
from checkout import eventually, text

COMMANDS = {
    "claude": "claude 'Work <<alice>>'",
    "codex": "codex 'Work <<alice>>'",
    "copilot": "copilot --experimental --allow-all -i 'Work <<alice>>'",
    "opencode": "opencode --prompt 'Work <<alice>>'",
    "opencode1": "opencode --prompt 'Work <<alice>>'",
    "pi": "pi 'Work <<alice>>'",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_comment_wakes_an_idle_agent_which_makes_the_change(checkout, request, name):
    harness = request.getfixturevalue(name)
    checkout.run("ortak mount")
    alice = harness.in_terminal("alice", f"ortak run alice -- {COMMANDS[name]}")
    alice.do(harness.shell("sed -i 5s/.*/ALICE/ a.txt"))
    alice.send()
    eventually("alice is idle", lambda: checkout.state("alice") == "idle")

    checkout.run("ortak comment a.txt:5 'please whisper'")
    assert "please whisper" in alice.hear()
    assert checkout.state("alice") == "active"
    alice.do(harness.shell("sed -i s/ALICE/alice/ a.txt"))
    alice.send()
    assert checkout.read("a.txt") == text(l5="alice")
    assert checkout.authors("a.txt") == ["alice", "alice"]

    eventually("alice is idle again", lambda: checkout.state("alice") == "idle")
    checkout.run("tmux kill-server")
    eventually("no waker is left", lambda: "--wait" not in checkout.run("ps -eo args"))


def test_claude_codes_print_mode_exits_though_a_terminals_shell_started_it(checkout, claude):
    checkout.environment["CLAUDE_CODE_ENTRYPOINT"] = "cli"
    claude.run("alice").finish()
