//! What the write path makes of the ways in which programs save.

use super::rig::{MOMENT, Rig, refusal, text};
use crate::rules::save::{Edit, Source};
use crate::rules::{LIMITS, Refused};

#[test]
fn a_save_in_many_flushed_pieces_is_one_landing() {
    let rig = Rig::new();
    let alice = rig.program("alice");
    let mut handle = alice.open("a.txt", libc::O_WRONLY | libc::O_TRUNC).unwrap();
    for line in text(&[(5, "ALICE")]).split_inclusive('\n') {
        handle.write(line).unwrap();
        handle.flush().unwrap();
    }
    handle.close().unwrap();
    assert_eq!(rig.landings("a.txt"), ["alice"]);
    assert_eq!(rig.owners("a.txt"), ["alice: ALICE"]);
    assert_eq!(rig.in_journal("a.txt"), text(&[(5, "ALICE")]));
}

#[test]
fn a_contested_file_is_left_alone_until_the_draft_has_passed() {
    let rig = Rig::without_regions();
    rig.edit("bob", "a.txt", 30, "BOB");
    let alice = rig.program("alice");
    alice.read("a.txt");
    let mut handle = alice.open("a.txt", libc::O_WRONLY | libc::O_TRUNC).unwrap();
    assert_eq!(rig.on_disk("a.txt").unwrap(), text(&[(30, "BOB")]));
    handle.write(&text(&[(5, "ALICE"), (30, "BOB")])).unwrap();
    handle.close().unwrap();
    assert_eq!(rig.owners("a.txt"), ["alice: ALICE", "bob: BOB"]);
}

#[test]
fn a_temporary_file_leaves_no_history() {
    let rig = Rig::new();
    rig.program("alice").save_by_rename("a.txt", &text(&[(5, "ALICE")])).unwrap();
    assert_eq!(rig.owners("a.txt"), ["alice: ALICE"]);
    assert_eq!(rig.live.ledger.file_at(&"a.txt.new".into()), None);
}

#[test]
fn a_delete_and_a_create_are_one_save_only_in_quick_succession() {
    for (pause, landings) in [(LIMITS.next_step - MOMENT, 1), (LIMITS.next_step, 2)] {
        let rig = Rig::new();
        let alice = rig.program("alice");
        alice.unlink("a.txt").unwrap();
        rig.clock.advance(pause);
        alice.save("a.txt", &text(&[(5, "ALICE")])).unwrap();
        assert_eq!(rig.landings("a.txt").len(), landings, "after {pause:?}");
    }
}

#[test]
fn nobody_fills_the_path_that_a_running_program_has_just_emptied() {
    let rig = Rig::new();
    let alice = rig.program("alice");
    alice.unlink("a.txt").unwrap();
    let bob = rig.program("bob");
    assert_eq!(refusal(bob.save("a.txt", "BOB\n")), Some(Refused::Busy));
    drop(alice);
    bob.save("a.txt", "BOB\n").unwrap();
}

#[test]
fn a_refused_save_is_rolled_back_from_under_what_others_appended() {
    let rig = Rig::without_regions();
    let alice = rig.program("alice");
    let mut handle = alice.begin_save("a.txt", "ALICE\n").unwrap();
    rig.clock.advance(LIMITS.save_lease);
    rig.program("bob").append("a.txt", "BOB\n").unwrap();
    assert_eq!(rig.on_disk("a.txt").unwrap(), "ALICE\nBOB\n");

    assert_eq!(refusal(handle.write("more\n")), Some(Refused::Stale));
    assert_eq!(refusal(handle.close()), Some(Refused::Stale));
    assert_eq!(rig.on_disk("a.txt").unwrap(), text(&[]) + "BOB\n");
    assert_eq!(rig.in_journal("a.txt"), text(&[]) + "BOB\n");
    assert_eq!(rig.owners("a.txt"), ["bob: BOB"]);
}

#[test]
fn a_paused_save_that_has_changed_nothing_yet_is_not_spliced_into_anothers() {
    let rig = Rig::without_regions();
    let mut start = text(&[(30, "ALICE")]);
    let rest = start.split_off(start.find("row 21").unwrap());
    let alice = rig.program("alice");
    let mut handle = alice.open("a.txt", libc::O_RDWR).unwrap();
    handle.write(&start).unwrap();
    let bobs = format!("a first line by bob\n{}", text(&[]));
    rig.program("bob").save("a.txt", &bobs).unwrap();

    assert_eq!(refusal(handle.write(&rest)), Some(Refused::Stale));
    assert_eq!(rig.on_disk("a.txt").unwrap(), bobs);
}

#[test]
fn what_a_save_has_synced_is_never_rolled_back() {
    let rig = Rig::without_regions();
    let alice = rig.program("alice");
    let mut handle = alice.begin_save("a.txt", "SYNCED\n").unwrap();
    handle.sync().unwrap();
    handle.write("LATER\n").unwrap();
    assert!(handle.cut().is_err());
    assert_eq!(rig.on_disk("a.txt").unwrap(), "SYNCED\n");
    assert_eq!(rig.in_journal("a.txt"), "SYNCED\n");
}

#[test]
fn zeros_that_a_save_is_about_to_fill_never_land() {
    let rig = Rig::new();
    let alice = rig.program("alice");
    let longer = text(&[]) + "ALICE\n";
    let mut handle = alice.open("a.txt", libc::O_RDWR).unwrap();
    handle.edit(Edit::Truncate(longer.len() as u64), Source::Handle).unwrap();
    handle.flush().unwrap();
    assert_eq!(rig.in_journal("a.txt"), text(&[]));
    handle.write(&longer).unwrap();
    handle.close().unwrap();
    assert_eq!(rig.owners("a.txt"), ["alice: ALICE"]);
}

#[test]
fn a_write_to_a_file_that_another_has_replaced_is_refused() {
    let rig = Rig::without_regions();
    let alice = rig.program("alice");
    let mut log = alice.open("a.txt", libc::O_WRONLY | libc::O_APPEND).unwrap();
    rig.program("bob").save_by_rename("a.txt", &text(&[(30, "BOB")])).unwrap();
    assert_eq!(refusal(log.write("ALICE\n")), Some(Refused::Stale));
    assert_eq!(rig.on_disk("a.txt").unwrap(), text(&[(30, "BOB")]));
}
