//! An agent can't change the settings that decide whose hooks run and where the work tree is.

use super::files::Replacement;
use super::{Guard, title};
use crate::engine::report::git as report;
use crate::rules::Result;
use crate::system::caller::Identity;
use crate::system::git::Settings;

/// An included file could hold any of the others.
pub(super) fn is_shared(key: &str) -> bool {
    matches!(key, "core.hookspath" | "core.bare" | "core.worktree" | "include.path")
        || key.starts_with("hook.")
        || key.starts_with("includeif.")
}

fn shared(settings: &Settings) -> Vec<&(String, Vec<u8>)> {
    let says_nothing = |key: &str, value: &[u8]| key == "core.bare" && value == b"false";
    settings.0.iter().filter(|(key, value)| is_shared(key) && !says_nothing(key, value)).collect()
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
