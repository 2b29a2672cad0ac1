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

/// A patch as a unified diff without context, one string a line, safe to print.
pub fn diff_lines(patch: &Patch) -> impl Iterator<Item = String> + '_ {
    let (before, after) = (&patch.before, &patch.after);
    let kind = |mode| match mode {
        Mode::Regular => "a plain file",
        Mode::Executable => "executable",
        Mode::Symlink => "a symlink",
    };
    let both = before.exists && after.exists;
    let reshaping = [
        (!before.exists).then(|| format!("created {}", after.path)),
        (!after.exists).then(|| format!("deleted {}", before.path)),
        (both && before.path != after.path).then(|| format!("moved {} to {}", before.path, after.path)),
        (both && before.mode != after.mode).then(|| format!("made {} {}", after.path, kind(after.mode))),
        (both && patch.hunks.is_empty() && before.unterminated != after.unterminated)
            .then(|| "changed the newline at the end".to_owned()),
    ];
    let span = |at: usize, length: usize| match length {
        0 => format!("{at},0"),
        1 => format!("{}", at + 1),
        _ => format!("{},{length}", at + 1),
    };
    let line = |sign: char, line: &[u8]| match line.ends_with(b"\n") {
        true => format!("{sign}{}", text::content_line(line)),
        false if Content::is_large(line) => format!("{sign}(a file too large to keep)"),
        false => format!("{sign}(binary content {})", text::clip(&text::line(line), 8)),
    };
    reshaping.into_iter().flatten().chain(patch.placed_hunks().flat_map(move |(hunk, new_at)| {
        let header = format!("@@ -{} +{} @@", span(hunk.at, hunk.removed.len()), span(new_at, hunk.added.len()));
        let removed = hunk.removed.iter().map(move |removed| line('-', &removed.text));
        [header].into_iter().chain(removed).chain(hunk.added.iter().map(move |added| line('+', &added.text)))
    }))
}

/// ": the reason", in one short line, or nothing.
pub fn reason(note: Option<&str>) -> String {
    note.map(|note| format!(": {}", text::clip(&text::line(note), MAX_NOTE))).unwrap_or_default()
}

/// "You last read revision 7. It is now at revision 9."
pub fn position(seen: Option<Revision>, now: Revision) -> String {
    match seen {
        Some(seen) => format!("You last read revision {seen}. It is now at revision {now}."),
        None => format!("You haven't seen these changes. It is now at revision {now}."),
    }
}

impl History<'_> {
    /// "rev 8, 09:14:07, docs-team (sed): fix the port"
    fn headline(&self, landing: &Landing) -> String {
        let program = landing
            .program
            .as_ref()
            .map(|program| format!(" ({})", text::clip(&text::line(program), 40)))
            .unwrap_or_default();
        format!(
            "rev {}, {}, {}{program}{}",
            landing.rev,
            landing.time,
            self.roster.name(landing.session),
            reason(landing.note.clone().or_else(|| self.roster.intent(landing.session)).as_deref())
        )
    }

    /// Numbered landings with their diffs, and whether that is all of them. With a budget, the landings
    /// in `first` are the last to be left out.
    pub fn landings(
        &self,
        id: FileId,
        revs: &[Revision],
        first: &[Revision],
        budget: Option<usize>,
    ) -> Result<(String, bool)> {
        let mut shown = revs.to_vec();
        if budget.is_some() {
            shown.sort_by_key(|rev| (first.binary_search(rev).is_err(), std::cmp::Reverse(*rev)));
            shown.truncate(MAX_LANDINGS);
            shown.sort_unstable();
        }
        let (mut out, mut is_whole) = (String::new(), shown.len() == revs.len());
        if !is_whole {
            let _ = writeln!(out, "({} not shown)", text::count(revs.len() - shown.len(), "other change"));
        }
        for (index, &rev) in shown.iter().enumerate() {
            let Some(landing) = self.journal.read()?.landing(id, rev)? else { continue };
            let limit = budget
                .map_or(usize::MAX, |budget| out.len() + budget.saturating_sub(out.len()) / (shown.len() - index));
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
        Ok((out, is_whole))
    }
}
