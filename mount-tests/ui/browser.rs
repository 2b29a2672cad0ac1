//! `ortak ui` on a checkout, and a browser in front of it: Chromium over WebDriver, unless a test asks for Firefox.

use std::path::Path;

use serde_json::{Value, json};

use super::firefox::Firefox;
use crate::fixture::*;

/// WebDriver's codes for keys.
pub const ENTER: &str = "\u{E007}";
pub const ESCAPE: &str = "\u{E00C}";
pub const TAB: &str = "\u{E004}";

/// Chromium without the browser around it, which starts far sooner. Not every distribution has it.
const HEADLESS_SHELL: &str = "/usr/bin/chromium-headless-shell";
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub fn http() -> ureq::Agent {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0);
    config.timeout_global(Some(std::time::Duration::from_secs(90))).build().into()
}

pub struct Ui {
    /// With the token, and a slash at the end.
    pub address: String,
    pub server: Job,
}

impl Ui {
    pub fn start(checkout: &Checkout) -> Self {
        Self::start_with(checkout, "ortak ui --no-open")
    }

    pub fn start_with(checkout: &Checkout, command: &str) -> Self {
        let server = checkout.start(HUMAN, format!("exec env {command}"));
        Self { address: server.await_line("http://"), server }
    }

    /// The status and the body.
    pub fn get(&self, view: &str) -> (u16, String) {
        let mut response = http().get(format!("{}{view}", self.address)).call().unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }
}

pub struct Browser {
    session: String,
    firefox: Option<Firefox>,
    pub ui: Ui,
    /// Dropping it ends the browser too, which is in its process group.
    _driver: Job,
}

impl Browser {
    pub fn on(checkout: &Checkout, view: &str) -> Self {
        let driver = checkout.start(HUMAN, "cd ..; TMPDIR=$PWD exec chromedriver --port=0");
        let started = driver.await_line("ChromeDriver was started successfully");
        let port = started.trim_end_matches('.').rsplit(' ').next().unwrap();
        let arguments = [
            "--headless",
            // The sandbox can't start as root, or in most containers.
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--window-size=1280,900",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let mut wanted =
            json!({"goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "WARNING"}});
        if Path::new(HEADLESS_SHELL).exists() {
            wanted["goog:chromeOptions"]["binary"] = HEADLESS_SHELL.into();
        }
        let session = format!("http://127.0.0.1:{port}/session");
        let mut browser = Self { session, firefox: None, ui: Ui::start(checkout), _driver: driver };
        let made = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session += &format!("/{}", made["sessionId"].as_str().unwrap());
        browser.open(view);
        browser
    }

    pub fn firefox(checkout: &Checkout, view: &str) -> Self {
        let (firefox, job) = Firefox::start(checkout);
        let browser = Self { session: String::new(), firefox: Some(firefox), ui: Ui::start(checkout), _driver: job };
        browser.open(view);
        browser
    }

    #[track_caller]
    fn post(&self, command: &str, body: Value) -> Value {
        if let Some(firefox) = &self.firefox {
            return firefox.post(command, body);
        }
        match self.try_post(command, &body) {
            Ok(value) => value,
            Err(fault) => panic!("{command} {body}: {fault}"),
        }
    }

    /// This is only for Chromium.
    fn try_post(&self, command: &str, body: &Value) -> Result<Value, Value> {
        let mut response = http().post(format!("{}{command}", self.session)).send(body.to_string()).unwrap();
        let mut answer: Value = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
        if response.status().is_success() { Ok(answer["value"].take()) } else { Err(answer["value"]["message"].take()) }
    }

    #[track_caller]
    pub fn open(&self, view: &str) {
        self.post("/url", json!({"url": format!("{}{view}", self.ui.address)}));
    }

    pub fn reload(&self) {
        self.post("/refresh", json!({}));
    }

    pub fn back(&self) {
        self.post("/back", json!({}));
    }

    pub fn forward(&self) {
        self.post("/forward", json!({}));
    }

    /// Moves the pointer to the middle of the first match, which must be in sight.
    pub fn point_at(&self, selector: &str) {
        let found = self.post("/element", json!({"using": "css selector", "value": selector}));
        let step = json!({"type": "pointerMove", "origin": found, "x": 0, "y": 0});
        self.post("/actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": [step]}]}));
    }

    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    pub fn devtools(&self, command: &str, parameters: Value) {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}));
    }

    pub fn narrow(&self, width: u32) {
        let phone = json!({"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", phone);
    }

    /// Waits until the expression is true.
    #[track_caller]
    pub fn holds(&self, expression: &str) {
        assert!(settles(|| self.eval(expression) == true), "{expression} at {}", self.eval("location.search"));
    }

    /// What each match shows, with any run of white space as one space.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})].map((one) => one.innerText ?? '')", json!(selector));
        let texts: Vec<String> = serde_json::from_value(self.eval(&all)).unwrap();
        texts.iter().map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }

    /// Waits until the matches show all of those words between them.
    #[track_caller]
    pub fn shows(&self, selector: &str, words: &[&str]) {
        let shown = || self.texts(selector).join("\n");
        settles(|| words.iter().all(|word| shown().contains(word)));
        assert_mentions(&shown(), words);
    }

    /// Waits until there are that many matches.
    #[track_caller]
    pub fn has(&self, count: usize, selector: &str) {
        settles(|| self.texts(selector).len() == count);
        assert_eq!(self.texts(selector).len(), count, "{selector} in {:#?}", self.texts("main"));
    }

    /// Waits until there is a match, as a user would: a page that the daemon was too busy to fill loads again by itself.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        let is_there = settles(|| self.eval(&format!("document.querySelector({}) !== null", json!(selector))) == true);
        assert!(is_there, "no {selector} in {:#?}", self.texts("main"));
        let query = json!({"using": "css selector", "value": selector});
        let click = |found: Value| format!("/element/{}/click", found[ELEMENT].as_str().unwrap());
        // An update may replace or cover the element between the two calls, and then nothing has been clicked.
        let attempt = || self.try_post("/element", &query).and_then(|found| self.try_post(&click(found), &json!({})));
        if self.firefox.is_some() || !settles(|| attempt().is_ok()) {
            self.post(&click(self.post("/element", query.clone())), json!({}));
        }
    }

    pub fn press(&self, keys: &str) {
        let stroke = |key: char| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let actions: Vec<_> = keys.chars().flat_map(stroke).collect();
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}));
    }

    /// Whatever the content security policy blocks is in the console too.
    #[track_caller]
    pub fn assert_no_complaints(&self) {
        assert_eq!(self.post("/se/log", json!({"type": "browser"})), json!([]));
    }
}
