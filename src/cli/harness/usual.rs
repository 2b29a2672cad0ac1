//! What several adapters do alike.

use std::path::Path;

use serde_json::{Value, json};

use super::Payload;
use crate::engine::ledger::Excerpt;
use crate::rules::RepoPath;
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
pub fn answer(payload: &Payload, Answer { news, is_futile, .. }: Answer) -> String {
    let event = payload.event();
    let mut fields = if is_futile && payload.is_scripted() {
        // The reason goes to the script, and only added context to the model.
        let reason = "The write was refused.";
        json!({ "permissionDecision": "deny", "permissionDecisionReason": reason, "additionalContext": news })
    } else if is_futile {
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

/// This suits a harness whose tools all respond with a text.
pub fn knows_response(payload: &Payload) -> bool {
    payload.response().is_string()
}

/// A file that is missing or isn't JSON reads as `null`.
pub fn read_json(file: &Path) -> Value {
    let bytes = std::fs::read(file).unwrap_or_default();
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)).unwrap_or_default()
}
