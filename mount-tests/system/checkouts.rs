//! The main job, in checkouts of every shape.

use crate::fixture::*;

/// Two agents edit, one is refused, and each gets its own branch.
fn the_whole_story(c: &Checkout) {
    let head = "cat \"$(git rev-parse --git-path HEAD)\"; git rev-parse HEAD";
    let before = c.ok(HUMAN, head);
    c.mount();
    assert_eq!(c.ok(HUMAN, "git status --porcelain"), "");
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    assert_mentions(&c.refused(ALICE, "cat ../draft > a.txt"), &["+BOB"]);
    c.ok(ALICE, "sed -i '5c ALICE' a.txt");
    c.unmount_and_publish();
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "ALICE")]));
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(30, "BOB")]));
    assert_eq!(c.ok(HUMAN, head), before);
}

fn works_with((setup, folder): (&str, &str)) {
    let mut c = Checkout::new();
    c.ok(HUMAN, setup);
    c.enter(folder);
    the_whole_story(&c);
}

cases!(works_with {
    a_detached_head: ("git checkout -q --detach", "repo"),
    a_linked_worktree: ("git worktree add -q ../linked", "linked"),
    spaces_in_its_path: ("git clone -q . '../my new project'", "my new project"),
    punctuation_in_its_path: (r#"git clone -q . "../it's,a:çay""#, "it's,a:çay"),
    packed_objects_and_refs: ("git gc -q", "repo"),
    a_separate_git_folder: ("git init -q --separate-git-dir ../git", "repo"),
    a_shallow_clone: ("git commit -q --allow-empty -m tip; git clone -q --depth 1 --no-local . ../shallow", "shallow"),
});

#[test]
fn a_repository_with_no_commit_yet() {
    let c = Checkout::empty();
    c.ok(HUMAN, "git init -q -b main; echo idea > notes.txt");
    c.mount();
    c.ok(ALICE, "echo ALICE > a.txt");
    c.refused(BOB, "echo BOB > a.txt");
    c.refused_on("notes.txt", BOB, "rm notes.txt");
    c.unmount_and_publish();
    assert_eq!(c.branches(), ["task/alice"]);
    assert_eq!(c.ok(HUMAN, "git ls-tree --name-only task/alice"), "a.txt\n");
    assert_eq!(c.on_branch("task/alice", "a.txt"), "ALICE\n");
}

#[test]
fn a_linked_worktree_has_a_history_of_its_own() {
    let mut c = Checkout::alice_behind("");
    c.unmount();
    c.ok(HUMAN, "git worktree add -q ../linked");
    c.enter("linked");
    c.mount();
    c.ok(ALICE, "cat ../draft > a.txt");
    assert_eq!(c.landings(), ["a.txt@1 alice"]);
}

#[test]
fn a_commit_in_a_linked_worktree_ends_regions() {
    let mut c = Checkout::new();
    c.ok(HUMAN, "git worktree add -q ../linked");
    c.enter("linked");
    c.mount();
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    let take = "cat a.txt; sed -i s/BOB/ALICE/ a.txt";
    c.refused(ALICE, take);
    c.ok(HUMAN, "git commit -qam bob");
    c.ok(ALICE, take);
}

#[test]
fn a_checkout_reached_through_a_symlink() {
    let c = Checkout::new();
    c.outside("ln -s repo link; ortak mount link").exits(0);
    assert!(c.is_mounted());
    c.ok(ALICE, "cd ../link; echo x >> a.txt; ortak blame $PWD/a.txt");
    assert_eq!(c.landings(), ["a.txt@1 alice"]);
}
