//! Has git start the hooks of a commit or a push through ortak while others have uncommitted work, with no change to
//! `.git/`.
//!
//! An open that is answered with direct I/O reads whatever the daemon gives it, and every other reader keeps the real
//! file. So a hook on the mount reads, for its `execve`, as a `#!` line that starts ortak. A hook elsewhere never comes
//! by here. For that one, git's settings read with a few more lines, which put a *stub* on the mount in its place.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use bstr::ByteSlice;
use fuser::{FopenFlags, ReplyOpen};
use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::stat::Mode;
use nix::unistd::symlinkat;
use parking_lot::Mutex;

use super::Fs;
use super::attr::NodeId;
use super::handles::{COMMIT_HOOK, GIT_SETTINGS, HandleId};
use super::reply::{self, Granted, Reply};
use crate::rules::{RepoPath, Result};
use crate::system::caller::{Caller, ProcessId};
use crate::system::content::token;
use crate::system::git::hooks::{self, Hooks};

/// The kernel's `__FMODE_EXEC`.
pub const FOR_EXEC: i32 = 0x20;

/// The stubs, and the links to ortak's program, are in this folder.
const STUBS: &str = ".ortak/hooks";

/// The kernel reads only 256 bytes of a `#!` line.
const LONGEST_INTERPRETER: usize = 200;

/// The lines that each running git has been given, since it reads its settings several times. No other lock is taken
/// while this one is held.
static ADDED_SETTINGS: Mutex<Vec<(ProcessId, Arc<[u8]>)>> = Mutex::new(Vec::new());

fn added_for(process: ProcessId) -> Option<Arc<[u8]>> {
    ADDED_SETTINGS.lock().iter().find(|(known, _)| *known == process).map(|(_, lines)| Arc::clone(lines))
}

fn part(bytes: &[u8], offset: u64, length: usize) -> Vec<u8> {
    bytes.iter().copied().skip(offset as usize).take(length).collect()
}

/// Returns a name for a folder that only this content has.
fn name_for(content: &[u8]) -> Vec<u8> {
    token(content).bytes().filter(u8::is_ascii_alphanumeric).take(24).collect()
}

/// Returns one word for the shell. Unlike a message's, it keeps every byte as it is.
fn quoted(bytes: &[u8]) -> Vec<u8> {
    [b"'", &bytes.replace("'", r"'\''")[..], b"'"].concat()
}

impl Fs {
    fn runs_hooks(&self, tid: u32) -> Option<Arc<Caller>> {
        let caller = self.live.callers.identify(tid);
        (!self.is_detached() && caller.process.is_git() && hooks::runs_hooks(&caller.process.args)).then_some(caller)
    }

    fn needs_a_view(&self, caller: &Arc<Caller>, tid: u32) -> bool {
        self.live.writes.guard.commits_beside_others(caller, tid).unwrap_or(false) && self.can_start_ortak(tid)
    }

    fn grant_stand_in(&self, node: NodeId, handle: HandleId, reply: ReplyOpen) {
        self.handles.lock().count_readers(node, 1);
        reply.send(Ok(Granted { handle, flags: FopenFlags::FOPEN_DIRECT_IO | FopenFlags::FOPEN_NOFLUSH }));
    }

    /// A hook may be a symlink to any name, so `ortak commit-hook` is what tells one from another.
    pub(super) fn open_program(self: &Arc<Self>, tid: u32, node: NodeId, reply: ReplyOpen) {
        let Some(caller) = self.runs_hooks(tid) else { return self.open_reader(tid, node, reply) };
        let fs = Arc::clone(self);
        reply::aside(move || {
            if fs.needs_a_view(&caller, tid) {
                fs.grant_stand_in(node, COMMIT_HOOK, reply);
            } else {
                fs.open_reader(tid, node, reply);
            }
        });
    }

    /// Returns the path of ortak's own program, unless an upgrade has taken that away.
    fn own_program() -> Option<Vec<u8>> {
        let path = fs::read_link("/proc/self/exe").ok()?.into_os_string().into_encoded_bytes();
        if path.ends_with(b" (deleted)") { None } else { Some(path) }
    }

    /// Whether the thread would find the program that [`Self::hook_script`] names, which a sandbox may hide.
    fn can_start_ortak(&self, tid: u32) -> bool {
        let Some(path) = Self::own_program() else {
            let own = format!("/proc/{}/exe", std::process::id());
            return fs::read_link(format!("/proc/{tid}/root{own}")).ok() == fs::read_link(own).ok()
                && fs::read_link(format!("/proc/{tid}/ns/user")).ok() == fs::read_link("/proc/self/ns/user").ok();
        };
        if path.starts_with(self.live.checkout.root.as_os_str().as_bytes()) {
            return true;
        }
        let theirs = fs::metadata(OsStr::from_bytes(&[format!("/proc/{tid}/root").as_bytes(), &path].concat()));
        theirs.is_ok_and(|theirs| fs::metadata("/proc/self/exe").is_ok_and(|own| own.ino() == theirs.ino()))
    }

    /// Returns a part of the script that git runs in place of a hook. git is in the checkout's root by then.
    pub(super) fn hook_script(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut program = Self::own_program().unwrap_or_else(|| format!("/proc/{}/exe", std::process::id()).into());
        if program.len() > LONGEST_INTERPRETER || program.iter().any(u8::is_ascii_whitespace) {
            let link = RepoPath::from(STUBS).join(&name_for(&program));
            match symlinkat(&program[..], self.disk.make_folder(&link.parent())?, link.name()) {
                Ok(()) | Err(Errno::EEXIST) => program = link.as_bytes().to_vec(),
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(part(&[b"#!", &program[..], b" commit-hook\n"].concat(), offset, length))
    }

    /// Answers an open of `.git/config`, or gives the reply back if the file is to be read as it is.
    pub(super) fn open_git_settings(self: &Arc<Self>, tid: u32, node: NodeId, reply: ReplyOpen) -> Option<ReplyOpen> {
        let Some(caller) = self.runs_hooks(tid) else { return Some(reply) };
        // git is about to change its settings, and would write back what it reads.
        if self.disk.fingerprint(&".git/config.lock".into()).is_ok_and(|lock| lock.is_file()) {
            return Some(reply);
        }
        let fs = Arc::clone(self);
        reply::aside(move || match fs.added_settings(&caller, tid) {
            Ok(lines) if !lines.is_empty() => fs.grant_stand_in(node, GIT_SETTINGS, reply),
            Ok(_) => fs.grant_reader(tid, node, fs.path(node), reply),
            Err(error) => {
                tracing::warn!("can't give git's hooks a view: {error}");
                fs.grant_reader(tid, node, fs.path(node), reply);
            }
        });
        None
    }

    /// Returns a part of the settings, whose real content is `real`.
    pub(super) fn git_settings(&self, tid: u32, real: &[u8], offset: u64, length: usize) -> Vec<u8> {
        let added = added_for(self.live.callers.identify(tid).process.id).unwrap_or_default();
        part(&[real, &added].concat(), offset, length)
    }

    fn added_settings(&self, caller: &Arc<Caller>, tid: u32) -> Result<Arc<[u8]>> {
        let process = caller.process.id;
        if let Some(lines) = added_for(process) {
            return Ok(lines);
        }
        if !self.needs_a_view(caller, tid) {
            return Ok(Arc::default());
        }
        // This thread takes no requests, so it may wait for a program that reads through the mount.
        let hooks = Hooks::of(&self.live.checkout, |name| process.variable(name));
        let mut lines = Vec::new();
        if let Some(folder) = self.stubs_for_folder(&hooks)? {
            write!(lines, "\n[core]\n\thooksPath = {folder}\n")?;
        }
        for (name, hook) in &hooks.set {
            let Some(stage) = &hook.stage else { continue };
            if hook.command.is_empty() {
                continue;
            }
            let script = [&hook.command[..], b" \"$@\""].concat();
            let command = [b"sh -c ", &quoted(&script)[..], b" ", &quoted(&hook.command)].concat();
            let stub = RepoPath::from(STUBS).join(&name_for(&command)).join(stage);
            self.make_stub(&stub, &command)?;
            let name = name.replace("\\", "\\\\").replace("\"", "\\\"");
            lines.extend([b"\n[hook \"", &name[..], b"\"]\n\tcommand = ", stub.as_bytes(), b"\n"].concat());
        }
        let lines: Arc<[u8]> = lines.into();
        let mut known = ADDED_SETTINGS.lock();
        known.retain(|(other, _)| other.exists());
        known.push((process, Arc::clone(&lines)));
        Ok(lines)
    }

    /// Returns a folder with a stub for each hook, if any stage's hook lies outside the checkout.
    fn stubs_for_folder(&self, hooks: &Hooks) -> Result<Option<RepoPath>> {
        let mut programs = Vec::new();
        let mut has_one_outside = false;
        for entry in fs::read_dir(&hooks.folder).into_iter().flatten().flatten() {
            let name = entry.file_name().into_encoded_bytes();
            if !name.contains(&b'.')
                && let Ok(real) = entry.path().canonicalize()
                && real.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
            {
                has_one_outside |= hooks::is_stage(&name) && !real.starts_with(&self.live.checkout.root);
                programs.push(entry.path().into_os_string().into_encoded_bytes());
            }
        }
        if !has_one_outside {
            return Ok(None);
        }
        programs.sort();
        let folder = RepoPath::from(STUBS).join(&name_for(&programs.join(&0)));
        for program in programs {
            self.make_stub(&folder.join(RepoPath::cleaned(&program).name()), &quoted(&program))?;
        }
        Ok(Some(folder))
    }

    fn make_stub(&self, path: &RepoPath, command: &[u8]) -> Result<()> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        let script = [b"#!/bin/sh\nexec ", command, b" \"$@\"\n"].concat();
        if self.disk.fingerprint(path)?.size == script.len() as u64 {
            return Ok(());
        }
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let file = fcntl::openat(self.disk.make_folder(&path.parent())?, path.name(), flags, Mode::S_IRWXU)?;
        Ok(File::from(file).write_all(&script)?)
    }
}
