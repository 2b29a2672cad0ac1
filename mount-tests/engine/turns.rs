//! One session at a time rewrites a file.

use std::thread::sleep;
use std::time::Duration;

use crate::fixture::*;

/// alice stops half way through saving `../draft`, with the file open.
const HALF_A_SAVE: &str = "{ head -n 20 ../draft; pause >&4; tail -n 20 ../draft; } 4>&1 > a.txt";

/// Long enough for a resumed script to reach its open, and well inside the two seconds it waits.
const HEAD_START: Duration = Duration::from_millis(200);

#[test]
fn a_second_writer_waits_and_holds_up_no_other_file() {
    let c = Checkout::mounted();
    let edit = "
        pause()
        with A.open('r+') as file:
            both = file.read().replace('row 30', 'BOB 30')
            file.seek(0)
            file.write(both)";
    let mut bob = c.paused(BOB, python(edit));
    let carol = c.paused(CAROL, "pause; echo CAROL >> b.txt; echo CAROL > new.txt");
    let alice = c.paused(ALICE, HALF_A_SAVE);

    bob.resume();
    sleep(HEAD_START);
    carol.finish().exits(0);
    assert!(bob.is_running(), "bob didn't wait, or carol waited for him");

    alice.finish().exits(0);
    bob.finish().exits(0);
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE"), (30, "BOB 30")]));
    assert_eq!(c.authors("a.txt"), [ALICE, BOB]);
}

#[test]
fn the_writer_that_waited_is_judged_afresh() {
    let c = Checkout::mounted_with(STALE_ONLY);
    let mut bob = c.paused(BOB, "cat a.txt; pause; echo BOB > a.txt");
    let alice = c.paused(ALICE, HALF_A_SAVE);
    bob.resume();
    sleep(HEAD_START);
    alice.finish().exits(0);
    assert_mentions(&bob.finish().fails().stderr, &["alice", "+ALICE"]);
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE")]));
}

fn cannot_cut_into_a_save(script: &str) {
    let c = Checkout::mounted_with(STALE_ONLY);
    let alice = c.paused(ALICE, HALF_A_SAVE);
    assert_mentions(&c.refused(BOB, script), &["alice"]);
    alice.finish().exits(0);
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE")]));
    assert_eq!(c.authors("a.txt"), [ALICE]);
}

cases!(cannot_cut_into_a_save {
    an_open_that_waits_in_vain: "echo BOB > a.txt",
    an_unlink: "rm a.txt",
    a_rename_over: "mv b.txt a.txt",
    a_rename_away: "mv a.txt moved.txt",
});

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
