//! The shared repository: others' commits, its settings, its place and its locks.

use crate::fixture::*;

const TIP: &str = "git rev-parse main";

/// bob has made the last commit, and nobody has uncommitted work.
fn after_bobs_commit(c: Checkout) -> Checkout {
    c.ok(BOB, "sed -i '30c BOB' a.txt; git commit -qm bob a.txt");
    c
}

fn a_reset_over_anothers_commit_changes_nothing(command: &str) {
    let c = after_bobs_commit(Checkout::new().shared(""));
    let before = c.ok(HUMAN, TIP);
    assert_mentions(&c.refused(ALICE, command), &["is bob's", "Nothing was changed"]);
    assert_eq!((c.ok(HUMAN, TIP), c.ok(HUMAN, "git status --porcelain")), (before, String::new()));
    c.ok(BOB, command);
    assert_eq!(c.ok(HUMAN, TIP), c.ok(HUMAN, "git rev-parse origin/main"));
}

cases!(a_reset_over_anothers_commit_changes_nothing {
    hard: "git reset -q --hard HEAD~",
    soft: "git reset --soft @^",
    mixed: "git reset -q $(git rev-parse --short HEAD~1)",
    keep: "git reset -q --keep origin/main",
    to_upstream: "git reset -q --hard @{u}",
    by_the_reflog: "git reset -q --hard HEAD@{1}",
    checkout: "git checkout -qB main HEAD~",
    rebase: "git rebase -q --onto HEAD~ HEAD",
});

fn no_route_drops_anothers_commit(command: &str) {
    let c = after_bobs_commit(Checkout::mounted());
    let before = c.ok(HUMAN, TIP);
    assert_mentions(&c.run(ALICE, command).fails().stderr, &["is bob's"]);
    assert_eq!(c.ok(HUMAN, TIP), before);
    c.ok(ALICE, "git rebase --abort || git switch -q main; git fsck --strict; git diff --quiet main");
}

cases!(no_route_drops_anothers_commit {
    plumbing: "git update-ref refs/heads/main HEAD~",
    a_push: "git -c receive.denyCurrentBranch=ignore push -f --receive-pack='git -c receive.denyCurrentBranch=ignore receive-pack' . HEAD~:refs/heads/main",
    a_rare_name: "git reset --soft ':/files'",
    a_rebase: "GIT_SEQUENCE_EDITOR='sed -i s/^pick/drop/' git rebase -i HEAD~",
    a_rebase_that_edits_it: "GIT_COMMITTER_NAME=A git rebase -x 'echo x >> a.txt; git commit -qa --amend --no-edit' --no-ff HEAD~",
    from_another_branch: "git switch -qc mine; git branch -f main HEAD~",
    by_deleting_the_branch: "git switch -q --detach HEAD~; git branch -D main",
    with_no_lock: "old=$(git rev-parse HEAD~); echo $old > .git/refs/heads/main",
    with_no_lock_once_packed: "git pack-refs --all; old=$(git rev-parse HEAD~); echo $old > .git/refs/heads/main",
    by_a_move: "git rev-parse HEAD~ > old; mv old .git/refs/heads/main",
});

fn the_shared_name_comes_back_only_with_its_commits(command: &str) {
    let c = after_bobs_commit(Checkout::mounted());
    let before = c.ok(HUMAN, TIP);
    c.ok(ALICE, "git branch -m main old");
    c.crash();
    assert_mentions(&c.run(ALICE, command).fails().stderr, &["is bob's"]);
    assert_eq!(c.ok(HUMAN, "git status --porcelain; git branch --list main"), "");
    c.ok(ALICE, "git branch -m old main");
    assert_eq!(c.ok(HUMAN, TIP), before);
}

cases!(the_shared_name_comes_back_only_with_its_commits {
    checkout: "git checkout -b main HEAD~",
    branch: "git branch main HEAD~",
    a_rename: "git branch new HEAD~; git branch -m new main",
    plumbing: "echo create refs/heads/main HEAD~ | git update-ref --stdin",
});

/// The person has a commit that only the branch `mine` has, and one that only the tag `v1` has.
const UNMERGED: &str = "git branch mine $(git commit-tree -p HEAD -m wip HEAD^{tree})
    git tag -a -m v1 v1 $(git commit-tree -p HEAD -m tagged HEAD^{tree})";

fn an_agent_loses_no_commit_of_anothers((setup, command): (&str, &str)) {
    let c = Checkout::new();
    c.ok(HUMAN, format!("{UNMERGED}; {setup}"));
    c.mount();
    assert_mentions(&c.run(ALICE, command).fails().stderr, &["would lose commit"]);
    c.ok(ALICE, "git reflog expire --expire=now --all; git gc -q --prune=now");
    assert_mentions(&c.ok(HUMAN, "git log --all --format=%s"), &["wip", "tagged"]);
    c.ok(HUMAN, "git tag -d v1");
}

const BY_PLUMBING: &str = "echo delete refs/heads/mine | git update-ref --stdin";

cases!(an_agent_loses_no_commit_of_anothers {
    deleted: (":", "git branch -D mine"),
    moved: (":", "git branch -f mine main"),
    renamed_over: (":", "git branch other; git branch -M other mine"),
    renamed_first: (":", "git branch -m mine other; git branch -D other"),
    a_tag: (":", "git tag -d v1"),
    plumbing: (":", BY_PLUMBING),
    packed: ("git pack-refs --all", BY_PLUMBING),
    reftable: ("rm -rf .git; git init -q --ref-format=reftable -b main; git add -A; git commit -qm files
        git branch mine $(git commit-tree -p HEAD -m wip HEAD^{tree}); git tag v1 $(git commit-tree -m tagged HEAD^{tree})", BY_PLUMBING),
});

#[test]
fn an_agent_tidies_its_own_and_merged_branches() {
    let c = Checkout::new().shared("");
    c.pushes_to("main", "sed -i '28c MATE' a.txt");
    c.ok(HUMAN, format!("{UNMERGED}; git branch merged"));
    c.ok(ALICE, "git branch -d merged; git branch -m mine renamed; git pack-refs --all; git gc -q --prune=now");
    c.ok(ALICE, "git fetch -q --refmap= origin main:review; git branch -D review");
    c.ok(
        ALICE,
        "git worktree add -q ../own -b own; cd ../own; echo x >> a.txt; git commit -qam x; echo y >> a.txt
        git commit -qa --amend -m y; git rebase -q renamed; git reset -q --hard main; echo z >> a.txt; git commit -qam z",
    );
    c.ok(ALICE, "git worktree remove ../own");
    assert_mentions(&c.refused(BOB, "git branch -D own"), &["is alice's"]);
    c.ok(ALICE, "git branch -D own; echo x >> b.txt; ortak publish");
    c.ok(HUMAN, "echo y >> a.txt");
    c.crash();
    c.ok(ALICE, "ortak drop alice; ! git rev-parse -q --verify task/alice");
}

fn in_a_linked_worktree() -> Checkout {
    let mut c = Checkout::new();
    c.ok(HUMAN, format!("{UNMERGED}; git worktree add -q ../linked"));
    c.enter("linked");
    c.mount();
    c
}

/// The command with which the session's last message ends.
fn suggestion(c: &Checkout, session: &str, start: &str) -> String {
    let inbox = c.ok(session, "ortak inbox");
    let at = inbox.rfind(start).unwrap_or_else(|| panic!("{inbox}"));
    inbox[at..].lines().next().unwrap().to_owned()
}

fn a_commit_that_is_dropped_in_a_linked_worktree_is_kept(command: &str) {
    let c = after_bobs_commit(in_a_linked_worktree());
    c.ok(ALICE, command);
    c.ok(ALICE, "git reflog expire --expire=now --all; git gc -q --prune=now");
    let way_back = suggestion(&c, BOB, "git merge");
    assert_eq!(suggestion(&c, HUMAN, "git merge"), way_back);
    c.ok(BOB, way_back);
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
}

cases!(a_commit_that_is_dropped_in_a_linked_worktree_is_kept {
    a_rebase: "GIT_SEQUENCE_EDITOR='sed -i s/^pick/drop/' git rebase -qi HEAD~",
    a_rename: "git branch -m linked old; git checkout -qb linked HEAD~",
});

#[test]
fn a_librarys_commit_in_a_linked_worktree_is_told_of() {
    let c = in_a_linked_worktree();
    assert_mentions(&c.refused(ALICE, "git branch -D mine"), &["would lose commit"]);
    c.ok(BOB, "echo bob >> b.txt; git commit -qam bob; git commit -q --amend -m better; sed -i '30c BOB' a.txt");
    c.ok(HUMAN, "git commit -qam all; git reset -q HEAD~");
    assert_omits(&(c.ok(BOB, "ortak inbox") + &c.ok(HUMAN, "ortak inbox")), &["Commit"]);
    c.ok(BOB, "sed -i '20c BOB' a.txt");
    let commit =
        "import pygit2; r = pygit2.Repository('.'); me = r.default_signature; r.index.add_all(); r.index.write()
r.create_commit('HEAD', me, me, 'x', r.index.write_tree(), [r.head.target])";
    c.ok(ALICE, format!("/usr/bin/python3 -c {}", quote(commit)));
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["lines of bob's in a.txt"]);
    c.ok(HUMAN, suggestion(&c, HUMAN, "git reset"));
    assert_mentions(&c.ok(HUMAN, "ortak diff bob"), &["+BOB"]);
}

#[test]
fn a_branch_that_an_agent_has_left_stays_guarded_by_the_next_daemon() {
    let c = after_bobs_commit(Checkout::mounted());
    c.ok(ALICE, "git switch -qc mine");
    c.crash();
    assert_mentions(&c.refused(ALICE, "git branch -f main HEAD~"), &["is bob's"]);
}

#[test]
fn a_commit_from_before_the_mount_stays_in_a_shallow_clone_too() {
    let mut c = Checkout::new();
    c.ok(
        HUMAN,
        "for n in 1 2 3; do git commit -q --allow-empty -m $n; done; git clone -q --depth 2 --no-local . ../shallow",
    );
    c.enter("shallow");
    c.mount();
    c.ok(ALICE, "echo x >> a.txt; git commit -qam own; git reset -q --hard HEAD~");
    assert_mentions(&c.refused(ALICE, "git reset --hard HEAD~"), &["wasn't made by you"]);
    c.ok(HUMAN, "git reset -q --hard HEAD~");
}

#[test]
fn a_rebase_may_copy_anothers_commit_which_stays_theirs() {
    let c = after_bobs_commit(Checkout::new().shared(""));
    c.pushes_to("main", "sed -i '28c MATE' a.txt");
    c.ok(ALICE, "git pull -q --rebase");
    assert_eq!(c.ok(HUMAN, "git log --format=%s -2"), "bob\nsuggestion\n");
    assert_mentions(&c.refused(ALICE, "git reset --hard HEAD~"), &["is bob's"]);
    c.ok(ALICE, "git switch -qc try; echo x >> b.txt; git commit -qam try; git switch -q main; git branch -qD try");
}

fn a_client_that_takes_no_lock_commits_only_its_own(setup: &str) {
    let c = Checkout::new();
    c.ok(HUMAN, setup);
    c.mount();
    c.ok(BOB, "sed -i '30c BOB' b.txt");
    let commit = |paths: &str| {
        let write =
            python("import sys; open('.git/refs/heads/main', 'wb', buffering=0).write(os.environb[b'new'] + b'\\n')");
        format!("git reset -q; git add {paths}; export new=$(git commit-tree -p HEAD -m x $(git write-tree)); {write}")
    };
    let before = c.ok(ALICE, format!("echo alice >> a.txt; {TIP}"));
    assert_mentions(&c.refused(ALICE, commit("-A")), &["bob", "+BOB"]);
    assert_eq!(c.ok(HUMAN, TIP), before);
    c.ok(ALICE, commit("a.txt"));
    assert_eq!((c.on_branch("main", "a.txt"), c.owners("a.txt").len()), ((text(&[]) + "alice\n").into(), 0));
    c.ok(ALICE, "git commit -q --amend -m own; git fsck --strict");
}

cases!(a_client_that_takes_no_lock_commits_only_its_own { loose: ":", packed: "git pack-refs --all" });

fn a_commit_in_a_submodule_holds_only_its_makers_lines(setup: &str) {
    let c = Checkout::new();
    c.ok(HUMAN, "git config --global protocol.file.allow always; git clone -q . ../sub");
    c.ok(HUMAN, format!("{setup}; git commit -qm sub"));
    c.mount();
    c.ok(BOB, "sed -i '30c BOB' sub/a.txt");
    assert_mentions(&c.refused(ALICE, "cd sub; echo alice >> b.txt; git commit -qam all"), &["bob", "+BOB"]);
    c.ok(BOB, "git -C sub commit -qm bob a.txt");
    assert_mentions(&c.refused(ALICE, "git -C sub reset --soft HEAD~"), &["is bob's"]);
    c.ok(ALICE, "cd sub; sed -i '1c ALICE' a.txt; git commit -qam own; git reset -q --soft HEAD~");
}

cases!(a_commit_in_a_submodule_holds_only_its_makers_lines {
    on_a_branch: "git submodule -q add ../sub sub",
    detached: "git submodule -q add ../sub sub; git -C sub switch -q --detach",
    with_its_own_git_folder: "git clone -q ../sub sub; git submodule -q add ../sub sub",
});

#[test]
fn a_linked_worktree_is_guarded_by_gits_arguments() {
    let mut c = Checkout::new();
    c.ok(HUMAN, "git worktree add -q ../linked");
    c.enter("linked");
    c.mount();
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    let plumbing = "git update-ref HEAD $(git commit-tree -p HEAD -m x $(git write-tree))";
    for command in
        ["git commit -am all", "cd src; git commit -m x ../a.txt", "git stash", "git add -A; git commit -m x", plumbing]
    {
        assert_mentions(&c.refused(ALICE, command), &["bob", "+BOB"]);
    }
    c.refused(ALICE, "git config core.hooksPath /dev/null");
    c.ok(ALICE, "git reset -q; git config user.name A; echo alice >> b.txt; git commit -qm own b.txt; git commit -q --amend -m better");
    c.ok(BOB, "git commit -qam bob");
    for command in ["git reset --hard HEAD~", "git rebase --onto HEAD~ HEAD"] {
        assert_mentions(&c.refused(ALICE, command), &["is bob's"]);
    }
    c.ok(BOB, "git reset -q --soft HEAD~");
    assert_eq!(c.ok(HUMAN, "git log --format=%s -1"), "better\n");
}

fn an_agent_leaves_the_shared_settings(command: &str) {
    let c = Checkout::mounted();
    c.ok(HUMAN, "git config core.hooksPath hooks");
    c.ok(
        ALICE,
        "git config core.hooksPath hooks; git config user.name A; git init -q; printf '[a]\\nb = c\\n' >> .git/config",
    );
    let before = c.ok(HUMAN, "cat .git/config");
    assert_mentions(&c.refused(ALICE, command), &["It stays as it was"]);
    assert_eq!(c.ok(HUMAN, "cat .git/config"), before);
    c.ok(HUMAN, "test ! -e .git/config.lock");
}

cases!(an_agent_leaves_the_shared_settings {
    hooks: "git config core.hooksPath /dev/null",
    unset: "git config --unset core.hooksPath",
    bare: "git config core.bare true",
    work_tree: "git config core.worktree ..",
    an_include: "git config include.path ../mine",
    appended: r"/usr/bin/printf '[core]\nhooksPath = x\n' >> .git/config",
    written_over: "echo '[core]' > .git/config",
    garbled: "echo 'no [ setting' >> .git/config",
    by_sed: "sed -i s/hooks$/other/ .git/config",
});

fn nobody_moves_git_away_under_agents(place: &str) {
    let c = Checkout::mounted();
    c.ok(BOB, "echo bob >> a.txt");
    assert_mentions(&c.refused(HUMAN, format!("mv .git {place}")), &["under bob", "ortak force"]);
    c.ok(BOB, "git fsck --strict; test -e .git/description; git commit -qam bob");
}

cases!(nobody_moves_git_away_under_agents { beside: ".git_disabled", off_the_mount: "../backup" });

#[test]
fn a_person_may_force_git_away_and_back() {
    let c = Checkout::mounted();
    c.ok(BOB, "echo bob >> a.txt");
    c.ok(HUMAN, "ortak force -- sh -c 'echo off >> .gitignore; mv .git off; mv off .git'");
}

#[test]
fn only_a_dead_holders_lock_is_removed() {
    let c = Checkout::mounted();
    c.put("../editor", "echo $PPID > ../git; echo paused; read -r _ || :");
    let bob = c.paused(BOB, "echo bob >> a.txt; GIT_EDITOR='. ../editor; :' git commit a.txt 2>&1");
    c.ok(HUMAN, "touch .git/mine.lock");
    assert_mentions(&c.run(ALICE, "echo alice >> b.txt; git commit -qm own b.txt").fails().stderr, &["index.lock"]);
    c.ok(HUMAN, "kill -KILL $(cat ../git)");
    bob.finish().fails();
    eventually("the lock is gone", || c.run(HUMAN, "test -e .git/index.lock").code != 0);
    c.ok(ALICE, "git commit -qm own b.txt; test -e .git/mine.lock");
}
