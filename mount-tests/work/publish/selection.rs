//! Which lines a branch takes besides its session's own, and which of those it leaves.

use crate::fixture::*;

#[test]
fn a_borrowed_definition_takes_the_place_of_a_need() {
    let c = Checkout::new();
    c.commit("m.py", format!("from os import sep\n{0}pass\n{0}", "# filler\n".repeat(9)));
    c.mount();
    c.ok(ALICE, r"sed -i -e '1s/$/, curdir/' -e 's/^pass/def two():\n    return 2\nALICE = 1/' m.py");
    let said = c.run(BOB, "cat m.py; echo 'print(curdir * two(), sep)' >> m.py; ortak publish").exits(3).said();
    assert_mentions(&said, &["alice's two in m.py"]);
    for wrong in ["m.py:5", "m.py:99", "m.py:3-2", "m.py", "gone:1", "m.py:1 --session alice"] {
        c.refused(BOB, format!("ortak borrow {wrong}"));
    }
    let done = c.run(BOB, "ortak borrow m.py:11-12; ortak try -- python3 m.py; ortak publish --try 'python3 m.py'");
    assert_omits(&done.exits(0).stderr, &["warning"]);
    assert_omits(&c.on_branch("task/bob", "m.py").to_string(), &["ALICE"]);
    assert_mentions(&c.ok(BOB, "ortak publish"), &["Nothing new"]);
    c.ok(ALICE, "ortak publish --try 'grep -q curdir m.py'");
    c.ok(HUMAN, "ortak sync task/alice; ortak publish bob; git show task/bob:m.py | cmp - m.py");
}

#[test]
fn a_lockfile_is_made_again_from_one_branch() {
    let c = Checkout::new();
    c.commit("src/uv.lock", "c.txt\n");
    c.mount();
    let lock = "ls src | grep -v lock > ../list; cp ../list src/uv.lock";
    for session in [ALICE, BOB] {
        c.ok(session, format!("echo x > src/{session}; cat src/uv.lock; {lock}"));
    }
    assert_mentions(&c.ok(ALICE, "ortak publish --dry-run"), &["ortak publish alice --run 'cd src && uv lock'"]);
    c.refused(ALICE, "ortak publish --run false");
    assert_eq!(c.branches(), ["main"]);
    assert_omits(
        &c.ok(ALICE, format!("ortak publish --run '{lock}' --try 'grep -q alice src/uv.lock'")),
        &["Left out"],
    );
    c.ok(ALICE, "echo more >> a.txt; ortak publish");
    c.ok(BOB, format!("ortak publish; ortak publish --run '{lock}'"));
    assert_eq!(
        [c.on_branch("task/alice", "src/uv.lock"), c.on_branch("task/bob", "src/uv.lock")],
        ["alice\nc.txt\n", "bob\nc.txt\n"]
    );
    assert_eq!(c.read("src/uv.lock"), "alice\nbob\nc.txt\n");
}

fn a_watchers_output_ships_with_its_only_cause((bobs, changed): (&str, &[&str])) {
    let c = Checkout::new();
    c.commit("table", "# @generated\n");
    c.mount();
    let watcher =
        c.paused(CAROL, "sleep 2; pause; cat table src/c.txt > /dev/null; { echo '# @generated'; ls src; } > table");
    c.ok(ALICE, "echo x > src/cart");
    c.ok(BOB, bobs);
    watcher.finish().exits(0);
    c.unmount_and_publish();
    assert_eq!(
        (c.changed_on("task/alice"), c.branches().len()),
        (changed.iter().map(|it| it.to_string()).collect(), 3)
    );
    assert_eq!(c.changed_on("task/bob").len(), 1);
}

cases!(a_watchers_output_ships_with_its_only_cause {
    beside_other_work: ("echo x >> b.txt", &["src/cart", "table"]),
    with_two_causes: ("echo x >> src/c.txt", &["src/cart"]),
});

#[test]
fn one_task_is_chosen_by_its_intent_or_its_files() {
    let c = Checkout::mounted();
    c.ok(BOB, "ortak intent 'Fix the Port'; sed -i '5c PORT' a.txt; ortak intent next; sed -i '30c NEXT' a.txt b.txt src/c.txt");
    assert_mentions(&c.refused(BOB, "ortak publish --intent cart"), &["cart"]);
    assert_mentions(&c.ok(BOB, "ortak publish --intent 'port fix'"), &[": Fix the Port\n"]);
    assert_mentions(&c.run(BOB, "ortak publish --only nope").stderr, &["no unpublished work of bob's at nope"]);
    c.ok(BOB, "ortak publish --branch second --only src --only a.txt");
    assert_eq!(
        [c.on_branch("task/bob", "a.txt"), c.on_branch("second", "a.txt")],
        [text(&[(5, "PORT")]), text(&[(30, "NEXT")])]
    );
    assert_eq!([c.changed_on("task/bob"), c.changed_on("second")], [vec!["a.txt"], vec!["a.txt", "src/c.txt"]]);
}

fn both_branches_merge_whatever_stands_next_to_a_borrowed_line((before, after): (&str, &str)) {
    let c = Checkout::new().shared(STALE_ONLY);
    c.ok(ALICE, format!("sed -i '5a LENT\\nKEPT' a.txt; {before}"));
    c.ok(
        BOB,
        format!(
            "echo bob >> b.txt; {before}; cat a.txt; sed -i '5c BOB' a.txt; ortak borrow a.txt:6; ortak publish --push"
        ),
    );
    c.ok(ALICE, format!("{after}; ortak publish --push"));
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(5, "BOB\nLENT")]));
    assert_omits(&c.on_branch("task/alice", "a.txt").to_string(), &["BOB"]);
    c.colleague(
        "git merge -q origin/task/alice; git merge -qm bob origin/task/bob; diff -r -x .git -x .ortak . ../repo",
    );
}

cases!(both_branches_merge_whatever_stands_next_to_a_borrowed_line {
    first_publish: (":", ":"),
    published_before: ("ortak publish", ":"),
    and_with_more: ("ortak publish", "echo more >> src/c.txt"),
});

#[test]
fn a_line_that_a_formatter_moved_is_not_for_borrowing_and_a_loan_can_be_cancelled() {
    let c = Checkout::mounted();
    c.disguise("sed", "rustfmt");
    c.ok(ALICE, "echo alice >> a.txt; rustfmt -i '1{h;d};2G' a.txt");
    ["a.txt:1", "a.txt:2"].iter().for_each(|line| _ = c.refused(BOB, format!("ortak borrow {line}")));
    c.ok(BOB, "ortak borrow a.txt:41; ortak borrow a.txt:41 --cancel; echo bob >> b.txt; ortak publish");
    assert_eq!(c.changed_on("task/bob"), ["b.txt"]);
}
