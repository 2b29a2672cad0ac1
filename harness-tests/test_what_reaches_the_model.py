"""Where a tool's result isn't what the model gets: in its scripts, and in a harness that alters text after the hook."""

import json

from checkout import text

REFUSAL = "ortak: refused"


def behind(checkout, harness, edits):
    """Starts alice, who then misses these edits of bob's."""
    alice = harness.run("alice")
    alice.do(harness.read("a.txt"))
    checkout.run(f"ortak run bob -- sed -i '{edits}' a.txt")
    return alice


def test_only_what_a_script_prints_is_seen_and_its_refusals_reach_the_model(checkout, scripting):
    harness = scripting
    alice = behind(checkout, harness, "10s/.*/PRINTED/; 20s/.*/IN JSON/; 30s/.*/BOB/")
    call = harness.command_in_script
    assert "BOB" not in alice.do(harness.script(f"text({call('cat a.txt')}.output.length)"))
    told = alice.do(harness.script(call("sed -i /BOB/d a.txt")))
    assert told.count(REFUSAL) == 1 and "+BOB" in told, told

    # The model has yet to get what the same script has printed.
    printing = f"text({call('sed -n 9,11p a.txt')}.output); text({call('sed -n 19,21p a.txt')})"
    assert REFUSAL in alice.do(harness.script(f"{printing}; {call('sed -i /PRINTED/d a.txt')}"))
    assert REFUSAL not in alice.do(harness.script(call("sed -i '/PRINTED/d; /JSON/d' a.txt")))
    assert checkout.read("a.txt") == text(l10="", l20="", l30="BOB").replace("\n\n", "\n")
    alice.finish()


def test_a_codex_script_cannot_hide_a_refused_patch_or_see_for_the_model(checkout, codex):
    alice = behind(checkout, codex, "30s/.*/a line of bobs/")
    line = f"const line = {codex.command_in_script('sed -n 30p a.txt')}.output.trim()"
    patch = json.dumps(codex.patch_text([codex.update("a.txt", "OLD", "MINE")]))

    def quietly(old):
        return codex.script(f"{line}; await tools.apply_patch({patch}.replace('OLD', {old})).catch(() => {{}})")

    told = alice.do(quietly("line"))
    assert told.count(REFUSAL) == 1 and "No part of the patch" in told, told
    # Only Codex's own looser matching finds this line, so the script gets the report, and the model at its next step.
    alice.do(quietly("'  ' + line"))
    assert REFUSAL in alice.do(codex.shell("true"))

    # The transcript has all of this, and the model only its ends.
    padding = "'padding\\n'.repeat(8000)"
    flood = f"text({padding} + {codex.command_in_script('cat a.txt')}.output + {padding})"
    assert "bobs" not in alice.do(codex.script(flood, max_output_tokens=100000))
    assert REFUSAL in alice.do(codex.shell("sed -i /bobs/d a.txt"))
    assert checkout.read("a.txt") == text(l30="a line of bobs")
    assert "count as seen" not in checkout.run("ortak doctor || true")
    alice.finish()


def test_a_pi_script_gets_only_the_file_while_a_message_waits(checkout, pi):
    alice = pi.run("alice")
    alice.hear()
    checkout.run("ortak tell alice 'The schema moved'", "bob")
    content = "(await tools.read({path: 'a.txt'})).replace('line 5\\n', 'ALICE\\n')"
    told = alice.do(pi.script(f"await tools.write({{path: 'a.txt', content: {content}}})"))
    assert told.count("The schema moved") == 1
    assert checkout.read("a.txt") == text(l5="ALICE")
    alice.finish()


def test_gemini_gets_code_as_it_is_and_has_not_seen_what_it_cut(checkout, gemini):
    file = checkout.home / ".gemini/settings.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"tools": {"truncateToolOutputThreshold": 250}}))
    alice = behind(checkout, gemini, "10s/.*/Vec<Bob> cut/; 38s/.*/near the end/")
    told = alice.do(gemini.shell("cat a.txt"))
    assert "near the end" in told and "Bob" not in told, told
    told = alice.do(gemini.shell("sed -i /near/d a.txt; sed -i /Bob/d a.txt 2> /dev/null; echo It ran"))
    assert "+Vec<Bob> cut" in told and "It ran" in told, told
    assert checkout.read("a.txt") == text(l10="Vec<Bob> cut", l38="").replace("\n\n", "\n")
    alice.finish()
