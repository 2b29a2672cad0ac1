//! The socket between a supervisor and its daemon, or its successor. A message may carry descriptors.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use super::state::MountId;
use crate::mount::fs::attr::NodeId;
use crate::mount::fs::connection::KernelInfo;
use crate::rules::{Error, Result, Time};
use crate::system::caller::ProcessId;
use crate::system::syscalls::socket::PacketSocket;

const MAX_BYTES: usize = 16 << 10;

/// What was settled when the mount was made.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct MountFacts {
    pub kernel: KernelInfo,
    pub mount: MountId,
    pub allow_other: bool,
}

/// The first two never change, since any two releases may exchange them. A change to the rest needs a new `memo::FORMAT`.
#[derive(Serialize, Deserialize)]
pub enum Message {
    /// A new supervisor asks for the mount, and names the `memo::FORMAT` that it reads.
    HandOver(u32),
    Failed(Error),
    /// A daemon will now serve, and sends its channel and its memos. A new supervisor passes the word on to the old one.
    Ready(MountFacts),
    /// The daemon needs the earlier daemons' channels no more.
    Settled,
    /// The receiver is to hold this deleted file, or to let go of it if no descriptor comes along.
    Hold(NodeId),
    /// The daemon is to end, and leave the mount in place.
    Leave,
    /// A new supervisor is given the covered folder, the memos and the channels. The time is when the last daemon ended.
    Held(MountFacts, Time),
}

pub struct Link(PacketSocket);

/// The socket on which a supervisor listens for its successor.
pub struct HandOverSocket(PacketSocket);

fn address(supervisor: ProcessId) -> String {
    format!("ortak/{}/{}", supervisor.pid, supervisor.started)
}

impl HandOverSocket {
    pub fn open(supervisor: ProcessId) -> Result<Self> {
        Ok(Self(PacketSocket::listen(&address(supervisor))?))
    }

    pub fn accept(&self) -> Result<Link> {
        Link(self.0.accept()?).with_own_user()
    }
}

impl Link {
    pub fn pair() -> Result<(Self, Self)> {
        let (first, second) = PacketSocket::pair()?;
        Ok((Self(first), Self(second)))
    }

    pub fn connect(supervisor: ProcessId) -> Result<Self> {
        Self(PacketSocket::connect(&address(supervisor))?).with_own_user()
    }

    /// Anyone can reach an abstract socket, or take a name that is free.
    fn with_own_user(self) -> Result<Self> {
        if self.0.peer_user()? != geteuid() {
            return Err(Error::new("the other end is another user's"));
        }
        Ok(self)
    }

    /// How long a send or a receive may wait from now on.
    pub fn set_timeout(&self, limit: Duration) -> Result<()> {
        Ok(self.0.set_timeout(limit)?)
    }

    pub fn send(&self, message: &Message, descriptors: &[BorrowedFd]) -> Result<()> {
        Ok(self.0.send(&postcard::to_stdvec(message)?, descriptors)?)
    }

    /// Fails once the other end has gone.
    pub fn receive(&self) -> Result<(Message, Vec<OwnedFd>)> {
        let mut bytes = [0; MAX_BYTES];
        let received = self.0.receive(&mut bytes)?;
        Ok((postcard::from_bytes(&bytes[..received.length])?, received.descriptors))
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsFd for HandOverSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
