//! The arbiter: a program of the user's choosing that rules on region conflicts and unclear errors.
//! It is never run with a file locked.

mod prompt;
mod reply;

use std::sync::Arc;

use super::program;
use crate::engine::live::Live;
use crate::engine::refusal::Appeal;
use crate::rules::{Error, Result};
use crate::store::journal::Decision;
use crate::system::config::Config;

pub use prompt::for_error as error_prompt;

/// From now on, region conflicts go to the arbiter if the user has turned it on.
pub fn appoint(live: &Arc<Live>) {
    if !live.config.arbiter.enabled {
        return;
    }
    let weak = Arc::downgrade(live);
    live.refusals.appeals.appoint(move |appeal| {
        let Some(live) = weak.upgrade() else { return };
        if let Err(error) = std::thread::Builder::new().name("arbiter".into()).spawn(move || hear(&live, &appeal)) {
            tracing::error!("can't start a thread for the arbiter: {error}");
        }
    });
}

fn hear(live: &Live, appeal: &Appeal) {
    let prompt = prompt::for_conflict(appeal);
    let (decision, reason) = match ask(&live.config, &prompt, "decision", &["allow", "deny"]) {
        Ok((0, reason)) => (Decision::Allow, reason),
        Ok((_, reason)) => (Decision::Deny, reason),
        Err(failure) => (Decision::Failed, failure.to_string()),
    };
    if let Err(error) = live.refusals.appeals.rule(appeal, &prompt, decision, &reason) {
        tracing::warn!("a ruling on {} was lost: {error}", appeal.path);
    }
}

/// Runs the arbiter. It returns the index in `choices` of the answer for `field`, and the arbiter's reason.
pub fn ask(config: &Config, prompt: &str, field: &str, choices: &[&str]) -> Result<(usize, String)> {
    let output = program::run(&config.arbiter.command, "{prompt}", prompt, config.arbiter_timeout())?;
    reply::parse(&output, field, choices)
        .ok_or_else(|| Error::new(format!("its reply has no JSON with one \"{field}\" out of {}", choices.join(", "))))
}
