//! The page offers what can work, and says what a take-back was and who is blocked.

use super::actions::{act, confirmed, origin, post};
use super::browser::{Browser, Ui};
use super::collision;
use crate::fixture::*;

#[test]
fn parked_work_is_named_when_it_is_left_behind_and_when_it_is_dropped() {
    let c = collision();
    c.ok(HUMAN, "ortak park bob");
    let page = Browser::on(&c, "ship");
    page.shows(".left-out", &["Parked work", "ortak unpark bob"]);
    assert_omits(&page.texts("main").concat(), &["Nothing is left behind"]);
    page.press("1");
    act(&page, ".agent .drop[href*=bob]", &["Would drop the parked work in a.txt"]);
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["dropped your work, with what was parked in a.txt"]);
    page.open("timeline?agent=bob");
    page.shows(".event", &["bob had work, since dropped, parked by human in a.txt", "human has dropped your work"]);
    assert_omits(&page.texts("main").concat(), &["human edited"]);
}

#[test]
fn an_unpark_that_clashes_names_the_line_and_can_keep_both() {
    let c = Checkout::mounted();
    c.ok(BOB, "sed -i '5c BOB' a.txt; ortak park");
    c.ok(ALICE, "cat a.txt; sed -i '5c ALICE' a.txt");
    let page = Browser::on(&c, "");
    page.click(".act.unpark");
    page.shows("dialog .failed", &["alice at a.txt:5"]);
    page.has(0, "dialog button");
    act(&page, "dialog .both", &["--keep-both", "would write a.txt"]);
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE\nBOB")]));
}

#[test]
fn an_ended_agent_that_is_rewound_keeps_a_way_forward_among_many() {
    let c = Checkout::mounted();
    c.ok(HUMAN, "for n in $(seq 25); do ORTAK_SESSION=busy$n ortak intent Think; done");
    c.ok(HUMAN, "ortak run eve -- sed -i '5c EVE' a.txt");
    c.ok(BOB, "sed -i '30c BOB' b.txt");
    c.refused_on("b.txt", ALICE, "cat b.txt; sed -i '30c ALICE' b.txt");
    let page = Browser::on(&c, "");
    page.has(24, ".agent");
    assert_eq!(page.texts(".agent h3 .who > :last-child")[..3], ["alice", "bob", "eve"]);
    act(&page, ".act.rewind[href*=eve]", &["a.txt"]);
    page.has(0, ".act.rewind[href*=eve]");
    act(&page, ".act.forward[href*=eve]", &["a.txt"]);
    assert_eq!(c.read("a.txt"), text(&[(5, "EVE")]));
    page.has(0, ".act.forward");
    page.shows(".brief", &["eve had work rewound by human in a.txt", "eve had work brought back by human"]);
    page.holds("document.title.startsWith('(2) ')");
}

#[test]
fn an_action_is_offered_only_where_it_can_work() {
    let c = Checkout::mounted();
    c.ok(BOB, "ortak task search; sed -i '5c BOB' a.txt");
    c.ok(ALICE, "ortak intent Think");
    let ui = Ui::start(&c);
    let now = ui.get("").1;
    assert_mentions(&now, &["agent=search&amp;do=park", "in the task search"]);
    assert_omits(&now, &["agent=bob&amp;do=park", "agent=alice&amp;do="]);
    for action in ["rewind", "forward", "park", "unpark", "drop", "publish"] {
        assert_omits(&ui.get(&format!("act?do={action}&agent=alice")).1, &["<button class=\"button"]);
    }
    assert_mentions(&post(&confirmed(&ui, "do=park&agent=search"), origin(&ui)).1, &["Done", "wrote a.txt"]);
}

cases!(blocked_means_that_the_write_would_still_be_refused {
    released: (BOB, "ortak release --all", false),
    published: (BOB, "ortak publish", false),
    other_work_published: (ALICE, "echo one > one.txt; ortak publish", true),
    written_again: (BOB, "sed -i '30c AGAIN' a.txt", true),
});

fn blocked_means_that_the_write_would_still_be_refused((session, script, is_blocked): (&str, &str, bool)) {
    let c = Checkout::bob_holds_line_30("");
    c.refused(ALICE, "cat a.txt; sed -i '30c ALICE' a.txt");
    let ui = Ui::start(&c);
    assert_mentions(&ui.get("attention").1, &["alice is blocked at a.txt"]);
    c.ok(session, script);
    assert_eq!(ui.get("").1.contains(">blocked<"), is_blocked);
    assert_eq!(c.run(ALICE, "cat a.txt; sed -i '30c ALICE' a.txt").code != 0, is_blocked);
}

#[test]
fn a_stale_agent_is_blocked_until_it_has_caught_up() {
    let c = Checkout::alice_behind("");
    c.refused(ALICE, "cat ../draft > a.txt");
    let ui = Ui::start(&c);
    assert_mentions(&ui.get("").1, &[">blocked<"]);
    c.ok(ALICE, "ortak catchup");
    assert_omits(&ui.get("").1, &[">blocked<"]);
}

#[test]
fn a_stopped_line_is_handed_on_and_started_from_its_banner() {
    let c = collision();
    c.ok(CAROL, "ortak report 'a.txt:30:1: error: BOB is undefined'");
    c.run(CAROL, "sed -i '1c CAROL' b.txt").fails();
    let page = Browser::on(&c, "");
    page.shows(".agent", &["carol blocked"]);
    act(&page, ".alarm .assign", &["human", "alice"]);
    page.shows(".alarm", &["human has to fix it"]);
    act(&page, ".alarm .fixed", &["BOB is undefined"]);
    page.has(0, ".alarm, .blocked");
}
