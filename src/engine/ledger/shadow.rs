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

/// How many landings are listed at once.
const BATCH: u32 = 4000;

/// New objects go to the disk once they take this many bytes of memory.
const MAX_PACK_BYTES: usize = 16 << 20;

/// How many files may be in the middle of a run of appends. Each is held in memory.
const MAX_RUNS: usize = 16;

/// How many commits are linked in one transaction, which saves wait for.
const LINK_BATCH: usize = 200;

pub struct ShadowWriter {
    ledger: Arc<Ledger>,
    store: Store,
    /// It is empty until it is first needed, and after an error. Take this lock before the ledger's.
    open: Mutex<Option<OpenShadow>>,
}

struct OpenShadow {
    shadow: Shadow,
    /// A connection of its own, for reading landings.
    journal: Journal,
    roster: Arc<Roster>,
    /// The runs of appends that have no commit yet, oldest first.
    runs: Vec<Appends>,
    /// The commits that the journal doesn't know of yet.
    unlinked: Vec<(LandingId, FileId, Oid)>,
}

/// A path, and the mode and the bytes that a commit gives it. With `None` the commit removes it.
type TreeEdit = (RepoPath, Option<(u32, Vec<u8>)>);

/// Which landings are to get their commits.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// Only those that are too old for a save's next step to amend them.
    Settled,
    Everything,
}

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
        let is_behind = self.write(&mut slot, Scope::Settled)?;
        if let Some(open) = &mut *slot {
            open.shadow.tidy()?;
        }
        Ok(is_behind)
    }

    /// Gives every whole landing so far its commit, which makes it final.
    pub fn flush(&self) -> Result<()> {
        self.write(&mut self.open.lock(), Scope::Everything)?;
        Ok(())
    }

    pub fn check(&self) -> Result<()> {
        let mut slot = self.open.lock();
        self.write(&mut slot, Scope::Everything)?;
        Shadow::check(&self.store.shadow(), &self.ledger.journal.read()?.linked_commits()?)
    }

    /// Runs `work` with the repository closed, and then drops it. `work` must drop every link to it.
    /// The next flush writes it anew.
    pub fn discard<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.while_closed(|| {
            let done = work()?;
            self.ledger.call_for_chores();
            Shadow::discard(&self.store.shadow())?;
            Ok(done)
        })
    }

    pub fn while_closed<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut slot = self.open.lock();
        *slot = None;
        work()
    }

    /// Starts from what the journal has linked. The journal has everything, so a repository that lacks that is redone.
    fn open(&self) -> Result<OpenShadow> {
        let (tip, _) = self.ledger.journal.read()?.shadow_progress()?;
        let shadow = match Shadow::open(&self.store.shadow(), tip) {
            Err(error) if error.is(Errno::ENOENT) => {
                tracing::warn!("{error}; writing it again from the journal");
                self.ledger.journal.write(Journal::unlink_commits)?;
                Shadow::discard(&self.store.shadow())?;
                Shadow::open(&self.store.shadow(), None)?
            }
            opened => opened?,
        };
        Ok(OpenShadow {
            shadow,
            journal: Journal::connect(&self.store.database())?,
            roster: Arc::clone(&self.ledger.roster),
            runs: Vec::new(),
            unlinked: Vec::new(),
        })
    }

    /// Says whether it has stopped at a landing that is too recent. After an error the slot stays empty.
    fn write(&self, slot: &mut Option<OpenShadow>, scope: Scope) -> Result<bool> {
        let mut open = match slot.take() {
            Some(open) => open,
            None => self.open()?,
        };
        let is_behind = self.add_landings(&mut open, scope)?;
        open.link(&self.ledger.journal)?;
        *slot = Some(open);
        Ok(is_behind)
    }

    fn add_landings(&self, open: &mut OpenShadow, scope: Scope) -> Result<bool> {
        let journal = &self.ledger.journal;
        let (_, mut after) = journal.read()?.shadow_progress()?;
        loop {
            let found = journal.read()?.unshadowed(after, BATCH)?;
            for listed in &found {
                match self.seal(listed, scope)? {
                    Readiness::Recent => return Ok(true),
                    Readiness::UnderWay => {}
                    Readiness::Final => open.add(listed)?,
                }
                after = listed.id;
                if open.shadow.unflushed_bytes() > MAX_PACK_BYTES || open.unlinked.len() >= BATCH as usize {
                    open.link(journal)?;
                }
            }
            if found.len() < BATCH as usize {
                return Ok(false);
            }
        }
    }

    /// Makes the landing final if no save can still amend it.
    fn seal(&self, listed: &Unshadowed, scope: Scope) -> Result<Readiness> {
        // A landing from the future, after the clock was set back, would otherwise hold up all the rest.
        if scope == Scope::Settled && listed.time.age() <= LIMITS.next_step && listed.time <= Time::now() {
            return Ok(Readiness::Recent);
        }
        let mut locked = self.ledger.lock_files(&[listed.file])?;
        let Some(file) = locked.if_in_memory(listed.file) else { return Ok(Readiness::Final) };
        let Some(last) = file.last.as_ref().filter(|last| last.landing.rev == listed.rev) else {
            return Ok(Readiness::Final);
        };
        let is_amended = last.landing.time != listed.time;
        // With a commit of its own, the move to a backup would leave the save a new file, all the saver's.
        if is_amended || (last.landing.patch.takes_file() && file.backed_up_by().is_some()) {
            return Ok(Readiness::Recent);
        }
        file.seal();
        Ok(if file.last.is_some() { Readiness::UnderWay } else { Readiness::Final })
    }
}

impl OpenShadow {
    /// Puts the commits so far on the disk, and tells the journal of them.
    fn link(&mut self, journal: &SharedJournal) -> Result<()> {
        self.end_runs(|_| true)?;
        if self.unlinked.is_empty() {
            return Ok(());
        }
        self.shadow.flush()?;
        for batch in std::mem::take(&mut self.unlinked).chunks(LINK_BATCH) {
            journal.write(|journal| journal.link_commits(batch))?;
        }
        Ok(())
    }

    fn add(&mut self, listed: &Unshadowed) -> Result<()> {
        // A temporary file's landing may have been erased meanwhile.
        let Some(mut landing) = self.journal.landing_as_listed(listed)? else { return Ok(()) };
        for run in &mut self.runs {
            if run.file == landing.file && run.take(listed.id, &landing) {
                return Ok(());
            }
        }
        // Any change but an edit may be about another file's path.
        let op = Op::of(&landing.patch);
        let ends_all = op != Op::Edit || self.runs.len() >= MAX_RUNS;
        self.end_runs(|run| ends_all || run.file == landing.file)?;

        let before = &landing.patch.before;
        if landing.rev == Revision(1) && before.exists {
            let baseline = self.tree_edit(self.journal.baseline(landing.file)?)?;
            self.shadow.commit("ortak", landing.time, &format!("baseline {}\n", before.path), vec![baseline])?;
        }
        let mut old = None;
        if before.exists
            && landing.patch.after.exists
            && let Some(text) = self.shadow.content(&before.path)?
        {
            match Appends::start(listed.id, &landing, text) {
                Ok(run) => {
                    self.runs.push(run);
                    return Ok(());
                }
                Err(text) => old = Some(text),
            }
        }
        let content = self.result_of(&landing, old)?;
        // The hunks of a large change would otherwise be in memory beside the objects that are made of it.
        landing.patch.hunks.clear();
        let commit = self.commit(&landing, op, content)?;
        self.unlinked.push((listed.id, listed.file, commit));
        Ok(())
    }

    fn end_runs(&mut self, is_ending: impl Fn(&Appends) -> bool) -> Result<()> {
        let ending: Vec<_> = self.runs.extract_if(.., |run| is_ending(run)).collect();
        for mut run in ending {
            let file = run.file;
            let landings = std::mem::take(&mut run.landings);
            let commit = match self.journal.landing(file, run.last)? {
                Some(only) if run.first == run.last => self.commit(&only, Op::Edit, run.into_content())?,
                _ => self.commit_run(run)?,
            };
            for landing in landings {
                self.unlinked.push((landing, file, commit));
            }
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
        self.shadow.commit(author, time, &message, vec![self.tree_edit(content)?])
    }

    fn commit(&mut self, landing: &Landing, op: Op, content: Snapshot) -> Result<Oid> {
        let Patch { before, after, .. } = &landing.patch;
        let mut edits = Vec::new();
        if before.exists && before.path != after.path {
            edits.push((before.path.clone(), None));
        }
        edits.push(self.tree_edit(content)?);

        let mut message = format!("{op} {}\n\n", after.path);
        if let Some(note) = &landing.note {
            message += &format!("{}\n\n", text::block(note));
        }
        message += &format!("Revision: {}\n", landing.rev);
        // Every agent can read the shadow repository, so it has no command line.
        if let Some(program) = &landing.program {
            message += &format!("Program: {}\n", text::line(program));
        }
        self.shadow.commit(&self.roster.name(landing.session), landing.time, &message, edits)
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

    fn tree_edit(&self, snapshot: Snapshot) -> Result<TreeEdit> {
        let bytes = match snapshot.body {
            Body::Text(text) => text,
            Body::Whole(token) => match self.journal.blob(&token)? {
                Some(bytes) => bytes,
                None => format!("ortak did not keep this content ({token})\n").into(),
            },
        };
        Ok((snapshot.path, snapshot.mode.map(|mode| (mode.git_bits(), bytes))))
    }
}
