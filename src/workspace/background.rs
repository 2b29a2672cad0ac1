//! Work behind the request path: the shadow repository, bookmarks, and SQLite's checkpoints.

use std::sync::Arc;
use std::time::Duration;

use git2::Oid;
use nix::errno::Errno;

use super::live::{State, surviving_panic};
use super::write::ONE_SAVE;
use super::{Content, Live, Workspace};
use crate::base::{RepoPath, Result, Revision, text};
use crate::journal::{FileId, Journal, Landing, LandingId, Op, Shadow};
use crate::weave::{Body, Snapshot};

const PAUSE: Duration = Duration::from_millis(500);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(5);
const BATCH: u32 = 4000;
const MAX_PACK_BYTES: usize = 16 << 20;

/// How many commits are linked under one hold of the lock.
const LINK_BATCH: usize = 200;

pub(super) struct ShadowWriter {
    shadow: Shadow,
    /// Its own connection, so that writers don't wait while it reads.
    journal: Journal,
}

/// A landing that can no longer be amended, with its author's name.
type Final = (LandingId, FileId, String);

type Change = (RepoPath, Option<(u32, Vec<u8>)>);

impl Live {
    /// Marks the workspace as mounted, and starts the thread that runs until it closes.
    pub fn start_background(self: &Arc<Self>) {
        let _ = self.with(|workspace| {
            workspace.start_serving();
            Ok(())
        });
        let live = self.clone();
        std::thread::spawn(move || {
            while live.wait_for_chores() {
                std::thread::sleep(PAUSE);
                if let Err(error) = surviving_panic(|| live.do_chores())
                    && !live.is_closed()
                {
                    tracing::warn!("writing behind failed, and will be tried again: {error}");
                    std::thread::sleep(PAUSE_AFTER_ERROR);
                }
            }
        });
    }

    fn wait_for_chores(&self) -> bool {
        let mut state = self.state.lock();
        self.chores.wait_while(&mut state, |state| matches!(state, State::Open(workspace) if !workspace.has_chores()));
        matches!(*state, State::Open(_))
    }

    fn do_chores(&self) -> Result<()> {
        self.with(|workspace| workspace.save_unsaved().map(|()| workspace.trim_memory()))?;
        let cleared = self.with(Workspace::clear_backlog);
        self.write_shadow(&mut self.shadow.lock(), false).and(cleared)?;
        self.shadow
            .lock()
            .as_mut()
            .map_or(Ok(()), |writer| writer.journal.checkpoint().and_then(|()| writer.shadow.tidy()))
    }

    /// Gives every landing so far its commit, which makes it final.
    pub fn flush_shadow(&self) -> Result<()> {
        self.write_shadow(&mut self.shadow.lock(), true)
    }

    /// Runs `prepare` in the transaction that drops every link. The next flush writes the repository anew.
    pub(super) fn discard_shadow<T>(&self, prepare: impl FnOnce(&mut Workspace) -> Result<T>) -> Result<T> {
        let mut slot = self.shadow.lock();
        *slot = None;
        self.discard_closed_shadow(prepare)
    }

    fn discard_closed_shadow<T>(&self, prepare: impl FnOnce(&mut Workspace) -> Result<T>) -> Result<T> {
        let prepared = self.with(|workspace| {
            workspace.unsaved.landings = true;
            workspace.transact(|workspace| workspace.journal.unlink_commits().and_then(|()| prepare(workspace)))
        })?;
        Shadow::discard(&self.store.shadow()).map(|()| prepared)
    }

    /// Starts from what the journal has linked. The journal has everything, so a repository that lacks that is redone.
    fn open_shadow(&self) -> Result<ShadowWriter> {
        let (tip, _) = self.with(|workspace| workspace.journal.shadow_progress())?;
        let shadow = match Shadow::open(&self.store.shadow(), tip) {
            Err(error) if error.errno() == Errno::ENOENT => {
                tracing::warn!("{error}; writing it again from the journal");
                self.discard_closed_shadow(|_| Ok(()))?;
                Shadow::open(&self.store.shadow(), None)
            }
            opened => opened,
        }?;
        Ok(ShadowWriter { shadow, journal: Journal::connect(&self.store.database())? })
    }

    /// After an error, `slot` is left empty.
    fn write_shadow(&self, slot: &mut Option<ShadowWriter>, everything: bool) -> Result<()> {
        let mut writer = slot.take().map_or_else(|| self.open_shadow(), Ok)?;
        let (_, mut after) = self.with(|workspace| workspace.journal.shadow_progress())?;
        let mut waiting = false;
        loop {
            let (batch, more) = self.with(|workspace| workspace.take_final(&mut after, everything, &mut waiting))?;
            let mut commits = Vec::new();
            for (index, (id, file, author)) in batch.iter().enumerate() {
                commits.extend(writer.commit(*id, *file, author)?.map(|commit| (*id, *file, commit)));
                if index + 1 == batch.len() || writer.shadow.unflushed_bytes() > MAX_PACK_BYTES {
                    writer.shadow.flush()?;
                    for commits in std::mem::take(&mut commits).chunks(LINK_BATCH) {
                        self.with(|workspace| workspace.transact(|workspace| workspace.journal.link_commits(commits)))?;
                    }
                }
            }
            if !more {
                break;
            }
        }
        *slot = Some(writer);
        Ok(())
    }
}

impl Workspace {
    pub(super) fn has_chores(&self) -> bool {
        let unsaved = &self.unsaved;
        unsaved.landings
            || !self.backlog.is_empty()
            || !unsaved.sessions.is_empty()
            || !unsaved.bookmarks.is_empty()
            || !unsaved.reads.is_empty()
    }

    /// Seals the next landings that no save can still amend, and says whether to ask again.
    fn take_final(
        &mut self,
        after: &mut LandingId,
        everything: bool,
        waiting: &mut bool,
    ) -> Result<(Vec<Final>, bool)> {
        let found = self.journal.unshadowed(*after, BATCH)?;
        let mut more = found.len() == BATCH as usize;
        let mut batch = Vec::new();
        for (id, file, session, time) in found {
            // With a commit of its own, the move to a backup would leave the save a new file, all the saver's.
            let begins_save = self.files.get(&file).is_some_and(|file| {
                file.last.as_ref().is_some_and(|last| last.id == id && last.patch.takes_file())
                    && file.backed_up_by().is_some()
            });
            if begins_save || (!everything && time.age() <= ONE_SAVE && time <= crate::base::Time::now()) {
                (*waiting, more) = (true, false);
                break;
            }
            *after = id;
            if let Some(file) =
                self.files.get_mut(&file).filter(|file| file.last.as_ref().is_some_and(|last| last.id == id))
            {
                // Closing the handle brings the thread back.
                if !everything
                    && file
                        .last
                        .as_ref()
                        .and_then(|last| last.writer)
                        .is_some_and(|writer| self.writers.contains_key(&writer))
                {
                    continue;
                }
                file.seal();
            }
            batch.push((id, file, self.name(session).to_owned()));
        }
        self.unsaved.landings = *waiting || more || !batch.is_empty();
        Ok((batch, more))
    }
}

impl ShadowWriter {
    /// `None` for a temporary file's landing that has been erased meanwhile.
    fn commit(&mut self, id: LandingId, file: FileId, author: &str) -> Result<Option<Oid>> {
        let Some(landing) = self.journal.landing_by_id(id, file)? else { return Ok(None) };
        let (before, after) = (&landing.patch.before, &landing.patch.after);
        if landing.rev == Revision(1) && before.exists {
            let baseline = self.change(self.journal.baseline(landing.file)?)?;
            self.shadow.commit("ortak", landing.time, &format!("baseline {}\n", before.path), vec![baseline])?;
        }
        let mut changes = vec![self.change(self.result_of(&landing)?)?];
        if before.exists && before.path != after.path {
            changes.insert(0, (before.path.clone(), None));
        }
        let note = landing.note.as_ref().map(|note| format!("{}\n\n", text::block(note))).unwrap_or_default();
        let command =
            landing.command.as_ref().map(|command| format!("Command: {}\n", text::line(command))).unwrap_or_default();
        let message =
            format!("{} {}\n\n{note}Revision: {}\n{command}", Op::of(&landing.patch), after.path, landing.rev);
        self.shadow.commit(author, landing.time, &message, changes).map(Some)
    }

    /// Patches the last commit's text where that works, which spares replaying the file's history.
    fn result_of(&self, landing: &Landing) -> Result<Snapshot> {
        let before = &landing.patch.before;
        let old = match before.exists {
            true => {
                self.shadow.content(&before.path)?.map(|bytes| Content::new(&before.path, before.mode, bytes).snapshot)
            }
            false => Some(Snapshot::absent(before.path.clone())),
        };
        match old.and_then(|old| landing.patch.applied_to(&old)) {
            Some(new) => Ok(new),
            None => Ok(self.journal.weave(landing.file)?.0.at(landing.rev)),
        }
    }

    fn change(&self, snapshot: Snapshot) -> Result<Change> {
        let bytes = match snapshot.body {
            Body::Text(text) => text,
            Body::Whole(token) => self
                .journal
                .blob(&token)?
                .unwrap_or_else(|| format!("ortak did not keep this content ({token})\n").into()),
        };
        Ok((snapshot.path, snapshot.mode.map(|mode| (mode.git_bits(), bytes))))
    }
}
