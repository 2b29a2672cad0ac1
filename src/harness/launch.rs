//! Giving a harness ortak's hooks for one run, with no change to its settings.

use std::ffi::OsString;

use super::{Launch, claude, codex, install, opencode};
use crate::base::{Error, Result, SessionName};
use crate::caller::Harness;
use crate::git::Checkout;
use crate::journal::Store;

impl Launch {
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
}
