//! Turns a hook's JSON into what `work/team/hooks/` takes, and its answer into what the harness takes.

use std::path::Path;

use serde_json::{Value, json};

use super::adapter::Hooks;
use super::{Payload, adapters, claude, patch, transcript};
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

/// Joins the texts among these values, each on lines of its own. One that would take the total past the limit is left out.
fn joined(values: &[&Value]) -> String {
    let mut room = MAX_TEXT;
    let mut texts = Vec::new();
    for text in values.iter().filter_map(|value| value.as_str()) {
        if !text.is_empty() && text.len() <= room {
            room -= text.len();
            texts.push(text);
        }
    }
    texts.join("\n")
}

impl Payload {
    pub fn parse(harness: Harness, bytes: &[u8]) -> Option<Self> {
        Self::new(harness, bytes, adapters::of(harness).restate)
    }

    /// Returns `None` for an event that ortak has no use for.
    pub fn hook(&self, root: &Path) -> Option<Hook> {
        let adapter = adapters::of(self.harness);
        let mut unknown_shape = None;
        let mut transcript = transcript::Transcript::default();
        // These are the first events after the model has got a result.
        if matches!(self.event(), "PreToolUse" | "Stop" | "SubagentStop" | "Interrupt")
            && let Some(read_transcript) = adapter.transcript
        {
            match read_transcript(self) {
                Some(found) => transcript = found,
                None => unknown_shape = Some("its transcript".to_owned()),
            }
        }
        let event = match self.event() {
            "SessionStart" | "SubagentStart" => Event::Start,
            "UserPromptSubmit" => Event::Prompt(self.text("prompt")?.to_owned()),
            "PreToolUse" => {
                let outcomes = (adapter.outcomes)(self, root);
                Event::Before {
                    call: self.tool_call(root),
                    quotes: self.quotes(root, &transcript.script),
                    outcomes,
                    is_heard: adapter.hears_before && self.is_heard(),
                    is_scripted: self.is_scripted(),
                }
            }
            "PermissionRequest" if self.harness == Harness::Codex => Event::Retry,
            "PostToolUse" | "PostToolUseFailure" if self.is_scripted() => self.after_unshown(),
            "PostToolUse" if !(adapter.knows_response)(self) => {
                unknown_shape = Some(format!("a result of its tool {}", text::clip(self.tool(), MAX_ID)));
                self.after_unshown()
            }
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
        let subagent = self.id("agent_id");
        let teammate = if self.harness == Harness::Claude { claude::teammate(self) } else { None };
        Some(Hook {
            harness: self.harness,
            conversation,
            subagent,
            teammate,
            event,
            recorded: transcript.results,
            unknown_shape,
        })
    }

    /// Whether the event comes ahead of the model's writes, and its answer reaches the model.
    pub fn is_worth_a_warning(&self) -> bool {
        let adapter = adapters::of(self.harness);
        match self.event() {
            "SessionStart" | "SubagentStart" | "UserPromptSubmit" => true,
            "PreToolUse" => {
                let is_edit = adapter.tools.writes.contains(&self.tool()) || !patch::parts(self.patch()).is_empty();
                is_edit && adapter.hears_before
            }
            _ => false,
        }
    }

    /// Makes an answer that also shows the person a text. A plugin takes that one from stderr.
    pub fn warning(&self, for_model: String, for_person: &str) -> String {
        let answer = self.answer(Answer { news: for_model, ..Answer::default() });
        if let Hooks::Commands(_) = adapters::of(self.harness).hooks
            && let Ok(Value::Object(mut fields)) = serde_json::from_str(&answer)
        {
            fields.insert("systemMessage".to_owned(), json!(for_person));
            return Value::from(fields).to_string();
        }
        answer
    }

    /// A plugin has an event for the end of the script itself, and the news waits for that.
    fn is_heard(&self) -> bool {
        !self.is_scripted() || matches!(adapters::of(self.harness).hooks, Hooks::Commands(_))
    }

    fn has_failed(&self) -> Option<bool> {
        if self.event() == "PostToolUseFailure" { Some(true) } else { self.json["has_failed"].as_bool() }
    }

    /// Makes the event for the end of a call of whose result the model isn't known to get anything.
    fn after_unshown(&self) -> Event {
        Event::After {
            call: Some(self.call_id()),
            read: None,
            output: String::new(),
            may_be_cut: false,
            request: String::new(),
            is_heard: self.is_heard(),
            has_failed: self.has_failed(),
        }
    }

    pub fn answer(&self, answer: Answer) -> String {
        (adapters::of(self.harness).answer)(self, answer)
    }

    fn tool_call(&self, root: &Path) -> ToolCall {
        let note = self.input("description").map(str::trim).filter(|note| !note.is_empty());
        let call = adapters::of(self.harness).tools.call(self, root);
        ToolCall { id: self.call_id(), note: note.map(|note| text::clip(note, MAX_NOTE)), ..call }
    }

    /// Where a harness gives a call no id, the call is known by what it asks.
    fn call_id(&self) -> String {
        match self.id("tool_use_id") {
            Some(id) => id,
            None => token(format!("{} {}", self.tool(), self.json["tool_input"]).as_bytes()),
        }
    }

    /// Makes the event for the end of a tool call, or of a batch of them.
    fn after(&self, call: Option<String>, read: Option<Read>) -> Event {
        let adapter = adapters::of(self.harness);
        let mut results = if adapter.tools.reads.contains(&self.tool()) { Vec::new() } else { (adapter.results)(self) };
        results.push(&self.json["error"]);
        let read = read.filter(|read| read.excerpt.text.len() <= MAX_TEXT);
        Event::After {
            call,
            read,
            output: joined(&results),
            may_be_cut: self.json["may_be_cut"] == true,
            request: joined(&self.commands_and_paths()),
            is_heard: true,
            has_failed: self.has_failed(),
        }
    }

    /// What the event's calls asked for.
    fn commands_and_paths(&self) -> Vec<&Value> {
        let mut asked = Vec::new();
        for call in self.batch().iter().chain([&self.json]) {
            let Some(input) = call["tool_input"].as_object() else { continue };
            for (field, value) in input {
                if matches!(field.as_str(), "command" | "path" | "code") {
                    asked.push(value);
                }
            }
        }
        asked
    }

    /// The passages that an edit is to replace. A model that can quote one has seen it.
    fn quotes(&self, root: &Path, recorded_script: &str) -> Vec<Excerpt> {
        let script = self.text("calling_script").filter(|script| !script.is_empty()).unwrap_or(recorded_script);
        let mut quotes = Vec::new();
        for (typed_path, text) in self.old_texts().into_iter().take(MAX_QUOTES) {
            if self.is_scripted() && !transcript::is_spelled_out(&text, script) {
                continue;
            }
            if text.len() <= MAX_TEXT
                && let Some(path) = self.path(typed_path, root)
            {
                quotes.push(Excerpt { path, text, first: None, is_last: false });
            }
        }
        quotes
    }

    /// Lists each text that an edit or a patch expects, after the path of its file as the model typed it.
    fn old_texts(&self) -> Vec<(&str, String)> {
        let mut texts = Vec::new();
        if let Some(file) = adapters::of(self.harness).tools.paths.iter().find_map(|field| self.input(field)) {
            // The input is one edit, or has a list of them.
            let input = &self.json["tool_input"];
            for edit in input["edits"].as_array().into_iter().flatten().chain([input]) {
                if let Some(text) = OLD_TEXT.iter().find_map(|field| edit[field].as_str()) {
                    texts.push((file, text.to_owned()));
                }
            }
        }
        for part in patch::parts(self.patch()) {
            for text in part.old_texts() {
                texts.push((part.path, text));
            }
        }
        texts
    }

    fn id(&self, field: &str) -> Option<String> {
        self.text(field).filter(|id| !id.is_empty()).map(|id| text::clip(id, MAX_ID))
    }
}
