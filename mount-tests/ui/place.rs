//! The reader keeps their place while agents work, and on the way back.

use super::browser::Browser;
use super::collision;
use crate::fixture::*;

fn is_in_sight(selector: &str) -> String {
    format!(
        "(({{ top, bottom }}) => top >= 0 && bottom <= innerHeight + 1)(document.querySelector('{selector}').getBoundingClientRect())"
    )
}

fn many_events(c: &Checkout, count: usize) {
    c.ok(CAROL, format!("for n in $(seq {count}); do echo $n > new$RANDOM$n; done"));
}

#[test]
fn an_open_refusal_stays_open_when_its_agent_tries_again() {
    let c = Checkout::bob_holds_line_30("");
    let attempt = || c.refused(ALICE, "cat a.txt; sed -i '30c ALICE' a.txt");
    attempt();
    let page = Browser::on(&c, "timeline");
    page.click(".refusal time");
    page.has(1, ".refusal .opened");
    attempt();
    many_events(&c, 1);
    page.shows(".event", &["carol created"]);
    page.has(1, ".refusal .opened");
}

#[test]
fn an_open_row_stays_in_sight_when_events_push_it_off_the_page() {
    let c = Checkout::mounted();
    many_events(&c, 60);
    let page = Browser::on(&c, "timeline");
    page.click("#toggle-landing-2");
    page.has(1, ".opened");
    c.ok(BOB, "for n in $(seq 10); do echo $n > bob$n; done");
    page.shows(".event", &["bob10"]);
    page.holds(&format!("scrollY > 0 && {}", is_in_sight("#toggle-landing-2")));
}

#[test]
fn a_long_file_stays_on_its_page_and_a_cut_diff_leads_to_the_rest() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(ALICE, "seq 3000 > long");
    c.ok(BOB, "sed -n 2500p long; sed -i '2500c BOB' long");
    let page = Browser::on(&c, "file?path=long");
    page.holds(&is_in_sight("#L2493"));
    c.ok(CAROL, "sed -n 7p long; sed -i '7c CAROL' long");
    page.shows(".source header", &["carol"]);
    page.holds(&is_in_sight("#L2493"));
    page.open("timeline?open=landing-1");
    page.click(".opened [rel=next]");
    page.shows(".opened", &["401 + 401"]);
}

#[test]
fn back_brings_the_scroll_the_filters_and_the_revision() {
    let c = Checkout::mounted();
    many_events(&c, 60);
    c.ok(ALICE, "for n in $(seq 12); do echo $n | tee -a a.txt; done");
    let page = Browser::on(&c, "timeline");
    page.press("/new");
    page.holds("location.search === '?text=new' && !document.querySelector('.loading')");
    page.eval("scrollTo(0, 900), document.querySelector('[data-key=\"3\"]').click()");
    page.has(1, "#find");
    page.back();
    page.holds("scrollY === 900 && document.getElementById('text').value === 'new'");

    page.open("file?path=a.txt&rev=1");
    let entries = page.eval("history.length").as_i64().unwrap();
    page.press(&"]".repeat(10));
    page.shows(".blame .added", &["51 + 11"]);
    assert!(page.eval("history.length").as_i64().unwrap() <= entries + 2);
    page.press("1");
    page.has(2, ".agent");
    page.back();
    page.holds("document.getElementById('rev')?.value === '11'");
}

#[test]
fn a_phone_shows_authors_files_and_notices() {
    let c = collision();
    many_events(&c, 30);
    c.ok(&"long".repeat(15), "echo more >> b.txt");
    let mut page = Browser::on(&c, "");
    page.narrow(390);
    let is_wide = |selector| format!("document.querySelector('{selector}').getBoundingClientRect().width > 100");
    page.open("file?path=a.txt");
    page.shows("#L30", &["bob", "Fix the thirtieth"]);
    page.open("file");
    page.holds(&is_wide(".files li > span"));
    page.open("timeline");
    page.holds(&is_wide(".lanes > :last-child"));
    page.eval("scrollTo(0, 1000)");
    page.ui.server = c.start(HUMAN, ":");
    page.holds(&format!("!document.getElementById('lost').hidden && {}", is_in_sight("#lost")));
}

cases!(reload_and_forward_keep_the_place { file: "file?path=long", ship: "ship?branch=task/alice&open=long" });

fn reload_and_forward_keep_the_place(view: &str) {
    let c = Checkout::mounted();
    c.ok(ALICE, "seq 1500 > long");
    let page = Browser::on(&c, "");
    page.has(1, ".agent");
    page.eval(&format!(
        "document.body.appendChild(Object.assign(document.createElement('a'), {{ href: './{view}' }})).click()"
    ));
    page.holds("document.querySelector('.code') !== null && !document.querySelector('.loading')");
    page.eval("scrollTo(0, 3000)");
    page.back();
    page.holds("document.querySelector('.agent') !== null && !document.querySelector('.loading')");
    page.forward();
    page.holds("scrollY === 3000");
    page.eval("scrollTo(0, 4000)");
    page.reload();
    page.holds("scrollY === 4000");
}

#[test]
fn news_moves_neither_the_row_that_is_being_read_nor_a_button_under_the_pointer() {
    let c = collision();
    many_events(&c, 60);
    let page = Browser::on(&c, "timeline");
    let top = "Math.round(document.getElementById('landing-5').getBoundingClientRect().top)";
    page.has(60, ".event");
    page.eval("document.getElementById('landing-5').scrollIntoView({ block: 'center' })");
    let before = page.eval(top);
    c.ok(BOB, "for n in $(seq 30); do echo $n > bob$n; done");
    page.shows(".event", &["bob30"]);
    page.holds(&format!("Math.abs({top} - {before}) <= 1"));

    page.open("");
    let button = ".act.park[href*=alice]";
    page.has(1, button);
    page.point_at(button);
    page.has(1, &format!("{button}:hover"));
    let place = format!(
        "(({{ x, y }}) => [x, y].map(Math.round).join())(document.querySelector('{button}').getBoundingClientRect())"
    );
    let before = page.eval(&place);
    c.ok(CAROL, "ortak report 'a.txt:30:1: error: BOB is undefined'");
    page.has(1, ".alarm");
    assert_eq!(page.eval(&place), before);
}

#[test]
fn a_phone_shows_that_lines_take_comments_and_keeps_drop_away_from_publish() {
    let c = collision();
    let page = Browser::on(&c, "ship?branch=task/bob&open=a.txt");
    page.narrow(390);
    page.shows(".tools", &["tap a line's number to comment"]);
    let edge = |kind, side| format!("document.querySelector('.act.{kind}[href*=bob]').getBoundingClientRect().{side}");
    page.holds(&format!("{} - {} > 30", edge("drop", "top"), edge("publish", "bottom")));
}
