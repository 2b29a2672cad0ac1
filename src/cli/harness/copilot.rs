//! GitHub's Copilot CLI. With events named as Claude Code's, it sends them in nearly that form.

use serde_json::{Value, json};

use super::adapter::{Adapter, Events, Home, Hooks, OneRun, Switch, Tools};
use super::waking::Waker;
use super::{Launch, Payload, files, install, plugin, settings, usual};
use crate::rules::Result;
use crate::work::team::hooks::Answer;

pub const ADAPTER: Adapter = Adapter {
    tested: "1.0.102",
    home: Home { variable: "COPILOT_HOME", within: "", usual: ".copilot" },
    user_file: "hooks/ortak.json",
    project_file: ".github/hooks/ortak.json",
    hooks: Hooks::Commands(EVENTS),
    switch: Some(Switch {
        pointer: "/disableAllHooks",
        off: true,
        project_files: &[".github/copilot/settings.local.json", ".github/copilot/settings.json"],
    }),
    obstacle: |_| None,
    waker: Waker::Plugin,
    launch,
    leftover: None,
    restate,
    tools: Tools {
        paths: &["path"],
        reads: &["Read"],
        writes: &["Edit", "Write"],
        patches: &["Edit", "apply_patch", "Bash"],
        shells: &["Bash"],
    },
    knows_response: usual::knows_response,
    transcript: None,
    read: usual::read,
    results: usual::results,
    outcomes: |_, _| Vec::new(),
    hears_before: true,
    answer,
};

/// A subagent's first event is its prompt, and its last a `Stop`.
const EVENTS: Events = &[
    ("SessionStart", 10),
    ("UserPromptSubmit", 10),
    ("PreToolUse", 10),
    ("PostToolUse", 10),
    ("PostToolUseFailure", 10),
    ("Stop", 10),
    ("SessionEnd", 3),
];

fn restate(event: &mut Value) {
    if event["parent_agent_id"].is_string() {
        event["session_id"] = event["parent_agent_id"].take();
    }
    let input = &mut event["tool_input"];
    if input.is_string() {
        *input = json!({ "patchText": input.take() });
    } else if let Some(first) = input["view_range"][0].as_u64() {
        input["offset"] = first.into();
    }
    event["tool_response"] = event["tool_result"]["text_result_for_llm"].clone();
    // A command's result ends with a line such as `<exited with exit code 1>`.
    let last_line = event["tool_response"].as_str().and_then(|text| text.lines().next_back()).unwrap_or_default();
    if let Some((_, code)) = last_line.rsplit_once("with exit code ") {
        event["has_failed"] = (!code.starts_with('0')).into();
    }
}

fn answer(payload: &Payload, answer: Answer) -> String {
    match payload.event() {
        "PreToolUse" | "Stop" => usual::answer(payload, answer),
        _ => json!({ "additionalContext": answer.news }).to_string(),
    }
}

/// Copilot CLI loads this only when its experimental features are on.
const EXTENSION: &str = include_str!("copilot.js");

fn launch(launch: &mut Launch, run: &OneRun) -> Result<()> {
    let folder = run.folder.join(if run.hook.is_some() { "copilot-plugin" } else { "copilot-waker" });
    let mut manifest = json!({ "name": "ortak", "extensions": "extensions" });
    if let Some(hook) = &run.hook {
        manifest["hooks"] = "hooks.json".into();
        files::replace(&folder.join("hooks.json"), &settings::only_hooks(EVENTS, &hook.line)?)?;
    }
    let extension = plugin::running(EXTENSION, &install::this_program()?);
    files::replace(&folder.join("extensions/ortak/extension.mjs"), &extension)?;
    files::replace(&folder.join("plugin.json"), &manifest.to_string())?;
    launch.add_options(["--plugin-dir".as_ref(), folder.as_os_str()]);
    Ok(())
}
