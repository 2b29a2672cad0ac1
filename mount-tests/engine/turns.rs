//! One session at a time rewrites a file. Whatever depends on how long a save has taken is tested with a clock that
//! stands still, in `src/engine/tests/turns.rs`.

use crate::fixture::*;

#[test]
fn an_open_that_waits_in_vain_cannot_cut_into_a_save() {
    let c = Checkout::mounted_with(STALE_ONLY);
    let alice = c.paused(ALICE, "{ head -n 20 ../draft; pause >&4; tail -n 20 ../draft; } 4>&1 > a.txt");
    assert_mentions(&c.refused(BOB, "echo BOB > a.txt"), &["alice"]);
    alice.finish().exits(0);
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE")]));
    assert_eq!(c.authors("a.txt"), [ALICE]);
}

#[test]
fn a_killed_writer_gives_up_its_turn_and_its_old_content_is_safe() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(ALICE, "echo precious >> a.txt");
    let dies = "exec 3> a.txt; echo half >&3; kill -KILL $$";
    c.run(ALICE, dies).exits(137);
    c.ok(BOB, "cat a.txt; echo BOB > a.txt");
    let shown = c.ok(HUMAN, "ortak show a.txt@1");
    assert_eq!(shown, text(&[]) + "precious\n");
}

#[test]
fn appends_interleave_and_each_is_its_writers() {
    let c = Checkout::mounted();
    let twice = "exec 3>> a.txt; echo $ORTAK_SESSION 1 >&3; pause; echo $ORTAK_SESSION 2 >&3";
    for writer in [ALICE, BOB].map(|session| c.paused(session, twice)) {
        writer.finish().exits(0);
    }
    let appended = "alice 1\nbob 1\nalice 2\nbob 2\n";
    assert_eq!(c.read("a.txt"), text(&[]) + appended);
    let owners = ["41 alice", "42 bob", "43 alice", "44 bob"];
    assert_eq!(c.owners("a.txt"), owners);
}

#[test]
fn racing_appends_are_all_kept_and_credited() {
    let c = Checkout::mounted();
    let appends = "for n in {1..40}; do echo $ORTAK_SESSION $n >> shared.log; done";
    for writer in [ALICE, BOB, CAROL].map(|session| c.start(session, appends)) {
        writer.finish().exits(0);
    }
    let signed: Vec<_> = (1..)
        .zip(c.read("shared.log").lines())
        .map(|(number, line)| format!("{number} {}", line.split(' ').next().unwrap()))
        .collect();
    assert_eq!(signed.len(), 120);
    assert_eq!(c.owners("shared.log"), signed);
}

/// How many of the daemon's threads are at the start of an `ftruncate`.
fn stalled_threads(c: &Checkout) -> usize {
    let threads = std::fs::read_dir(format!("/proc/{}/task", c.serving_daemon().unwrap())).unwrap();
    let calls = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("syscall")).ok());
    calls.filter(|call| call.starts_with(&format!("{} ", libc::SYS_ftruncate))).count()
}

#[test]
fn stalled_saves_hold_up_no_other_file_and_hang_no_daemon() {
    let c = Checkout::mounted();
    let writers = (0..8).map(|number| c.paused(BOB, format!("echo one > f{number}; pause; echo two > f{number}")));
    let mut writers: Vec<_> = writers.collect();
    let tracer = c.trace_daemon("-e trace=ftruncate -e inject=ftruncate:delay_enter=600s");
    writers.iter_mut().for_each(Job::resume);
    eventually("all of them are stalled", || stalled_threads(&c) == writers.len());
    assert_eq!(c.ok(ALICE, "cat a.txt"), text(&[]));
    c.ok(CAROL, "echo CAROL >> b.txt");
    assert_omits(&c.run(HUMAN, "ortak whoami").exits(0).said(), &["isn't answering"]);
    tracer.finish();
    writers.into_iter().for_each(|writer| drop(writer.finish().exits(0)));
    // Only a session that had read a file is kept from bringing it back.
    c.ok(BOB, "rm a.txt");
    c.refused(ALICE, "echo back > a.txt");
}
