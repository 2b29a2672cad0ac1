//! What several adapters do alike.

use std::path::Path;

use serde_json::{Value, json};

use super::Payload;
use super::adapter::Problem;
use crate::engine::ledger::Excerpt;
use crate::rules::{RepoPath, text};
use crate::work::team::hooks::{Answer, Read};

/// For a read tool whose response is the lines from `offset` on, or else a notice, which matches no line.
/// It gave the whole file only if it gave as many bytes.
pub fn read(payload: &Payload, root: &Path, path: RepoPath) -> Option<Read> {
    let text = payload.response().as_str()?.to_owned();
    let size = root.join(path.as_path()).metadata().ok()?.len();
    let first = payload.json["tool_input"]["offset"].as_u64().unwrap_or(1).max(1) as usize;
    let is_whole = first == 1 && size == text.len() as u64;
    Some(Read { is_whole, excerpt: Excerpt { path, text, first: Some(first), is_last: is_whole } })
}

/// For a response that is just what the model got.
pub fn results(payload: &Payload) -> Vec<&Value> {
    vec![payload.response()]
}

/// In Claude Code's form.
pub fn answer(payload: &Payload, Answer { news, is_futile }: Answer) -> String {
    let event = payload.event();
    let specific = |mut fields: Value| {
        fields["hookEventName"] = event.into();
        json!({ "hookSpecificOutput": fields })
    };
    let answer = match event {
        _ if is_futile => specific(json!({ "permissionDecision": "deny", "permissionDecisionReason": news })),
        "Stop" | "SubagentStop" => json!({ "decision": "block", "reason": news }),
        "PermissionRequest" => specific(json!({ "decision": { "behavior": "deny", "message": news } })),
        _ => specific(json!({ "additionalContext": news })),
    };
    answer.to_string()
}

/// If the setting at this JSON pointer has the value that turns every hook off.
pub fn switched_off(file: &Path, pointer: &str, off: bool) -> Option<Problem> {
    let settings: Value = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    let (file, key) = (text::line(file.as_os_str().as_encoded_bytes()), pointer[1..].replace('/', "."));
    (*settings.pointer(pointer)? == off)
        .then(|| Problem { cause: format!("{file} turns every hook off"), fix: format!("take {key} out of it") })
}
