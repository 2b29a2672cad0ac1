//! Gives each landing its commit in the shadow repository, once no save can amend it.

use std::sync::Arc;

use git2::Oid;
use nix::errno::Errno;
use parking_lot::Mutex;

use super::shared::Ledger;
use crate::base::{RepoPath, Result, Revision, Time, text};
use crate::content::Content;
use crate::journal::{Journal, Landing, Op, Shadow, Store, Unshadowed};
use crate::save::ONE_SAVE;
use crate::weave::{Body, Snapshot};

const BATCH: u32 = 4000;
const MAX_PACK_BYTES: usize = 16 << 20;

/// How many commits are linked in one transaction, which saves wait for.
const LINK_BATCH: usize = 200;

pub struct ShadowWriter {
    ledger: Arc<Ledger>,
    store: Store,
    /// Before the ledger's locks. Empty until it is first needed, and after an error.
    open: Mutex<Option<Open>>,
}

struct Open {
    shadow: Shadow,
    journal: Journal,
}

type Change = (RepoPath, Option<(u32, Vec<u8>)>);

enum Readiness {
    Final,
    /// Its save is still under way. Later landings may go ahead, and the save's end brings the writer back.
    UnderWay,
    /// It may yet be amended, and the landings after it wait too.
    Recent,
}

impl ShadowWriter {
    pub fn new(ledger: Arc<Ledger>, store: Store) -> Self {
        Self { ledger, store, open: Mutex::default() }
    }

    /// Commits the landings that are final by now, and says whether others are still too recent.
    pub fn catch_up(&self) -> Result<bool> {
        let mut slot = self.open.lock();
        let is_behind = self.write(&mut slot, false)?;
        slot.as_mut().map_or(Ok(()), |open| open.shadow.tidy()).map(|()| is_behind)
    }

    /// Gives every whole landing so far its commit, which makes it final.
    pub fn flush(&self) -> Result<()> {
        self.write(&mut self.open.lock(), true).map(drop)
    }

    pub fn check(&self) -> Result<()> {
        let mut slot = self.open.lock();
        self.write(&mut slot, true)?;
        Shadow::check(&self.store.shadow(), &self.ledger.journal.read()?.linked_commits()?)
    }

    /// Runs `work` with the repository closed, and then drops it. `work` must drop every link to it.
    /// The next flush writes it anew.
    pub fn discard<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.while_closed(|| {
            let done = work()?;
            self.ledger.call_for_chores();
            Shadow::discard(&self.store.shadow()).map(|()| done)
        })
    }

    pub fn while_closed<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut slot = self.open.lock();
        *slot = None;
        work()
    }

    /// Starts from what the journal has linked. The journal has everything, so a repository that lacks that is redone.
    fn open(&self) -> Result<Open> {
        let (tip, _) = self.ledger.journal.read()?.shadow_progress()?;
        let shadow = match Shadow::open(&self.store.shadow(), tip) {
            Err(error) if error.errno() == Errno::ENOENT => {
                tracing::warn!("{error}; writing it again from the journal");
                self.ledger.journal.write(Journal::unlink_commits)?;
                Shadow::discard(&self.store.shadow())?;
                Shadow::open(&self.store.shadow(), None)
            }
            opened => opened,
        }?;
        Ok(Open { shadow, journal: Journal::connect(&self.store.database())? })
    }

    fn write(&self, slot: &mut Option<Open>, everything: bool) -> Result<bool> {
        let (journal, mut open) = (&self.ledger.journal, slot.take().map_or_else(|| self.open(), Ok)?);
        let (_, mut after) = journal.read()?.shadow_progress()?;
        let mut commits = Vec::new();
        let link = |open: &mut Open, commits: &mut Vec<_>| {
            open.shadow.flush()?;
            std::mem::take(commits).chunks(LINK_BATCH).try_for_each(|some| journal.write(|it| it.link_commits(some)))
        };
        let is_behind = 'all: loop {
            let found = journal.read()?.unshadowed(after, BATCH)?;
            for listed in &found {
                match self.seal(listed, everything)? {
                    Readiness::Recent => break 'all true,
                    Readiness::UnderWay => {}
                    Readiness::Final => {
                        let commit = open.commit(listed, &self.ledger.roster.name(listed.session))?;
                        commits.extend(commit.map(|commit| (listed.id, listed.file, commit)));
                    }
                }
                after = listed.id;
                if open.shadow.unflushed_bytes() > MAX_PACK_BYTES || commits.len() >= BATCH as usize {
                    link(&mut open, &mut commits)?;
                }
            }
            if found.len() < BATCH as usize {
                break false;
            }
        };
        if !commits.is_empty() {
            link(&mut open, &mut commits)?;
        }
        *slot = Some(open);
        Ok(is_behind)
    }

    /// Makes the landing final if no save can still amend it.
    fn seal(&self, listed: &Unshadowed, everything: bool) -> Result<Readiness> {
        if !everything && listed.time.age() <= ONE_SAVE && listed.time <= Time::now() {
            return Ok(Readiness::Recent);
        }
        let mut locked = self.ledger.lock_files(&[listed.file])?;
        let Some(file) = locked.if_in_memory(listed.file) else { return Ok(Readiness::Final) };
        let Some(last) = file.last.as_ref().filter(|last| last.landing.rev == listed.rev) else {
            return Ok(Readiness::Final);
        };
        // With a commit of its own, the move to a backup would leave the save a new file, all the saver's.
        if last.landing.time != listed.time || (last.landing.patch.takes_file() && file.backed_up_by().is_some()) {
            return Ok(Readiness::Recent);
        }
        file.seal();
        Ok(if file.last.is_some() { Readiness::UnderWay } else { Readiness::Final })
    }
}

impl Open {
    /// `None` for a temporary file's landing that has been erased meanwhile.
    fn commit(&mut self, listed: &Unshadowed, author: &str) -> Result<Option<Oid>> {
        let Some(landing) = self.journal.landing_as_listed(listed)? else { return Ok(None) };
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
        // Every agent can read the shadow repository, so it has no command line.
        let program =
            landing.program.as_ref().map(|program| format!("Program: {}\n", text::line(program))).unwrap_or_default();
        let message =
            format!("{} {}\n\n{note}Revision: {}\n{program}", Op::of(&landing.patch), after.path, landing.rev);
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
