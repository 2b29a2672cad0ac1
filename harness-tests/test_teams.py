"""Claude Code's agent teams, whose teammates run in their lead's process or in panes."""

import pytest
from checkout import eventually, text
from model import Call

REFUSAL = "ortak: refused"


def hire(name, kind):
    task = {"description": "Help", "prompt": f"Help out <<{name}>>", "subagent_type": kind}
    return Call("Agent", task | {"name": name})


@pytest.mark.parametrize("mode", ["in-process", "tmux"])
def test_each_teammate_is_a_session_of_its_own(checkout, model, claude, mode):
    checkout.environment["CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS"] = "1"
    checkout.run("ortak mount")
    lead = claude.in_terminal("lead", f"ortak run lead -- claude --teammate-mode {mode} 'Work <<lead>>'")
    lead.do(hire("anna", "general-purpose"), hire("ben", "claude"))
    anna, ben = model.conversation("anna"), model.conversation("ben")
    assert "you are anna" in anna.hear()
    assert "you are ben" in ben.hear()

    for teammate in (anna, ben):
        teammate.do(claude.read("a.txt"))
    anna.do(claude.edit("a.txt", "line 5", "ANNA"))
    ben.do(claude.shell("sed -i 30s/.*/BEN/ a.txt"))
    told = ben.do(claude.shell("cat b.txt > a.txt"))
    assert told.count(REFUSAL) == 1 and "+ANNA" in told, told
    for other in (ben, lead):
        other.do(claude.read("a.txt"))
        assert "anna, edited" in other.do(claude.edit("a.txt", "ANNA", "TAKEN"))
    assert checkout.authors("a.txt") == ["anna", "ben"]

    if mode == "tmux":
        ben.do(
            claude.shell("(setsid sh -c 'until [ -e ../go ]; do sleep 0.1; done; echo x > late.txt' &> /dev/null &)")
        )
        checkout.run("touch ../go")
        eventually("the detached job has written", lambda: "late.txt" in checkout.run("ortak log"))
        assert checkout.authors("late.txt") == ["ben"]

    ben.send(claude.delegate("helper"))
    helper = model.conversation("helper")
    assert "ships on ben's branch" in helper.hear()
    helper.do(claude.shell("echo x > helped.txt"))
    helper.send()
    assert checkout.authors("helped.txt") == ["ben.1"]

    anna.send()
    eventually("anna is idle", lambda: checkout.state("anna") == "idle")
    checkout.run("ortak tell anna 'please whisper'")
    if mode == "in-process":
        # No prompt reaches a teammate there but its lead's.
        while "Your teammate anna" not in lead.hear():
            lead.send()
        lead.do(Call("SendMessage", {"to": "anna", "summary": "News", "message": "Run ortak inbox"}))
        assert "please whisper" in anna.do(claude.shell("ortak inbox"))
    else:
        assert "please whisper" in anna.hear()
    anna.do(claude.edit("a.txt", "ANNA", "anna"))

    parents = {session["name"]: session["parent"] for session in checkout.ask("sessions")}
    assert (parents["anna"], parents["ben"]) == ("lead", "lead")
    checkout.run("ortak publish anna; ortak publish ben")
    assert checkout.run("git show task/anna:a.txt") == text(l5="anna")
    assert checkout.run("git show task/ben:a.txt task/ben:helped.txt") == text(l30="BEN") + "x\n"
