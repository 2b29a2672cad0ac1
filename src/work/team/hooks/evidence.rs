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

pub fn count_read(live: &Live, session: SessionId, call: &str, read: &Read) -> Result<()> {
    let announced = live.refusals.untold.of(session).take_offer(call).filter(|_| !call.is_empty());
    let offer = match announced {
        _ if !read.is_whole => None,
        Some(offer) => offer,
        None => offer_in_hindsight(live, session, &read.excerpt)?,
    };
    offer.map_or(Ok(()), |offer| ledger::accept(&live.ledger, offer, session))?;
    ledger::take_excerpt(&live.ledger, session, &read.excerpt)
}

/// For a read that began before the mount did. It counts unless its lines show that the file has changed since.
fn offer_in_hindsight(live: &Live, session: SessionId, got: &Excerpt) -> Result<Option<Offer>> {
    let offer = ledger::offer(&live.ledger, &got.path, session)?;
    let Some(id) = live.ledger.file_at(&got.path).filter(|_| !got.text.is_empty()) else { return Ok(offer) };
    let mut locked = live.ledger.lock_files(&[id])?;
    let weave = &locked.file(id)?.weave;
    let is_current = weave.live().iter().flat_map(|&line| weave.text(line).lines()).eq(got.text.as_bytes().lines());
    Ok(offer.filter(|_| is_current))
}

pub fn count_output(live: &Live, session: SessionId, text: &str, request: &str) -> Result<()> {
    let pending = live.refusals.untold.of(session);
    let (since, reports) = (pending.calls_began, pending.reports.clone());
    drop(pending);
    ledger::take_output(&live.ledger, session, &Output { text, request, since, reports: &reports })
}
