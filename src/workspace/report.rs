//! The wording of the catch-up report and of the other refusals.

use std::fmt::Write;

use super::refuse::{Attempt, Reason};
use super::{Content, Workspace};
use crate::base::{Result, Revision, SessionId, text};
use crate::gate::{Objection, Region};
use crate::journal::{FileId, Landing};
use crate::weave::{Mode, Patch};

/// What a report may spend on diffs, leaving room under 8,000 characters for the rest.
pub const DIFF_BUDGET: usize = 6000;
const MAX_LANDINGS: usize = 15;
const MAX_REGIONS: usize = 8;
const MAX_LINE: usize = 400;
const MAX_NOTE: usize = 160;
const MAX_PATH: usize = 250;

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

impl Workspace {
    /// "rev 8, 09:14:07, docs-team (sed): fix the port"
    pub fn headline(&self, landing: &Landing) -> String {
        let program = landing
            .program
            .as_ref()
            .map(|program| format!(" ({})", text::clip(&text::line(program), 40)))
            .unwrap_or_default();
        format!(
            "rev {}, {}, {}{program}{}",
            landing.rev,
            landing.time,
            self.name(landing.session),
            reason(landing.note.as_deref().or_else(|| self.session(landing.session)?.intent.as_deref()))
        )
    }

    /// Numbered landings with their diffs, and whether that is all of them. With a budget, the landings
    /// in `first` are the last to be left out.
    pub fn landings_text(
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
            let Some(landing) = self.journal.landing(id, rev)? else { continue };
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

    /// "You last read revision 7. It is now at revision 9."
    pub fn position(&self, id: FileId, session: SessionId) -> String {
        let file = self.loaded(id);
        match file.bookmark(session).seen {
            Some(seen) => format!("You last read revision {seen}. It is now at revision {}.", file.weave.rev()),
            None => format!("You haven't seen these changes. It is now at revision {}.", file.weave.rev()),
        }
    }

    pub(super) fn report(&mut self, id: FileId, reason: &Reason, attempt: &Attempt) -> Result<String> {
        self.file(id)?;
        let (shown, quoted) =
            (text::clip(&attempt.path.to_string(), MAX_PATH), text::clip(&attempt.path.quoted(), MAX_PATH));
        let mut out = match reason {
            Reason::Gate(Objection::Stale(revs)) => {
                self.stale_report(id, attempt.actor.session, revs, &shown, &quoted)?
            }
            Reason::Gate(Objection::Regions(regions)) => {
                self.region_report(regions, &shown, &quoted) + &self.ruling_note(id, attempt.actor.session, regions)?
            }
            Reason::Busy(writer) => {
                format!(
                    "ortak: refused: {} is rewriting {shown} right now. Nothing was written.\nWait a moment, read it again (cat {quoted}), then redo your change.\n",
                    self.name(*writer)
                )
            }
            Reason::Replaced(writer) => format!(
                "ortak: refused: {} replaced or deleted {shown} while you had it open. This write was not made.\nOpen it again, then redo your change.\n",
                self.name(*writer)
            ),
        };
        if attempt.is_partial {
            out.push_str("If more of the file was still to come, write a temporary file and mv it into place.\n");
        }
        if attempt.actor.session == SessionId::HUMAN {
            if attempt.actor.is(|caller| caller.is_shell) {
                out.push_str("This shell has no session, so it counts as human. Exporting ORTAK_SESSION doesn't reach its own `>`: join with eval \"$(ortak env NAME)\".\n");
            }
            out.push_str("A person can go past the gate with: ortak force -- COMMAND\n");
        }
        Ok(out)
    }

    fn stale_report(
        &self,
        id: FileId,
        session: SessionId,
        undone: &[Revision],
        shown: &str,
        quoted: &str,
    ) -> Result<String> {
        let file = self.loaded(id);
        let mut revs: Vec<_> = self.sight(file, session).unseen(&file.weave).chain(undone.iter().copied()).collect();
        revs.sort_unstable();
        revs.dedup();
        let (landings, is_whole) = self.landings_text(id, &revs, undone, Some(DIFF_BUDGET - shown.len()))?;
        let (what, next_step) = match () {
            () if !file.exists() => (
                "was deleted",
                "If it should exist all the same, create it again: you are refused only once.".to_owned(),
            ),
            () if file.path().to_string() != shown && shown.len() < MAX_PATH => (
                "was moved",
                format!(
                    "It is now {}. Make your change there, or create this file again: you are refused only once.",
                    text::clip(&file.path().to_string(), MAX_PATH)
                ),
            ),
            () => ("changed", format!("Read it again (cat {quoted}), then redo your change on top.")),
        };
        let since = if file.bookmark(session).has_read { " since you read it" } else { ", and you haven't seen how" };
        let rest = if is_whole {
            String::new()
        } else {
            format!("This is cut short. For all of it: ortak catchup {quoted}\n")
        };
        Ok(format!(
            "ortak: refused: {shown} {what}{since}. Nothing was written.\n{}\n\n{landings}\n{rest}{next_step}\n",
            self.position(id, session)
        ))
    }

    fn region_report(&self, regions: &[Region], shown: &str, quoted: &str) -> String {
        let mut out =
            format!("ortak: refused: another agent is working on these lines of {shown}. Nothing was written.\n\n");
        for region in regions.iter().take(MAX_REGIONS) {
            let intent = reason(self.session(region.owner).and_then(|session| session.intent.as_deref()));
            let _ = writeln!(
                out,
                "{}: {}, edited {} ago{intent}",
                region.place(),
                self.name(region.owner),
                text::duration(region.edited.age())
            );
        }
        if regions.len() > MAX_REGIONS {
            let _ = writeln!(out, "({} more; see ortak status)", regions.len() - MAX_REGIONS);
        }
        let owner = regions.first().map_or("OWNER", |region| self.name(region.owner));
        let margin = text::count(regions.iter().map(|region| region.margin).max().unwrap_or_default(), "line");
        let _ = write!(
            out,
            "\nWays forward:\n\
             - Leave those lines, and {margin} on each side, as they are. Edits elsewhere go through; ortak blame {quoted} shows the owners.\n\
             - Ask for them: ortak tell {owner} 'TEXT'. Their owner frees them with ortak release.\n\
             - Wait: ortak inbox --wait 120 returns when they come free, at the latest {} after the last edit there.\n",
            text::duration(self.config.presence())
        );
        out
    }
}
