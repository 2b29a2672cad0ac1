//! Which program a process is, seen through symlinks, multi-call binaries and interpreters.

use std::os::unix::ffi::OsStrExt;

use bstr::{BString, ByteSlice};

use super::Process;

const MULTI_CALL: &[&str] = &["busybox", "toybox", "coreutils", "uutils", "uu-coreutils"];
const SHELLS: &[&str] =
    &["sh", "bash", "dash", "zsh", "ash", "ksh", "mksh", "fish", "csh", "tcsh", "yash", "nu", "rbash"];

/// How to find the script among an interpreter's arguments.
struct Interpreter {
    names: &'static [&'static str],
    /// Short options that mean the code is given in place, not in a file.
    inline: &'static [u8],
    /// Arguments that take the next one as their value.
    valued: &'static [&'static str],
}

const INTERPRETERS: &[Interpreter] = &[
    Interpreter {
        names: SHELLS,
        inline: b"cs",
        valued: &["-o", "+o", "-O", "+O", "-eo", "-euo", "--rcfile", "--init-file"],
    },
    Interpreter { names: &["python", "pypy"], inline: b"c", valued: &["-W", "-X"] },
    Interpreter {
        names: &["node", "nodejs", "bun", "deno"],
        inline: b"ep",
        valued: &["-r", "--require", "--import", "--loader"],
    },
    Interpreter { names: &["perl", "ruby"], inline: b"eE", valued: &["-I", "-r"] },
    Interpreter { names: &["php"], inline: b"r", valued: &["-d", "-c"] },
    Interpreter { names: &["java"], inline: b"", valued: &["-cp", "-classpath", "--add-opens", "--add-exports"] },
];

pub fn is_any(name: &[u8], list: &[impl AsRef<str>]) -> bool {
    list.iter().any(|listed| listed.as_ref().as_bytes() == name)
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
        [first, rest @ ..] if is_any(file_name(first), MULTI_CALL) && !rest.is_empty() => rest,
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

pub fn is_shell(process: &Process) -> bool {
    binary_names(process).any(|name| is_any(name, SHELLS))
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
