//! Passes what a tool has given the model on to the ledger.

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::engine::ledger::{self, Excerpt, Offer, Output};
use crate::engine::live::Live;
use crate::rules::{Result, SessionId};

/// What a harness's read tool gave.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Read {
    pub is_whole: bool,
    /// Its text is empty where the harness doesn't say which lines the model got.
    pub excerpt: Excerpt,
}

/// Counts what a read tool gave the model as seen.
pub fn count_read(live: &Live, session: SessionId, call: &str, read: &Read) -> Result<()> {
    // The hook before the call noted which revision the tool was about to read.
    let announced = live.refusals.untold.of(session).take_offer(call);
    if read.is_whole {
        let offer = match announced {
            Some(offer) if !call.is_empty() => offer,
            _ => offer_in_hindsight(live, session, &read.excerpt)?,
        };
        if let Some(offer) = offer {
            ledger::accept(&live.ledger, offer, session)?;
        }
    }
    ledger::take_excerpt(&live.ledger, session, &read.excerpt)
}

/// Handles a read that no hook announced, such as one that began before the mount did. It counts unless its lines show
/// that the file has changed since.
fn offer_in_hindsight(live: &Live, session: SessionId, got: &Excerpt) -> Result<Option<Offer>> {
    let offer = ledger::offer(&live.ledger, &got.path, session)?;
    if got.text.is_empty() {
        return Ok(offer);
    }
    let Some(id) = live.ledger.file_at(&got.path) else { return Ok(offer) };
    let mut locked = live.ledger.lock_files(&[id])?;
    let weave = &locked.file(id)?.weave;
    let is_current = weave.live().iter().flat_map(|&line| weave.text(line).lines()).eq(got.text.as_bytes().lines());
    if is_current { Ok(offer) } else { Ok(None) }
}

/// Counts as seen the lines of any file that are in another tool's output.
pub fn count_output(live: &Live, session: SessionId, text: &str, request: &str) -> Result<()> {
    let pending = live.refusals.untold.of(session);
    let since = pending.calls_began;
    let reports = pending.reports.clone();
    drop(pending);
    ledger::take_output(&live.ledger, session, &Output { text, request, since, reports: &reports })
}
