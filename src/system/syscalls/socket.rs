//! A Unix socket that keeps messages apart and can carry descriptors. Its address is a name in the abstract namespace.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::unistd::Uid;
use rustix::io::retry_on_intr;
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use super::to_nix;

/// The most descriptors that one message can carry.
const MAX_DESCRIPTORS: usize = 32;

const BACKLOG: i32 = 4;

pub struct PacketSocket(OwnedFd);

pub struct Received {
    /// How many bytes of the buffer the message fills. It is zero once the other end has gone.
    pub length: usize,
    pub descriptors: Vec<OwnedFd>,
}

fn address(name: &str) -> nix::Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(name.as_bytes()).map_err(to_nix)
}

impl PacketSocket {
    fn new() -> nix::Result<Self> {
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None);
        socket.map(Self).map_err(to_nix)
    }

    pub fn pair() -> nix::Result<(Self, Self)> {
        let pair = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None);
        let (first, second) = pair.map_err(to_nix)?;
        Ok((Self(first), Self(second)))
    }

    pub fn listen(name: &str) -> nix::Result<Self> {
        let socket = Self::new()?;
        net::bind(&socket, &address(name)?).map_err(to_nix)?;
        net::listen(&socket, BACKLOG).map_err(to_nix)?;
        Ok(socket)
    }

    pub fn accept(&self) -> nix::Result<Self> {
        net::accept_with(self, SocketFlags::CLOEXEC).map(Self).map_err(to_nix)
    }

    pub fn connect(name: &str) -> nix::Result<Self> {
        let socket = Self::new()?;
        net::connect(&socket, &address(name)?).map_err(to_nix)?;
        Ok(socket)
    }

    pub fn peer_user(&self) -> nix::Result<Uid> {
        let peer = sockopt::socket_peercred(self).map_err(to_nix)?;
        Ok(Uid::from_raw(peer.uid.as_raw()))
    }

    /// Sets how long each send and each receive may wait.
    pub fn set_timeout(&self, limit: Duration) -> nix::Result<()> {
        sockopt::set_socket_timeout(self, Timeout::Send, Some(limit)).map_err(to_nix)?;
        sockopt::set_socket_timeout(self, Timeout::Recv, Some(limit)).map_err(to_nix)
    }

    pub fn send(&self, bytes: &[u8], descriptors: &[BorrowedFd]) -> nix::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
            return Err(Errno::ETOOMANYREFS);
        }
        retry_on_intr(|| net::sendmsg(self, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL))
            .map_err(to_nix)?;
        Ok(())
    }

    pub fn receive(&self, buffer: &mut [u8]) -> nix::Result<Received> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut parts = [IoSliceMut::new(buffer)];
        let message =
            retry_on_intr(|| net::recvmsg(self, &mut parts, &mut control, RecvFlags::CMSG_CLOEXEC)).map_err(to_nix)?;
        let mut descriptors = Vec::new();
        for part in control.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = part {
                descriptors.extend(rights);
            }
        }
        Ok(Received { length: message.bytes, descriptors })
    }
}

impl AsFd for PacketSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
