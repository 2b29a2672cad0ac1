//! A daemon that panics, dies, hangs or is told to stop.

use nix::sys::signal::Signal;

use crate::fixture::*;

#[test]
fn a_dead_daemon_is_replaced_and_the_gate_holds() {
    let c = Checkout::alice_behind("");
    c.crash();
    assert_mentions(&c.refused(ALICE, "cp ../draft a.txt"), &["+BOB"]);
    assert_mentions(&c.ok(HUMAN, "ortak status"), &["is mounted", "crashed 1 time", "SIGKILL", "daemon.log"]);
}

#[test]
fn a_shell_on_a_dead_mount_is_named_and_fails_until_it_steps_on() {
    let c = Checkout::mounted();
    let shell = c.paused(ALICE, "pause; if echo lost >> a.txt; then exit 1; fi; cd .; echo ALICE >> a.txt");
    c.crash_with_supervisor();
    assert_eq!(c.json(HUMAN, "status")["stranded"][0]["pid"], shell.pid());
    assert_mentions(&c.ok(HUMAN, "ortak status"), &["dead mount", "cd ."]);
    shell.finish().exits(0);
    assert_eq!(c.read("a.txt"), text(&[]) + "ALICE\n");
    assert_eq!(c.landings(), ["a.txt@1 alice"]);
}

#[test]
fn it_gives_up_after_repeated_crashes_and_says_why() {
    let c = Checkout::mounted();
    let shell = c.paused(HUMAN, "pause; ortak status");
    (0..4).for_each(|_| c.crash());
    c.ok(ALICE, "echo ALICE >> a.txt");
    c.signal_daemon(Signal::SIGKILL);
    c.await_daemon_exit();
    assert_mentions(&shell.finish().exits(0).stdout, &["died", "gave up", "5 times", "ortak mount"]);
    c.outside(r#"echo ungated >> "$root/a.txt""#).fails();
    c.mount();
    assert_eq!(c.landings(), ["a.txt@1 alice"]);
    assert_omits(&c.ok(HUMAN, "ortak status"), &["gave up"]);
}

#[test]
fn a_daemon_that_cannot_start_again_leaves_no_ungated_checkout() {
    let c = Checkout::mounted();
    let shell = c.paused(HUMAN, "pause; ortak status; ortak doctor || :");
    c.sql(&["PRAGMA user_version = 99"]);
    c.signal_daemon(Signal::SIGKILL);
    c.await_daemon_exit();
    c.outside(r#"echo ungated >> "$root/a.txt""#).fails();
    assert_mentions(&shell.finish().exits(0).stdout, &["supervisor gave up, because", "gave up because", "newer"]);
    c.outside(r#"ortak unmount --no-publish "$root""#).exits(0);
    assert_eq!(c.read("a.txt"), text(&[]));
}

cases!(sigterm_unmounts_cleanly {
    to_the_daemon: "$daemon",
    to_the_supervisor: "$(awk '/^PPid/ { print $2 }' /proc/$daemon/status)"
});

fn sigterm_unmounts_cleanly(target: &str) {
    let c = Checkout::mounted();
    let writer = c.paused(ALICE, python("file = open(A, 'a'); file.write('ALICE\\n'); file.flush(); pause()"));
    c.outside(format!("daemon={}; kill {target}", c.daemon_pid())).exits(0);
    eventually("it is unmounted", || !c.is_mounted());
    writer.finish().exits(0);
    c.await_daemon_exit();
    assert!(!c.is_mounted());
    assert_eq!(c.landings(), ["a.txt@1 alice"]);
}

#[test]
fn status_tells_a_hung_daemon_and_unmount_gets_past_it() {
    let c = Checkout::alice_behind("");
    let shell = c.paused(HUMAN, "pause; ortak status");
    c.signal_daemon(Signal::SIGSTOP);
    let status = shell.finish().exits(0).stdout;
    assert_mentions(&status, &["hung", "ortak restart"]);
    assert_omits(&status, &["died"]);
    assert_mentions(&c.outside(r#"ortak unmount "$root""#).exits(0).stderr, &["didn't answer"]);
    c.await_daemon_exit();
    assert!(!c.is_mounted());
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(30, "BOB")]));
}

#[test]
fn unmount_clears_a_dead_mount_and_publishes() {
    let c = Checkout::alice_behind("");
    let shell = c.paused(HUMAN, "pause; ortak status");
    c.kill_daemon_for_good();
    assert_mentions(&shell.finish().exits(0).stdout, &["died", "ortak mount"]);
    c.outside(r#"ortak unmount "$root""#).exits(0);
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(30, "BOB")]));
}

#[test]
fn a_gap_in_the_daemons_life_starts_a_rescan() {
    let c = Checkout::new();
    // inotify doesn't report a write through a link that lies outside the checkout.
    c.ok(HUMAN, "ln a.txt ../link");
    c.mount();
    c.read("a.txt");
    c.signal_daemon(Signal::SIGSTOP);
    c.outside("echo UNHEARD >> link").exits(0);
    c.signal_daemon(Signal::SIGCONT);
    eventually("it lands", || c.landings() == ["a.txt@1 unknown"]);
    assert_eq!(c.read("a.txt"), text(&[]) + "UNHEARD\n");
}

#[test]
fn an_overflow_of_inotify_starts_a_rescan() {
    let c = Checkout::new();
    let flood = "
        pause()
        for n in range(int(Path('/proc/sys/fs/inotify/max_queued_events').read_text()) + 1):
            os.utime(['a.txt', 'b.txt'][n % 2])
        Path('src/c.txt').write_text('UNHEARD')";
    let beneath = c.paused(HUMAN, python(flood));
    c.mount();
    // A daemon that its tracer holds still gets no SIGCONT, which would start a rescan of its own.
    let hold = c.trace_daemon("-e trace=poll,ppoll,read -e inject=read:delay_enter=300s");
    beneath.finish().exits(0);
    hold.finish();
    eventually("it lands", || c.landings() == ["src/c.txt@1 unknown"]);
    assert_mentions(&c.ok(HUMAN, format!("cat {STORE}/daemon.log")), &["too many changes"]);
}

#[test]
fn a_panic_gives_its_caller_eio_and_the_mount_lives_on() {
    let c = Checkout::with_a_checkpoint_that_panics();
    c.mount();
    let daemon = c.serving_daemon();
    let save = python("attempt(A.write_text, 'gone'); attempt(os.rename, 'b.txt', A)");
    assert_eq!(c.ok(BOB, save), "EIO\nEIO\n");
    assert_mentions(&c.ok(HUMAN, format!("cat {STORE}/daemon.log")), &["panicked"]);
    assert_mentions(&c.read("a.txt"), &["row 40"]);
    c.ok(BOB, "echo BOB >> b.txt");
    assert_eq!(c.authors("b.txt"), [BOB]);
    assert_eq!(c.serving_daemon(), daemon);
    c.outside(r#"ortak unmount --no-publish "$root""#).exits(0);
}

/// The kernel gives out the lowest free device number, so the new mount mostly gets the old one's.
#[test]
fn a_daemon_that_outlasts_its_mount_leaves_another_checkouts_alone() {
    let (old, new) = (Checkout::mounted(), Checkout::new());
    let daemon = old.signal_daemon(Signal::SIGSTOP);
    old.outside(r#"fusermount3 -uz "$root""#).exits(0);
    new.mount();
    nix::sys::signal::kill(daemon, Signal::SIGCONT).unwrap();
    old.await_daemon_exit();
    assert!(new.is_mounted());
}
