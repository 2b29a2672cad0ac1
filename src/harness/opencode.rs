//! OpenCode, which has a plugin in place of hooks.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use serde_json::Value;

use super::settings::Settings;
use super::{Launch, Payload, files, patch};
use crate::base::{Context, RepoPath, Result};
use crate::caller::ToolCall;
use crate::ledger::Excerpt;
use crate::team::hooks::Read;

const PLUGIN: &str = include_str!("plugin.js");
const PROGRAM_IS: &str = "const PROGRAM = ";

const INLINE_SETTINGS: &str = "OPENCODE_CONFIG_CONTENT";

pub fn tool_call(payload: &Payload, root: &Path) -> ToolCall {
    let path = payload.input_path("filePath", root);
    match payload.tool() {
        "read" => ToolCall { reads: path, ..ToolCall::default() },
        "edit" | "multiedit" | "write" => ToolCall { writes: path.into_iter().collect(), ..ToolCall::default() },
        "apply_patch" | "patch" => {
            let files = patch::files(payload.input("patchText").unwrap_or_default());
            ToolCall { writes: files.filter_map(|path| payload.path(path, root)).collect(), ..ToolCall::default() }
        }
        "bash" => ToolCall { command: payload.input("command").map(Into::into), ..ToolCall::default() },
        _ => ToolCall::default(),
    }
}

pub fn read(payload: &Payload, path: RepoPath) -> Option<Read> {
    let about = &payload.response()["metadata"];
    let shown = &about["display"];
    let (text, first) = (shown["text"].as_str().unwrap_or_default().to_owned(), shown["lineStart"].as_u64());
    let is_last = about["truncated"] == false;
    let is_whole =
        first.map_or_else(|| !payload.asks_for_a_range() && about["truncated"] != true, |first| is_last && first <= 1);
    let (is_whole, first) = (is_whole && !text.contains("... (line truncated to "), first.map(|first| first as usize));
    (shown["type"] != "directory").then_some(Read { is_whole, excerpt: Excerpt { path, text, first, is_last } })
}

/// The plugin is kept in `folder`, and named in the settings that OpenCode takes from the environment.
pub fn launch(launch: &mut Launch, program: &str, folder: &Path) -> Result<()> {
    let file = folder.join("opencode-plugin.js");
    files::replace(&file, &plugin(program))?;
    let given = std::env::var_os(INLINE_SETTINGS).unwrap_or_default();
    let mut settings = Settings::parse(given.as_bytes()).context(format_args!("can't add to {INLINE_SETTINGS}"))?;
    let (plugins, ours) = (settings.list("plugin")?, Value::from(file.to_string_lossy()));
    if !plugins.contains(&ours) {
        plugins.push(ours);
    }
    launch.variables.push((INLINE_SETTINGS, settings.to_line()));
    Ok(())
}

pub fn plugin(program: &str) -> String {
    PLUGIN.replacen(&format!("{PROGRAM_IS}\"ortak\""), &format!("{PROGRAM_IS}{}", Value::from(program)), 1)
}

/// Of any version.
pub fn is_ours(file: &[u8]) -> bool {
    file.starts_with(b"// ortak's plugin for OpenCode")
}

/// The ortak that the plugin in this file runs, if the plugin is this version's.
pub fn program_of(file: &[u8]) -> Option<String> {
    let file = file.replace("\r\n", "\n");
    let quoted = file.lines().find_map(|line| line.strip_prefix(PROGRAM_IS.as_bytes())?.strip_suffix(b";"))?;
    serde_json::from_slice(quoted).ok().filter(|program: &String| plugin(program).as_bytes() == file)
}
