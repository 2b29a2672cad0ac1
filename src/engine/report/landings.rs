//! Landings as a reader is shown them: who, why, and the lines.

use std::fmt::Write;

use crate::engine::roster::Roster;
use crate::rules::weave::{Mode, Patch};
use crate::rules::{Result, Revision, text};
use crate::store::journal::{FileId, Landing, SharedJournal};
use crate::system::content::Content;

/// What a report may spend on diffs, leaving room under 8,000 characters for the rest.
pub(super) const DIFF_BUDGET: usize = 6000;
const MAX_LANDINGS: usize = 15;
const MAX_LINE: usize = 400;
const MAX_NOTE: usize = 160;

/// Where a report finds its landings and names.
#[derive(Clone, Copy)]
pub struct History<'a> {
    pub journal: &'a SharedJournal,
    pub roster: &'a Roster,
}

/// Some landings, as they are shown.
#[derive(Default)]
pub struct Shown {
    pub text: String,
    /// Nothing was left out or clipped.
    pub is_whole: bool,
}

/// A patch as a unified diff without context, one string a line, safe to print.
pub fn diff_lines(patch: &Patch) -> impl Iterator<Item = String> + '_ {
    let hunks = patch.placed_hunks().flat_map(|(hunk, new_at)| {
        let header = format!("@@ -{} +{} @@", span(hunk.at, hunk.removed.len()), span(new_at, hunk.added.len()));
        let removed = hunk.removed.iter().map(|removed| diff_line('-', &removed.text));
        let added = hunk.added.iter().map(|added| diff_line('+', &added.text));
        [header].into_iter().chain(removed).chain(added)
    });
    changes_of_shape(patch).into_iter().chain(hunks)
}

/// What the patch does that its hunks don't show.
fn changes_of_shape(patch: &Patch) -> Vec<String> {
    let Patch { before, after, .. } = patch;
    let mut changes = Vec::new();
    if !before.exists {
        changes.push(format!("created {}", after.path));
    }
    if !after.exists {
        changes.push(format!("deleted {}", before.path));
    }
    if !before.exists || !after.exists {
        return changes;
    }
    if before.path != after.path {
        changes.push(format!("moved {} to {}", before.path, after.path));
    }
    if before.mode != after.mode {
        let kind = match after.mode {
            Mode::Regular => "a plain file",
            Mode::Executable => "executable",
            Mode::Symlink => "a symlink",
        };
        changes.push(format!("made {} {kind}", after.path));
    }
    if patch.hunks.is_empty() && before.unterminated != after.unterminated {
        changes.push("changed the newline at the end".to_owned());
    }
    changes
}

/// One side of a hunk's header. `at` counts from zero.
fn span(at: usize, length: usize) -> String {
    match length {
        0 => format!("{at},0"),
        1 => format!("{}", at + 1),
        _ => format!("{},{length}", at + 1),
    }
}

/// A line with no newline stands for all the content of a file that isn't text.
fn diff_line(sign: char, line: &[u8]) -> String {
    if line.ends_with(b"\n") {
        format!("{sign}{}", text::content_line(line))
    } else if Content::is_large(line) {
        format!("{sign}(a file too large to keep)")
    } else {
        format!("{sign}(binary content {})", text::clip(&text::line(line), 8))
    }
}

/// Gives ": the reason", in one short line, or nothing.
pub fn reason(note: Option<&str>) -> String {
    note.map(|note| format!(": {}", text::clip(&text::line(note), MAX_NOTE))).unwrap_or_default()
}

/// For example: "You last read revision 7. It is now at revision 9."
pub fn position(seen: Option<Revision>, now: Revision) -> String {
    match seen {
        Some(seen) => format!("You last read revision {seen}. It is now at revision {now}."),
        None => format!("You haven't seen these changes. It is now at revision {now}."),
    }
}

impl History<'_> {
    /// For example: "rev 8, 09:14:07, docs-team (sed): fix the port"
    fn headline(&self, landing: &Landing) -> String {
        let program = match &landing.program {
            Some(program) => format!(" ({})", text::clip(&text::line(program), 40)),
            None => String::new(),
        };
        let note = landing.note.clone().or_else(|| self.roster.intent(landing.session));
        let author = self.roster.name(landing.session);
        format!("rev {}, {}, {author}{program}{}", landing.rev, landing.time, reason(note.as_deref()))
    }

    /// Numbers the landings and shows their diffs. With a budget of characters, the oldest are left out first, and
    /// those in `first`, which is sorted, last.
    pub fn show(&self, id: FileId, revs: &[Revision], first: &[Revision], budget: Option<usize>) -> Result<Shown> {
        let mut shown = revs.to_vec();
        if budget.is_some() {
            shown.sort_by_key(|rev| (first.binary_search(rev).is_err(), std::cmp::Reverse(*rev)));
            shown.truncate(MAX_LANDINGS);
            shown.sort_unstable();
        }
        let mut out = String::new();
        let mut is_whole = shown.len() == revs.len();
        if !is_whole {
            let _ = writeln!(out, "({} not shown)", text::count(revs.len() - shown.len(), "other change"));
        }
        for (index, &rev) in shown.iter().enumerate() {
            let Some(landing) = self.journal.read()?.landing(id, rev)? else { continue };
            // Each landing gets an equal share of what is left.
            let limit = match budget {
                Some(budget) => out.len() + budget.saturating_sub(out.len()) / (shown.len() - index),
                None => usize::MAX,
            };
            let _ = writeln!(out, "[{}] {}", index + 1, self.headline(&landing));
            for line in diff_lines(&landing.patch) {
                let clipped = text::clip(&line, if budget.is_some() { MAX_LINE } else { usize::MAX });
                is_whole &= clipped.len() == line.len();
                if out.len() + clipped.len() > limit {
                    out.push_str("...\n");
                    is_whole = false;
                    break;
                }
                let _ = writeln!(out, "{clipped}");
            }
        }
        Ok(Shown { text: out, is_whole })
    }
}
