//! A file that is about to be harmed, and whether that calls for a copy and a message.

use super::copies::{Cause, Rank};
use super::place::Place;
use super::writers::{Command, Written};
use crate::rules::save::Edit;
use crate::rules::{RepoPath, Time};
use crate::system::Fingerprint;

/// What a call is about to do to a file, from the least harm to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// It only adds to the end.
    Append,
    /// It writes over a part, or cuts the end off.
    Update,
    /// It cuts the file to nothing.
    Empty,
    /// It renames another file over this one.
    Replace,
    /// It moves the file to where nothing is kept.
    Abandon,
    Delete,
}

impl Harm {
    /// What an edit does to a file of this size.
    pub fn of(edit: Edit, size: u64) -> Self {
        let zeroing = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_ZERO_RANGE | libc::FALLOC_FL_COLLAPSE_RANGE;
        match edit {
            Edit::Truncate(0) if size > 0 => Self::Empty,
            Edit::Write { offset, .. } | Edit::Truncate(offset) if offset < size => Self::Update,
            Edit::Allocate { offset, mode, .. } if offset < size && mode & zeroing != 0 => Self::Update,
            _ => Self::Append,
        }
    }
}

/// A file that a command is about to harm.
pub struct FileAtRisk {
    pub path: RepoPath,
    /// If the file is a backup, this is the one that has just been saved.
    pub saved: Option<RepoPath>,
    pub found: Fingerprint,
    pub harm: Harm,
    pub place: Place,
    pub command: Command,
    /// This is what was known of its writers before this call.
    pub written: Written,
    /// It is worked out only where it matters.
    pub rank: Rank,
    pub copy: CopyOutcome,
}

pub enum CopyOutcome {
    /// The command has had one, or needs none.
    Needless,
    /// These files are in the batch with this time.
    Made(Time, Vec<(RepoPath, Fingerprint)>),
    NoRoom,
}

impl FileAtRisk {
    pub fn needs_copy(&self) -> bool {
        let Self { written, command, harm, .. } = self;
        if command.is_persons() || written.is_covered(command) {
            return false;
        }
        let has_content_to_lose = !self.is_rebuilt() && self.found.size > 0;
        match harm {
            Harm::Append => false,
            Harm::Update => has_content_to_lose && !written.is_updated_by(command),
            Harm::Empty | Harm::Replace => has_content_to_lose,
            Harm::Abandon | Harm::Delete => true,
        }
    }

    /// A person's file in `out` may be a result, so it gets a copy. Once an agent has written it, it counts as a
    /// build's.
    fn is_rebuilt(&self) -> bool {
        let is_an_agents = self.written.last.as_deref().is_some_and(|session| session != "human");
        self.place == Place::Build || (self.place == Place::Output && is_an_agents)
    }

    /// The path under which it is kept.
    pub fn name(&self) -> &RepoPath {
        self.saved.as_ref().unwrap_or(&self.path)
    }

    pub fn is_news(&self) -> bool {
        match (&self.copy, self.rank) {
            (_, Rank::Spare | Rank::Own) | (CopyOutcome::Made(..), Rank::Update) => false,
            // The command changed the file before it deleted it.
            (CopyOutcome::Needless, _) => self.written.has_copy,
            _ => true,
        }
    }

    pub fn cause(&self) -> Cause {
        if self.harm >= Harm::Abandon && self.saved.is_none() { Cause::Deleted } else { Cause::Changed }
    }
}
