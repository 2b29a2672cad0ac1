//! The trapped calls that reach a server, or start one.
//!
//! A view shares the machine's network. But a connection to a server that would do its work on the real checkout is
//! refused, as if nothing listened there. The command then starts a server of its own, and may ask for the very same
//! port. That server gets a **stand-in**, a free port which the view's programs reach by the number that they asked
//! for. Programs outside don't, so none of them takes the view's server for the checkout's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::socket::{self, SockType, sockopt};
use nix::sys::stat::Mode;
use parking_lot::Mutex;

use super::absolute;
use crate::engine::live::Client;
use crate::engine::outside_servers::{OutsideServers, Server, Standing};
use crate::rules::normalize;
use crate::system::by_descriptor;
use crate::system::caller::ProcessId;
use crate::system::syscalls::seccomp::{Answer, Call, Listener, Rule};
use crate::system::syscalls::{self, addresses, listeners};
use crate::work::view::AskAboutServer;

pub struct Network {
    root: PathBuf,
    /// The view's own path, which is the checkout's unless it is a copy.
    top: PathBuf,
    is_mounted: bool,
    shares_ports: bool,
    /// No other lock is taken while this one is held.
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// The inodes of the sockets that the view's programs have bound.
    own: BTreeSet<u64>,
    /// The paths at which they have bound one.
    own_paths: BTreeSet<PathBuf>,
    /// Each port that they have asked for, with its stand-in.
    stand_ins: BTreeMap<u16, u16>,
    /// The servers outside that they have reached.
    reached: BTreeMap<u32, Server>,
    /// Those that they have been kept from.
    kept_from: BTreeMap<u32, Server>,
}

enum Address {
    Ip(SocketAddr),
    Path(PathBuf),
    Abstract(Vec<u8>),
}

/// A connection that the host makes on the caller's socket, in place of the one that was asked for.
struct Redirection {
    socket: OwnedFd,
    target: Target,
}

enum Target {
    Ip(SocketAddr),
    /// A Unix socket is named by a descriptor on its file, since its path may be too long for an address.
    File(OwnedFd),
}

enum Verdict {
    Proceed,
    Refuse,
    Redirect(Redirection),
}

impl Network {
    pub fn new(root: &Path, top: &Path, is_mounted: bool, shares_ports: bool) -> Self {
        Self { root: root.to_owned(), top: top.to_owned(), is_mounted, shares_ports, memory: Mutex::default() }
    }

    pub fn rules() -> Vec<Rule> {
        [libc::SYS_bind, libc::SYS_connect, libc::SYS_getsockname].map(|number| Rule { number, only_with: None }).into()
    }

    pub fn reached(&self) -> Vec<Server> {
        self.memory.lock().reached.values().cloned().collect()
    }

    pub fn kept_from(&self) -> Vec<Server> {
        self.memory.lock().kept_from.values().cloned().collect()
    }

    pub fn answer(&self, listener: &Arc<Listener>, call: Call) {
        let done = match call.number {
            libc::SYS_bind => self.bind(&call),
            libc::SYS_getsockname => self.own_address(&call),
            _ => match self.judge_connection(&call).unwrap_or(Verdict::Proceed) {
                Verdict::Proceed => None,
                Verdict::Refuse => Some(Err(Errno::ECONNREFUSED)),
                Verdict::Redirect(redirection) => return redirection.make(Arc::clone(listener), call),
            },
        };
        listener.answer(&call, done.map_or(Answer::Proceed, Answer::Done));
    }

    /// Returns `None` where the kernel is to make the call as it is. So do the next few.
    fn bind(&self, call: &Call) -> Option<nix::Result<()>> {
        let inode = fs::metadata(format!("/proc/{}/fd/{}", call.tid, call.arguments[0] as i32)).ok()?.ino();
        self.memory.lock().own.insert(inode);
        let mut address = match address_in(call)? {
            Address::Ip(address) if address.port() != 0 => address,
            Address::Path(path) => {
                self.memory.lock().own_paths.insert(normalize(&path));
                return None;
            }
            _ => return None,
        };
        let socket = tcp_socket_of(call)?;
        let port = address.port();
        let stand_in = self.memory.lock().stand_ins.get(&port).copied();
        if stand_in.is_none() && !self.needs_stand_in(address)? {
            return None;
        }
        address.set_port(stand_in.unwrap_or(0));
        if let Err(errno) = addresses::bind(&socket, address) {
            return Some(Err(errno));
        }
        self.memory.lock().stand_ins.insert(port, addresses::bound(&socket)?.port());
        Some(Ok(()))
    }

    /// A port that a server within reach has stays taken.
    fn needs_stand_in(&self, address: SocketAddr) -> Option<bool> {
        let mut holders = listeners::tcp().ok()?;
        holders.retain(|holder| {
            holder.address.port() == address.port()
                && (address.ip().is_unspecified() || serves(holder.address, address))
        });
        if holders.is_empty() {
            return Some(!self.shares_ports);
        }
        Some(holders.iter().any(|holder| self.is_out_of_reach(holder.socket, false)))
    }

    /// A program may check that it has got the port that it asked for.
    fn own_address(&self, call: &Call) -> Option<nix::Result<()>> {
        if self.memory.lock().stand_ins.is_empty() {
            return None;
        }
        let mut address = addresses::bound(&tcp_socket_of(call)?)?;
        let asked = *self.memory.lock().stand_ins.iter().find(|(_, stand_in)| **stand_in == address.port())?.0;
        address.set_port(asked);
        let bytes = encode(address);
        let room = u32::from_ne_bytes(call.read(call.arguments[2], size_of::<u32>())?.try_into().ok()?);
        call.write(call.arguments[1], &bytes[..bytes.len().min(room as usize)])?;
        call.write(call.arguments[2], &(bytes.len() as u32).to_ne_bytes())?;
        Some(Ok(()))
    }

    fn judge_connection(&self, call: &Call) -> Option<Verdict> {
        match address_in(call)? {
            Address::Ip(address) => self.judge_tcp(call, address),
            Address::Path(path) => self.judge_path(call, &path),
            Address::Abstract(name) => {
                let server = listeners::unix().ok()?.into_iter().find(|server| server.name == name)?;
                (shares_network(call) && self.is_out_of_reach(server.socket, true)).then_some(Verdict::Refuse)
            }
        }
    }

    fn judge_tcp(&self, call: &Call, mut address: SocketAddr) -> Option<Verdict> {
        let listening = listeners::tcp().ok()?;
        let stand_in = self.memory.lock().stand_ins.get(&address.port()).copied();
        let stand_in = stand_in.filter(|&port| listening.iter().any(|server| server.address.port() == port));
        let mut servers = listening.iter().filter(|server| serves(server.address, address)).peekable();
        if (stand_in.is_none() && servers.peek().is_none()) || !is_this_machine(address.ip()) || !shares_network(call) {
            return None;
        }
        if let Some(port) = stand_in {
            address.set_port(port);
            return Some(Verdict::Redirect(Redirection { socket: tcp_socket_of(call)?, target: Target::Ip(address) }));
        }
        // Where the socket can't be had, as in some containers, it is taken for a TCP one.
        let is_udp = socket_of(call).is_some_and(|socket| !is_stream(&socket));
        (!is_udp && servers.any(|server| self.is_out_of_reach(server.socket, true))).then_some(Verdict::Refuse)
    }

    fn judge_path(&self, call: &Call, path: &Path) -> Option<Verdict> {
        if self.memory.lock().own_paths.contains(&normalize(path)) {
            return None;
        }
        // The file is found as the caller would find it, which may be in a sandbox of its own.
        let as_seen = open_path(Path::new(&format!("/proc/{}/root", call.tid)).join(path.strip_prefix("/").ok()?))?;
        let place = fs::read_link(by_descriptor(&as_seen)).ok()?;
        let mut found = fs::metadata(by_descriptor(&as_seen)).ok().filter(|found| found.file_type().is_socket())?;
        // The view's file for an ignored socket is another inode, on which nothing listens.
        let mut in_checkout = None;
        if let Ok(inside) = place.strip_prefix(&self.top)
            && !self.memory.lock().own_paths.contains(&place)
        {
            let file = open_path(self.root.join(inside))?;
            found = fs::metadata(by_descriptor(&file)).ok()?;
            in_checkout = Some(file);
        }
        let file = Some((found.dev(), found.ino() as u32));
        let server = listeners::unix().unwrap_or_default().into_iter().find(|server| server.file == file);
        if server.is_some_and(|server| self.is_out_of_reach(server.socket, true)) {
            return Some(Verdict::Refuse);
        }
        Some(Verdict::Redirect(Redirection { socket: socket_of(call)?, target: Target::File(in_checkout?) }))
    }

    fn is_out_of_reach(&self, socket: u64, will_connect: bool) -> bool {
        if self.memory.lock().own.contains(&socket) {
            return false;
        }
        let mut servers = None;
        if self.is_mounted {
            servers = Client::control(&self.root).ask(AskAboutServer { socket, will_connect }).ok();
        }
        let servers = servers.unwrap_or_else(|| OutsideServers::unwatched(&self.root).behind(socket));
        let is_out = servers.iter().any(|server| server.standing != Standing::Harmless);
        if will_connect {
            let mut memory = self.memory.lock();
            let list = if is_out { &mut memory.kept_from } else { &mut memory.reached };
            list.extend(servers.into_iter().map(|server| (server.process.pid, server)));
        }
        is_out
    }
}

impl Redirection {
    /// A connection may have to wait for a server in the view, whose own calls must be answered meanwhile.
    fn make(self, listener: Arc<Listener>, call: Call) {
        std::thread::spawn(move || {
            let result = match self.target {
                Target::Ip(address) => addresses::connect(self.socket, address),
                Target::File(file) => addresses::connect_to_file(self.socket, &by_descriptor(&file)),
            };
            listener.answer(&call, Answer::Done(result));
        });
    }
}

fn open_path(path: PathBuf) -> Option<OwnedFd> {
    fcntl::open(&path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()).ok()
}

/// Returns the address that a `bind` or a `connect` names.
fn address_in(call: &Call) -> Option<Address> {
    let length = (call.arguments[2] as u32 as usize).min(size_of::<libc::sockaddr_storage>());
    let bytes = call.read(call.arguments[1], length)?;
    let (family, rest) = bytes.split_first_chunk()?;
    let family = i32::from(u16::from_ne_bytes(*family));
    if family == libc::AF_UNIX {
        if *rest.first()? == 0 {
            return Some(Address::Abstract(rest.to_vec()));
        }
        return absolute(call, libc::AT_FDCWD, rest.split(|&byte| byte == 0).next()?).map(Address::Path);
    }
    let (port, rest) = rest.split_first_chunk()?;
    let ip = match family {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        // The address follows a flow label.
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(Address::Ip(SocketAddr::new(ip, u16::from_be_bytes(*port))))
}

/// Returns an address as the kernel's `sockaddr_in` or `sockaddr_in6`.
fn encode(address: SocketAddr) -> Vec<u8> {
    let port = address.port().to_be_bytes();
    match address.ip() {
        IpAddr::V4(ip) => [&(libc::AF_INET as u16).to_ne_bytes()[..], &port, &ip.octets(), &[0; 8]].concat(),
        IpAddr::V6(ip) => [&(libc::AF_INET6 as u16).to_ne_bytes()[..], &port, &[0; 4], &ip.octets(), &[0; 4]].concat(),
    }
}

/// Whether a server that listens at one address would get a connection to the other, if that is this machine's.
fn serves(server: SocketAddr, wanted: SocketAddr) -> bool {
    let ips = [server, wanted].map(|address| address.ip().to_canonical());
    server.port() == wanted.port() && (ips[0] == ips[1] || ips.iter().any(IpAddr::is_unspecified))
}

fn is_this_machine(ip: IpAddr) -> bool {
    let ip = ip.to_canonical();
    ip.is_loopback() || ip.is_unspecified() || UdpSocket::bind((ip, 0)).is_ok()
}

/// A sandbox inside the view may have a network of its own, of which the host knows nothing.
fn shares_network(call: &Call) -> bool {
    fs::read_link(format!("/proc/{}/ns/net", call.tid)).ok() == fs::read_link("/proc/self/ns/net").ok()
}

/// Returns the very socket that the call is made on.
fn socket_of(call: &Call) -> Option<OwnedFd> {
    syscalls::copy_descriptor_of(ProcessId::of(call.tid)?.pid, call.arguments[0] as i32).ok()
}

fn is_stream(socket: &OwnedFd) -> bool {
    socket::getsockopt(socket, sockopt::SockType) == Ok(SockType::Stream)
}

fn tcp_socket_of(call: &Call) -> Option<OwnedFd> {
    socket_of(call).filter(|socket| is_stream(socket) && shares_network(call))
}
