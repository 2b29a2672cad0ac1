//! Who gets an answer.

use super::browser::{Ui, http};
use super::collision;
use crate::fixture::*;

fn status(address: &str) -> u16 {
    http().get(address).call().unwrap().status().as_u16()
}

#[test]
fn every_request_needs_the_token_and_a_loopback_host() {
    let c = collision();
    let (ui, other) = (Ui::start(&c), Ui::start(&c));
    let split = |ui: &Ui| ui.address.trim_end_matches('/').rsplit_once('/').map(|(a, b)| (a.to_owned(), b.to_owned()));
    let ((origin, token), (_, others_token)) = (split(&ui).unwrap(), split(&other).unwrap());
    assert!(origin.starts_with("http://127.0.0.1:"));
    for path in ["", "timeline", "style.css", &format!("{others_token}/"), &format!("{}/", &token[1..])] {
        assert_eq!(status(&format!("{origin}/{path}")), 403, "{path}");
    }
    for (host, expected) in [("localhost:9", 200), ("example.com", 403), ("127.0.0.1.example.com", 403)] {
        assert_eq!(http().get(&ui.address).header("host", host).call().unwrap().status(), expected, "{host}");
    }
    assert_eq!(http().post(&ui.address).send("").unwrap().status(), 405);
    let response = http().get(&ui.address).call().unwrap();
    let policy = response.headers()["content-security-policy"].to_str().unwrap();
    assert_mentions(policy, &["default-src 'none'", "frame-ancestors 'none'"]);
    assert_omits(policy, &["unsafe", "*", "http"]);
}

#[test]
fn the_browser_is_opened_at_an_address_that_works_once() {
    let c = collision();
    c.put("../bin/xdg-open", "#!/bin/sh\necho \"$1\" > \"$HOME/new\"; mv \"$HOME/new\" \"$HOME/opened\"\n");
    c.ok(HUMAN, "chmod +x ../bin/xdg-open");
    let ui = Ui::start_with(&c, "ortak ui");
    let opened = c.top().join("home/opened");
    eventually("the browser is opened", || opened.exists());
    let address = std::fs::read_to_string(opened).unwrap();
    let response = http().get(address.trim()).call().unwrap();
    let token = response.headers()["location"].to_str().unwrap();
    assert!(ui.address.ends_with(token) && !address.contains(token.trim_matches('/')));
    assert_eq!(status(address.trim()), 403);
}

#[test]
fn a_port_in_use_is_named() {
    let c = Checkout::new();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let said = c.run(HUMAN, format!("ortak ui --no-open --port {port}")).exits(1).stderr;
    assert_mentions(&said, &[&format!("port {port}"), "--port"]);
}

#[test]
fn an_agents_page_has_no_prompt_or_command_line_of_another() {
    use crate::work::secrets::{COMMAND, PROMPT, with_keys};
    let c = with_keys("");
    let pages = |ui: &Ui| {
        let views = ["", "timeline", "timeline?open=landing-2", "timeline?open=refusal-1", "file?path=a.txt"];
        views
            .map(|view| ui.get(view))
            .map(|(status, body)| if status == 200 { body } else { panic!("{body}") })
            .concat()
    };
    assert_mentions(&pages(&Ui::start(&c)), &[PROMPT, COMMAND]);
    let bobs = Ui::start_with(&c, "ORTAK_SESSION=bob ortak ui --no-open");
    assert_omits(&pages(&bobs), &[PROMPT, COMMAND]);
    assert_omits(&bobs.get(&format!("timeline?text={COMMAND}")).1, &["a.txt"]);
}
