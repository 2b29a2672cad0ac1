//! Who has lately read a file without seeing it, and whether a save tore that read.
//!
//! A read is torn when it came in the middle of another session's save. It may have got half of the file, so what
//! that reader saves is judged more strictly.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::memos::{RememberedScan, ScansMemo};
use crate::engine::roster::Actor;
use crate::rules::{Revision, SessionId};
use crate::store::journal::FileId;
use crate::system::caller::{Caller, Callers, Identity, ProcessId};
use crate::system::clock;
use crate::system::memo::{Memo, Topic};

/// Beyond this many scans of one file, a scan is dropped if the same program has made a later one.
const MAX_SCANS: usize = 16;

/// Beyond this many, the oldest is dropped in any case.
const MAX_DISTINCT_SCANS: usize = 8 * MAX_SCANS;

#[derive(Default)]
pub struct Readers {
    /// There is one for each process, and the oldest comes first.
    pub scans: Vec<Scan>,
    /// Who is half way through saving the file. The save's own record is behind the path's lock, which a scan never
    /// waits for.
    saver: Option<Actor>,
    /// Another session has opened the file since that save began.
    pub has_caught_save: bool,
    /// The inode that is being written to, which a file that is being made anew doesn't have on record yet.
    pub(super) unlanded_ino: Option<u64>,
    /// The index sets this when it gives the readers a slot.
    pub(super) file: Option<FileId>,
    memo: Memo,
}

/// A process's last read of a file.
pub struct Scan {
    pub caller: Arc<Caller>,
    pub rev: Revision,
    /// The revision that it had read before that.
    pub(super) earlier: Revision,
    pub(super) at: Instant,
    view: View,
    /// Its first read of each revision since it was refused here. It is `None` for a process that never was.
    pub since_refusal: Option<Vec<Reread>>,
}

pub struct Reread {
    pub rev: Revision,
    pub at: Instant,
}

/// How much of the file a scan got.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum View {
    /// The process was refused, and has read nothing itself.
    Unread,
    Whole,
    /// It read during another's save, which has written nothing since.
    Midway,
    /// That session's save went on afterwards, or was taken back.
    Torn(SessionId),
}

impl Scan {
    fn process(&self) -> ProcessId {
        self.caller.process.id
    }

    fn is_like(&self, other: &Self) -> bool {
        self.caller.process.exe == other.caller.process.exe && self.caller.shares_session_with(&other.caller)
    }

    fn forget_rereads_above(&mut self, rev: Revision) {
        if let Some(rereads) = &mut self.since_refusal {
            rereads.retain(|reread| reread.rev <= rev);
        }
    }
}

impl Readers {
    pub fn inherit(&mut self, memo: ScansMemo, callers: &Callers) {
        for RememberedScan { process, identity, rev, earlier, view } in memo.scans {
            let caller = callers.recall(process, identity);
            self.scans.push(Scan { caller, rev, earlier, at: clock::now(), view, since_refusal: None });
        }
        self.has_caught_save = memo.has_caught_save;
        self.update_memo();
    }

    pub fn is_being_saved(&self) -> bool {
        self.saver.is_some()
    }

    pub fn by(&self, process: ProcessId) -> Option<&Scan> {
        self.scans.iter().find(|scan| scan.process() == process)
    }

    /// The session whose save went on after the process's last read, or else after its session's.
    pub fn torn_by(&self, caller: &Caller) -> Option<SessionId> {
        let mut reads = self.scans.iter().filter(|scan| scan.view != View::Unread);
        let own = reads.clone().find(|scan| scan.process() == caller.process.id);
        let read = own.or_else(|| reads.rfind(|scan| scan.caller.shares_session_with(caller)))?;
        match read.view {
            View::Torn(saver) => Some(saver),
            _ => None,
        }
    }

    pub fn has_read_since(&self, agent: &str, since: Option<Instant>) -> bool {
        self.scans.iter().any(|scan| {
            Some(scan.at) >= since
                && scan.view != View::Unread
                && matches!(&scan.caller.identity, Identity::Agent(name) if name.as_str() == agent)
        })
    }

    pub(super) fn note_scan(&mut self, caller: &Arc<Caller>, rev: Revision) {
        let is_midway = self.saver.as_ref().is_some_and(|saver| !saver.is(|it| it.shares_session_with(caller)));
        self.has_caught_save |= is_midway;
        let mut scan = self.take_scan_of(caller);
        scan.earlier = scan.rev;
        scan.rev = rev;
        scan.at = clock::now();
        scan.view = if is_midway { View::Midway } else { View::Whole };
        if let Some(rereads) = &mut scan.since_refusal
            && rereads.last().is_none_or(|last| last.rev != rev)
        {
            rereads.drain(..rereads.len().saturating_sub(MAX_SCANS));
            rereads.push(Reread { rev, at: scan.at });
        }
        self.keep(scan);
    }

    pub fn note_refusal(&mut self, caller: &Arc<Caller>) {
        let mut scan = self.take_scan_of(caller);
        scan.since_refusal.get_or_insert_default();
        self.keep(scan);
    }

    /// The revisions above `rev` are being rewritten, so nobody has read them.
    pub fn unread_above(&mut self, rev: Revision) {
        for scan in &mut self.scans {
            scan.rev = scan.rev.min(rev);
            scan.earlier = scan.earlier.min(rev);
            scan.forget_rereads_above(rev);
        }
        self.update_memo();
    }

    /// Takes back the process's last read, which was only for a copy.
    pub fn unread_by(&mut self, process: ProcessId) {
        for scan in &mut self.scans {
            if scan.process() == process {
                scan.rev = scan.earlier;
                scan.forget_rereads_above(scan.earlier);
            }
        }
        self.update_memo();
    }

    /// No save is under way any more. Whoever read after the last write has read all of it.
    pub fn stop_saving(&mut self) {
        self.saver = None;
        self.has_caught_save = false;
        self.change_view(|scan| scan.view == View::Midway, View::Whole);
    }

    /// A save changes the file, for the first time or again.
    pub fn go_on_saving(&mut self, saver: &Actor) {
        self.saver = Some(saver.clone());
        self.change_view(|scan| scan.view == View::Midway, View::Torn(saver.session));
    }

    /// This process opened the file just before the save began.
    pub fn catch_midway(&mut self, process: ProcessId) {
        self.change_view(|scan| scan.process() == process, View::Midway);
    }

    /// Takes the process's scan out of the list, or makes one that has read nothing.
    fn take_scan_of(&mut self, caller: &Arc<Caller>) -> Scan {
        let caller = Arc::clone(caller);
        match self.scans.iter().position(|scan| scan.process() == caller.process.id) {
            Some(known) => Scan { caller, ..self.scans.remove(known) },
            None => Scan {
                caller,
                rev: Revision::BASELINE,
                earlier: Revision::BASELINE,
                at: clock::now(),
                view: View::Unread,
                since_refusal: None,
            },
        }
    }

    fn keep(&mut self, scan: Scan) {
        self.scans.push(scan);
        if self.scans.len() > MAX_SCANS {
            // A stream of short-lived readers must not push out an editor's one read.
            if let Some(repeated) = (0..MAX_SCANS).find(|&index| self.is_repeated(index)) {
                self.scans.remove(repeated);
            } else if self.scans.len() > MAX_DISTINCT_SCANS {
                self.scans.remove(0);
            }
        }
        self.update_memo();
    }

    fn is_repeated(&self, index: usize) -> bool {
        self.scans[index + 1..].iter().any(|later| self.scans[index].is_like(later))
    }

    fn change_view(&mut self, is_chosen: impl Fn(&Scan) -> bool, view: View) {
        let mut has_changed = false;
        for scan in &mut self.scans {
            if is_chosen(scan) {
                scan.view = view;
                has_changed = true;
            }
        }
        if has_changed {
            self.update_memo();
        }
    }

    fn update_memo(&mut self) {
        if self.scans.is_empty() {
            return;
        }
        let Some(file) = self.file else {
            debug_assert!(false, "a file with no slot has been scanned");
            return;
        };
        let mut scans = Vec::with_capacity(self.scans.len());
        for scan in &self.scans {
            scans.push(RememberedScan {
                process: scan.process(),
                identity: scan.caller.identity.clone(),
                rev: scan.rev,
                earlier: scan.earlier,
                view: scan.view,
            });
        }
        self.memo.set(Topic::Scans, &ScansMemo { file, has_caught_save: self.has_caught_save, scans });
    }
}
