//! Which program a process is, seen through symlinks, multi-call binaries and interpreters.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bstr::{BString, ByteSlice};

use super::known::{self, INTERPRETERS, Kind, is_any};
use super::process::{ProcessId, Status, read};
use crate::rules::text;

const MAX_COMMAND_LINE: usize = 2000;

#[derive(Debug, Clone, Default)]
pub struct Process {
    pub id: ProcessId,
    /// A short name that is safe to print. For an interpreter that runs a script, it is the script's.
    pub program: String,
    /// The path of its binary. It is empty where the process may not be inspected.
    pub exe: PathBuf,
    pub args: Vec<BString>,
}

impl Process {
    pub(super) fn read(status: &Status) -> Self {
        let link = fs::read_link(format!("/proc/{}/exe", status.id.pid)).unwrap_or_default();
        // An upgrade replaces the file under a running program.
        let exe = link.as_os_str().as_bytes();
        let exe = exe.strip_suffix(b" (deleted)").unwrap_or(exe).to_path_lossy().into_owned();
        let line = read(status.id.pid, "cmdline").unwrap_or_default();
        let args = line.strip_suffix(b"\0").unwrap_or(&line).split_str("\0").map(BString::from).collect();
        Self::new(status.id, exe, args, &status.name)
    }

    pub(super) fn new(id: ProcessId, exe: PathBuf, args: Vec<BString>, fallback_name: &str) -> Self {
        let mut process = Self { id, program: String::new(), exe, args };
        process.program = text::clip(&text::line(name(&process).unwrap_or(fallback_name.as_bytes())), 100);
        process
    }

    /// The command line, quoted for a shell and safe to print.
    pub fn command_line(&self) -> String {
        let mut line = String::new();
        for arg in &self.args {
            if line.len() > MAX_COMMAND_LINE {
                break;
            }
            if !line.is_empty() {
                line.push(' ');
            }
            line.push_str(&text::shell_word(&arg[..arg.len().min(MAX_COMMAND_LINE)]));
        }
        text::clip(&line, MAX_COMMAND_LINE - '…'.len_utf8())
    }

    pub fn is_searcher(&self) -> bool {
        is_kind(self, Kind::Searcher)
    }

    pub fn is_git(&self) -> bool {
        is_kind(self, Kind::Git)
    }

    /// Whether it is one of the programs that git runs for a part of its work, such as `git-lfs`.
    pub fn is_git_helper(&self) -> bool {
        self.program.starts_with(known::GIT_HELPER_PREFIX)
    }

    pub fn is_ortak(&self) -> bool {
        self.program == known::ORTAK
    }

    pub fn is_mv(&self) -> bool {
        self.program == known::MOVE
    }

    pub(super) fn has_any_argument(&self, words: &[&str]) -> bool {
        self.args.iter().any(|arg| is_any(arg, words))
    }
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit_once_str("/").map_or(path, |(_, name)| name)
}

/// Drops the variant, version or extension from a name such as `vim.basic`, `python3.13` or `clang-format-19`.
fn stem(name: &[u8]) -> &[u8] {
    let name = name.strip_prefix(b".").unwrap_or(name);
    name.split_once_str(".").map_or(name, |(stem, _)| stem).trim_end_with(|c| c.is_ascii_digit() || c == '-')
}

fn exe_name(process: &Process) -> Option<&[u8]> {
    process.exe.file_name().map(OsStrExt::as_bytes)
}

/// How a binary was started.
pub struct Call<'a> {
    /// The name that it was started under. It is absent if the program has written a title over it.
    pub name: Option<&'a [u8]>,
    /// The arguments after that name.
    pub args: &'a [BString],
}

pub fn call(process: &Process) -> Call<'_> {
    // `busybox cat f` counts as `cat f`.
    let words = match process.args.as_slice() {
        [first, rest @ ..] if Kind::MultiCall.fits(file_name(first)) && !rest.is_empty() => rest,
        words => words,
    };
    let Some((first, args)) = words.split_first() else { return Call { name: None, args: words } };
    // A login shell has a dash in front of its name.
    let name = file_name(first.strip_prefix(b"--coreutils-prog=").unwrap_or(first)).trim_start_with(|c| c == '-');
    // A name with a space is a title that the program gave itself.
    let is_title = name.is_empty()
        || name.contains(&b' ')
        || (first.contains(&b' ') && args.iter().all(|arg| arg.is_empty()) && !first.starts_with(b"/"));
    if is_title { Call { name: None, args } } else { Call { name: Some(name), args } }
}

/// The stems of the binary's names: as it was started, and as its file is called.
pub fn binary_names(process: &Process) -> impl Iterator<Item = &[u8]> {
    call(process).name.into_iter().chain(exe_name(process)).map(stem)
}

pub fn is_kind(process: &Process, kind: Kind) -> bool {
    binary_names(process).any(|name| kind.fits(name))
}

pub fn is_shell(process: &Process) -> bool {
    is_kind(process, Kind::Shell)
}

pub fn is_javascript(process: &Process) -> bool {
    is_kind(process, Kind::JavaScript)
}

/// The path of the script, or the module, that an interpreter runs.
pub fn script(process: &Process) -> Option<&[u8]> {
    let interpreter =
        binary_names(process).find_map(|name| INTERPRETERS.iter().find(|known| is_any(name, known.names)))?;
    let mut args = call(process).args.iter().map(|arg| arg.as_slice());
    while let Some(arg) = args.next() {
        if is_any(arg, interpreter.valued) {
            args.next();
            continue;
        }
        match arg {
            b"" | b"-" | b"--eval" | b"--print" | b"--command" => return None,
            b"run" if interpreter.has_run_command => {}
            [b'-', b'm', module @ ..] if !module.is_empty() && interpreter.has_module_option => {
                return Some(module);
            }
            // The rest of these is a value, not more options.
            [b'-', b'-' | b'M' | b'I' | b'W' | b'X', ..] => {}
            [b'-', options @ ..] if options.find_byteset(interpreter.inline).is_some() => return None,
            [b'-' | b'+', ..] => {}
            _ => return Some(arg),
        }
    }
    None
}

fn name(process: &Process) -> Option<&[u8]> {
    let script = script(process).map(file_name).filter(|name| !name.is_empty());
    script.or_else(|| call(process).name).or_else(|| exe_name(process))
}

/// Whether a list in the settings names this program or its script.
pub fn is_listed(process: &Process, list: &[String]) -> bool {
    if list.is_empty() {
        return false;
    }
    let program = process.program.as_bytes();
    let mut names = vec![program, stem(program)];
    names.extend(exe_name(process));
    names.extend(binary_names(process));
    // A package's entry point often has a name that says nothing, such as `index.js`.
    names.extend(npm_package(process));
    list.iter().any(|listed| names.contains(&file_name(listed.as_bytes())))
}

/// The package in `node_modules` whose script the process runs.
fn npm_package(process: &Process) -> Option<&[u8]> {
    let (_, inside) = script(process)?.rsplit_once_str("node_modules/")?;
    inside.split_str("/").next()
}
