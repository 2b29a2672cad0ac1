//! What several adapters do alike.

use std::path::Path;

use serde_json::{Value, json};

use super::Payload;
use super::adapter::Problem;
use crate::engine::ledger::Excerpt;
use crate::rules::{RepoPath, text};
use crate::work::team::hooks::{Answer, Read};

/// This suits a read tool whose response is the lines from `offset` on, or else a notice, which matches no line.
/// The tool gave the whole file only if it gave as many bytes.
pub fn read(payload: &Payload, root: &Path, path: RepoPath) -> Option<Read> {
    let text = payload.response().as_str()?.to_owned();
    let size = root.join(path.as_path()).metadata().ok()?.len();
    let first = payload.json["tool_input"]["offset"].as_u64().unwrap_or(1).max(1) as usize;
    let is_whole = first == 1 && size == text.len() as u64;
    Some(Read { is_whole, excerpt: Excerpt { path, text, first: Some(first), is_last: is_whole } })
}

/// This suits a response that is just what the model got.
pub fn results(payload: &Payload) -> Vec<&Value> {
    vec![payload.response()]
}

/// Answers in Claude Code's form.
pub fn answer(payload: &Payload, Answer { news, is_futile }: Answer) -> String {
    let event = payload.event();
    let mut fields = if is_futile {
        json!({ "permissionDecision": "deny", "permissionDecisionReason": news })
    } else if event == "Stop" || event == "SubagentStop" {
        return json!({ "decision": "block", "reason": news }).to_string();
    } else if event == "PermissionRequest" {
        json!({ "decision": { "behavior": "deny", "message": news } })
    } else {
        json!({ "additionalContext": news })
    };
    fields["hookEventName"] = event.into();
    json!({ "hookSpecificOutput": fields }).to_string()
}

/// Reports a problem if the setting at this JSON pointer has the value `off`, which turns every hook off.
pub fn switched_off(file: &Path, pointer: &str, off: bool) -> Option<Problem> {
    let settings: Value = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    if *settings.pointer(pointer)? != off {
        return None;
    }
    let file = text::line(file.as_os_str().as_encoded_bytes());
    let key = pointer[1..].replace('/', ".");
    Some(Problem { cause: format!("{file} turns every hook off"), fix: format!("take {key} out of it") })
}
