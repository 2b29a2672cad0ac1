//! Steering agents from the page.

use super::browser::{Browser, ENTER, TAB, Ui, http};
use super::collision;
use crate::fixture::*;

/// Opens the action, checks its preview, and carries it out.
#[track_caller]
pub fn act(page: &Browser, link: &str, preview: &[&str]) {
    page.has(1, link);
    page.click(link);
    page.shows("dialog[open]", preview);
    assert_eq!(page.texts("dialog .failed"), [""; 0]);
    page.has(0, "dialog button:focus");
    page.click("dialog button");
    page.shows("dialog h1", &["Done"]);
    page.click("dialog [data-close]");
    page.has(0, "dialog[open]");
}

/// Where the form of an action's preview posts to.
pub fn confirmed(ui: &Ui, action: &str) -> String {
    let page = ui.get(&format!("act?{action}")).1;
    let address = page.split("action=\"./").nth(1).and_then(|rest| rest.split('"').next());
    format!("{}{}", ui.address, address.unwrap_or_else(|| panic!("{page}")).replace("&amp;", "&"))
}

pub fn post(address: &str, origin: Option<&str>) -> (u16, String) {
    let request = origin.iter().fold(http().post(address), |request, origin| request.header("origin", *origin));
    let mut response = request.send("").unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}

pub fn origin(ui: &Ui) -> Option<&str> {
    ui.address.trim_end_matches('/').rsplit_once('/').map(|(origin, _)| origin)
}

#[test]
fn a_person_steers_from_the_page() {
    let c = collision();
    let page = Browser::on(&c, "file?path=a.txt");
    page.click("#L30 [data-action]");
    page.has(1, "dialog textarea:focus");
    c.ok(CAROL, "cat a.txt; sed -i '1i CAROL' a.txt");
    page.press(&format!("--Why $(this)?{TAB}{ENTER}"));
    page.shows("dialog", &["Done"]);
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["human", "a.txt:31", "> BOB", "--Why $(this)?"]);

    page.open("");
    act(&page, ".act.release[href*=bob]", &["line 31"]);
    page.shows(".map", &["bob no region"]);
    act(&page, ".act.rewind[href*=carol]", &["a.txt"]);
    act(&page, ".act.park[href*=alice]", &["would write a.txt | +1 -1"]);
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
    act(&page, ".act.unpark", &["a.txt"]);
    assert_mentions(&c.ok(ALICE, "ortak inbox"), &["human has parked your", "brought your parked work back"]);
    page.press("4");
    act(&page, ".act.publish[href*=bob]", &["task/bob", "a.txt"]);
    page.shows(".branch .states", &["not pushed"]);
    assert_eq!(c.branches(), ["main", "task/bob"]);
    act(&page, ".act.drop[href*=bob]", &["a.txt"]);
    assert_eq!((c.read("a.txt"), c.branches()), (text(&[(5, "ALICE")]), vec!["main".into()]));
    page.assert_no_complaints();
}

#[test]
fn a_dialog_keeps_an_unsent_comment_offers_a_new_preview_and_closes_on_back() {
    let c = collision();
    let page = Browser::on(&c, "file?path=a.txt");
    page.click("#L30 [data-action]");
    page.has(1, "dialog textarea:focus");
    page.press(&format!("  {TAB}{ENTER}"));
    page.shows("dialog .problem", &["the comment is empty"]);
    assert_eq!(page.eval("document.querySelector('dialog textarea').value"), "  ");
    page.click("dialog [data-close]");

    page.press("4");
    page.has(1, ".act.publish[href*=bob]");
    page.click(".act.publish[href*=bob]");
    page.has(1, "dialog .main.publish");
    c.ok(BOB, "echo new > new.txt");
    page.click("dialog button");
    page.has(1, "dialog [data-action]");
    page.click("dialog [data-action]");
    page.shows("dialog form", &["new.txt"]);
    page.back();
    page.has(0, "dialog[open]");
}

#[test]
fn what_is_published_is_told_from_what_is_not() {
    let c = Checkout::bob_holds_line_30("");
    c.ok(ALICE, "echo one > one.txt; ortak publish; echo two > two.txt");
    let page = Browser::on(&c, "");
    page.shows(".agent", &["alice active"]);
    page.press("4");
    page.has(1, ".toggle .pill.idle");
    page.shows(".toggle:has(.pill.idle)", &["two.txt"]);
    page.press("3");
    page.has(1, "#find");
    page.press(&format!("/./b.txt:7{ENTER}"));
    page.has(1, "#L7.asked");
}

#[test]
fn an_action_needs_the_token_its_own_origin_and_a_preview() {
    let c = collision();
    let (ui, before) = (Ui::start(&c), c.state());
    let address = confirmed(&ui, "do=drop&agent=bob");
    for from in [None, Some("null"), Some("http://127.0.0.1:9"), Some("http://example.com")] {
        assert_eq!(post(&address, from).0, 403, "{from:?}");
    }
    assert_eq!(post(&address.replace(&ui.address, &format!("{}/x/", origin(&ui).unwrap())), origin(&ui)).0, 403);
    assert_mentions(&post(&format!("{}act?do=drop&agent=bob", ui.address), origin(&ui)).1, &["no preview"]);
    http().get(&address).call().unwrap();
    assert_eq!(c.state(), before);
}

#[test]
fn a_second_click_does_nothing_more() {
    let c = Checkout::mounted();
    c.ok(BOB, "sed -i '5c ONE' a.txt");
    c.ok(BOB, "sed -i '30c TWO' a.txt");
    let ui = Ui::start(&c);
    let address = confirmed(&ui, "do=rewind&agent=bob");
    (0..2).for_each(|_| assert_mentions(&post(&address, origin(&ui)).1, &["Done"]));
    assert_eq!(c.read("a.txt"), text(&[(5, "ONE")]));
}

cases!(a_stale_preview_is_refused { publish: "publish", rewind: "rewind", park: "park", drop: "drop" });

fn a_stale_preview_is_refused(action: &str) {
    let c = collision();
    let ui = Ui::start(&c);
    let address = confirmed(&ui, &format!("do={action}&agent=bob"));
    // The counts stay as the preview had them.
    c.ok(BOB, "sed -i '30c LATER' a.txt");
    let before = c.state();
    assert_mentions(&post(&address, origin(&ui)).1, &["preview"]);
    assert_eq!(c.state(), before);
}

#[test]
fn an_agents_page_can_do_no_more_than_the_agent() {
    let c = collision();
    let (ui, before) = (Ui::start_with(&c, "ORTAK_SESSION=alice ortak ui --no-open"), c.state());
    for action in ["do=drop", "do=park", "do=rewind", "do=release&path=a.txt"] {
        let answer = post(&confirmed(&ui, &format!("{action}&agent=bob")), origin(&ui)).1;
        assert_mentions(&answer, &["It didn't work"]);
    }
    assert_eq!(c.state(), before);
}

#[test]
fn a_read_only_page_offers_nothing_and_does_nothing() {
    let c = collision();
    let (acting, ui) = (Ui::start(&c), Ui::start_with(&c, "ortak ui --no-open --read-only"));
    for view in ["", "file?path=a.txt", "ship"] {
        assert_mentions(&acting.get(view).1, &["data-action"]);
        assert_omits(&ui.get(view).1, &["data-action"]);
    }
    let address = confirmed(&acting, "do=drop&agent=bob").replace(&acting.address, &ui.address);
    assert_eq!(post(&address, origin(&ui)).0, 403);
}
