//! Which program a process is, seen through symlinks, multi-call binaries and interpreters.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bstr::{BString, ByteSlice};

use super::known::{INTERPRETERS, Trait, is_any};
use super::process::{ProcessId, Status, read};
use crate::rules::text;

const MAX_COMMAND_LINE: usize = 2000;

#[derive(Debug, Clone, Default)]
pub struct Process {
    pub id: ProcessId,
    /// A short name; the script's, for an interpreter that runs one.
    pub program: String,
    /// Empty where the process may not be inspected.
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

    /// Quoted for a shell, and safe to print.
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
        has(self, Trait::Searcher)
    }

    pub fn is_git(&self) -> bool {
        has(self, Trait::Git)
    }
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit_once_str("/").map_or(path, |(_, name)| name)
}

/// Without a variant, version or extension: `vim.basic`, `python3.13`, `clang-format-19`, `prettier.cjs`.
pub fn stem(name: &[u8]) -> &[u8] {
    let name = name.strip_prefix(b".").unwrap_or(name);
    name.split_once_str(".").map_or(name, |(stem, _)| stem).trim_end_with(|c| c.is_ascii_digit() || c == '-')
}

fn exe_name(process: &Process) -> Option<&[u8]> {
    process.exe.file_name().map(OsStrExt::as_bytes)
}

/// The name that the binary was started under, and the arguments after it.
pub fn invocation(process: &Process) -> (Option<&[u8]>, &[BString]) {
    let args = match process.args.as_slice() {
        [first, rest @ ..] if Trait::MultiCall.fits(file_name(first)) && !rest.is_empty() => rest,
        args => args,
    };
    let Some((first, rest)) = args.split_first() else { return (None, args) };
    // A login shell has a dash in front; a name with a space is a title that the program gave itself.
    let name = file_name(first.strip_prefix(b"--coreutils-prog=").unwrap_or(first)).trim_start_with(|c| c == '-');
    let is_title = name.is_empty()
        || name.contains(&b' ')
        || (first.contains(&b' ') && rest.iter().all(|arg| arg.is_empty()) && !first.starts_with(b"/"));
    ((!is_title).then_some(name), rest)
}

/// The stems of the binary's names: as it was started, and as its file is called.
pub fn binary_names(process: &Process) -> impl Iterator<Item = &[u8]> {
    invocation(process).0.into_iter().chain(exe_name(process)).map(stem)
}

pub fn has(process: &Process, known: Trait) -> bool {
    binary_names(process).any(|name| known.fits(name))
}

pub fn is_shell(process: &Process) -> bool {
    has(process, Trait::Shell)
}

pub fn is_javascript(process: &Process) -> bool {
    binary_names(process).any(|name| is_any(name, &["node", "nodejs", "bun"]))
}

/// The path of the script, or the module, that an interpreter runs.
pub fn script(process: &Process) -> Option<&[u8]> {
    let interpreter =
        binary_names(process).find_map(|name| INTERPRETERS.iter().find(|known| is_any(name, known.names)))?;
    let mut args = invocation(process).1.iter().map(|arg| arg.as_slice());
    while let Some(arg) = args.next() {
        match arg {
            _ if is_any(arg, interpreter.valued) => _ = args.next(),
            b"" | b"-" | b"--eval" | b"--print" | b"--command" => return None,
            b"run" if interpreter.names.contains(&"bun") => {}
            [b'-', b'm', module @ ..] if !module.is_empty() && interpreter.names.contains(&"python") => {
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

pub fn name(process: &Process) -> Option<&[u8]> {
    let script = script(process).map(file_name).filter(|name| !name.is_empty());
    script.or_else(|| invocation(process).0).or_else(|| exe_name(process))
}

/// Whether a list in the settings names this program or its script.
pub fn is_listed(process: &Process, list: &[String]) -> bool {
    let name = process.program.as_bytes();
    let names = || [name, stem(name)].into_iter().chain(exe_name(process)).chain(binary_names(process));
    // A package's entry point often has a name that says nothing, such as `index.js`.
    let package = script(process).and_then(|path| path.rsplit_once_str("node_modules/")?.1.split_str("/").next());
    list.iter().any(|listed| names().chain(package).any(|name| name == file_name(listed.as_bytes())))
}
