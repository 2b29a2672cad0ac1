//! Gemini CLI.

use std::path::Path;

use serde_json::{Value, json};

use super::adapter::{Adapter, Events, Home, Hooks, OneRun, Problem, Tools};
use super::{Launch, Payload, files, settings, usual};
use crate::rules::Result;
use crate::system::caller::Harness;
use crate::work::team::hooks::Answer;

pub const ADAPTER: Adapter = Adapter {
    tested: "0.72.0",
    home: Home { variable: "GEMINI_CLI_HOME", within: ".gemini", usual: ".gemini" },
    files: ["settings.json", ".gemini/settings.json"],
    hooks: Hooks::Commands(EVENTS),
    obstacle: |file, home, root| {
        usual::switched_off(file, "/hooksConfig/enabled", false).or_else(|| distrust(home, root?))
    },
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

/// It runs the hooks in its settings only in a folder that it trusts. The longest rule that covers the folder decides.
fn distrust(home: &Path, root: &Path) -> Option<Problem> {
    let read = |name| serde_json::from_slice::<Value>(&std::fs::read(home.join(name)).unwrap_or_default());
    let is_waived = std::env::var_os("GEMINI_CLI_TRUST_WORKSPACE").is_some_and(|value| value == "true")
        || read("settings.json").is_ok_and(|settings| settings["security"]["folderTrust"]["enabled"] == false);
    let rules = read("trustedFolders.json").unwrap_or_default();
    let covers = |(folder, level): &(&String, &Value)| {
        let folder = Path::new(folder).ancestors().nth((*level == "TRUST_PARENT").into());
        folder.and_then(|folder| folder.canonicalize().ok()).is_some_and(|folder| root.starts_with(folder))
    };
    let rule = rules.as_object().into_iter().flatten().filter(covers).max_by_key(|(folder, _)| folder.len());
    (!is_waived && rule.is_none_or(|(_, level)| level == "DO_NOT_TRUST")).then(|| Problem {
        cause: "Gemini CLI runs no hooks here until you trust this folder".to_owned(),
        fix: "start gemini here, and answer its question or type /permissions".to_owned(),
    })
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
    let text = response["llmContent"].as_str().filter(|_| response["error"].is_null()).unwrap_or_default();
    let after = |mark| text.split_once(mark).map_or(text, |(_, rest)| rest);
    let shown = match event["tool_name"].as_str() {
        Some("read_file") if text.starts_with("\nIMPORTANT: ") => after("--- FILE CONTENT (truncated) ---\n"),
        Some("read_file") => text,
        _ if text.len() > UNCUT => "",
        Some("run_shell_command") => after("Output: "),
        _ => text,
    };
    (event["tool_response"], event["error"]) = (shown.into(), response["error"]["message"].clone());
}

fn answer(payload: &Payload, Answer { news, .. }: Answer) -> String {
    match payload.event() {
        "Stop" => json!({ "decision": "deny", "reason": news }),
        // Context that is added to a failure is dropped, and a denial takes the failure's place.
        "PostToolUseFailure" => {
            json!({ "decision": "deny", "reason": format!("{}\n\n{news}", payload.text("error").unwrap_or_default()) })
        }
        _ => json!({ "hookSpecificOutput": { "additionalContext": news } }),
    }
    .to_string()
}

/// No option or variable of a plain user's gives Gemini CLI hooks. So this extension stays, and a variable wakes it.
const EXTENSION: &str = "extensions/ortak-run";

fn launch(launch: &mut Launch, run: &OneRun) -> Result<()> {
    let (Some((program, _)), folder) = (run.hook, run.home.join(EXTENSION)) else { return Ok(()) };
    let hook = settings::command(&format!("\"$(printenv {PROGRAM_VARIABLE})\""), Harness::Gemini);
    files::replace(&folder.join("hooks/hooks.json"), &settings::only_hooks(EVENTS, &hook)?)?;
    let about =
        json!({ "name": "ortak-run", "version": "1.0.0", "description": "Hooks for `ortak run`, idle otherwise" });
    files::replace(&folder.join("gemini-extension.json"), &about.to_string())?;
    launch.variables.push((PROGRAM_VARIABLE, program.to_owned()));
    Ok(())
}
