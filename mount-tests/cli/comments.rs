//! `ortak comment` and `ortak reply`.

use crate::fixture::*;

#[test]
fn a_comment_follows_its_line_and_is_answered() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "sed -i '30c port = 80' a.txt");
    assert_mentions(&c.ok(HUMAN, "ortak comment a.txt:30 'Why 80?'"), &["Comment 1", "Told bob."]);
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["a.txt:30", "> port = 80", "Why 80?", "ortak reply 1"]);
    c.ok(ALICE, "cat a.txt; sed -i -e '1i top' -e s/80/8080/ a.txt; mv a.txt moved.txt");
    assert_mentions(&c.ok(BOB, "ortak comment"), &["moved.txt:31", "for bob (open)", "alice has since", "port = 8080"]);
    assert_eq!(c.ok(ALICE, "ortak comment"), "No comment is open.\n");

    c.ok(BOB, "ortak reply 1 'It needs no root now' --resolve");
    assert_mentions(&c.ok(HUMAN, "ortak inbox"), &["Resolved comment 1 on moved.txt:31", "no root"]);
    c.unmount();
    assert_eq!(c.json(HUMAN, "comment"), serde_json::json!([]));
    assert_eq!(c.json(HUMAN, "comment moved.txt:31")[0]["comments"][1]["session"], "bob");
    c.ok(HUMAN, "ortak reply 1 --reopen");
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["Reopened comment 1"]);
}

#[test]
fn a_review_is_one_message_to_each_agent() {
    let c = Checkout::mounted();
    c.ok(BOB, "sed -i -e '30c ONE' -e '35c TWO' a.txt");
    c.ok(ALICE, "sed -i '5c ALICE' b.txt");
    c.ok(HUMAN, "for at in a.txt:30 a.txt:35 b.txt a.txt:30; do ortak comment $at \"See $at\" --draft; done");
    c.ok(HUMAN, "ortak comment --discard 4");
    assert_omits(&c.ok(BOB, "ortak inbox; ortak comment a.txt"), &["See"]);
    c.run(BOB, "ortak reply 1 Early").fails();
    assert_mentions(&c.ok(HUMAN, "ortak comment --send 'Nearly there'"), &["3 comments", "Told alice", "Told bob"]);
    let mail = c.json(BOB, "inbox");
    assert_eq!(mail.as_array().unwrap().len(), 1);
    assert_mentions(&mail.to_string(), &["2 comments", "Nearly there", "See a.txt:30", "See a.txt:35"]);
    assert_mentions(&c.ok(ALICE, "ortak inbox"), &["Comment 3 on b.txt"]);
}

#[test]
fn a_comment_never_goes_to_a_guess() {
    let c = Checkout::mounted();
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    c.ok(HUMAN, "ortak run eve -- sed -i '5c EVE' a.txt");
    for (arguments, cause) in [
        ("a.txt Hm", "bob and eve"),
        ("a.txt:20 Hm", "--for TASK"),
        ("a.txt:41 Hm", "no line 41"),
        ("none.txt Hm --for bob", "no file"),
        ("a.txt:30 ' '", "empty"),
        ("a.txt Hm --at 30.00000000", "no longer has"),
    ] {
        assert_mentions(&c.run(HUMAN, format!("ortak comment {arguments}")).fails().stderr, &[cause]);
    }
    assert_mentions(&c.ok(HUMAN, "ortak comment b.txt:20 'Here too' --for bob"), &["Comment 1", "Told bob."]);
    assert_mentions(&c.ok(HUMAN, "ortak comment a.txt:5 Late"), &["eve has ended, so nobody is reading"]);
    assert_mentions(&c.ok("eve", "ortak inbox"), &["Late"]);
}

#[test]
fn forgetting_a_file_takes_its_lines_out_of_comments() {
    let c = Checkout::mounted();
    c.ok(BOB, "echo token=hunter2hunter2 > key");
    c.ok(HUMAN, "ortak comment key:1 'Remove token=hunter2hunter2 now'; cat key; rm key; ortak forget key");
    let left = c.ok(BOB, "ortak comment; ortak inbox --all");
    assert_mentions(&left, &["Remove"]);
    assert_omits(&left, &["hunter2"]);
}
