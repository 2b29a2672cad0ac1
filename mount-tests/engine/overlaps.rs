//! Handles and saves that overlap in time: nobody's acknowledged bytes may go with another's write or rollback.

use crate::fixture::*;

#[test]
fn an_accepted_append_is_no_licence_to_truncate() {
    let c = Checkout::alice_behind(STALE_ONLY);
    let code = "fd = os.open(A, os.O_WRONLY | os.O_APPEND); os.write(fd, b'ALICE\\n'); attempt(os.ftruncate, fd, 0)";
    assert_eq!(c.ok(ALICE, python(code)), "ESTALE\n");
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]) + "ALICE\n");
}

#[test]
fn a_write_is_judged_against_bytes_that_another_has_not_closed_yet() {
    let c = Checkout::mounted_with(STALE_ONLY);
    let code = "fd = os.open(A, os.O_RDWR); os.write(fd, b'ROW'); pause(); attempt(os.ftruncate, fd, 6)";
    let alice = c.paused(ALICE, python(code));
    let bob = c.paused(BOB, python("fd = os.open(A, os.O_WRONLY | os.O_APPEND); os.write(fd, b'BOB\\n'); pause()"));
    assert_eq!(alice.finish().stdout, "ESTALE\n");
    bob.finish().exits(0);
    assert_eq!(c.owners("a.txt"), ["1 alice", "41 bob"]);
}

#[test]
fn a_rollback_spares_what_another_is_writing() {
    let c = Checkout::mounted_with(STALE_ONLY);
    let code = "fd = os.open(A, os.O_RDWR); os.write(fd, b'ROW'); os.fsync(fd); pause(); attempt(os.write, fd, b'!')";
    let alice = c.paused(ALICE, python(code));
    let code = "fd = os.open(A, os.O_WRONLY | os.O_TRUNC); os.write(fd, b'BOB\\n'); pause(); os.close(fd)";
    let bob = c.paused(BOB, format!("cat a.txt; {}", python(code)));
    assert_ne!(alice.finish().stdout, "ok\n");
    bob.finish().exits(0);
    assert_eq!((c.read("a.txt"), c.owners("a.txt")), ("BOB\n".into(), vec!["1 bob".into()]));
}

#[test]
fn reading_a_file_half_way_through_its_rewrite_is_not_seeing() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(CAROL, "sed -i '30c CAROL' a.txt");
    let bob = c.paused(BOB, "cp a.txt ../copy; ortak catchup a.txt >&2; { pause >&3; sed 1d ../copy; } 3>&1 > a.txt");
    assert_eq!(c.ok(ALICE, "cat a.txt"), "");
    bob.finish().exits(0);
    c.refused(ALICE, "echo ALICE > a.txt");
}

cases!(reading_what_an_open_handle_has_written_is_seeing {
    an_append: ("row\n", "os.O_WRONLY | os.O_APPEND"),
    an_update_in_place: ("\0data", "os.O_RDWR"),
});

fn reading_what_an_open_handle_has_written_is_seeing((content, flags): (&str, &str)) {
    let c = Checkout::new();
    c.commit("data", content);
    c.mount_with(STALE_ONLY);
    let bob = c.paused(BOB, python(&format!("os.pwrite(os.open('data', {flags}), b'BOB\\n', 1); pause()")));
    c.ok(ALICE, "cat data");
    bob.finish().exits(0);
    c.ok(ALICE, "echo ALICE > data");
}

cases!(nobody_takes_a_path_in_the_middle_of_a_save {
    after_a_delete: "os.unlink(A)",
    after_a_backup: "os.rename(A, 'a.txt~')",
});

fn nobody_takes_a_path_in_the_middle_of_a_save(first_step: &str) {
    let c = Checkout::mounted();
    // bob is ready beforehand, since the two steps of a save are close together.
    let mut bob = c.paused(BOB, "pause; echo BOB >> a.txt");
    let code = format!("new = A.read_text() + 'ALICE\\n'; {first_step}; pause(); A.write_text(new)");
    let alice = c.paused(ALICE, python(&code));
    bob.resume();
    assert_mentions(&bob.finish().fails().stderr, &["alice is rewriting"]);
    alice.finish().exits(0);
    assert_eq!(c.owners("a.txt"), ["41 alice"]);
}

#[test]
fn a_slow_redirection_that_is_overtaken_has_wiped_nothing() {
    let c = Checkout::mounted_with(STALE_ONLY);
    let alice = c.paused(ALICE, "{ pause >&3; cat ../draft; } 3>&1 > a.txt");
    c.ok(BOB, "echo BOB >> a.txt");
    alice.finish().fails();
    assert_eq!(c.read("a.txt"), text(&[]) + "BOB\n");
    assert_eq!(c.landings(), ["a.txt@1 bob"]);
}

#[test]
fn an_append_may_take_a_changed_file_past_the_size_limit() {
    let c = Checkout::alice_behind("[journal]\nmax_file_mb = 1\n");
    c.ok(ALICE, python("open(A, 'ab', 0).write(b'a long line\\n' * 100000)"));
    assert!(c.read("a.txt").starts_with(&text(&[(30, "BOB")])));
}

#[test]
fn a_change_of_mode_has_one_author_under_every_name() {
    let c = Checkout::mounted();
    c.ok(ALICE, "ln a.txt twin.txt; chmod +x a.txt");
    c.ok(ALICE, "echo more >> twin.txt");
    assert_omits(&c.landings().join("\n"), &["unknown"]);
}
