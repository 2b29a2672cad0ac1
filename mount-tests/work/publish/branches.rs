//! A branch's life after its first publish, and the mistakes that must move nothing.

use crate::fixture::*;
use crate::work::publish::both_worked;

/// Runs a script in a second worktree that has `branch` checked out, as a reviewer or a forge would.
fn on(c: &Checkout, branch: &str, script: &str) {
    c.ok(HUMAN, format!("git worktree add -q ../side {branch}; (cd ../side; {script}); git worktree remove ../side"));
}

#[test]
fn a_new_branch_takes_only_later_work_and_then_the_next() {
    let c = both_worked("");
    c.ok(ALICE, "ortak publish; echo x >> b.txt; ortak publish --branch later; echo y > new; ortak publish");
    assert_eq!(c.changed_on("later"), ["b.txt", "new"]);
    assert_eq!(c.changed_on("task/alice"), ["a.txt"]);
    c.ok(ALICE, "sed -i s/ALICE/AGAIN/ a.txt; ortak publish --branch task/alice");
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "AGAIN")]));
    let said = c.ok(ALICE, "sed -i s/AGAIN/ON_TOP/ a.txt; ortak publish --branch later");
    assert_mentions(&said, &["stacked on task/alice"]);
}

fn a_branch_that_reached_the_base_starts_again(merge: &str) {
    let c = both_worked("[publish]\nbase_branch = \"trunk\"\n");
    c.ok(HUMAN, "git branch trunk");
    c.ok(ALICE, "ortak publish; sed -i s/ALICE/Alice/ a.txt; ortak publish");
    on(
        &c,
        "trunk",
        &format!(
            "echo x > other; git add .; git commit -qm other; {merge}; sed -i '20c LATER' a.txt; git commit -qam later"
        ),
    );
    c.ok(
        ALICE,
        "sed -i s/Alice/NEXT/ a.txt; ortak publish; test $(git rev-parse task/alice~) = $(git rev-parse trunk)",
    );
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "NEXT"), (20, "LATER")]));
}

cases!(a_branch_that_reached_the_base_starts_again {
    by_a_merge: "git merge -q --no-edit task/alice",
    by_a_squash: "git merge -q --squash task/alice; git commit -qm squashed",
    by_a_rebase: "git cherry-pick trunk..task/alice",
});

#[test]
fn an_open_branch_catches_up_with_head_even_where_edits_touch() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "sed -i '6c BOB' a.txt; git add a.txt");
    let first = c.ok(ALICE, "sed -i '5c ALICE' a.txt; ortak publish >&2; git rev-parse task/alice");
    c.ok(HUMAN, "git commit -qm bob");
    c.ok(ALICE, "cat a.txt; sed -i s/BOB/MINE/ a.txt; ortak publish");
    c.ok(
        HUMAN,
        format!(
            "git merge-base --is-ancestor main task/alice; git merge-base --is-ancestor {} task/alice",
            first.trim()
        ),
    );
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "ALICE"), (6, "MINE")]));
}

fn a_reviewers_change_to_the_branch_is_kept(commit: &str) {
    let c = both_worked("");
    c.ok(ALICE, "ortak publish");
    on(&c, "task/alice", &format!("sed -i '15c REVIEW' a.txt; {commit}"));
    c.ok(ALICE, "sed -i s/ALICE/ONE/ a.txt; ortak publish; sed -i s/ONE/TWO/ a.txt; ortak publish");
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "TWO"), (15, "REVIEW")]));
}

cases!(a_reviewers_change_to_the_branch_is_kept {
    on_top: "git commit -qam review",
    amended: "git commit -qa --amend --no-edit",
});

fn work_that_left_its_branch_ships_again(loss: &str) {
    let c = both_worked("");
    c.ok(ALICE, "ortak publish; echo x >> b.txt; ortak publish");
    c.ok(HUMAN, loss);
    c.ok(ALICE, "ortak publish");
    assert_eq!(c.changed_on("task/alice"), ["a.txt", "b.txt"]);
}

cases!(work_that_left_its_branch_ships_again {
    deleted: "git branch -D task/alice",
    reset_by_one: "git branch -f task/alice task/alice~",
    reset_to_the_base: "git branch -f task/alice main",
});

#[test]
fn a_file_that_conflicts_with_the_base_is_left_out() {
    let c = both_worked("");
    c.ok(HUMAN, "git branch release");
    on(&c, "release", "sed -i '30c RELEASE' a.txt; git commit -qam release");
    assert_mentions(&c.run(BOB, "ortak publish --base release").exits(3).said(), &["a.txt", "conflict"]);
    assert_eq!(c.ok(HUMAN, "git diff --name-only release task/bob"), "bob.txt\n");
    c.ok(ALICE, "ortak publish --base release; echo x >> b.txt; ortak publish");
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "ALICE"), (30, "RELEASE")]));
    assert_eq!(c.ok(HUMAN, "git rev-list --count release..task/alice"), "2\n");
}

#[test]
fn an_excluded_path_and_a_dry_run_stay_unpublished() {
    let c = both_worked("");
    assert_mentions(&c.ok(BOB, "ortak publish --dry-run"), &["a.txt", "bob.txt", "2 insertions", "1 deletion"]);
    assert_eq!(c.branches(), ["main"]);
    c.ok(BOB, "cd src; ortak publish --exclude ../a.txt");
    assert_eq!(c.changed_on("task/bob"), ["bob.txt"]);
    c.refused(ALICE, "cat a.txt; sed -i s/BOB/MINE/ a.txt");
    c.ok(BOB, "ortak publish");
    c.ok(ALICE, "sed -i s/BOB/MINE/ a.txt");
}

fn a_mistake_moves_nothing_and_marks_nothing((flags, named): (&str, &str)) {
    let c = both_worked("");
    c.ok(ALICE, "ortak publish; git branch theirs");
    let before = c.ok(HUMAN, "git for-each-ref");
    assert_mentions(&c.run(BOB, format!("ortak publish {flags}")).fails().stderr, &[named]);
    assert_eq!(c.ok(HUMAN, "git for-each-ref"), before);
    c.refused(ALICE, "cat a.txt; sed -i s/BOB/MINE/ a.txt");
}

cases!(a_mistake_moves_nothing_and_marks_nothing {
    unknown_session: ("nobody", "nobody"),
    unknown_base: ("--base nowhere", "nowhere"),
    unknown_remote: ("--push", "origin"),
    bad_name: ("--branch 'a b'", "a b"),
    name_in_the_way: ("--branch task", "task"),
    anothers_branch: ("--branch task/alice", "alice's"),
    a_persons_branch: ("--branch theirs", "theirs"),
    checked_out: ("--branch main", "checked out"),
    empty_message: ("-m ' '", "empty"),
    failing_check: ("--try 'grep ALICE a.txt'", "check"),
});

#[test]
fn a_publish_that_was_interrupted_is_finished_by_the_next() {
    let c = both_worked("");
    // The hook ends the command as soon as the branch has moved.
    let hook = "#!/bin/sh\ntest $1 != committed || kill -9 $(cat ../pid)\n";
    c.put("../hook", hook);
    c.ok(HUMAN, "install ../hook .git/hooks/reference-transaction");
    c.run(ALICE, "sh -c 'echo $$ > ../pid; exec ortak publish'").fails();
    let first = c.ok(HUMAN, "rm .git/hooks/reference-transaction; git rev-parse task/alice");
    assert_eq!(c.ok(ALICE, "ortak publish >&2; git rev-parse task/alice"), first);
    c.ok(BOB, "cat a.txt; sed -i s/ALICE/FREE/ a.txt");
}

#[test]
fn unmount_goes_on_when_one_publish_fails() {
    let c = both_worked("");
    c.ok(HUMAN, "git branch task/alice");
    assert_mentions(
        &c.outside(r#"ortak unmount "$root""#).exits(1).said(),
        &["task/alice", "task/bob", "a.txt (alice)"],
    );
    assert!(!c.is_mounted());
    c.ok(HUMAN, "ortak publish alice --branch other");
    assert_eq!(c.on_branch("other", "a.txt"), text(&[(5, "ALICE")]));
}

#[test]
fn unmount_publishes_from_a_dead_mount() {
    let c = both_worked("");
    c.kill_daemon_for_good();
    c.outside(r#"ortak unmount "$root""#).exits(0);
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(30, "BOB")]));
}
