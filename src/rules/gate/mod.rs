//! The *gate* holds ortak's one rule: nobody writes over a change they haven't seen. Every refusal of a save for its
//! content is decided here.
//!
//! # Terms
//!
//! - A write is *stale* if it would remove, alter or bring back a line whose last change its session hasn't seen.
//!   `sight` knows what a session has seen.
//! - A [`Region`] is a run of an active agent's uncommitted lines, which other agents may not change even if they have
//!   seen it.
//! - A file is *contested* for a writer if some write could be refused. Only then does a save need a draft.
//! - A [`Standing`] is where one writer stands with one file. It holds every exemption, and gives each *verdict*.
//! - A [`Gate`] holds the checks that are left after the exemptions, and judges a patch by what it would do to the
//!   lines.
//! - A *rename* only swaps a name that `HEAD` defines for another. It passes where another change would be refused.
//! - A verdict is an [`Objection`] or an [`Accepted`], without which nothing lands.
//!
//! # Assumptions
//!
//! - The caller supplies every fact, the time included, and keeps the file locked from the verdict to the landing.
//! - A patch is judged against the very revision that it was planned on.

mod prefix;
mod region;
mod rename;
mod standing;
mod subject;
#[cfg(test)]
mod tests;

use crate::rules::sight::Sight;
use crate::rules::weave::{Patch, Weave};
use crate::rules::{Revision, SessionId};

pub use prefix::Prefix;
pub use region::{Region, Tenure, regions};
pub use rename::{CommittedNames, swaps_in};
pub use standing::{Accepted, Grant, Reads, Standing, Terms, Writer};
pub use subject::Subject;

#[derive(Debug, Clone, PartialEq)]
pub enum Objection {
    /// The write would undo something of these unseen landings.
    Stale(Vec<Revision>),
    /// The write would enter these regions.
    Regions(Vec<Region>),
    /// The writer read the file in the middle of that session's save, and the write would cut off its end.
    Torn(SessionId),
}

/// What stands between one writer and one file.
#[derive(Debug, Clone)]
pub struct Gate {
    pub sight: Sight,
    /// Refuse every write to a file with unseen changes.
    pub strict: bool,
    /// These regions of other agents bind this writer.
    pub regions: Vec<Region>,
}

impl Gate {
    /// Whether some write could be refused. If none could, writes go straight through.
    pub fn is_contested(&self, weave: &Weave) -> bool {
        !self.regions.is_empty() || !self.sight.is_complete(weave)
    }

    pub fn judge(&self, weave: &Weave, patch: &Patch) -> Result<(), Objection> {
        if patch.is_empty() {
            return Ok(());
        }
        let whole_file = patch.takes_file();
        let mut stale: Vec<_> = if whole_file || self.strict {
            self.sight.unseen(weave).collect()
        } else {
            self.sight.undone_by(weave, patch)
        };
        if !stale.is_empty() {
            stale.sort_unstable();
            stale.dedup();
            return Err(Objection::Stale(stale));
        }
        let mut entered = Vec::new();
        for region in &self.regions {
            if whole_file
                || region.hunks_near(&patch.hunks).any(|hunk| region.is_entered_by(weave, hunk, self.sight.session))
            {
                entered.push(region.clone());
            }
        }
        if entered.is_empty() { Ok(()) } else { Err(Objection::Regions(entered)) }
    }
}
