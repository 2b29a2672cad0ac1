"""Several agents at once: in three harnesses, as subagents, and behind one shared process."""

from checkout import eventually, text

REFUSAL = "ortak: refused"


def test_three_harnesses_in_one_checkout_end_in_three_branches(checkout, claude, codex, opencode):
    checkout.run("ortak mount")
    team = {"alice": (claude, 5), "bob": (codex, 20), "carol": (opencode, 35)}
    agents = {name: harness.run(name) for name, (harness, _) in team.items()}
    for name, (harness, _) in team.items():
        agents[name].do(harness.read("a.txt"))
    for name, (harness, line) in team.items():
        agents[name].do(harness.edit("a.txt", f"line {line}", name.upper()))
    for name, (harness, _) in team.items():
        agents[name].send(harness.shell(f"echo {name} > {name}.txt; ortak intent 'The work of {name}'"))
    for name, (harness, line) in team.items():
        assert REFUSAL in agents[name].do(harness.write("a.txt", text(**{f"l{line}": name.upper()})))
    agents["bob"].do(codex.read("a.txt"))
    assert "alice, edited" in agents["bob"].do(codex.edit("a.txt", "ALICE", "TAKEN"))
    assert "bob was refused" in agents["alice"].do(claude.shell("true"))
    for agent in agents.values():
        agent.finish()

    assert checkout.read("a.txt") == text(l5="ALICE", l20="BOB", l35="CAROL")
    checkout.run("ortak unmount")
    assert checkout.branches() == [f"task/{name}" for name in team]
    for name, (_, line) in team.items():
        assert checkout.run(f"git show task/{name}:a.txt") == text(**{f"l{line}": name.upper()})
        assert checkout.run(f"git diff --name-only main task/{name}").split() == ["a.txt", f"{name}.txt"]
        assert checkout.run(f"git log -1 --format=%s task/{name}") == f"The work of {name}\n"


def collide(checkout, harness, first, second):
    """Neither can write over the other unseen, by its edit tool or its shell. Returns their names."""
    for agent in (first, second):
        agent.do(harness.read("a.txt"))
    first.do(harness.edit("a.txt", "line 5", "FIRST"))
    second.do(harness.edit("a.txt", "line 30", "SECOND"))
    stale = (
        (harness.write("a.txt", text(l30="STALE")), 1),
        (harness.shell("cat b.txt > a.txt"), harness.printed_reports),
    )
    for call, reports in stale:
        told = second.do(call)
        assert told.count(REFUSAL) == reports and "+FIRST" in told, told
    assert REFUSAL not in first.do(harness.shell("true"))
    assert checkout.read("a.txt") == text(l5="FIRST", l30="SECOND")

    # At the same moment: two shells, two new files, and two edits of one file.
    for make in (
        lambda file, _: harness.shell(f"sleep 1; echo x > {file}.sh.txt"),
        lambda file, _: harness.write(f"{file}.txt", "x\n"),
        lambda file, line: harness.edit("a.txt", f"line {line}", file),
    ):
        calls = {first: make("first", 10), second: make("second", 20)}
        for agent, call in calls.items():
            agent.send(call)
        # In two processes, one edit may land between the other's read and its save.
        for agent in [agent for agent in calls if REFUSAL in agent.hear()]:
            agent.do(calls[agent])
    names = checkout.authors("a.txt")[:2]
    assert names[0] != names[1]
    for name, file in zip(names, ("first", "second"), strict=True):
        assert checkout.authors(f"{file}.sh.txt") == checkout.authors(f"{file}.txt") == [name]
    owners = {row["line"]: row["session"] for row in checkout.ask("blame a.txt")}
    assert [owners[10], owners[20]] == names
    return names


def test_two_subagents_collide_and_ship_on_their_parents_branch(checkout, delegating):
    harness = delegating
    alice = harness.run("alice")
    alice.send(harness.delegate("first"), harness.delegate("second"))
    first, second = (harness.follow(tag, alice.job) for tag in ("first", "second"))
    assert "ships on alice's branch" in first.hear()
    assert sorted(collide(checkout, harness, first, second)) == ["alice.1", "alice.2"]
    first.send()
    second.send()
    eventually("both have ended", lambda: checkout.state("alice.1") == checkout.state("alice.2") == "ended")
    assert checkout.start("sed -i s/line.6/X/ a.txt", "bob").wait() != 0
    alice.finish()

    checkout.run("ortak unmount")
    assert checkout.branches() == ["task/alice"]
    assert checkout.run("git show task/alice:a.txt") == text(l5="FIRST", l10="first", l20="second", l30="SECOND")


def test_what_a_subagent_was_shown_is_its_own_sight(checkout, delegating):
    harness = delegating
    alice = harness.run("alice")
    alice.send(harness.delegate("first"), harness.delegate("second"))
    first, second = (harness.follow(tag, alice.job) for tag in ("first", "second"))
    first.hear()
    checkout.run("ortak run bob -- sed -i 30s/.*/BOB/ a.txt")
    first.do(harness.shell("grep -n BOB a.txt"))
    assert REFUSAL in second.do(harness.shell("sed -i /BOB/d a.txt"))
    assert REFUSAL not in first.do(harness.shell("sed -i /BOB/d a.txt"))
    assert "BOB" not in checkout.read("a.txt")


def test_two_agents_behind_opencode_1s_server(checkout, opencode1):
    opencode = opencode1
    checkout.run("ortak mount; ortak setup opencode")
    server = checkout.start("exec opencode serve --port 4096", "alice")
    eventually("the server listens", lambda: "listening" in server.said())
    agents = []
    for name in ("alice", "bob"):
        agents.append(opencode.start(name, session=name, options="--attach http://127.0.0.1:4096"))
        assert f"you are {name}" in agents[-1].hear()
    assert collide(checkout, opencode, *agents) == ["alice", "bob"]
    agents[1].finish()
    assert (checkout.state("alice"), checkout.state("bob")) == ("active", "ended")


def test_three_terminals_with_opencode_2_are_three_sessions(checkout, opencode):
    """The first two share its background service."""
    checkout.run("ortak mount; ortak setup opencode")
    agents = {}
    for name, before in (("alice", ""), ("bob", ""), ("carol", "ortak run carol --")):
        agents[name] = opencode.start(name, session=name, before=before)
        assert f"you are {name}" in agents[name].hear()
    assert collide(checkout, opencode, agents["alice"], agents["bob"]) == ["alice", "bob"]
    agents["carol"].do(opencode.write("carol.txt", "x\n"))
    assert checkout.authors("carol.txt") == ["carol"]
    agents["bob"].finish()
    assert (checkout.state("alice"), checkout.state("bob")) == ("active", "ended")


def test_two_agents_behind_codexs_daemon(checkout, codex):
    assert "until you trust them" in checkout.run("ortak mount; ortak setup codex")
    alice = codex.in_terminal("alice", "ORTAK_SESSION=alice codex 'Work <<alice>>'")
    checkout.await_screen("alice", "Trust all")
    checkout.run("sleep 1; tmux send-keys -t alice Down Enter")
    assert "you are alice" in alice.hear()
    assert "trust" not in checkout.run("ortak setup codex")
    bob = codex.in_terminal("bob", "ORTAK_SESSION=bob codex 'Work <<bob>>'")
    assert "you are bob" in bob.hear()
    assert checkout.run("ps -eo args").count("--managed-daemon") == 1
    assert collide(checkout, codex, alice, bob) == ["alice", "bob"]

    bob.send()
    eventually("bob is idle", lambda: checkout.state("bob") == "idle")
    checkout.run("tmux send-keys -t alice Escape")
    eventually("alice is idle", lambda: checkout.state("alice") == "idle")
    checkout.run("tmux kill-session -t bob")
    eventually("bob has ended", lambda: checkout.state("bob") == "ended")


def test_without_hooks_codexs_daemon_never_names_the_wrong_agent(checkout, codex):
    checkout.run("ortak mount")
    alice = codex.in_terminal("alice", "ORTAK_SESSION=alice codex 'Work <<alice>>'")
    alice.do(codex.write("alone.txt", "x\n"))
    bob = codex.in_terminal("bob", "ORTAK_SESSION=bob codex 'Work <<bob>>'")
    bob.do(codex.shell("sleep 1"))
    bob.do(codex.write("together.txt", "x\n"))
    carol = codex.in_terminal("carol", "ortak run carol -- codex 'Work <<carol>>'")
    assert "you are carol" in carol.hear()
    carol.do(codex.write("apart.txt", "x\n"))
    alone, together, apart = (landing["session"] for landing in checkout.ask("log"))
    assert (alone, together[:6], apart) == ("alice", "codex-", "carol")


def test_agents_in_claude_codes_background_service(checkout, model, claude):
    checkout.run("ortak mount; ortak setup claude")
    agents = {name: model.conversation(name) for name in ("alice", "bob", "carol")}
    for name, launcher in (("alice", ""), ("bob", ""), ("carol", "ortak run carol --")):
        checkout.run(f"{launcher} claude --bg 'Work <<{name}>>'", name)
        agents[name].hear()
    first, second = collide(checkout, claude, agents["alice"], agents["bob"])
    assert (first, second[:7]) == ("alice", "claude-")
    agents["carol"].do(claude.write("carol.txt", "x\n"))
    assert checkout.authors("carol.txt") == ["carol"]


def test_a_claude_subagents_shell_is_its_own_whatever_the_command(checkout, claude):
    alice = claude.run("alice")
    alice.send(claude.delegate("helper"))
    helper = claude.follow("helper", alice.job)
    for command in (
        "seq 3 | tee 1.txt",
        "cat > 2.txt <<'END'\nit's \"$1\" \\ !\nEND",
        "cd . && (echo ü >3.txt) # done",
    ):
        helper.do(claude.shell(command))
    later = claude.shell("sleep 2; echo x > 4.txt")
    later.arguments["run_in_background"] = True
    helper.do(later)
    eventually("all four have landed", lambda: len(checkout.ask("log")) == 4)
    assert {landing["session"] for landing in checkout.ask("log")} == {"alice.1"}
