//! Words a sync's conflicts, and tells the owners of the lines.

use std::collections::BTreeSet;

use crate::engine::ledger::Ledger;
use crate::engine::report;
use crate::rules::weave::{Clash, Merger, Snapshot};
use crate::rules::{Error, RepoPath, Result, Revision, SessionId};

/// How many files an error shows, and how many places in each.
const MAX_CONFLICTS: usize = 20;

/// One file's conflicts.
pub struct Conflict {
    path: RepoPath,
    pub owners: BTreeSet<SessionId>,
    text: String,
    /// If this is false, a file is in the way, and no side can win.
    is_in_lines: bool,
}

/// A file in which a side has won.
pub struct Settled {
    pub path: RepoPath,
    /// The file's revision from before that.
    pub rev: Revision,
    /// The others whose lines have gone.
    pub losers: BTreeSet<SessionId>,
}

impl Conflict {
    /// Each of the `clashes` has its place in `ours` and then its place in `theirs`.
    pub fn in_lines(
        ledger: &Ledger,
        merger: &Merger,
        ours: &Snapshot,
        theirs: &Snapshot,
        clashes: Vec<[Clash; 2]>,
    ) -> Self {
        let mut our_places = Vec::new();
        let mut their_places = Vec::new();
        for [our_place, their_place] in clashes {
            our_places.push(our_place);
            their_places.push(their_place);
        }
        let path = ours.path.clone();
        let mut owners = BTreeSet::new();
        let mut text = String::new();
        for (number, clash) in our_places.iter().enumerate() {
            let authors = merger.marks_at(clash).into_iter().map(|mark| mark.credit.author).collect();
            if number < MAX_CONFLICTS {
                text += &format!("{path}{} ({})\n", line_numbers(clash), names(ledger, &authors));
            }
            owners.extend(authors);
        }
        let sides = if ours.mode.is_some() == theirs.mode.is_some() {
            report::merge::side("Here", ours, &our_places) + &report::merge::side("Upstream", theirs, &their_places)
        } else {
            report::merge::sides(&merger.base(), [("Here", ours), ("Upstream", theirs)], &our_places)
        };
        for line in sides.lines() {
            text += &format!("  {line}\n");
        }
        Self { path, owners, text, is_in_lines: true }
    }

    /// The file at `path` leaves no room for the incoming one at `wanted`.
    pub fn in_the_way(ledger: &Ledger, path: RepoPath, wanted: &RepoPath) -> Result<Self> {
        let mut owners = BTreeSet::new();
        if let Some(id) = ledger.file_at(&path) {
            owners.extend(ledger.journal.read()?.last_lander(id)?);
        }
        let text = format!("{path} ({})\n  It is in the way of {wanted}.\n", names(ledger, &owners));
        Ok(Self { path, owners, text, is_in_lines: false })
    }

    /// A later conflict in the same file replaces this message, if it is still unread.
    pub fn tell_owners(&self, ledger: &Ledger, asker: SessionId) {
        let name = ledger.roster.name(asker);
        let news = format!("{name} couldn't sync, because upstream conflicts with your work:\n{}", self.text);
        let topic = format!("sync {}", self.path);
        for &owner in &self.owners {
            let heir = ledger.roster.heir(owner);
            if heir == asker || heir == SessionId::UNKNOWN {
                continue;
            }
            let told = ledger.journal.write(|it| it.add_message(heir, None, news.trim_end(), Some(&topic), None));
            if let Err(error) = told {
                tracing::warn!("can't tell of a conflict: {error}");
            }
        }
    }
}

impl Settled {
    pub fn tell_losers(&self, ledger: &Ledger, asker: SessionId) {
        let Self { path, rev, losers } = self;
        let news = format!(
            "{} ran `ortak sync --theirs`, so upstream's lines replaced yours in {path}. Yours are in: ortak show {}@{rev}",
            ledger.roster.name(asker),
            path.quoted()
        );
        for &loser in losers {
            if let Err(error) = ledger.roster.send(loser, None, &news) {
                tracing::warn!("can't tell of a settled conflict: {error}");
            }
        }
    }
}

pub fn error(conflicts: &[Conflict]) -> Error {
    let mut cause = "the incoming changes conflict with uncommitted work:\n".to_owned();
    for conflict in conflicts.iter().take(MAX_CONFLICTS) {
        cause += &conflict.text;
    }
    if conflicts.len() > MAX_CONFLICTS {
        cause += &format!("and {} more files", conflicts.len() - MAX_CONFLICTS);
    }
    let hint = if conflicts.iter().all(|conflict| conflict.is_in_lines) {
        "Keep the lines that are here with `ortak sync --ours`, or take upstream's with `ortak sync --theirs`. Paths may follow either."
    } else {
        "Move away what is in the way, then sync again."
    };
    Error::new(cause.trim_end()).hint(format!("Nothing was changed. {hint}"))
}

pub fn names(ledger: &Ledger, owners: &BTreeSet<SessionId>) -> String {
    let names: Vec<_> = owners.iter().map(|&id| ledger.roster.name(id)).collect();
    if names.is_empty() { "not tracked".to_owned() } else { names.join(", ") }
}

fn line_numbers(clash: &Clash) -> String {
    match &clash.0 {
        None => String::new(),
        Some(lines) if lines.len() <= 1 => format!(":{}", lines.start + 1),
        Some(lines) => format!(":{}-{}", lines.start + 1, lines.end),
    }
}
