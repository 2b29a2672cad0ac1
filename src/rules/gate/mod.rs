//! The rule: nobody writes over a change they haven't seen. Pure: the ledger supplies every fact.
//!
//! [`Standing`] works out which checks bind a writer, and is the only maker of [`Accepted`], without which nothing
//! lands. [`Gate`] holds those checks, and judges a patch by what it would do to the lines.

mod prefix;
mod region;
mod standing;
mod subject;
#[cfg(test)]
mod tests;

use crate::rules::sight::Sight;
use crate::rules::weave::{Patch, Weave};
use crate::rules::{Revision, SessionId};

pub use prefix::Prefix;
pub use region::{Region, Tenure, regions};
pub use standing::{Accepted, Grant, Reads, Standing, Terms, Writer};
pub use subject::Subject;

#[derive(Debug, Clone, PartialEq)]
pub enum Objection {
    /// The write would undo something of these unseen landings.
    Stale(Vec<Revision>),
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
    /// The other agents' regions that bind this writer.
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
        let entered = |region: &&Region| {
            whole_file
                || region.hunks_near(&patch.hunks).any(|hunk| region.is_entered_by(weave, hunk, self.sight.session))
        };
        let entered: Vec<_> = self.regions.iter().filter(entered).cloned().collect();
        if entered.is_empty() { Ok(()) } else { Err(Objection::Regions(entered)) }
    }
}
