//! What a view holds, and how it is handed to the process that hosts it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use bstr::BString;
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use crate::rules::weave::Mode;
use crate::rules::{Context, RepoPath, Result, SessionId, Time};
use crate::system::git::Entry;

/// Exit statuses that are the host's and not the command's, as `env` and `timeout` have them.
pub const HOST_FAILED: u8 = 125;
pub const CANT_START: u8 = 127;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub mode: Mode,
    pub bytes: BString,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Item {
    Absent,
    Bytes(Version),
    /// As git would check this blob out.
    Blob(String, Mode),
    /// Too large for the journal, and so read from where the checkout has it.
    Working(RepoPath),
    /// git's index with the commit's files, which is made when it is first looked at.
    Index,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct View {
    /// A tracked file that isn't listed, and hasn't changed since then, is as the commit has it.
    pub opened: Time,
    pub commit: Option<String>,
    pub files: BTreeMap<RepoPath, Item>,
    /// What git says that `HEAD` is.
    pub head: Option<String>,
    pub branch: Option<String>,
    /// A way to the covered folder, while the checkout is mounted.
    pub beneath: Option<String>,
    pub holds: Holds,
}

/// Which of the uncommitted work a view has. By default that is all of it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Holds {
    pub only_tasks: Option<BTreeSet<SessionId>>,
    /// The work from this time on is left out.
    pub only_before: Option<Time>,
}

impl Holds {
    pub fn leaves_out(&self, task: SessionId, made: Time) -> bool {
        self.only_tasks.as_ref().is_some_and(|tasks| !tasks.contains(&task))
            || self.only_before.is_some_and(|end| made >= end)
    }
}

/// What becomes of the command's changes to tracked files.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    Ignore,
    /// With a line that says so.
    Drop,
    /// They land if the command succeeds.
    Keep,
    /// The command is one of git's hooks. They land as a formatter's, and what it stages goes to this index.
    FixCommit(OsString),
    /// They land as a formatter's, and the command then counts as failed.
    FixBranch,
    /// They are listed in this file, in postcard's encoding.
    Collect(OsString),
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub view: View,
    pub root: OsString,
    pub words: Vec<OsString>,
    /// Where the command starts.
    pub folder: OsString,
    pub fate: Fate,
    /// Programs outside may reach the command's servers at their own ports, where those are free.
    pub shares_ports: bool,
}

impl Item {
    pub fn of_entry(entry: Option<Entry>) -> Self {
        entry.map_or(Self::Absent, |entry| Self::Blob(entry.oid.to_string(), Mode::from_bits(entry.mode)))
    }

    pub fn plain_file(bytes: impl Into<BString>) -> Self {
        Self::Bytes(Version { mode: Mode::from_bits(0o644), bytes: bytes.into() })
    }
}

/// This very binary, even if its file has been replaced since it started.
pub fn own_program(verb: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("ortak").arg(verb);
    command
}

impl Job {
    pub fn new(view: View, root: &Path, folder: &Path, words: Vec<OsString>, fate: Fate) -> Self {
        Self { view, root: root.into(), words, folder: folder.into(), fate, shares_ports: false }
    }

    /// Lets `start` run or become the host. That is a process of its own, since only one with a single thread can
    /// enter a user namespace, and it can never leave.
    pub fn launch<T>(&self, start: impl FnOnce(&mut Command) -> std::io::Result<T>) -> Result<T> {
        let mut parcel = File::from(memfd_create(c"view", MFdFlags::empty())?);
        parcel.write_all(&postcard::to_stdvec(self)?)?;
        start(own_program("view-host").arg(parcel.as_raw_fd().to_string())).context("can't start the view")
    }

    /// In the host, with the number that it was given.
    pub fn receive(descriptor: i32) -> Result<Self> {
        let packed = std::fs::read(format!("/proc/self/fd/{descriptor}")).context("can't read the view")?;
        nix::unistd::close(descriptor)?;
        Ok(postcard::from_bytes(&packed)?)
    }
}
