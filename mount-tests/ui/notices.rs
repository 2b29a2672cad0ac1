//! The page tells the person which agents need them.

use serde_json::json;

use super::browser::Browser;
use crate::fixture::*;

#[test]
fn the_title_counts_the_agents_that_need_the_person_and_each_is_announced() {
    let c = started("");
    c.ok(ALICE, "sed -i '5c ALICE' a.txt");
    let page = Browser::on(&c, "");
    // What stands at the first answer is no news.
    page.holds("performance.getEntriesByType('resource').some(({ name }) => name.endsWith('/attention'))");
    // A headless browser has nowhere to show a notification.
    page.eval(
        "(window.heard = [], window.Notification = class {
            static permission = 'granted';
            constructor(text) { heard.push(text); }
        }, true)",
    );
    c.refused(BOB, "cat a.txt; sed -i '5c BOB' a.txt");
    page.holds("document.title.startsWith('(1) Now') && heard[0] === 'bob is blocked at a.txt'");
    told(&c, ALICE, "Stop", json!({}));
    page.holds("heard[1] === 'alice has finished, with 1 file to review'");
    page.press("2");
    page.holds("document.title.startsWith('(1) Timeline') && heard.length === 2");
}
