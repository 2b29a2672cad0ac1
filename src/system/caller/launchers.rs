//! Who started a shared harness's conversation. The shared process has the first launcher's variable, which
//! says nothing of the others'.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use parking_lot::Mutex;
use procfs::Current;

use super::instance::Sharing;
use super::known::is_any;
use super::panes::is_from_server;
use super::process::{self, Status};
use super::{Harness, Process, ProcessId, SESSION_VARIABLE, program};
use crate::rules::{LIMITS, SessionName, normalize};

/// A server's clients are looked up at most this often, except when a conversation starts.
const CLIENTS_LAST: Duration = Duration::from_secs(1);

/// With these options a harness works in another folder than the one that it is started in.
const FOLDER_OPTIONS: &[&str] = &["-C", "--cd", "--dir"];

/// A terminal's process, whose conversation runs in a server.
#[derive(Clone)]
pub struct Client {
    pub id: ProcessId,
    pub name: Option<SessionName>,
    harness: Harness,
}

/// Neither of its locks is held across a system call.
#[derive(Default)]
pub struct Launchers {
    clients: Mutex<Option<FoundClients>>,
    first_workers: Mutex<Vec<FirstWorker>>,
}

#[derive(Clone)]
struct FoundClients {
    at: Instant,
    clients: Arc<[Client]>,
}

/// A background service of Claude Code's, with the first of its workers to show itself.
#[derive(PartialEq)]
struct FirstWorker {
    service: ProcessId,
    worker: ProcessId,
}

impl Launchers {
    pub fn clients(&self, harness: Harness, root: &Path) -> Vec<Client> {
        self.all_clients(root).iter().filter(|client| client.harness == harness).cloned().collect()
    }

    fn all_clients(&self, root: &Path) -> Arc<[Client]> {
        let known = self.clients.lock().clone();
        if let Some(known) = known
            && known.at.elapsed() < CLIENTS_LAST
        {
            return known.clients;
        }
        let service = opencodes_service();
        let clients: Arc<[Client]> =
            running(root).iter().filter_map(|running| Client::of(running, service.as_ref())).collect();
        *self.clients.lock() = Some(FoundClients { at: Instant::now(), clients: Arc::clone(&clients) });
        clients
    }

    pub fn forget_clients(&self) {
        *self.clients.lock() = None;
    }

    /// Whether the worker runs the conversation for which its service, two processes up, was started.
    pub fn is_first_worker(&self, worker: ProcessId) -> bool {
        let Some(service) = worker.parent().and_then(|terminal| terminal.parent()) else { return false };
        let started = Duration::from_secs(service.started / procfs::ticks_per_second());
        let is_new = procfs::Uptime::current().is_ok_and(|now| now.uptime_duration() < started + LIMITS.slow_step);
        let mut first_workers = self.first_workers.lock();
        if is_new && first_workers.iter().all(|known| known.service != service) {
            first_workers.push(FirstWorker { service, worker });
        }
        first_workers.contains(&FirstWorker { service, worker })
    }
}

impl Client {
    fn of(running: &Running, opencodes_service: Option<&Process>) -> Option<Self> {
        let process = &running.process;
        let is_client = match running.harness {
            Harness::Codex => is_codex_client(process),
            Harness::OpenCode => is_opencode_client(process, opencodes_service),
            _ => false,
        };
        // npm's launcher stays beside the client that it has started, and is no second client.
        if !is_client || program::is_javascript(process) {
            return None;
        }
        Some(Self { id: process.id, name: own_session(process.id), harness: running.harness })
    }
}

fn is_codex_client(process: &Process) -> bool {
    process.program == Harness::Codex.name()
        && !process.has_any_argument(&["--no-daemon", "exec", "e", "review", "app-server", "sandbox"])
        && !process.args.iter().any(|arg| arg.starts_with(b"--codex-run-as"))
}

fn is_opencode_client(process: &Process, service: Option<&Process>) -> bool {
    let names_a_server = process.args.iter().any(|arg| arg.starts_with(b"--attach") || arg.starts_with(b"--server"));
    if names_a_server || process.has_any_argument(&["attach"]) {
        return true;
    }
    // Version 2 joins its service unasked. Version 1 has the same command line, and is another binary.
    service.is_some_and(|service| service.exe == process.exe) && !process.has_any_argument(&["serve", "--standalone"])
}

/// The background service of OpenCode 2, which may work in any folder.
fn opencodes_service() -> Option<Process> {
    for pid in process::numbered_entries("/proc") {
        if process::read(pid, "comm").is_some_and(|name| name.contains_str(Harness::OpenCode.name()))
            && let Some(status) = Status::of(pid)
        {
            let process = Process::read(&status);
            if process.has_any_argument(&["--service"]) {
                return Some(process);
            }
        }
    }
    None
}

/// The session in a process's environment, unless a multiplexer's server has only handed that down.
fn own_session(process: ProcessId) -> Option<SessionName> {
    let value = process.session_variable()?;
    if is_from_server(&Status::lineage(process), SESSION_VARIABLE, &value) {
        return None;
    }
    value.to_str().ok()?.parse().ok()
}

/// A harness's process that works in the checkout.
struct Running {
    harness: Harness,
    process: Process,
}

fn running(root: &Path) -> Vec<Running> {
    process::numbered_entries("/proc").filter_map(|pid| Running::of(pid, root)).collect()
}

impl Running {
    fn of(pid: u32, root: &Path) -> Option<Self> {
        // Reading a process's `stat` waits for its `exec`, so most processes are ruled out by their name first.
        if !Harness::may_be_called(&process::read(pid, "comm")?) {
            return None;
        }
        let status = Status::of(pid)?;
        if status.is_fork || status.exited {
            return None;
        }
        let process = Process::read(&status);
        let mut folder = status.id.cwd()?;
        if let Some(chosen) = process.args.iter().skip_while(|arg| !is_any(arg, FOLDER_OPTIONS)).nth(1) {
            folder.push(chosen.to_path_lossy());
        }
        if !normalize(&folder).starts_with(root) {
            return None;
        }
        Some(Self { harness: Harness::of(&process)?, process })
    }
}

/// Which harnesses are at work in the checkout. A server doesn't count, since with no client it is only waiting.
pub fn running_harnesses(root: &Path) -> Vec<Harness> {
    let mut at_work = running(root);
    at_work.retain(|found| Sharing::of(found.harness, &found.process) != Some(Sharing::Server));
    Harness::ALL.into_iter().filter(|&harness| at_work.iter().any(|found| found.harness == harness)).collect()
}
