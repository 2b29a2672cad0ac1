//! Who has lately read a file without seeing it, and whether a save tore that read.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::engine::roster::Actor;
use crate::rules::{Revision, SessionId};
use crate::system::caller::{Caller, Callers, Identity, ProcessId};
use crate::system::clock;
use crate::system::memo::{Memo, Topic};

const MAX_SCANS: usize = 16;

#[derive(Default)]
pub struct Readers {
    /// Oldest first, one for each process.
    pub scans: Vec<Scan>,
    /// Who is half way through saving the file.
    pub(super) saver: Option<Actor>,
    /// Another session has opened the file since that save began.
    pub has_caught_save: bool,
    /// The inode that is being written to, which a file that is being made anew doesn't have on record yet.
    pub(super) unlanded_ino: Option<u64>,
    /// The id of the file, for the memo.
    pub(super) file: i64,
    memo: Memo,
}

/// The readers of a file as the next daemon finds them.
#[derive(Serialize, Deserialize)]
pub struct Noted {
    pub file: i64,
    has_caught_save: bool,
    scans: Vec<(ProcessId, Identity, [Revision; 2], View)>,
}

/// A process's last read of a file.
pub struct Scan {
    pub caller: Arc<Caller>,
    pub rev: Revision,
    /// What it had read before that.
    pub(super) earlier: Revision,
    pub(super) at: Instant,
    view: View,
    /// For a process that was refused here: when it first read each revision since.
    pub since_refusal: Option<Vec<(Revision, Instant)>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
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
    pub fn inherit(&mut self, noted: Noted, callers: &Callers) {
        for (process, identity, [rev, earlier], view) in noted.scans {
            let caller = callers.recall(process, identity);
            self.scans.push(Scan { caller, rev, earlier, at: clock::now(), view, since_refusal: None });
        }
        self.has_caught_save = noted.has_caught_save;
        self.note();
    }

    fn note(&mut self) {
        let noted = |it: &Scan| (it.caller.process.id, it.caller.identity.clone(), [it.rev, it.earlier], it.view);
        let (file, has_caught_save, scans) = (self.file, self.has_caught_save, self.scans.iter().map(noted).collect());
        if !self.scans.is_empty() {
            self.memo.set(Topic::Scans, &Noted { file, has_caught_save, scans });
        }
    }

    fn change_view(&mut self, which: impl Fn(&Scan) -> bool, view: View) {
        if self.scans.iter().any(&which) {
            self.scans.iter_mut().filter(|scan| which(scan)).for_each(|scan| scan.view = view);
            self.note();
        }
    }

    pub fn by(&self, process: ProcessId) -> Option<&Scan> {
        self.scans.iter().find(|scan| scan.caller.process.id == process)
    }

    fn renew(&mut self, caller: &Arc<Caller>) -> Scan {
        let caller = Arc::clone(caller);
        match self.scans.iter().position(|scan| scan.caller.process.id == caller.process.id) {
            Some(known) => Scan { caller, ..self.scans.remove(known) },
            None => {
                let (rev, at) = (Revision::BASELINE, clock::now());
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
        self.note();
    }

    pub(super) fn note_scan(&mut self, caller: &Arc<Caller>, rev: Revision) {
        let is_midway = self.saver.as_ref().is_some_and(|saver| !saver.is(|it| it.shares_session_with(caller)));
        self.has_caught_save |= is_midway;
        let (last, view) = (self.renew(caller), if is_midway { View::Midway } else { View::Whole });
        let mut scan = Scan { rev, earlier: last.rev, at: clock::now(), view, ..last };
        if let Some(reads) = scan.since_refusal.as_mut().filter(|it| it.last().is_none_or(|(last, _)| *last != rev)) {
            reads.drain(..reads.len().saturating_sub(MAX_SCANS));
            reads.push((rev, clock::now()));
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
        self.note();
    }

    /// The process's last read was only for a copy.
    pub fn unread_by(&mut self, process: ProcessId) {
        for scan in self.scans.iter_mut().filter(|scan| scan.caller.process.id == process) {
            scan.rev = scan.earlier;
            scan.since_refusal.iter_mut().for_each(|reads| reads.retain(|(read, _)| *read <= scan.earlier));
        }
        self.note();
    }

    pub fn has_read_since(&self, agent: &str, since: Option<Instant>) -> bool {
        let is_its = |scan: &Scan| matches!(&scan.caller.identity, Identity::Agent(name) if name.as_str() == agent);
        self.scans.iter().any(|scan| Some(scan.at) >= since && scan.view != View::Unread && is_its(scan))
    }

    /// No save is under way any more. Whoever read after the last write has read all of it.
    pub fn stop_saving(&mut self) {
        (self.saver, self.has_caught_save) = (None, false);
        self.change_view(|scan| scan.view == View::Midway, View::Whole);
    }

    /// A save changes the file, for the first time or again.
    pub fn go_on_saving(&mut self, saver: &Actor) {
        self.saver = Some(saver.clone());
        self.change_view(|scan| scan.view == View::Midway, View::Torn(saver.session));
    }

    /// This process opened the file just before the save began.
    pub fn catch_midway(&mut self, process: ProcessId) {
        self.change_view(|scan| scan.caller.process.id == process, View::Midway);
    }
}
