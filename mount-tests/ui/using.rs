//! The page in use: from before the first mount, by keyboard, in the dark, in a narrow window.

use serde_json::json;

use super::browser::{Browser, ENTER, TAB, Ui};
use super::collision;
use crate::fixture::*;

const VIEWS: [&str; 5] = ["", "timeline?open=refusal-1", "file", "file?path=a.txt", "ship?branch=task/bob&open=a.txt"];

#[test]
fn one_page_follows_a_checkout_from_before_its_mount_to_after() {
    let c = Checkout::new();
    let page = Browser::on(&c, "");
    for view in ["timeline", "file", "ship", ""] {
        page.open(view);
        page.shows("body", &["Not mounted", "Nothing has happened here yet", "ortak mount && cd ."]);
    }
    assert_eq!(c.ok(HUMAN, "git status --short --ignored"), "");
    c.mount();
    page.shows("body", &["Mounted", "Nothing has happened here yet"]);
    c.ok(ALICE, "echo one >> a.txt");
    page.shows(".brief", &["alice edited a.txt"]);
    c.outside(r#"ortak unmount "$root""#).exits(0);
    page.shows("body", &["Not mounted", "alice published to task/alice"]);
    c.ok(BOB, "ortak tell human 'Still here'");
    page.shows(".brief", &["Still here"]);
    page.open("file?path=a.txt");
    page.shows(".blame .added", &["alice 41 + one"]);
    page.assert_no_complaints();
}

#[test]
fn an_unmounted_page_comes_to_rest() {
    let c = collision();
    c.unmount();
    let ui = Ui::start(&c);
    ui.get("");
    let stamp = ui.get("stamp");
    assert!(VIEWS.iter().all(|view| ui.get(view).0 == 200));
    assert_eq!(ui.get("stamp"), stamp);
}

#[test]
fn looking_is_not_seeing() {
    let c = Checkout::mounted();
    c.ok(HUMAN, "cat a.txt");
    c.ok(BOB, "sed -i '30c BOB' a.txt; ortak tell human 'Look'");
    let ui = Ui::start(&c);
    assert!(VIEWS.iter().all(|view| ui.get(view).0 == 200));
    c.refused(HUMAN, "cp ../draft a.txt");
    assert_mentions(&c.ok(HUMAN, "ortak inbox"), &["Look"]);
}

#[test]
fn the_keyboard_is_enough_and_an_update_keeps_its_place() {
    let c = collision();
    let page = Browser::on(&c, "");
    page.press(TAB);
    page.shows(":focus", &["Skip to the content"]);
    page.press("2");
    page.has(3, ".event");
    page.press("jjjk");
    page.shows(":focus", &["was refused on a.txt"]);
    c.ok(CAROL, "echo more >> b.txt");
    page.has(4, ".event");
    page.shows(":focus", &["was refused on a.txt"]);
    page.press(ENTER);
    page.has(1, ".refusal .opened");
    page.press(ENTER);
    page.has(0, ".opened");
    page.press("3");
    page.has(2, ".files li");
    page.press("/a.t");
    page.has(1, ".files li");
    page.press(&[TAB, ENTER].concat());
    page.shows(".blame", &["ALICE", "BOB"]);
    page.press("4");
    page.has(3, ".branch");
    page.assert_no_complaints();
}

#[test]
fn every_view_fits_a_phone_and_follows_the_colour_scheme() {
    let c = collision();
    let long = "long".repeat(15);
    c.ok(&long, format!("ortak intent {long}{long}; mkdir {long}; echo {long}{long} | tee {long}/{long} >> a.txt"));
    let page = Browser::on(&c, "");
    page.narrow(360);
    for view in VIEWS {
        page.open(view);
        let overflow = page.eval("document.documentElement.scrollWidth - document.documentElement.clientWidth");
        assert_eq!(overflow, 0, "{view}");
    }
    for (scheme, is_page_brighter) in [("light", true), ("dark", false)] {
        page.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        let red = |colour| page.eval(&format!("parseInt(getComputedStyle({colour}.slice(4))")).as_i64().unwrap();
        let contrast = red("document.documentElement).backgroundColor") - red("document.body).color");
        assert!(contrast.abs() > 150 && (contrast > 0) == is_page_brighter, "{scheme}: {contrast}");
    }
}

#[test]
fn the_main_paths_work_in_firefox() {
    let c = collision();
    let page = Browser::firefox(&c, "");
    page.shows(".map", &["alice line 5", "bob line 30"]);
    page.press("2");
    page.has(3, ".event");
    page.click(".event.refusal .toggle");
    page.shows(".opened", &["Caused by bob", "30 + BOB"]);
    c.ok(CAROL, "echo more >> b.txt");
    page.has(4, ".event");
    page.press("3");
    page.has(2, ".files li");
    page.click(".files [href*='a.txt']");
    page.shows(".blame .added", &["5 + ALICE"]);
    page.press("[");
    page.shows(".blame .added", &["30 + BOB"]);
    page.back();
    page.shows(".blame .added", &["5 + ALICE"]);
    page.click("#L30 [data-action]");
    page.has(1, "dialog textarea:focus");
    page.press(&format!("Why?{TAB}{ENTER}"));
    page.shows("dialog", &["Done"]);
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["a.txt:30", "Why?"]);
    page.open("ship");
    page.click(".act.publish[href*=bob]");
    page.shows("dialog", &["Publish bob's work"]);
    page.click("dialog button");
    page.shows("dialog", &["Done"]);
    assert_eq!(c.branches(), ["main", "task/bob"]);
}
