//! What a writer that was refused on one file is told.

use std::fmt::Write;
use std::time::Duration;

use super::landings::{DIFF_BUDGET, History, position, reason};
use crate::engine::roster::Actor;
use crate::rules::gate::{Objection, Region};
use crate::rules::save::Reason;
use crate::rules::sight::Sight;
use crate::rules::weave::Weave;
use crate::rules::{RepoPath, Result, Revision, SessionId, text};
use crate::store::journal::{Bookmark, FileId};
use crate::system::caller::Identity;

const MAX_REGIONS: usize = 8;
/// No harness cuts an output this short.
const UNCUT: usize = 8000;

const MAX_PATH: usize = 250;

/// One writer and the file that it was refused on.
pub struct Situation<'a> {
    pub history: History<'a>,
    pub file: FileId,
    pub weave: &'a Weave,
    pub bookmark: Bookmark,
    pub sight: Sight,
    /// How long a region lasts.
    pub presence: Duration,
    /// `ortak retry` would land the refused content.
    pub can_retry: bool,
    /// The refused call was a delete or a move.
    pub takes_file: bool,
    /// The file is gone, and what would make it anew is judged by its lines.
    pub is_judged_anew: bool,
    /// Only what reaches the model counts as seen.
    pub has_hooks: bool,
}

/// The report for an agent that has to say what it is working on.
pub fn no_intent(path: &RepoPath) -> String {
    format!(
        "ortak: refused: this checkout wants a reason for every change, and you have given none. Nothing was written to {}.\n\
         Say what you are working on, then try again: ortak intent 'TEXT'\n",
        text::clip(&path.to_string(), MAX_PATH)
    )
}

/// The advice that ends any such report. `is_partial` says that the write was judged on the bytes so far.
pub fn advice(actor: &Actor, is_partial: bool) -> String {
    let mut out = String::new();
    if is_partial {
        out.push_str("If more of the file was still to come, write a temporary file beside it and mv it into place.\n");
    }
    if actor.session == SessionId::HUMAN {
        if actor.is(|caller| caller.habits.is_shell) {
            out.push_str("This shell has no session, so it counts as human. Exporting ORTAK_SESSION doesn't reach its own `>`: join with eval \"$(ortak env NAME)\".\n");
        }
        out.push_str("A person can go past the gate with: ortak force -- COMMAND\n");
    } else if actor.is(|caller| matches!(caller.identity, Identity::Unknown)) {
        out.push_str("ortak can't tell whose this is, as in a pane of a tmux server that an agent started. Join a session with eval \"$(ortak env NAME)\", or start a server of your own.\n");
    }
    out
}

impl Situation<'_> {
    /// `path` is the name that the writer used.
    pub fn report(&self, reason: &Reason<Objection>, path: &RepoPath) -> Result<String> {
        let shown = text::clip(&path.to_string(), MAX_PATH);
        let quoted = text::clip(&path.quoted(), MAX_PATH);
        let read = self.way_to_read(&quoted);
        Ok(match reason {
            Reason::Gate(Objection::Stale(revs)) => self.stale(revs, &shown, &quoted)?,
            Reason::Gate(Objection::Regions(regions)) => self.regions(regions, &shown, &quoted),
            Reason::Gate(Objection::Torn(saver)) => format!(
                "ortak: refused: you may have read {shown} while {} was half way through saving it, and this would cut off its end. Nothing was written.\nRead it again (cat {quoted}), then redo your change.\n",
                self.name(*saver)
            ),
            Reason::Busy(saver) => format!(
                "ortak: refused: {} is rewriting {shown} right now. Nothing was written.\nWait a moment, read it again ({read}), then redo your change.\n",
                self.name(*saver)
            ),
            Reason::Replaced(by) => format!(
                "ortak: refused: {} replaced or deleted {shown} while you had it open. This write was not made.\nOpen it again, then redo your change.\n",
                self.name(*by)
            ),
        })
    }

    /// Commands that count as seeing all of the file.
    fn way_to_read(&self, quoted: &str) -> String {
        // With hooks, only what reaches the model counts, and a harness may cut a long file.
        let cat_counts = !self.has_hooks || self.weave.byte_len().is_some_and(|length| (1..=UNCUT).contains(&length));
        if cat_counts {
            format!("ortak catchup {quoted}, or cat {quoted} with no pipe or redirection")
        } else {
            format!("ortak catchup {quoted}")
        }
    }

    fn name(&self, session: SessionId) -> String {
        self.history.roster.name(session)
    }

    /// `shown` is the file's path for reading, and `quoted` the same for a shell.
    fn stale(&self, undone: &[Revision], shown: &str, quoted: &str) -> Result<String> {
        let mut revs: Vec<_> = self.sight.unseen(self.weave).chain(undone.iter().copied()).collect();
        revs.sort_unstable();
        revs.dedup();
        let landings = self.history.show(self.file, &revs, undone, Some(DIFF_BUDGET - shown.len()))?;
        let shape = self.weave.shape();
        let read = self.way_to_read(quoted);
        let what;
        let next_step;
        if self.is_judged_anew {
            what = "was deleted";
            next_step = format!(
                "Your content has lines that were removed before that. To make it all the same, first run: ortak catchup {quoted}"
            );
        } else if !shape.exists {
            what = "was deleted";
            next_step = "If it should exist all the same, create it again: you are refused only once.".to_owned();
        } else if shape.path.to_string() != shown && shown.len() < MAX_PATH {
            what = "was moved";
            next_step = format!(
                "It is now {}. Make your change there, or create this file again: you are refused only once.",
                text::clip(&shape.path.to_string(), MAX_PATH)
            );
        } else if self.can_retry {
            what = "changed";
            next_step = format!(
                "To merge your save on top: ortak retry {quoted}\nOr read it again ({read}), then redo your change."
            );
        } else {
            what = "changed";
            next_step = format!("Read it again ({read}), then redo your change on top.");
        }
        let since = if self.bookmark.has_read { " since you read it" } else { ", and you haven't seen how" };
        let rest = if landings.is_whole {
            String::new()
        } else {
            format!("This is cut short. For all of it: ortak catchup {quoted}\n")
        };
        Ok(format!(
            "ortak: refused: {shown} {what}{since}. Nothing was written.\n{}\n\n{}\n{rest}{next_step}\n",
            position(self.bookmark.seen, self.weave.rev()),
            landings.text
        ))
    }

    fn regions(&self, regions: &[Region], shown: &str, quoted: &str) -> String {
        let mut out =
            format!("ortak: refused: another agent is working on these lines of {shown}. Nothing was written.\n\n");
        for region in regions.iter().take(MAX_REGIONS) {
            let intent = reason(self.history.roster.intent(region.owner).as_deref());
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
        let owner = regions.first().map_or("OWNER".to_owned(), |region| self.name(region.owner));
        let margin = text::count(regions.iter().map(|region| region.margin).max().unwrap_or_default(), "line");
        let around = if self.takes_file {
            "Leave the file where it is. An mv from outside the checkout deletes it first: use cp for that.".to_owned()
        } else {
            format!("Leave those lines, and {margin} on each side, as they are.")
        };
        let _ = write!(
            out,
            "\nWays forward:\n\
             - {around} Edits elsewhere go through; ortak blame {quoted} shows the owners.\n\
             - Ask for them: ortak tell {owner} 'TEXT'. Their owner frees them with: ortak release {quoted}\n\
             - Wait: ortak inbox --wait 120 returns when they come free, at the latest {} after the last edit there.\n",
            text::duration(self.presence)
        );
        out
    }
}
