//! Passes what a tool has given the model on to the ledger.

use std::sync::Arc;
use std::time::Instant;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::news;
use crate::engine::ledger::{self, Excerpt, Offer, Output};
use crate::engine::live::{Live, Request};
use crate::rules::{Result, SessionId};
use crate::system::caller::{Caller, Harness};

/// What a harness's read tool gave.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Read {
    pub is_whole: bool,
    /// Its text is empty where the harness doesn't say which lines the model got.
    pub excerpt: Excerpt,
}

/// A tool's result as the harness's transcript has it, for where no hook is told what the model got.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Recorded {
    /// Several hooks in a row find the same result, and this is how it is known again.
    pub id: String,
    pub text: String,
    /// What the tool was asked, if that is known.
    pub request: String,
}

/// Asks what the harnesses have sent that counted for nothing, because ortak didn't know its shape.
#[derive(Serialize, Deserialize)]
pub struct UnknownShapes;

impl Request for UnknownShapes {
    type Reply = Vec<(Harness, String)>;
    const NAME: &str = "unknown-shapes";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<Self::Reply> {
        Ok(live.refusals.untold.unknown_shapes.lock().clone().into_iter().collect())
    }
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
    let since = live.refusals.untold.of(session).calls_began;
    count_since(live, session, text, request, since)
}

/// Counts the transcript's results that haven't been counted. A report that is in one of them needs no telling.
pub fn count_recorded(live: &Live, session: SessionId, results: &[Recorded]) -> Result<()> {
    let mut pending = live.refusals.untold.of(session);
    let new: Vec<_> = results.iter().filter(|result| pending.note_counted(&result.id)).collect();
    if new.is_empty() {
        return Ok(());
    }
    let since = pending.unrecorded_since.take().or(pending.calls_began);
    pending.drop_refusals(|refused| new.iter().any(|result| news::is_in(refused, &result.text)));
    drop(pending);
    for result in new {
        count_since(live, session, &result.text, &result.request, since)?;
    }
    Ok(())
}

fn count_since(live: &Live, session: SessionId, text: &str, request: &str, since: Option<Instant>) -> Result<()> {
    let reports = live.refusals.untold.of(session).reports.clone();
    ledger::take_output(&live.ledger, session, &Output { text, request, since, reports: &reports })
}
