//! What a command must write to take a file to another state.

use crate::base::{Error, Result};
use crate::ledger::Ledger;
use crate::live::Rewrite;
use crate::weave::Snapshot;

/// The steps from one state of a file to another.
pub fn rewrites(ledger: &Ledger, now: &Snapshot, then: Snapshot) -> Result<Vec<Rewrite>> {
    let path = then.path.clone();
    let Some(mode) = then.mode else {
        return Ok(now.mode.map(|_| Rewrite::Delete(now.path.clone())).into_iter().collect());
    };
    let mut steps: Vec<_> = (now.mode.is_some() && now.path != path)
        .then(|| Rewrite::Move { from: now.path.clone(), to: path.clone() })
        .into_iter()
        .collect();
    if (now.mode, &now.body) != (then.mode, &then.body) {
        let too_large = || {
            Error::new(format!("{path} was too large for the journal to keep"))
                .hint("Get it from git or from a backup.")
        };
        steps.push(Rewrite::Write { bytes: ledger.bytes_of(then)?.ok_or_else(too_large)?.into(), path, mode });
    }
    Ok(steps)
}
