//! Firefox, driven over Marionette. That has WebDriver's commands, and needs no program in between.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::fixture::*;

pub struct Firefox(TcpStream);

impl Firefox {
    pub fn start(c: &Checkout) -> (Self, Job) {
        c.put("../firefox/user.js", "user_pref('marionette.port', 0);\nuser_pref('network.dns.disabled', true);\n");
        let job =
            c.start(HUMAN, "cd ..; TMPDIR=$PWD exec firefox --headless --marionette --profile firefox &> firefox.log");
        let port = || std::fs::read_to_string(c.top().join("firefox/MarionetteActivePort")).ok()?.trim().parse().ok();
        // On a busy machine it takes longer than anything else that the tests wait for.
        assert!((0..4).any(|_| settles(|| port().is_some())), "Firefox didn't start");
        let firefox = Self(TcpStream::connect(("127.0.0.1", port().unwrap())).unwrap());
        firefox.0.set_read_timeout(Some(std::time::Duration::from_secs(90))).unwrap();
        firefox.receive();
        firefox.post("/session", json!({}));
        (firefox, job)
    }

    fn receive(&self) -> Value {
        let (mut stream, mut length) = (BufReader::new(&self.0), Vec::new());
        stream.read_until(b':', &mut length).unwrap();
        let length = String::from_utf8(length).unwrap().trim_end_matches(':').parse().unwrap();
        serde_json::from_reader(stream.take(length)).unwrap()
    }

    /// `command` is WebDriver's path for it.
    #[track_caller]
    pub fn post(&self, command: &str, mut body: Value) -> Value {
        let name = match command.split('/').skip(1).collect::<Vec<_>>()[..] {
            ["session"] => "NewSession",
            ["url"] => "Navigate",
            ["refresh"] => "Refresh",
            ["back"] => "Back",
            ["execute", "sync"] => "ExecuteScript",
            ["element"] => "FindElement",
            ["actions"] => "PerformActions",
            ["element", id, "click"] => {
                body["id"] = id.into();
                "ElementClick"
            }
            _ => panic!("only Chromium has {command}"),
        };
        let request = json!([0, 1, format!("WebDriver:{name}"), body]).to_string();
        (&self.0).write_all(format!("{}:{request}", request.len()).as_bytes()).unwrap();
        let mut answer = self.receive();
        assert!(answer[2].is_null(), "{command} {body}: {}", answer[2]["message"]);
        answer[3]["value"].take()
    }
}
