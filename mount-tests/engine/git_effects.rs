//! git is judged by what it would do to a ref or a file, whichever program does it.

use crate::fixture::*;

/// Debian's Python, which has libgit2's bindings and dulwich.
fn client(code: &str) -> String {
    let start = "import pygit2; from dulwich import porcelain; r = pygit2.Repository('.'); me = r.default_signature";
    format!("/usr/bin/python3 -c {}", quote(&format!("{start}; {code}")))
}

/// bob has `BOB` in `b.txt`, which everyone has seen, and the branch `side` has a new file.
fn beside_bob() -> Checkout {
    let c = Checkout::new();
    c.ok(HUMAN, "git switch -qc side; echo side > side.txt; git add .; git commit -qm side; git switch -q main");
    c.commit("main.txt", "main\n");
    c.mount();
    c.ok(BOB, "sed -i '30c BOB' b.txt; ortak release --all");
    [ALICE, HUMAN].iter().for_each(|who| _ = c.ok(who, "cat b.txt"));
    c
}

fn no_route_commits_anothers_line(route: String) {
    let c = beside_bob();
    let before = c.ok(HUMAN, "git rev-parse HEAD");
    let report = c.refused(ALICE, format!("echo alice >> main.txt; {route}"));
    assert_mentions(&report, &["bob", "+BOB", "HEAD hasn't moved"]);
    assert_eq!(c.ok(HUMAN, "git rev-parse HEAD"), before);
}

cases!(no_route_commits_anothers_line {
    a_hook: r"printf '#!/bin/sh\ngit add -u' > ../pre-commit; chmod +x ../pre-commit; git -c core.hooksPath=.. commit -m x main.txt".into(),
    a_corrected_command: "git -c help.autocorrect=immediate comit -am x".into(),
    plumbing: "git add -A; git update-ref refs/heads/main $(git commit-tree -p HEAD -m x $(git write-tree))".into(),
    a_soft_reset: "git add -A; git reset --soft $(git commit-tree -p HEAD -m x $(git write-tree))".into(),
    a_private_index: "export GIT_INDEX_FILE=.git/mine; git read-tree HEAD; git add -A; git commit -m x".into(),
    libgit2: client("r.index.add_all(); r.create_commit('HEAD', me, me, 'x', r.index.write_tree(), [r.head.target])"),
    dulwich: client("porcelain.add('.', ['b.txt']); porcelain.commit('.', 'x')"),
});

#[test]
fn a_refused_commit_leaves_no_entry_in_the_reflog() {
    let c = beside_bob();
    c.refused(ALICE, "git add -A; git commit -m swept");
    assert_omits(&c.ok(HUMAN, "git reflog; git reflog main"), &["swept"]);
}

fn no_route_discards_anothers_line((session, route): (&str, String)) {
    let c = beside_bob();
    c.ok(BOB, "git add b.txt");
    assert_mentions(&c.refused_on("b.txt", session, route), &["bob"]);
}

cases!(no_route_discards_anothers_line {
    reset_merge: (ALICE, "git reset --merge".into()),
    a_persons_reset_merge: (HUMAN, "git reset --merge".into()),
    checkout_index: (ALICE, "git reset -q; git checkout-index -af".into()),
    a_corrected_command: (ALICE, "git -c help.autocorrect=immediate rseet --hard".into()),
    libgit2_reset: (HUMAN, client("r.reset(r.head.target, pygit2.GIT_RESET_HARD)")),
    libgit2_stash: (HUMAN, client("r.stash(me)")),
    libgit2_switch: (ALICE, client("r.set_head('refs/heads/side')")),
    dulwich_reset: (ALICE, client("porcelain.reset('.', 'hard')")),
});

fn harmless_git_passes(command: String) {
    for session in [ALICE, HUMAN] {
        let c = beside_bob();
        assert_omits(&c.run(session, &command).exits(0).stderr, &["ortak:"]);
        assert_eq!((c.owners("b.txt"), c.on_branch("HEAD", "b.txt")), (vec!["30 bob".into()], text(&[]).into()));
    }
}

cases!(harmless_git_passes {
    merges: "git merge -q --no-edit side; git reset -q --keep HEAD^; git pull -q --no-rebase --no-edit . side".into(),
    a_conflict: "echo own > side.txt; git add side.txt; git commit -qm own; ! git merge side; git merge --abort
        ! git merge side; echo both > side.txt; git add side.txt; git commit -q --no-edit".into(),
    picks: "git cherry-pick side; git revert --no-edit HEAD; git commit -q --amend -m better; git revert --no-edit HEAD~2".into(),
    squashing: "echo 1 >> a.txt; git commit -qm 1 a.txt; echo 2 >> a.txt; git commit -qm 2 a.txt; git reset -q --soft HEAD~2; git commit -qm both".into(),
    untracking: "echo x > .env; git add .env; git commit -qm oops; git rm -q --cached .env; git commit -qm mend".into(),
    moving: "git mv a.txt moved; git update-index --chmod=+x main.txt; git commit -qm moved; git branch -m trunk".into(),
    housekeeping: "git gc -q --prune=now; git tag kept side; git pack-refs --all; git branch -qD side; touch .git/index.lock; rm .git/index.lock".into(),
    worktrees: "git worktree add -q ../one -b one; /usr/bin/git worktree add -q ../two side; git worktree remove ../one".into(),
    libgit2: "git tag kept side; echo own >> a.txt; ".to_owned()
        + &client("r.index.add('a.txt'); r.index.write(); r.create_commit('HEAD', me, me, 'x', r.index.write_tree(), [r.head.target]); r.branches.delete('side')"),
    an_editor_that_reads_the_index: client("r.status(); text = open('b.txt').read(); open('a.txt', 'w').write('x')"),
});

fn a_stale_index_reverts_nothing(change: &str) {
    let c = Checkout::mounted();
    let own = "export GIT_INDEX_FILE=$PWD/.git/mine";
    c.ok(ALICE, format!("{own}; git read-tree HEAD"));
    c.ok(BOB, format!("{change}; git add -A; git commit -qm bob"));
    let report =
        c.run(ALICE, format!("{own}; echo alice >> a.txt; git add a.txt; git commit -qm alice")).fails().stderr;
    assert_mentions(&report, &["undo committed changes", "git reset -q"]);
    c.ok(ALICE, format!("{own}; git reset -q; git commit -qm alice a.txt; git diff --quiet HEAD"));
}

cases!(a_stale_index_reverts_nothing {
    an_edit: "echo bob >> b.txt",
    a_new_file: "echo bob > new",
    a_deletion: "rm b.txt"
});

fn a_soft_reset_reverts_nothing(upstream: &str) {
    let c = Checkout::new().shared("");
    c.ok(ALICE, "echo alice >> a.txt; git commit -qam draft");
    c.pushes_to("main", upstream);
    let squash = "git fetch -q; git reset -q --soft origin/main; echo more >> a.txt; git commit -qam squashed";
    assert_mentions(&c.run(ALICE, squash).fails().stderr, &["undo committed changes"]);
}

cases!(a_soft_reset_reverts_nothing { a_new_file: "echo up > new", her_own_file: "sed -i '5c UP' a.txt" });

fn a_stash_entry_is_its_makers(setup: &str) {
    let c = Checkout::new();
    c.ok(HUMAN, setup);
    c.mount();
    c.ok(ALICE, "echo alice >> a.txt; git stash push -q a.txt");
    c.ok(BOB, "echo bob >> b.txt; git stash push -q b.txt; git gc -q");
    for command in [
        "git stash pop",
        "git stash drop 0",
        "git stash clear",
        "git update-ref -d refs/stash",
        "git reflog delete --updateref stash@{0}",
    ] {
        assert_mentions(&c.refused_on("b.txt", ALICE, command), &["bob's", "stash@{1}"]);
    }
    c.ok(ALICE, "git stash pop -q 1");
    c.ok(BOB, "git stash pop -q");
    assert_eq!([c.owners("a.txt"), c.owners("b.txt")], [["41 alice"], ["41 bob"]]);
}

cases!(a_stash_entry_is_its_makers { in_files: ":", in_tables: crate::system::git_features::REFTABLE });

#[test]
fn a_switch_either_happens_and_is_told_or_is_refused() {
    let c = Checkout::mounted();
    c.ok(BOB, "ortak intent waiting");
    assert_eq!(c.run(ALICE, "git checkout -q --orphan notes; git commit -qm notes").exits(0).stderr, "");
    assert_mentions(
        &c.ok(BOB, "ortak inbox; seq 500 | tee -a a.txt b.txt src/c.txt > new"),
        &["alice", "from main to notes"],
    );
    let report = c.refused(ALICE, "git checkout --orphan more");
    assert!(report.lines().count() <= 25 && report.lines().nth(1).unwrap().contains("ortak publish"), "{report}");
    assert_eq!(c.ok(HUMAN, "git branch --show-current"), "notes\n");
}

fn an_agent_cannot_delete_the_repository(command: &str) {
    let c = Checkout::mounted();
    let state = "git fsck --strict; git for-each-ref; git reflog main; git status --porcelain; git config -l";
    let before = c.ok(HUMAN, state);
    assert_mentions(&c.refused(ALICE, command), &["It stays"]);
    assert_eq!(c.ok(HUMAN, state), before);
}

cases!(an_agent_cannot_delete_the_repository {
    whole: "rm -rf .git",
    moved: "mv .git old",
    its_objects: "find .git/objects -type f -delete",
    its_branch: "git pack-refs --all; git update-ref -d refs/heads/main",
});

#[test]
fn a_nested_repository_can_be_removed_in_any_order_and_what_is_left_is_tracked() {
    let c = beside_bob();
    c.ok(ALICE, "git worktree add -q inner; git worktree remove inner; git clone -q . copy");
    c.ok(ALICE, python("import os, shutil; shutil.rmtree('copy/.git'); shutil.rmtree('copy')"));
    assert_eq!(c.log().len(), 1);
    c.ok(ALICE, "git clone -q . kept; rm -rf kept/.git; echo alice >> kept/main.txt");
    assert_eq!(c.authors("kept/main.txt").last().unwrap(), ALICE);
}

#[test]
fn a_stash_of_what_is_staged_is_judged_by_what_is_staged() {
    let c = beside_bob();
    c.ok(ALICE, "echo alice >> main.txt; git add main.txt; git stash push -q --staged; git bisect start --no-checkout");
    assert_mentions(&c.refused_on("b.txt", ALICE, "git add b.txt; git stash push --staged"), &["bob"]);
}
