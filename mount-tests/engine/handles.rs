//! An open file whose name or content changes under it.

use crate::fixture::*;

const BACKUP_SAVE: &str = "
    A.rename('a.txt~'); pause()
    A.write_text(Path('../draft').read_text()); pause()
    attempt(os.unlink, 'a.txt~')";

cases!(a_fresh_handle_does_not_write_into_anothers_backup { after_the_move: false, after_the_create: true });

fn a_fresh_handle_does_not_write_into_anothers_backup(is_created: bool) {
    let c = Checkout::mounted();
    let mut saver = c.paused(ALICE, python(&format!("\n    pause(){BACKUP_SAVE}")));
    let appender = c.paused(BOB, "exec 3>> a.txt; pause; echo BOB >&3");
    for _ in 0..=u8::from(is_created) {
        saver.resume();
        saver.await_pause();
    }
    assert_mentions(&appender.finish().fails().stderr, &["alice"]);
    assert_eq!(saver.finish().stdout, "ok\n");
    assert_eq!(c.landings(), ["a.txt@1 alice"]);
}

#[test]
fn a_backup_stays_one_after_its_maker_has_gone_and_the_history_has_been_read() {
    let (c, appender, saver) = Checkout::bob_opened_alices_backup("");
    drop(saver);
    c.ok(HUMAN, "ortak log");
    // However late his write comes, bob meant the file.
    c.ok(HUMAN, "sleep 2");
    assert_mentions(&appender.finish().fails().stderr, &["alice"]);
    assert_eq!(c.read("a.txt~"), text(&[]));
}

#[test]
fn a_refused_move_makes_no_backup_of_a_file() {
    let c = Checkout::alice_behind(STALE_ONLY);
    let appender = c.paused(BOB, "exec 3>> a.txt; pause; echo BOB >&3");
    c.run(ALICE, "mv a.txt a.txt~").fails();
    appender.finish().exits(0);
    assert_eq!(c.owners("a.txt"), ["30 bob", "41 bob"]);
}

#[test]
fn whoever_names_a_backup_may_write_to_it_at_once() {
    let c = Checkout::mounted_with(STALE_ONLY);
    let saver = c.paused(ALICE, python("A.rename('a.txt.old'); pause()"));
    c.ok(BOB, "echo BOB >> a.txt.old; echo MORE >> a.txt.old");
    saver.finish().exits(0);
    assert_eq!(c.owners("a.txt.old"), ["41 bob", "42 bob"]);
}

#[test]
fn a_handle_on_a_backup_that_is_gone_is_refused_with_a_report() {
    let c = Checkout::mounted();
    let appender = c.paused(BOB, "exec 3>> a.txt; pause; echo BOB >&3");
    c.ok(ALICE, python("A.rename('a.txt~'); A.write_text('A'); os.unlink('a.txt~')"));
    assert_mentions(&appender.finish().fails().stderr, &["alice", "Stale file handle"]);
    assert_eq!(c.landings(), ["a.txt@1 alice"]);
}

cases!(lines_that_move_over_another_file_keep_their_authors {
    replacing: "os.rename(A, 'b.txt')",
    after_a_delete: "os.unlink('b.txt'); os.rename(A, 'b.txt')",
    exchanging: "import ctypes; assert ctypes.CDLL(None).renameat2(-100, b'a.txt', -100, b'b.txt', 2) == 0",
});

fn lines_that_move_over_another_file_keep_their_authors(script: &str) {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(ALICE, "cat a.txt b.txt");
    c.ok(ALICE, python(script));
    assert_mentions(&c.owners("b.txt").join("\n"), &["30 bob"]);
}

#[test]
fn a_line_that_reaches_anothers_backup_does_not_go_with_it() {
    let c = Checkout::mounted_with(STALE_ONLY);
    let log = "
        file = os.open(A, os.O_WRONLY | os.O_APPEND)
        os.write(file, b'early\\n'); pause(); os.write(file, b'LATE\\n'); pause()";
    let mut logger = c.paused(BOB, python(log));
    c.ok(ALICE, "cat a.txt");
    let saver = c.paused(ALICE, python(BACKUP_SAVE));
    logger.resume();
    logger.await_pause();
    assert_eq!(saver.finish().stdout, "ESTALE\n");
    logger.finish().exits(0);
    assert_eq!(c.owners("a.txt~"), ["41 bob", "42 bob"]);
}

cases!(a_write_to_a_file_that_was_replaced_beneath_is_refused {
    a_held_save: "text = A.read_text(); file = os.open(A, os.O_WRONLY | os.O_TRUNC)",
    an_append: "text = ''; file = os.open(A, os.O_WRONLY | os.O_APPEND); os.write(file, b'first\\n')",
});

fn a_write_to_a_file_that_was_replaced_beneath_is_refused(open: &str) {
    let c = Checkout::new();
    let beneath = c.paused(HUMAN, "pause; cp a.txt new; mv new a.txt");
    c.mount();
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    let writer =
        c.paused(ALICE, python(&format!("{open}; pause(); attempt(os.write, file, text.encode() + b'ALICE\\n')")));
    beneath.finish().exits(0);
    assert_eq!(writer.finish().stdout, "ESTALE\n");
    assert_omits(&c.ok(HUMAN, "ortak log -p"), &["ALICE"]);
}

#[test]
fn a_line_from_beneath_is_not_credited_to_an_open_handle() {
    let c = Checkout::new();
    let beneath = c.paused(HUMAN, "pause; echo BENEATH >> a.txt");
    c.mount();
    let log = "
        file = os.open(A, os.O_WRONLY | os.O_APPEND)
        os.write(file, b'one\\n'); pause(); os.write(file, b'two\\n')";
    let logger = c.paused(ALICE, python(log));
    beneath.finish().exits(0);
    logger.finish().exits(0);
    assert_eq!(c.owners("a.txt")[1..], ["42 unknown", "43 alice"]);
}

cases!(a_held_save_follows_its_file_out_of_the_tracked_paths { with_a_write: "short", with_none: "" });

fn a_held_save_follows_its_file_out_of_the_tracked_paths(content: &str) {
    let c = Checkout::alice_behind(STALE_ONLY);
    let save = format!("A.read_text(); file = open(A, 'w'); pause(); file.write('{content}'); file.close()");
    let writer = c.paused(ALICE, python(&save));
    c.ok(ALICE, "cat a.txt; mkdir build; mv a.txt build");
    writer.finish().exits(0);
    eventually("the file holds the save", || c.read("build/a.txt") == content);
}

#[test]
fn a_refusal_does_not_roll_back_what_was_synced() {
    let c = Checkout::alice_behind(STALE_ONLY);
    let update = "
        file = os.open(A, os.O_RDWR); at = A.read_text().index('BOB')
        os.pwrite(file, b'ROW', 0); os.fsync(file); attempt(os.pwrite, file, b'bob', at)";
    assert_eq!(c.ok(ALICE, python(update)), "ESTALE\n");
    assert_eq!(c.read("a.txt"), text(&[(1, "ROW 1"), (30, "BOB")]));
}

cases!(a_save_by_backup_stays_one_landing_despite {
    a_read_of_the_backup: "cat a.txt~",
    a_look_at_the_log: "ortak log"
});

fn a_save_by_backup_stays_one_landing_despite(intrusion: &str) {
    let c = Checkout::bob_holds_line_30(STALE_ONLY);
    c.put("../draft", text(&[(5, "ALICE"), (30, "BOB")]));
    let mut onlooker = c.paused(CAROL, format!("pause; {intrusion}; pause"));
    let saver = c.paused(ALICE, python(BACKUP_SAVE));
    onlooker.resume();
    onlooker.await_pause();
    assert_eq!(saver.finish().stdout, "ok\n");
    assert_eq!(c.owners("a.txt"), ["5 alice", "30 bob"]);
}

#[test]
fn a_viewer_that_caught_a_write_before_its_rollback_cannot_save_it_again() {
    let c = Checkout::alice_behind("[gate]\nregions = false\nviewers = ['viewer']\n");
    let view = "
        file = open(A); pause(); text = file.read(); assert 'ROW 1' in text; pause()
        attempt(A.write_text, text + 'CAROL\\n')";
    c.put("../bin/viewer", format!("from prelude import *\nif True:{view}"));
    let update = "
        at = A.read_text().index('BOB'); file = os.open(A, os.O_RDWR); pause()
        os.pwrite(file, b'ROW', 0); pause(); attempt(os.pwrite, file, b'bob', at)";
    let mut writer = c.paused(ALICE, python(update));
    let mut viewer = c.paused(CAROL, "python3 ../bin/viewer");
    for job in [&mut writer, &mut viewer] {
        job.resume();
        job.await_pause();
    }
    assert_eq!(writer.finish().stdout, "ESTALE\n");
    assert_eq!(viewer.finish().stdout, "ESTALE\n");
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
}
