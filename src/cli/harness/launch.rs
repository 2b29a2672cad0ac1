//! Giving a harness ortak's hooks for one run, with no change to its settings.

use std::ffi::OsString;

use super::adapter::{HookCommand, OneRun};
use super::{Launch, adapters, install};
use crate::cli::out;
use crate::rules::{Error, Result, SessionName};
use crate::store::journal::Store;
use crate::system::caller::Harness;
use crate::system::git::Checkout;

impl Launch {
    /// Any command but a harness stays as it is.
    pub fn of(words: &[OsString], name: &SessionName, checkout: &Checkout) -> Result<Self> {
        let mut launch = Self::plain(words);
        let Some(harness) = words.first().and_then(|program| Harness::started_by(program.as_ref())) else {
            return Ok(launch);
        };
        // A project's hooks don't count, since a harness may skip them until the project is trusted.
        let is_set_up = install::check(harness, None).problem.is_none();
        let adapter = adapters::of(harness);
        let program = install::this_program()?;
        let line = install::hook_command(&program, harness);
        let folder = Store::find(checkout)?.ok_or_else(|| Error::new("the checkout has no store"))?.folder;
        let hook = if is_set_up { None } else { Some(HookCommand { program, line }) };
        (adapter.launch)(&mut launch, &OneRun { name, hook, folder, home: adapter.home.find()? })?;
        if let Some(problem) = install::switched_off(harness, Some(&checkout.root)) {
            out::warn(format_args!("running without ortak's hooks: {}. To have them, {}.", problem.cause, problem.fix));
            return Ok(launch);
        }
        Ok(Self { hooked: Some(harness), ..launch })
    }
}
