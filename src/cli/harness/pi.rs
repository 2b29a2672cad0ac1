//! pi, which has an extension in place of hooks.

use serde_json::Value;

use super::adapter::{Adapter, Home, Hooks, OneRun, Tools};
use super::waking::Waker;
use super::{Launch, files, plugin, transcript, usual};
use crate::rules::Result;

pub const ADAPTER: Adapter = Adapter {
    tested: "1.11.0",
    home: Home { variable: "PI_CODING_AGENT_DIR", within: "", usual: ".pi/agent" },
    user_file: "extensions/ortak.js",
    project_file: ".pi/extensions/ortak.js",
    hooks: Hooks::Plugin(PLUGIN),
    switch: None,
    waker: Waker::Plugin,
    obstacle: |_| None,
    launch,
    leftover: None,
    restate,
    tools: Tools { paths: &["path"], reads: &["read"], writes: &["edit", "write"], patches: &[], shells: &["bash"] },
    knows_response: usual::knows_response,
    transcript: None,
    read: usual::read,
    results: usual::results,
    outcomes: |_, _| Vec::new(),
    hears_before: true,
    answer: |_, answer| answer.news,
};

const PLUGIN: &str = include_str!("pi.js");

/// These are pi's own commands. With an option put before one, pi would take it for a prompt.
const COMMANDS: [&str; 8] = ["install", "remove", "uninstall", "update", "list", "config", "auth", "mcp"];

fn restate(event: &mut Value) {
    if event["tool_name"] == "codemode" {
        for field in ["tool_response", "error"] {
            if let Some(printed) = event[field].as_str() {
                event[field] = transcript::unfolded(printed).into();
            }
        }
    }
    if event["hook_event_name"] == "PostToolUse" {
        event["has_failed"] = false.into();
    }
}

fn launch(launch: &mut Launch, run: &OneRun) -> Result<()> {
    let Some(hook) = &run.hook else { return Ok(()) };
    if launch.words.get(1).is_some_and(|word| COMMANDS.iter().any(|command| word == command)) {
        return Ok(());
    }
    let file = run.folder.join("pi-extension.js");
    files::replace(&file, &plugin::running(PLUGIN, &hook.program))?;
    launch.add_options(["--extension".as_ref(), file.as_os_str()]);
    Ok(())
}
