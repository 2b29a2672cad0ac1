//! Gemini CLI.

use std::path::Path;

use serde_json::{Value, json};

use super::adapter::{Adapter, Events, Home, Hooks, Installed, OneRun, Problem, Tools};
use super::{Launch, Payload, files, settings, usual};
use crate::rules::Result;
use crate::system::caller::Harness;
use crate::work::team::hooks::Answer;

pub const ADAPTER: Adapter = Adapter {
    tested: "0.72.0",
    home: Home { variable: "GEMINI_CLI_HOME", within: ".gemini", usual: ".gemini" },
    user_file: "settings.json",
    project_file: ".gemini/settings.json",
    hooks: Hooks::Commands(EVENTS),
    obstacle,
    launch,
    leftover: Some(EXTENSION),
    restate,
    tools: Tools {
        paths: &["file_path"],
        reads: &["read_file"],
        writes: &["replace", "write_file"],
        patches: &[],
        shells: &["run_shell_command"],
    },
    read: usual::read,
    results: usual::results,
    outcomes: |_, _| Vec::new(),
    hears_before: false,
    answer,
};

const EVENTS: Events = &[
    ("SessionStart", 10_000),
    ("BeforeAgent", 10_000),
    ("BeforeTool", 10_000),
    ("AfterTool", 10_000),
    ("AfterAgent", 10_000),
    ("SessionEnd", 3000),
];

/// By default, a longer output of a command is cut after the hook has had it.
const UNCUT: usize = 40_000;

/// The ortak that the extension's hooks run. Without it they do nothing.
const PROGRAM_VARIABLE: &str = "ORTAK_HOOKS";

fn obstacle(installed: &Installed) -> Option<Problem> {
    if let Some(problem) = usual::switched_off(installed.file, "/hooksConfig/enabled", false) {
        return Some(problem);
    }
    if trusts_folder(installed.home, installed.root?) {
        return None;
    }
    Some(Problem {
        cause: "Gemini CLI runs no hooks here until you trust this folder".to_owned(),
        fix: "start gemini here, and answer its question or type /permissions".to_owned(),
    })
}

/// Gemini CLI runs the hooks in its settings only in a folder that it trusts.
fn trusts_folder(home: &Path, root: &Path) -> bool {
    if std::env::var_os("GEMINI_CLI_TRUST_WORKSPACE").is_some_and(|value| value == "true") {
        return true;
    }
    if read_json(&home.join("settings.json"))["security"]["folderTrust"]["enabled"] == false {
        return true;
    }
    // The longest rule that covers the folder decides.
    let rules = read_json(&home.join("trustedFolders.json"));
    let covering = rules.as_object().into_iter().flatten().filter(|(folder, level)| covers(folder, level, root));
    match covering.max_by_key(|(folder, _)| folder.len()) {
        Some((_, level)) => level != "DO_NOT_TRUST",
        None => false,
    }
}

fn covers(folder: &str, level: &Value, root: &Path) -> bool {
    let folder = if level == "TRUST_PARENT" { Path::new(folder).parent() } else { Some(Path::new(folder)) };
    folder.and_then(|folder| folder.canonicalize().ok()).is_some_and(|folder| root.starts_with(folder))
}

/// A file that is missing or isn't JSON reads as `null`.
fn read_json(file: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(file).unwrap_or_default()).unwrap_or_default()
}

fn restate(event: &mut Value) {
    let response = event["tool_response"].take();
    let name = match event["hook_event_name"].as_str().unwrap_or_default() {
        // Its answer would be dropped. The next prompt starts the new conversation instead.
        "SessionStart" if event["source"] == "clear" => "",
        "BeforeAgent" => "UserPromptSubmit",
        "BeforeTool" => "PreToolUse",
        "AfterTool" if response["error"].is_null() => "PostToolUse",
        "AfterTool" => "PostToolUseFailure",
        "AfterAgent" => "Stop",
        name => name,
    };
    event["hook_event_name"] = name.into();
    if let Some(first) = event["tool_input"]["start_line"].as_u64() {
        event["tool_input"]["offset"] = first.into();
    }
    // At its first turn, what the hook at the start has said comes in front.
    if let Some((_, typed)) = event["prompt"].as_str().and_then(|prompt| prompt.rsplit_once("</hook_context>")) {
        event["prompt"] = typed.trim_start().into();
    }
    event["tool_response"] = shown_text(event["tool_name"].as_str(), &response).into();
    event["error"] = response["error"]["message"].clone();
}

/// What the model gets of a tool's response, without the heading that Gemini CLI puts in front.
fn shown_text<'a>(tool: Option<&str>, response: &'a Value) -> &'a str {
    if !response["error"].is_null() {
        return "";
    }
    let text = response["llmContent"].as_str().unwrap_or_default();
    match tool {
        Some("read_file") if text.starts_with("\nIMPORTANT: ") => after(text, "--- FILE CONTENT (truncated) ---\n"),
        Some("read_file") => text,
        _ if text.len() > UNCUT => "",
        Some("run_shell_command") => after(text, "Output: "),
        _ => text,
    }
}

/// Returns what follows the heading, or all of the text if it has none.
fn after<'a>(text: &'a str, heading: &str) -> &'a str {
    text.split_once(heading).map_or(text, |(_, rest)| rest)
}

fn answer(payload: &Payload, Answer { news, .. }: Answer) -> String {
    let answer = match payload.event() {
        "Stop" => json!({ "decision": "deny", "reason": news }),
        // Context that is added to a failure is dropped, and a denial takes the failure's place.
        "PostToolUseFailure" => {
            json!({ "decision": "deny", "reason": format!("{}\n\n{news}", payload.text("error").unwrap_or_default()) })
        }
        _ => json!({ "hookSpecificOutput": { "additionalContext": news } }),
    };
    answer.to_string()
}

/// Gemini CLI has no option or variable with which an ordinary user can give it hooks for one run. So this extension
/// stays installed, and does nothing unless [`PROGRAM_VARIABLE`] is set.
const EXTENSION: &str = "extensions/ortak-run";

fn launch(launch: &mut Launch, run: &OneRun) -> Result<()> {
    let Some(hook) = &run.hook else { return Ok(()) };
    let folder = run.home.join(EXTENSION);
    let command = settings::command(&format!("\"$(printenv {PROGRAM_VARIABLE})\""), Harness::Gemini);
    files::replace(&folder.join("hooks/hooks.json"), &settings::only_hooks(EVENTS, &command)?)?;
    let about =
        json!({ "name": "ortak-run", "version": "1.0.0", "description": "Hooks for `ortak run`, idle otherwise" });
    files::replace(&folder.join("gemini-extension.json"), &about.to_string())?;
    launch.variables.push((PROGRAM_VARIABLE, hook.program.clone()));
    Ok(())
}
