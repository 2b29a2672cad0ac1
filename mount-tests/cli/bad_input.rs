//! Bad input gets one clear error, and nothing changes. Mistyped settings are in `settings`.

use nix::unistd::geteuid;

use crate::fixture::*;

fn outside_a_git_checkout(command: &str) {
    let c = Checkout::empty();
    let error = c.run(HUMAN, format!("ortak {command}")).exits(1).stderr;
    assert_mentions(&error, &["git"]);
    assert!(!c.is_mounted());
    assert_eq!(c.ok(HUMAN, "ls -A"), "");
    assert_eq!(c.ok(HUMAN, "ls -A ~"), ".gitconfig\n");
}

cases!(outside_a_git_checkout {
    init: "init",
    mount: "mount",
    unmount: "unmount",
    status: "status",
    log: "log",
    publish: "publish alice",
    run: "run alice -- touch ran",
});

#[test]
fn a_bare_repository_is_no_checkout() {
    let c = Checkout::empty();
    let outcome = c.run(HUMAN, "git init -q --bare; ortak mount").exits(1);
    assert_ne!(outcome.stderr, "");
    assert!(!c.is_mounted());
}

#[test]
fn a_folder_that_does_not_exist_is_named() {
    let c = Checkout::new();
    let error = c.run(HUMAN, "ortak mount nowhere").exits(1).stderr;
    assert_mentions(&error, &["nowhere"]);
    assert!(!c.is_mounted());
}

/// The device is spoiled in a mount namespace of the test's own, so nothing else is affected.
fn the_fuse_device_is(spoil: &str) {
    let c = Checkout::new();
    let unshare = match geteuid().is_root() {
        true => "unshare --mount",
        false => "unshare --mount --map-root-user",
    };
    let in_namespace = |script: &str| format!("{unshare} sh -ec {}", quote(script));
    // Fails with the cause where the machine forbids namespaces.
    c.ok(HUMAN, in_namespace(spoil));

    let outcome = c.run(HUMAN, in_namespace(&format!("{spoil}; ortak mount")));
    assert_mentions(&outcome.exits(1).stderr, &["/dev/fuse"]);
    assert_eq!(c.bytes(".ortak/db.sqlite"), None);
    c.await_daemon_exit();
}

cases!(the_fuse_device_is {
    missing: "mkdir -p ../dev; touch ../dev/null; mount --bind /dev/null ../dev/null
        mount --rbind ../dev /dev",
    forbidden: "mount --bind /dev/fuse /dev/fuse; mount -o remount,bind,nodev /dev/fuse",
});

fn an_unusable_session_name(name: &str) {
    let c = Checkout::mounted();
    let word = quote(name);
    for command in [format!("run {word} -- touch ran"), format!("env {word}")] {
        let outcome = c.run(HUMAN, format!("ortak {command}")).fails();
        assert_mentions(&outcome.stderr, &[name]);
        assert_eq!(outcome.stdout, "");
    }
    let writers = ["echo x >> a.txt", "echo x > new", "rm a.txt", "mv a.txt z"];
    for writer in writers {
        let report = c.refused(HUMAN, format!("ORTAK_SESSION={word} sh -c '{writer}'"));
        assert_mentions(&report, &["ORTAK_SESSION", name]);
    }
    assert_eq!(c.log(), []);
    assert_eq!(c.ok(HUMAN, "git status --porcelain"), "");
}

cases!(an_unusable_session_name {
    reserved_for_the_person: "human",
    reserved_for_nobody: "unknown",
    with_a_space: "two words",
    with_two_dots: "a..b",
    with_a_colon: "a:b",
    like_a_lock_file: "a.lock",
    with_a_leading_dot: ".hidden",
});

#[test]
fn a_bad_name_mounts_nothing() {
    let c = Checkout::new();
    c.run(HUMAN, "ortak run a..b -- true").fails();
    assert!(!c.is_mounted());
}

fn what_does_not_exist_is_named((command, word): (&str, &str)) {
    let c = Checkout::alice_behind("");
    let outcome = c.run(ALICE, format!("ortak {command}")).exits(1);
    assert_mentions(&outcome.stderr, &[word]);
    assert_eq!(outcome.stdout, "");
    assert_eq!(c.landings(), ["a.txt@1 bob"]);
    assert_eq!(c.branches(), ["main"]);
}

cases!(what_does_not_exist_is_named {
    a_path_for_log: ("log nowhere.txt", "nowhere.txt"),
    a_path_for_show: ("show nowhere.txt@1", "nowhere.txt"),
    a_path_for_blame: ("blame nowhere.txt", "nowhere.txt"),
    a_path_for_catchup: ("catchup nowhere.txt", "nowhere.txt"),
    a_path_outside_the_checkout: ("blame ../draft", "draft"),
    a_revision: ("show a.txt@99", "99"),
    a_line: ("blame a.txt:99", "99"),
    a_session_for_diff: ("diff nobody", "nobody"),
    a_session_for_publish: ("publish nobody", "nobody"),
});

fn a_usage_error_exits_2(arguments: &str) {
    let c = Checkout::new();
    let outcome = c.run(HUMAN, format!("ortak {arguments}")).exits(2);
    assert_ne!(outcome.stderr, "");
    assert!(!c.is_mounted());
}

cases!(a_usage_error_exits_2 {
    an_unknown_command: "frobnicate",
    an_unknown_flag: "mount --frobnicate",
    a_missing_argument: "blame",
    nothing_to_run: "run alice",
    a_word_for_a_number: "log --limit many",
});
