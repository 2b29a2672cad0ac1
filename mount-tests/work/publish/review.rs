//! A branch after its first publish: its base moves, a reviewer pushes to it, and it is merged.

use crate::fixture::*;

fn states(c: &Checkout) -> String {
    let rows = c.json(HUMAN, "branches");
    rows.as_array().unwrap().iter().map(|row| row["state"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn branches_are_brought_up_to_a_moved_base() {
    let c = Checkout::new().shared("");
    for (session, path) in [(ALICE, "a.txt"), (BOB, "a.txt"), (CAROL, "b.txt")] {
        c.ok(session, format!("cat {path}; sed -i '2a {session}' {path}; ortak publish --push"));
    }
    assert_eq!(states(&c), "open open open");
    c.squashes("task/alice");
    c.pushes_to("main", "git mv b.txt moved.txt");
    c.ok(HUMAN, "git fetch -q");
    assert_mentions(&c.run(BOB, "ortak publish --base origin/main").exits(0).stderr, &["conflicts with origin/main"]);
    c.ok(CAROL, "ortak drop carol; echo carol >> src/c.txt; ortak publish");
    c.ok(HUMAN, "ortak sync");
    assert_eq!(states(&c), "merged conflicts behind");
    assert_mentions(&c.ok(HUMAN, "ortak status"), &["task/bob", "in a.txt"]);
    assert_mentions(&c.ok(BOB, "ortak publish --dry-run"), &["Would merge main"]);
    c.ok(HUMAN, "ortak publish bob --push; ortak publish carol --push");
    assert_eq!(states(&c), "merged open open");
    c.colleague("git merge -qm all origin/task/bob origin/task/carol; diff -r -x .git -x .ortak . ../repo");
}

#[test]
fn a_file_that_the_base_has_moved_is_no_conflict() {
    let c = Checkout::new().shared("");
    c.ok(BOB, "sed -i '5c BOB' b.txt; ortak publish --base origin/main");
    c.pushes_to("main", "git mv b.txt moved.txt");
    c.ok(HUMAN, "git fetch -q");
    assert_eq!(states(&c), "behind");
}

#[test]
fn a_stacked_branch_follows_the_one_beneath() {
    let c = Checkout::mounted();
    c.ok(ALICE, "sed -i '5c ALICE' a.txt; ortak publish");
    c.ok(BOB, "cat a.txt; sed -i '5c BOB' a.txt; ortak publish --stack");
    c.ok(ALICE, "echo more >> b.txt; ortak publish");
    c.ok(BOB, "ortak publish --stack; git merge-base --is-ancestor task/alice task/bob");
}

fn a_reviewers_commits_come_home(meanwhile: &str) {
    let c = Checkout::new().shared("");
    c.ok(BOB, "sed -i '30c BOB' a.txt; ortak publish --push");
    c.pushes_to("main", "echo upstream >> src/c.txt");
    c.pushes_to("task/bob", "sed -i s/BOB/REVIEWED/ a.txt; printf 'a\\0b' > blob");
    c.pushes_to("task/bob", "git merge -qm update origin/main; rm b.txt");
    c.ok(ALICE, "cat a.txt; sed -i '5c ALICE' a.txt");
    c.ok(BOB, format!("cat a.txt; sed -i '31c LATER' a.txt; {meanwhile}"));
    assert_mentions(&c.ok(BOB, "ortak publish --push --dry-run; test -e b.txt"), &["Would bring 3 commits"]);
    assert_mentions(&c.ok(BOB, "ortak publish --push"), &["suggestion", "deleted b.txt"]);
    assert_eq!(c.on_branch("origin/task/bob", "a.txt"), text(&[(30, "REVIEWED"), (31, "LATER")]));
    assert_eq!((c.owners("a.txt").join(","), c.read("src/c.txt")), ("5 alice,30 unknown,31 bob".into(), text(&[])));
    assert_omits(&c.ok(BOB, "ortak publish --push"), &["Brought", "Published"]);
    c.squashes("task/bob");
    c.ok(HUMAN, "ortak sync");
    assert_eq!(
        (c.ok(HUMAN, "git status --porcelain"), c.owners("a.txt")),
        (" M a.txt\n".into(), vec!["5 alice".into()])
    );
    // The remote's branch still has the reviewer's commits, and they stay.
    c.ok(BOB, "old=$(git rev-parse origin/task/bob); echo x > next; ortak publish --push; git merge-base --is-ancestor $old origin/task/bob");
    assert_eq!(c.changed_on("origin/task/bob"), ["next"]);
}

cases!(a_reviewers_commits_come_home { alone: ":", beside_an_unpushed_commit: "ortak publish" });

#[test]
fn a_review_that_conflicts_changes_nothing() {
    let c = Checkout::new().shared("");
    c.ok(BOB, "sed -i '30c BOB' a.txt; ortak publish --push; sed -i s/BOB/MINE/ a.txt");
    c.pushes_to("task/bob", "sed -i s/BOB/THEIRS/ a.txt; echo x >> b.txt");
    assert_mentions(&c.refused_on("b.txt", BOB, "ortak publish --push"), &["MINE", "THEIRS"]);
    c.ok(BOB, "sed -i s/MINE/THEIRS/ a.txt; ortak publish --push; sed -i s/THEIRS/MINE/ a.txt; ortak publish --push");
    assert_eq!(c.on_branch("origin/task/bob", "a.txt"), text(&[(30, "MINE")]));
}

#[test]
fn a_push_that_fails_says_why_and_can_be_made_again() {
    let c = Checkout::new().shared("");
    let stderr = c.run(BOB, "mv ../origin ../away; echo bob >> a.txt; ortak publish --push").exits(1).stderr;
    assert_mentions(&stderr, &["origin", "ortak publish bob --push"]);
    c.ok(BOB, "mv ../away ../origin; ortak publish --push");
    c.colleague("git checkout -q task/bob; echo x >> b.txt; git commit -qa --amend --no-edit; git push -qf");
    assert_mentions(&c.ok(BOB, "echo more >> a.txt; ortak publish --push"), &["amended"]);
    assert_eq!(
        [c.on_branch("origin/task/bob", "a.txt"), c.on_branch("origin/task/bob", "b.txt")],
        [text(&[]) + "bob\nmore\n", text(&[]) + "x\n"]
    );
}

#[test]
fn nothing_is_pushed_over_an_amended_commit() {
    let c = Checkout::new().shared("");
    c.ok(BOB, "echo bob >> a.txt; ortak publish --push; echo unpushed >> a.txt; ortak publish");
    let amend = "git checkout -q task/bob; echo x >> b.txt; git commit -qa --amend --no-edit; git push -qf";
    let theirs = c.colleague(format!("{amend}; git rev-parse HEAD"));
    assert_mentions(&c.refused(BOB, "ortak publish --push"), &["git push origin task/bob:NAME"]);
    c.ok(BOB, "ortak drop bob; echo anew >> b.txt");
    c.refused(BOB, "ortak publish --push");
    assert_eq!(c.ok(HUMAN, "git -C ../origin rev-parse task/bob"), theirs);
}

#[test]
fn a_regenerated_lockfile_gives_way_to_the_bases() {
    let c = Checkout::new();
    c.commit("Cargo.lock", "c.txt\n");
    let (c, lock) = (c.shared(""), "ls src > Cargo.lock");
    [ALICE, BOB].iter().for_each(|who| _ = c.ok(who, format!("echo x > src/{who}; cat Cargo.lock; {lock}")));
    [ALICE, BOB].iter().for_each(|who| _ = c.ok(who, format!("ortak publish --run '{lock}' --push")));
    assert_omits(&c.ok(BOB, "ortak publish"), &["Left out"]);
    c.squashes("task/alice");
    assert_mentions(&c.run(BOB, "ortak sync; ortak publish").exits(0).stderr, &["Cargo.lock", "--run"]);
    c.ok(BOB, format!("ortak publish --run '{lock}' --push"));
    c.colleague("git merge -q origin/task/bob; diff -r -x .git -x .ortak . ../repo");
}

#[test]
fn a_squash_with_a_reviewers_line_next_to_ones_own_is_a_merge() {
    let c = Checkout::new().shared("");
    c.ok(BOB, "echo bob > new; echo bob >> a.txt; ortak publish --push");
    c.pushes_to("task/bob", "echo review | tee -a new >> a.txt");
    c.squashes("task/bob");
    c.colleague("git push -q origin :task/bob");
    c.ok(HUMAN, "ortak sync; git diff --quiet");
    assert_eq!(states(&c), "merged");
}
