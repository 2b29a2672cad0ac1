//! ortak's entries in a JSON file of hooks, in the form that Claude Code has and others have taken over.

use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Map, Value, json};

use super::adapter::Events;
use crate::rules::{Error, Result};
use crate::system::caller::Harness;

const BOM: &str = "\u{feff}";

/// Whatever happens to ortak, even its removal, the harness sees a hook that succeeded.
const NEVER_FAIL: &str = "2>/dev/null || true";

pub struct Settings {
    root: Map<String, Value>,
    /// The text that it was read from, whose layout is kept.
    original: String,
}

/// `program` is one word for a shell.
pub fn command(program: &str, harness: Harness) -> String {
    format!("{program} hook {} {NEVER_FAIL}", harness.name())
}

pub fn handler(command: &str, timeout: u32) -> Value {
    json!({ "type": "command", "command": command, "timeout": timeout })
}

/// The text of a file that has these hooks and nothing else.
pub fn only_hooks(events: Events, command: &str) -> Result<String> {
    let mut settings = Settings::parse(b"")?;
    settings.add_hooks(events, command).and_then(|_| settings.to_text())
}

/// The ortak that a handler runs, if it is one of ours.
pub fn program_of(handler: &Value) -> Option<String> {
    match &shlex::split(handler["command"].as_str()?.strip_suffix(NEVER_FAIL)?)?[..] {
        [program, hook, harness] if hook == "hook" && harness.parse::<Harness>().is_ok() => Some(program.clone()),
        _ => None,
    }
}

impl Settings {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let original = String::from_utf8(bytes.to_vec()).map_err(|_| Error::new("it isn't UTF-8"))?;
        let root = match original.trim_start_matches(BOM).trim() {
            "" => Map::new(),
            text => {
                serde_json::from_str(text).map_err(|error| Error::new(format!("it isn't a JSON object: {error}")))?
            }
        };
        Ok(Self { root, original })
    }

    pub fn is_empty(&self) -> bool {
        self.root.is_empty()
    }

    /// The table under this key, which is added if need be.
    pub fn table(&mut self, key: &str) -> Result<&mut Map<String, Value>> {
        let table = self.root.entry(key).or_insert_with(|| json!({}));
        table.as_object_mut().ok_or_else(|| Error::new(format!("its \"{key}\" isn't an object")))
    }

    pub fn list(&mut self, key: &str) -> Result<&mut Vec<Value>> {
        list_in(&mut self.root, key)
    }

    /// Our handler for an event, with the numbers of its group and of its place in that.
    pub fn ours(&self, event: &str) -> Option<(usize, usize, &Value)> {
        let groups = self.root.get("hooks")?[event].as_array()?;
        groups.iter().enumerate().find_map(|(group, entry)| {
            let (place, handler) =
                entry["hooks"].as_array()?.iter().enumerate().find(|(_, handler)| program_of(handler).is_some())?;
            Some((group, place, handler))
        })
    }

    /// Says whether anything changed. No handler moves, since Codex trusts each by its place.
    pub fn add_hooks(&mut self, events: Events, command: &str) -> Result<bool> {
        let before = self.root.clone();
        for &(event, timeout) in events {
            let handler = handler(command, timeout);
            let known = self.ours(event).map(|(group, place, _)| (group, place));
            let groups = list_in(self.table("hooks")?, event)?;
            match known {
                Some((group, place)) => groups[group]["hooks"][place] = handler,
                None => groups.push(json!({ "hooks": [handler] })),
            }
        }
        Ok(self.root != before)
    }

    /// Says whether there were any. A list or table goes too if they were all that it held.
    pub fn remove_hooks(&mut self) -> bool {
        let mut found = false;
        let Some(events) = self.root.get_mut("hooks").and_then(Value::as_object_mut) else { return false };
        events.retain(|_, groups| {
            keep_in(Some(groups), |group| {
                keep_in(group.get_mut("hooks"), |handler| {
                    let is_ours = program_of(handler).is_some();
                    found |= is_ours;
                    !is_ours
                })
            })
        });
        if found && events.is_empty() {
            self.root.shift_remove("hooks");
        }
        found
    }

    pub fn to_line(&self) -> String {
        Value::from(self.root.clone()).to_string()
    }

    /// With the indentation, line endings and byte order mark that it had.
    pub fn to_text(&self) -> Result<String> {
        let indent_of = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
        let indent =
            self.original.lines().skip(1).find(|line| indent_of(line) > 0).map(|line| &line[..indent_of(line)]);
        let mut bytes = Vec::new();
        let formatter = PrettyFormatter::with_indent(indent.unwrap_or("  ").as_bytes());
        let mut serializer = serde_json::Serializer::with_formatter(&mut bytes, formatter);
        self.root.serialize(&mut serializer).map_err(std::io::Error::from)?;
        let bom = if self.original.starts_with(BOM) { BOM } else { "" };
        let text = format!("{bom}{}\n", String::from_utf8_lossy(&bytes));
        Ok(if self.original.contains("\r\n") { text.replace('\n', "\r\n") } else { text })
    }
}

fn list_in<'a>(table: &'a mut Map<String, Value>, key: &str) -> Result<&'a mut Vec<Value>> {
    let list = table.entry(key).or_insert_with(|| json!([]));
    list.as_array_mut().ok_or_else(|| Error::new(format!("its \"{key}\" isn't a list")))
}

/// Filters a list, and says whether it should stay itself, which it does unless this emptied it.
fn keep_in(list: Option<&mut Value>, keep: impl FnMut(&mut Value) -> bool) -> bool {
    let Some(list) = list.and_then(Value::as_array_mut).filter(|list| !list.is_empty()) else { return true };
    list.retain_mut(keep);
    !list.is_empty()
}
