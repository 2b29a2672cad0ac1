//! Gemini CLI.

use std::path::Path;

use bstr::ByteSlice;
use serde_json::{Value, json};

use super::adapter::{Adapter, Events, Home, Hooks, Installed, OneRun, Problem, Switch, Tools};
use super::transcript::{self, MAX_RESULTS, Transcript};
use super::usual::read_json;
use super::waking::Waker;
use super::{Launch, Payload, files, settings, usual};
use crate::rules::Result;
use crate::system::caller::Harness;
use crate::work::team::hooks::{Answer, Recorded};

pub const ADAPTER: Adapter = Adapter {
    tested: "0.72.0",
    home: Home { variable: "GEMINI_CLI_HOME", within: ".gemini", usual: ".gemini" },
    user_file: "settings.json",
    project_file: PROJECT_SETTINGS,
    hooks: Hooks::Commands(EVENTS),
    switch: Some(Switch { pointer: "/hooksConfig/enabled", off: false, project_files: &[PROJECT_SETTINGS] }),
    waker: Waker::None,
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
    knows_response: usual::knows_response,
    transcript: Some(read_transcript),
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

const PROJECT_SETTINGS: &str = ".gemini/settings.json";

/// Gemini CLI cuts a result after the hook has had it. Unless it is set otherwise, this is the most that it leaves of a
/// command's output. It leaves less when the context is nearly full.
const USUAL_THRESHOLD: usize = 40_000;

/// It cuts any tool's result at 64 KiB, and the longest news must fit in that too.
const MAX_RESULT: usize = 55_000;

/// Gemini CLI writes `<` and `>` as entities in added context.
const ESCAPED: [char; 2] = ['<', '>'];

/// The ortak that the extension's hooks run. Without it they do nothing.
const PROGRAM_VARIABLE: &str = "ORTAK_HOOKS";

fn obstacle(installed: &Installed) -> Option<Problem> {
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
    event["error"] = response["error"]["message"].clone();
    if event["hook_event_name"] == "PostToolUse" {
        restate_result(event, &response["llmContent"]);
    }
}

fn restate_result(event: &mut Value, content: &Value) {
    let Some(text) = content.as_str() else {
        // A picture, or the parts that an MCP tool gives, count for nothing here.
        if content.is_array() || content.is_object() {
            event["tool_response"] = "".into();
        }
        return;
    };
    let tool = event["tool_name"].as_str().unwrap_or_default().to_owned();
    let cutting = Cutting::of(Path::new(event["cwd"].as_str().unwrap_or(".")));
    let is_command = tool == "run_shell_command";
    let room = if is_command { cutting.threshold } else { MAX_RESULT };
    let is_cut = text.len() > room || (cutting.summarises && !is_command);
    event["tool_response"] = if is_cut { "" } else { without_heading(&tool, text) }.into();
    event["result"] = text.into();
    event["room"] = room.into();
    if is_command {
        let has_transcript = event["transcript_path"].as_str().is_some_and(|path| !path.is_empty());
        event["may_be_cut"] = has_transcript.into();
        event["has_failed"] = text.lines().rev().take(6).any(|line| line.starts_with("Exit Code: ")).into();
    }
}

/// The settings by which Gemini CLI shortens results.
struct Cutting {
    threshold: usize,
    /// It may put a summary in the place of any result.
    summarises: bool,
}

impl Cutting {
    fn of(project: &Path) -> Self {
        let mut cutting = Self { threshold: USUAL_THRESHOLD, summarises: false };
        let user = ADAPTER.home.find().unwrap_or_default().join(ADAPTER.user_file);
        for file in [user, project.join(PROJECT_SETTINGS)] {
            let settings = read_json(&file);
            if let Some(threshold) = settings["tools"]["truncateToolOutputThreshold"].as_i64() {
                cutting.threshold = if threshold > 0 { MAX_RESULT.min(threshold as usize) } else { MAX_RESULT };
            }
            let experiments = &settings["experimental"];
            cutting.summarises |= experiments["contextManagement"] == true || experiments["generalistProfile"] == true;
        }
        cutting
    }
}

/// Takes off what Gemini CLI puts in front of a result's first line.
fn without_heading<'a>(tool: &str, text: &'a str) -> &'a str {
    match tool {
        "read_file" if text.starts_with("\nIMPORTANT: ") => after(text, "--- FILE CONTENT (truncated) ---\n"),
        "run_shell_command" => after(text, "Output: "),
        _ => text,
    }
}

/// Gemini CLI records results, as it has cut them, in a message of the user's when it sends them to the model.
fn read_transcript(payload: &Payload) -> Option<Transcript> {
    let mut found = Transcript::default();
    let Some(tail) = payload.text("transcript_path").and_then(transcript::tail) else { return Some(found) };
    let mut is_known = false;
    for line in tail.rsplit_str("\n") {
        if found.results.len() >= MAX_RESULTS {
            break;
        }
        is_known |= line.contains_str(r#""type":"gemini""#);
        if !line.contains_str(r#""type":"user""#) {
            continue;
        }
        let Ok(message) = serde_json::from_slice::<Value>(line) else { continue };
        for part in message["content"].as_array().into_iter().flatten().rev() {
            let result = &part["functionResponse"];
            let response = &result["response"];
            if let Some(text) = response["output"].as_str().or(response["error"].as_str()) {
                let text = without_cut_lines(without_heading(result["name"].as_str().unwrap_or_default(), text));
                found.results.push(Recorded { id: result["id"].to_string(), text, request: String::new() });
            }
        }
    }
    found.results.reverse();
    if is_known { Some(found) } else { None }
}

/// Drops the two lines that a cut has gone through, since a piece of one line may read like another.
fn without_cut_lines(text: &str) -> String {
    let Some((head, tail)) = text.split_once(" characters omitted] ...\n\n") else { return text.to_owned() };
    let head = head.rsplit_once("\n\n... [").map_or("", |(head, _)| head);
    let head = head.rsplit_once('\n').map_or("", |(whole_lines, _)| whole_lines);
    format!("{head}\n[cut]\n{}", tail.split_once('\n').map_or("", |(_, whole_lines)| whole_lines))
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
        "PostToolUse" if needs_denial(payload, &news) => {
            let reason = format!("The call ran, and its result follows.\n\n{}\n\n{news}", shortened_result(payload));
            json!({ "decision": "deny", "reason": reason })
        }
        _ if news.contains(ESCAPED) => {
            let key = "Above, &lt; stands for the less-than sign, and &gt; for the greater-than sign.";
            json!({ "hookSpecificOutput": { "additionalContext": format!("{news}\n\n{key}") } })
        }
        _ => json!({ "hookSpecificOutput": { "additionalContext": news } }),
    };
    answer.to_string()
}

/// Whether added context would be altered or cut. A denial's reason is neither, and takes the result's place.
fn needs_denial(payload: &Payload, news: &str) -> bool {
    let Some(room) = payload.json["room"].as_u64() else { return false };
    // A cut keeps the last four fifths of the room, which must also hold the tags around the context.
    news.contains(ESCAPED) || news.len() as u64 + 50 > room * 4 / 5
}

/// The result, cut as Gemini CLI would have cut it.
fn shortened_result(payload: &Payload) -> String {
    let text = payload.text("result").unwrap_or_default();
    let room = payload.json["room"].as_u64().unwrap_or_default() as usize;
    if text.len() <= room {
        return text.to_owned();
    }
    let head = &text[..text.floor_char_boundary(room / 5)];
    let tail = &text[text.ceil_char_boundary(text.len() - room * 4 / 5)..];
    format!("{head}\n\n... [{} characters omitted] ...\n\n{tail}", text.len() - head.len() - tail.len())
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
