//! An edit within another task's new lines is no need. It joins whichever of the two branches is merged second.

use crate::fixture::*;

const DAVE: &str = "dave";
const NEW: &str = "fn one() {\n    check(1);\n}\n\nfn two() {\n    check(1);\n}\n";

/// One save of carol's has changed a committed line of `a.txt` and a line of dave's there, and another his new file.
fn touched_up() -> Checkout {
    let c = Checkout::new().shared(STALE_ONLY);
    c.ok(DAVE, format!("printf %s {} | tee new.rs >> a.txt; ortak publish --push", quote(NEW)));
    let said =
        c.ok(CAROL, "cat a.txt new.rs; sed -i 's/check/verify/; s/^row 5$/CAROL/' a.txt new.rs; ortak publish --push");
    assert_mentions(&said, &["new.rs (carol): rides on dave"]);
    assert_eq!(c.pull_request("task/carol"), ["a.txt"]);
    assert_eq!(c.on_branch("origin/task/carol", "a.txt"), text(&[(5, "CAROL")]));
    c
}

fn it_joins_the_branch_that_is_merged_second(order: [&str; 2]) {
    let c = touched_up();
    c.ok(HUMAN, "ortak sync --push");
    assert_eq!(c.on_branch("origin/task/dave", "new.rs"), NEW);
    let state = c.state();
    for who in order {
        c.squashes(&format!("task/{who}"));
        c.ok(HUMAN, "ortak sync --push; ortak restart");
        assert_eq!(c.state(), state);
    }
    assert_eq!(c.ok(HUMAN, "git status --porcelain"), "");
}

cases!(it_joins_the_branch_that_is_merged_second { its_own: [DAVE, CAROL], the_hosts: [CAROL, DAVE] });

#[test]
fn it_is_named_and_ships_alone_when_both_were_merged_without_it() {
    let c = touched_up();
    let state = c.state();
    c.squashes("task/dave");
    c.squashes("task/carol");
    assert_mentions(&c.run(HUMAN, "ortak sync --push").exits(0).stderr, &["new.rs", "ortak publish carol --push"]);
    assert_eq!(c.state(), state);
    c.ok(HUMAN, "ortak publish carol --push");
    c.squashes("task/carol");
    assert_eq!(c.ok(HUMAN, "ortak sync > /dev/null; git status --porcelain"), "");
}

#[test]
fn it_leaves_with_the_work_that_it_rides_on() {
    let c = touched_up();
    c.ok(HUMAN, "ortak drop dave; ortak sync --push; test ! -e new.rs");
    assert_eq!(c.read("a.txt"), text(&[(5, "CAROL")]));
    assert_mentions(&c.ok(CAROL, "ortak inbox"), &["a.txt", "new.rs", "dave"]);
    assert_omits(&c.ok(HUMAN, "ortak status"), &["new.rs"]);
    c.squashes("task/carol");
    assert_eq!(c.ok(HUMAN, "ortak sync > /dev/null; git status --porcelain"), "");
}

#[test]
fn it_ships_with_a_task_that_has_nothing_else_and_still_leaves_with_a_drop() {
    let c = Checkout::new().shared(STALE_ONLY);
    c.ok(DAVE, format!("printf %s {} > new.rs; ortak publish --push", quote(NEW)));
    assert_mentions(
        &c.ok(CAROL, "cat new.rs; sed -i s/check/verify/ new.rs; ortak publish --push"),
        &["stacked on task/dave"],
    );
    c.ok(CAROL, "echo carol >> b.txt; ortak publish --push");
    c.ok(HUMAN, "ortak drop dave; ortak sync --push");
    assert_eq!(c.pull_request("task/carol"), ["b.txt"]);
}

#[test]
fn it_ships_with_a_task_that_needs_the_other_anyway() {
    let c = touched_up();
    c.ok(DAVE, "sed -i '9c DAVE' b.txt; ortak publish --push");
    c.ok(CAROL, "cat b.txt; sed -i s/DAVE/CAROL/ b.txt; ortak publish --push");
    assert_eq!(c.on_branch("task/carol", "new.rs"), NEW.replace("check", "verify"));
}

#[test]
fn a_host_that_goes_on_from_it_takes_it() {
    let c = touched_up();
    c.ok(DAVE, "cat new.rs; sed -i '2s/1/2/' new.rs; ortak publish --push");
    assert_eq!(c.on_branch("task/dave", "new.rs"), NEW.replacen("check(1)", "verify(2)", 1));
}

#[test]
fn an_edit_that_would_close_a_circle_joins_the_upper_branch() {
    let c = Checkout::new().shared(STALE_ONLY);
    c.ok(ALICE, "sed -i '5c ALICE' a.txt; ortak publish");
    c.ok(BOB, "cat a.txt; sed -i 's/ALICE/A2/; 30c BOB' a.txt; ortak publish");
    c.ok(ALICE, "cat a.txt; sed -i s/BOB/B2/ a.txt; ortak publish; ortak sync --push");
    assert_eq!(c.on_branch("origin/task/alice", "a.txt"), text(&[(5, "ALICE")]));
    assert_eq!(c.on_branch("origin/task/bob", "a.txt"), text(&[(5, "A2"), (30, "B2")]));
}

#[test]
fn a_drop_names_every_obstacle_at_once() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(DAVE, "sed -i '5c DAVE' a.txt b.txt; ortak publish");
    c.ok(ALICE, "cat a.txt; sed -i s/DAVE/ALICE/ a.txt; ortak publish");
    c.ok(BOB, "cat b.txt; sed -i s/DAVE/BOB/ b.txt");
    let said = c.refused(HUMAN, "git worktree add -q ../other task/dave; ortak drop dave");
    assert_mentions(&said, &["alice at a.txt:5", "bob at b.txt:5", "checked out"]);
}

#[test]
fn a_committed_line_that_moves_into_anothers_new_function_is_no_rider() {
    let c = Checkout::new();
    c.commit("m.py", "def main():\n    open_all(1)\n    run()\n\n\ndef stop():\n    pass\n");
    c.mount_with(STALE_ONLY);
    c.ok(DAVE, "printf '\\n\\ndef start():\\n    first()\\n    last()\\n' >> m.py; ortak publish");
    c.ok(CAROL, "cat m.py; sed -i -e '/open_all/d' -e '/first()/a \\    open_all(1)' m.py; ortak publish");
    assert_eq!(c.on_branch("task/carol", "m.py"), c.read("m.py"));
}
