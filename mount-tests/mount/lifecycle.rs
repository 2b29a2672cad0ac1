//! Mounting and unmounting.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use nix::unistd::geteuid;

use crate::fixture::*;

#[test]
fn the_opening_example_runs_in_one_shell() {
    let c = Checkout::new();
    let script = "
        ortak mount; cd .
        ORTAK_SESSION=alice sh -c 'echo ALICE >> a.txt'
        ortak unmount
        cat b.txt; cd .; git status";
    c.ok(HUMAN, script);
    assert!(!c.is_mounted());
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[]) + "ALICE\n");
    c.await_daemon_exit();
}

#[test]
fn a_container_with_a_copy_of_the_mount_holds_up_neither_unmount_nor_the_next_mount() {
    let c = Checkout::mounted();
    c.ok(ALICE, "sed -i '1c ALICE' a.txt");
    // It ends when its input is closed.
    let mut container = Command::new("unshare")
        .args(["--map-root-user", "--mount", "--propagation", "private", "sh", "-c", "echo; cat"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    container.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let first = c.daemon_pid();

    c.outside(r#"ortak unmount "$root" --no-publish"#).exits(0);
    assert!(!c.is_mounted());
    assert_eq!(c.serving_daemon().map(|pid| pid.as_raw() as u64), Some(first));
    assert_mentions(&c.ok(HUMAN, "ortak blame a.txt"), &["alice"]);
    assert!(!c.await_daemon_exit(), "it serves the container until it is killed");
    c.mount();
    c.ok(ALICE, "sed -i '2c ALICE' a.txt");
    container.wait().unwrap();
}

#[test]
fn status_says_whether_it_is_mounted() {
    let c = Checkout::mounted();
    assert_eq!(c.json(HUMAN, "status")["mounted"], true);
    c.unmount();
    assert_eq!(c.json(HUMAN, "status")["mounted"], false);
}

#[test]
fn mounting_again_changes_nothing() {
    let c = Checkout::mounted();
    let daemon = c.daemon_pid();
    c.mount();
    c.ok(HUMAN, "cd src; ortak mount");
    assert_eq!(c.daemon_pid(), daemon);
    c.unmount();
}

#[test]
fn mounts_that_race_make_one_mount() {
    let c = Checkout::new();
    for mounter in [(); 3].map(|()| c.start(HUMAN, "ortak mount")) {
        mounter.finish().exits(0);
    }
    c.ok(ALICE, "echo x >> a.txt");
    assert_eq!(c.landings(), ["a.txt@1 alice"]);
    c.unmount();
}

#[test]
fn mount_clears_a_dead_mount() {
    let c = Checkout::alice_behind("");
    c.kill_daemon_for_good();
    c.mount();
    assert_eq!(c.landings(), ["a.txt@1 bob"]);
    assert_mentions(&c.refused(ALICE, "cp ../draft a.txt"), &["+BOB"]);
}

#[test]
fn foreground_serves_until_unmounted() {
    let c = Checkout::new();
    let daemon = c.start(HUMAN, "cd ..; exec ortak mount --foreground repo");
    eventually("it is mounted", || c.is_mounted());
    c.ok(ALICE, "echo x >> a.txt");
    assert_eq!(c.daemon_pid(), u64::from(daemon.pid()));
    c.outside(r#"ortak unmount "$root" --no-publish"#).exits(0);
    if c.await_daemon_exit() {
        daemon.finish().exits(0);
    }
}

#[test]
fn unmounting_leaves_plain_files() {
    let c = Checkout::mounted();
    c.ok(ALICE, "echo ALICE >> a.txt");
    c.unmount();
    assert_eq!(c.read("a.txt"), text(&[]) + "ALICE\n");
    assert_eq!(c.ok(HUMAN, "git status --porcelain"), " M a.txt\n");
    assert_eq!(c.branches(), ["main"]);
}

#[test]
fn a_shell_left_on_an_earlier_mount_is_named_until_it_steps_on() {
    let c = Checkout::mounted();
    let mut shell = c.paused(ALICE, "cd src; pause; cd .; pause");
    let named = format!("({})", shell.pid());
    assert_mentions(&c.outside(r#"ortak unmount "$root""#).exits(0).stdout, &["Still inside", &named]);
    assert_mentions(&c.mount(), &["Not on the mount yet", &named]);
    assert_mentions(&c.ok(HUMAN, "ortak status"), &[&named]);
    shell.resume();
    shell.await_pause();
    assert_omits(&c.ok(HUMAN, "ortak status"), &[&named]);
}

#[test]
fn a_shell_left_inside_gets_a_plain_uncached_passthrough() {
    let c = Checkout::alice_behind("");
    let script = "
        exec 3>> src/c.txt; cat b.txt > /dev/null; test ! -e new.txt
        pause
        cat b.txt new.txt; cp ~/../draft a.txt; echo late >&3";
    let shell = c.paused(ALICE, script);
    c.outside(r#"ortak unmount "$root" --no-publish"#).exits(0);
    assert!(!c.is_mounted());
    c.ok(HUMAN, "echo changed > b.txt; echo new > new.txt");

    assert_eq!(shell.finish().exits(0).stdout, "changed\nnew\n");
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE")]));
    assert_eq!(c.read("src/c.txt"), text(&[]) + "late\n");
    c.await_daemon_exit();
}

#[test]
fn it_mounts_again_while_a_shell_is_left_on_the_old_mount() {
    let c = Checkout::mounted();
    let shell = c.paused(HUMAN, "pause; cat b.txt");
    c.outside(r#"ortak unmount "$root" --no-publish"#).exits(0);
    c.mount();
    c.ok(ALICE, "echo ALICE > b.txt");
    assert_eq!(shell.finish().exits(0).stdout, "ALICE\n");
    assert_eq!(c.landings(), ["b.txt@1 alice"]);
}

#[test]
fn descriptors_do_not_pile_up_with_files_or_callers() {
    let c = Checkout::mounted();
    let descriptors = format!("/proc/{}/fd", c.daemon_pid());
    let script = "
        mkdir build; cd build
        seq 3000 | xargs mkdir; seq -f %g/file 3000 | xargs touch
        for n in {1..1100}; do (: >> ../a.txt); done";
    c.ok(ALICE, script);
    eventually("the daemon is within the usual limit of 1024", || fs::read_dir(&descriptors).unwrap().count() < 1024);
}

/// Only root can act as a second user. For anyone else the mount option is all there is to see,
/// or the reason why the machine forbids it.
#[test]
fn allow_other_gives_new_files_to_their_caller() {
    let c = Checkout::new();
    let mount = c.outside(r#"chmod 755 .; chmod 777 "$root"; ortak mount --allow-other "$root""#);
    if geteuid().is_root() {
        mount.exits(0);
        let script = "setpriv --reuid 4321 --regid 8765 --clear-groups sh -ec '
            echo x > file; mkdir folder; ln -s file link; stat -c %u:%g file folder link
            ! echo x >> a.txt'";
        assert_eq!(c.ok(ALICE, script), "4321:8765\n".repeat(3));
    } else if mount.code == 0 {
        assert_mentions(&c.ok(HUMAN, "findmnt -o OPTIONS ."), &["allow_other"]);
    } else {
        assert_mentions(&mount.stderr, &["user_allow_other"]);
    }
}
