//! The states that one save can be in.

use serde::{Deserialize, Serialize};

use super::draft::Draft;
use super::edit::{Edit, HandleId, SaveId};
use super::lease::Lease;
use super::target::Way;
use crate::rules::SessionId;

#[derive(Debug, Default, Serialize, Deserialize)]
pub enum State {
    /// All that it has done is whole: it has only just begun, or its program has synced it.
    #[default]
    Whole,
    /// It has cut the real file to nothing, or created it, and written no byte yet.
    Emptied,
    /// It has only extended the real file with zeros. It outlasts its handle, since another may fill them.
    Grown,
    /// Its bytes go straight to the real file, and some have no landing yet.
    Writing,
    /// All of its bytes have a landing, which later writes amend.
    Written,
    /// The gate could refuse it, so the real file is left alone.
    Drafting(Draft, Awaits),
    /// Its draft has passed, and is in the real file. Later writes go on from there.
    Applied(Draft),
    Appending,
    Updating,
}

/// What a draft that hasn't been judged as a whole is waiting for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Awaits {
    /// It waits for its first write. A shell flushes once before that, so only a release ends the wait.
    Bytes,
    /// It waits for more from the process that last wrote, whose flush ends the wait.
    More,
}

/// One session's change to one file, through any number of handles.
#[derive(Debug, Serialize, Deserialize)]
pub struct Save {
    pub id: SaveId,
    pub session: SessionId,
    pub state: State,
    /// The offset at which its last write ended.
    pub end: u64,
    /// No edit has followed its last flush, so its program may have closed it.
    pub is_flushed: bool,
    #[serde(skip)]
    pub lease: Lease,
}

impl Save {
    pub fn way(&self) -> Way {
        match self.state {
            State::Appending => Way::Append,
            State::Updating => Way::Update,
            _ => Way::Rewrite,
        }
    }

    /// Whether it is a rewrite that has begun to change the file, or a draft of it.
    pub fn is_under_way(&self) -> bool {
        self.way() == Way::Rewrite && !matches!(self.state, State::Whole)
    }

    /// Whether it has a draft that the next flush by its writer will have judged.
    pub fn awaits_more(&self) -> bool {
        matches!(self.state, State::Drafting(_, Awaits::More))
    }

    /// Whether an edit through another of its session's handles is part of it.
    pub fn is_open_to(&self, way: Way) -> bool {
        match self.state {
            State::Emptied | State::Grown | State::Drafting(..) => true,
            State::Writing => !self.is_flushed,
            State::Appending | State::Updating => self.way() == way && !self.is_flushed,
            State::Whole | State::Written | State::Applied(_) => false,
        }
    }

    /// Whether an edit through this handle takes up where the last write stopped. Appends through the handle that
    /// emptied the file are a log's, and each stands alone.
    pub fn is_continued_by(&self, handle: HandleId, edit: Edit) -> bool {
        match edit {
            Edit::Write { offset, .. } => offset == self.end,
            Edit::Truncate(size) => size == self.end,
            Edit::Append(_) => !self.id.began_with(handle),
            Edit::Allocate { .. } => false,
        }
    }
}
