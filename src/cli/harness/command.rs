//! A command that is about to be run, and its options.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::system::caller::Harness;

/// A command as it is to be run.
pub struct Launch {
    /// The program first.
    pub words: Vec<OsString>,
    pub variables: Vec<(&'static str, String)>,
    /// The harness that it is, once that has hooks.
    pub hooked: Option<Harness>,
}

impl Launch {
    pub fn plain(words: &[OsString]) -> Self {
        Self { words: words.to_vec(), variables: Vec::new(), hooked: None }
    }

    /// They go first, where they are the harness's own and not a subcommand's.
    pub(super) fn add_options<'a, T: AsRef<OsStr> + ?Sized + 'a>(&mut self, options: impl IntoIterator<Item = &'a T>) {
        self.words.splice(1..1, options.into_iter().map(OsString::from));
    }

    pub(super) fn has_option(&self, option: &str) -> bool {
        self.find_option(option).is_some()
    }

    /// Removes an option, and gives its value.
    pub(super) fn take_option(&mut self, option: &str) -> Option<OsString> {
        let at = self.find_option(option)?;
        match self.words.remove(at).as_bytes().get(option.len() + 1..) {
            Some(value) => Some(OsStr::from_bytes(value).to_owned()),
            None => (at < self.words.len()).then(|| self.words.remove(at)),
        }
    }

    fn find_option(&self, option: &str) -> Option<usize> {
        let is_it = |word: &OsString| matches!(word.as_bytes().strip_prefix(option.as_bytes()), Some([] | [b'=', ..]));
        self.words.iter().take_while(|word| *word != "--").position(is_it)
    }
}
