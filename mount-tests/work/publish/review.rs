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
    c.ok(CAROL, "ortak drop carol; echo carol >> src/c.txt; ortak publish");
    c.pushes_to("main", "echo later > later");
    assert_mentions(&c.ok(HUMAN, "ortak sync"), &["ortak sync --push"]);
    assert_eq!(states(&c), "merged conflicts behind");
    assert_mentions(&c.ok(HUMAN, "ortak status"), &["task/bob", "in a.txt"]);
    assert_mentions(&c.ok(BOB, "ortak publish --dry-run"), &["Would merge main"]);
    c.ok(HUMAN, "ortak sync --push");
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
    let has_theirs = format!("git -C ../origin merge-base --is-ancestor {} task/bob", theirs.trim());
    c.ok(BOB, format!("ortak publish --push; {has_theirs}"));
    assert_eq!(c.on_branch("origin/task/bob", "a.txt"), text(&[]) + "bob\nunpushed\n");
    assert_eq!(c.on_branch("origin/task/bob", "b.txt"), text(&[]) + "x\n");
    c.ok(BOB, format!("ortak drop bob; echo anew >> src/c.txt; ortak publish --push; {has_theirs}"));
    assert_eq!(c.pull_request("task/bob"), ["src/c.txt"]);
}

#[test]
fn nothing_is_pushed_over_someone_elses_branch_of_that_name() {
    let c = Checkout::new().shared("");
    let theirs = c.colleague("git commit -qm mine --allow-empty; git push -q origin HEAD:task/bob; git rev-parse HEAD");
    assert_mentions(&c.run(BOB, "echo bob >> a.txt; ortak publish --push").exits(1).stderr, &["task/bob:NAME"]);
    assert_eq!(c.ok(HUMAN, "git -C ../origin rev-parse task/bob"), theirs);
}

#[test]
fn a_review_that_clashes_with_anothers_lines_stays_on_the_branch() {
    let c = Checkout::new().shared(STALE_ONLY);
    c.ok(BOB, "sed -i '30c BOB' a.txt; ortak publish --push");
    c.ok(ALICE, "cat a.txt; sed -i '5c ALICE' a.txt");
    c.pushes_to("task/bob", "sed -i '5c REVIEW' a.txt");
    assert_mentions(&c.ok(HUMAN, "ortak sync --push"), &["left a.txt as it is here"]);
    c.pushes_to("main", "sed -i '15c MATE' a.txt");
    c.ok(BOB, "ortak sync --push; cat a.txt; sed -i s/BOB/AGAIN/ a.txt; ortak publish --push");
    assert_eq!(c.on_branch("origin/task/bob", "a.txt"), text(&[(5, "REVIEW"), (15, "MATE"), (30, "AGAIN")]));
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE"), (15, "MATE"), (30, "AGAIN")]));
}

#[test]
fn a_rebase_on_the_remote_keeps_what_it_changed() {
    let c = Checkout::new().shared("");
    c.ok(BOB, "sed -i '30c BOB' a.txt; ortak publish --push");
    c.pushes_to("main", "sed -i '5c MATE' a.txt");
    let rebase = "git checkout -q task/bob; git rebase -q main; sed -i s/BOB/REVIEWED/ a.txt";
    c.colleague(format!("{rebase}; git commit -qa --amend --no-edit; git push -qf"));
    c.ok(BOB, "echo more >> b.txt; ortak publish --push");
    assert_eq!(c.on_branch("origin/task/bob", "a.txt"), text(&[(5, "MATE"), (30, "REVIEWED")]));
    assert_eq!(c.read("a.txt"), text(&[(30, "REVIEWED")]));
}

#[test]
fn a_regenerated_lockfile_gives_way_to_the_bases() {
    let c = Checkout::new();
    c.commit("Cargo.lock", "c.txt\n");
    let (c, lock) = (c.shared(""), "ls src > Cargo.lock");
    for who in [ALICE, BOB] {
        c.ok(who, format!("echo x > src/{who}; ortak publish --run '{lock}' --push"));
    }
    assert_omits(&c.ok(BOB, "ortak publish"), &["Left out"]);
    c.squashes("task/alice");
    assert_mentions(&c.run(BOB, "ortak sync; ortak publish").exits(0).stderr, &["Cargo.lock", "--run"]);
    assert_mentions(&c.run(HUMAN, "ortak sync --push").exits(3).said(), &["not pushed", "Cargo.lock", "--run"]);
    c.ok(BOB, format!("ortak publish --run '{lock}' --push"));
    c.colleague("git merge -q origin/task/bob; ls src | diff - Cargo.lock");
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

/// A reviewer changes one of alice's lines and squashes her branch, which the forge then deletes.
fn reworked(lines: &str, subject: &str) -> Checkout {
    let c = Checkout::new().shared("");
    c.ok(ALICE, format!("sed -i '5c {lines}' a.txt; ortak publish -m 'Greet the user' --push"));
    c.pushes_to("task/alice", "sed -i s/helo/hello/ a.txt");
    c.colleague(format!("git merge -q --squash origin/task/alice; git commit -qm '{subject}'; git push -q"));
    c.colleague("git push -q origin :task/alice");
    c
}

fn a_squash_with_an_unseen_review_is_a_merge((lines, subject): (&str, &str)) {
    let c = reworked(lines, subject);
    assert_mentions(&c.ok(HUMAN, "ortak sync"), &["task/alice is merged"]);
    assert_eq!(c.ok(HUMAN, "git diff origin/main"), "");
    assert_eq!(states(&c), "merged");
}

cases!(a_squash_with_an_unseen_review_is_a_merge {
    by_its_lines: ("helo\\nworld", "squashed"),
    by_its_subject: ("helo", "Greet the user (#7)"),
});

#[test]
fn a_deleted_branch_of_which_a_sync_has_left_nothing_is_done_with() {
    let c = reworked("helo", "squashed");
    assert_mentions(&c.refused(HUMAN, "ortak sync"), &["conflict", "helo"]);
    assert_eq!(c.run(HUMAN, "ortak sync --theirs --push").exits(0).stderr, "");
    assert_eq!(states(&c), "merged");
}

#[test]
fn a_push_that_came_too_late_for_the_squash_is_not_taken_for_merged() {
    let c = Checkout::new().shared("");
    c.ok(ALICE, "seq 20 > new; ortak publish --push");
    c.colleague("git merge -q --squash origin/task/alice; git commit -qm squashed");
    c.ok(ALICE, "sed -i '5c FIX' new; ortak publish --push; cd ../mate; git push -q origin main :task/alice");
    c.ok(HUMAN, "ortak sync; grep -q FIX new");
    assert_ne!(states(&c), "merged");
}

fn a_branch_is_squashed_into_the_one_beneath_beside_newer_work((lower, upper): (&str, &str)) {
    let c = Checkout::new().shared("");
    c.ok(lower, "printf 'a = 1\\nb = 2\\n' > new; ortak publish --push");
    c.ok(upper, format!("cat new; sed -i s/1/10/ new; ortak publish --base task/{lower} --push"));
    c.ok(lower, "cat new; sed -i s/2/20/ new; ortak publish");
    c.pushes_to(&format!("task/{lower}"), &format!("git merge -q --squash origin/task/{upper}"));
    c.colleague(format!("git push -q origin :task/{upper}"));
    assert_eq!(c.run(HUMAN, "ortak sync --push").exits(0).stderr, "");
    assert_eq!(c.on_branch(&format!("origin/task/{lower}"), "new"), "a = 10\nb = 20\n");
    c.squashes(&format!("task/{lower}"));
    c.ok(HUMAN, "ortak sync; git diff --quiet");
    assert_eq!(states(&c), "merged merged");
}

cases!(a_branch_is_squashed_into_the_one_beneath_beside_newer_work {
    into_an_earlier_name: (ALICE, CAROL),
    into_a_later_name: (CAROL, ALICE),
});

#[test]
fn a_sync_names_a_branch_that_came_along_with_the_one_above() {
    let c = Checkout::new().shared("");
    c.ok(ALICE, "sed -i '5c ALICE' a.txt; ortak publish --push");
    c.ok(CAROL, "cat a.txt; sed -i s/ALICE/CAROL/ a.txt; ortak publish --push");
    c.squashes("task/carol");
    assert_mentions(&c.ok(HUMAN, "ortak sync"), &["task/carol is merged", "task/alice was merged along with"]);
}
