//! A touched file in memory.

use std::sync::Arc;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::engine::roster::Actor;
use crate::rules::save::{Departure, SaveId, Since, Way};
use crate::rules::sight::Shown;
use crate::rules::weave::{LineId, Mark, Weave};
use crate::rules::{LIMITS, RepoPath, Result, Revision, SessionId, Time};
use crate::store::journal::{Bookmark, Cleaning, FileId, FileRow, Journal, Landing, Loan, PublishMark};
use crate::system::caller::ProcessId;
use crate::system::content::{Content, is_placeholder_name};
use crate::system::memo::{Memo, Topic};
use crate::system::{Fingerprint, clock};

pub struct File {
    pub row: FileRow,
    pub weave: Weave,
    /// Oldest first.
    pub published: Vec<PublishMark>,
    /// In order of their lines.
    pub loans: Vec<Loan>,
    /// Some of these may have been undone since. [`File::parked`] has the others.
    pub(super) cleanings: Vec<Cleaning>,
    pub(super) bookmarks: FxHashMap<SessionId, Bookmark>,
    /// When each session last landed here.
    pub(super) editors: FxHashMap<SessionId, Time>,
    /// The sessions that may have a refusal here which no landing has settled.
    pub refused: FxHashSet<SessionId>,
    pub(super) pending: bool,
    pub(super) checkpoint: Revision,
    /// The last landing, for as long as it may be amended.
    pub last: Option<Last>,
    pub activity: Activity,
}

/// What only the running daemon knows of a file.
#[derive(Default)]
pub struct Activity {
    pub unlanded: Option<Unlanded>,
    /// The rewrites under way, oldest first.
    pub saving: Vec<Saving>,
    /// The save that the gate could refuse nothing, until something else changes the file.
    pub cleared: Option<SaveId>,
    pub(super) viewings: Vec<Viewing>,
    pub(super) captures: Vec<Capture>,
    /// The process that created it.
    pub creator: Option<ProcessId>,
    /// The process that made its last landing, which [`File::last`] forgets once that is final.
    pub changer: Option<ProcessId>,
    /// The backup that the save under way began by making, and who is saving.
    pub backup: Option<(FileId, Actor)>,
    /// The threads that have reached it as a backup under its present name, and were sent to look their path up again.
    pub turned_back: FxHashSet<u32>,
    /// See [`File::note_warning`].
    warnings: FxHashMap<SessionId, Memo>,
    leftover: Option<(Leftover, Memo)>,
}

/// How a save came to leave a file behind.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Leftover {
    Backup,
    /// It was to be renamed over another, and that was refused.
    Unrenamed,
}

pub struct Last {
    pub landing: Arc<Landing>,
    pub process: Option<ProcessId>,
    pub save: Option<SaveId>,
    /// Who has seen it while its save was under way, and where their bookmarks were before.
    pub(super) viewers: Vec<(SessionId, Bookmark)>,
    pub(super) _memo: Memo,
}

/// Bytes that went straight through to the disk and aren't journaled yet.
#[derive(Clone)]
pub struct Unlanded {
    pub actor: Actor,
    pub save: Option<SaveId>,
    pub way: Way,
    /// The file as its last write left it.
    pub(super) left: Fingerprint,
    /// All that lies before them is known to be as it was.
    pub(super) is_only_appended: bool,
    /// No handle is left to land them.
    pub is_orphan: bool,
}

/// A rewrite whose handle is still open. What it has landed is no revision for others to build on or ship.
pub struct Saving {
    pub id: SaveId,
    pub actor: Actor,
    /// Its landings so far. There are several only if one had to become final.
    pub revs: Vec<Revision>,
    /// The file's revision when it began.
    pub began_at: Revision,
    pub since: Since,
    pub(super) active: Instant,
    pub(super) began_as_text: bool,
    /// It has extended the file with zeros.
    pub(super) has_padded: bool,
    /// What it had synced, which is as far as it can be rolled back.
    pub(super) synced: Option<Vec<u8>>,
    /// It was refused, and is rolled back once the later saves have ended.
    pub(super) is_abandoned: bool,
}

/// A viewer's open, which moved a bookmark before anything was read.
pub(super) struct Viewing {
    pub session: SessionId,
    pub process: ProcessId,
    pub began: Instant,
    pub before: Bookmark,
    _memo: Memo,
}

/// What a shell has seen of revision `rev` through a `$(…)`, which counts for its own redirections.
pub(super) struct Capture {
    pub shell: ProcessId,
    pub rev: Revision,
    pub seen: Option<Revision>,
    pub shown: Shown,
}

impl Last {
    pub(super) fn new(landing: Arc<Landing>, process: Option<ProcessId>, save: Option<SaveId>) -> Self {
        let _memo = Memo::of(Topic::Amendable, &(landing.file.0, landing.rev, landing.session, process, save));
        Self { landing, process, save, viewers: Vec::new(), _memo }
    }
}

impl Viewing {
    pub fn new(file: FileId, session: SessionId, process: ProcessId, before: Bookmark) -> Self {
        let _memo = Memo::of(Topic::Viewing, &(file.0, session, process, &before));
        Self { session, process, began: clock::now(), before, _memo }
    }

    pub fn is_recent(&self) -> bool {
        clock::since(self.began) < LIMITS.viewer_read
    }

    /// Whether another session's viewer may yet be shown what the file holds now.
    pub fn is_under_way(&self, writer: SessionId) -> bool {
        self.session != writer && self.is_recent() && self.process.exists()
    }
}

impl Unlanded {
    /// Whether something beneath the mount has changed the file too, so that its bytes are no longer one writer's.
    pub(super) fn is_disturbed(&self, found: &Fingerprint) -> bool {
        (self.left.ino, self.left.size) != (found.ino, found.size)
    }
}

impl File {
    pub(super) fn new(row: FileRow, weave: Weave, checkpoint: Revision) -> Self {
        let mut file = Self {
            row,
            published: Vec::new(),
            loans: Vec::new(),
            cleanings: Vec::new(),
            bookmarks: FxHashMap::default(),
            editors: weave.steps_after(Revision::BASELINE).map(|(_, step)| (step.actor, step.time)).collect(),
            refused: FxHashSet::default(),
            pending: false,
            checkpoint,
            last: None,
            activity: Activity::default(),
            weave,
        };
        file.note_pending();
        file
    }

    pub fn id(&self) -> FileId {
        self.row.id
    }

    pub fn path(&self) -> &RepoPath {
        &self.weave.shape().path
    }

    pub fn exists(&self) -> bool {
        self.weave.shape().exists
    }

    /// Whether an empty file at its path is only a sandbox's placeholder, which has no landing.
    pub fn may_be_placeholder(&self) -> bool {
        !self.exists() && is_placeholder_name(self.path())
    }

    /// What the history is to make of this content.
    pub fn without_placeholder(&self, content: Content) -> Content {
        let is_empty = content.bytes().is_some_and(<[u8]>::is_empty) && &content.snapshot.path == self.path();
        if is_empty && self.may_be_placeholder() { Content::absent(self.path()) } else { content }
    }

    /// Whether it is binary, or too large to have lines.
    pub fn is_one_line(&self) -> bool {
        self.weave.live().first().is_some_and(|&line| !self.weave.text(line).ends_with(b"\n"))
    }

    pub fn bookmark(&self, session: SessionId) -> Bookmark {
        self.bookmarks.get(&session).cloned().unwrap_or_default()
    }

    /// The publish that shipped this mark.
    pub fn publish_of(&self, mark: &Mark) -> Option<&PublishMark> {
        self.published.iter().find(|published| {
            published.session == mark.credit.ships_with && (published.first..=published.rev).contains(&mark.rev)
        })
    }

    /// Takes from the journal what has been published, lent and cleaned away.
    pub fn reread_shipping(&mut self, journal: &Journal) -> Result<()> {
        (self.published, self.loans) = (journal.publish_marks(self.id())?, journal.loans(self.id())?);
        self.cleanings = journal.cleanings(self.id())?;
        Ok(())
    }

    /// Whether another session ships this mark too.
    pub fn is_lent(&self, line: Option<LineId>, mark: &Mark) -> bool {
        Loan::of(&self.loans, line, mark).next().is_some()
    }

    /// From now on the last landing stays as it is, unless its save is still under way.
    pub fn seal(&mut self) {
        if !self.is_last_under_way() {
            self.last = None;
        }
    }

    /// For what can't be taken back with a landing, such as a note on its lines.
    pub fn seal_regardless(&mut self) {
        self.last = None;
    }

    pub(super) fn is_last_under_way(&self) -> bool {
        self.last.as_ref().and_then(|last| last.save).is_some_and(|save| self.saving(save).is_some())
    }

    /// The revision that a save began from, if it has landed since and nobody else has. A move of `HEAD` makes such a
    /// landing final, and the lines that it had cut off must keep their owners when the rest arrives.
    pub(super) fn start_of_landed_part(&self, save: SaveId) -> Option<Revision> {
        let saving = self.saving(save).filter(|saving| saving.began_at < self.weave.rev())?;
        let is_alone = self.weave.steps_after(saving.began_at).all(|(_, step)| step.actor == saving.actor.session);
        is_alone.then_some(saving.began_at)
    }

    pub fn saving(&self, save: SaveId) -> Option<&Saving> {
        self.activity.saving.iter().find(|saving| saving.id == save)
    }

    pub(super) fn saving_mut(&mut self, save: SaveId) -> Option<&mut Saving> {
        self.activity.saving.iter_mut().find(|saving| saving.id == save)
    }

    /// The last revision that holds no part of a save under way.
    pub fn whole_rev(&self) -> Revision {
        let first = self.activity.saving.iter().filter_map(|saving| saving.revs.first()).min();
        first.map_or(self.weave.rev(), |first| first.previous())
    }

    /// The inode that was last known to be at its path.
    pub fn inode(&self) -> u64 {
        self.activity.unlanded.as_ref().map_or(self.row.fingerprint.ino, |unlanded| unlanded.left.ino)
    }

    /// The size that it was last known to have.
    pub fn last_size(&self) -> u64 {
        self.activity.unlanded.as_ref().map_or(self.row.fingerprint.size, |unlanded| unlanded.left.size)
    }

    /// If its last landing took it from this path.
    pub fn departure_from(&self, path: &RepoPath) -> Option<Departure> {
        let (rev, after) = (self.weave.rev(), self.weave.shape());
        let (step, before) = (self.weave.step(rev)?, self.weave.shape_at(rev.previous()));
        let to = after.exists.then_some(&after.path);
        // Once it has been committed, it is no step of a save.
        let is_uncommitted = || self.weave.pending_reshapings().next_back().is_some_and(|(mark, ..)| mark.rev == rev);
        (before.exists && &before.path == path && to != Some(path) && is_uncommitted())
            .then(|| Departure::new(path, to, step.actor, step.time))
    }

    pub fn leftover(&self) -> Option<Leftover> {
        self.activity.leftover.as_ref().map(|(how, _)| *how)
    }

    pub fn set_leftover(&mut self, how: Option<Leftover>) {
        self.activity.leftover = how.map(|how| (how, Memo::of(Topic::Leftover, &(self.row.id.0, how))));
    }

    /// A warning of its deletion comes only once. If the daemon dies, the warned program may not have heard it.
    pub fn note_warning(&mut self, actor: &Actor) {
        let noted = (self.row.id.0, actor.session, actor.process());
        self.activity.warnings.entry(actor.session).or_default().set(Topic::Warning, &noted);
    }

    /// Whether it stands as a save would leave its backup.
    pub fn is_backup(&self) -> bool {
        let before = &self.weave.shape_at(self.weave.rev().previous()).path;
        self.leftover() == Some(Leftover::Backup)
            || self.departure_from(before).is_some_and(|departure| departure.is_backup())
    }

    /// The session whose running program has just made this file as the backup of one that it is saving.
    pub fn backed_up_by(&self) -> Option<SessionId> {
        let last = self.last.as_ref().filter(|last| last.landing.time.age() < LIMITS.next_step)?;
        (self.is_backup() && last.process?.exists()).then_some(last.landing.session)
    }

    /// Whether it is a large new file of which nothing has landed, and all of it that session's. Most such files
    /// are about to be renamed over another, and a landing of their own would cost more than that save.
    pub fn may_land_late(&self, session: SessionId) -> bool {
        let is_large = |it: &Unlanded| it.actor.session == session && it.left.size >= LIMITS.late_landing;
        self.weave.rev() == Revision::BASELINE
            && !self.exists()
            && self.activity.unlanded.as_ref().is_some_and(is_large)
    }

    pub fn is_young(&self) -> bool {
        self.weave.step(Revision(1)).is_some_and(|step| step.time.age() < LIMITS.next_step)
    }

    /// Whether forgetting the file would forget no more than one save by this session.
    pub fn is_only_from(&self, session: SessionId) -> bool {
        let steps = || self.weave.steps_after(Revision::BASELINE).map(|(_, step)| step);
        let is_new = !self.weave.shape_at(Revision::BASELINE).exists
            && !self.weave.head_shape().exists
            && self.published.is_empty();
        is_new
            && self.editors.keys().all(|&editor| editor == session)
            && (self.is_young() || steps().filter(|step| !step.touched.is_empty()).nth(1).is_none())
    }

    /// Shows `look` the file without the landing that `save` may amend, and says whether there is one.
    pub fn before_amendment<T>(&mut self, save: Option<SaveId>, look: impl FnOnce(&Self) -> T) -> (T, bool) {
        let Some(last) = self.last.as_ref().filter(|last| save.is_some() && last.save == save) else {
            return (look(self), false);
        };
        let aside = Aside { landing: Arc::clone(&last.landing), file: self };
        aside.file.weave.retract(&aside.landing.patch);
        (look(aside.file), true)
    }

    /// A save, or a call by name, has changed the file.
    pub(super) fn unsettle(&mut self, session: SessionId, changer: Option<SaveId>) {
        let activity = &mut self.activity;
        activity.cleared.take_if(|cleared| Some(*cleared) != changer);
        activity.saving.retain_mut(|saving| {
            if Some(saving.id) == changer {
                saving.since = Since::Nothing;
            } else if saving.actor.session != session {
                saving.since = Since::Another;
            }
            Some(saving.id) == changer || saving.actor.session != session || saving.is_abandoned
        });
    }

    pub(super) fn note_pending(&mut self) {
        self.pending = self.weave.pending_marks().next().is_some() || !self.weave.equals_head();
    }
}

/// Puts a landing back when dropped, also after a panic.
struct Aside<'a> {
    file: &'a mut File,
    landing: Arc<Landing>,
}

impl Drop for Aside<'_> {
    fn drop(&mut self) {
        self.file.weave.apply(&self.landing.patch, self.landing.session, self.landing.time);
    }
}
