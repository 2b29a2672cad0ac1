//! The mark that `ortak run` leaves on all that it starts. A job can clear its environment and lose its parent, but it
//! inherits its resource limits. Linux has ignored the limit on file locks since 2.4.25, so that one holds the mark.

use nix::sys::resource::{self, Resource};
use sha1::{Digest, Sha1};

use super::process::{self, ProcessId};
use crate::rules::SessionName;

/// The first of a mark's eight bytes. It makes the limit larger than any that a person would set, and not "unlimited".
const FIRST_BYTE: u8 = 0x4f;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct RunMark(u64);

impl RunMark {
    pub fn of_session(name: &SessionName) -> Self {
        let mut bytes = [FIRST_BYTE; 8];
        bytes[1..].copy_from_slice(&Sha1::digest(name.as_str())[..7]);
        Self(u64::from_be_bytes(bytes))
    }

    pub(super) fn of_process(process: ProcessId) -> Option<Self> {
        let limits = process::read(process.pid, "limits")?;
        let soft: u64 = process::field(&limits, "Max file locks")?.split_whitespace().next()?.parse().ok()?;
        if soft.to_be_bytes()[0] != FIRST_BYTE {
            return None;
        }
        Some(Self(soft))
    }

    /// Marks this process and its descendants. It fails where the hard limit isn't the usual "unlimited".
    pub fn apply(self) -> nix::Result<()> {
        let (_, hard) = resource::getrlimit(Resource::RLIMIT_LOCKS)?;
        resource::setrlimit(Resource::RLIMIT_LOCKS, self.0, hard)
    }
}
