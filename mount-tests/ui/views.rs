//! What each view says.

use super::browser::{Browser, http};
use super::collision;
use crate::fixture::*;

#[test]
fn now_shows_agents_regions_and_errors_as_they_come() {
    let c = collision();
    let page = Browser::on(&c, "");
    page.shows(".agent", &["alice active Rename the fifth a.txt +1 −1", "bob active Fix the thirtieth a.txt +1 −1"]);
    page.shows(".map", &["a.txt 40 lines", "alice line 5", "bob line 30"]);
    let regions = "[...document.querySelectorAll('rect.held')]";
    assert_eq!(page.eval(&format!("{regions}.map((one) => one.getAttribute('x')).join()")), "10.00%,72.50%");
    assert_eq!(page.eval(&format!("new Set({regions}.map((one) => getComputedStyle(one).fill)).size")), 2);

    c.ok(CAROL, "ortak report 'a.txt:30:1: error: BOB is undefined'");
    page.shows(".alarm", &["BOB is undefined", "bob has to fix it"]);
    c.ok(BOB, "ortak resolved; ortak release --all");
    page.has(0, ".alarm");
    page.shows(".map", &["bob no region"]);
    page.assert_no_complaints();
}

#[test]
fn a_sweep_through_many_files_hides_nobody_else() {
    let c = collision();
    c.ok(BOB, "echo more >> b.txt");
    c.ok(CAROL, "for n in $(seq 100); do echo $n > new$n; done");
    let page = Browser::on(&c, "");
    page.shows(".map", &["alice line 5", "bob line 30", "b.txt", "new100"]);
    page.shows("main", &["and 95 more", "more files. File lists them"]);
}

#[test]
fn a_long_history_comes_after_the_first_screen() {
    let c = Checkout::mounted();
    c.ok(ALICE, "for n in $(seq 2100); do echo $n > count; done");
    let page = Browser::on(&c, "");
    page.shows(".map", &["count 1 line", "alice line 1"]);
    page.has(0, "#pending");
    let mut first = http().get(&page.ui.address).header("sec-fetch-dest", "document").call().unwrap();
    let first = first.body_mut().read_to_string().unwrap();
    assert_mentions(&first, &["alice", "Reading their histories"]);
    assert_omits(&first, &["No unpublished work"]);
}

#[test]
fn a_refusal_leads_to_its_cause_and_to_what_settled_it() {
    let c = collision();
    let page = Browser::on(&c, "timeline");
    page.shows(".names", &["alice", "bob"]);
    page.has(3, ".lanes .mark");
    page.has(2, ".lanes line.cause, .lanes line.settles");
    page.click(".event.refusal .toggle");
    page.shows(".opened", &["changed since you read it", "Caused by bob", "30 + BOB", "Settled by alice", "5 + ALICE"]);
    page.click(".causes .chip");
    page.shows(".event.landing.open", &["bob edited a.txt", "Fix the thirtieth", "sed -i '30c BOB'", "− row 30"]);
    page.click(".settled .chip");
    page.shows(".event.landing.open", &["alice edited a.txt", "5 + ALICE"]);
    page.reload();
    page.shows(".event.landing.open", &["5 + ALICE"]);
    page.back();
    page.shows(".event.landing.open", &["30 + BOB"]);
}

#[test]
fn the_feed_has_every_kind_and_filters_them() {
    let c = Checkout::new();
    let judge = r#"['echo', '{"decision": "deny", "reason": "bob is not done"}']"#;
    c.put("../home/.config/ortak/config.toml", format!("[arbiter]\nenabled = true\ncommand = {judge}"));
    c.mount();
    c.ok(BOB, "sed -i '30c BOB' a.txt; ortak why a.txt:30 'It has to shout'");
    c.put("../draft", text(&[(30, "ALICE")]));
    c.refused(ALICE, "cat a.txt; cp ../draft a.txt");
    c.ok(ALICE, "echo needle >> src/c.txt; ortak tell bob 'May I?'; ortak publish");

    let page = Browser::on(&c, "timeline");
    page.shows(".event.ruling", &["alice got a ruling on a.txt deny bob is not done"]);
    page.shows(".event.message", &["alice told bob May I?"]);
    page.shows(".event.note", &["It has to shout"]);
    page.click(".event.publish .toggle");
    page.shows(".event.publish", &["published to task/alice", "41 + needle"]);

    page.click("#kind [value=landing]");
    page.has(2, ".event");
    page.click("#agent [value=bob]");
    page.has(1, ".event");
    page.shows(".event", &["bob edited a.txt"]);
    assert_eq!(page.eval("location.search"), "?agent=bob&kind=landing");
    page.open("timeline?path=src/&kind=landing");
    page.has(1, ".event");
    page.shows(".event", &["alice edited src/c.txt"]);
    page.open("timeline");
    page.press("/needle");
    page.has(1, ".event");
    page.shows(".event", &["alice edited src/c.txt"]);
    page.press("s");
    page.shows("main", &["Nothing matches"]);
}

fn pages_hold_each_event_once(view: &str) {
    let c = Checkout::mounted();
    c.ok(ALICE, "for n in $(seq 35); do echo $n > new$n; ortak tell human \"made $n\"; done");
    let page = Browser::on(&c, view);
    let mut events = page.texts(".event .what");
    page.click("[rel=next]");
    page.has(10, ".event");
    page.has(0, "[rel=next]");
    events.extend(page.texts(".event .what"));
    if !view.contains("oldest") {
        events.reverse();
    }
    assert_eq!(events.len(), 70);
    for (pair, n) in events.chunks(2).zip(1..) {
        assert_mentions(&pair[0], &[&format!("created new{n} ")]);
        assert!(pair[1].ends_with(&format!("told human made {n}")), "{pair:?}");
    }
}
cases!(pages_hold_each_event_once { newest_first: "timeline", oldest_first: "timeline?order=oldest" });

#[test]
fn a_file_has_blame_notes_and_colours_at_each_revision() {
    let c = Checkout::new();
    c.commit("a.py", "def one():\n    return 1\n");
    c.mount();
    c.ok(BOB, "ortak intent 'Count on'; sed -i 's/1/2/' a.py; ortak why a.py:2 'Two is enough'; ortak release --all");
    c.ok(ALICE, "cat a.py; echo 'print(one())' >> a.py");
    c.ok(ALICE, "mv a.py b.py");

    let page = Browser::on(&c, "file");
    page.click(".files [data-item]");
    page.shows(".blame .owned", &["bob Count on 2 return 2", "Two is enough", "alice 3 print(one())"]);
    assert_eq!(page.texts(".blame .k"), ["def", "return"]);
    page.press("[");
    page.shows(".blame .added", &["3 + print(one())"]);
    page.shows("h1", &["a.py"]);
    page.click("#rev-1");
    page.shows(".blame", &["− return 1", "2 + return 2"]);
    page.click("#earlier");
    page.shows(".source", &["The baseline", "2 return 1"]);
    page.has(0, ".blame .owned");
    page.press("]");
    page.shows(".blame .added", &["return 2"]);
}

fn ship_shows_branches_what_they_need_and_what_is_left(bob_lets_go: &str) {
    let c = collision();
    c.ok(BOB, format!("ortak {bob_lets_go}; echo more >> b.txt"));
    c.ok(ALICE, "sed -i '30s/$/ AND ALICE/' a.txt");
    c.ok(HUMAN, "echo mine > notes.txt");
    let state = || c.ok(HUMAN, "git count-objects; git for-each-ref; git status --short");
    let before = state();

    let page = Browser::on(&c, "ship");
    page.shows(".branch", &["task/alice onto task/bob", "Rename the fifth", "task/bob onto main", "b.txt +1 −0"]);
    page.shows(".needs", &["a.txt depends on bob's work at line 30"]);
    assert_eq!(page.texts(".stacks code"), ["main", "task/bob", "task/alice"]);
    assert_eq!(page.texts(".stacks li li code"), ["task/alice"]);
    page.shows(".left-out", &["notes.txt", "ortak publish human"]);
    page.click(".branch:has(.needs) .toggle");
    page.shows(".branch .code", &["5 + ALICE", "− BOB", "30 + BOB AND ALICE"]);
    assert_eq!(state(), before);
}
cases!(ship_shows_branches_what_they_need_and_what_is_left { released: "release --all", published: "publish" });
