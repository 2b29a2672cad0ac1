//! Claude Code.

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use serde_json::Value;

use super::adapter::{Adapter, Events, Home, Hooks, OneRun, Tools};
use super::settings::Settings;
use super::{Launch, Payload, usual};
use crate::engine::ledger::Excerpt;
use crate::rules::{Context, RepoPath, Result};
use crate::system::caller::SESSION_VARIABLE;
use crate::work::team::hooks::Read;

pub const ADAPTER: Adapter = Adapter {
    tested: "2.1.358",
    home: Home { variable: "CLAUDE_CONFIG_DIR", within: "", usual: ".claude" },
    files: ["settings.json", ".claude/settings.json"],
    hooks: Hooks::Commands(EVENTS),
    obstacle: |file, _, _| usual::switched_off(file, "/disableAllHooks", true),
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

/// Cursor runs Claude Code's hooks too. Its tools differ, and so may what it passes on to its model.
fn restate(event: &mut Value) {
    if !event["cursor_version"].is_null() {
        event["hook_event_name"] = Value::Null;
    }
}

/// `None` where the model got none of the file, as when Claude Code says that it is unchanged.
fn read(payload: &Payload, _: &Path, path: RepoPath) -> Option<Read> {
    let response = payload.response();
    let file = &response["file"];
    let [first, shown, all] = ["startLine", "numLines", "totalLines"].map(|field| file[field].as_u64());
    let is_whole = match response["type"].as_str() {
        None | Some("text") => shown.zip(all).map_or_else(|| !payload.asks_for_a_range(), |(shown, all)| shown >= all),
        Some("image" | "notebook" | "pdf") => true,
        Some(_) => return None,
    };
    // It counts the empty line after the last newline.
    let is_last = first.zip(shown).zip(all).is_some_and(|((first, shown), all)| first.saturating_add(shown) > all);
    let (text, first) = (file["content"].as_str().unwrap_or_default().to_owned(), first.map(|first| first as usize));
    Some(Read { is_whole, excerpt: Excerpt { path, text, first, is_last } })
}

/// What the model gets from tools other than `Read`. Only the hook after a whole batch has just that. The one after
/// each call has the tool's own record, which is the same for a short output of `Bash` or `Grep`.
fn results(payload: &Payload) -> Vec<&Value> {
    let response = payload.response();
    let (own, limit) = match payload.tool() {
        "Bash" if response["persistedOutputPath"].is_null() => {
            (vec![&response["stdout"], &response["stderr"], response], 30_000)
        }
        "Grep" => (vec![&response["content"]], 20_000),
        _ => (Vec::new(), 0),
    };
    let is_uncut = own.iter().filter_map(|text| text.as_str()).map(str::len).sum::<usize>() < limit;
    let batch = payload.json["tool_calls"].as_array().into_iter().flatten().filter(|call| call["tool_name"] != "Read");
    let blocks = batch
        .map(|call| &call["tool_response"])
        .flat_map(|result| result.as_array().into_iter().flatten().map(|block| &block["text"]).chain([result]));
    own.into_iter().filter(|_| is_uncut).chain(blocks).collect()
}

/// `--settings` counts once, so the user's own is taken in.
fn launch(launch: &mut Launch, run: &OneRun) -> Result<()> {
    let given = launch.take_option("--settings");
    let bytes = match &given {
        Some(given) if !given.as_bytes().trim_ascii_start().starts_with(b"{") => {
            std::fs::read(given).context(format_args!("can't read the settings in {}", given.display()))?
        }
        given => given.clone().unwrap_or_default().into_vec(),
    };
    let mut settings = Settings::parse(&bytes).context("can't add ortak's hooks to --settings")?;
    // A background session doesn't get its launcher's environment.
    settings.table("env")?.insert(SESSION_VARIABLE.into(), run.name.as_str().into());
    run.hook.map(|(_, hook)| settings.add_hooks(EVENTS, hook)).transpose()?;
    launch.add_options(["--settings", &settings.to_line()]);
    Ok(())
}
