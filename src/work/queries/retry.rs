//! Lands a refused save, merged onto the file as it is.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::ledger::{File, Ledger};
use crate::engine::live::{Live, Request};
use crate::engine::report;
use crate::engine::roster::Actor;
use crate::engine::write::{Rewrite, together};
use crate::rules::weave::{Basis, merge};
use crate::rules::{Error, RepoPath, Result, Revision, SessionId};
use crate::store::journal::Refusal;
use crate::system::caller::Caller;
use crate::system::content::Content;

/// How far back to look for a refused save.
const RECENT_REFUSALS: u32 = 1000;

#[derive(Serialize, Deserialize)]
pub struct Retry {
    pub path: Option<RepoPath>,
}

#[derive(Serialize, Deserialize)]
pub struct Retried {
    pub path: RepoPath,
    /// The revision that the save was made from.
    pub from: Revision,
    /// The save conflicts with the file as it is, so nothing was written.
    pub conflicts: bool,
    /// Shows the changes that the save now sits on, or both sides of the conflict.
    pub report: String,
}

impl Request for Retry {
    type Reply = Retried;
    const NAME: &str = "retry";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let actor = Actor { is_merged: true, ..live.command(caller)? };
        let ledger = &live.ledger;
        let session = actor.session;
        let refusals = live.journal.read()?.refusals(Some(session), self.path.as_ref(), RECENT_REFUSALS)?;
        let last = refusals.iter().take_while(|it| it.settled_by.is_none()).find(|it| it.content.is_some());
        let Some(Refusal { file: Some(id), path, content: Some(token), basis, .. }) = last else {
            let on = self.path.map(|path| format!(" of {path}")).unwrap_or_default();
            return Err(Error::new(format!("{} has no refused save{on} to retry", live.roster.name(session))).hint(
                "A write that is refused as it opens the file has sent no content. Run `ortak catchup`, then redo your change.",
            ));
        };
        let bytes = live.journal.read()?.blob(token)?;
        let (Some(basis), Some(bytes)) = (*basis, bytes) else {
            return Err(cannot_merge(path, "is binary, or may be only the start of the file"));
        };
        let mut retried = None;
        let plan = || {
            let planned = ledger.with_file(*id, |file| plan_retry(ledger, file, session, basis, bytes.clone()))?;
            let Some((reply, rewrite)) = planned else { return Ok(Vec::new()) };
            retried = Some(reply);
            Ok(Vec::from_iter(rewrite))
        };
        together(&live.writes, &actor, false, plan, |_, _| Ok(()))?;
        retried.ok_or_else(|| cannot_merge(path, "has lost its file"))
    }
}

fn cannot_merge(path: &RepoPath, fault: &str) -> Error {
    let quoted = path.quoted();
    Error::new(format!("the refused save of {path} {fault}, so it can't be merged")).hint(format!(
        "Run `ortak catchup {quoted}`, then redo your change. `ortak show --refused {quoted}` prints what you sent."
    ))
}

/// Merges the refused `bytes` onto the file. There is no rewrite if they conflict with it.
fn plan_retry(
    ledger: &Ledger,
    file: &mut File,
    session: SessionId,
    basis: Basis,
    bytes: Vec<u8>,
) -> Result<(Retried, Option<Rewrite>)> {
    let weave = &file.weave;
    let path = file.path();
    if !file.exists() || basis.rev > weave.rev() {
        return Err(cannot_merge(path, "has lost its file"));
    }
    let copy = Content::new(path, weave.shape().mode, bytes).snapshot;
    let now = weave.current();
    match weave.rebase(&copy, basis, session) {
        Ok(merged) if merged == now => Err(cannot_merge(path, "adds nothing to the file as it is")),
        Ok(merged) => {
            let report = report::merge::beneath(ledger.history(), file.id(), weave, basis, session)?;
            let retried = Retried { path: path.clone(), from: basis.rev, conflicts: false, report };
            Ok((retried, Rewrite::new(file, merged.into(), Vec::new())))
        }
        Err(own) => {
            let theirs = merge(&weave.at_basis(basis, session), &now, &copy, true).err().unwrap_or_default();
            let sides = [report::merge::side("Your save", &copy, &own), report::merge::side("The file", &now, &theirs)];
            Ok((Retried { path: path.clone(), from: basis.rev, conflicts: true, report: sides.concat() }, None))
        }
    }
}
