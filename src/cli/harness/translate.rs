//! Turns a hook's JSON into what `team/hooks/` takes, and its answer into what the harness takes.

use std::path::Path;

use serde_json::Value;

use super::{Payload, adapters, patch};
use crate::engine::ledger::Excerpt;
use crate::rules::text;
use crate::system::caller::{Harness, ToolCall};
use crate::system::content::token;
use crate::work::team::hooks::{Answer, Event, Hook, Read};

const MAX_NOTE: usize = 500;
/// No harness gives a model this much at once, so of a longer text nothing is known.
const MAX_TEXT: usize = 1 << 20;

/// What edit tools call the text that they replace.
const OLD_TEXT: [&str; 4] = ["old_string", "oldString", "old_str", "oldText"];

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
    pub fn parse(harness: Harness, bytes: &[u8]) -> Option<Self> {
        Self::new(harness, bytes, adapters::of(harness).restate)
    }

    /// `None` for an event that ortak has no use for.
    pub fn hook(&self, root: &Path) -> Option<Hook> {
        let adapter = adapters::of(self.harness);
        let event = match self.event() {
            "SessionStart" | "SubagentStart" => Event::Start,
            "UserPromptSubmit" => Event::Prompt(self.text("prompt")?.to_owned()),
            "PreToolUse" => {
                let outcomes = (adapter.outcomes)(self, root);
                Event::Before {
                    call: self.tool_call(root),
                    quotes: self.quotes(root),
                    outcomes,
                    is_heard: adapter.hears_before,
                }
            }
            "PermissionRequest" if self.harness == Harness::Codex => Event::Retry,
            "PostToolUse" => {
                let call = self.tool_call(root);
                let read = call.reads.and_then(|path| (adapter.read)(self, root, path));
                self.after(Some(call.id), read)
            }
            "PostToolUseFailure" => self.after(Some(self.call_id()), None),
            "PostToolBatch" => self.after(None, None),
            "Stop" | "SubagentStop" => Event::Stop { can_go_on: self.json["stop_hook_active"] != true },
            "StopFailure" | "Interrupt" => Event::Stop { can_go_on: false },
            "SessionEnd" => Event::End { goes_on: matches!(self.text("reason"), Some("clear" | "resume")) },
            _ => return None,
        };
        let conversation = self.id("session_id").unwrap_or_default();
        Some(Hook { harness: self.harness, conversation, subagent: self.id("agent_id"), event })
    }

    pub fn answer(&self, answer: Answer) -> String {
        (adapters::of(self.harness).answer)(self, answer)
    }

    fn tool_call(&self, root: &Path) -> ToolCall {
        let note = self.input("description").map(str::trim).filter(|note| !note.is_empty());
        let call = adapters::of(self.harness).tools.call(self, root);
        ToolCall { id: self.call_id(), note: note.map(|note| text::clip(note, MAX_NOTE)), ..call }
    }

    /// Where a harness gives none, a call is known by what it asks.
    fn call_id(&self) -> String {
        let asked = || token(format!("{} {}", self.tool(), self.json["tool_input"]).as_bytes());
        self.id("tool_use_id").unwrap_or_else(asked)
    }

    fn after(&self, call: Option<String>, mut read: Option<Read>) -> Event {
        let adapter = adapters::of(self.harness);
        let results = if adapter.tools.reads.contains(&self.tool()) { Vec::new() } else { (adapter.results)(self) };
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
        let (input, file) =
            (&self.json["tool_input"], adapters::of(self.harness).tools.paths.iter().find_map(|it| self.input(it)));
        let edits = input["edits"].as_array().into_iter().flatten().chain([input]);
        let old = edits.filter_map(|edit| OLD_TEXT.iter().find_map(|field| edit[field].as_str()));
        let parts = patch::parts(self.patch());
        let patched = parts.iter().flat_map(|part| part.old_texts().map(|text| (part.path, text)));
        let all = old.filter_map(|text| Some((file?, text.to_owned()))).chain(patched);
        all.take(MAX_QUOTES).filter_map(|(path, text)| quote(path, text)).collect()
    }

    fn id(&self, field: &str) -> Option<String> {
        self.text(field).filter(|id| !id.is_empty()).map(|id| text::clip(id, MAX_ID))
    }
}
