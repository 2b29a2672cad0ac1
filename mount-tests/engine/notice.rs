//! A refusal comes from the call whose error the program will notice, and leaves the file whole.

use crate::fixture::*;

/// alice's Python runs while she is behind. Returns what it printed.
#[track_caller]
fn leaves_the_file_whole(code: &str) -> String {
    let c = Checkout::alice_behind(STALE_ONLY);
    let outcome = c.run(ALICE, python(code)).exits(0);
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
    assert_eq!(c.authors("a.txt"), [BOB]);
    // The kernel repeats a call after ESTALE, which must not repeat the report.
    let reports = outcome.stderr.matches("+BOB").count();
    assert_eq!(reports, 1, "reports in:\n{}", outcome.stderr);
    outcome.stdout
}

fn fails_with_estale(code: &str) {
    assert_eq!(leaves_the_file_whole(code), "ESTALE\n");
}

cases!(fails_with_estale {
    rename_over: "attempt(os.rename, 'b.txt', A)",
    rename_away: "attempt(os.rename, A, 'moved.txt')",
    unlink: "attempt(os.unlink, A)",
    truncate: "attempt(os.truncate, A, 12)",
    ftruncate: "attempt(os.ftruncate, os.open(A, os.O_RDWR), 12)",
    truncating_open_with_nothing_read: "attempt(os.open, A, os.O_WRONLY | os.O_TRUNC)",
    emptying_with_nothing_read: "attempt(os.ftruncate, os.open(A, os.O_WRONLY), 0)",
    close_after_emptying: "fd = os.open(A, os.O_RDWR); os.read(fd, 999); os.ftruncate(fd, 0); attempt(os.close, fd)",
    write_after_a_truncating_open: r"
        A.read_bytes()
        attempt(os.write, os.open(A, os.O_WRONLY | os.O_TRUNC), b'gone\n')",
    write_from_the_start_without_truncating: r"
        first_lines = A.read_bytes()[:54].replace(b'row 5', b'ALICE')
        attempt(os.write, os.open(A, os.O_WRONLY), first_lines)",
    write_onto_the_unseen_line: "
        attempt(os.pwrite, os.open(A, os.O_RDWR), b'EVE', A.read_bytes().index(b'BOB'))",
});

#[test]
fn a_refused_handle_stays_refused() {
    let told = leaves_the_file_whole(
        r"
        current = A.read_bytes()
        fd = os.open(A, os.O_WRONLY)
        attempt(os.write, fd, b'gone\n')
        attempt(os.pwrite, fd, current + b'harmless\n', 0)
        attempt(os.ftruncate, fd, 0)",
    );
    assert_eq!(told, "ESTALE\nESTALE\nESTALE\n");
}

#[test]
fn a_refusal_rolls_back_what_the_handle_had_applied() {
    let told = leaves_the_file_whole(
        "
        current = A.read_bytes()
        fd = os.open(A, os.O_RDWR)
        attempt(os.pwrite, fd, b'ALICE', current.index(b'row 5'))
        attempt(os.pwrite, fd, b'EVE', current.index(b'BOB'))",
    );
    assert_eq!(told, "ok\nESTALE\n");
}

fn is_reported_even_at_close(code: &str) {
    leaves_the_file_whole(code);
}

cases!(is_reported_even_at_close {
    emptying: "
        A.read_bytes()
        attempt(os.close, os.open(A, os.O_WRONLY | os.O_TRUNC))",
    a_shared_mapping: "
        fd = os.open(A, os.O_RDWR)
        view = mmap.mmap(fd, 0)
        at = view.find(b'BOB')
        view[at:at + 3] = b'EVE'
        attempt(view.flush)
        attempt(view.close)
        attempt(os.close, fd)",
});

#[test]
fn a_shells_truncating_open_is_refused_whatever_would_follow() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(ALICE, "perl -pe 's/^row 5$/ALICE/' a.txt > ../both");
    c.refused(ALICE, "cat ../both > a.txt");
    c.ok(ALICE, "cp ../both a.txt");
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE"), (30, "BOB")]));
}

#[test]
fn emptying_by_the_truncate_program_is_decided_at_once() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(ALICE, "wc a.txt");
    assert_mentions(&c.refused(ALICE, "truncate -s 0 a.txt"), &["+BOB"]);
}

#[test]
fn refused_content_is_kept() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.refused(ALICE, "wc a.txt; cp ../draft a.txt");
    assert_eq!(c.ok(ALICE, "ortak show --refused"), text(&[(5, "ALICE")]));
}

#[test]
fn open_readers_see_what_landed_and_never_what_was_refused() {
    let c = Checkout::alice_behind(STALE_ONLY);
    let mut reader = c.paused(
        CAROL,
        python(
            "
            fd = os.open(A, os.O_RDONLY)
            view = mmap.mmap(fd, 0, prot=mmap.PROT_READ)
            for _ in range(2):
                view[:]
                pause()
                assert view[:] == os.pread(fd, 9999, 0) and len(view) == os.fstat(fd).st_size
                print(view[:].decode(), end='')",
        ),
    );
    c.refused(ALICE, "wc a.txt; tee a.txt < ../draft");
    reader.resume();
    reader.await_pause();
    c.ok(ALICE, "sed '5c ALICE' a.txt > ../both; cp ../both a.txt");
    assert_eq!(reader.finish().exits(0).stdout, text(&[(30, "BOB")]) + &text(&[(5, "ALICE"), (30, "BOB")]));
}

fn a_save_that_succeeds_another_way_does_not_end_on_a_refusal(editor: &str) {
    let c = Checkout::alice_behind("");
    let stderr = c.run(ALICE, editor).exits(0).stderr;
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE"), (30, "BOB")]));
    let last_word = stderr.lines().rfind(|line| line.starts_with("ortak:"));
    assert_omits(last_word.unwrap_or(""), &["ortak: refused"]);
}

cases!(a_save_that_succeeds_another_way_does_not_end_on_a_refusal {
    in_vim: &vim("set backupcopy=no | 5s/.*/ALICE/"),
    git_apply: "diff -u --label a/a.txt --label b/a.txt b.txt ../draft | git apply",
});
