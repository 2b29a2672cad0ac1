//! Gathers a run of appends to a large file into one commit of the shadow repository. git names a file by a hash of all
//! of it, so a commit for each line of a long log would take time that grows with the square of its length.

use std::collections::BTreeSet;

use crate::rules::weave::{Body, Mode, Snapshot};
use crate::rules::{RepoPath, Revision, SessionId, Time};
use crate::store::journal::{FileId, Landing, LandingId};

/// An append to a smaller file has a commit of its own.
const LARGE: usize = 64 << 10;

/// A file with the appends that it has had since its last commit.
pub struct Appends {
    pub file: FileId,
    pub landings: Vec<LandingId>,
    pub sessions: BTreeSet<SessionId>,
    pub first: Revision,
    pub last: Revision,
    pub time: Time,
    path: RepoPath,
    mode: Mode,
    text: Vec<u8>,
    lines: usize,
}

impl Appends {
    /// Whether the landing may be an append, whatever the file held before it.
    pub fn may_take(landing: &Landing) -> bool {
        let patch = &landing.patch;
        let only_adds = matches!(&patch.hunks[..], [hunk] if hunk.removed.is_empty());
        only_adds && patch.before == patch.after && patch.before.exists && patch.before.unterminated == 0
    }

    /// Starts a run with this landing, if it is an append to a large file that had this `text`. Otherwise it gives the
    /// text back.
    pub fn start(id: LandingId, landing: &Landing, text: Vec<u8>) -> Result<Self, Vec<u8>> {
        if text.len() < LARGE || !Self::may_take(landing) {
            return Err(text);
        }
        let shape = &landing.patch.after;
        let mut appends = Self {
            file: landing.file,
            landings: Vec::new(),
            sessions: BTreeSet::new(),
            first: landing.rev,
            last: landing.rev.previous(),
            time: landing.time,
            path: shape.path.clone(),
            mode: shape.mode,
            lines: memchr::memchr_iter(b'\n', &text).count(),
            text,
        };
        if appends.take(id, landing) { Ok(appends) } else { Err(appends.text) }
    }

    /// Adds the file's next landing to the run, if that is an append too.
    pub fn take(&mut self, id: LandingId, landing: &Landing) -> bool {
        if !Self::may_take(landing) || landing.rev != self.last.next() || landing.patch.hunks[0].at != self.lines {
            return false;
        }
        for line in &landing.patch.hunks[0].added {
            self.text.extend_from_slice(&line.text);
            self.lines += 1;
        }
        self.landings.push(id);
        self.sessions.insert(landing.session);
        self.last = landing.rev;
        self.time = landing.time;
        true
    }

    pub fn into_content(self) -> Snapshot {
        Snapshot { path: self.path, mode: Some(self.mode), body: Body::Text(self.text) }
    }
}
