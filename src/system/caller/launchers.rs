//! Who started a shared harness's conversation. The shared process has the first launcher's variable, which
//! says nothing of the others'.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use parking_lot::Mutex;
use procfs::Current;

use super::instance::Sharing;
use super::known::is_any;
use super::panes::is_lent;
use super::process::{self, Status};
use super::{Harness, Process, ProcessId, SESSION_VARIABLE, program};
use crate::rules::{SessionName, normalize};

/// A server's clients are looked up at most this often, but for a new conversation.
const CLIENTS_LAST: Duration = Duration::from_secs(1);

/// The command that starts Claude Code's background service has its worker at work within this.
const FIRST_LAUNCH: Duration = Duration::from_secs(60);

/// With these a harness works in another folder than the one that it is started in.
const FOLDER_OPTIONS: &[&str] = &["-C", "--cd", "--dir"];

/// A terminal's process, whose conversation runs in a server.
#[derive(Clone)]
pub struct Client {
    pub id: ProcessId,
    pub name: Option<SessionName>,
    harness: Harness,
}

#[derive(Default)]
pub struct Launchers {
    /// Neither lock is held across a system call.
    clients: Mutex<Option<(Instant, Arc<[Client]>)>>,
    /// Each background service, with the first of its workers to show itself.
    first_workers: Mutex<Vec<(ProcessId, ProcessId)>>,
}

impl Launchers {
    pub fn clients(&self, harness: Harness, root: &Path) -> Vec<Client> {
        let known = self.clients.lock().clone().filter(|(found, _)| found.elapsed() < CLIENTS_LAST);
        let all = known.map(|(_, all)| all).unwrap_or_else(|| {
            let all: Arc<[_]> = running(root).filter_map(Client::of).collect();
            *self.clients.lock() = Some((Instant::now(), Arc::clone(&all)));
            all
        });
        all.iter().filter(|client| client.harness == harness).cloned().collect()
    }

    pub fn forget_clients(&self) {
        *self.clients.lock() = None;
    }

    /// Whether the worker runs the conversation for which its service, two processes up, was started.
    pub fn is_first_worker(&self, worker: ProcessId) -> bool {
        let Some(service) = worker.parent().and_then(|terminal| terminal.parent()) else { return false };
        let started = Duration::from_secs(service.started / procfs::ticks_per_second());
        let is_new = procfs::Uptime::current().is_ok_and(|now| now.uptime_duration() < started + FIRST_LAUNCH);
        let mut first = self.first_workers.lock();
        if is_new && first.iter().all(|(known, _)| *known != service) {
            first.push((service, worker));
        }
        first.contains(&(service, worker))
    }
}

impl Client {
    fn of((harness, process): (Harness, Process)) -> Option<Self> {
        let has = |words: &[&str]| process.args.iter().any(|arg| is_any(arg, words));
        let is_client = match harness {
            Harness::Codex => {
                process.program == "codex"
                    && !has(&["--no-daemon", "exec", "e", "review", "app-server", "sandbox"])
                    && !process.args.iter().any(|arg| arg.starts_with(b"--codex-run-as"))
            }
            Harness::OpenCode => has(&["attach"]) || process.args.iter().any(|arg| arg.starts_with(b"--attach")),
            _ => false,
        };
        let is_own = |value: &Vec<u8>| !is_lent(&Status::lineage(process.id), SESSION_VARIABLE, value);
        let name = || process.id.session_variable().filter(is_own)?.to_str().ok()?.parse().ok();
        // npm's launcher stays beside the client that it has started.
        (is_client && !program::is_javascript(&process)).then(|| Self { id: process.id, name: name(), harness })
    }
}

/// The harnesses' processes that work in the checkout.
pub fn running(root: &Path) -> impl Iterator<Item = (Harness, Process)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    // A process's `stat` waits for its `exec`, and its name doesn't.
    let may_be_harness = |pid: &u32| {
        let mut names = Harness::ALL.iter().map(Harness::name).chain(["node", "MainThread"]);
        process::read(*pid, "comm").is_some_and(|own| names.any(|name| own.contains_str(name)))
    };
    pids.filter(may_be_harness).filter_map(move |pid| {
        let status = Status::of(pid).filter(|status| !status.is_fork && !status.exited)?;
        let process = Process::read(&status);
        let chosen = process.args.iter().skip_while(|arg| !is_any(arg, FOLDER_OPTIONS)).nth(1);
        let folder = status.id.cwd()?.join(chosen.map(|folder| folder.to_path_lossy()).unwrap_or_default());
        normalize(&folder).starts_with(root).then_some((Harness::of(&process)?, process))
    })
}

/// Which harnesses are at work in the checkout. A server with no client is only waiting.
pub fn running_harnesses(root: &Path) -> Vec<Harness> {
    let at_work = running(root).filter(|(harness, process)| Sharing::of(*harness, process) != Some(Sharing::Server));
    let found: Vec<_> = at_work.map(|(harness, _)| harness).collect();
    Harness::ALL.into_iter().filter(|harness| found.contains(harness)).collect()
}
