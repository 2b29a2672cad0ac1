//! An agent can't change the settings that decide whose hooks run and where the work tree is.

use super::files::Replacement;
use super::{Guard, title};
use crate::engine::report::git as report;
use crate::rules::Result;
use crate::system::caller::Identity;
use crate::system::git::Settings;

/// Whether the setting is one of those. An included file could hold any of the others, so its path is one too.
pub(super) fn is_shared(key: &str) -> bool {
    matches!(key, "core.hookspath" | "core.bare" | "core.worktree" | "include.path")
        || key.starts_with("hook.")
        || key.starts_with("includeif.")
}

/// Such settings with their values, but for the `core.bare = false` that says nothing.
fn shared(settings: &Settings) -> Vec<&(String, Vec<u8>)> {
    let mut found = Vec::new();
    for entry in &settings.0 {
        let (key, value) = entry;
        let says_nothing = key == "core.bare" && value == b"false";
        if is_shared(key) && !says_nothing {
            found.push(entry);
        }
    }
    found
}

impl Guard {
    pub(super) fn check_settings(&self, edit: &Replacement) -> Result<()> {
        let caller = self.callers.identify(edit.tid);
        if !self.is_on() || !matches!(caller.identity, Identity::Agent(_)) {
            return Ok(());
        }
        // Anyone may mend a file that git can't read.
        let Ok(old) = Settings::parse(&self.read(edit.path).unwrap_or_default()) else { return Ok(()) };
        let actor = self.actor(&caller, edit.tid, edit.path)?;
        let Ok(new) = Settings::parse(edit.content.unwrap_or_default()) else {
            return Err(self.refuse_plainly(&actor, report::garbling(&title(&actor), edit.path)));
        };
        let old = shared(&old);
        let new = shared(&new);
        match old.iter().chain(&new).find(|entry| !old.contains(entry) || !new.contains(entry)) {
            Some((key, _)) => Err(self.refuse_plainly(&actor, report::setting(&title(&actor), key))),
            None => Ok(()),
        }
    }
}
