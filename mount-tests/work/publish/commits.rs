//! Published commits follow the user's git setup, pass the check, and reach the remote.

use crate::fixture::*;
use crate::work::publish::both_worked;

#[test]
fn the_subject_is_the_message_or_the_intent_or_a_summary() {
    let c = both_worked("");
    c.ok(BOB, "ortak publish; ortak intent 'Fix the port'; echo 1 >> b.txt; ortak publish; echo 2 >> b.txt; ortak publish -m Given");
    let log =
        c.ok(HUMAN, "git log --format='%s|%an|%(trailers:key=Ortak-Session,valueonly,separator=)' main..task/bob");
    assert_eq!(log, "Given|Test|bob\nFix the port|Test|bob\nUpdate a.txt and bob.txt|Test|bob\n");
}

/// Two agents edit one committed file, and each branch must be what `git add` makes of that agent's edit alone.
fn blobs_are_what_git_add_makes(setup: &str) {
    let c = Checkout::new();
    c.ok(HUMAN, format!("{setup}; git add -A; git commit -qm setup --allow-empty; rm a.txt; git checkout -q a.txt; cp a.txt ../start"));
    c.mount();
    let edits = [
        (ALICE, "sed -i 's/row 5\\b/alice/' a.txt; cp a.txt new.txt; sed -i 20,40d new.txt"),
        (BOB, "sed -i 's/row 30/bob/' a.txt"),
    ];
    for (session, edit) in edits {
        c.ok(session, edit);
    }
    c.ok(ALICE, "ortak publish --exclude new.txt --try 'grep alice a.txt'");
    c.unmount_and_publish();
    for (session, edit) in edits {
        let added =
            c.ok(HUMAN, format!("git reset -q; rm -f new.txt; cp ../start a.txt; {edit}; git add -A; git write-tree"));
        assert_eq!(c.ok(HUMAN, format!("git rev-parse task/{session}^{{tree}}")), added, "{session}");
    }
}

cases!(blobs_are_what_git_add_makes {
    with_an_eol_attribute: "echo '*.txt text eol=crlf' > .gitattributes",
    with_autocrlf: "git config core.autocrlf true",
    with_crlf_committed_under_auto: "sed -i 's/$/\\r/' a.txt; git commit -qam dos; echo '* text=auto' > .gitattributes",
    with_a_filter: "git config filter.f.clean 'sed s/^/:/'; git config filter.f.smudge 'sed s/^://'
        echo '*.txt filter=f' > .gitattributes; git add --renormalize .",
    with_lfs: "git lfs install --local; git lfs track '*.txt'; git add --renormalize .",
});

#[test]
fn a_file_past_the_size_limit_ships_from_the_checkout() {
    let c = Checkout::mounted_with("[journal]\nmax_file_mb = 1\n");
    for work in
        ["head -c 2000000 /dev/urandom > big", "ortak catchup big; head -c 2000001 /dev/urandom > new; mv new big"]
    {
        c.ok(ALICE, format!("{work}; ortak publish; git cat-file blob task/alice:big | cmp - big"));
    }
    c.ok(ALICE, "mv big moved; ortak publish; git cat-file blob task/alice:moved | cmp - moved");
    assert_eq!(c.changed_on("task/alice"), ["moved"]);
}

#[test]
fn commits_are_signed_when_git_is_set_to() {
    let c = both_worked("");
    c.put("../signer", "#!/bin/sh\ncat > /dev/null\nprintf '\\n[GNUPG:] SIG_CREATED \\n' >&2\necho SIGNATURE\n");
    c.ok(HUMAN, "git config commit.gpgSign true; git config gpg.program false");
    c.run(ALICE, "ortak publish").exits(1);
    c.ok(ALICE, "install ../signer ../bin/; git config gpg.program signer; ortak publish");
    assert_mentions(&c.ok(HUMAN, "git cat-file commit task/alice"), &["gpgsig SIGNATURE"]);
}

#[test]
fn a_check_sees_the_branch_alone_and_may_run_ortak() {
    let c = both_worked("");
    c.unmount();
    let check = r#"grep ALICE a.txt && ! test -e bob.txt && git diff --quiet HEAD && timeout 20 ortak log"#;
    assert_eq!(c.json(HUMAN, &format!("publish alice --try {}", quote(check)))["branches"][0]["branch"], "task/alice");
}

#[test]
fn the_checkouts_check_is_one_of_gits_settings() {
    let c = both_worked("");
    c.ok(HUMAN, "git config ortak.check 'grep ALICE a.txt'");
    c.outside(r#"ortak unmount "$root""#).exits(1);
    assert_eq!(c.branches(), ["main", "task/alice"]);
    c.put("../home/.config/ortak/config.toml", "[publish]\ncheck = \"true\"\n");
    assert_mentions(&c.run(HUMAN, "ortak publish bob").fails().stderr, &["config.toml", "git config ortak.check"]);
}

#[test]
fn every_commit_passes_the_message_hook() {
    let c = Checkout::new().shared("");
    c.put("../hook", "#!/bin/sh\nhead -1 \"$1\" | grep -q '^[a-z]*: '\n");
    c.ok(HUMAN, "install ../hook .git/hooks/commit-msg");
    c.ok(ALICE, "echo alice >> a.txt; ortak publish --hooks -m 'feat: x' --run 'echo made >> b.txt'");
    c.pushes_to("main", "echo mate >> src/c.txt");
    c.ok(ALICE, "ortak publish --hooks --push");
    assert_eq!(c.ok(HUMAN, "git log --format=%s origin/main..task/alice"), "feat: x\n".repeat(3));
    assert_eq!(c.on_branch("task/alice", "b.txt"), text(&[]) + "made\n");
}

/// The remote looks like a forge, and is a folder beside the checkout.
fn add_remote(c: &Checkout) {
    let script = r#"git init -q --bare ../remote; git remote add up git@github.example:o/r; git config ortak.remote up
        git config "url.$PWD/../remote.insteadOf" git@github.example:o/r; git push -q up main"#;
    c.ok(HUMAN, script);
}

#[test]
fn a_stacked_branch_is_pushed_with_its_base_and_its_pull_request_command() {
    let c = both_worked(STALE_ONLY);
    add_remote(&c);
    c.ok(ALICE, "ortak publish");
    let said = c.ok(BOB, "cat a.txt >&2; sed -i s/ALICE/BOTH/ a.txt; ortak publish --stack --push -m 'Use $x'");
    assert_mentions(&said, &["gh pr create --head task/bob --base task/alice --title 'Use $x'"]);
    assert_eq!(
        c.ok(HUMAN, "git -C ../remote rev-parse task/alice task/bob"),
        c.ok(HUMAN, "git rev-parse task/alice task/bob")
    );
}

#[test]
fn a_failed_push_keeps_the_branch_and_can_be_retried() {
    let c = both_worked("");
    add_remote(&c);
    assert_mentions(&c.run(ALICE, "mv ../remote ../away; ortak publish --push").exits(1).stderr, &["--push"]);
    c.outside(r#"mv away remote; ortak unmount "$root" --push"#).exits(0);
    assert_eq!(
        c.ok(HUMAN, "git -C ../remote rev-parse task/alice task/bob"),
        c.ok(HUMAN, "git rev-parse task/alice task/bob")
    );
}

fn a_branch_is_pushed_again_after_its_squash_merge(forge: &str) {
    let c = Checkout::mounted();
    add_remote(&c);
    c.ok(ALICE, "echo one >> a.txt; ortak publish --push");
    c.ok(HUMAN, format!("git commit -qam squashed; {forge}"));
    c.ok(
        ALICE,
        "echo two >> a.txt; ortak publish --push; test $(git -C ../remote rev-parse task/alice~) = $(git rev-parse @)",
    );
}

cases!(a_branch_is_pushed_again_after_its_squash_merge {
    where_the_remote_kept_it: "true",
    where_the_remote_deleted_it: "git -C ../remote branch -D task/alice",
});
