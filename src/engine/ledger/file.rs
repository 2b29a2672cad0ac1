//! A touched file in memory.

use std::sync::Arc;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::memos::{AmendableMemo, LeftoverMemo, ViewingMemo, WarningMemo};
use crate::engine::roster::Actor;
use crate::rules::save::{Departure, FileSaves, SaveId, Saving, Way};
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
    /// The oldest comes first.
    pub published: Vec<PublishMark>,
    /// They are in the order of their lines.
    pub loans: Vec<Loan>,
    /// Some of these may have been undone since. [`File::parked`] has the others.
    pub(super) cleanings: Vec<Cleaning>,
    pub(super) bookmarks: FxHashMap<SessionId, Bookmark>,
    /// When each session last landed here.
    pub(super) editors: FxHashMap<SessionId, Time>,
    /// The sessions that may have a refusal here which no landing has settled.
    pub refused: FxHashSet<SessionId>,
    /// It may hold uncommitted work.
    pub(super) pending: bool,
    /// The revision from which the journal would have to replay its weave.
    pub(super) checkpoint: Revision,
    /// The last landing, for as long as it may be amended.
    pub last: Option<Last>,
    pub activity: Activity,
}

/// What only the running daemon knows of a file.
#[derive(Default)]
pub struct Activity {
    pub unlanded: Option<Unlanded>,
    pub saving: FileSaves<Actor>,
    pub(super) viewings: Vec<Viewing>,
    pub(super) captures: Vec<Capture>,
    /// The process that created the file.
    pub creator: Option<ProcessId>,
    /// The process that made its last landing, which [`File::last`] forgets once that is sealed.
    pub changer: Option<ProcessId>,
    pub backup: Option<Backup>,
    /// The threads that have reached it as a backup under its present name, and were sent to look their path up again.
    pub turned_back: FxHashSet<u32>,
    /// [`File::note_warning`] explains these.
    warnings: FxHashMap<SessionId, Memo>,
    leftover: Option<Leftover>,
    leftover_memo: Memo,
}

/// The backup that a save under way began by making.
#[derive(Clone)]
pub struct Backup {
    pub file: FileId,
    pub saver: Actor,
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
    /// The sessions that have seen it while its save was under way, and where their bookmarks were before.
    pub(super) viewers: Vec<(SessionId, Bookmark)>,
    pub(super) _memo: Memo,
}

/// Bytes that went straight through to the disk and aren't journaled yet.
#[derive(Clone)]
pub struct Unlanded {
    pub actor: Actor,
    /// This is `None` for a rename or a delete whose landing has failed.
    pub save: Option<SaveId>,
    pub way: Way,
    /// The file as its last write left it.
    pub(super) left: Fingerprint,
    /// All that lies before these bytes is known to be as it was.
    pub(super) is_only_appended: bool,
    /// No handle is left to land them.
    pub is_orphan: bool,
}

/// A viewer's open, which moved a bookmark before anything was read.
pub(super) struct Viewing {
    pub session: SessionId,
    pub process: ProcessId,
    began: Instant,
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
        let memo = AmendableMemo { file: landing.file, rev: landing.rev, session: landing.session, process, save };
        Self { landing, process, save, viewers: Vec::new(), _memo: Memo::of(Topic::Amendable, &memo) }
    }
}

impl Viewing {
    pub fn new(memo: ViewingMemo) -> Self {
        let _memo = Memo::of(Topic::Viewing, &memo);
        Self { session: memo.session, process: memo.process, began: clock::now(), before: memo.before, _memo }
    }

    pub fn is_recent(&self) -> bool {
        clock::since(self.began) < LIMITS.viewer_read
    }

    /// Whether it is another session's viewer, and may yet be shown what the file holds now.
    pub fn is_under_way(&self, writer: SessionId) -> bool {
        self.session != writer && self.is_recent() && self.process.exists()
    }
}

impl Unlanded {
    /// Whether something beneath the mount has changed the file too, so that its bytes are no longer one writer's.
    pub(super) fn is_disturbed(&self, found: &Fingerprint) -> bool {
        self.left.ino != found.ino || self.left.size != found.size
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

    /// Turns a placeholder into no file at all, and leaves any other content as it is.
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
        let published = journal.publish_marks(self.id())?;
        self.loans = journal.loans(self.id())?;
        self.published = published;
        self.cleanings = journal.cleanings(self.id())?;
        for handover in journal.handovers(self.id())? {
            self.weave.hand_edit_over(&handover);
        }
        Ok(())
    }

    /// Whether another session ships this mark too.
    pub fn is_lent(&self, line: Option<LineId>, mark: &Mark) -> bool {
        Loan::of(&self.loans, line, mark).next().is_some()
    }

    /// From now on the last landing stays as it is, unless its save is still under way.
    pub fn seal(&mut self) {
        let save = self.last.as_ref().and_then(|last| last.save);
        let is_under_way = save.is_some_and(|save| self.saving(save).is_some());
        if !is_under_way {
            self.last = None;
        }
    }

    /// Seals the last landing even so. It is for what can't be taken back with a landing, such as a note on its lines.
    pub fn seal_regardless(&mut self) {
        self.last = None;
    }

    /// The file's last landing, if this save made it and may still amend it.
    pub(super) fn amendable_by(&self, save: Option<SaveId>) -> Option<&Last> {
        self.last.as_ref().filter(|last| save.is_some() && last.save == save)
    }

    /// Shows `look` the file without the landing that `save` may amend.
    pub fn before_amendment<T>(&mut self, save: Option<SaveId>, look: impl FnOnce(&Self) -> T) -> T {
        let Some(last) = self.amendable_by(save) else { return look(self) };
        let set_aside = SetAside { landing: Arc::clone(&last.landing), file: self };
        set_aside.file.weave.retract(&set_aside.landing.patch);
        look(set_aside.file)
    }

    /// The revision that a save began from, if it has landed since and nobody else has. A move of `HEAD` makes such a
    /// landing final, and the lines that it had cut off must keep their owners when the rest arrives.
    pub(super) fn start_of_landed_part(&self, save: SaveId) -> Option<Revision> {
        let saving = self.saving(save)?;
        let has_landed = saving.began_at < self.weave.rev();
        if has_landed && self.weave.steps_after(saving.began_at).all(|(_, step)| step.actor == saving.session) {
            return Some(saving.began_at);
        }
        None
    }

    pub fn saving(&self, save: SaveId) -> Option<&Saving<Actor>> {
        self.activity.saving.get(save)
    }

    /// The save whose bytes are in the file with no landing.
    pub fn unlanded_save(&self) -> Option<SaveId> {
        self.activity.unlanded.as_ref()?.save
    }

    /// The session whose bytes are in the file with no landing.
    pub fn unlanded_session(&self) -> Option<SessionId> {
        Some(self.activity.unlanded.as_ref()?.actor.session)
    }

    /// Whether a viewer of another session than the writer's may yet be shown what the file holds now.
    pub(super) fn is_being_viewed(&self, writer: SessionId) -> bool {
        self.activity.viewings.iter().any(|viewing| viewing.is_under_way(writer))
    }

    /// The last revision that holds no part of a save under way.
    pub fn whole_rev(&self) -> Revision {
        self.activity.saving.first_landing().map_or(self.weave.rev(), Revision::previous)
    }

    /// The inode that was last known to be at its path.
    pub fn inode(&self) -> u64 {
        self.last_fingerprint().ino
    }

    /// The size that it was last known to have.
    pub fn last_size(&self) -> u64 {
        self.last_fingerprint().size
    }

    pub(super) fn last_fingerprint(&self) -> &Fingerprint {
        match &self.activity.unlanded {
            Some(unlanded) => &unlanded.left,
            None => &self.row.fingerprint,
        }
    }

    /// Its leaving this path, if that is what its last landing did.
    pub fn departure_from(&self, path: &RepoPath) -> Option<Departure> {
        let rev = self.weave.rev();
        let step = self.weave.step(rev)?;
        let before = self.weave.shape_at(rev.previous());
        let to = if self.exists() { Some(self.path()) } else { None };
        if !before.exists || &before.path != path || to == Some(path) {
            return None;
        }
        // Once it has been committed, it is no step of a save.
        let (last_uncommitted, ..) = self.weave.pending_reshapings().next_back()?;
        if last_uncommitted.rev != rev {
            return None;
        }
        Some(Departure::new(path, to, step.actor, step.time))
    }

    pub fn leftover(&self) -> Option<Leftover> {
        self.activity.leftover
    }

    pub fn set_leftover(&mut self, how: Option<Leftover>) {
        self.activity.leftover = how;
        self.activity.leftover_memo = match how {
            Some(how) => Memo::of(Topic::Leftover, &LeftoverMemo { file: self.id(), how }),
            None => Memo::default(),
        };
    }

    /// A warning of its deletion comes only once. If the daemon dies, the warned program may not have heard it, so the
    /// next daemon has to know which that was.
    pub fn note_warning(&mut self, actor: &Actor) {
        let memo = WarningMemo { file: self.id(), session: actor.session, process: actor.process() };
        self.activity.warnings.entry(actor.session).or_default().set(Topic::Warning, &memo);
    }

    /// Whether it stands as a save would leave its backup.
    pub fn is_backup(&self) -> bool {
        let before = &self.weave.shape_at(self.weave.rev().previous()).path;
        self.leftover() == Some(Leftover::Backup)
            || self.departure_from(before).is_some_and(|departure| departure.is_backup())
    }

    /// The session whose running program has just made this file as the backup of one that it is saving.
    pub fn backed_up_by(&self) -> Option<SessionId> {
        let last = self.last.as_ref()?;
        if last.landing.time.age() < LIMITS.next_step && self.is_backup() && last.process?.exists() {
            return Some(last.landing.session);
        }
        None
    }

    /// Whether it is a large new file of which nothing has landed, and all of it that session's. Most such files
    /// are about to be renamed over another, and a landing of their own would cost more than that save.
    pub fn may_land_late(&self, session: SessionId) -> bool {
        self.weave.rev() == Revision::BASELINE
            && !self.exists()
            && self.unlanded_session() == Some(session)
            && self.last_size() >= LIMITS.late_landing
    }

    /// Whether its first landing is so recent that it may be a temporary file of a save that is still going on.
    pub fn is_young(&self) -> bool {
        self.weave.step(Revision(1)).is_some_and(|step| step.time.age() < LIMITS.next_step)
    }

    /// Whether forgetting the file would forget no more than one save by this session.
    pub fn is_only_from(&self, session: SessionId) -> bool {
        let is_new = !self.weave.shape_at(Revision::BASELINE).exists
            && !self.weave.head_shape().exists
            && self.published.is_empty();
        if !is_new || self.has_editor_besides(session) {
            return false;
        }
        let mut edits = self.weave.steps_after(Revision::BASELINE).filter(|(_, step)| !step.touched.is_empty());
        self.is_young() || edits.nth(1).is_none()
    }

    pub(super) fn has_editor_besides(&self, session: SessionId) -> bool {
        self.editors.keys().any(|&editor| editor != session)
    }

    pub(super) fn note_pending(&mut self) {
        self.pending = self.weave.pending_marks().next().is_some() || !self.weave.equals_head();
    }
}

/// Puts a landing back in the weave when dropped, also after a panic.
struct SetAside<'a> {
    file: &'a mut File,
    landing: Arc<Landing>,
}

impl Drop for SetAside<'_> {
    fn drop(&mut self) {
        self.file.weave.apply(&self.landing.patch, self.landing.session, self.landing.time);
    }
}
