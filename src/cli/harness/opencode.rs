//! OpenCode, which has a plugin in place of hooks. Versions 1 and 2 are two packages, and one plugin serves both.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};

use bstr::ByteSlice;
use serde_json::Value;

use super::adapter::{Adapter, Home, Hooks, OneRun, Tools};
use super::settings::Settings;
use super::waking::Waker;
use super::{Launch, Payload, files, plugin, transcript};
use crate::engine::ledger::Excerpt;
use crate::rules::{Context, RepoPath, Result};
use crate::work::team::hooks::Read;

pub const ADAPTER: Adapter = Adapter {
    tested: "2.2.5 and 1.19.5",
    home: Home { variable: "XDG_CONFIG_HOME", within: "opencode", usual: ".config/opencode" },
    user_file: "plugins/ortak.js",
    project_file: ".opencode/plugins/ortak.js",
    hooks: Hooks::Plugin(PLUGIN),
    switch: None,
    waker: Waker::Plugin,
    obstacle: |_| None,
    launch,
    leftover: None,
    restate,
    tools: Tools {
        paths: &["filePath", "path"],
        reads: &["read"],
        writes: &["edit", "multiedit", "write"],
        patches: &["apply_patch", "patch"],
        shells: &["bash", "shell"],
    },
    knows_response,
    transcript: None,
    read,
    // Its metadata has output that the model doesn't get.
    results: |payload| vec![&payload.response()["output"]],
    outcomes: |_, _| Vec::new(),
    hears_before: true,
    answer: |_, answer| answer.news,
};

const PLUGIN: &str = include_str!("opencode.js");

const INLINE_SETTINGS: &str = "OPENCODE_CONFIG_CONTENT";

/// What the read tool puts at the end of a line that it has cut.
const CUT_LINE: &str = "... (line truncated to ";

/// In version 2, these commands run an agent. So does the program with no command.
const AGENT_COMMANDS: [&str; 2] = ["run", "mini"];

fn restate(event: &mut Value) {
    // A plugin can't make a turn go on, and this field is how Claude Code says that of a hook.
    event["stop_hook_active"] = true.into();
    if let Some(code) = event["tool_response"]["metadata"]["exit"].as_i64() {
        event["has_failed"] = (code != 0).into();
    }
    if event["hook_event_name"] == "PostToolBatch"
        && let Some(printed) = event["tool_response"]["output"].as_str()
    {
        event["tool_response"]["output"] = transcript::unfolded(printed).into();
    }
}

fn knows_response(payload: &Payload) -> bool {
    let response = payload.response();
    match payload.tool() {
        "read" => response["metadata"]["truncated"].is_boolean() && response["output"].is_string(),
        "bash" | "shell" => response["output"].is_string(),
        _ => true,
    }
}

fn read(payload: &Payload, _: &Path, path: RepoPath) -> Option<Read> {
    if payload.input("filePath").is_some() {
        read_in_version_1(payload, path)
    } else {
        read_in_version_2(payload, path)
    }
}

/// The model gets a heading, and then each line after its number.
fn read_in_version_2(payload: &Payload, path: RepoPath) -> Option<Read> {
    let mut lines = payload.response()["output"].as_str()?.lines();
    let heading = lines.next()?;
    let is_last = payload.response()["metadata"]["truncated"] == false;
    let mut excerpt = Excerpt { path, text: String::new(), first: None, is_last };
    if matches!(heading, "Image read successfully" | "PDF read successfully") {
        return Some(Read { is_whole: true, excerpt });
    }
    let range = heading.strip_prefix("Read file ")?.rsplit_once(", ")?.1;
    let first = match range.strip_prefix("lines ") {
        Some(range) => range.split_once('-')?.0.parse().ok()?,
        None if range == "0 lines" => 1,
        None => return None,
    };
    for (index, line) in lines.enumerate() {
        let Some(text) = line.strip_prefix(&format!("{}: ", index.saturating_add(first))) else { break };
        excerpt.text.push_str(text);
        excerpt.text.push('\n');
    }
    excerpt.first = Some(first);
    let has_lines = !excerpt.text.is_empty() || range == "0 lines";
    Some(Read { is_whole: has_lines && first == 1 && is_last && !excerpt.text.contains(CUT_LINE), excerpt })
}

fn read_in_version_1(payload: &Payload, path: RepoPath) -> Option<Read> {
    let about = &payload.response()["metadata"];
    let shown = &about["display"];
    if shown["type"] == "directory" {
        return None;
    }
    let text = shown["text"].as_str().unwrap_or_default().to_owned();
    let first = shown["lineStart"].as_u64().map(|first| first as usize);
    let is_last = about["truncated"] == false;
    let has_every_line = match first {
        Some(first) => first <= 1 && is_last,
        None => !payload.asks_for_a_range() && about["truncated"] != true,
    };
    let is_whole = has_every_line && !text.contains(CUT_LINE);
    Some(Read { is_whole, excerpt: Excerpt { path, text, first, is_last } })
}

/// Version 2 would join the service that all terminals share, which has the settings of whoever started it.
fn leave_shared_service(launch: &mut Launch) {
    if launch.has_option("--standalone") || launch.has_option("--server") || launch.has_option("--attach") {
        return;
    }
    let position = match launch.words.get(1) {
        Some(word) if AGENT_COMMANDS.iter().any(|command| word == command) => 2,
        // Any other word is a command that takes no such option, unless it is the folder to work in.
        Some(word) if !word.as_bytes().starts_with(b"-") && !Path::new(word).is_dir() => return,
        _ => 1,
    };
    // Only the program can say whether it has the option. Version 1 would stop at it.
    let help = Command::new(&launch.words[0]).arg("--help").stdin(Stdio::null()).output();
    if help.is_ok_and(|help| help.stdout.contains_str("--standalone")) {
        launch.words.insert(position, "--standalone".into());
    }
}

/// The plugin is named in the settings that OpenCode takes from the environment.
fn launch(launch: &mut Launch, run: &OneRun) -> Result<()> {
    leave_shared_service(launch);
    let Some(hook) = &run.hook else { return Ok(()) };
    // Version 2 takes a plugin from its settings only as a folder.
    let folder = run.folder.join("opencode-plugin");
    files::replace(&folder.join("index.js"), &plugin::running(PLUGIN, &hook.program))?;
    let given = std::env::var_os(INLINE_SETTINGS).unwrap_or_default();
    let mut settings = Settings::parse(given.as_bytes()).context(format_args!("can't add to {INLINE_SETTINGS}"))?;
    let plugins = settings.list("plugin")?;
    let ours = Value::from(folder.to_string_lossy());
    if !plugins.contains(&ours) {
        plugins.push(ours);
    }
    launch.variables.push((INLINE_SETTINGS, settings.to_line()));
    Ok(())
}
