//! Lines are bytes: they survive the gate, the journal and publishing exactly.

use bstr::{BString, ByteSlice};

use crate::fixture::*;

/// Turns plain text into the bytes of some kind of file.
type Encoding = fn(&str) -> BString;

fn crlf(text: &str) -> BString {
    text.replace('\n', "\r\n").into()
}

fn bom(text: &str) -> BString {
    format!("\u{feff}{text}").into()
}

fn not_utf8(text: &str) -> BString {
    text.as_bytes().replace(" ", b"\xe9\xff").into()
}

fn no_last_newline(text: &str) -> BString {
    text.trim_end().into()
}

fn other_line_breaks(text: &str) -> BString {
    text.replace(' ', "\r\x0c\u{2028}").into()
}

fn utf16(text: &str) -> BString {
    let marked = format!("\u{feff}{text}");
    marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[track_caller]
fn save(c: &Checkout, session: &str, content: &BString) {
    c.put("../next", content);
    c.ok(session, "wc a.txt; cp ../next a.txt");
}

fn one_writers_bytes_survive(encode: Encoding) {
    let c = Checkout::new();
    c.commit("a.txt", encode(&text(&[])));
    c.mount();
    let edited = encode(&text(&[(1, "ALICE"), (40, "ÂLICE")]));
    save(&c, ALICE, &edited);
    assert_eq!(c.bytes("a.txt").unwrap(), edited);
    assert_eq!(c.run(HUMAN, "ortak show a.txt@1").bytes, edited);
    c.refused(BOB, "cp b.txt a.txt");
    c.unmount_and_publish();
    assert_eq!(c.on_branch("task/alice", "a.txt"), edited);
}

cases!(one_writers_bytes_survive {
    with_crlf: crlf,
    with_a_bom: bom,
    in_no_encoding: not_utf8,
    in_utf16: utf16,
    with_no_last_newline: no_last_newline,
    with_other_line_breaks: other_line_breaks,
});

fn two_writers_come_apart(encode: Encoding) {
    let c = Checkout::new();
    c.commit("a.txt", encode(&text(&[])));
    c.mount();
    let (alices, bobs) = ((1, "ALICE"), (40, "BOB"));
    save(&c, BOB, &encode(&text(&[bobs])));
    save(&c, ALICE, &encode(&text(&[alices, bobs])));
    assert_eq!(c.owners("a.txt"), ["1 alice", "40 bob"]);
    c.unmount_and_publish();
    assert_eq!(c.on_branch("task/alice", "a.txt"), encode(&text(&[alices])));
    assert_eq!(c.on_branch("task/bob", "a.txt"), encode(&text(&[bobs])));
}

cases!(two_writers_come_apart {
    with_crlf: crlf,
    with_a_bom: bom,
    in_no_encoding: not_utf8,
    with_no_last_newline: no_last_newline,
    with_other_line_breaks: other_line_breaks,
});

#[test]
fn a_line_ending_is_part_of_the_line() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.refused(ALICE, r"sed -i 's/$/\r/' a.txt");
}

#[test]
fn empty_files_are_journaled_and_published() {
    let c = Checkout::mounted();
    c.ok(ALICE, ": > a.txt; touch new.txt");
    assert_eq!(c.landings(), ["a.txt@1 alice", "new.txt@1 alice"]);
    c.unmount_and_publish();
    assert_eq!(c.on_branch("task/alice", "a.txt"), "");
    assert_eq!(c.on_branch("task/alice", "new.txt"), "");
}

/// The name is a shell word.
fn a_file_may_be_named(name: &str) {
    let c = Checkout::mounted();
    c.ok(BOB, format!("echo BOB > ./{name}"));
    let overwrite = c.run(ALICE, format!("echo ALICE > ./{name}"));
    assert_mentions(&overwrite.fails().stderr, &["+BOB"]);
    assert_eq!(c.log().len(), 1);
    assert_eq!(c.ok(HUMAN, format!("ortak show ./{name}@1")), "BOB\n");
    c.unmount_and_publish();
    let published = c.ok(HUMAN, format!("git cat-file blob task/bob:{name}"));
    assert_eq!(published, "BOB\n");
}

cases!(a_file_may_be_named {
    with_a_space: "'a b'",
    with_a_newline: r"$'a\nb'",
    in_no_encoding: r"$'\xff'",
    with_an_accent: "çay",
    like_a_flag: "--help",
    like_a_revision: "logo@2",
    like_a_pattern: "'[a]*.txt'",
    at_the_length_limit: &"n".repeat(255),
});
