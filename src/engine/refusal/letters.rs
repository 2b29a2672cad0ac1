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
    /// Opened beforehand, for a refusal at close.
    Opened(Arc<Stderr>),
    #[default]
    Nobody,
}

pub struct Letters {
    root: PathBuf,
    /// For each program that may yet get through another way, the reports that it gets if it doesn't. Last.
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

    /// At close it is too late to look at the program.
    pub fn listener_for_later(&self, caller: &Caller) -> Listener {
        Stderr::of(caller, &self.root).map_or(Listener::Nobody, |stderr| Listener::Opened(Arc::new(stderr)))
    }

    pub fn deliver(&self, listener: &Listener, text: &str) {
        match listener {
            Listener::Process(caller) => Stderr::of(caller, &self.root).iter().for_each(|stderr| stderr.tell(text)),
            Listener::Opened(stderr) => stderr.tell(text),
            Listener::Nobody => {}
        }
    }

    /// Delivers the report when the program exits, unless it is withdrawn first. Whoever reads that stderr through
    /// a pipe waits for it, since the daemon keeps the pipe open.
    pub fn postpone(self: &Arc<Self>, caller: &Caller, file: FileId, report: String) {
        let process = caller.process.id;
        if let Some(known) = self.postponed.lock().iter_mut().find(|known| known.process == process) {
            return known.reports.push((file, report));
        }
        let (letters, listener) = (Arc::clone(self), self.listener_for_later(caller));
        self.postponed.lock().push(Postponed { process, reports: vec![(file, report)] });
        let deliver = move || {
            while process.is_alive() {
                std::thread::sleep(EXIT_POLL);
            }
            let due: Vec<_> = letters.postponed.lock().extract_if(.., |known| known.process == process).collect();
            due.iter().flat_map(|due| &due.reports).for_each(|(_, report)| letters.deliver(&listener, report));
        };
        if let Err(error) = std::thread::Builder::new().name("letters".into()).spawn(deliver) {
            tracing::error!("can't start a thread for a report: {error}");
        }
    }

    pub fn withdraw_all(&self, process: ProcessId) {
        self.postponed.lock().iter_mut().filter(|known| known.process == process).for_each(|it| it.reports.clear());
    }

    /// Says whether a postponed report on that file was waiting for the process.
    pub fn withdraw(&self, process: ProcessId, file: FileId) -> bool {
        let mut postponed = self.postponed.lock();
        let known = postponed.iter_mut().find(|known| known.process == process);
        known.is_some_and(|known| known.reports.extract_if(.., |(about, _)| *about == file).count() > 0)
    }
}
