//! A commit hook that stashes whatever isn't staged runs beside others' work, and takes none of it away.

use crate::fixture::*;

/// As lint-staged does: it stashes the rest, fixes and stages its files, and puts the rest back.
const FIXER: &str = "#!/bin/sh -e
git stash -q --keep-index
touch ../begun; until test -e ../go; do sleep 0.05; done
sed -i s/untidy/tidy/ a.txt; git add a.txt
git stash drop -q
";

fn with_hook(name: &str, script: &str) -> Checkout {
    let c = Checkout::new();
    c.put(".git/script", script);
    c.ok(HUMAN, format!("chmod +x .git/script; mkdir -p .git/hooks; ln -s ../script .git/hooks/{name}"));
    c.mount();
    c.ok(BOB, "echo BOB >> b.txt");
    c
}

cases!(its_fix_is_committed_and_nobodys_work_leaves {
    an_agent: (ALICE, "git add a.txt; git commit -qm mine"),
    by_path: (ALICE, "git commit -qm mine a.txt"),
    a_person: (HUMAN, "git add a.txt; git commit -qm mine"),
});

fn its_fix_is_committed_and_nobodys_work_leaves((session, commit): (&str, &str)) {
    let c = with_hook("pre-commit", FIXER);
    let committer = c.start(session, format!("sed -i 5cuntidy a.txt; {commit}"));
    eventually("the hook", || c.top().join("begun").exists());
    c.ok(BOB, "grep BOB b.txt; sed -i 30cBOB a.txt; touch ../go");
    committer.finish().exits(0);
    assert_eq!(c.on_branch("main", "a.txt"), text(&[(5, "tidy")]));
    assert_eq!((c.read("a.txt"), c.owners("a.txt")), (text(&[(5, "tidy"), (30, "BOB")]), vec!["30 bob".to_owned()]));
    assert_eq!(c.ok(HUMAN, "git stash list; git fsck --no-dangling; cat .git/hooks/pre-commit"), FIXER);
}

/// As pre-commit does in every stage, it takes whatever isn't staged out of the files, and puts it back.
const STASHER: &str = "#!/bin/sh -e\ngit stash -q; ! grep BOB b.txt; git stash pop -q || :; touch ../ran\n";

const COMMIT: &str = "git commit -qm mine a.txt";

cases!(every_stage_gets_the_view {
    prepare_commit_msg: ("prepare-commit-msg", COMMIT),
    commit_msg: ("commit-msg", COMMIT),
    post_commit: ("post-commit", COMMIT),
    pre_push: ("pre-push", "git push -q ../origin main"),
    a_publishs_push: ("pre-push", "git remote add origin ../origin; ortak publish --push"),
    in_a_user_namespace: ("pre-commit", "unshare -Ur git commit -qm mine a.txt"),
    with_its_own_proc: ("pre-commit", "unshare -Urpf --mount-proc git commit -qm mine a.txt"),
});

fn every_stage_gets_the_view((stage, command): (&str, &str)) {
    let c = with_hook(stage, STASHER);
    c.ok(ALICE, format!("git init -q --bare ../origin; echo x >> a.txt; {command}; test -e ../ran"));
    assert_eq!(c.authors("b.txt"), [BOB]);
}

cases!(a_hook_outside_the_checkout_gets_the_view {
    by_a_setting: "git config --global core.hooksPath '~/my hooks'",
    by_a_symlink: "mkdir -p .git/hooks; ln -s ~/my\\ hooks/* .git/hooks",
});

fn a_hook_outside_the_checkout_gets_the_view(setup: &str) {
    let c = Checkout::mounted();
    c.put("../home/my hooks/pre-commit", STASHER);
    c.put("../home/my hooks/post-index-change", "#!/bin/sh\ntest -n \"$ORTAK_VIEW\" || touch ../other\n");
    c.ok(BOB, format!("chmod +x ~/my*/*; {setup}; echo BOB >> b.txt"));
    c.ok(ALICE, format!("echo x >> a.txt; {COMMIT}; test -e ../ran; test -e ../other"));
    c.ok(ALICE, "git init -q --bare ../origin; git push -qu ../origin main; ! grep ortak .git/config");
    assert_eq!(c.authors("b.txt"), [BOB]);
}

#[test]
fn a_pushs_hook_has_what_is_pushed_and_its_list() {
    let c = with_hook("pre-push", "#!/bin/sh\ncat - a.txt > ../got\n");
    c.ok(ALICE, "sed -i 5cALICE a.txt; ortak publish; sed -i 6cLATER a.txt");
    c.ok(HUMAN, "git init -q --bare ../origin; git push -q ../origin task/alice");
    let got = c.read("../got");
    assert!(got.starts_with("refs/heads/task/alice ") && got.ends_with(&text(&[(5, "ALICE")])), "{got}");
}

#[test]
fn its_message_and_its_refs_reach_the_repository() {
    let c = with_hook("commit-msg", "#!/bin/sh\necho Checked >> \"$1\"; git tag -am Tagged before\n");
    let shown = c.ok(ALICE, format!("echo x >> a.txt; {COMMIT}; git log -1; git tag -n; git fsck"));
    assert_mentions(&shown, &["Checked", "Tagged"]);
}

#[test]
fn publish_runs_them_when_asked_and_ships_nothing_that_they_changed() {
    let c = with_hook("pre-commit", "#!/bin/sh\ngit diff --cached --name-only | xargs sed -i s/untidy/tidy/\n");
    c.ok(HUMAN, "echo 'echo Change-Id: 7 >> \"$1\"' > .git/hooks/commit-msg; chmod +x .git/hooks/commit-msg");
    c.run(ALICE, "sed -i 5cuntidy a.txt; ortak publish --hooks").exits(1);
    assert_eq!(c.branches(), ["main"]);
    assert_mentions(&c.ok(ALICE, "ortak publish --hooks; git log -1 task/alice"), &["Change-Id: 7"]);
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "tidy")]));
}
