//! Which paths have a history, and who has lately read them without seeing them.
//!
//! It has a lock of its own, so that `rg` and builds never wait for a writer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use crate::base::{Fingerprint, RepoPath, Revision};
use crate::caller::{Caller, Identity, ProcessId};
use crate::journal::{FileId, FileRow};

const MAX_SCANS: usize = 16;

pub struct Index(BTreeMap<RepoPath, Slot>);

pub struct Slot {
    pub file: FileId,
    pub rev: Revision,
    pub fingerprint: Fingerprint,
    /// When it was last changed or opened for writing, in this run of the daemon.
    pub stirred: Option<Instant>,
    /// Oldest first, one for each process.
    pub scans: Vec<Scan>,
}

/// A process's last read of a file.
pub struct Scan {
    pub caller: Arc<Caller>,
    pub rev: Revision,
    /// For a process that was refused here: when it first read each revision since.
    pub since_refusal: Option<Vec<(Revision, Instant)>>,
}

pub fn same_session(a: &Caller, b: &Caller) -> bool {
    match (&a.identity, &b.identity) {
        (Identity::Human, Identity::Human) => true,
        (Identity::Agent(a), Identity::Agent(b)) => a == b,
        _ => false,
    }
}

impl Slot {
    pub fn scan_by(&self, process: ProcessId) -> Option<&Scan> {
        self.scans.iter().find(|scan| scan.caller.process.id == process)
    }

    fn renew(&mut self, caller: &Arc<Caller>) -> Scan {
        match self.scans.iter().position(|scan| scan.caller.process.id == caller.process.id) {
            Some(known) => Scan { caller: caller.clone(), ..self.scans.remove(known) },
            None => Scan { caller: caller.clone(), rev: Revision::BASELINE, since_refusal: None },
        }
    }

    fn keep(&mut self, scan: Scan) {
        self.scans.push(scan);
        if self.scans.len() > MAX_SCANS {
            // A stream of short-lived readers must not push out an editor's one read.
            let alike =
                |a: &Scan, b: &Scan| a.caller.process.exe == b.caller.process.exe && same_session(&a.caller, &b.caller);
            let repeated =
                |index: &usize| self.scans[index + 1..].iter().any(|later| alike(&self.scans[*index], later));
            if let Some(index) = (0..MAX_SCANS).find(repeated).or((self.scans.len() > 8 * MAX_SCANS).then_some(0)) {
                self.scans.remove(index);
            }
        }
    }

    fn note_scan(&mut self, caller: &Arc<Caller>) {
        let mut scan = Scan { rev: self.rev, ..self.renew(caller) };
        if let Some(reads) =
            scan.since_refusal.as_mut().filter(|reads| reads.last().is_none_or(|(rev, _)| *rev != self.rev))
        {
            reads.drain(..reads.len().saturating_sub(MAX_SCANS));
            reads.push((self.rev, Instant::now()));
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
            scan.rev = scan.rev.min(rev);
            scan.since_refusal.iter_mut().for_each(|reads| reads.retain(|(read, _)| *read <= rev));
        }
    }
}

impl Index {
    pub fn new(files: Vec<FileRow>) -> Self {
        let mut index = Self(BTreeMap::new());
        files.iter().for_each(|row| index.put(row, Vec::new()));
        index.0.values_mut().for_each(|slot| slot.stirred = None);
        index
    }

    pub fn get(&self, path: &RepoPath) -> Option<&Slot> {
        self.0.get(path)
    }

    pub fn get_mut(&mut self, path: &RepoPath) -> Option<&mut Slot> {
        self.0.get_mut(path)
    }

    /// Says whether the read counts, which it doesn't once a rename has put another inode at the path.
    pub fn note_scan(&mut self, path: &RepoPath, ino: u64, caller: &Arc<Caller>) -> bool {
        self.0.get_mut(path).filter(|slot| slot.fingerprint.ino == ino).map(|slot| slot.note_scan(caller)).is_some()
    }

    /// The path itself and everything below it.
    pub fn under<'a>(&'a self, folder: &'a RepoPath) -> impl Iterator<Item = (&'a RepoPath, &'a Slot)> {
        let sharing_prefix =
            self.0.range(folder..).take_while(|(path, _)| path.as_bytes().starts_with(folder.as_bytes()));
        sharing_prefix.filter(|(path, _)| path.below(folder).is_some())
    }

    /// Removes the slot if it is that file's, and hands back its scans.
    pub fn take(&mut self, path: &RepoPath, file: FileId) -> Vec<Scan> {
        let is_its = self.0.get(path).is_some_and(|slot| slot.file == file);
        is_its.then(|| self.0.remove(path)).flatten().map(|slot| slot.scans).unwrap_or_default()
    }

    pub fn put(&mut self, row: &FileRow, scans: Vec<Scan>) {
        self.0.insert(
            row.path.clone(),
            Slot { file: row.id, rev: row.rev, fingerprint: row.fingerprint, stirred: Some(Instant::now()), scans },
        );
    }
}
