"""Each harness in a view that lasts."""

from checkout import text


def test_a_harness_works_apart_with_its_hooks(checkout, harness):
    checkout.run("ortak mount")
    checkout.run("sed -i 30cBOB a.txt", "bob")
    erin = harness.start("erin", before="ortak run erin --apart --")
    assert "you are erin, working apart" in erin.hear()
    assert "BOB" not in erin.do(harness.read("a.txt"))
    # In the checkout this line is in bob's region.
    assert "refused" not in erin.do(harness.edit("a.txt", "line 30", "ERIN"))
    checkout.run("ortak tell erin 'The schema moved'", "bob")
    told = erin.do(harness.shell("git status --short; ortak status"))
    assert "M a.txt" in told and "a.txt:30 (bob)" in told and "The schema moved" in told, told
    erin.finish()
    checkout.run("ortak publish erin")
    assert checkout.run("git diff --name-only main task/erin") == "a.txt\n"
    assert checkout.run("git show task/erin:a.txt") == text(l30="ERIN")
    assert checkout.read("a.txt") == text(l30="BOB")
