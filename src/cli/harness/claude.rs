//! Claude Code.

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use serde_json::Value;

use super::adapter::{Adapter, Events, Home, Hooks, OneRun, Switch, Tools};
use super::settings::Settings;
use super::waking::Waker;
use super::{Launch, Payload, usual};
use crate::engine::ledger::Excerpt;
use crate::rules::{Context, RepoPath, Result};
use crate::system::caller::SESSION_VARIABLE;
use crate::work::team::hooks::Read;

pub const ADAPTER: Adapter = Adapter {
    tested: "2.1.358",
    home: Home { variable: "CLAUDE_CONFIG_DIR", within: "", usual: ".claude" },
    user_file: "settings.json",
    project_file: ".claude/settings.json",
    hooks: Hooks::Commands(EVENTS),
    switch: Some(Switch {
        pointer: "/disableAllHooks",
        off: true,
        project_files: &[".claude/settings.local.json", ".claude/settings.json"],
    }),
    obstacle: |_| None,
    waker: Waker::Hook { events: WAKING_EVENTS, runs_in_background },
    launch,
    leftover: None,
    restate,
    tools: Tools {
        paths: &["file_path", "notebook_path"],
        reads: &["Read"],
        writes: &["Edit", "MultiEdit", "Write", "NotebookEdit"],
        patches: &[],
        shells: &["Bash", "Monitor"],
    },
    knows_response,
    transcript: None,
    read,
    results,
    outcomes: |_, _| Vec::new(),
    hears_before: true,
    answer: usual::answer,
};

const EVENTS: Events = &[
    ("SessionStart", 10),
    ("UserPromptSubmit", 10),
    ("PreToolUse", 10),
    ("PostToolUse", 10),
    ("PostToolUseFailure", 10),
    ("PostToolBatch", 10),
    ("SubagentStart", 10),
    ("SubagentStop", 10),
    ("Stop", 10),
    ("StopFailure", 10),
    ("SessionEnd", 3),
];

/// A waker starts with the conversation too, for a `/clear` between turns and for the teammates of the first turn.
const WAKING_EVENTS: &[&str] = &["SessionStart", "Stop", "StopFailure"];

/// Claude Code cuts an output of these sizes short before the model gets it.
const BASH_OUTPUT_LIMIT: usize = 30_000;
const GREP_OUTPUT_LIMIT: usize = 20_000;

/// Cursor runs Claude Code's hooks too. Its events are dropped, since its tools differ, and so may what it passes on to
/// its model.
fn restate(event: &mut Value) {
    if !event["cursor_version"].is_null() {
        event["hook_event_name"] = Value::Null;
    }
    if event["hook_event_name"] == "PostToolUse" {
        event["has_failed"] = false.into();
    }
}

fn knows_response(payload: &Payload) -> bool {
    let response = payload.response();
    match (payload.tool(), response["type"].as_str()) {
        ("Read", Some("text")) => response["file"]["content"].is_string(),
        ("Read", kind) => matches!(kind, Some("image" | "notebook" | "pdf" | "parts" | "file_unchanged")),
        ("Bash", _) => response["stdout"].is_string() || response.is_string(),
        // Nothing else counts before the hook for the whole batch, but a text that `Grep` has found.
        _ => true,
    }
}

/// Only Claude Code's own terminal is known to go on beside a waker. With `--print` there is no next turn to wait for.
fn runs_in_background() -> bool {
    std::env::var_os("CLAUDE_CODE_ENTRYPOINT").is_some_and(|entrypoint| entrypoint == "cli")
}

/// The name of the teammate that an event is from, if that runs in its lead's process. A subagent's type says what kind
/// it is, and its id is a number. A teammate has its name in both.
pub fn teammate(payload: &Payload) -> Option<String> {
    let name = payload.text("agent_type")?;
    let (label, _) = payload.text("agent_id")?.strip_prefix('a')?.rsplit_once('-')?;
    if !label.is_empty() && name.starts_with(label) { Some(name.to_owned()) } else { None }
}

/// Returns `None` where the model got none of the file, as when Claude Code says that it is unchanged.
fn read(payload: &Payload, _: &Path, path: RepoPath) -> Option<Read> {
    let response = payload.response();
    let file = &response["file"];
    let first = file["startLine"].as_u64();
    let shown = file["numLines"].as_u64();
    let total = file["totalLines"].as_u64();
    let is_whole = match response["type"].as_str() {
        Some("text") => match (shown, total) {
            (Some(shown), Some(total)) => shown >= total,
            _ => !payload.asks_for_a_range(),
        },
        Some("image" | "notebook" | "pdf") => true,
        _ => return None,
    };
    // Claude Code counts the empty line after the last newline.
    let is_last = match (first, shown, total) {
        (Some(first), Some(shown), Some(total)) => first.saturating_add(shown) > total,
        _ => false,
    };
    let text = file["content"].as_str().unwrap_or_default().to_owned();
    let first = first.map(|first| first as usize);
    Some(Read { is_whole, excerpt: Excerpt { path, text, first, is_last } })
}

/// What the model gets from tools other than `Read`. Only the hook after a whole batch has just that. The one after
/// each call has the tool's own record, which is the same for a short output of `Bash` or `Grep`.
fn results(payload: &Payload) -> Vec<&Value> {
    let response = payload.response();
    let mut results = match payload.tool() {
        "Bash" if response["persistedOutputPath"].is_null() => {
            unless_cut(vec![&response["stdout"], &response["stderr"], response], BASH_OUTPUT_LIMIT)
        }
        "Grep" => unless_cut(vec![&response["content"]], GREP_OUTPUT_LIMIT),
        _ => Vec::new(),
    };
    for call in payload.batch() {
        if call["tool_name"] == "Read" {
            continue;
        }
        // A result is a text, or a list of blocks that each have one.
        let result = &call["tool_response"];
        for block in result.as_array().into_iter().flatten() {
            results.push(&block["text"]);
        }
        results.push(result);
    }
    results
}

/// Drops texts that together reach the limit, since the model gets only a part of those.
fn unless_cut(texts: Vec<&Value>, limit: usize) -> Vec<&Value> {
    let length: usize = texts.iter().filter_map(|text| text.as_str()).map(str::len).sum();
    if length < limit { texts } else { Vec::new() }
}

/// Claude Code takes only one `--settings`, so ortak's hooks are added to any that the user gave.
fn launch(launch: &mut Launch, run: &OneRun) -> Result<()> {
    let bytes = match launch.take_option("--settings") {
        None => Vec::new(),
        Some(json) if json.as_bytes().trim_ascii_start().starts_with(b"{") => json.into_vec(),
        Some(file) => std::fs::read(&file).context(format_args!("can't read the settings in {}", file.display()))?,
    };
    let mut settings = Settings::parse(&bytes).context("can't add ortak's hooks to --settings")?;
    // A background session doesn't get its launcher's environment.
    settings.table("env")?.insert(SESSION_VARIABLE.into(), run.name.as_str().into());
    if let Some(hook) = &run.hook {
        settings.add_hooks(EVENTS, &hook.line)?;
        settings.add_wakers(WAKING_EVENTS, &hook.line)?;
    }
    launch.add_options(["--settings", &settings.to_line()]);
    Ok(())
}
