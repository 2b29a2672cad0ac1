//! Codex, which runs a hook only once it is trusted.

use std::fs;
use std::path::Path;

use heck::ToSnakeCase;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::adapter::{Adapter, Events, Home, Hooks, OneRun, Problem, Tools};
use super::patch::Action;
use super::settings::{self, Settings};
use super::{Launch, Payload, patch, usual};
use crate::rules::Result;
use crate::work::team::hooks::Outcome;

pub const ADAPTER: Adapter = Adapter {
    tested: "0.177.3",
    home: Home { variable: "CODEX_HOME", within: "", usual: ".codex" },
    files: ["hooks.json", ".codex/hooks.json"],
    hooks: Hooks::Commands(EVENTS),
    obstacle,
    launch,
    leftover: None,
    restate: |_| (),
    // It reads through its shell. A patch may come as a command too.
    tools: Tools { paths: &[], reads: &[], writes: &[], patches: &["apply_patch", "Bash"], shells: &["Bash"] },
    read: |_, _, _| None,
    results: usual::results,
    outcomes,
    hears_before: true,
    answer: usual::answer,
};

const EVENTS: Events = &[
    ("SessionStart", 10),
    ("UserPromptSubmit", 10),
    ("PreToolUse", 10),
    ("PermissionRequest", 10),
    ("PostToolUse", 10),
    ("SubagentStart", 10),
    ("SubagentStop", 10),
    ("Stop", 10),
    // For these two, the most that Codex allows.
    ("Interrupt", 3),
    ("SessionEnd", 3),
];

/// What Codex calls the source of the settings on its command line.
const FLAGS: &str = "/<session-flags>/config.toml";

/// What a patch would do, where Codex never asks for approval and so would call no hook after a refusal.
/// A file is left out if that isn't certain.
fn outcomes(payload: &Payload, root: &Path) -> Vec<Outcome> {
    if payload.tool() != "apply_patch" || payload.text("permission_mode") != Some("bypassPermissions") {
        return Vec::new();
    }
    let parts = patch::parts(payload.input("command").unwrap_or_default());
    let outcome = |part: &patch::Part| {
        let path = payload.path(part.path, root)?;
        let content = match part.action {
            _ if parts.iter().filter(|other| other.path == part.path).count() > 1 => return None,
            Action::Delete | Action::Move(_) => None,
            Action::Add => Some(part.added()),
            Action::Update => Some(part.applied_to(&fs::read_to_string(root.join(path.as_path())).ok()?)?),
        };
        Some((path, content.map(Into::into)))
    };
    parts.iter().filter_map(outcome).collect()
}

/// ortak's own hooks come trusted for this run, and no others.
fn launch(launch: &mut Launch, run: &OneRun) -> Result<()> {
    if let Some((_, hook)) = run.hook {
        let (mut hooks, mut state) = (Map::new(), Map::new());
        for &(event, timeout) in EVENTS {
            let handler = settings::handler(hook, timeout);
            let (key, hash) = trust(FLAGS, event, (0, 0, &handler));
            state.insert(key, json!({ "trusted_hash": hash }));
            hooks.insert(event.into(), json!([{ "hooks": [handler] }]));
        }
        hooks.insert("state".into(), state.into());
        let hooks = toml::Value::try_from(hooks).map_err(std::io::Error::other)?;
        launch.add_options(["-c", &format!("hooks={hooks}")]);
    }
    if !launch.has_option("--no-daemon") && !launch.has_option("--remote") {
        launch.add_options(["--no-daemon"]);
    }
    Ok(())
}

/// The key under `hooks.state` of the handler at this place, and the hash that is there once it is trusted.
fn trust(source: &str, event: &str, (group, place, handler): (usize, usize, &Value)) -> (String, String) {
    let event = event.to_snake_case();
    // Codex hashes the handler with its defaults filled in, and the keys in order.
    let handler =
        json!({ "async": false, "command": handler["command"], "timeout": handler["timeout"], "type": "command" });
    let hash = Sha256::digest(json!({ "event_name": event, "hooks": [handler] }).to_string());
    (format!("{source}:{event}:{group}:{place}"), format!("sha256:{}", hex::encode(hash)))
}

fn obstacle(file: &Path, home: &Path, _: Option<&Path>) -> Option<Problem> {
    (trusts(file, home) != Some(true)).then(|| Problem {
        cause: "Codex hasn't been told to trust ortak's hooks".into(),
        fix: "start codex, type /hooks, and trust ortak's".into(),
    })
}

/// Whether the user has trusted all of ortak's hooks in this file, and turned none off.
fn trusts(file: &Path, home: &Path) -> Option<bool> {
    let config = fs::read_to_string(home.join("config.toml")).ok()?;
    let (config, hooks) = (toml::from_str::<Value>(&config).ok()?, Settings::parse(&fs::read(file).ok()?).ok()?);
    Some(EVENTS.iter().all(|(event, _)| {
        hooks.ours(event).map(|ours| trust(&file.to_string_lossy(), event, ours)).is_some_and(|(key, hash)| {
            let state = &config["hooks"]["state"][key];
            state["trusted_hash"] == hash && state["enabled"] != false
        })
    }))
}
