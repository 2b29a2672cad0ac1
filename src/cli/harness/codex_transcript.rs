//! What Codex's scripts have printed. No hook is given that, so it is read from the transcript.

use bstr::ByteSlice;
use serde_json::Value;

use super::Payload;
use super::transcript::{self, MAX_RESULTS, Transcript};
use crate::work::team::hooks::Recorded;

/// The transcript has a result whole, and Codex cuts it to this many tokens for the model unless the item says otherwise.
const USUAL_TOKENS: u64 = 10_000;
const BYTES_PER_TOKEN: u64 = 4;

/// An item's kind is within this many bytes of its line's start.
const HEAD_BYTES: usize = 200;

/// Returns `None` if a script is running and the transcript doesn't show it.
pub fn read(payload: &Payload) -> Option<Transcript> {
    let found = own_tail(payload).map(|tail| parse(&tail)).unwrap_or_default();
    if payload.is_scripted() && found.script.is_empty() && found.results.is_empty() { None } else { Some(found) }
}

/// A transcript is named after its thread. What a subagent's parent has got isn't the subagent's.
fn own_tail(payload: &Payload) -> Option<Vec<u8>> {
    let thread = payload.text("agent_id").or(payload.text("session_id"))?;
    let mut paths = ["transcript_path", "agent_transcript_path"].into_iter().filter_map(|field| payload.text(field));
    transcript::tail(paths.find(|path| path.contains(thread))?)
}

fn parse(tail: &[u8]) -> Transcript {
    let mut found = Transcript::default();
    let mut calls = Vec::new();
    let mut results_read = 0;
    // The model has yet to get the results that follow its last words.
    let mut has_spoken_since = false;
    for line in tail.rsplit_str("\n") {
        if !line[..line.len().min(HEAD_BYTES)].contains_str("\"response_item\"") {
            continue;
        }
        let Ok(entry) = serde_json::from_slice::<Value>(line) else { continue };
        let item = &entry["payload"];
        match item["type"].as_str() {
            Some("custom_tool_call") => {
                let source = item["input"].as_str().unwrap_or_default();
                if !has_spoken_since {
                    found.script = source.to_owned();
                }
                has_spoken_since = true;
                for (result, call) in found.results.iter_mut().zip(&calls) {
                    if *call == item["call_id"] {
                        result.request = source.to_owned();
                    }
                }
            }
            Some("function_call") => has_spoken_since = true,
            Some("message") if item["role"] == "assistant" => has_spoken_since = true,
            Some("custom_tool_call_output" | "function_call_output") if has_spoken_since => {
                results_read += 1;
                if results_read > MAX_RESULTS {
                    break;
                }
                if let Some(text) = printed(&entry) {
                    let id = format!("{} {}", item["call_id"], item["id"]);
                    found.results.push(Recorded { id, text, request: String::new() });
                    calls.push(item["call_id"].clone());
                }
            }
            _ => {}
        }
    }
    found.results.reverse();
    found
}

/// The text of a result, if it is a script's and the model has got all of it.
fn printed(entry: &Value) -> Option<String> {
    let item = &entry["payload"];
    let text = match &item["output"] {
        Value::String(text) => text.clone(),
        parts => parts.as_array()?.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"),
    };
    let tokens = entry["metadata"]["fallback_token_limit_override"].as_u64().unwrap_or(USUAL_TOKENS);
    let is_whole = text.len() as u64 <= tokens.saturating_mul(BYTES_PER_TOKEN);
    // A script's result starts by saying how the script ended. What it sends ahead of that has the tool's name.
    let is_scripts = text.starts_with("Script ") || item["name"] == "exec";
    if is_whole && is_scripts { Some(transcript::unfolded(&text)) } else { None }
}
