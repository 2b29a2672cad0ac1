//! Lands a view's changes in the checkout, all of them or none.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::changes::Change;
use super::spec::Version;
use crate::base::{Context, Error, RepoPath, Result};
use crate::caller::Caller;
use crate::content::{Content, token};
use crate::gate::Grant;
use crate::ledger;
use crate::live::{Client, Live, Request, Rewrite, Staging};
use crate::weave::{Body, Snapshot, merge};
use crate::write::would_refuse;

const NOTHING: &str = "nothing was kept";

/// Merges each change onto the file as the checkout has it, and asks the gate about all before any is written.
#[derive(Serialize, Deserialize)]
pub struct PlanKeep {
    changes: Vec<Change>,
    is_formatting: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    forth: Rewrite,
    back: Rewrite,
}

fn snapshot(path: &RepoPath, version: Option<&Version>) -> Snapshot {
    version.map_or_else(|| Content::absent(path), |it| Content::new(path, it.mode, it.bytes.to_vec())).snapshot
}

fn rewrite(path: &RepoPath, version: Option<Version>) -> Rewrite {
    let path = path.clone();
    match version {
        Some(Version { mode, bytes }) => Rewrite::Write { path, mode, bytes },
        None => Rewrite::Delete(path),
    }
}

fn clash(path: &RepoPath) -> Error {
    Error::new(format!("the change to {path} clashes with work that the view didn't have"))
        .hint(format!("See that work with `ortak catchup {}`, then run it again with --with all.", path.quoted()))
}

impl Request for PlanKeep {
    type Reply = Vec<Step>;
    const NAME: &str = "plan-keep";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Vec<Step>> {
        let (actor, ledger) = (&live.command(caller)?, &live.ledger);
        let (mut steps, mut grants) = (Vec::new(), Vec::new());
        for Change { path, before, after } in self.changes {
            let locked = &mut ledger.lock_path(&path)?;
            let (found, fingerprint) = ledger.sources.on_disk(&path)?;
            if fingerprint.is_file() {
                let id = ledger::prepare(locked, &path)?;
                grants.push((id, Grant::Format(locked.file(id)?.weave.rev())));
            }
            let (now, base, ours) =
                (found.snapshot.clone(), snapshot(&path, before.as_ref()), snapshot(&path, after.as_ref()));
            let merged =
                if now == base { ours.clone() } else { merge(&base, &ours, &now, false).map_err(|_| clash(&path))? };
            if merged == now {
                continue;
            }
            let new = match merged {
                _ if merged == ours => after,
                Snapshot { mode, body: Body::Text(text), .. } => mode.map(|mode| Version { mode, bytes: text.into() }),
                _ => return Err(clash(&path)),
            };
            let too_large =
                || Error::new(format!("{path} is past journal.max_file_mb")).hint("Change it outside a view.");
            let old = now
                .mode
                .map(|mode| Ok::<_, Error>(Version { mode, bytes: found.into_bytes().ok_or_else(too_large)?.into() }));
            steps.push(Step { forth: rewrite(&path, new), back: rewrite(&path, old.transpose()?) });
        }
        ledger.grants.allow(actor, grants.into_iter().filter(|_| self.is_formatting));
        let mut refused = Vec::new();
        for Step { forth, .. } in &steps {
            let bytes = if let Rewrite::Write { bytes, .. } = forth { Some(bytes) } else { None };
            if would_refuse(&live.writes, actor, forth.path(), bytes)? {
                refused.push(forth.path());
            }
        }
        if let Some(first) = refused.first() {
            return Err(Error::new(format!("the gate refused the change to {first}"))
                .hint("Follow its report, then run it again."));
        }
        Ok(with_moves(steps))
    }
}

/// A file that goes and comes back elsewhere unchanged has moved, and its lines keep their owners. Paths are emptied first.
fn with_moves(steps: Vec<Step>) -> Vec<Step> {
    let (gone, rest): (Vec<_>, Vec<_>) = steps.into_iter().partition(|it| matches!(it.forth, Rewrite::Delete(_)));
    let content = |rewrite: &Rewrite| match rewrite {
        Rewrite::Write { mode, bytes, .. } => Some((mode.git_bits(), token(bytes))),
        _ => None,
    };
    let mut sources = rustc_hash::FxHashMap::<_, Vec<_>>::default();
    gone.into_iter().for_each(|step| sources.entry(content(&step.back)).or_default().push(step));
    let moved = |step: Step| {
        let is_new = matches!(step.back, Rewrite::Delete(_));
        let Some(source) = is_new.then(|| sources.get_mut(&content(&step.forth))?.pop()).flatten() else { return step };
        let (from, to) = (source.forth.path().clone(), step.forth.path().clone());
        Step { forth: Rewrite::Move { from: from.clone(), to: to.clone() }, back: Rewrite::Move { from: to, to: from } }
    };
    let rest: Vec<_> = rest.into_iter().map(moved).collect();
    sources.into_values().flatten().chain(rest).collect()
}

/// Returns the paths that it has changed. If another writer gets in between the verdicts and the writes, those that
/// were made are taken back.
pub fn keep(client: &Client, root: &Path, changes: Vec<Change>, is_formatting: bool) -> Result<Vec<RepoPath>> {
    let steps = client.ask(PlanKeep { changes, is_formatting }).context(NOTHING)?;
    let staging = Staging::new(client, root).context(NOTHING)?;
    for (done, step) in steps.iter().enumerate() {
        let Err(error) = staging.apply(&step.forth) else { continue };
        let stuck: Vec<_> = steps[..done].iter().rev().filter(|it| staging.apply(&it.back).is_err()).collect();
        let stuck: Vec<_> = stuck.iter().map(|it| it.forth.path().to_string()).collect();
        if stuck.is_empty() {
            return Err(error).context(NOTHING);
        }
        return Err(Error::new(format!("{error}, and the changes to {} can't be taken back", stuck.join(", ")))
            .hint("`ortak log` shows them, and `ortak restore` puts a file back."));
    }
    Ok(steps.iter().map(|step| step.forth.path().clone()).collect())
}
