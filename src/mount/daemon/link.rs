//! The socket between a supervisor and its daemon, or its heir. A message may carry descriptors.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::net::sockopt::{self, Timeout};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use serde::{Deserialize, Serialize};

use super::state::MountId;
use crate::mount::fs::attr::NodeId;
use crate::mount::fs::connection::Greeting;
use crate::rules::{Error, Result, Time};
use crate::system::caller::ProcessId;

const MAX_BYTES: usize = 16 << 10;
const MAX_DESCRIPTORS: usize = 32;

/// What was settled when the mount was made.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Terms {
    pub kernel: Greeting,
    pub mount: MountId,
    pub allow_other: bool,
}

/// The first two never change, since any two releases may exchange them.
#[derive(Serialize, Deserialize)]
pub enum Message {
    /// From an heir, with the `memo::FORMAT` that it reads.
    HandOver(u32),
    Failed(Error),
    /// From a daemon that will now serve, with its line to the kernel and its memos.
    Ready(Terms),
    /// It needs the earlier daemons' lines no more.
    Settled,
    /// A deleted file to hold, or with no descriptor, to let go of.
    Hold(NodeId),
    /// To a daemon: end, and leave the mount.
    Leave,
    /// To an heir, with the covered folder, the memos and the lines, and when the last daemon ended.
    Estate(Terms, Time),
}

pub struct Link(OwnedFd);

/// Where a supervisor's heir comes in.
pub struct Door(OwnedFd);

fn socket() -> rustix::io::Result<OwnedFd> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
}

fn address(supervisor: ProcessId) -> rustix::io::Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(format!("ortak/{}/{}", supervisor.pid, supervisor.started).as_bytes())
}

fn io<T>(result: rustix::io::Result<T>) -> Result<T> {
    Ok(result.map_err(std::io::Error::from)?)
}

impl Door {
    pub fn open(supervisor: ProcessId) -> Result<Self> {
        let socket = io(socket())?;
        io(address(supervisor)
            .and_then(|address| net::bind(&socket, &address))
            .and_then(|()| net::listen(&socket, 4)))?;
        Ok(Self(socket))
    }

    pub fn answer(&self) -> Result<Link> {
        Link(io(net::accept_with(&self.0, SocketFlags::CLOEXEC))?).with_own_user()
    }
}

impl Link {
    pub fn pair() -> Result<(Self, Self)> {
        let (a, b) = io(net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None))?;
        Ok((Self(a), Self(b)))
    }

    pub fn to(supervisor: ProcessId) -> Result<Self> {
        let socket = io(socket())?;
        io(address(supervisor).and_then(|address| net::connect(&socket, &address)))?;
        Self(socket).with_own_user()
    }

    /// Anyone can reach an abstract socket, or take a name that is free.
    fn with_own_user(self) -> Result<Self> {
        let is_own = io(sockopt::socket_peercred(&self.0))?.uid == rustix::process::geteuid();
        is_own.then_some(self).ok_or_else(|| Error::new("the other end is another user's"))
    }

    /// How long a send or a receive may wait from now on.
    pub fn limit(&self, limit: Duration) -> Result<()> {
        io([Timeout::Send, Timeout::Recv]
            .into_iter()
            .try_for_each(|it| sockopt::set_socket_timeout(&self.0, it, Some(limit))))
    }

    pub fn send(&self, message: &Message, descriptors: &[BorrowedFd]) -> Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let (mut control, bytes) = (SendAncillaryBuffer::new(&mut space), postcard::to_stdvec(message)?);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
            return Err(Error::new("too many descriptors for one message"));
        }
        let send = || net::sendmsg(&self.0, &[IoSlice::new(&bytes)], &mut control, SendFlags::NOSIGNAL);
        io(rustix::io::retry_on_intr(send)).map(drop)
    }

    /// Fails once the other end has gone.
    pub fn receive(&self) -> Result<(Message, Vec<OwnedFd>)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let (mut control, mut bytes) = (RecvAncillaryBuffer::new(&mut space), [0; MAX_BYTES]);
        let receive =
            || net::recvmsg(&self.0, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::CMSG_CLOEXEC);
        let length = io(rustix::io::retry_on_intr(receive))?.bytes;
        let rights = |part| if let RecvAncillaryMessage::ScmRights(rights) = part { Some(rights) } else { None };
        let descriptors = control.drain().filter_map(rights).flatten().collect();
        Ok((postcard::from_bytes(&bytes[..length])?, descriptors))
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsFd for Door {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
