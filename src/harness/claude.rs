//! Claude Code.

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use super::settings::{Events, Settings};
use super::{Launch, Payload};
use crate::base::{Context, RepoPath, Result, SessionName};
use crate::caller::{SESSION_VARIABLE, ToolCall};
use crate::team::hooks::Read;

pub const EVENTS: Events = &[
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

pub fn tool_call(payload: &Payload, root: &Path) -> ToolCall {
    let path = payload.input_path("file_path", root).or_else(|| payload.input_path("notebook_path", root));
    match payload.tool() {
        "Read" => ToolCall { reads: path, ..ToolCall::default() },
        "Edit" | "MultiEdit" | "Write" | "NotebookEdit" => {
            ToolCall { writes: path.into_iter().collect(), ..ToolCall::default() }
        }
        "Bash" | "Monitor" => ToolCall { command: payload.input("command").map(Into::into), ..ToolCall::default() },
        _ => ToolCall::default(),
    }
}

/// `None` where the model got none of the file, as when Claude Code says that it is unchanged.
pub fn read(payload: &Payload, path: RepoPath) -> Option<Read> {
    let response = payload.response();
    let file = &response["file"];
    let is_whole = match response["type"].as_str() {
        None | Some("text") => match file["numLines"].as_u64().zip(file["totalLines"].as_u64()) {
            Some((shown, all)) => shown >= all,
            None => !payload.asks_for_a_range(),
        },
        Some("image" | "notebook" | "pdf") => true,
        Some("parts") => false,
        Some(_) => return None,
    };
    Some(Read { path, is_whole, lines: file["content"].as_str().map(Into::into) })
}

/// `--settings` counts once, so the user's own is taken in.
pub fn launch(launch: &mut Launch, hook: Option<&str>, name: &SessionName) -> Result<()> {
    let given = launch.take_option("--settings");
    let bytes = match &given {
        Some(given) if !given.as_bytes().trim_ascii_start().starts_with(b"{") => {
            std::fs::read(given).context(format_args!("can't read the settings in {}", given.display()))?
        }
        given => given.clone().unwrap_or_default().into_vec(),
    };
    let mut settings = Settings::parse(&bytes).context("can't add ortak's hooks to --settings")?;
    // A background session doesn't get its launcher's environment.
    settings.table("env")?.insert(SESSION_VARIABLE.into(), name.as_str().into());
    hook.map(|hook| settings.add_hooks(EVENTS, hook)).transpose()?;
    launch.add_options(["--settings", &settings.to_line()]);
    Ok(())
}
