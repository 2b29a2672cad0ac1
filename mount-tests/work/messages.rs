//! `tell`, `inbox`, and the messages that ortak sends by itself.

use crate::fixture::*;

const INTRUDE: &str = "sed -i s/BOB/ALICE/ a.txt";

fn inbox(c: &Checkout, session: &str) -> Vec<String> {
    let mail = c.json(session, "inbox");
    mail.as_array()
        .unwrap()
        .iter()
        .map(|mail| format!("{}: {}", mail["from"].as_str().unwrap(), mail["text"].as_str().unwrap()))
        .collect()
}

fn a_message_is_read_once(mounted: bool) {
    let c = Checkout::bob_holds_line_30("");
    if !mounted {
        c.unmount();
    }
    c.ok(ALICE, "ortak tell bob one && ortak tell all two");
    assert_mentions(&c.ok(HUMAN, "ortak inbox --session bob"), &["one"]);
    assert_eq!(
        [inbox(&c, BOB), inbox(&c, BOB), inbox(&c, HUMAN), inbox(&c, ALICE)],
        [vec!["alice: one", "alice: two"], vec![], vec!["alice: two"], vec![]]
    );
    assert_mentions(&c.ok(BOB, "ortak inbox --all"), &["one", "two"]);
}

cases!(a_message_is_read_once { mounted: true, unmounted: false });

#[test]
fn bad_messages_are_refused_or_made_safe() {
    let c = Checkout::bob_holds_line_30("");
    assert_mentions(&c.refused(ALICE, "ortak tell bobby hello"), &["bobby", "bob, alice"]);
    assert_mentions(&c.refused(ALICE, "ortak tell bob $(printf %070000d 1)"), &["64 KiB"]);
    c.ok(ALICE, r"ortak tell bob $'a\e[2Jb\rc\u009bd'");
    assert_omits(&c.ok(BOB, "ortak inbox --all --json; ortak inbox --all"), &["\x1b", "\r", "\u{9b}"]);
}

#[test]
fn an_owner_hears_once_of_a_refusal() {
    let c = Checkout::bob_holds_line_30("");
    c.refused(ALICE, INTRUDE);
    assert_mentions(&inbox(&c, BOB).concat(), &["alice", "line 30", "a.txt"]);
    c.refused(ALICE, INTRUDE);
    assert_eq!(inbox(&c, BOB), [""; 0]);
}

#[test]
fn a_save_that_got_through_another_way_troubles_nobody() {
    let c = Checkout::bob_holds_line_30("");
    c.ok(ALICE, vim("5s/.*/ALICE/"));
    c.ok(BOB, "ortak release --all");
    assert_eq!([inbox(&c, BOB), inbox(&c, ALICE)].concat(), [""; 0]);
}

fn a_refused_agent_hears_when_the_lines_come_free(freeing: &str) {
    let c = Checkout::bob_holds_line_30("");
    c.refused(ALICE, INTRUDE);
    c.ok(BOB, "sed -i 's/BOB/BOB again/; 1,3d' a.txt");
    assert_eq!(inbox(&c, ALICE), [""; 0]);
    let waiting = c.start(ALICE, "ortak inbox --wait 20");
    c.ok(BOB, freeing);
    assert_mentions(&waiting.finish().exits(0).stdout, &["bob", "a.txt", "free"]);
}

cases!(a_refused_agent_hears_when_the_lines_come_free {
    released: "ortak release a.txt && echo later >> a.txt",
    published: "ortak publish",
    committed: "git commit -qam bob",
    ended: "ortak run bob -- true",
});

#[test]
fn whoever_loses_lines_hears_once() {
    let c = Checkout::bob_holds_line_30(STALE_ONLY);
    c.ok(BOB, "echo more >> a.txt");
    c.ok(ALICE, "cat a.txt && sed 's/^row 5$/ALICE/' a.txt > ../new && rm a.txt && cp ../new a.txt");
    assert_eq!(inbox(&c, BOB), [""; 0]);
    c.ok(ALICE, format!("{INTRUDE} && sed -i /more/d a.txt"));
    let mail = inbox(&c, BOB);
    assert!(mail.len() == 1 && mail[0].contains("alice") && mail[0].contains("a.txt"), "{mail:?}");
}
