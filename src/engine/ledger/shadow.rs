//! Gives each landing its commit in the shadow repository, once no save can amend it.

use std::sync::Arc;

use git2::Oid;
use nix::errno::Errno;
use parking_lot::Mutex;

use super::shadow_appends::Appends;
use super::shared::Ledger;
use crate::engine::roster::Roster;
use crate::rules::weave::{Body, Patch, Snapshot};
use crate::rules::{LIMITS, RepoPath, Result, Revision, Time, text};
use crate::store::journal::{FileId, Journal, Landing, LandingId, Op, Shadow, SharedJournal, Store, Unshadowed};
use crate::system::content::Content;

const BATCH: u32 = 4000;
const MAX_PACK_BYTES: usize = 16 << 20;

/// How many files may be in the middle of a run of appends. Each is held in memory.
const MAX_RUNS: usize = 16;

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
    roster: Arc<Roster>,
    /// The runs of appends that have no commit yet, oldest first.
    runs: Vec<Appends>,
    /// The commits that the journal doesn't know of yet.
    unlinked: Vec<(LandingId, FileId, Oid)>,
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
        let journal = Journal::connect(&self.store.database())?;
        Ok(Open { shadow, journal, roster: Arc::clone(&self.ledger.roster), runs: Vec::new(), unlinked: Vec::new() })
    }

    fn write(&self, slot: &mut Option<Open>, everything: bool) -> Result<bool> {
        let (journal, mut open) = (&self.ledger.journal, slot.take().map_or_else(|| self.open(), Ok)?);
        let (_, mut after) = journal.read()?.shadow_progress()?;
        let is_behind = 'all: loop {
            let found = journal.read()?.unshadowed(after, BATCH)?;
            for listed in &found {
                match self.seal(listed, everything)? {
                    Readiness::Recent => break 'all true,
                    Readiness::UnderWay => {}
                    Readiness::Final => open.add(listed)?,
                }
                after = listed.id;
                if open.shadow.unflushed_bytes() > MAX_PACK_BYTES || open.unlinked.len() >= BATCH as usize {
                    open.link(journal)?;
                }
            }
            if found.len() < BATCH as usize {
                break false;
            }
        };
        open.link(journal)?;
        *slot = Some(open);
        Ok(is_behind)
    }

    /// Makes the landing final if no save can still amend it.
    fn seal(&self, listed: &Unshadowed, everything: bool) -> Result<Readiness> {
        if !everything && listed.time.age() <= LIMITS.next_step && listed.time <= Time::now() {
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
    /// Puts the commits so far on the disk, and tells the journal of them.
    fn link(&mut self, journal: &SharedJournal) -> Result<()> {
        self.end_runs(|_| true)?;
        if self.unlinked.is_empty() {
            return Ok(());
        }
        self.shadow.flush()?;
        for some in std::mem::take(&mut self.unlinked).chunks(LINK_BATCH) {
            journal.write(|journal| journal.link_commits(some))?;
        }
        Ok(())
    }

    fn add(&mut self, listed: &Unshadowed) -> Result<()> {
        // A temporary file's landing may have been erased meanwhile.
        let Some(mut landing) = self.journal.landing_as_listed(listed)? else { return Ok(()) };
        if self.runs.iter_mut().any(|run| run.file == landing.file && run.take(listed.id, &landing)) {
            return Ok(());
        }
        // Any change but an edit may be about another file's path.
        let ends_all = Op::of(&landing.patch) != Op::Edit || self.runs.len() >= MAX_RUNS;
        self.end_runs(|run| ends_all || run.file == landing.file)?;
        let before = &landing.patch.before;
        if landing.rev == Revision(1) && before.exists {
            let baseline = self.change(self.journal.baseline(landing.file)?)?;
            self.shadow.commit("ortak", landing.time, &format!("baseline {}\n", before.path), vec![baseline])?;
        }
        let is_edit = before.exists && landing.patch.after.exists;
        let mut old = if is_edit { self.shadow.content(&before.path)? } else { None };
        if let Some(text) = old.take() {
            match Appends::start(listed.id, &landing, text) {
                Ok(run) => {
                    self.runs.push(run);
                    return Ok(());
                }
                Err(text) => old = Some(text),
            }
        }
        let content = self.result_of(&landing, old)?;
        let op = Op::of(&landing.patch);
        landing.patch.hunks.clear();
        let commit = self.commit(&landing, op, content)?;
        self.unlinked.push((listed.id, listed.file, commit));
        Ok(())
    }

    fn end_runs(&mut self, is_ending: impl Fn(&Appends) -> bool) -> Result<()> {
        for mut run in Vec::from_iter(self.runs.extract_if(.., |run| is_ending(run))) {
            let file = run.file;
            let ids = std::mem::take(&mut run.landings);
            let commit = match self.journal.landing(file, run.last)? {
                Some(only) if run.first == run.last => self.commit(&only, Op::Edit, run.into_content())?,
                _ => self.commit_run(run)?,
            };
            self.unlinked.extend(ids.into_iter().map(|id| (id, file, commit)));
        }
        Ok(())
    }

    fn commit_run(&mut self, run: Appends) -> Result<Oid> {
        let names: Vec<_> = run.sessions.iter().map(|&session| self.roster.name(session)).collect();
        let author = if let [name] = &names[..] { name } else { "ortak" };
        let time = run.time;
        let details = format!("Revisions: {} to {}\nSessions: {}\n", run.first, run.last, names.join(", "));
        let content = run.into_content();
        let message = format!("append to {}\n\n{details}", content.path);
        self.shadow.commit(author, time, &message, vec![self.change(content)?])
    }

    fn commit(&mut self, landing: &Landing, op: Op, content: Snapshot) -> Result<Oid> {
        let Patch { before, after, .. } = &landing.patch;
        let mut changes = vec![self.change(content)?];
        if before.exists && before.path != after.path {
            changes.insert(0, (before.path.clone(), None));
        }
        let note = landing.note.as_ref().map(|note| format!("{}\n\n", text::block(note))).unwrap_or_default();
        // Every agent can read the shadow repository, so it has no command line.
        let program =
            landing.program.as_ref().map(|program| format!("Program: {}\n", text::line(program))).unwrap_or_default();
        let message = format!("{op} {}\n\n{note}Revision: {}\n{program}", after.path, landing.rev);
        self.shadow.commit(&self.roster.name(landing.session), landing.time, &message, changes)
    }

    /// Patches the last commit's text where that works, which spares replaying the file's history.
    fn result_of(&self, landing: &Landing, old: Option<Vec<u8>>) -> Result<Snapshot> {
        let Patch { before, after, .. } = &landing.patch;
        if !after.exists {
            return Ok(Snapshot::absent(after.path.clone()));
        }
        let old = if before.exists {
            old.map(|bytes| Content::new(&before.path, before.mode, bytes).snapshot)
        } else {
            Some(Snapshot::absent(before.path.clone()))
        };
        match old.and_then(|old| landing.patch.applied_to(&old)) {
            Some(new) => Ok(new),
            None => Ok(self.journal.replay_until(landing.file, landing.rev)?.current()),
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
