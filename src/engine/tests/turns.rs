//! One session at a time rewrites a file, for as long as its lease lasts.

use std::time::Duration;

use super::rig::{Handle, MOMENT, Program, Rig, refusal, seconds, text};
use crate::engine::write;
use crate::rules::{LIMITS, Refused, Result};
use crate::system::clock;

/// A save of `a.txt` by alice, who has stopped half way with the file open.
struct HalfASave {
    handle: Handle,
    rest: String,
    _program: Program,
}

impl HalfASave {
    fn begin(rig: &Rig) -> Self {
        let mut start = text(&[(5, "ALICE")]);
        let rest = start.split_off(start.find("row 21").unwrap());
        let program = rig.program("alice");
        Self { handle: program.begin_save("a.txt", &start).unwrap(), rest, _program: program }
    }

    fn finish(mut self) -> Result<()> {
        let written = self.handle.write(&self.rest);
        written.and(self.handle.close())
    }
}

#[test]
fn a_second_writer_waits_for_the_release_and_holds_up_no_other_file() {
    let rig = Rig::new();
    let alice = HalfASave::begin(&rig);
    let carol = rig.program("carol");
    let start = clock::now();
    rig.clock.after(MOMENT, move || {
        carol.append("b.txt", "CAROL\n").unwrap();
        carol.save("new.txt", "CAROL\n").unwrap();
        assert_eq!(clock::since(start), MOMENT, "carol has waited");
    });
    rig.clock.after(seconds(1), move || alice.finish().unwrap());

    let bob = rig.program("bob");
    let mut handle = bob.open("a.txt", libc::O_RDWR).unwrap();
    assert_eq!(clock::since(start), seconds(1));
    handle.write(&bob.read("a.txt").replace("row 30", "BOB 30")).unwrap();
    handle.close().unwrap();
    assert_eq!(rig.on_disk("a.txt").unwrap(), text(&[(5, "ALICE"), (30, "BOB 30")]));
    assert_eq!(rig.landings("a.txt"), ["alice", "bob"]);
    assert_eq!(rig.owners("new.txt"), ["carol: CAROL"]);
}

#[test]
fn the_writer_that_waited_is_judged_afresh() {
    let rig = Rig::without_regions();
    rig.view("bob", "a.txt");
    let alice = HalfASave::begin(&rig);
    rig.clock.after(seconds(1), move || alice.finish().unwrap());
    let bob = rig.program("bob");
    assert_eq!(refusal(bob.save("a.txt", "BOB\n")), Some(Refused::Stale));
    assert!(bob.heard().contains("+ALICE"), "{}", bob.heard());
    assert_eq!(rig.on_disk("a.txt").unwrap(), text(&[(5, "ALICE")]));
}

#[test]
fn an_open_that_waits_in_vain_may_not_write_over_half_a_save() {
    let rig = Rig::without_regions();
    let alice = HalfASave::begin(&rig);
    let bob = rig.program("bob");
    let start = clock::now();
    assert_eq!(refusal(bob.save("a.txt", "BOB\n")), Some(Refused::Stale));
    assert_eq!(clock::since(start), LIMITS.turn_wait);
    assert!(bob.heard().contains("alice"), "{}", bob.heard());
    alice.finish().unwrap();
    assert_eq!(rig.on_disk("a.txt").unwrap(), text(&[(5, "ALICE")]));
    assert_eq!(rig.landings("a.txt"), ["alice"]);
}

#[test]
fn no_call_by_name_cuts_into_a_save() {
    let calls: [fn(&Program) -> Result<()>; 3] =
        [|bob| bob.unlink("a.txt"), |bob| bob.rename("b.txt", "a.txt"), |bob| bob.rename("a.txt", "moved.txt")];
    for call in calls {
        let rig = Rig::without_regions();
        let alice = HalfASave::begin(&rig);
        let bob = rig.program("bob");
        assert_eq!(refusal(call(&bob)), Some(Refused::Busy));
        assert!(bob.heard().contains("alice"), "{}", bob.heard());
        alice.finish().unwrap();
        assert_eq!(rig.on_disk("a.txt").unwrap(), text(&[(5, "ALICE")]));
        assert_eq!(rig.landings("a.txt"), ["alice"]);
    }
}

#[test]
fn an_edit_renews_the_lease_and_a_flush_does_not() {
    let rig = Rig::without_regions();
    let mut alice = HalfASave::begin(&rig);
    let bob = rig.program("bob");
    rig.clock.advance(LIMITS.save_lease - MOMENT);
    alice.handle.write("more\n").unwrap();
    rig.clock.advance(LIMITS.save_lease - MOMENT);
    assert_eq!(refusal(bob.rename("a.txt", "moved.txt")), Some(Refused::Busy));

    alice.handle.flush().unwrap();
    rig.clock.advance(MOMENT);
    rig.view("bob", "a.txt");
    bob.rename("a.txt", "moved.txt").unwrap();
}

#[test]
fn half_a_save_counts_as_seen_only_once_its_lease_has_run_out() {
    let rig = Rig::without_regions();
    let _alice = HalfASave::begin(&rig);
    rig.clock.advance(LIMITS.save_lease - MOMENT);
    rig.view("bob", "a.txt");
    rig.clock.advance(MOMENT);
    assert_eq!(refusal(rig.program("bob").unlink("a.txt")), Some(Refused::Stale));
    rig.view("bob", "a.txt");
    rig.program("bob").unlink("a.txt").unwrap();
}

#[test]
fn a_call_by_name_waits_for_a_release_that_is_on_its_way() {
    let rig = Rig::without_regions();
    let alice = rig.program("alice");
    let handle = alice.begin_save("a.txt", &text(&[(5, "ALICE")])).unwrap();
    rig.clock.advance(seconds(5));
    handle.flush().unwrap();
    rig.view("bob", "a.txt");
    rig.clock.after(LIMITS.release_wait - MOMENT, move || handle.release());
    rig.program("bob").rename("a.txt", "moved.txt").unwrap();
    assert_eq!(rig.owners("moved.txt"), ["alice: ALICE"]);
}

#[test]
fn a_command_waits_for_a_save_unless_that_has_gone_silent() {
    let rig = Rig::new();
    let alice = HalfASave::begin(&rig);
    for expected_wait in [LIMITS.turn_wait, Duration::ZERO] {
        let start = clock::now();
        assert_eq!(write::await_saves(&rig.live.writes).len(), 1);
        assert_eq!(clock::since(start), expected_wait);
    }
    alice.handle.flush().unwrap();
    rig.clock.after(seconds(1), move || alice.finish().unwrap());
    assert!(write::await_saves(&rig.live.writes).is_empty());
}
