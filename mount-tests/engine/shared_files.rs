//! An uncontested write goes straight through. A contested one is held until it passes.

use crate::fixture::*;

#[test]
fn an_uncontested_write_shows_at_once_on_the_same_inode() {
    let c = Checkout::mounted();
    let inode = c.ok(HUMAN, "stat -c %i a.txt");
    let mut writer = c.paused(ALICE, "exec 3> a.txt; pause; echo half >&3; pause");
    assert_eq!(c.read("a.txt"), "");
    writer.resume();
    writer.await_pause();
    assert_eq!(c.read("a.txt"), "half\n");
    writer.finish().exits(0);
    assert_eq!(c.ok(HUMAN, "stat -c %i a.txt"), inode);
}

fn the_file_is_left_alone_until_a_write_passes((settings, reader): (&str, &str)) {
    let c = Checkout::alice_behind(settings);
    c.ok(ALICE, reader);
    let inode = c.ok(HUMAN, "stat -c %i a.txt");
    let save = "
        both = A.read_bytes().replace(b'row 5', b'ALICE')
        fd = os.open(A, os.O_WRONLY | os.O_TRUNC)
        pause()
        os.write(fd, both)
        pause()";
    let mut writer = c.paused(ALICE, python(save));
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
    writer.resume();
    writer.await_pause();
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE"), (30, "BOB")]));
    writer.finish().exits(0);
    assert_eq!(c.ok(HUMAN, "stat -c %i a.txt"), inode);
}

cases!(the_file_is_left_alone_until_a_write_passes {
    with_an_unseen_change: (STALE_ONLY, "true"),
    after_reading_other_lines: (STALE_ONLY, "head -n 20 a.txt"),
    with_anothers_region: ("", "cat a.txt"),
});

fn a_shorter_file_comes_out_exact(save: &str) {
    let c = Checkout::alice_behind("");
    let prepare = "new = A.read_bytes().replace(b'row 5', b'A'); fd = os.open(A, os.O_WRONLY)";
    c.ok(ALICE, python(&format!("{prepare}; {save}; os.close(fd)")));
    assert_eq!(c.read("a.txt"), text(&[(5, "A"), (30, "BOB")]));
    assert_eq!(c.authors("a.txt"), [BOB, ALICE]);
}

cases!(a_shorter_file_comes_out_exact {
    cutting_first: "os.ftruncate(fd, 0); os.write(fd, new)",
    cutting_last: "os.write(fd, new); os.ftruncate(fd, len(new))",
});

#[test]
fn one_large_write_that_drops_anothers_last_line_is_refused_before_the_close() {
    let c = Checkout::new();
    c.commit("a.txt", "a line that is of some length\n".repeat(400));
    c.mount();
    c.ok(BOB, "echo BOB >> a.txt");
    let save = "old = A.read_bytes(); os.write(os.open(A, os.O_WRONLY | os.O_TRUNC), old.replace(b'BOB\\n', b''))";
    assert_mentions(&c.refused(ALICE, format!("cat a.txt; {}", python(save))), &["line 401: bob"]);
}

const LONG: usize = 30_000;

/// `a.txt` takes many buffers, and alice has scanned it but not seen bob's line in it.
fn long_file_with_bob_on(line: usize) -> Checkout {
    let c = Checkout::new();
    c.commit("a.txt", rows(LONG, &[]));
    c.mount_with(STALE_ONLY);
    c.ok(BOB, format!("sed -i '{line}c BOB' a.txt"));
    c.ok(ALICE, "wc a.txt");
    c
}

fn a_good_stream_is_accepted(writer: &str) {
    let c = long_file_with_bob_on(LONG);
    let both = rows(LONG, &[(5, "ALICE"), (LONG, "BOB")]);
    c.put("../new", &both);
    c.ok(ALICE, writer);
    assert!(c.read("a.txt") == both, "the file isn't what was written");
    assert_eq!(c.authors("a.txt"), [BOB, ALICE]);
}

cases!(a_good_stream_is_accepted {
    in_pages: "dd if=../new of=a.txt bs=4096",
    in_stdio_buffers: "dd if=../new of=a.txt bs=8192",
    in_uneven_buffers: "dd if=../new of=a.txt bs=8179",
    by_cp: "cp ../new a.txt",
    in_one_write: &python("A.write_bytes(Path('../new').read_bytes())"),
});

/// The writers look at the result of `write` and of nothing else.
fn a_stale_stream_fails_at_a_write((line, flags, size): (usize, &str, usize)) {
    let c = long_file_with_bob_on(line);
    c.put("../new", rows(LONG, &[(5, "ALICE")]));
    let writer = python(&format!(
        "
        source, fd = open('../new', 'rb'), os.open(A, os.O_WRONLY | {flags})
        while buffer := source.read({size}):
            while buffer:
                buffer = buffer[os.write(fd, buffer):]
        attempt(os.ftruncate, fd, source.tell())"
    ));
    assert_mentions(&c.refused(ALICE, writer), &["+BOB"]);
    assert_eq!(c.authors("a.txt"), [BOB]);
}

cases!(a_stale_stream_fails_at_a_write {
    in_one_write: (LONG, "os.O_TRUNC", 1 << 20),
    in_one_write_without_truncating: (LONG, "0", 1 << 20),
    in_buffers_losing_the_last_line: (LONG, "os.O_TRUNC", 8192),
    in_buffers_losing_an_early_line: (30, "os.O_TRUNC", 8192),
});

#[test]
fn a_held_buffer_is_judged_as_far_as_it_goes() {
    let c = long_file_with_bob_on(30);
    c.put("../new", rows(LONG, &[]));
    let first_buffer = "
        fd = os.open(A, os.O_WRONLY | os.O_TRUNC)
        attempt(os.write, fd, open('../new', 'rb').read(8192))";
    assert_eq!(c.ok(ALICE, python(first_buffer)), "ESTALE\n");
}

#[test]
fn a_needless_refusal_is_loud_and_names_the_way_around() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(ALICE, "perl -pe 's/^row 5$/ALICE/' a.txt > ../both");
    // Under another name, dd is not known to check its close.
    c.disguise("dd", "copier");
    let report = c.refused(ALICE, "copier if=../both of=a.txt bs=54");
    assert_mentions(&report, &["mv"]);
    c.ok(ALICE, "cp ../both a.new; mv a.new a.txt");
}
