//! OpenCode, which has a plugin in place of hooks.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde_json::Value;

use super::adapter::{Adapter, Home, Hooks, OneRun, Tools};
use super::settings::Settings;
use super::{Launch, Payload, files, plugin};
use crate::engine::ledger::Excerpt;
use crate::rules::{Context, RepoPath, Result};
use crate::work::team::hooks::Read;

pub const ADAPTER: Adapter = Adapter {
    tested: "1.19.5",
    home: Home { variable: "XDG_CONFIG_HOME", within: "opencode", usual: ".config/opencode" },
    user_file: "plugins/ortak.js",
    project_file: ".opencode/plugins/ortak.js",
    hooks: Hooks::Plugin(PLUGIN),
    obstacle: |_| None,
    launch,
    leftover: None,
    // A plugin can't make a turn go on, and this field is how Claude Code says that of a hook.
    restate: |event| event["stop_hook_active"] = true.into(),
    tools: Tools {
        paths: &["filePath"],
        reads: &["read"],
        writes: &["edit", "multiedit", "write"],
        patches: &["apply_patch", "patch"],
        shells: &["bash"],
    },
    read,
    // Its metadata has output that the model doesn't get.
    results: |payload| vec![&payload.response()["output"]],
    outcomes: |_, _| Vec::new(),
    hears_before: true,
    answer: |_, answer| answer.news,
};

const PLUGIN: &str = include_str!("opencode.js");

const INLINE_SETTINGS: &str = "OPENCODE_CONFIG_CONTENT";

fn read(payload: &Payload, _: &Path, path: RepoPath) -> Option<Read> {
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
    let is_whole = has_every_line && !text.contains("... (line truncated to ");
    Some(Read { is_whole, excerpt: Excerpt { path, text, first, is_last } })
}

/// The plugin is named in the settings that OpenCode takes from the environment.
fn launch(launch: &mut Launch, run: &OneRun) -> Result<()> {
    let Some(hook) = &run.hook else { return Ok(()) };
    let file = run.folder.join("opencode-plugin.js");
    files::replace(&file, &plugin::running(PLUGIN, &hook.program))?;
    let given = std::env::var_os(INLINE_SETTINGS).unwrap_or_default();
    let mut settings = Settings::parse(given.as_bytes()).context(format_args!("can't add to {INLINE_SETTINGS}"))?;
    let plugins = settings.list("plugin")?;
    let ours = Value::from(file.to_string_lossy());
    if !plugins.contains(&ours) {
        plugins.push(ours);
    }
    launch.variables.push((INLINE_SETTINGS, settings.to_line()));
    Ok(())
}
