//! The daemon is killed at chosen moments. `stress` kills it at random ones.

use crate::fixture::*;

#[test]
fn closed_saves_keep_their_content_and_authors() {
    let c = Checkout::alice_behind("");
    c.ok(ALICE, "echo ALICE >> a.txt; echo new > new.txt; mv b.txt moved.txt; rm src/c.txt");
    c.crash();
    assert_eq!(
        c.landings(),
        ["a.txt@1 bob", "a.txt@2 alice", "new.txt@1 alice", "moved.txt@1 alice", "src/c.txt@1 alice"]
    );
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]) + "ALICE\n");
    assert!(c.log().iter().all(|landing| landing.commit.is_some()));
    c.ok(HUMAN, "git -C .ortak/shadow fsck --strict");
}

#[test]
fn a_read_that_the_crash_forgot_still_keeps_a_deleted_file_from_coming_back() {
    let c = Checkout::mounted();
    c.ok(ALICE, "echo mine >> b.txt; cp a.txt ../copy");
    c.await_successor(c.signal_daemon(nix::sys::signal::Signal::SIGKILL));
    c.ok(BOB, "rm a.txt");
    assert_mentions(&c.refused(ALICE, "cp ../copy a.txt"), &["was deleted", "bob"]);
    c.ok(CAROL, "echo new > a.txt");
}

#[test]
fn a_held_save_leaves_the_old_file_whole() {
    let c = Checkout::alice_behind("");
    let save = "
        old = A.read_bytes(); file = os.open(A, os.O_WRONLY | os.O_TRUNC)
        os.write(file, b'ALICE\\n' * 1360 + old[:30]); pause(); attempt(os.close, file)";
    let writer = c.paused(ALICE, python(save));
    c.crash_with_supervisor();
    assert_eq!(writer.finish().stdout, "ENOTCONN\n");
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
    assert_eq!(c.landings(), ["a.txt@1 bob"]);
}

#[test]
fn half_a_save_keeps_its_author_who_is_told_and_can_restore() {
    let c = Checkout::mounted();
    c.ok(ALICE, "echo precious >> a.txt");
    let writer = c.paused(ALICE, python("os.write(os.open(A, os.O_WRONLY | os.O_TRUNC), b'half'); pause()"));
    c.crash_with_supervisor();
    writer.finish();
    assert_eq!(c.landings(), ["a.txt@1 alice", "a.txt@2 alice"]);
    assert_mentions(&c.ok(ALICE, "ortak inbox"), &["died", "a.txt"]);
    c.ok(ALICE, "ortak restore a.txt@1");
    assert_eq!(c.read("a.txt"), text(&[]) + "precious\n");
}

#[test]
fn a_change_after_the_crash_is_not_the_interrupted_writers() {
    let c = Checkout::mounted();
    let writer = c.paused(ALICE, python("os.write(os.open(A, os.O_WRONLY | os.O_APPEND), b'ALICE\\n'); pause()"));
    c.kill_daemon_for_good();
    writer.finish();
    c.outside(r#"sleep 0.1; ortak unmount --no-publish "$root"; echo LATER >> "$root/a.txt""#).exits(0);
    assert_eq!(c.landings(), ["a.txt@1 unknown"]);
}

/// Shorter than what it replaces, so that a copy without its last step leaves a tail.
const SHORTER: &str = "A.write_text(A.read_text().replace('row 5\\n', ''))";

/// Leaves a dead mount over a file that holds alice's save and the end of the old content.
fn torn() -> Checkout {
    let c = Checkout::alice_behind("");
    c.kill_supervisor();
    let tracer = c.trace_daemon("-P $root/a.txt -e inject=ftruncate:signal=KILL");
    c.run(ALICE, python(SHORTER)).fails();
    tracer.finish();
    c.outside(r#"ortak unmount --no-publish "$root""#).exits(0);
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]).replace("row 5\n", "") + "ow 40\n");
    c
}

#[test]
fn a_torn_write_is_rolled_back() {
    let c = torn();
    c.mount();
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
    assert_eq!(c.landings(), ["a.txt@1 bob"]);
}

#[test]
fn a_write_that_missed_only_its_landing_is_finished() {
    let c = torn();
    // The cut that the daemon was about to make.
    c.ok(HUMAN, "truncate -s -6 a.txt");
    c.mount();
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]).replace("row 5\n", ""));
    assert_eq!(c.landings(), ["a.txt@1 bob", "a.txt@2 alice"]);
}

cases!(recovery_is_safe_to_kill_at_each { write: "pwrite64", cut: "ftruncate", sync: "fsync", rename: "/^rename" });

/// Each time from the same wreck, at the first such call, then at the second, and so on.
fn recovery_is_safe_to_kill_at_each(call: &str) {
    let c = torn();
    c.ok(HUMAN, "cp a.txt ../torn; cp -a ~/.local ../wreck");
    for count in 1.. {
        c.ok(HUMAN, "cat ../torn > a.txt; rm -r ~/.local; cp -a ../wreck ~/.local");
        let killed = c.run(HUMAN, format!("strace -o ../trace -e inject={call}:signal=KILL:when={count} ortak log"));
        assert_eq!(c.landings(), ["a.txt@1 bob"]);
        assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
        assert_eq!(
            c.ok(HUMAN, "git -C .ortak/shadow fsck --strict >&2; git -C .ortak/shadow log --format=%an"),
            "bob\nortak\n"
        );
        if killed.code == 0 {
            return assert!(count > 1, "recovery makes no such call");
        }
        killed.exits(137);
    }
}

#[test]
fn a_move_that_missed_its_landing_keeps_the_owners_of_its_lines() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.unmount();
    c.ok(HUMAN, "mv a.txt moved.txt");
    c.mount();
    assert_eq!(c.owners("moved.txt"), ["30 bob"]);
}

#[test]
fn fsync_makes_the_landing_durable_and_a_plain_save_waits_for_no_disk() {
    let c = Checkout::mounted();
    let syncs_of = |script: &str| {
        let tracer = c.trace_daemon("-e trace=fdatasync,fsync -P $store/db.sqlite-wal -P $root/a.txt");
        c.ok(ALICE, python(script));
        tracer.finish().stdout
    };
    assert_omits(&syncs_of("A.write_text('one')"), &["a.txt"]);
    let trace = syncs_of("file = os.open(A, os.O_WRONLY); os.write(file, b'two'); os.fsync(file)");
    let before_file = trace.split_once("a.txt").expect(&trace).0;
    assert_mentions(before_file, &["fdatasync", "db.sqlite-wal"]);
}

#[test]
fn a_lost_shadow_repository_is_written_again() {
    let c = Checkout::alice_behind("");
    let log = c.log();
    c.unmount();
    c.ok(HUMAN, format!("rm -r {STORE}/shadow"));
    c.mount();
    assert_eq!(c.log(), log);
    assert_eq!(c.ok(HUMAN, "git -C .ortak/shadow show main:a.txt"), text(&[(30, "BOB")]));
}

#[test]
fn a_folder_move_that_was_answered_is_its_movers_to_the_last_file() {
    let c = Checkout::new();
    (0..400).for_each(|number| c.put(&format!("src/{number}.txt"), "text\n"));
    c.commit("src/z.txt", "last\n");
    c.mount();
    c.ok(BOB, "echo BOB >> src/c.txt");
    c.ok(ALICE, "cat src/c.txt");
    c.ok(BOB, "ortak release src/c.txt");
    c.ok(ALICE, "mv src lib");
    c.crash();
    let moves: Vec<_> = c.log().into_iter().skip(1).map(|landing| (landing.session, landing.op)).collect();
    assert_eq!(moves, vec![(ALICE.to_owned(), "rename".to_owned()); 402]);
    assert_eq!(c.owners("lib/c.txt"), ["41 bob"]);
}
