//! A command that is about to be run, and its options.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::system::caller::Harness;

/// A command as it is to be run.
pub struct Launch {
    /// The program, followed by its arguments.
    pub words: Vec<OsString>,
    pub variables: Vec<(&'static str, String)>,
    /// If the command is a harness, and has been given ortak's hooks, this says which.
    pub hooked: Option<Harness>,
}

impl Launch {
    pub fn plain(words: &[OsString]) -> Self {
        Self { words: words.to_vec(), variables: Vec::new(), hooked: None }
    }

    /// Puts options right after the program, where they are the harness's own and not a subcommand's.
    pub(super) fn add_options<'a, T: AsRef<OsStr> + ?Sized + 'a>(&mut self, options: impl IntoIterator<Item = &'a T>) {
        self.words.splice(1..1, options.into_iter().map(OsString::from));
    }

    pub(super) fn has_option(&self, option: &str) -> bool {
        self.find_option(option).is_some()
    }

    /// Removes an option, and gives its value.
    pub(super) fn take_option(&mut self, option: &str) -> Option<OsString> {
        let at = self.find_option(option)?;
        let word = self.words.remove(at);
        // The value follows an equals sign, or else is the next word.
        if let Some(value) = word.as_bytes().get(option.len() + 1..) {
            return Some(OsStr::from_bytes(value).to_owned());
        }
        if at < self.words.len() { Some(self.words.remove(at)) } else { None }
    }

    fn find_option(&self, option: &str) -> Option<usize> {
        let mut options = self.words.iter().take_while(|word| *word != "--");
        options.position(|word| matches!(word.as_bytes().strip_prefix(option.as_bytes()), Some([] | [b'=', ..])))
    }
}
