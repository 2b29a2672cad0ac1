//! Whatever is in the journal stays text, and what is too much is summarised.

use super::browser::{Browser, Ui};
use crate::fixture::*;

/// It would leave an attribute, a title or a text area, and then make an element.
fn markup(field: &str) -> String {
    format!("{field}\"'></title></textarea><img class=planted src=x onerror=alert(1)>&amp;")
}

#[test]
fn markup_in_every_field_stays_text() {
    let mut c = Checkout::new();
    let (project, path) = (markup("project").replace('/', ""), markup("path").replace('/', ""));
    c.outside(format!("mv repo {}", quote(&project))).exits(0);
    c.enter(&project);
    let ruling = serde_json::json!({"decision": "deny", "reason": markup("ruling")}).to_string();
    c.put(
        "../home/.config/ortak/config.toml",
        format!("[arbiter]\nenabled = true\ncommand = ['echo', '''{ruling}''']"),
    );
    c.mount_with("line.mid_write_seconds = 0");
    let [intent, content, note, message, error, command] =
        ["intent", "content", "note", "message", "error", "command"].map(|field| quote(&markup(field)));
    let file = quote(&path);
    c.ok(BOB, format!("ortak intent {intent}; echo {content} | tee {file} page.html; ortak why {file}:1 {note}"));
    c.refused_on(&path, ALICE, format!("cat {file}; sh -c 'echo x > \"$0\"' {file}"));
    c.ok(BOB, format!("ortak tell alice {message}; ortak publish --branch \"b'<img>&amp\"; echo {content} >> {file}"));
    c.refused_on("b.txt", &markup("session"), "echo more >> b.txt");
    c.ok(ALICE, format!("ortak report --command {command} {error}"));

    let page = Browser::on(&c, "");
    let check = |fields: &[&str]| {
        fields.iter().for_each(|field| page.shows("main", &[&markup(field)]));
        page.shows("main", &[&path]);
        assert_eq!(page.texts("img").len(), 1, "only the logo");
        assert_mentions(page.eval("document.title").as_str().unwrap(), &[&project]);
    };
    check(&["intent", "error", "command", "message"]);
    page.click(".map [href*=planted]");
    check(&["content", "note", "intent"]);
    page.reload();
    check(&["content", "note", "intent"]);
    page.open("file?path=page.html");
    page.shows(".blame", &[&markup("content")]);
    page.open("file");
    check(&["intent"]);
    page.open("ship");
    page.click(".toggle[href*=planted]");
    check(&["intent", "content"]);
    page.open("timeline");
    page.shows("main", &["published to b'<img>&amp"]);
    let events: Vec<String> =
        serde_json::from_value(page.eval("[...document.querySelectorAll('.event')].map((one) => one.id)")).unwrap();
    for event in events {
        page.open(&format!("timeline?open={event}"));
        page.has(1, ".opened");
        check(&["intent", "note", "message", "command", "ruling"]);
    }
    page.press(&format!("/{}", markup("message")));
    page.has(1, ".event");
    page.reload();
    assert_eq!(page.eval("document.getElementById('text').value"), markup("message"));
    page.assert_no_complaints();

    page.open("timeline?agent=<img src=x>");
    page.shows("main", &["there is no agent \"<img src=x>\""]);
    assert_eq!(page.texts("img").len(), 1);
}

#[test]
fn any_bytes_in_a_name_or_a_file_are_shown() {
    let c = Checkout::mounted();
    c.ok(ALICE, r"printf '\xef\xbb\xbfone\r\ncaf\xe9 \x1b[31m\r\nlast' > $'odd\xff\n #?%.txt'");
    let page = Browser::on(&c, "file");
    page.click(".files [data-item]");
    page.has(3, ".blame .added");
    assert_eq!(page.texts(".blame .text"), ["one", r"caf\xe9 \x1b[31m", "last"]);
    page.press("[");
    page.shows(".source", &["doesn't exist at this revision"]);
}

#[test]
fn huge_and_binary_changes_are_summarised() {
    let c = Checkout::mounted_with("journal.max_file_mb = 1");
    c.ok(ALICE, "seq 50000 > long; printf 'a\\0b' > binary; seq 300000 > large; printf %0500000d 1 > wide");
    let ui = Ui::start(&c);
    for (path, summary, in_file) in [
        ("long", "50000 lines added", "Page 1 of 50"),
        ("binary", "Binary content", "Binary content"),
        ("large", "too large to show", "too large to show"),
        ("wide", "0…", "0…"),
    ] {
        let row = c.log().iter().position(|landing| landing.path == path).unwrap();
        let feed = ui.get("timeline?order=oldest").1;
        let event = feed.split("id=\"toggle-").nth(row + 1).and_then(|rest| rest.split('"').next()).unwrap();
        for (view, word) in [(format!("timeline?open={event}"), summary), (format!("file?path={path}"), in_file)] {
            let page = ui.get(&view).1;
            assert_mentions(&page, &[word]);
            assert!(page.len() < 400_000, "{view} takes {} bytes", page.len());
        }
        assert!(ui.get(&format!("ship?branch=task/alice&open={path}")).1.len() < 400_000);
    }
}

#[test]
fn a_wrong_address_says_what_is_wrong() {
    let c = super::collision();
    let ui = Ui::start(&c);
    for (view, cause) in [
        ("nothing", "no such page"),
        ("file?path=none.txt", "none.txt"),
        ("file?path=../draft", "../draft"),
        ("file?path=a.txt&rev=3", "Its last is 2"),
        ("file?path=a.txt&rev=-1", "there is no rev"),
        ("file?path=a.txt&id=99", "no history"),
        ("timeline?kind=party", "there is no kind"),
        ("timeline?from=1.2", "there is no from"),
        ("timeline?open=landing-x", "there is no open"),
    ] {
        let (status, page) = ui.get(view);
        assert_eq!(status, 404, "{view}");
        assert_mentions(&page, &[cause]);
    }
    assert_mentions(&ui.get("timeline?open=landing-999").1, &["no longer in the journal"]);
}
