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

#[test]
fn in_a_sandbox_with_its_own_proc_it_runs_in_the_checkout() {
    let c = with_hook("pre-commit", "#!/bin/sh\ngrep BOB b.txt\n");
    c.ok(ALICE, "echo x >> a.txt; unshare -Urpf --mount-proc git commit -qm mine a.txt");
}

#[test]
fn other_hooks_run_as_they_are() {
    let c = with_hook("commit-msg", "grep -q BOB b.txt && echo Checked >> \"$1\"\n");
    assert_mentions(&c.ok(ALICE, "echo x >> a.txt; git commit -qm mine a.txt; git log -1"), &["Checked"]);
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
