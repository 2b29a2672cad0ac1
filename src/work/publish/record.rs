//! What publishing tells the ledger.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::requests::Shipped;
use crate::engine::ledger::Ledger;
use crate::engine::live::{Live, Request};
use crate::rules::Result;
use crate::store::journal::{FileId, Journal, Loan, Publish, PublishMark};
use crate::system::caller::Caller;

/// Marks work as published, which frees its regions.
#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    pub publishes: Vec<Publish>,
    pub shipped: Vec<(FileId, Shipped)>,
    pub loans: Vec<(FileId, Loan)>,
}

impl Record {
    pub fn save(&self, journal: &Journal) -> Result<()> {
        for row in &self.publishes {
            let publish = journal.add_publish(row)?;
            for (id, run) in
                self.shipped.iter().filter(|(_, run)| run.session == row.session && run.commit == row.commit)
            {
                journal.add_publish_mark(
                    *id,
                    &PublishMark { session: run.session, first: run.first, rev: run.last, publish },
                )?;
            }
        }
        self.loans.iter().try_for_each(|(id, loan)| journal.save_loan(*id, loan))
    }
}

/// Brings the files that are in memory up to what has been saved.
pub fn reread(ledger: &Ledger, files: impl IntoIterator<Item = FileId>) -> Result<()> {
    BTreeSet::from_iter(files).into_iter().try_for_each(|id| {
        ledger.lock_files(&[id])?.if_in_memory(id).map_or(Ok(()), |file| file.reread_shipping(&*ledger.journal.read()?))
    })
}

impl Request for Record {
    type Reply = ();
    const NAME: &str = "record";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        live.command(caller)?;
        live.journal.write(|journal| self.save(journal))?;
        reread(&live.ledger, self.shipped.iter().map(|(id, _)| *id).chain(self.loans.iter().map(|(id, _)| *id)))
    }
}
