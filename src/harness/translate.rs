//! Turns a hook's JSON into what `team/hooks/` takes, and its answer into what the harness takes.

use std::path::Path;

use serde_json::{Value, json};

use super::{Payload, claude, codex, opencode};
use crate::base::text;
use crate::caller::{Harness, ToolCall};
use crate::team::hooks::{Answer, Event, Hook};

const MAX_NOTE: usize = 500;
const MAX_ID: usize = 200;

impl Payload {
    /// `None` for an event that ortak has no use for.
    pub fn hook(&self, root: &Path) -> Option<Hook> {
        let event = match self.text("hook_event_name")? {
            "SessionStart" | "SubagentStart" => Event::Start,
            "UserPromptSubmit" => Event::Prompt(self.text("prompt")?.to_owned()),
            "PreToolUse" if self.harness == Harness::Codex => {
                Event::Before(self.tool_call(root), codex::outcomes(self, root))
            }
            "PreToolUse" => Event::Before(self.tool_call(root), Vec::new()),
            "PermissionRequest" if self.harness == Harness::Codex => Event::Retry,
            "PostToolUse" => {
                let call = self.tool_call(root);
                let read = call.reads.and_then(|path| match self.harness {
                    Harness::Claude => claude::read(self, path),
                    Harness::Codex => None,
                    Harness::OpenCode => opencode::read(self, path),
                });
                Event::After { call: Some(call.id), read, output: self.output() }
            }
            "PostToolUseFailure" => Event::After { call: self.id("tool_use_id"), read: None, output: self.output() },
            "PostToolBatch" => Event::After { call: None, read: None, output: self.output() },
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

    /// The parts of the tools' results that hold something of ortak's.
    fn output(&self) -> String {
        let batch = self.json["tool_calls"].as_array().into_iter().flatten().map(|call| &call["tool_response"]);
        // OpenCode's metadata has output that the model doesn't get.
        let response = if self.harness == Harness::OpenCode { &self.response()["output"] } else { self.response() };
        let (mut left, mut output) = (batch.chain([response, &self.json["error"]]).collect::<Vec<_>>(), String::new());
        while let Some(value) = left.pop() {
            match value {
                Value::String(text) if text.contains("ortak: ") => output.extend([text, "\n"]),
                Value::Array(values) => left.extend(values),
                Value::Object(fields) => left.extend(fields.values()),
                _ => {}
            }
        }
        output
    }

    fn id(&self, field: &str) -> Option<String> {
        self.text(field).filter(|id| !id.is_empty()).map(|id| text::clip(id, MAX_ID))
    }
}
