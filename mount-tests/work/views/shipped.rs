//! A view holds what `publish` would ship, and `bisect` starts from today's `HEAD`.

use crate::fixture::*;

#[test]
fn it_has_the_branch_that_the_task_is_built_on() {
    let c = Checkout::mounted();
    c.ok(CAROL, "echo carol >> b.txt; ortak publish; echo unpublished >> b.txt");
    c.ok(ALICE, "sed -i 5cALICE a.txt; ortak publish --base task/carol; sed -i 6cLATER a.txt");
    let shown = c.ok(ALICE, "ortak try -- cat a.txt b.txt");
    assert_eq!(shown, text(&[(5, "ALICE"), (6, "LATER")]) + &text(&[]) + "carol\n");
}

#[test]
fn it_has_a_base_that_is_older_than_head() {
    let c = Checkout::new();
    c.ok(HUMAN, "git branch release; sed -i 20cMAIN a.txt");
    c.commit("later.txt", "later\n");
    c.mount();
    c.ok(ALICE, "sed -i 5cALICE a.txt; ortak publish --base release; sed -i 6cLATER a.txt");
    let tried = c.run(ALICE, "ortak try -- sh -c 'test ! -e later.txt && cat a.txt'").exits(0);
    assert_eq!(tried.stdout, text(&[(5, "ALICE"), (6, "LATER")]));
    assert_mentions(&tried.stderr, &["built on release"]);
}

#[test]
fn it_has_the_parked_work_of_whoever_is_named() {
    let c = Checkout::mounted();
    c.ok(BOB, "sed -i 30cBOB a.txt; echo new > bobs; rm b.txt; ortak park");
    c.ok(ALICE, "cat a.txt; sed -i 29cALICE a.txt");
    let list = "sh -c 'echo *; cat a.txt'";
    let bobs = format!("a.txt bobs src\n{}", text(&[(30, "BOB")]));
    assert_eq!(c.ok(HUMAN, format!("ortak try --session bob -- {list}")), bobs);
    assert_eq!(c.ok(ALICE, "ortak try --with bob -- cat a.txt"), text(&[(29, "ALICE"), (30, "BOB")]));
    assert_eq!(c.ok(HUMAN, format!("ortak try -- {list}")), format!("a.txt b.txt src\n{}", text(&[(29, "ALICE")])));
}

#[test]
fn it_has_the_tasks_riders_and_what_they_lie_in() {
    let c = Checkout::mounted();
    c.ok(ALICE, r"printf 'def cut(s):\n    n = 3\n    return s[:n]\n' > m.py; ortak publish");
    c.ok(CAROL, "cat m.py; sed -i 's/n = 3/n = 4/' m.py; echo carol >> b.txt");
    for step in ["true", "ortak publish"] {
        let tried = c.run(CAROL, format!("{step} > /dev/null; ortak try -- grep 'n = 4' m.py")).exits(0);
        assert_mentions(&tried.stderr, &["alice's work too", "m.py"]);
    }
    c.ok(CAROL, "ortak try --session task/carol -- test ! -e m.py");
}

#[test]
fn it_leaves_out_anothers_work_in_a_submodule() {
    let c = Checkout::new();
    c.ok(
        HUMAN,
        "git clone -q . ../sub; git -c protocol.file.allow=always submodule -q add ../sub sub; git commit -qm sub",
    );
    c.mount();
    c.ok(BOB, "sed -i 30cBOB sub/a.txt; rm sub/b.txt; touch sub/bobs");
    c.ok(ALICE, "cat sub/a.txt; sed -i 5cALICE sub/a.txt; echo x > new");
    let shown = c.ok(ALICE, "ortak try -- sh -c 'cd sub; echo *; cat a.txt b.txt'");
    assert_eq!(shown, format!("a.txt b.txt src\n{}{}", text(&[(5, "ALICE")]), text(&[])));
    c.ok(ALICE, "ortak publish --try 'cmp a.txt sub/a.txt && test -e sub/b.txt'");
}

#[test]
fn bisect_finds_a_change_after_a_drop_and_a_sync() {
    let c = Checkout::new().shared("");
    c.ok(BOB, "echo old >> b.txt; ortak publish");
    c.ok(HUMAN, "ortak drop bob");
    c.colleague("echo feature >> a.txt; git commit -qam feature; git push -q");
    c.ok(HUMAN, "ortak sync");
    c.ok(BOB, "echo new >> b.txt");
    c.ok(ALICE, "cat a.txt; sed -i s/feature/broken/ a.txt");
    assert_mentions(&c.ok(HUMAN, "ortak bisect -- grep -q feature a.txt"), &["by alice"]);
}
