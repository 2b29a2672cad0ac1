//! Views in a harness's sandbox, and where no namespace can be had.

use super::{FORBIDDING, SANDBOX, WAIT, both_at_work, paused_view};
use crate::fixture::*;

#[test]
fn in_a_sandbox_it_is_in_place() {
    let c = both_at_work();
    let script = "pwd; git status --porcelain; echo own >> out/cache; cat $PWD/a.txt out/cache; echo x > new";
    let tried = c.run(ALICE, format!("{SANDBOX} ortak try --keep -- sh -c '{script}'")).exits(0);
    let root = c.top().join("repo");
    assert_eq!(tried.stdout, format!("{}\n M a.txt\n{}shared\nown\n", root.display(), text(&[(5, "ALICE")])));
    assert_eq!(c.ok(HUMAN, "cat new out/cache"), "x\nshared\n");
}

#[test]
fn it_is_no_way_out_of_the_sandbox() {
    let c = both_at_work();
    c.ok(HUMAN, "echo secret > out/key; mkdir out/keys; echo secret > out/keys/one");
    let sandbox = SANDBOX.replace(" --proc", " --ro-bind /dev/null $PWD/out/key --tmpfs $PWD/out/keys --proc");
    let script = "grep -rs secret out; touch ../outside .ortak-checkout/.git/made; cat out/cache";
    assert_eq!(c.ok(ALICE, format!("{sandbox} ortak try -- sh -c '{script}'")), "shared\n");
    c.ok(HUMAN, "test ! -e ../outside; test ! -e .git/made");
}

#[test]
fn a_run_in_a_sandbox_fails_if_its_daemon_goes() {
    let c = both_at_work();
    let alice = paused_view(&c, SANDBOX, &format!("cd /; {}; true", WAIT.replace("../tmp", "$TMPDIR")));
    c.ok(HUMAN, "ortak restart; touch ../tmp/go");
    assert_mentions(&alice.finish().exits(125).stderr, &["daemon was replaced"]);
}

cases!(doctor_says_what_a_view_would_be {
    plainly: ("", "at the checkout's own path\n"),
    in_a_sandbox: (SANDBOX, "served by the daemon"),
    without_namespaces: (FORBIDDING, "a copy at another path"),
});

fn doctor_says_what_a_view_would_be((wrapper, finding): (&str, &str)) {
    let said = Checkout::mounted().run(HUMAN, format!("{wrapper} ortak doctor")).exits(0).said();
    assert_mentions(&said, &[finding]);
    assert_omits(&said, &["ortak unmount"]);
}

cases!(a_copy_is_kept_from_the_checkout {
    a_read: "grep BOB $root/a.txt",
    through_a_symlink: "ln -s $root/a.txt link; grep BOB link",
    from_its_folder: "cd $root && grep BOB a.txt",
    a_write: "echo x >> $root/out/cache",
    a_removal: "rm $root/out/cache",
});

fn a_copy_is_kept_from_the_checkout(script: &str) {
    let c = both_at_work();
    let said = c.run(ALICE, format!("root=$PWD {FORBIDDING} ortak try -- sh -c '{script}'")).fails().stderr;
    assert_mentions(&said, &["was kept from"]);
    assert_eq!(c.read("out/cache"), "shared\n");
}
