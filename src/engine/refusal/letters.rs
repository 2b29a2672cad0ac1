//! Gets a report to a program's stderr. That reads `/proc`, so no path may be locked meanwhile.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::engine::roster::Actor;
use crate::store::journal::FileId;
use crate::system::caller::{Caller, ProcessId, Stderr};

const EXIT_POLL: Duration = Duration::from_millis(5);

/// Whose stderr gets a report.
#[derive(Clone, Default)]
pub enum Listener {
    Process(Arc<Caller>),
    /// This stderr was opened beforehand, for a refusal at close.
    Opened(Arc<Stderr>),
    #[default]
    Nobody,
}

pub struct Letters {
    root: PathBuf,
    /// For each program that may yet get through another way, these are the reports that it gets if it doesn't.
    /// No other lock is taken while this one is held.
    postponed: Mutex<Vec<Postponed>>,
}

struct Postponed {
    process: ProcessId,
    reports: Vec<(FileId, String)>,
}

impl Listener {
    pub fn of(actor: &Actor) -> Self {
        actor.caller.clone().map_or(Self::Nobody, Self::Process)
    }
}

impl Letters {
    pub fn new(root: PathBuf) -> Self {
        Self { root, postponed: Mutex::default() }
    }

    /// Opens the program's stderr now, since at close it is too late to look at the program.
    pub fn listener_for_later(&self, caller: &Caller) -> Listener {
        match Stderr::of(caller, &self.root) {
            Some(stderr) => Listener::Opened(Arc::new(stderr)),
            None => Listener::Nobody,
        }
    }

    pub fn deliver(&self, listener: &Listener, text: &str) {
        match listener {
            Listener::Process(caller) => {
                if let Some(stderr) = Stderr::of(caller, &self.root) {
                    stderr.tell(text);
                }
            }
            Listener::Opened(stderr) => stderr.tell(text),
            Listener::Nobody => {}
        }
    }

    /// Delivers the report when the program exits, unless it is withdrawn first. Whoever reads that stderr through
    /// a pipe waits for it, since the daemon keeps the pipe open.
    pub fn postpone(self: &Arc<Self>, caller: &Caller, file: FileId, report: String) {
        let process = caller.process.id;
        if let Some(known) = self.postponed.lock().iter_mut().find(|known| known.process == process) {
            known.reports.push((file, report));
            return;
        }
        let letters = Arc::clone(self);
        let listener = self.listener_for_later(caller);
        self.postponed.lock().push(Postponed { process, reports: vec![(file, report)] });
        let thread = std::thread::Builder::new().name("letters".into());
        if let Err(error) = thread.spawn(move || letters.deliver_at_exit(process, &listener)) {
            tracing::error!("can't start a thread for a report: {error}");
        }
    }

    fn deliver_at_exit(&self, process: ProcessId, listener: &Listener) {
        while process.is_alive() {
            std::thread::sleep(EXIT_POLL);
        }
        let due: Vec<_> = self.postponed.lock().extract_if(.., |known| known.process == process).collect();
        for postponed in due {
            for (_, report) in &postponed.reports {
                self.deliver(listener, report);
            }
        }
    }

    pub fn withdraw_all(&self, process: ProcessId) {
        for known in self.postponed.lock().iter_mut() {
            if known.process == process {
                known.reports.clear();
            }
        }
    }

    /// Drops the postponed reports on that file for the process. Says whether there were any.
    pub fn withdraw(&self, process: ProcessId, file: FileId) -> bool {
        let mut postponed = self.postponed.lock();
        let Some(known) = postponed.iter_mut().find(|known| known.process == process) else { return false };
        let count = known.reports.len();
        known.reports.retain(|(about, _)| *about != file);
        known.reports.len() < count
    }
}
