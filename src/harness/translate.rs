//! Turns a hook's JSON into what `team/hooks/` takes, and its answer into what the harness takes.

use std::path::Path;

use serde_json::{Value, json};

use super::{Payload, claude, codex, opencode, patch};
use crate::base::text;
use crate::caller::{Harness, ToolCall};
use crate::ledger::Excerpt;
use crate::team::hooks::{Answer, Event, Hook, Read};

const MAX_NOTE: usize = 500;
/// No harness gives a model this much at once, so of a longer text nothing is known.
const MAX_TEXT: usize = 1 << 20;

const MAX_QUOTES: usize = 200;
const MAX_ID: usize = 200;

/// The texts among these values, each on lines of its own.
fn joined<'a>(values: impl Iterator<Item = &'a Value>) -> String {
    let mut room = MAX_TEXT;
    let texts =
        values.filter_map(Value::as_str).filter(|text| room.checked_sub(text.len()).map(|left| room = left).is_some());
    texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

impl Payload {
    /// `None` for an event that ortak has no use for.
    pub fn hook(&self, root: &Path) -> Option<Hook> {
        let event = match self.text("hook_event_name")? {
            "SessionStart" | "SubagentStart" => Event::Start,
            "UserPromptSubmit" => Event::Prompt(self.text("prompt")?.to_owned()),
            "PreToolUse" => {
                let outcomes = if self.harness == Harness::Codex { codex::outcomes(self, root) } else { Vec::new() };
                Event::Before { call: self.tool_call(root), quotes: self.quotes(root), outcomes }
            }
            "PermissionRequest" if self.harness == Harness::Codex => Event::Retry,
            "PostToolUse" => {
                let call = self.tool_call(root);
                let read = call.reads.and_then(|path| match self.harness {
                    Harness::Claude => claude::read(self, path),
                    Harness::Codex => None,
                    Harness::OpenCode => opencode::read(self, path),
                });
                self.after(Some(call.id), read)
            }
            "PostToolUseFailure" => self.after(self.id("tool_use_id"), None),
            "PostToolBatch" => self.after(None, None),
            "Stop" | "SubagentStop" => {
                Event::Stop { can_go_on: self.harness != Harness::OpenCode && self.json["stop_hook_active"] != true }
            }
            "StopFailure" | "Interrupt" => Event::Stop { can_go_on: false },
            "SessionEnd" => Event::End { goes_on: matches!(self.text("reason"), Some("clear" | "resume")) },
            _ => return None,
        };
        let conversation = self.id("session_id").unwrap_or_default();
        Some(Hook { harness: self.harness, conversation, subagent: self.id("agent_id"), event })
    }

    /// What the hook prints, for the harness to give the news to the model.
    pub fn answer(&self, Answer { news, is_futile }: Answer) -> String {
        let event = self.text("hook_event_name").unwrap_or_default();
        let answer = match event {
            _ if self.harness == Harness::OpenCode => return news,
            _ if is_futile => json!({
                "hookSpecificOutput": { "hookEventName": event, "permissionDecision": "deny", "permissionDecisionReason": news }
            }),
            "Stop" | "SubagentStop" => json!({ "decision": "block", "reason": news }),
            "PermissionRequest" => {
                let decision = json!({ "behavior": "deny", "message": news });
                json!({ "hookSpecificOutput": { "hookEventName": event, "decision": decision } })
            }
            _ => json!({ "hookSpecificOutput": { "hookEventName": event, "additionalContext": news } }),
        };
        answer.to_string()
    }

    fn tool_call(&self, root: &Path) -> ToolCall {
        let call = match self.harness {
            Harness::Claude => claude::tool_call(self, root),
            Harness::Codex => codex::tool_call(self, root),
            Harness::OpenCode => opencode::tool_call(self, root),
        };
        let note = self.input("description").map(str::trim).filter(|note| !note.is_empty());
        let (id, note) = (self.id("tool_use_id").unwrap_or_default(), note.map(|note| text::clip(note, MAX_NOTE)));
        ToolCall { id, note, ..call }
    }

    fn after(&self, call: Option<String>, mut read: Option<Read>) -> Event {
        let results = match self.harness {
            Harness::Claude => claude::results(self),
            Harness::Codex => vec![self.response()],
            // Its metadata has output that the model doesn't get.
            Harness::OpenCode => Vec::from_iter((self.tool() != "read").then(|| &self.response()["output"])),
        };
        let batch = self.json["tool_calls"].as_array().into_iter().flatten();
        let inputs = batch.chain([&self.json]).filter_map(|call| call["tool_input"].as_object());
        let asked =
            inputs.flatten().filter(|(field, _)| ["command", "path"].contains(&&***field)).map(|(_, value)| value);
        read.take_if(|read| read.excerpt.text.len() > MAX_TEXT);
        Event::After {
            call,
            read,
            output: joined(results.into_iter().chain([&self.json["error"]])),
            request: joined(asked),
        }
    }

    fn quotes(&self, root: &Path) -> Vec<Excerpt> {
        let quote = |path: &str, text: String| {
            let path = self.path(path, root).filter(|_| text.len() <= MAX_TEXT)?;
            Some(Excerpt { path, text, first: None, is_last: false })
        };
        let (input, file) = (&self.json["tool_input"], self.input("file_path").or(self.input("filePath")));
        let edits = input["edits"].as_array().into_iter().flatten().chain([input]);
        let old = edits.filter_map(|edit| edit["old_string"].as_str().or(edit["oldString"].as_str()));
        let parts = patch::parts(self.input("patchText").or(self.input("command")).unwrap_or_default());
        let patched = parts.iter().flat_map(|part| part.old_texts().map(|text| (part.path, text)));
        let all = old.filter_map(|text| Some((file?, text.to_owned()))).chain(patched);
        all.take(MAX_QUOTES).filter_map(|(path, text)| quote(path, text)).collect()
    }

    fn id(&self, field: &str) -> Option<String> {
        self.text(field).filter(|id| !id.is_empty()).map(|id| text::clip(id, MAX_ID))
    }
}
