//! `ortak run` wraps a command in a session and otherwise stays out of its way.

use crate::fixture::*;

#[test]
fn it_mounts_if_needed_and_steps_onto_the_mount() {
    let c = Checkout::new();
    c.ok(HUMAN, "cd src; ortak run alice -- sh -c 'echo x >> c.txt'");
    assert!(c.is_mounted());
    assert_eq!(c.landings(), ["src/c.txt@1 alice"]);
}

#[test]
fn it_generates_a_new_name_each_time() {
    let c = Checkout::mounted();
    let script = "ortak run -- sh -c 'echo x >> a.txt; printf %s $ORTAK_SESSION'";
    let names = [c.ok(HUMAN, script), c.ok(HUMAN, script)];
    assert_ne!(names[0], names[1]);
    assert_eq!(c.authors("a.txt"), names);
}

#[test]
fn the_session_holds_its_regions_until_the_command_exits() {
    let c = Checkout::mounted();
    let work = r#"ortak run bob -- sh -c 'sed -i "30c BOB" a.txt; echo paused; read _; true'"#;
    let bob = c.paused(HUMAN, work);
    let take = "cat a.txt; sed -i s/BOB/ALICE/ a.txt";
    c.refused(ALICE, take);
    bob.finish().exits(0);
    c.ok(ALICE, take);
}

#[test]
fn an_ended_sessions_work_must_still_be_seen() {
    let c = Checkout::mounted();
    c.ok(HUMAN, "ortak run bob -- sed -i '30c BOB' a.txt");
    assert_mentions(&c.refused(ALICE, "sed -i 30d a.txt"), &["+BOB"]);
}

fn the_status_comes_through((command, code): (&str, i32)) {
    let c = Checkout::mounted();
    c.run(HUMAN, format!("ortak run bob -- {command}")).exits(code);
}

cases!(the_status_comes_through {
    success: ("true", 0),
    failure: ("sh -c 'exit 7'", 7),
    a_signal: ("sh -c 'kill -TERM $$'", 143),
});

#[test]
fn arguments_and_streams_come_through() {
    let c = Checkout::mounted();
    let script = r#"echo in | ortak run bob -- sh -c 'cat; echo "$1" >&2' sh '--help  me'"#;
    let outcome = c.run(HUMAN, script).exits(0);
    assert_eq!(outcome.stdout, "in\n");
    assert_mentions(&outcome.stderr, &["--help  me\n"]);
}

#[test]
fn the_command_has_the_terminal() {
    let c = Checkout::mounted();
    let check = python("print('foreground:', os.tcgetpgrp(0) == os.getpgrp(), os.isatty(1))");
    let shown = c.ok(HUMAN, on_terminal(&format!("ortak run bob -- {check}")));
    assert_mentions(&shown, &["foreground: True True"]);
}

#[test]
fn a_signal_reaches_the_command() {
    let c = Checkout::mounted();
    let waits = python("import signal; signal.signal(15, lambda *_: os._exit(42)); pause()");
    let mut job = c.paused(HUMAN, format!("exec ortak run bob -- {waits}"));
    c.ok(HUMAN, format!("kill -TERM {}", job.pid()));
    eventually("the command exits", || !job.is_running());
    job.finish().exits(42);
}

#[test]
fn the_command_inherits_the_callers_umask_and_signal_handling() {
    let c = Checkout::new();
    let inherited = |launcher: &str| -> Vec<u64> {
        let show = "grep -E '^(Umask|SigIgn|SigBlk)' /proc/self/status";
        let fields = c.ok(HUMAN, format!("umask 027; trap '' USR1; {launcher} {show} | cut -f2"));
        // glibc keeps signals 32 and 33 for itself, and sets them as it likes.
        fields.lines().map(|field| u64::from_str_radix(field, 16).unwrap() & !(0b11 << 31)).collect()
    };
    assert_eq!(inherited("ortak run bob --"), inherited(""));
}

#[test]
fn a_missing_command_is_named() {
    let c = Checkout::mounted();
    let outcome = c.run(HUMAN, "ortak run bob -- no-such-program").fails();
    assert_mentions(&outcome.stderr, &["no-such-program"]);
}

#[test]
fn a_job_stays_its_sessions_however_it_detaches() {
    let c = Checkout::mounted();
    let job = "until test -e ../go; do sleep 0.05; done; echo x >> a.txt; ortak force -- true || touch ../refused; touch ../done";
    let start = format!("env -i PATH=$PATH setsid -f timeout 60 sh -c {} > /dev/null 2>&1", quote(job));
    c.ok(HUMAN, format!("ortak run alice -- sh -c {}", quote(&start)));
    c.crash();
    c.put("../go", "");
    eventually("the job has ended", || c.top().join("done").exists());
    assert_eq!(c.authors("a.txt"), [ALICE]);
    assert!(c.top().join("refused").exists());
}
