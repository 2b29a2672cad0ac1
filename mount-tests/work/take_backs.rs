//! `rewind`, `park` and `drop`.

use serde_json::json;

use crate::fixture::*;

const STEPS: [&str; 6] = [
    "sed -i '30c ONE' a.txt b.txt src/c.txt",
    "mv src lib; chmod +x b.txt; ln -s a.txt link",
    "printf 'a\\0b' > blob; printf 'no newline' > \"$(printf 'odd \\377')\"; sed -i s/ONE/TWO/ a.txt",
    "mv a.txt t; mv b.txt a.txt; mv t b.txt",
    "rm -r lib; echo file > lib; printf 'c\\0d' > blob",
    "rm lib b.txt; mkdir -p lib/deep; echo x > lib/deep/new",
];

fn every_step_comes_back_exactly(mounted: bool) {
    let (c, mut states) = (Checkout::mounted(), Vec::new());
    for step in STEPS {
        states.push(c.state());
        c.ok(BOB, step);
    }
    states.push(c.state());
    if !mounted {
        c.unmount();
    }
    assert_mentions(&c.ok(BOB, "ortak rewind --dry-run"), &["would delete lib/deep/new | +0 -", "dry run"]);
    for (from, to, command) in
        [(6, 5, ""), (5, 2, "3"), (2, 3, "--forward"), (3, 0, "9"), (0, 4, "--forward 4"), (4, 6, "--forward 9")]
    {
        assert_eq!(c.state(), states[from]);
        c.ok(BOB, format!("ortak rewind {command}"));
        assert_eq!(c.state(), states[to], "{command}");
    }
    assert_eq!(c.ok(HUMAN, "ls .ortak | grep -c rewrite || :"), "0\n");
}

cases!(every_step_comes_back_exactly { mounted: true, unmounted: false });

#[test]
fn new_work_ends_the_way_forward_and_others_lines_stay() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "sed -i '5c ONE' a.txt");
    c.ok(BOB, "sed -i '5c TWO' a.txt");
    c.ok(ALICE, "cat a.txt; sed -i '6c ALICE' a.txt");
    assert_mentions(&c.refused(ALICE, "ortak rewind --session bob"), &["only a person"]);
    c.ok(HUMAN, "ortak rewind --session bob");
    c.ok(BOB, "cat a.txt; sed -i '5c THREE' a.txt");
    assert_mentions(&c.ok(BOB, "ortak rewind --forward"), &["nothing"]);
    c.ok(BOB, "ortak rewind");
    assert_eq!(
        (c.read("a.txt"), c.owners("a.txt").join(",")),
        (text(&[(5, "ONE"), (6, "ALICE")]), "5 bob,6 alice".into())
    );
    c.ok(BOB, "ortak rewind");
    assert_eq!(c.read("a.txt"), text(&[(6, "ALICE")]));
}

fn a_rewind_stops_at((session, script, words): (&str, &str, &str)) {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "sed -i '5c BOB' a.txt b.txt");
    c.ok(session, script);
    assert_mentions(&c.refused(BOB, "ortak rewind"), &[words]);
}

cases!(a_rewind_stops_at {
    a_publish: (BOB, "ortak publish", "published"),
    a_commit: (HUMAN, "ortak force -- git commit -qm b b.txt", "committed"),
    work_on_top: (ALICE, "cat b.txt; sed -i s/BOB/ALICE/ b.txt", "alice at b.txt:5"),
});

#[test]
fn hooks_tell_of_tool_calls_and_turns() {
    let c = Checkout::mounted();
    c.ok(ALICE, "echo zero >> b.txt");
    assert_mentions(&c.refused(ALICE, "ortak rewind --prompt"), &["hook"]);
    for (turn, calls) in [("first", &["1"][..]), ("second", &["2", "3"])] {
        told(&c, ALICE, "UserPromptSubmit", json!({ "prompt": turn }));
        for id in calls {
            let call = json!({ "tool_name": "Bash", "tool_use_id": id, "tool_input": { "command": "work" } });
            told(&c, ALICE, "PreToolUse", call.clone());
            c.ok(ALICE, format!("echo {id} >> a.txt"));
            c.ok(ALICE, format!("echo {id} >> a.txt"));
            told(&c, ALICE, "PostToolUse", call);
            // Processes' start times are counted in hundredths of a second.
            c.ok(HUMAN, "sleep 0.02");
        }
    }
    for (flags, rest) in
        [("", "1\n1\n2\n2\n"), ("--forward", "1\n1\n2\n2\n3\n3\n"), ("--prompt", "1\n1\n"), ("--prompt 5", "")]
    {
        c.ok(ALICE, format!("ortak rewind {flags}"));
        assert_eq!((c.read("a.txt"), c.read("b.txt")), (text(&[]) + rest, text(&[]) + "zero\n"), "{flags}");
    }
}

#[test]
fn parked_work_survives_an_unmount_and_a_commit() {
    let c = Checkout::mounted();
    let clean = c.state();
    STEPS.iter().for_each(|step| _ = c.ok(BOB, step));
    let worked = c.state();
    c.ok(HUMAN, "ortak park bob");
    assert_eq!(c.state(), clean);
    assert_mentions(
        &c.ok(HUMAN, "ortak status; ortak unmount 2>&1"),
        &["bob's work is parked", "parked work is on no branch"],
    );
    assert_eq!(c.branches(), ["main"]);
    c.mount();
    c.ok(HUMAN, "echo x >> b.txt; git commit -qam x; git revert --no-edit HEAD; ortak unpark bob");
    assert_eq!(c.state(), worked);
    c.ok(BOB, "ortak publish; git clone -qb task/bob . ../copy; diff -r --no-dereference -x .git -x .ortak . ../copy");
}

#[test]
fn unparking_onto_anothers_change_is_asked_for() {
    let c = Checkout::mounted();
    c.ok(BOB, "sed -i '5c BOB' a.txt; echo bob > new; ortak park");
    c.ok(ALICE, "cat a.txt; sed -i '5c ALICE' a.txt; echo alice > new");
    assert_mentions(&c.refused(BOB, "ortak unpark --keep-both"), &["alice at new"]);
    c.ok(ALICE, "rm new");
    assert_mentions(&c.refused(BOB, "ortak unpark"), &["alice at a.txt", "--keep-both"]);
    c.ok(BOB, "ortak unpark --keep-both");
    assert_eq!((c.read("a.txt"), c.read("new")), (text(&[(5, "ALICE\nBOB")]), "bob\n".into()));
}

#[test]
fn a_dropped_session_starts_afresh() {
    let c = Checkout::new().shared(STALE_ONLY);
    c.ok(ALICE, "sed -i '5c ALICE' a.txt; ortak publish");
    c.ok(BOB, "cat a.txt; sed -i '5c BOB' a.txt; echo new > new; ortak publish --stack --push; echo more >> b.txt");
    assert_mentions(&c.refused(HUMAN, "ortak drop alice"), &["bob at a.txt:5", "built on"]);
    assert_mentions(&c.refused(ALICE, "ortak drop bob"), &["only a person"]);
    assert_mentions(&c.refused(HUMAN, "git worktree add -q ../other task/bob; ortak drop bob"), &["checked out"]);
    assert_mentions(
        &c.ok(HUMAN, "git worktree remove ../other; ortak drop bob --dry-run"),
        &["Would delete", "would delete new"],
    );
    assert_mentions(&c.ok(HUMAN, "ortak drop bob; ortak branches"), &["git push origin --delete task/bob", "dropped"]);
    assert_eq!((c.read("a.txt"), c.ok(HUMAN, "git status --porcelain")), (text(&[(5, "ALICE")]), " M a.txt\n".into()));
    assert_omits(&c.ok(HUMAN, "ortak status"), &["a.txt"]);
    c.ok(BOB, "echo again >> b.txt; ortak publish --push");
    assert_eq!(c.changed_on("origin/task/bob"), ["b.txt"]);
}

fn a_drop_leaves_nothing_that_another_had_reversed((change, reversal): (&str, &str)) {
    let c = Checkout::new().shared(STALE_ONLY);
    c.ok(ALICE, format!("{change}; echo alice >> b.txt"));
    c.ok(BOB, format!("cat a.txt; {reversal}; sed -i '20c BOB' a.txt"));
    c.ok(HUMAN, "ortak drop alice");
    assert_omits(&c.ok(HUMAN, "ortak diff alice"), &["diff --git"]);
    c.ok(BOB, "ortak park; git diff --quiet; test ! -e new; ortak unpark; ortak publish");
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(20, "BOB")]));
    assert_eq!(c.changed_on("task/bob"), ["a.txt"]);
    c.ok(HUMAN, "ortak drop bob; git diff --quiet");
    assert_omits(&c.ok(HUMAN, "ortak diff alice; ortak diff bob"), &["diff --git"]);
    c.unmount_and_publish();
    assert_eq!(c.branches(), ["main"]);
}

cases!(a_drop_leaves_nothing_that_another_had_reversed {
    a_line: ("sed -i '5a ALICE' a.txt", "sed -i /ALICE/d a.txt"),
    a_published_line: ("sed -i '5a ALICE' a.txt; ortak publish", "sed -i /ALICE/d a.txt"),
    a_file: ("echo ALICE > new", "cat new; rm new"),
    a_removal: ("sed -i 5d a.txt", "git show HEAD:a.txt > ../was; cat ../was > a.txt"),
});

#[test]
fn dropping_leaves_what_was_merged_or_borrowed() {
    let c = Checkout::new().shared(STALE_ONLY);
    c.ok(ALICE, "sed -i '5c LENT' a.txt; sed -i '20c REJECTED' a.txt; ortak publish");
    c.ok(BOB, "cat a.txt; ortak borrow a.txt:5; ortak publish; ortak drop bob --dry-run");
    c.ok(HUMAN, "ortak drop alice");
    assert_eq!(c.read("a.txt"), text(&[(5, "LENT")]));
    c.unmount_and_publish();
    assert_eq!(
        (c.branches(), c.on_branch("task/bob", "a.txt")),
        (vec!["main".into(), "task/bob".into()], text(&[(5, "LENT")]).into())
    );
    c.ok(HUMAN, "ortak drop bob; git diff --quiet");
}

#[test]
fn undoing_a_replacement_gives_a_published_line_back() {
    let c = Checkout::mounted();
    c.ok(ALICE, "sed -i '5c ALICE' a.txt; ortak publish");
    c.ok(BOB, "cat a.txt; sed -i s/ALICE/BOB/ a.txt; echo new > 0new; mv b.txt moved.txt");
    c.ok(HUMAN, "ortak undo --session bob --all; ortak undo --session alice --all");
    assert_omits(&c.ok(HUMAN, "ortak status"), &["a.txt"]);
    c.unmount_and_publish();
    assert_eq!((c.ok(HUMAN, "git status --porcelain"), c.branches().len()), (" M a.txt\n".into(), 2));
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "ALICE")]));
}

fn what_is_taken_back_is_unstaged(command: &str) {
    let c = Checkout::mounted();
    c.ok(BOB, "git mv b.txt moved.txt; echo new > new; git add new");
    c.ok(ALICE, "echo alice >> a.txt; git add a.txt");
    assert_eq!(c.ok(BOB, format!("ortak {command} > /dev/null; git status --porcelain")), "M  a.txt\n");
}

cases!(what_is_taken_back_is_unstaged { undo: "undo --all", rewind: "rewind", park: "park", drop: "drop bob" });

#[test]
fn a_lockfile_that_others_have_built_on_is_no_obstacle() {
    let c = Checkout::mounted();
    c.ok(BOB, "echo bob >> b.txt; printf 'a\\nc\\n' > Cargo.lock");
    c.ok(ALICE, "cat Cargo.lock; sed -i '1a b' Cargo.lock");
    assert_mentions(&c.ok(HUMAN, "ortak drop bob"), &["wrote b.txt", "left Cargo.lock", "generator"]);
    assert_eq!(c.read("Cargo.lock"), "a\nb\nc\n");
}

fn a_park_and_an_unpark_leave_each_step_to_be_rewound(steps: &[&str]) {
    let c = Checkout::mounted();
    let mut states = Vec::new();
    for step in steps {
        states.push(c.state());
        c.ok(BOB, step);
    }
    let last = c.state();
    c.ok(HUMAN, "ortak park bob; ortak unpark bob");
    for state in states.iter().rev() {
        c.ok(HUMAN, "ortak rewind --session bob");
        assert_eq!(c.state(), *state);
    }
    c.ok(BOB, "ortak rewind --forward 9");
    assert_eq!(c.state(), last);
}

cases!(a_park_and_an_unpark_leave_each_step_to_be_rewound {
    a_deletion: &["rm a.txt"],
    two_moves: &["mv a.txt one", "mv one two"],
    a_mode_and_a_move: &["chmod +x a.txt", "mv a.txt one"],
    a_new_file_and_its_move: &["echo new > new", "mv new moved"],
    two_edits_of_a_line: &["sed -i '5c ONE' a.txt", "sed -i '5c TWO' a.txt"],
    everything: &STEPS,
});

#[test]
fn work_from_before_a_park_stays_when_work_done_meanwhile_is_rewound() {
    let c = Checkout::mounted();
    c.ok(BOB, "sed -i '5c ONE' a.txt");
    c.ok(BOB, "ortak park; sed -i '30c TWO' a.txt");
    c.ok(BOB, "ortak unpark; ortak rewind");
    assert_eq!(c.read("a.txt"), text(&[(5, "ONE")]));
}
