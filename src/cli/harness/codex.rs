//! Codex, which runs a hook only once it is trusted.

use std::fs;
use std::path::Path;

use heck::ToSnakeCase;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::adapter::{Adapter, Events, Home, Hooks, Installed, OneRun, Problem, Tools};
use super::patch::{Action, Part};
use super::settings::{self, Position, Settings};
use super::waking::Waker;
use super::{Launch, Payload, codex_transcript, patch, usual};
use crate::rules::Result;
use crate::work::team::hooks::Outcome;

pub const ADAPTER: Adapter = Adapter {
    tested: "0.177.4",
    home: Home { variable: "CODEX_HOME", within: "", usual: ".codex" },
    user_file: "hooks.json",
    project_file: ".codex/hooks.json",
    hooks: Hooks::Commands(EVENTS),
    switch: None,
    waker: Waker::Program(queue_arguments),
    obstacle,
    launch,
    leftover: None,
    restate,
    // It reads through its shell. A patch may come as a command too.
    tools: Tools { paths: &[], reads: &[], writes: &[], patches: &["apply_patch", "Bash"], shells: &["Bash"] },
    // An MCP tool's response is an object, and counts for nothing.
    knows_response: |payload| payload.tool() != "Bash" || usual::knows_response(payload),
    transcript: Some(codex_transcript::read),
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
    // Codex allows these two no more time than this.
    ("Interrupt", 3),
    ("SessionEnd", 3),
];

/// What Codex calls the source of the settings on its command line.
const FLAGS: &str = "/<session-flags>/config.toml";

/// A script's calls have the same hooks as the model's own, and differ only in their ids.
fn restate(event: &mut Value) {
    if event["tool_use_id"].as_str().is_some_and(|id| id.starts_with("exec-")) {
        event["calling_script"] = "".into();
    }
}

/// Codex looks at its queue about every ten seconds, and starts a turn for what is in it.
fn queue_arguments(conversation: &str, prompt: &str) -> Vec<String> {
    vec!["queue".into(), format!("--thread={conversation}"), format!("--message={prompt}")]
}

/// What a patch would do, where no hook after its refusal could tell the model: in a script, and where Codex never asks
/// for approval. A file is left out if that isn't certain.
fn outcomes(payload: &Payload, root: &Path) -> Vec<Outcome> {
    let is_told_afterwards = !payload.is_scripted() && payload.text("permission_mode") != Some("bypassPermissions");
    if payload.tool() != "apply_patch" || is_told_afterwards {
        return Vec::new();
    }
    let parts = patch::parts(payload.input("command").unwrap_or_default());
    let mut outcomes = Vec::new();
    for part in &parts {
        let is_only_part_for_its_file = parts.iter().filter(|other| other.path == part.path).count() == 1;
        if is_only_part_for_its_file {
            outcomes.extend(outcome_of(part, payload, root));
        }
    }
    outcomes
}

fn outcome_of(part: &Part, payload: &Payload, root: &Path) -> Option<Outcome> {
    let path = payload.path(part.path, root)?;
    let content = match part.action {
        Action::Delete | Action::Move(_) => None,
        Action::Add => Some(part.added()),
        Action::Update => {
            let old = fs::read_to_string(root.join(path.as_path())).ok()?;
            Some(part.applied_to(&old)?)
        }
    };
    Some((path, content.map(Into::into)))
}

/// This tells Codex to trust ortak's own hooks for this run, and no others.
fn launch(launch: &mut Launch, run: &OneRun) -> Result<()> {
    if let Some(hook) = &run.hook {
        let mut hooks = Map::new();
        let mut state = Map::new();
        for &(event, timeout) in EVENTS {
            let handler = settings::handler(&hook.line, timeout);
            let key = trust_key(FLAGS, event, Position { group: 0, index: 0 });
            state.insert(key, json!({ "trusted_hash": trusted_hash(event, &handler) }));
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

/// The key under `hooks.state` of the handler at this position in that source of settings.
fn trust_key(source: &str, event: &str, position: Position) -> String {
    format!("{source}:{}:{}:{}", event.to_snake_case(), position.group, position.index)
}

/// The hash that is under a handler's key once it is trusted.
fn trusted_hash(event: &str, handler: &Value) -> String {
    // Codex hashes the handler with its defaults filled in, and the keys in order.
    let handler =
        json!({ "async": false, "command": handler["command"], "timeout": handler["timeout"], "type": "command" });
    let hash = Sha256::digest(json!({ "event_name": event.to_snake_case(), "hooks": [handler] }).to_string());
    format!("sha256:{}", hex::encode(hash))
}

fn obstacle(installed: &Installed) -> Option<Problem> {
    if is_trusted(installed) == Some(true) {
        return None;
    }
    Some(Problem {
        cause: "Codex hasn't been told to trust ortak's hooks".into(),
        fix: "start codex, type /hooks, and trust ortak's".into(),
    })
}

/// Whether the user has trusted all of ortak's hooks in the file, and turned none off. It is `None` if that can't be read.
fn is_trusted(installed: &Installed) -> Option<bool> {
    let config = fs::read_to_string(installed.home.join("config.toml")).ok()?;
    let config: Value = toml::from_str(&config).ok()?;
    let settings = Settings::parse(&fs::read(installed.file).ok()?).ok()?;
    for (event, _) in EVENTS {
        let ours = settings.ours(event)?;
        let state = &config["hooks"]["state"][trust_key(&installed.file.to_string_lossy(), event, ours.position)];
        if state["trusted_hash"] != trusted_hash(event, ours.handler) || state["enabled"] == false {
            return Some(false);
        }
    }
    Some(true)
}
