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
    /// If so, nothing is written.
    pub conflicts: bool,
    /// What the save now sits on, or both sides of the conflict.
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
        let Some((basis, bytes)) = basis.zip(live.journal.read()?.blob(token)?) else {
            return Err(redo(path, "is binary, or may be only the start of the file"));
        };
        let mut retried = None;
        let plan = || {
            let planned = ledger.with_file(*id, |file| retry(ledger, file, session, basis, bytes.clone()))?;
            Ok(Vec::from_iter(planned.and_then(|(reply, rewrite)| {
                retried = Some(reply);
                rewrite
            })))
        };
        together(&live.writes, &actor, false, plan, |_, _| Ok(()))?;
        retried.ok_or_else(|| redo(path, "has lost its file"))
    }
}

fn redo(path: &RepoPath, fault: &str) -> Error {
    let quoted = path.quoted();
    Error::new(format!("the refused save of {path} {fault}, so it can't be merged")).hint(format!(
        "Run `ortak catchup {quoted}`, then redo your change. `ortak show --refused {quoted}` prints what you sent."
    ))
}

fn retry(
    ledger: &Ledger,
    file: &mut File,
    session: SessionId,
    basis: Basis,
    bytes: Vec<u8>,
) -> Result<(Retried, Option<Rewrite>)> {
    let (weave, path) = (&file.weave, file.path());
    if !file.exists() || basis.rev > weave.rev() {
        return Err(redo(path, "has lost its file"));
    }
    let (copy, now) = (Content::new(path, weave.shape().mode, bytes).snapshot, weave.current());
    let retried = |conflicts, report| Retried { path: path.clone(), from: basis.rev, conflicts, report };
    match weave.rebase(&copy, basis, session) {
        Ok(merged) if merged == now => Err(redo(path, "adds nothing to the file as it is")),
        Ok(merged) => {
            let report = report::merge::beneath(ledger.history(), file.id(), weave, basis, session)?;
            Ok((retried(false, report), Rewrite::new(file, merged.into(), Vec::new())))
        }
        Err(own) => {
            let theirs = merge(&weave.at_basis(basis, session), &now, &copy, true).err().unwrap_or_default();
            let sides = [report::merge::side("Your save", &copy, &own), report::merge::side("The file", &now, &theirs)];
            Ok((retried(true, sides.concat()), None))
        }
    }
}
