//! Each agent's work leaves as its own branch.

mod bases;
mod branches;
mod commits;
mod functions;
mod lives;
mod names;
mod pull_requests;
mod random;
mod review;
mod riders;
mod selection;
mod stacks;
mod tasks;
mod words;

use crate::fixture::*;

/// Lines 5 and 30 of `a.txt` are alice's and bob's, and bob has also made `bob.txt`.
pub fn both_worked(settings: &str) -> Checkout {
    let c = Checkout::mounted_with(settings);
    c.ok(ALICE, "sed -i '5c ALICE' a.txt");
    c.ok(BOB, "sed -i '30c BOB' a.txt; echo BOB > bob.txt");
    c
}

#[test]
fn unmount_gives_each_agent_its_own_lines_and_names_the_rest() {
    let c = both_worked("");
    c.ok(HUMAN, "echo PERSON >> b.txt");
    c.ok(CAROL, "cat a.txt");
    let said = c.unmount_and_publish();
    assert_mentions(&said, &["task/alice", "task/bob", "b.txt"]);
    assert_eq!(c.branches(), ["main", "task/alice", "task/bob"]);
    assert_eq!(c.changed_on("task/alice"), ["a.txt"]);
    assert_eq!(c.changed_on("task/bob"), ["a.txt", "bob.txt"]);
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "ALICE")]));
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(30, "BOB")]));
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE"), (30, "BOB")]));
    c.ok(HUMAN, "git fsck --strict");
}

#[test]
fn it_moves_neither_head_nor_the_index_nor_a_file() {
    let c = both_worked("");
    c.ok(BOB, "git add bob.txt");
    let state = "git symbolic-ref HEAD; git rev-parse HEAD; git ls-files -s; git diff
        stat -c '%n %i %y' *.txt";
    let before = c.ok(HUMAN, state);
    c.ok(ALICE, "ortak publish");
    assert_eq!(c.ok(HUMAN, state), before);
    assert_eq!(c.branches(), ["main", "task/alice"]);
    c.ok(HUMAN, "test $(git rev-parse task/alice~) = $(git rev-parse @)");
}

#[test]
fn it_works_unmounted() {
    let c = both_worked("");
    c.unmount();
    c.ok(HUMAN, "ortak publish alice");
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "ALICE")]));
}

#[test]
fn functions_that_touch_come_apart_whole() {
    let function = |name: &str| format!("\nfn {name}() {{\n    {name}_body();\n}}\n");
    let c = Checkout::new();
    c.commit("lib.rs", function("first"));
    c.mount();
    for session in [ALICE, BOB] {
        let append = format!("printf %s {} >> lib.rs", quote(&function(session)));
        c.ok(session, append);
    }
    c.unmount_and_publish();
    for session in [ALICE, BOB] {
        let published = c.on_branch(&format!("task/{session}"), "lib.rs");
        assert_eq!(published, function("first") + &function(session));
    }
}

#[test]
fn edits_and_deletions_that_touch_come_apart() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(ALICE, "sed -i '10c ALICE' a.txt");
    c.ok(BOB, "sed -i -e '9c BOB' -e 11d a.txt");
    c.unmount_and_publish();
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(10, "ALICE")]));
    let bobs = text(&[(9, "BOB")]).replace("row 11\n", "");
    assert_eq!(c.on_branch("task/bob", "a.txt"), bobs);
}

fn a_lone_agents_branch_is_the_working_tree(work: &str) {
    let c = Checkout::mounted();
    c.ok(ALICE, work);
    c.unmount_and_publish();
    assert_eq!(c.ok(HUMAN, "git ls-tree -r task/alice"), c.ok(HUMAN, "git add -A; git ls-tree -r $(git write-tree)"));
}

cases!(a_lone_agents_branch_is_the_working_tree {
    after_a_delete: "rm -r b.txt src",
    after_moves: "mv src lib; mv a.txt lib/; echo x >> lib/a.txt",
    after_a_swap: "echo x >> a.txt; mv a.txt z; mv b.txt a.txt; mv z b.txt",
    after_a_mode_change: "chmod +x a.txt; install -m 755 b.txt tool",
    after_symlinks: "ln -s nowhere link; ln -sf a.txt b.txt",
    after_a_binary_file: "head -c 9999 /dev/urandom > blob",
    after_a_file_that_came_and_went: "echo x > scratch; echo x >> a.txt; rm scratch",
    after_a_file_became_a_folder: "rm a.txt; mkdir a.txt; echo x > a.txt/inner",
    after_a_folder_became_a_file: "rm -r src; echo x > src",
    after_a_path_became_ignored: "echo x > run.out; echo '*.out' >> .gitignore",
});

#[test]
fn work_that_depends_on_anothers_is_left_out_and_named() {
    let c = both_worked(STALE_ONLY);
    c.ok(BOB, "cat a.txt; sed -i s/ALICE/BOTH/ a.txt");
    let said = c.run(HUMAN, "ortak publish bob").exits(3).said();
    assert_mentions(&said, &[ALICE, "a.txt"]);
    assert_eq!(c.changed_on("task/bob"), ["bob.txt"]);
}

#[test]
fn the_next_publish_adds_a_commit_to_the_same_branch() {
    let c = both_worked("");
    let first = c.ok(ALICE, "ortak publish >&2; git rev-parse task/alice");
    c.unmount();
    c.mount();
    c.ok(ALICE, "sed -i s/ALICE/LATER/ a.txt; ortak publish");
    assert_eq!(c.ok(HUMAN, "git rev-parse task/alice~"), first);
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "LATER")]));
}

#[test]
fn nothing_new_makes_no_commit() {
    let c = both_worked("");
    let first = c.ok(ALICE, "ortak publish >&2; git rev-parse task/alice");
    c.unmount_and_publish();
    assert_eq!(c.ok(HUMAN, "git rev-parse task/alice"), first);
}

#[test]
fn committed_work_is_not_published() {
    let c = both_worked("");
    c.ok(HUMAN, "git commit -qam 'take a.txt'");
    c.unmount_and_publish();
    assert_eq!(c.branches(), ["main", "task/bob"]);
    assert_eq!(c.changed_on("task/bob"), ["bob.txt"]);
}

#[test]
fn a_branch_that_is_not_the_sessions_own_is_never_moved() {
    let c = both_worked("");
    c.ok(HUMAN, "git branch task/alice");
    assert_mentions(&c.run(ALICE, "ortak publish").said(), &["task/alice"]);
    assert!(c.changed_on("task/alice").is_empty());
}

#[test]
fn the_prefix_is_a_setting() {
    let c = both_worked("[publish]\nbranch_prefix = \"agents/\"\n");
    c.unmount_and_publish();
    assert_eq!(c.branches(), ["agents/alice", "agents/bob", "main"]);
}
