//! git may not sweep up another's uncommitted work, and serves one's own as on a plain disk.

use crate::fixture::*;

/// Everything that a refused command must leave as it was.
const STATE: &str = "git for-each-ref; git symbolic-ref HEAD; git ls-files -s; git status --porcelain; git diff
    find .git -name '*.lock' -o -name 'rebase-*' -o -name '*_HEAD' ! -name FETCH_HEAD ! -name ORIG_HEAD";

/// bob has `BOB` in `src/c.txt` and a new file, alice has a line in `b.txt`, and both have seen it all.
fn both_at_work(settings: &str) -> Checkout {
    let c = Checkout::new();
    c.ok(HUMAN, "git switch -qc other && echo x >> a.txt && git commit -qam other && git switch -q main");
    c.mount_with(settings);
    c.ok(BOB, "sed -i '30c BOB' src/c.txt && echo new > bob.txt");
    c.ok(ALICE, "echo own >> b.txt && cat src/c.txt bob.txt");
    c
}

fn is_refused_before_it_changes_anything((session, command): (&str, &str)) {
    let c = both_at_work("");
    let before = c.ok(HUMAN, STATE);
    let report = c.refused_on("src/c.txt", session, command);
    assert_mentions(&report, &["bob", "src/c.txt", "+BOB", "ortak "]);
    assert_eq!(report.matches("ortak: refused").count(), 1, "{report}");
    assert_eq!(c.ok(HUMAN, STATE), before);
}

cases!(is_refused_before_it_changes_anything {
    stash: (ALICE, "git stash"),
    stash_of_a_folder: (ALICE, "git stash push -m note -- src"),
    reset: (ALICE, "git reset --har"),
    rebase: (ALICE, "git rebase --autostash other"),
    merge_with_autostash: (ALICE, "git merge --autostash other"),
    switch: (ALICE, "git switch other"),
    checkout: (ALICE, "git checkout other"),
    new_branch: (ALICE, "git checkout -qb mine"),
    detach: (ALICE, "git switch --detach"),
    symbolic_ref: (ALICE, "git symbolic-ref HEAD refs/heads/other"),
    forced_checkout: (ALICE, "git checkout -f"),
    restore_everything: (ALICE, "git restore ."),
    restore_from_a_folder: (ALICE, "cd src && git checkout c.txt"),
    commit_all: (ALICE, "git commit -qam all"),
    commit_by_path: (ALICE, "git -C src commit -qm theirs c.txt"),
    alias: (ALICE, "git -c alias.wipe='reset --hard' wipe"),
    shell_alias: (ALICE, "git -c 'alias.hide=!git stash -q' hide"),
    from_outside: (ALICE, r#"here=$PWD; cd / && git -C "$here" -c a.b=c stash"#),
    a_persons_stash: (HUMAN, "git stash"),
    a_persons_switch: (HUMAN, "git switch other"),
    a_persons_restore_of_unseen_lines: (HUMAN, "git restore ."),
});

fn passes(command: &str) {
    let c = both_at_work("");
    c.ok(ALICE, command);
    assert_eq!((c.owners("src/c.txt"), c.read("bob.txt")), (vec!["30 bob".to_owned()], "new\n".to_owned()));
}

cases!(passes {
    reading_and_adding: "git status && git log && git diff && git add -A && git reset -q && git fetch -q . && git branch x && git tag v",
    committing_by_path: "git commit -qm own b.txt",
    committing_what_is_staged: "git add b.txt && git commit -qm own",
    amending_ones_own: "git commit -qm own b.txt && echo more >> b.txt && git commit -q --amend --no-edit b.txt",
    stashing_ones_own: "git stash push -q b.txt && git stash pop -q",
    restoring_ones_own: "git checkout b.txt && git diff --quiet b.txt",
    staying_on_the_branch: "git checkout -q main",
    a_fast_forward: "git merge -q --ff-only other",
    another_worktree: "git worktree add -q ../tree other && cd ../tree && git checkout -qb more && git reset -q --hard main",
});

#[test]
fn what_is_staged_decides_a_plain_commit() {
    let c = Checkout::mounted();
    c.ok(ALICE, "sed -i '5c ALICE' a.txt && git add a.txt");
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    c.ok(ALICE, "git commit -qm own && git add a.txt");
    assert_mentions(&c.refused(ALICE, "git commit -qm theirs"), &["bob", "+BOB"]);
    c.ok(HUMAN, "git commit -qm anything");
    assert_eq!(c.owners("a.txt"), [""; 0]);
}

#[test]
fn a_later_commit_hook_that_stashes_leaves_others_work_alone() {
    let c = both_at_work("");
    c.ok(HUMAN, r"mkdir -p .git/hooks; printf '#!/bin/sh\ngit stash -q --keep-index\n' > .git/hooks/commit-msg; chmod +x .git/hooks/commit-msg");
    let before = c.state();
    c.ok(ALICE, "git add b.txt && git commit -qm own");
    assert_eq!(c.state(), before);
    assert_eq!(c.ok(HUMAN, "git stash list; git show --format= --name-only"), "b.txt\n");
}

#[test]
fn an_agent_never_amends_anothers_commit() {
    let c = Checkout::mounted();
    c.refused(ALICE, "git commit -q --amend -m mine");
    c.ok(BOB, "echo BOB >> a.txt && git commit -qam bob");
    assert_mentions(&c.refused(ALICE, "git commit -q --amend -m mine"), &["bob"]);
    c.ok(HUMAN, "git commit -q --amend -m tidy");
}

#[test]
fn clean_removes_only_the_callers_own() {
    let c = both_at_work("");
    assert_mentions(&c.refused_on("bob.txt", ALICE, "echo x > mine.txt && git clean -fdq"), &["bob"]);
    assert_eq!(c.bytes("mine.txt"), None);
}

#[test]
fn alone_in_the_checkout_git_is_as_on_a_plain_disk() {
    let c = Checkout::mounted();
    c.ok(
        ALICE,
        "sed -i '5c ALICE' a.txt && echo x > new.txt && git stash -uq && git switch -qc work && git stash pop -q",
    );
    assert_eq!(c.owners("a.txt"), ["5 alice"]);
    c.ok(ALICE, "git add -A && git commit -qm work && git switch -q main && echo y >> b.txt && git commit -qam main");
    c.ok(
        ALICE,
        "git switch -q work && git rebase -q main && git commit -q --amend -m better && git reset -q --hard main",
    );
    assert_eq!(c.read("a.txt"), text(&[]));
}

#[test]
fn published_work_of_an_ended_session_may_go() {
    let c = Checkout::mounted();
    c.ok(HUMAN, "ortak run bob -- sed -i '30c BOB' a.txt");
    c.refused(ALICE, "git reset -q --hard");
    c.ok(HUMAN, "ortak publish bob");
    c.ok(ALICE, "git reset -q --hard");
    assert_eq!(c.read("a.txt"), text(&[]));
}

#[test]
fn a_forced_stash_and_pop_keeps_the_owners() {
    let c = both_at_work("");
    c.ok(HUMAN, "ortak force -- git stash -uq && git stash pop -q");
    assert_eq!([c.owners("src/c.txt"), c.owners("b.txt"), c.owners("bob.txt")], [["30 bob"], ["41 alice"], ["1 bob"]]);
}

#[test]
fn the_guard_can_be_turned_off() {
    both_at_work("[gate]\ngit = false\n").ok(ALICE, "git commit -qam all");
}
