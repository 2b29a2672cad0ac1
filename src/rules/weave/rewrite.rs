//! A patch as two whole texts, for the questions that take the file's language.

use super::{Patch, Weave};
use crate::rules::syntax::{Language, Layout, Replacement};

/// A file's text before and after a patch, and the lines of each that its hunks cover.
pub(super) struct Rewrite {
    pub language: Language,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
    pub replacements: Vec<Replacement>,
}

impl Rewrite {
    /// Gives the layout of the lines that go, and that of the lines that come.
    pub fn layouts(&self) -> (Layout<'_>, Layout<'_>) {
        let old: Vec<_> = self.replacements.iter().map(|replacement| replacement.old.clone()).collect();
        let new: Vec<_> = self.replacements.iter().map(|replacement| replacement.new.clone()).collect();
        (Layout::of(self.language, &self.old, &old), Layout::of(self.language, &self.new, &new))
    }
}

impl Weave {
    pub(super) fn rewrite_by(&self, patch: &Patch) -> Rewrite {
        let mut old = Vec::with_capacity(self.live_bytes);
        for &id in &self.live {
            old.extend_from_slice(self.text(id));
        }
        let mut new = Vec::with_capacity(self.live_bytes);
        let mut replacements = Vec::new();
        let mut next = 0;
        for (hunk, new_at) in patch.placed_hunks() {
            new.extend(self.live[next..hunk.at].iter().flat_map(|&id| self.text(id)));
            new.extend(hunk.added.iter().flat_map(|line| &line.text));
            next = hunk.at + hunk.removed.len();
            replacements.push(Replacement { old: hunk.at..next, new: new_at..new_at + hunk.added.len() });
        }
        new.extend(self.live[next..].iter().flat_map(|&id| self.text(id)));
        Rewrite { language: Language::of(patch.before.path.name(), &old), old, new, replacements }
    }
}
