//! ortak's entries in a JSON file of hooks, in the form that Claude Code has and others have taken over.
//!
//! The file's `hooks` object has a list of **groups** for each event. A group's own `hooks` is a list of **handlers**,
//! each of which has a command.

use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Map, Value, json};

use super::adapter::Events;
use crate::rules::{Error, Result};
use crate::system::caller::Harness;

const BOM: &str = "\u{feff}";

/// Whatever happens to ortak, even its removal, the harness sees a hook that succeeded.
const NEVER_FAIL: &str = "2>/dev/null || true";

/// A waker's command ends with this. The harness starts a turn on status 2, and takes the prompt from stderr.
const WAKE_ON_SUCCESS: &str = "--wait >&2 2>/dev/null && exit 2 || true";

/// The harness ends a waker after this many seconds, which is a week.
const WAKER_TIMEOUT: u32 = 7 * 24 * 60 * 60;

pub struct Settings {
    root: Map<String, Value>,
    /// The text that it was read from, whose layout is kept.
    original: String,
}

/// Where a handler is among those of its event.
#[derive(Clone, Copy)]
pub struct Position {
    pub group: usize,
    pub index: usize,
}

/// A handler that runs ortak.
pub struct OurHandler<'a> {
    pub position: Position,
    pub handler: &'a Value,
    /// The path or the name of the ortak that it runs.
    pub program: String,
}

/// Makes a hook's command line. `program` must be one word for a shell.
pub fn command(program: &str, harness: Harness) -> String {
    format!("{program} hook {} {NEVER_FAIL}", harness.name())
}

pub fn handler(command: &str, timeout: u32) -> Value {
    json!({ "type": "command", "command": command, "timeout": timeout })
}

/// The handler that waits beside an idle agent. `command` is that of the other handlers.
fn waker(command: &str) -> Value {
    let mut waker = handler(&format!("{}{WAKE_ON_SUCCESS}", command.trim_end_matches(NEVER_FAIL)), WAKER_TIMEOUT);
    // A version that doesn't know `asyncRewake` would otherwise wait for the waker to exit.
    waker["async"] = true.into();
    waker["asyncRewake"] = true.into();
    waker["rewakeSummary"] = "ortak has news".into();
    waker["rewakeMessage"] = "From a hook:".into();
    waker
}

/// The text of a file that has these hooks and nothing else.
pub fn only_hooks(events: Events, command: &str) -> Result<String> {
    let mut settings = Settings::parse(b"")?;
    settings.add_hooks(events, command)?;
    settings.to_text()
}

fn is_ours(handler: &Value) -> bool {
    program_of(handler, NEVER_FAIL).is_some() || program_of(handler, WAKE_ON_SUCCESS).is_some()
}

/// The ortak that a handler runs, if it is one of ours and its command has this ending.
fn program_of(handler: &Value, ending: &str) -> Option<String> {
    let command = handler["command"].as_str()?.strip_suffix(ending)?;
    match shlex::split(command)?.as_slice() {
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

    /// Finds ortak's first handler for an event.
    pub fn ours(&self, event: &str) -> Option<OurHandler<'_>> {
        self.find(event, NEVER_FAIL)
    }

    pub fn has_waker(&self, event: &str) -> bool {
        self.find(event, WAKE_ON_SUCCESS).is_some()
    }

    fn find(&self, event: &str, ending: &str) -> Option<OurHandler<'_>> {
        let groups = self.root.get("hooks")?[event].as_array()?;
        for (group, entry) in groups.iter().enumerate() {
            let Some(handlers) = entry["hooks"].as_array() else { continue };
            for (index, handler) in handlers.iter().enumerate() {
                if let Some(program) = program_of(handler, ending) {
                    return Some(OurHandler { position: Position { group, index }, handler, program });
                }
            }
        }
        None
    }

    /// Says whether anything changed. No handler moves, since Codex trusts each by its place.
    pub fn add_hooks(&mut self, events: Events, command: &str) -> Result<bool> {
        let before = self.root.clone();
        for &(event, timeout) in events {
            self.put(event, NEVER_FAIL, handler(command, timeout))?;
        }
        Ok(self.root != before)
    }

    /// As [`Self::add_hooks`], for the handlers that wake an idle agent.
    pub fn add_wakers(&mut self, events: &[&str], command: &str) -> Result<bool> {
        let before = self.root.clone();
        for event in events {
            self.put(event, WAKE_ON_SUCCESS, waker(command))?;
        }
        Ok(self.root != before)
    }

    /// Puts a handler in the place of ortak's earlier one with that ending, or else last.
    fn put(&mut self, event: &str, ending: &str, handler: Value) -> Result<()> {
        let known = self.find(event, ending).map(|ours| ours.position);
        let groups = list_in(self.table("hooks")?, event)?;
        match known {
            Some(position) => groups[position.group]["hooks"][position.index] = handler,
            None => groups.push(json!({ "hooks": [handler] })),
        }
        Ok(())
    }

    /// Says whether there were any. A group, an event or the whole table goes too if they were all that it held.
    pub fn remove_hooks(&mut self) -> bool {
        let Some(events) = self.root.get_mut("hooks").and_then(Value::as_object_mut) else { return false };
        let mut found = false;
        events.retain(|_, groups| {
            let removal = remove_from_event(groups);
            if removal != Removal::Nothing {
                found = true;
            }
            removal != Removal::Everything
        });
        if found && events.is_empty() {
            self.root.shift_remove("hooks");
        }
        found
    }

    pub fn to_line(&self) -> String {
        Value::from(self.root.clone()).to_string()
    }

    /// The indentation of the first line in the original text that has any.
    fn indent(&self) -> &str {
        for line in self.original.lines().skip(1) {
            let width = line.len() - line.trim_start_matches([' ', '\t']).len();
            if width > 0 {
                return &line[..width];
            }
        }
        "  "
    }

    /// The file's new text, with the indentation, line endings and byte order mark that it had.
    pub fn to_text(&self) -> Result<String> {
        let mut bytes = Vec::new();
        let formatter = PrettyFormatter::with_indent(self.indent().as_bytes());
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

/// How much of a list was ortak's, and has been removed.
#[derive(PartialEq)]
enum Removal {
    Nothing,
    Part,
    Everything,
}

fn remove_from_event(groups: &mut Value) -> Removal {
    let Some(groups) = groups.as_array_mut() else { return Removal::Nothing };
    let mut found = false;
    groups.retain_mut(|group| {
        let removal = remove_from_group(group);
        if removal != Removal::Nothing {
            found = true;
        }
        removal != Removal::Everything
    });
    Removal::of(found, groups)
}

fn remove_from_group(group: &mut Value) -> Removal {
    let Some(handlers) = group.get_mut("hooks").and_then(Value::as_array_mut) else { return Removal::Nothing };
    let before = handlers.len();
    handlers.retain(|handler| !is_ours(handler));
    Removal::of(handlers.len() < before, handlers)
}

impl Removal {
    fn of(found: bool, left: &[Value]) -> Self {
        if !found {
            Self::Nothing
        } else if left.is_empty() {
            Self::Everything
        } else {
            Self::Part
        }
    }
}
