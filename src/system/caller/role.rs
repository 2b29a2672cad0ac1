//! What a program's reads count as.

use super::known::{Trait, is_any};
use super::printer::Printer;
use super::{Harness, Process, program};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Shows the whole file on a terminal, or is said to by the settings, so its read is seeing.
    Viewer,
    /// Prints the lines that its arguments say, which are seen if they get out of its pipeline.
    Printer,
    /// A harness's own process, which also reads what the model never sees.
    Harness,
    Other,
}

impl Role {
    pub(super) fn of(process: &Process, viewers: &[String]) -> Self {
        match () {
            () if program::is_listed(process, viewers) => Self::Viewer,
            () if Harness::of(process).is_some() => Self::Harness,
            () if is_full_screen(process) && process.id.prints_to_terminal() => Self::Viewer,
            () if Printer::of(process).is_some() => Self::Printer,
            () => Self::Other,
        }
    }
}

/// Whether the program takes over the terminal when it has one.
pub(super) fn is_full_screen(process: &Process) -> bool {
    let is_batch = process.args.iter().any(|arg| is_any(arg, &["-es", "-Es", "-e", "-E", "--headless", "--batch"]));
    !is_batch && (program::has(process, Trait::Pager) || program::has(process, Trait::Editor))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::fuzz;

    proptest::proptest! {
        #[test]
        fn fuzz_no_arguments_make_a_viewer(
            exe in "sed|awk|python3|node|bash|busybox",
            args in fuzz::arguments("-|--|-i|-e|-m|-c|inplace|/|.js"),
        ) {
            let process = Process::new(Default::default(), format!("/bin/{exe}").into(), args, "");
            assert!(fuzz::is_printable(&(process.command_line() + &process.program)));
            // Two stray bytes can spell `vi`, and a multi-call binary is whatever it is called.
            assert!(!is_full_screen(&process) || program::binary_names(&process).any(|name| name.len() == 2));
        }
    }
}
