//! Work that builds on other work: what is named, what is stacked, and what stays behind.

use serde_json::json;

use crate::fixture::*;
use crate::work::publish::both_worked;

fn bob_built_on_alice() -> Checkout {
    let c = both_worked(STALE_ONLY);
    c.ok(BOB, "cat a.txt; sed -i s/ALICE/BOTH/ a.txt");
    c
}

#[test]
fn a_dependency_is_named_down_to_its_lines() {
    let c = bob_built_on_alice();
    let said = c.run(BOB, "ortak publish --json").exits(3).stdout;
    let outcome: serde_json::Value = serde_json::from_str(&said).unwrap();
    let needed = json!([{"session": ALICE, "task": ALICE, "branch": null, "path": "a.txt", "lines": [[5, 5]], "names": [], "commit": null}]);
    assert_eq!(outcome["left_out"][0]["depends_on"], needed);

    c.ok(ALICE, "ortak publish");
    c.ok(BOB, "ortak publish; git merge-base --is-ancestor task/alice task/bob");
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(5, "BOTH"), (30, "BOB")]));
    c.ok(BOB, "sed -i s/BOTH/AGAIN/ a.txt");
    assert_eq!(c.json(BOB, "publish")["branches"][0]["base"], "task/alice");
}

#[test]
fn stacking_publishes_what_it_needs_or_nothing() {
    let c = bob_built_on_alice();
    c.run(BOB, "ortak publish --stack --try false").exits(1);
    assert_eq!(c.branches(), ["main"]);
    c.ok(
        BOB,
        "ortak publish --stack --try 'grep BOTH a.txt'; test $(git rev-parse task/bob~) = $(git rev-parse task/alice)",
    );
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "ALICE")]));
}

#[test]
fn one_branch_stacks_on_two_whose_edits_touch() {
    let c = Checkout::mounted_with(STALE_ONLY);

    c.ok(ALICE, "sed -i '5c ALICE' a.txt");
    c.ok(BOB, "sed -i '6c BOB' a.txt");
    c.ok(CAROL, "cat a.txt; sed -i -e 's/ALICE/C1/' -e 's/BOB/C2/' a.txt");
    c.unmount_and_publish();
    c.ok(HUMAN, "for b in alice bob; do git merge-base --is-ancestor task/$b task/carol; done");
    assert_eq!(c.on_branch("task/carol~", "a.txt"), text(&[(5, "ALICE"), (6, "BOB")]));
    assert_eq!(c.on_branch("task/carol", "a.txt"), text(&[(5, "C1"), (6, "C2")]));
}

#[test]
fn agents_that_need_each_other_make_no_circle() {
    let c = bob_built_on_alice();
    c.ok(ALICE, "cat a.txt; sed -i s/BOB/TOO/ a.txt");
    assert_omits(&c.unmount_and_publish(), &["Left out"]);
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(30, "BOB")]));
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "BOTH"), (30, "TOO")]));
    c.ok(HUMAN, "git merge-base --is-ancestor task/bob task/alice");
}

#[test]
fn a_persons_work_ships_when_named_or_needed() {
    let c = Checkout::new();
    c.put("a.txt", text(&[(5, "PERSON")]));
    c.mount();
    c.ok(ALICE, "cat a.txt; sed -i s/PERSON/ALICE/ a.txt");
    c.unmount_and_publish();
    c.ok(
        HUMAN,
        "test $(git rev-parse task/alice~) = $(git rev-parse task/human); echo x > found; ortak publish unknown",
    );
    assert_eq!(c.on_branch("task/human", "a.txt"), text(&[(5, "PERSON")]));
    assert_eq!(c.changed_on("task/unknown"), ["found"]);
}

#[test]
fn a_touch_up_after_a_publish_follows_on_the_same_branch() {
    let c = both_worked("");
    c.ok(ALICE, "ortak publish");
    c.ok(HUMAN, "cat a.txt; sed -i s/ALICE/Alice/ a.txt");
    c.unmount_and_publish();
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "Alice")]));
    assert_eq!(c.owners("a.txt"), ["5 human", "30 bob"]);
}

fn a_path_that_another_cleared_is_a_dependency((clear, take): (&str, &str)) {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(ALICE, clear);
    c.ok(BOB, take);
    assert_mentions(&c.run(BOB, "ortak publish").exits(3).said(), &["depends on alice"]);
    c.unmount_and_publish();
    assert_eq!(c.ok(HUMAN, "git ls-tree -r task/bob"), c.ok(HUMAN, "git add -A; git ls-tree -r $(git write-tree)"));
}

cases!(a_path_that_another_cleared_is_a_dependency {
    by_a_move: ("mv a.txt moved", "echo BOB > a.txt"),
    by_a_delete: ("rm a.txt", "echo BOB > a.txt"),
    for_a_move: ("rm a.txt", "mv b.txt a.txt"),
    for_a_folder: ("rm a.txt", "mkdir a.txt; echo BOB > a.txt/inner"),
    for_a_file: ("rm -r src", "echo BOB > src"),
});

#[test]
fn an_edit_to_a_file_that_another_moved_stays_at_the_old_path() {
    let c = Checkout::mounted();
    c.ok(ALICE, "mv a.txt moved");
    c.ok(BOB, "sed -i '30c BOB' moved; ortak publish");
    assert_eq!(c.changed_on("task/bob"), ["a.txt"]);
}

#[test]
fn a_generated_file_ships_whole_or_not_at_all() {
    let c = Checkout::new();
    c.put("yarn.lock", text(&[]));
    c.commit("Cargo.lock", text(&[]));
    c.mount();
    c.ok(ALICE, "sed -i '5c ALICE' Cargo.lock yarn.lock");
    c.ok(BOB, "sed -i '30c BOB' Cargo.lock a.txt");
    assert_mentions(&c.unmount_and_publish(), &["Cargo.lock", "regenerate"]);
    assert_eq!(c.changed_on("task/alice"), ["yarn.lock"]);
    assert_eq!(c.changed_on("task/bob"), ["a.txt"]);
}

fn no_branch_holds_a_fragment_of_a_file(who: &str) {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(ALICE, "echo ALICE > notes; ortak publish");
    c.ok(who, "echo MORE >> notes; echo other >> b.txt; ortak publish --branch second");
    assert_eq!(c.on_branch("second", "notes"), "ALICE\nMORE\n");
}

cases!(no_branch_holds_a_fragment_of_a_file { its_own: ALICE, anothers: BOB });

#[test]
fn a_second_move_is_stacked_on_the_first() {
    let c = Checkout::mounted();
    c.ok(ALICE, "mv a.txt one; ortak publish");
    c.ok(BOB, "cat one; mv one two; ortak publish; git merge-base --is-ancestor task/alice task/bob");
    assert_eq!(c.changed_on("task/bob"), ["a.txt", "two"]);
}

#[test]
fn a_branch_that_lacks_a_file_is_not_pushed() {
    let c = Checkout::new().shared(STALE_ONLY);
    c.ok(ALICE, "sed -i '5c ALICE' a.txt");
    c.ok(BOB, "cat a.txt; sed -i s/ALICE/BOTH/ a.txt; echo bob >> b.txt");
    c.run(BOB, "ortak publish --push").exits(3);
    assert_eq!(c.branches(), ["main"]);
    assert_mentions(&c.ok(ALICE, "ortak inbox"), &["bob", "a.txt", "ortak publish alice"]);
    c.run(BOB, "ortak publish").exits(3);
    assert_mentions(&c.run(HUMAN, "ortak sync --push").exits(3).said(), &["task/bob was not pushed", "a.txt"]);
    assert_eq!(c.ok(HUMAN, "git -C ../origin branch --list 'task/*'"), "");
    c.ok(BOB, "ortak publish --stack --push");
    assert_eq!(c.pull_request("task/bob"), ["a.txt", "b.txt"]);
}

#[test]
fn an_open_branch_follows_a_move_on_the_branch_that_it_is_stacked_on() {
    let c = both_worked(STALE_ONLY);
    c.ok(BOB, "ortak publish");
    c.ok(ALICE, "cat a.txt; mv a.txt moved");
    c.ok(BOB, "cat moved; sed -i s/ALICE/BOTH/ moved; ortak publish --stack");
    assert_eq!(c.ok(HUMAN, "git ls-tree -r task/bob"), c.ok(HUMAN, "git add -A; git ls-tree -r $(git write-tree)"));
}
