//! What is refused, who hears of it, and what lifts a refusal.

use std::time::Duration;

use super::rig::{MOMENT, Rig, refusal, seconds, text};
use crate::rules::{LIMITS, Refused};

fn journaled_refusals(rig: &Rig) -> usize {
    rig.live.journal.read().unwrap().refusals(None, None, 100).unwrap().len()
}

#[test]
fn a_stale_save_is_reported_once_though_the_kernel_repeats_it() {
    let rig = Rig::without_regions();
    rig.edit("bob", "a.txt", 30, "BOB");
    let alice = rig.program("alice");
    assert_eq!(refusal(alice.save_by_rename("a.txt", &text(&[(5, "ALICE")]))), Some(Refused::Stale));
    assert_eq!(alice.heard().matches("+BOB").count(), 1, "{}", alice.heard());
    assert_eq!(journaled_refusals(&rig), 1);
    assert_eq!(rig.on_disk("a.txt").unwrap(), text(&[(30, "BOB")]));

    rig.edit("alice", "a.txt", 5, "ALICE");
    assert_eq!(rig.owners("a.txt"), ["alice: ALICE", "bob: BOB"]);
}

#[test]
fn a_region_holds_until_its_owner_has_been_away_for_long_enough() {
    let rig = Rig::new();
    rig.edit("bob", "a.txt", 30, "BOB");
    rig.clock.advance(rig.live.config.presence() - MOMENT);
    rig.view("alice", "a.txt");
    let alice = rig.program("alice");
    assert_eq!(refusal(alice.save("a.txt", &text(&[(30, "ALICE")]))), Some(Refused::Region));
    rig.clock.advance(MOMENT);
    alice.save("a.txt", &text(&[(30, "ALICE")])).unwrap();
}

#[test]
fn a_session_is_warned_once_of_a_deletion_that_it_missed() {
    let rig = Rig::new();
    rig.view("alice", "a.txt");
    rig.program("bob").unlink("a.txt").unwrap();
    let alice = rig.program("alice");
    assert_eq!(refusal(alice.save("a.txt", "back\n")), Some(Refused::Stale));
    assert!(alice.heard().contains("bob"), "{}", alice.heard());
    assert_eq!(rig.on_disk("a.txt"), None);
    rig.clock.advance(seconds(1));
    alice.save("a.txt", "back\n").unwrap();
}

/// A program of alice's is refused, reads the file again, waits, and saves `line` in place of bob's. With `is_first` it
/// is the program that her session was started with, which may be a harness that has no hooks.
fn retry(is_first: bool, pause: Duration, line: &str) -> Option<Refused> {
    let rig = Rig::without_regions();
    rig.edit("bob", "a.txt", 30, "BOB");
    let alice = rig.program_with("alice", |caller| caller.is_first = is_first);
    assert_eq!(refusal(alice.save_by_rename("a.txt", &text(&[(5, "ALICE")]))), Some(Refused::Stale));
    let current = alice.read("a.txt");
    rig.clock.advance(pause);
    refusal(alice.save_by_rename("a.txt", &current.replace("BOB", line)))
}

#[test]
fn a_refused_harness_may_alter_what_it_reads_again() {
    assert_eq!(retry(true, LIMITS.model_answer, "ALTERED"), None);
}

#[test]
fn reading_again_just_before_the_write_allows_nothing() {
    assert_eq!(retry(true, LIMITS.model_answer - MOMENT, "ALTERED"), Some(Refused::Stale));
}

#[test]
fn a_script_that_reads_again_has_shown_no_model_anything() {
    assert_eq!(retry(false, LIMITS.model_answer, "ALTERED"), Some(Refused::Stale));
}

#[test]
fn reading_again_allows_no_restoring() {
    assert_eq!(retry(true, LIMITS.model_answer, "row 30"), Some(Refused::Stale));
}
