//! A pull request shows its task and nothing else, whatever becomes of what it was built on.

use crate::fixture::*;

const DAVE: &str = "dave";

fn bob_on_carol() -> Checkout {
    let c = Checkout::new().shared("");
    c.ok(CAROL, "echo carol >> b.txt; ortak publish --push");
    c.ok(BOB, "sed -i '30c BOB' a.txt; ortak publish --base task/carol --push");
    c
}

fn a_branch_outlives_the_squash_of_its_base((who, command): (&str, &str)) {
    let c = bob_on_carol();
    c.squashes("task/carol");
    c.colleague("git push -q origin :task/carol");
    c.ok(who, command);
    assert_eq!(c.pull_request("task/bob"), ["a.txt"]);
    // The same name with other work is no longer its base.
    c.ok(CAROL, "echo next > next; ortak publish --push; ortak sync --push");
    assert_eq!(c.pull_request("task/bob"), ["a.txt"]);
}

cases!(a_branch_outlives_the_squash_of_its_base {
    by_a_sync: (HUMAN, "ortak sync --push"),
    by_a_publish_with_no_sync: (BOB, "ortak publish --push"),
    by_naming_another: (BOB, "ortak sync; ortak publish --base main --push"),
});

#[test]
fn a_branch_outlives_the_rejection_of_its_base_with_its_review() {
    let c = bob_on_carol();
    c.pushes_to("task/bob", "sed -i s/BOB/REVIEWED/ a.txt");
    let review = c.ok(HUMAN, "git -C ../origin rev-parse task/bob");
    assert_mentions(&c.ok(HUMAN, "ortak drop carol; ortak branches"), &["off task/bob: ortak sync --push", "behind"]);
    c.ok(HUMAN, format!("ortak sync --push; git -C ../origin merge-base --is-ancestor {} task/bob", review.trim()));
    assert_eq!(c.pull_request("task/bob"), ["a.txt"]);
    assert_eq!(c.on_branch("origin/task/bob", "a.txt"), text(&[(30, "REVIEWED")]));
}

#[test]
fn a_branch_that_leaves_an_open_base_takes_none_of_its_commits_along() {
    let c = bob_on_carol();
    c.ok(BOB, "ortak publish --base main --push; ! git merge-base --is-ancestor task/carol origin/task/bob");
    assert_eq!(c.pull_request("task/bob"), ["a.txt"]);
    assert_mentions(&c.refused(CAROL, "ortak publish --base task/carol"), &["can't be its base"]);
}

#[test]
fn a_branch_that_is_merged_into_the_one_beneath_goes_on_with_that() {
    let c = bob_on_carol();
    c.pushes_to("task/carol", "git merge -q --squash origin/task/bob");
    c.pushes_to("main", "sed -i '5c MATE' a.txt");
    c.ok(HUMAN, "ortak sync --push");
    assert_eq!(c.json(HUMAN, "branches")[0]["state"], "merged");
    assert_eq!(c.on_branch("origin/task/carol", "a.txt"), text(&[(5, "MATE"), (30, "BOB")]));
    c.squashes("task/carol");
    assert_eq!(c.ok(HUMAN, "ortak sync > /dev/null; git status --porcelain"), "");
}

#[test]
fn one_branchs_conflict_holds_up_no_other() {
    let c = Checkout::new().shared("");
    c.ok(ALICE, "sed -i '5c ALICE' a.txt; ortak publish --push");
    c.ok(BOB, "sed -i '30c BOB' b.txt; ortak publish --push");
    c.pushes_to("main", "sed -i '5c MATE' a.txt b.txt");
    assert_mentions(&c.run(HUMAN, "ortak sync --push").exits(1).said(), &["task/alice conflicts with main in a.txt"]);
    assert_eq!(c.on_branch("origin/task/bob", "b.txt"), text(&[(5, "MATE"), (30, "BOB")]));
    c.ok(ALICE, "echo 'half(' >> src/c.txt");
    c.ok(HUMAN, "ortak sync --ours --push; git -C ../origin merge-base --is-ancestor main task/alice");
    assert_eq!(c.pull_request("task/alice"), ["a.txt"]);
    assert_eq!(c.on_branch("origin/task/alice", "a.txt"), text(&[(5, "ALICE")]));
}

#[test]
fn a_rejected_push_holds_up_no_other_and_the_same_command_finishes() {
    let c = Checkout::new().shared("");
    c.ok(ALICE, "echo alice >> a.txt; ortak publish");
    c.ok(BOB, "echo bob >> b.txt; ortak publish");
    c.put("../hook", "#!/bin/sh\ntest $1 != refs/heads/task/alice\n");
    let said = c.run(HUMAN, "install ../hook ../origin/hooks/update; ortak sync --push").exits(1).stderr;
    assert_mentions(&said, &["can't push task/alice", "ortak sync --push"]);
    assert_eq!(c.pull_request("task/bob"), ["b.txt"]);
    c.ok(HUMAN, "rm ../origin/hooks/update; ortak sync --push");
    assert_eq!(c.pull_request("task/alice"), ["a.txt"]);
}

#[test]
fn an_agents_commit_is_on_its_own_branch_and_the_persons_is_part_of_the_base() {
    let c = Checkout::new().shared("");
    c.ok(DAVE, "sed -i '5c DAVE' b.txt; git commit -qm 'Fix b' b.txt");
    c.ok(HUMAN, "echo person > person; git add person; git commit -qm person");
    assert_mentions(
        &c.run(BOB, "echo bob >> a.txt; ortak publish --push").exits(0).stderr,
        &["1 commit of the person's"],
    );
    assert_eq!(c.pull_request("task/bob"), ["a.txt", "person"]);
    assert_mentions(&c.ok(DAVE, "sed -i s/DAVE/LATER/ b.txt; ortak publish --push; ortak sync --push"), &["Fix b"]);
    assert_eq!(c.pull_request("task/dave"), ["b.txt", "person"]);
    assert_eq!(c.on_branch("origin/task/dave", "b.txt"), text(&[(5, "LATER")]));
}

fn a_sync_goes_on_past_agents_commits(who: &str) {
    let c = Checkout::new().shared("");
    c.ok(DAVE, "sed -i '5c DAVE' b.txt; git commit -qm dave b.txt");
    let waiting = c.run(BOB, "cat b.txt; sed -i s/DAVE/BOB/ b.txt; ortak publish --push").exits(3).said();
    assert_mentions(&waiting, &["depends on dave's commit"]);
    c.ok(BOB, "ortak publish --stack --push; git merge-base --is-ancestor task/dave task/bob");
    c.pushes_to("main", "echo mate >> a.txt");
    c.ok(who, "ortak sync --push; git merge-base --is-ancestor origin/main HEAD");
    assert_eq!(c.pull_request("task/dave"), ["b.txt"]);
    for branch in ["task/dave", "task/bob"] {
        c.squashes(branch);
        c.ok(who, "ortak sync --push; test $(git rev-parse HEAD) = $(git rev-parse origin/main)");
    }
    assert_eq!(c.read("b.txt"), text(&[(5, "BOB")]));
    assert_eq!(c.ok(HUMAN, "git status --porcelain"), "");
}

#[test]
fn an_agent_syncs_past_anothers_commit_that_was_merged_with_a_review() {
    let c = Checkout::new().shared("");
    c.ok(DAVE, "sed -i '5c DAVE' b.txt; git commit -qm dave b.txt; ortak publish --push");
    c.pushes_to("task/dave", "sed -i s/DAVE/REVIEWED/ b.txt");
    c.squashes("task/dave");
    c.ok(CAROL, "ortak sync --push; test $(git rev-parse HEAD) = $(git rev-parse origin/main)");
    assert_eq!(c.read("b.txt"), text(&[(5, "REVIEWED")]));
    assert_eq!(c.ok(HUMAN, "git status --porcelain"), "");
}

cases!(a_sync_goes_on_past_agents_commits { by_the_person: HUMAN, by_another_agent: CAROL });

#[test]
fn published_lines_stay_on_a_release_branch_once_the_checkout_has_committed_them() {
    let c = Checkout::mounted();
    c.ok(ALICE, "git branch release; sed -i '5c FIX' a.txt; ortak publish --base release");
    c.ok(HUMAN, "git commit -qam 'the same fix'");
    c.ok(ALICE, "ortak publish --base release; echo more >> b.txt; ortak publish --base release");
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "FIX")]));
}

#[test]
fn a_sync_puts_no_unpushed_commit_of_the_persons_into_a_pull_request() {
    let c = Checkout::new().shared("");
    c.ok(ALICE, "sed -i '5c ALICE' a.txt; ortak publish --push");
    c.ok(HUMAN, "echo mine >> b.txt; ortak publish human --merge; ortak sync --push");
    assert_eq!(c.pull_request("task/alice"), ["a.txt"]);
    assert_mentions(&c.ok(HUMAN, "ortak branches | grep alice"), &["open"]);
    let published = c.run(ALICE, "cat b.txt; sed -i s/mine/ours/ b.txt; ortak publish --push").exits(0);
    assert_mentions(&published.stderr, &["1 commit of the person's"]);
}

fn many_files_are_published_as_a_pack(format: &str) {
    let c = Checkout::new();
    c.ok(HUMAN, format!("rm -rf .git; git init -qb main --object-format={format}; git add -A; git commit -qm start"));
    c.mount();
    c.ok(ALICE, "for n in $(seq 110); do mkdir d$n; echo $n > d$n/f; done; ortak publish --dry-run; ortak publish");
    assert_eq!(c.ok(HUMAN, "git fsck --no-dangling 2>&1; ls .git/objects/pack/*.pack | wc -l"), "2\n");
    assert_eq!(c.on_branch("task/alice", "d110/f"), "110\n");
}

cases!(many_files_are_published_as_a_pack { sha1: "sha1", sha256: "sha256" });
