//! Giving a harness ortak's hooks for one run, with no change to its settings.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::{claude, codex, install, opencode};
use crate::base::{Error, Result, SessionName};
use crate::caller::Harness;
use crate::git::Checkout;
use crate::journal::Store;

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

    /// Any command but a harness stays as it is.
    pub fn of(words: &[OsString], name: &SessionName, checkout: &Checkout) -> Result<Self> {
        let mut launch = Self::plain(words);
        let Some(harness) = words.first().and_then(|program| Harness::started_by(program.as_ref())) else {
            return Ok(launch);
        };
        // A project's hooks don't count, since a harness may skip them until the project is trusted.
        let is_set_up = install::check(harness, None).problem.is_none();
        let program = install::this_program()?;
        let hook = (!is_set_up).then(|| install::hook_command(&program, harness));
        match harness {
            Harness::Claude => claude::launch(&mut launch, hook.as_deref(), name)?,
            Harness::Codex => codex::launch(&mut launch, hook.as_deref())?,
            Harness::OpenCode if is_set_up => {}
            Harness::OpenCode => {
                let store = Store::find(checkout)?.ok_or_else(|| Error::new("the checkout has no store"))?;
                opencode::launch(&mut launch, &program, &store.folder)?;
            }
        }
        Ok(Self { hooked: Some(harness), ..launch })
    }

    /// They go first, where they are the harness's own and not a subcommand's.
    pub(super) fn add_options<'a>(&mut self, options: impl IntoIterator<Item = &'a str>) {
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
