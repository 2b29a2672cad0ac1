//! Which paths have a history, and who has lately read them without seeing them.
//!
//! It has a lock of its own, so that `rg` and builds never wait for a writer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;

use crate::base::{Fingerprint, RepoPath, Revision, SessionId};
use crate::caller::{Caller, Identity, ProcessId};
use crate::journal::{FileId, FileRow};
use crate::roster::Actor;

const MAX_SCANS: usize = 16;

#[derive(Default)]
pub struct Index {
    slots: BTreeMap<RepoPath, Slot>,
    paths: FxHashMap<FileId, RepoPath>,
    /// Reads of files with no history that the journal doesn't have yet: by whom, and whether of all of it.
    pub early_reads: FxHashMap<RepoPath, Vec<(SessionId, bool)>>,
}

pub struct Slot {
    pub file: FileId,
    pub rev: Revision,
    pub fingerprint: Fingerprint,
    /// When it was last changed or opened for writing, in this run of the daemon.
    pub stirred: Option<Instant>,
    pub readers: Readers,
}

#[derive(Default)]
pub struct Readers {
    /// Oldest first, one for each process.
    pub scans: Vec<Scan>,
    /// Who is half way through saving the file.
    saver: Option<Actor>,
    /// Another session has opened the file since that save began.
    pub has_caught_save: bool,
}

/// A process's last read of a file.
pub struct Scan {
    pub caller: Arc<Caller>,
    pub rev: Revision,
    /// What it had read before that.
    earlier: Revision,
    at: Instant,
    view: View,
    /// For a process that was refused here: when it first read each revision since.
    pub since_refusal: Option<Vec<(Revision, Instant)>>,
}

#[derive(Clone, Copy, PartialEq)]
enum View {
    /// It was refused, and has read nothing itself.
    Unread,
    Whole,
    /// Read during another's save, which has written nothing since.
    Midway,
    /// That session's save went on afterwards, or was taken back.
    Torn(SessionId),
}

impl Readers {
    pub fn by(&self, process: ProcessId) -> Option<&Scan> {
        self.scans.iter().find(|scan| scan.caller.process.id == process)
    }

    fn renew(&mut self, caller: &Arc<Caller>) -> Scan {
        let caller = Arc::clone(caller);
        match self.scans.iter().position(|scan| scan.caller.process.id == caller.process.id) {
            Some(known) => Scan { caller, ..self.scans.remove(known) },
            None => {
                let (rev, at) = (Revision::BASELINE, Instant::now());
                Scan { caller, rev, earlier: rev, at, view: View::Unread, since_refusal: None }
            }
        }
    }

    /// Whose save went on after the process's last read, or else after its session's.
    pub fn torn_by(&self, caller: &Caller) -> Option<SessionId> {
        let reads = || self.scans.iter().filter(|scan| scan.view != View::Unread);
        let own = reads().find(|scan| scan.caller.process.id == caller.process.id);
        match own.or_else(|| reads().rfind(|scan| scan.caller.shares_session_with(caller)))?.view {
            View::Torn(saver) => Some(saver),
            _ => None,
        }
    }

    fn keep(&mut self, scan: Scan) {
        self.scans.push(scan);
        if self.scans.len() > MAX_SCANS {
            // A stream of short-lived readers must not push out an editor's one read.
            let alike = |a: &Caller, b: &Caller| a.process.exe == b.process.exe && a.shares_session_with(b);
            let repeated = |&index: &usize| {
                self.scans[index + 1..].iter().any(|later| alike(&self.scans[index].caller, &later.caller))
            };
            if let Some(index) = (0..MAX_SCANS).find(repeated).or((self.scans.len() > 8 * MAX_SCANS).then_some(0)) {
                self.scans.remove(index);
            }
        }
    }

    fn note_scan(&mut self, caller: &Arc<Caller>, rev: Revision) {
        let is_midway = self.saver.as_ref().is_some_and(|saver| !saver.is(|it| it.shares_session_with(caller)));
        self.has_caught_save |= is_midway;
        let (last, view) = (self.renew(caller), if is_midway { View::Midway } else { View::Whole });
        let mut scan = Scan { rev, earlier: last.rev, at: Instant::now(), view, ..last };
        if let Some(reads) = scan.since_refusal.as_mut().filter(|it| it.last().is_none_or(|(last, _)| *last != rev)) {
            reads.drain(..reads.len().saturating_sub(MAX_SCANS));
            reads.push((rev, Instant::now()));
        }
        self.keep(scan);
    }

    pub fn note_refusal(&mut self, caller: &Arc<Caller>) {
        let mut scan = self.renew(caller);
        scan.since_refusal.get_or_insert_default();
        self.keep(scan);
    }

    /// The revisions above `rev` are being rewritten, so nobody has read them.
    pub fn unread_above(&mut self, rev: Revision) {
        for scan in &mut self.scans {
            (scan.rev, scan.earlier) = (scan.rev.min(rev), scan.earlier.min(rev));
            scan.since_refusal.iter_mut().for_each(|reads| reads.retain(|(read, _)| *read <= rev));
        }
    }

    /// The process's last read was only for a copy.
    pub fn unread_by(&mut self, process: ProcessId) {
        for scan in self.scans.iter_mut().filter(|scan| scan.caller.process.id == process) {
            scan.rev = scan.earlier;
            scan.since_refusal.iter_mut().for_each(|reads| reads.retain(|(read, _)| *read <= scan.earlier));
        }
    }

    pub fn has_read_since(&self, agent: &str, since: Option<Instant>) -> bool {
        let is_its = |scan: &Scan| matches!(&scan.caller.identity, Identity::Agent(name) if name.as_str() == agent);
        self.scans.iter().any(|scan| Some(scan.at) >= since && scan.view != View::Unread && is_its(scan))
    }

    /// No save is under way any more. Whoever read after the last write has read all of it.
    pub fn stop_saving(&mut self) {
        (self.saver, self.has_caught_save) = (None, false);
        self.scans.iter_mut().filter(|scan| scan.view == View::Midway).for_each(|scan| scan.view = View::Whole);
    }

    /// A save changes the file, for the first time or again.
    pub fn go_on_saving(&mut self, saver: &Actor) {
        self.saver = Some(saver.clone());
        let midway = self.scans.iter_mut().filter(|scan| scan.view == View::Midway);
        midway.for_each(|scan| scan.view = View::Torn(saver.session));
    }

    /// This process opened the file just before the save began.
    pub fn catch_midway(&mut self, process: ProcessId) {
        self.scans.iter_mut().filter(|scan| scan.caller.process.id == process).for_each(|it| it.view = View::Midway);
    }
}

impl Slot {
    /// Whether a read that is no seeing could ever matter.
    pub fn minds_scans(&self) -> bool {
        self.rev > Revision::BASELINE || self.readers.saver.is_some() || !self.readers.scans.is_empty()
    }
}

impl Index {
    pub fn new(files: Vec<FileRow>) -> Self {
        let mut index = Self::default();
        files.iter().for_each(|row| index.put(row, Readers::default()));
        index.slots.values_mut().for_each(|slot| slot.stirred = None);
        index
    }

    pub fn get(&self, path: &RepoPath) -> Option<&Slot> {
        self.slots.get(path)
    }

    /// The slot at this row's path, if it is that file's.
    pub fn of(&mut self, row: &FileRow) -> Option<&mut Slot> {
        self.slots.get_mut(&row.path).filter(|slot| slot.file == row.id)
    }

    /// `None` for a file that doesn't hold its path.
    pub fn path_of(&self, file: FileId) -> Option<&RepoPath> {
        self.paths.get(&file)
    }

    /// Says whether the read counts, which it doesn't once a rename has put another inode at the path.
    pub fn note_scan(&mut self, path: &RepoPath, ino: u64, caller: &Arc<Caller>) -> bool {
        let slot = self.slots.get_mut(path).filter(|slot| slot.fingerprint.ino == ino || slot.readers.saver.is_some());
        slot.map(|slot| slot.readers.note_scan(caller, slot.rev)).is_some()
    }

    pub fn note_refusal(&mut self, path: &RepoPath, caller: &Arc<Caller>) {
        self.slots.get_mut(path).into_iter().for_each(|slot| slot.readers.note_refusal(caller));
    }

    /// Notes the read only if the file has no history, and says whether it did.
    pub fn note_early_read(&mut self, path: &RepoPath, session: SessionId, is_whole: bool) -> bool {
        let is_early = !self.slots.contains_key(path);
        if is_early {
            let reads = self.early_reads.entry(path.clone()).or_default();
            reads.extend((!reads.contains(&(session, is_whole))).then_some((session, is_whole)));
        }
        is_early
    }

    /// The path itself and everything below it.
    pub fn under<'a>(&'a self, folder: &'a RepoPath) -> impl Iterator<Item = (&'a RepoPath, &'a Slot)> {
        let sharing_prefix =
            self.slots.range(folder..).take_while(|(path, _)| path.as_bytes().starts_with(folder.as_bytes()));
        sharing_prefix.filter(|(path, _)| path.below(folder).is_some())
    }

    /// Removes the file's slot, and hands back its readers.
    pub fn take(&mut self, file: FileId) -> Readers {
        self.paths.remove(&file).and_then(|path| self.slots.remove(&path)).map(|slot| slot.readers).unwrap_or_default()
    }

    pub fn put(&mut self, row: &FileRow, readers: Readers) {
        let stirred = Some(Instant::now());
        let slot = Slot { file: row.id, rev: row.rev, fingerprint: row.fingerprint, stirred, readers };
        if let Some(displaced) = self.slots.insert(row.path.clone(), slot) {
            self.paths.remove(&displaced.file);
        }
        self.paths.insert(row.id, row.path.clone());
    }
}
