//! A hook's JSON, in Claude Code's terms.
//!
//! A field that is missing, or of another type, counts as not given.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::rules::{RepoPath, normalize};
use crate::system::caller::Harness;

pub struct Payload {
    pub(super) harness: Harness,
    pub(super) json: Value,
    /// The harness's working folder, with no symlink in it.
    pub folder: PathBuf,
}

impl Payload {
    pub(super) fn new(harness: Harness, bytes: &[u8], restate: fn(&mut Value)) -> Option<Self> {
        let mut json: Value = match serde_json::from_slice(bytes) {
            Ok(json) => json,
            Err(_) => serde_json::from_str(&mended(bytes)?).ok()?,
        };
        if !json.is_object() {
            return None;
        }
        restate(&mut json);
        let folder = Path::new(json["cwd"].as_str().unwrap_or("."));
        // A shell may have removed the folder that it was in.
        let folder = folder.ancestors().find_map(|folder| folder.canonicalize().ok())?;
        Some(Self { harness, json, folder })
    }

    pub(super) fn text(&self, field: &str) -> Option<&str> {
        self.json[field].as_str()
    }

    pub(super) fn event(&self) -> &str {
        self.text("hook_event_name").unwrap_or_default()
    }

    /// Whether a script makes the call. The field has the script's source, or is empty where the hook isn't given that.
    pub(super) fn is_scripted(&self) -> bool {
        self.json["calling_script"].is_string()
    }

    pub(super) fn patch(&self) -> &str {
        self.input("patchText").or(self.input("command")).unwrap_or_default()
    }

    pub(super) fn tool(&self) -> &str {
        self.text("tool_name").unwrap_or_default()
    }

    pub(super) fn input(&self, field: &str) -> Option<&str> {
        self.json["tool_input"][field].as_str()
    }

    pub(super) fn response(&self) -> &Value {
        &self.json["tool_response"]
    }

    /// The calls of a `PostToolBatch` event. Any other event has none.
    pub(super) fn batch(&self) -> &[Value] {
        self.json["tool_calls"].as_array().map_or(&[], Vec::as_slice)
    }

    pub(super) fn asks_for_a_range(&self) -> bool {
        let input = &self.json["tool_input"];
        !input["limit"].is_null() || input["offset"].as_u64().is_some_and(|first| first > 1)
    }

    pub(super) fn input_path(&self, field: &str, root: &Path) -> Option<RepoPath> {
        self.path(self.input(field)?, root)
    }

    /// The file in the checkout that a tool will reach by this path. It need not exist yet.
    pub(super) fn path(&self, typed: &str, root: &Path) -> Option<RepoPath> {
        let real = resolve_symlinks(&normalize(&self.folder.join(typed)))?;
        let path = RepoPath::new(real.strip_prefix(root).ok()?.as_os_str().as_bytes()).ok()?;
        if path.is_root() { None } else { Some(path) }
    }
}

/// Follows the symlinks in as much of the path as exists.
fn resolve_symlinks(path: &Path) -> Option<PathBuf> {
    for start in path.ancestors() {
        if let Ok(real) = start.canonicalize() {
            return Some(normalize(&real.join(path.strip_prefix(start).ok()?)));
        }
    }
    None
}

/// JavaScript writes half of a surrogate pair where it has cut a text short, and JSON's parsers refuse that. This drops
/// such halves, and a byte order mark.
fn mended(bytes: &[u8]) -> Option<String> {
    // The group matches what stays: an escaped backslash, or a whole pair.
    let escapes = regex::Regex::new(r"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..").ok()?;
    let text = String::from_utf8_lossy(bytes);
    Some(escapes.replace_all(text.trim_start_matches('\u{feff}'), "$1").into_owned())
}
