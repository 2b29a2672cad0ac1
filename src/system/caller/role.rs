//! What a program's reads count as.

use super::known::{BATCH_OPTIONS, Kind};
use super::printer::Printer;
use super::{Harness, Process, program};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It shows the whole file on a terminal, or the settings say that it does. Its read counts as seeing.
    Viewer,
    /// It prints the lines that its arguments say, which are seen if they get out of its pipeline.
    Printer,
    /// It is a harness's own process, which also reads what the model never sees.
    Harness,
    Other,
}

impl Role {
    pub(super) fn of(process: &Process, viewers: &[String]) -> Self {
        if program::is_listed(process, viewers) {
            Self::Viewer
        } else if Harness::of(process).is_some() {
            Self::Harness
        } else if is_full_screen(process) && process.id.prints_to_terminal() {
            Self::Viewer
        } else if Printer::of(process).is_some() {
            Self::Printer
        } else {
            Self::Other
        }
    }
}

/// Whether the program takes over the terminal when it has one.
pub(super) fn is_full_screen(process: &Process) -> bool {
    if process.has_any_argument(BATCH_OPTIONS) {
        return false;
    }
    program::is_kind(process, Kind::Pager) || program::is_kind(process, Kind::Editor)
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
