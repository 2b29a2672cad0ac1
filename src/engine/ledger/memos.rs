//! What the ledger sets down for the next daemon, with one type for each topic. `resume.rs` reads them back.
//!
//! Raise `memo::FORMAT` with any change to their fields.

use serde::{Deserialize, Serialize};

use crate::rules::save::SaveId;
use crate::rules::{RepoPath, Revision, SessionId};
use crate::store::journal::{Bookmark, FileId};
use crate::system::caller::{Identity, ProcessId};

pub use super::file::Leftover;
pub use super::readers::View;

/// A bookmark that the journal doesn't have yet.
#[derive(Serialize, Deserialize)]
pub struct BookmarkMemo {
    pub file: FileId,
    pub session: SessionId,
    pub bookmark: Bookmark,
}

/// A viewer's open, and where its session's bookmark was before that.
#[derive(Serialize, Deserialize)]
pub struct ViewingMemo {
    pub file: FileId,
    pub session: SessionId,
    pub process: ProcessId,
    pub before: Bookmark,
}

/// A file's last landing, which isn't sealed yet.
#[derive(Serialize, Deserialize)]
pub struct AmendableMemo {
    pub file: FileId,
    pub rev: Revision,
    pub session: SessionId,
    pub process: Option<ProcessId>,
    pub save: Option<SaveId>,
}

/// The process that was warned of a file's deletion.
#[derive(Serialize, Deserialize)]
pub struct WarningMemo {
    pub file: FileId,
    pub session: SessionId,
    pub process: Option<ProcessId>,
}

/// A file that a save has left behind.
#[derive(Serialize, Deserialize)]
pub struct LeftoverMemo {
    pub file: FileId,
    pub how: Leftover,
}

/// A read of a file with no history, which the journal doesn't have yet.
#[derive(Serialize, Deserialize)]
pub struct EarlyReadMemo {
    pub path: RepoPath,
    pub session: SessionId,
    pub is_whole: bool,
}

/// The processes that have lately read a file.
#[derive(Serialize, Deserialize)]
pub struct ScansMemo {
    pub file: FileId,
    pub has_caught_save: bool,
    pub scans: Vec<RememberedScan>,
}

#[derive(Serialize, Deserialize)]
pub struct RememberedScan {
    pub process: ProcessId,
    pub identity: Identity,
    pub rev: Revision,
    pub earlier: Revision,
    pub view: View,
}
