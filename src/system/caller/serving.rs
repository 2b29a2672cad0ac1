//! Whom a server writes for. Gradle's daemon or sccache keeps the session of whoever started it, and works for anyone.
//!
//! A **server** is a process that listens on a socket, and a **client** is one that is connected to it there.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use procfs::net::TcpState;
use rustc_hash::FxHashMap;

use super::descriptors::descriptors;
use super::scan::other_processes;
use super::{Caller, Callers, Identity, ProcessId, Role};
use crate::system::syscalls;

/// A process that was no server is looked at again after this, or after many times as long as the look took.
const LOOK_AGAIN: Duration = Duration::from_millis(20);
const LOOKS_APART: u32 = 20;

const MAX_REMEMBERED: usize = 256;

/// What each writer's processes were last found to be. The lock is never held across a system call.
#[derive(Default)]
pub(super) struct Servers(Mutex<FxHashMap<ProcessId, Look>>);

#[derive(Clone)]
struct Look {
    holds_until: Instant,
    sockets: Vec<u64>,
    /// This is absent for a process that doesn't listen. A client that can't be found is `None`.
    clients: Option<Vec<Option<u32>>>,
}

impl Servers {
    fn clients_of(&self, process: ProcessId) -> Option<Vec<Option<u32>>> {
        let began = Instant::now();
        let last = self.0.lock().get(&process).cloned();
        if last.as_ref().is_some_and(|last| last.clients.is_none() && began < last.holds_until) {
            return None;
        }
        let sockets = sockets_of(process.pid);
        let clients = match last {
            Some(last) if last.sockets == sockets && last.clients.is_some() => last.clients,
            _ if sockets.is_empty() => None,
            _ => peers(process, &sockets).map(|peers| holders(&peers)),
        };
        let holds_until = began + LOOK_AGAIN.max(began.elapsed() * LOOKS_APART);
        let mut looks = self.0.lock();
        if looks.len() >= MAX_REMEMBERED {
            looks.clear();
        }
        looks.insert(process, Look { holds_until, sockets, clients: clients.clone() });
        clients
    }
}

impl Callers {
    /// Returns the writer as whoever is using it, if it is a server or a server's child and that isn't its starter.
    pub(super) fn as_its_client(&self, writer: &Caller) -> Option<Arc<Caller>> {
        let mut chain = writer.origin.chain.iter().rev();
        let (server, clients) = chain.find_map(|&process| Some((process, self.servers.clients_of(process)?)))?;
        let members = self.members_of_command(writer);
        let depth = members.iter().position(|member| member.id == server)?;

        let mut users = Vec::new();
        for pid in clients {
            let client = self.identify(pid.unwrap_or_default());
            // A server's workers connect to it, and a harness stays connected to an editor or a tool's server.
            if !client.origin.chain.contains(&server) && client.role != Role::Harness && client.host.is_none() {
                users.push(client);
            }
        }
        let mut caller =
            Caller { identity: Identity::Unknown, lifeline: None, note: None, forced: false, ..writer.clone() };
        caller.origin.call = None;
        caller.is_serving = true;
        let is_another_agent =
            |user: &&Arc<Caller>| matches!(user.identity, Identity::Agent(_)) && !user.shares_session_with(writer);
        if let Some(agent) = users.iter().find(is_another_agent) {
            if users.iter().all(|user| user.shares_session_with(agent)) {
                caller.identity = agent.identity.clone();
                caller.harness = agent.harness;
                caller.note.clone_from(&agent.note);
                caller.origin.call.clone_from(&agent.origin.call);
            }
            return Some(Arc::new(caller));
        }
        // No other agent is involved. A person's programs stay the person's, and so does a harness's command line stay
        // its agent's when that harness serves a page.
        let is_used_by_starter = !users.is_empty() && users.iter().all(|user| user.shares_session_with(writer));
        let runs_command_lines = members[..depth].iter().any(|member| member.is_command_line);
        let is_agents = matches!(writer.identity, Identity::Agent(_));
        if is_agents && !is_used_by_starter && !runs_command_lines && has_outlived_its_command(writer) {
            return Some(Arc::new(caller));
        }
        None
    }
}

fn has_outlived_its_command(caller: &Caller) -> bool {
    let first = caller.origin.chain.first().and_then(ProcessId::status);
    caller.harness.is_none() && first.is_some_and(|first| first.is_adrift())
}

/// Lists the inodes of the process's sockets, apart from its standard streams.
fn sockets_of(pid: u32) -> Vec<u64> {
    let mut sockets = Vec::new();
    for descriptor in descriptors(pid).filter(|descriptor| !descriptor.is_standard_stream()) {
        let label = descriptor.target().unwrap_or_default();
        let inode =
            label.to_str().and_then(|label| label.strip_prefix("socket:[")?.strip_suffix(']')?.parse::<u64>().ok());
        sockets.extend(inode);
    }
    sockets
}

/// Lists the other end of each connection that the process has accepted, or returns `None` if it doesn't listen.
fn peers(process: ProcessId, sockets: &[u64]) -> Option<Vec<Option<u64>>> {
    let process = procfs::process::Process::new(process.pid.cast_signed()).ok()?;
    let mut peers = Vec::new();

    let tcp = [process.tcp().unwrap_or_default(), process.tcp6().unwrap_or_default()].concat();
    let own = tcp.iter().filter(|socket| sockets.contains(&socket.inode));
    let (listening, connected): (Vec<_>, Vec<_>) = own.partition(|socket| socket.state == TcpState::Listen);
    for socket in connected {
        if listening.iter().any(|listener| listener.local_address.port() == socket.local_address.port()) {
            let mut other_ends = tcp.iter().filter(|other| is_same_address(other.local_address, socket.remote_address));
            peers.push(
                other_ends.find(|other| is_same_address(other.remote_address, socket.local_address)).map(|it| it.inode),
            );
        }
    }

    // A listening Unix socket and those that it has accepted have its path, and a client's has none.
    let mut listens = !listening.is_empty();
    for socket in process.unix().unwrap_or_default() {
        if socket.path.is_none() || socket.socket_type == libc::SOCK_DGRAM as u16 || !sockets.contains(&socket.inode) {
            continue;
        }
        if socket.state == procfs::net::UnixState::CONNECTED {
            let peer = u32::try_from(socket.inode).ok().and_then(|inode| syscalls::peer::unix_peer(inode).ok()?);
            peers.push(peer.map(u64::from));
        } else {
            listens = true;
        }
    }
    if listens { Some(peers) } else { None }
}

/// An IPv6 socket shows an IPv4 client's address in a form of its own.
fn is_same_address(a: SocketAddr, b: SocketAddr) -> bool {
    a.port() == b.port() && a.ip().to_canonical() == b.ip().to_canonical()
}

/// Finds a process that has each of these sockets open.
fn holders(sockets: &[Option<u64>]) -> Vec<Option<u32>> {
    let mut holders = vec![None; sockets.len()];
    if sockets.iter().all(Option::is_none) {
        return holders;
    }
    for pid in other_processes() {
        for inode in sockets_of(pid) {
            if let Some(index) = sockets.iter().position(|&socket| socket == Some(inode)) {
                holders[index] = Some(pid);
            }
        }
    }
    holders
}
