//! What a program's reads count as.

use bstr::BString;

use super::known::{Trait, is_any};
use super::program;
use super::{Harness, Process};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Shows the whole file, so its read is seeing.
    Viewer,
    /// Shows a part, so its read is a glance.
    Glancer,
    /// A harness's own process, which also reads what the model never sees.
    Harness,
    Other,
}

impl Role {
    pub(super) fn of(process: &Process, viewers: &[String]) -> Self {
        if program::is_listed(process, viewers) {
            return Self::Viewer;
        }
        if Harness::of(process).is_some() {
            return Self::Harness;
        }
        let args = program::invocation(process).1;
        let role = program::binary_names(process).find_map(|name| match name {
            _ if Trait::ShowsAnEnd.fits(name) => Some(Self::Glancer),
            _ if Trait::Sed.fits(name) && !sed_edits_in_place(args) => Some(Self::Glancer),
            _ if Trait::Awk.fits(name) && !awk_edits_in_place(args) => Some(Self::Glancer),
            _ if Trait::ShowsAll.fits(name) || Trait::FullScreen.fits(name) => Some(Self::Viewer),
            _ => None,
        });
        role.unwrap_or(Self::Other)
    }
}

/// Whether the program takes over the terminal when it has one.
pub(super) fn is_full_screen(process: &Process) -> bool {
    let is_batch = process.args.iter().any(|arg| is_any(arg, &["-es", "-Es", "-e", "-E", "--headless", "--batch"]));
    !is_batch && program::has(process, Trait::FullScreen)
}

fn sed_edits_in_place(args: &[BString]) -> bool {
    let mut args = args.iter().map(|arg| arg.as_slice());
    while let Some(arg) = args.next() {
        match arg {
            b"--" => break,
            // Long options may be shortened, and no other starts with this letter.
            [b'-', b'-', b'i', ..] => return true,
            [b'-', b'-', ..] => {}
            // After `e`, `f` or `l` comes its value: the rest of this argument, or the next.
            [b'-', options @ ..] => match options.iter().position(|option| b"iefl".contains(option)) {
                Some(at) if options[at] == b'i' => return true,
                Some(at) if at + 1 == options.len() => _ = args.next(),
                _ => {}
            },
            _ => {}
        }
    }
    false
}

fn awk_edits_in_place(args: &[BString]) -> bool {
    args.iter().any(|arg| {
        let library = arg.strip_prefix(b"-i").or_else(|| arg.strip_prefix(b"--include=")).unwrap_or(arg);
        matches!(library, b"inplace" | b"inplace.awk") || library.ends_with(b"/inplace.awk")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::fuzz;

    proptest::proptest! {
        #[test]
        fn fuzz_no_arguments_make_a_viewer(
            exe in "sed|awk|python3|node|bash|busybox",
            args in fuzz::arguments("-|--|-i|-e|-m|-c|inplace|/|.js"),
        ) {
            let process = Process::new(Default::default(), format!("/bin/{exe}").into(), args, "");
            assert!(fuzz::is_printable(&(process.command_line() + &process.program)));
            // Two stray bytes can spell `vi` or `nl`, and a multi-call binary is whatever it is called.
            assert!(Role::of(&process, &[]) != Role::Viewer || program::binary_names(&process).any(|name| name.len() == 2));
        }
    }
}
