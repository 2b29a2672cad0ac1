//! What agents' latest programs have read, until a hook asks. It is kept in memory only, since it decides nothing.

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::rules::weave::Span;
use crate::rules::{Revision, SessionId, SessionName};
use crate::store::journal::{FileId, Inputs};
use crate::system::caller::{Caller, Identity, Member, ProcessId, first_program};
use crate::system::syscalls;

/// An agent with no hooks never collects its runs, so the oldest are dropped beyond this many.
const MAX_RUNS: usize = 128;

/// A program that ends by one of these has crashed, where any other signal was sent to stop it.
const CRASHES: [i32; 5] = [libc::SIGSEGV, libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];

pub struct Run {
    session: SessionName,
    pub process: ProcessId,
    /// The label of its tool call, where that is known.
    pub call: Option<String>,
    pub files: BTreeMap<FileId, Span>,
    pidfd: Option<OwnedFd>,
}

impl Run {
    /// Returns `None` while it goes on, and where the kernel doesn't tell how another's child has ended.
    pub fn has_failed(&self) -> Option<bool> {
        let status = syscalls::exit_status(self.pidfd.as_ref()?).ok()??;
        Some(match status.signal() {
            Some(signal) => CRASHES.contains(&signal),
            None => !status.success(),
        })
    }
}

#[derive(Default)]
pub struct Runs {
    list: Mutex<VecDeque<Run>>,
    causes: Mutex<FxHashMap<SessionId, Causes>>,
}

/// What one agent hears of the work that its failed commands had read.
#[derive(Default)]
struct Causes {
    /// The last revision that it has been told of, for each owner and file.
    known: FxHashMap<(SessionId, FileId), Revision>,
    untold: Option<String>,
}

impl Runs {
    /// Returns the run that an agent's reader is part of. A search has none, since it fails by finding nothing.
    pub(super) fn begin(&self, reader: &Caller, members: &[Member]) -> Option<ProcessId> {
        let Identity::Agent(session) = &reader.identity else { return None };
        let first = first_program(members)?;
        if first.only_looks {
            return None;
        }
        let process = first.id;
        if self.list.lock().iter().any(|run| run.process == process) {
            return Some(process);
        }
        let pidfd = if reader.is_hooked { syscalls::open_pidfd(process.pid).ok() } else { None };
        let call = reader.origin.call.clone();
        let mut runs = self.list.lock();
        if runs.len() >= MAX_RUNS {
            runs.pop_front();
        }
        runs.push_back(Run { session: session.clone(), process, call, files: BTreeMap::new(), pidfd });
        Some(process)
    }

    pub(super) fn note_read(&self, process: ProcessId, read: &Inputs) {
        let mut runs = self.list.lock();
        let Some(run) = runs.iter_mut().rfind(|run| run.process == process) else { return };
        for (file, span) in read.files() {
            let known = run.files.entry(file).or_insert(span);
            *known = known.join(span);
        }
    }

    /// Keeps `news` for the agent's model, unless it knows of all this work, each by its owner, file and revision.
    pub fn offer(&self, session: SessionId, work: impl Iterator<Item = (SessionId, FileId, Revision)>, news: String) {
        let mut all = self.causes.lock();
        let causes = all.entry(session).or_default();
        let mut is_news = false;
        for (owner, file, rev) in work {
            is_news |= causes.known.insert((owner, file), rev) != Some(rev);
        }
        if is_news {
            causes.untold = Some(news);
        }
    }

    pub fn take_news(&self, session: SessionId) -> Option<String> {
        self.causes.lock().get_mut(&session)?.untold.take()
    }

    /// Call this when the model's context is new.
    pub fn forget_news(&self, session: SessionId) {
        self.causes.lock().remove(&session);
    }

    /// Takes out the session's runs that pass the test.
    pub fn take(&self, session: &SessionName, is_wanted: impl Fn(&Run) -> bool) -> Vec<Run> {
        let mut runs = self.list.lock();
        let (taken, rest): (VecDeque<_>, _) = runs.drain(..).partition(|run| run.session == *session && is_wanted(run));
        *runs = rest;
        taken.into()
    }
}
