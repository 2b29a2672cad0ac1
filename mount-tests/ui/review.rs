//! A comment reaches the agent that wrote the line, and a publish ships only what its preview had.

use super::actions::{confirmed, origin, post};
use super::browser::{Browser, ESCAPE, Ui};
use super::collision;
use crate::fixture::*;

fn method(name: &str) -> String {
    format!("  {name}(line) {{\\n    if (!line) return;\\n  }}\\n\\n")
}

/// Lists the addresses that comment on the rows with this class, without their `act?`.
fn comment_links(ui: &Ui, view: &str, class: &str) -> Vec<String> {
    let page = ui.get(view).1;
    let rows = page.split("<tr class=\"").filter(|row| row.starts_with(class));
    let links = rows.filter_map(|row| row.split_once("href=\"./act?")?.1.split('"').next());
    links.map(|link| link.replace("&amp;", "&")).collect()
}

fn send(ui: &Ui, link: &str) -> String {
    post(&format!("{}&text=Why", confirmed(ui, link)), origin(ui)).1
}

/// Opens a comment's form, and types into it once it is there.
fn type_comment(page: &Browser, link: &str, words: &str) {
    page.click(link);
    page.has(1, "dialog[open] textarea:focus");
    page.press(words);
}

fn finish(page: &Browser, button: &str) {
    page.click(button);
    page.shows("dialog[open] h1", &["Done"]);
    page.click("dialog [data-close]");
    page.has(0, "dialog[open]");
}

#[test]
fn each_of_a_branchs_lines_goes_to_its_own_author_however_alike_they_read() {
    let c = Checkout::new();
    c.commit("cart.js", "class Cart {\n  first() {\n    one();\n  }\n\n  last() {\n    two();\n  }\n}\n");
    c.mount_with(STALE_ONLY);
    c.ok(ALICE, format!("sed -i 's/^  last/{}&/' cart.js", method("add")));
    c.ok(BOB, format!("cat cart.js; sed -i 's/^  add/{}&/' cart.js", method("remove")));
    let ui = Ui::start(&c);
    for (agent, first) in [(ALICE, 10), (BOB, 6)] {
        let links = comment_links(&ui, &format!("ship?branch=task/{agent}&open=cart.js"), "added");
        assert_eq!(links.len(), 4);
        for (link, line) in links.iter().zip(first..) {
            assert_mentions(&send(&ui, link), &[&format!("Told {agent}.")]);
            assert_mentions(&c.ok(agent, "ortak inbox"), &[&format!("on cart.js:{line}\n")]);
        }
    }
}

cases!(a_line_that_has_changed_since_still_goes_to_its_author {
    reformatted: (HUMAN, "sed -i 's/^f(a,b)/f(a, b);/' a.txt", "a.txt:30"),
    rewritten: (BOB, "sed -i -e 's/^f(a,b)/g(a,b)/' -e '1i top' a.txt", "a.txt:31"),
    moved: (BOB, "mv a.txt moved.txt; echo new > a.txt", "moved.txt:30"),
    removed: (BOB, "sed -i 30d a.txt", "removed at a.txt:30"),
});

fn a_line_that_has_changed_since_still_goes_to_its_author((session, script, place): (&str, &str, &str)) {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(ALICE, "sed -i '30c f(a,b)' a.txt");
    let ui = Ui::start(&c);
    let view = "ship?branch=task/alice&open=a.txt";
    let mut links = comment_links(&ui, view, "added");
    c.ok(session, format!("cat a.txt; {script}"));
    c.ok(ALICE, "ortak inbox");
    links.extend(comment_links(&ui, view, "added"));
    assert_eq!(links.len(), 2);
    for link in links {
        assert_mentions(&send(&ui, &link), &["Told alice."]);
        assert_mentions(&c.ok(ALICE, "ortak inbox"), &[place, "Why"]);
    }
}

#[test]
fn a_review_is_drafted_sent_answered_and_resolved_beside_its_lines() {
    let c = collision();
    let page = Browser::on(&c, "ship?branch=task/bob&open=a.txt");
    page.has(1, ".line .pill.read");
    for (link, words) in
        [(".added .number a", "Louder"), (".removed .number a", "Keep it"), (".tools .comment", "Tests?")]
    {
        type_comment(&page, link, words);
        finish(&page, "dialog [name=draft]");
        page.shows(".thread.draft", &[words]);
    }
    page.shows(".removed + .talk", &["Keep it", "not sent yet"]);
    assert_omits(&c.ok(BOB, "ortak inbox"), &["Louder"]);
    page.click(".drafts .act");
    finish(&page, "dialog .main.review");
    page.has(0, ".drafts");
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["3 comments", "> BOB", "Louder", "> row 30", "Keep it", "Tests?"]);

    c.ok(BOB, "cat a.txt; sed -i -e 's/BOB/BOB!/' -e '15i more' a.txt; ortak reply 1 'Like so'");
    page.shows(".added + .talk", &["Written on BOB", "Louder", "Like so"]);
    page.open("file?path=a.txt");
    page.shows("#L31 + .talk", &["Louder", "Like so"]);
    page.click("#thread-1 .resolve");
    page.has(1, "#thread-1.resolved");
    page.press("1");
    page.has(2, "#threads li");
    page.holds("!document.querySelector('dialog').open");
    page.assert_no_complaints();
}

#[test]
fn what_was_typed_outlasts_escape_and_a_lost_connection() {
    let c = Checkout::mounted();
    c.ok(HUMAN, "ortak run eve -- sed -i '30c EVE' a.txt");
    let mut page = Browser::on(&c, "file?path=a.txt");
    let is_kept = "document.querySelector('dialog[open] textarea')?.value === 'Careful words'";
    type_comment(&page, "#L30 .number a", &format!("Careful words{ESCAPE}"));
    page.has(0, "dialog[open]");
    page.click("#L30 .number a");
    page.holds(is_kept);
    page.shows("dialog[open]", &["eve has ended, so nobody is reading"]);
    page.ui.server = c.start(HUMAN, ":");
    page.click("dialog .main");
    page.shows("dialog .problem", &["No answer came"]);
    page.has(1, "#lost:not([hidden])");
    page.holds(is_kept);
}

cases!(a_publish_is_tied_to_the_trees_of_its_preview {
    by_the_bases_agent: (BOB, "sed -i s/OTHER/LATER/ b.txt"),
    by_the_person: (HUMAN, "cat a.txt; sed -i 's/^ALICE$/HUMAN/' a.txt"),
});

fn a_publish_is_tied_to_the_trees_of_its_preview((session, script): (&str, &str)) {
    let c = collision();
    c.ok(BOB, "echo OTHER >> b.txt; ortak release --all");
    c.ok(ALICE, "sed -i '30s/$/ AND ALICE/' a.txt");
    let ui = Ui::start(&c);
    let action = "do=publish&agent=alice&stack=yes";
    assert_mentions(&ui.get(&format!("act?{action}")).1, &["Publish alice's work, and bob's that it needs"]);
    let address = confirmed(&ui, action);
    c.ok(session, script);
    assert_mentions(&post(&address, origin(&ui)).1, &["has changed since the preview"]);
    // The command holds its own trees to the seal, whatever changes after the page has looked.
    assert_mentions(&c.run(HUMAN, "ortak publish alice --stack --seal=0").fails().stderr, &["since the preview"]);
    assert_eq!(c.branches(), ["main"]);
    assert_mentions(&post(&confirmed(&ui, action), origin(&ui)).1, &["Done"]);
    assert_eq!(c.branches(), ["main", "task/alice", "task/bob"]);
}

#[test]
fn a_file_that_changes_after_it_was_read_is_marked_and_shows_what_is_new() {
    let c = Checkout::mounted();
    c.ok(BOB, "sed -i '5c FIRST' a.txt b.txt");
    let page = Browser::on(&c, "ship");
    for (read, path) in [(1, "a.txt"), (2, "b.txt")] {
        page.click(&format!(".toggle[href*='{path}']"));
        page.shows(".progress", &[&format!("{read} of 2 files read")]);
    }
    c.ok(BOB, "sed -i '30c SECOND' b.txt");
    page.shows(".line:has(.changed)", &["b.txt", "changed since read"]);
    assert_eq!(page.texts(".code .added"), ["30 + SECOND"]);
    page.click(".act.publish");
    page.shows("dialog[open]", &["1 file changed after you read it", "Publish anyway"]);
    page.click("dialog [data-close]");
    page.click(".tools [href*='all=yes']");
    page.has(2, ".code .added");
    page.has(1, ".line .changed");
    page.click(".act.read");
    page.shows(".progress", &["2 of 2 files read"]);
}

#[test]
fn a_branch_has_its_checks_last_result_and_a_button_to_run_it() {
    let c = Checkout::mounted();
    c.ok(HUMAN, "git config ortak.check 'grep -q GOOD a.txt'");
    c.ok(BOB, "sed -i '5c BAD' a.txt");
    let ui = Ui::start(&c);
    let run = || post(&confirmed(&ui, "do=check&agent=bob"), origin(&ui)).1;
    assert_mentions(&ui.get("ship").1, &["The check hasn't run", "Run check"]);
    assert_mentions(&run(), &["failed on task/bob"]);
    assert_mentions(&ui.get("ship").1, &[">check failed<"]);
    c.ok(BOB, "sed -i s/BAD/GOOD/ a.txt");
    assert_mentions(&ui.get("ship").1, &["on an earlier version"]);
    assert_mentions(&run(), &["Done"]);
    assert_mentions(&ui.get("ship").1, &[">check passed<", "Nothing is left behind"]);
    assert_eq!(c.branches(), ["main"]);
}

#[test]
fn every_file_of_a_large_branch_and_every_byte_of_a_long_line_can_be_seen() {
    let c = Checkout::new();
    c.commit("wide", format!("{0}OLD{0}FAR\n", "é".repeat(1500)));
    c.mount();
    c.ok(BOB, "for n in $(seq 201); do echo line$n > new$n; done; sed -i 's/OLD/NEW/; s/FAR/FURTHER/' wide");
    let ui = Ui::start(&c);
    assert_mentions(&ui.get("ship").1, &["Files 1 to 200 of 202", "first=200"]);
    assert_mentions(&ui.get("ship?branch=task/bob&first=200").1, &["open=new99\"", "open=wide"]);
    for view in ["ship?branch=task/bob&open=wide", "file?path=wide"] {
        let page = ui.get(view).1;
        assert_mentions(&page, &["éOLDé", "éNEWé", "wide=yes"]);
        assert_omits(&page, &["data-by-opening", "\\xc3", "\\xa9"]);
        assert_mentions(&ui.get(&format!("{view}&wide=yes")).1, &["éFURTHER"]);
    }
}
