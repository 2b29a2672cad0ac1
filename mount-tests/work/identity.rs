//! A line stays the line that it was when `HEAD` moves, in code whose lines repeat.

use crate::fixture::*;

/// A file of look-alike functions. `a=7` is the function `a` with another value.
fn code(functions: &str) -> String {
    let mut text = "// top\n\n".to_owned();
    for function in functions.split_whitespace() {
        let (name, value) = function.split_once('=').unwrap_or((function, "1"));
        text +=
            &format!("#[test]\nfn {name}() {{\n    if skip() {{\n        return;\n    }}\n    check({value});\n}}\n\n");
    }
    text + "// end\n"
}

fn with_functions(functions: &str) -> Checkout {
    let c = Checkout::new();
    c.commit("m.rs", code(functions));
    c.shared("")
}

#[track_caller]
fn save(c: &Checkout, session: &str, path: &str, content: &str) {
    std::fs::write(c.top().join("next"), content).unwrap();
    c.ok(session, format!("cat {path}; cp ../next {path}"));
}

#[track_caller]
fn assert_publishes(c: &Checkout, session: &str, path: &str, content: &str) {
    c.ok(session, "ortak publish");
    assert_eq!(c.on_branch(&format!("task/{session}"), path), content);
}

fn each_function_keeps_its_own_lines(head_moves: &str) {
    let c = with_functions("a b d");
    save(&c, CAROL, "m.rs", &code("a carols b d"));
    save(&c, CAROL, "m.rs", &code("a=7 carols b d"));
    c.ok(CAROL, "ortak release --all");
    save(&c, ALICE, "m.rs", &code("a=7 carols d"));
    save(&c, BOB, "m.rs", &code("a=7 carols bobs d"));
    c.pushes_to("main", "sed -i 1s/top/TOP/ m.rs");
    c.ok(HUMAN, head_moves);
    for (session, functions) in [(CAROL, "a=7 carols b d"), (ALICE, "a d"), (BOB, "a bobs b d")] {
        assert_publishes(&c, session, "m.rs", &code(functions).replace("top", "TOP"));
    }
}

cases!(each_function_keeps_its_own_lines {
    in_a_sync: "ortak sync",
    in_a_commit_of_one_hunk: "sed -i 1s/top/TOP/ m.rs; git fetch -q; git diff HEAD origin/main | git apply --cached; git commit -qm top",
    in_a_reset: "git fetch -q; git reset -q origin/main; sed -i 1s/top/TOP/ m.rs",
    in_a_commit_that_is_taken_back: "ortak sync; git commit -qam all; git reset -q HEAD~",
});

#[test]
fn a_function_that_comes_with_an_edit_leaves_its_neighbour_its_brace() {
    let c = with_functions("a d");
    save(&c, ALICE, "m.rs", &code("a=7 alices d"));
    assert_eq!(c.owners("m.rs"), [8, 11, 12, 13, 14, 15, 16, 17, 18].map(|line| format!("{line} alice")));
}

#[test]
fn a_function_between_two_of_anothers_needs_neither() {
    let c = with_functions("a");
    save(&c, ALICE, "m.rs", &code("a first second"));
    save(&c, BOB, "m.rs", &code("a first bobs second"));
    assert_publishes(&c, BOB, "m.rs", &code("a bobs"));
    assert_publishes(&c, ALICE, "m.rs", &code("a first second"));
}

fn a_part_of_anothers_new_block_needs_it((alices, both): (&str, &str)) {
    let c = Checkout::new();
    c.commit("m.py", "import os\n");
    c.mount_with(STALE_ONLY);
    save(&c, ALICE, "m.py", &format!("import os\n{alices}"));
    save(&c, BOB, "m.py", &format!("import os\n{both}"));
    assert_mentions(&c.run(BOB, "ortak publish").exits(3).said(), &["m.py", "alice"]);
}

cases!(a_part_of_anothers_new_block_needs_it {
    its_last_statement: ("def f():\n    one()\n", "def f():\n    one()\n    bob()\n"),
    its_decorator: ("def f():\n    one()\n", "@bob\ndef f():\n    one()\n"),
    a_line_of_its_string: ("X = '''\none\ntwo\n'''\n", "X = '''\none\nbob\ntwo\n'''\n"),
});

fn new_lines_stand_in_their_place_among_deleted_ones([committed, alices, both, bobs]: [&str; 4]) {
    let c = Checkout::new();
    c.commit("m.py", committed);
    c.mount_with(STALE_ONLY);
    save(&c, ALICE, "m.py", alices);
    save(&c, BOB, "m.py", both);
    assert_publishes(&c, BOB, "m.py", bobs);
}

cases!(new_lines_stand_in_their_place_among_deleted_ones {
    a_function_after_the_end_of_the_last: [
        "def a():\n    one()\n    done()\n",
        "def a():\n    one()\n",
        "def a():\n    one()\n\ndef b():\n    done()\n",
        "def a():\n    one()\n    done()\n\ndef b():\n    done()\n",
    ],
    a_decorator_on_its_own_function: [
        "def a():\n    one()\n\ndef b():\n    two()\n",
        "def b():\n    two()\n",
        "@bob\ndef b():\n    two()\n",
        "def a():\n    one()\n\n@bob\ndef b():\n    two()\n",
    ],
});

#[test]
fn syncing_merged_branches_in_turn_changes_no_file() {
    let c = with_functions("a z");
    save(&c, CAROL, "m.rs", &code("a z carols"));
    save(&c, BOB, "m.rs", &code("a bobs z carols"));
    save(&c, ALICE, "m.rs", &code("a bobs z=7 carols"));
    c.ok(HUMAN, "ortak publish bob --push; ortak publish carol --push");
    for branch in ["task/bob", "task/carol"] {
        c.squashes(branch);
        c.ok(HUMAN, "ortak sync");
        assert_eq!(c.read("m.rs"), code("a bobs z=7 carols"));
    }
    assert_publishes(&c, ALICE, "m.rs", &code("a bobs z=7 carols"));
}

fn taking_back_published_work_outlasts_two_syncs((alices, bobs): (&str, &str)) {
    let c = Checkout::new().shared("");
    c.ok(ALICE, format!("{alices}; ortak publish --push"));
    c.ok(BOB, bobs);
    c.pushes_to("main", "sed -i '20a MATE' a.txt");
    c.ok(HUMAN, "ortak sync");
    let before = c.state();
    c.squashes("task/alice");
    c.ok(HUMAN, "ortak sync");
    assert_eq!(c.state(), before);
    c.ok(BOB, "ortak publish; git clone -qb task/bob . ../copy; diff -r -x .git -x .ortak . ../copy");
}

cases!(taking_back_published_work_outlasts_two_syncs {
    a_new_line: ("sed -i '5a ALICE' a.txt", "cat a.txt; sed -i /ALICE/d a.txt"),
    a_deletion: ("sed -i 5d a.txt", "cat a.txt; sed -i '4a row 5' a.txt"),
    a_move: ("mv a.txt moved", "cat moved; mv moved a.txt"),
    a_mode: ("chmod +x a.txt", "cat a.txt; chmod -x a.txt"),
});

fn work_that_was_merged_and_reverted_stays_its_owners(merge: &str) {
    let c = Checkout::new().shared("");
    c.ok(ALICE, "sed -i '5c ALICE' a.txt b.txt; ortak publish --push");
    c.colleague(format!("{merge}; git push -q"));
    c.pushes_to("main", "sed -i '20c UP' a.txt");
    assert_mentions(&c.ok(HUMAN, "ortak sync"), &["alice's work in a.txt", "alice's work in b.txt"]);
    assert_mentions(&c.ok(ALICE, "ortak inbox"), &["a.txt", "no longer has it"]);
    assert_eq!([c.owners("a.txt"), c.owners("b.txt")], [["5 alice"], ["5 alice"]]);
    c.ok(ALICE, "ortak publish --push");
    c.squashes("task/alice");
    assert_omits(&c.ok(HUMAN, "ortak sync"), &["no longer"]);
    assert_eq!(c.ok(HUMAN, "git status --porcelain; cat a.txt"), text(&[(5, "ALICE"), (20, "UP")]));
}

cases!(work_that_was_merged_and_reverted_stays_its_owners {
    squashed: "git merge -q --squash origin/task/alice; git commit -qm squashed; git revert --no-edit HEAD",
    merged: "git merge -q --no-ff -m merged origin/task/alice; git revert --no-edit -m 1 HEAD",
});

#[test]
fn a_json_line_that_was_merged_with_another_comma_is_there_once() {
    let c = Checkout::new();
    c.commit("p.json", "{\n  \"a\": 1\n}\n");
    let c = c.shared(STALE_ONLY);
    let both = "{\n  \"a\": 1,\n  \"bob\": 2,\n  \"alice\": 3\n}\n";
    save(&c, ALICE, "p.json", "{\n  \"a\": 1,\n  \"alice\": 3\n}\n");
    save(&c, BOB, "p.json", both);
    c.ok(BOB, "ortak publish --push");
    c.squashes("task/bob");
    assert_omits(&c.ok(HUMAN, "ortak sync"), &["no longer"]);
    assert_eq!(c.read("p.json"), both);
    assert_publishes(&c, ALICE, "p.json", both);
}

#[test]
fn work_that_a_third_has_taken_back_outlasts_the_merge_of_what_it_builds_on() {
    let c = Checkout::new().shared(STALE_ONLY);
    c.ok(ALICE, "sed -i '5c ALICE' a.txt; ortak publish --push");
    c.ok(CAROL, "cat a.txt; sed -i '5c CAROL' a.txt");
    c.ok(BOB, "cat a.txt; sed -i '5c ALICE' a.txt");
    c.squashes("task/alice");
    c.ok(HUMAN, "ortak sync");
    assert_publishes(&c, CAROL, "a.txt", &text(&[(5, "CAROL")]));
}

const SQUASH: &str = "git merge -q --squash origin/task/alice; git commit -qm squashed";
const MERGE: &str = "git merge -q --no-ff -m merged origin/task/alice";

fn work_on_top_of_reverted_work_never_ships_alone((merge, alices): (&str, &str)) {
    let c = Checkout::new().shared("");
    c.ok(ALICE, format!("sed -i '5a {alices}' a.txt; ortak publish --push"));
    c.ok(BOB, "cat a.txt; sed -i s/ALICE/BOB/ a.txt; ortak publish --stack --push");
    c.colleague(format!("{merge}; git revert --no-edit -m 1 HEAD; git push -q"));
    assert_mentions(&c.ok(HUMAN, "ortak sync"), &["alice's work in a.txt"]);
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["builds on", "--stack"]);
    assert_mentions(&c.run(BOB, "ortak publish").exits(3).said(), &["depends on alice"]);
    c.ok(BOB, "ortak publish --stack");
    assert_eq!(c.on_branch("task/bob", "a.txt"), c.read("a.txt"));
}

cases!(work_on_top_of_reverted_work_never_ships_alone {
    squashed: (SQUASH, r"def f():\n    ALICE"),
    merged: (MERGE, r"def f():\n    ALICE"),
    with_none_of_it_left: (MERGE, "ALICE"),
});

#[test]
fn a_line_that_a_reviewer_has_changed_is_not_called_reverted() {
    let c = Checkout::new().shared("");
    c.ok(ALICE, "sed -i '5a ALICE' a.txt; ortak publish --push");
    c.ok(BOB, "cat a.txt; sed -i s/ALICE/BOB/ a.txt");
    c.colleague(format!("{MERGE}; sed -i s/ALICE/MATE/ a.txt; git commit -qam more; git push -q"));
    assert_omits(&c.ok(HUMAN, "ortak sync --ours"), &["no longer"]);
    assert_publishes(&c, BOB, "a.txt", &c.read("a.txt"));
}

fn a_stacked_deletion_stays_on_its_branch(merge: &str) {
    let c = Checkout::new().shared("");
    c.ok(ALICE, "sed -i '5a ALICE' a.txt; ortak publish --push");
    c.ok(BOB, "cat a.txt; sed -i /ALICE/d a.txt; ortak publish --stack --push");
    c.pushes_to("main", "sed -i '20c MATE' a.txt");
    c.ok(HUMAN, "ortak sync");
    c.colleague(format!("{merge}; git push -q"));
    assert_omits(&c.ok(HUMAN, "ortak sync"), &["no longer", "task/bob"]);
    assert_omits(&c.ok(HUMAN, "ortak branches | grep task/bob"), &["merged"]);
    c.ok(BOB, "ortak publish --push");
    assert_mentions(&c.ok(HUMAN, "git diff main...task/bob"), &["-ALICE"]);
}

cases!(a_stacked_deletion_stays_on_its_branch { squashed: SQUASH, merged: MERGE });

#[test]
fn a_stash_that_is_popped_after_a_sync_has_its_owners() {
    let c = Checkout::new().shared("");
    c.ok(BOB, "sed -i '10a BOB' a.txt");
    c.pushes_to("main", "sed -i '30c MATE' a.txt");
    c.ok(HUMAN, "ortak force -- git stash -q; ortak sync; git stash pop -q");
    assert_eq!(c.owners("a.txt"), ["11 bob"]);
}
