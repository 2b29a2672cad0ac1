//! The ledger's history agrees with the disk and with git, whatever happens around it.

use super::rig::{MOMENT, Rig, refusal, text};
use crate::engine::ledger;
use crate::rules::{LIMITS, Refused, Revision};

#[test]
fn a_change_beneath_the_mount_is_unknowns_and_must_be_seen() {
    let rig = Rig::new();
    rig.edit("alice", "a.txt", 5, "ALICE");
    rig.repo.sh("echo BENEATH >> a.txt");
    assert_eq!(refusal(rig.program("alice").save("a.txt", &text(&[(5, "AGAIN")]))), Some(Refused::Stale));
    assert_eq!(rig.owners("a.txt"), ["alice: ALICE", "unknown: BENEATH"]);
}

#[test]
fn a_commit_takes_only_its_own_lines_out_of_the_uncommitted_work() {
    let rig = Rig::new();
    rig.edit("alice", "a.txt", 5, "ALICE");
    rig.repo.sh("git add a.txt");
    rig.edit("bob", "a.txt", 30, "BOB");
    rig.repo.sh("git commit -qm alice");
    ledger::follow_head(&rig.live.ledger).unwrap();
    assert_eq!(rig.owners("a.txt"), ["bob: BOB"]);
}

#[test]
fn a_failed_transaction_leaves_the_file_as_the_journal_has_it() {
    let rig = Rig::new();
    rig.edit("alice", "a.txt", 5, "ALICE");
    rig.repo.sh("echo BENEATH >> a.txt");
    let path = "a.txt".into();
    let failed = rig.live.ledger.lock_path(&path).unwrap().transact(|locked| {
        let id = ledger::prepare(locked, &path)?;
        assert_eq!(locked.file(id)?.weave.rev(), Revision(2));
        locked.write(|_| Err(nix::errno::Errno::ENOSPC.into()))
    });
    assert!(failed.is_err());
    assert_eq!(rig.landings("a.txt"), ["alice"]);
    assert_eq!(rig.in_journal("a.txt"), text(&[(5, "ALICE")]));
}

#[test]
fn bytes_that_a_crash_left_unlanded_keep_their_author() {
    let rig = Rig::new();
    let alice = rig.program("alice");
    drop(alice.begin_save("a.txt", &text(&[(5, "ALICE")])).unwrap());
    drop(alice);
    assert!(rig.landings("a.txt").is_empty());
    let rig = rig.after_a_crash();
    assert_eq!(rig.owners("a.txt"), ["alice: ALICE"]);
}

#[test]
fn whoever_has_seen_part_of_a_save_has_not_seen_the_rest() {
    let rig = Rig::without_regions();
    let alice = rig.program("alice");
    let mut handle = alice.begin_save("a.txt", "first\n").unwrap();
    handle.flush().unwrap();
    let part = rig.view("bob", "a.txt");
    handle.write("second\n").unwrap();
    handle.close().unwrap();
    assert_eq!(rig.landings("a.txt"), ["alice"]);
    assert_eq!(refusal(rig.program("bob").save("a.txt", &part)), Some(Refused::Stale));
}

#[test]
fn a_landing_gets_its_shadow_commit_once_no_save_can_amend_it() {
    let rig = Rig::new();
    rig.edit("alice", "a.txt", 5, "ALICE");
    rig.clock.advance(LIMITS.next_step);
    assert!(rig.live.shadow.catch_up().unwrap());
    assert!(rig.live.journal.read().unwrap().linked_commits().unwrap().is_empty());
    rig.clock.advance(MOMENT);
    assert!(!rig.live.shadow.catch_up().unwrap());
    assert_eq!(rig.live.journal.read().unwrap().linked_commits().unwrap().len(), 1);
}

#[test]
fn a_file_is_in_motion_for_a_while_after_its_change() {
    let rig = Rig::new();
    rig.edit("alice", "a.txt", 5, "ALICE");
    rig.clock.advance(LIMITS.in_motion - MOMENT);
    assert!(rig.live.ledger.is_in_motion(&"a.txt".into()));
    rig.clock.advance(MOMENT);
    assert!(!rig.live.ledger.is_in_motion(&"a.txt".into()));
}
