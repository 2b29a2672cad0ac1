//! The write path: every call that would change a tracked file, judged where the program will notice.

mod apply;
mod close;
mod contested;
mod create;
mod edit;
mod folder;
mod hold;
mod nameless;
mod open;
mod remove;
mod rename;

use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::live::State;
use super::refuse::{Attempt, Listener, Reason};
use super::{Actor, Content, Live, Workspace};
use crate::base::{Error, RepoPath, Result, Revision, SessionId};
use crate::journal::FileId;

pub const MAX_WRITE: usize = 1 << 20;

/// The steps of one save, such as a delete and a create, come within this of each other.
pub(super) const ONE_SAVE: Duration = Duration::from_secs(2);

/// How long a call that holds kernel locks waits for a handle whose release is on its way.
const BRIEF_WAIT: Duration = Duration::from_millis(50);

/// A rewrite that has been silent this long no longer keeps others out.
const REWRITE_IDLE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct WriterId(u64);

impl WriterId {
    /// For a change that a call made by name.
    pub(super) const NONE: Self = Self(0);
}

pub enum Opened {
    Untracked,
    /// Another session is rewriting the file.
    Busy,
    Writer {
        id: WriterId,
        contested: bool,
    },
}

/// Whether the kernel's cached pages and size still match the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cache {
    Kept,
    Stale,
}

/// What is left of a writer when there is no gate.
#[derive(Clone)]
pub(super) struct Handle {
    file: Arc<std::fs::File>,
    appends: bool,
    refused: Option<Error>,
}

/// Which of a handle's edits nothing can refuse, until another session changes the file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clear {
    None,
    /// Once one append has passed, the lines at the end are its own.
    Appends,
    All,
}

/// A tracked file that is open for writing.
pub(super) struct Writer {
    id: WriterId,
    actor: Actor,
    handle: Handle,
    inode: u64,
    /// The file under each of its tracked names. Empty once it has lost the last.
    files: SmallVec<[FileId; 1]>,
    /// The file that had that last name, and who took it.
    replaced: Option<(FileId, SessionId)>,
    write_only: bool,
    clear: Clear,
    /// Other sessions' opens wait for it.
    claims: bool,
    /// It created or truncated the file, so its writes aren't updates in place.
    rewrites: bool,
    changed: bool,
    /// It has written since it last landed.
    wrote: bool,
    /// It has been flushed since it last changed anything.
    flushed: bool,
    opened: Instant,
    active: Instant,
    /// The revision to go back to if it is refused.
    origin: Option<Revision>,
    draft: Option<contested::Draft>,
    listener_at_close: Listener,
}

impl Live {
    /// Runs a change to paths of which one is tracked; `plain` runs instead once the workspace is closed.
    fn change<A, T>(
        &self,
        tid: u32,
        paths: &[&RepoPath],
        act: A,
        plain: fn(A) -> Result<T>,
        gated: impl FnOnce(&mut Workspace, &Actor, A) -> Result<T>,
    ) -> Result<T> {
        let caller = self.callers.writer(tid, paths);
        let mut state = self.state.lock();
        let closing = |state: &mut State| matches!(state, State::Open(workspace) if paths.iter().any(|path| workspace.is_being_closed(path, &caller)));
        self.turn.wait_while_for(&mut state, closing, BRIEF_WAIT);
        self.locked(state, |state| {
            let State::Open(workspace) = state else { return plain(act) };
            let result = workspace.actor(caller.clone(), tid).and_then(|actor| gated(workspace, &actor, act));
            result.map_err(|error| workspace.explain(&caller, paths[0], error))
        })
    }
}

impl Workspace {
    fn writers_of(&self, id: FileId) -> impl Iterator<Item = &Writer> {
        self.files
            .get(&id)
            .into_iter()
            .flat_map(|file| &file.activity.writers)
            .filter_map(|writer| self.writers.get(writer))
    }

    /// Whether another session has the file open and may be about to let go.
    fn is_being_closed(&self, path: &RepoPath, caller: &crate::caller::Caller) -> bool {
        let is_anothers = |writer: &&Writer| !writer.actor.is(|opener| super::index::same_session(opener, caller));
        self.file_at(path).is_some_and(|id| {
            self.writers_of(id).filter(is_anothers).any(|writer| writer.active.elapsed() < 10 * BRIEF_WAIT)
        })
    }

    /// The other session that is half way through rewriting the file.
    fn rewriter(&self, id: FileId, session: SessionId) -> Option<SessionId> {
        let rewriting = |writer: &&Writer| writer.claims && writer.changed && writer.active.elapsed() < REWRITE_IDLE;
        self.writers_of(id).filter(rewriting).map(|writer| writer.actor.session).find(|&other| other != session)
    }

    /// The file at this path, journaled and free to be changed by a call that names it.
    fn claim(&mut self, actor: &Actor, path: &RepoPath) -> Result<FileId> {
        self.admit(actor, path)?;
        if let Some((id, rewriter)) = self.file_at(path).and_then(|id| Some((id, self.rewriter(id, actor.session)?)))
            && !actor.is(|caller| caller.forced)
        {
            return Err(self.refuse(id, &Reason::Busy(rewriter), Attempt::by_path(actor, path)));
        }
        self.check_room(self.disk.fingerprint(path)?.size)?;
        let id = self.prepare(path)?;
        self.guard_file(actor, id).map(|()| id)
    }

    /// Passes a change that a call naming `path` would make through the gate.
    fn pass(&mut self, actor: &Actor, id: FileId, path: &RepoPath, content: Content) -> Result<super::land::Proposal> {
        let takes_file = content.snapshot.mode.is_none() || &content.snapshot.path != self.file(id)?.path();
        let standing = self.standing(id, actor, takes_file)?;
        let kept = content
            .bytes()
            .filter(|_| !takes_file && standing.is_contested(&self.loaded(id).weave))
            .map(<[u8]>::to_vec);
        self.judge(id, &standing, content, None)?.or_else(|objection| {
            self.appeal(id, actor, &objection, takes_file)?;
            let attempt = Attempt { content: kept.as_deref(), ..Attempt::by_path(actor, path) };
            Err(self.refuse(id, &Reason::Gate(objection), attempt))
        })
    }

    /// After a change, the file's other handles must be judged again and can no longer be rolled back.
    pub(super) fn unsettle_writers(&mut self, id: FileId, session: SessionId, changer: Option<WriterId>) {
        let Some(file) = self.files.get(&id) else { return };
        for other in file.activity.writers.iter().filter(|&&other| Some(other) != changer) {
            let Some(writer) = self.writers.get_mut(other) else { continue };
            writer.origin = None;
            if writer.actor.session != session {
                writer.clear = Clear::None;
            }
        }
    }

    /// Whether the disk holds only the start of another session's rewrite, and so lacks lines that have landed.
    pub(super) fn is_half_written(&self, id: FileId, reader: SessionId) -> bool {
        let Some(file) = self.files.get(&id).filter(|file| !file.weave.live().is_empty()) else { return false };
        let writer = file.activity.unlanded.as_ref().and_then(|unlanded| self.writers.get(&unlanded.writer));
        writer.is_some_and(|writer| writer.rewrites) && self.rewriter(id, reader).is_some()
    }

    /// The handles open on `from` now reach `to`, or an inode that has lost this name.
    fn redirect_writers(&mut self, from: FileId, to: Option<FileId>, by: SessionId) -> Result<()> {
        let moved =
            self.files.get_mut(&from).map(|file| std::mem::take(&mut file.activity.writers)).unwrap_or_default();
        for id in &moved {
            if let Some(writer) = self.writers.get_mut(id) {
                writer.files.retain(|file| *file != from);
                writer.files.extend(to);
                (writer.replaced, writer.origin, writer.clear) = (Some((from, by)), None, Clear::None);
            }
        }
        to.map_or(Ok(()), |to| self.file(to).map(|file| file.activity.writers.extend(moved)))
    }
}
