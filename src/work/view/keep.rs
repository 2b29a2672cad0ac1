//! Lands a view's changes in the checkout, all of them or none.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::changes::Change;
use super::spec::Version;
use crate::engine::ledger::{self, Ledger};
use crate::engine::live::{Client, Live, Request};
use crate::engine::roster::Actor;
use crate::engine::write::{Changed, Rewrite, together};
use crate::rules::gate::Grant;
use crate::rules::weave::{Body, Snapshot, merge};
use crate::rules::{Context, Error, RepoPath, Result};
use crate::system::caller::Caller;
use crate::system::content::{Content, token};
use crate::system::git::hooks;

/// Merges each change onto the file as the checkout has it, and puts that to the gate.
#[derive(Serialize, Deserialize)]
pub struct Keep {
    changes: Vec<Change>,
}

impl Request for Keep {
    type Reply = Vec<Changed>;
    const NAME: &str = "keep";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let grant = if hosts_a_hook(live, caller) { Some(Grant::Format) } else { None };
        let actor = Actor { grant, is_merged: true, ..live.command(caller)? };
        together(&live.writes, &actor, false, || self.plan(&live.ledger), |_, _| Ok(()))
    }
}

impl Keep {
    fn plan(&self, ledger: &Ledger) -> Result<Vec<Rewrite>> {
        let mut rewrites = Vec::new();
        for change in &self.changes {
            rewrites.extend(rewrite(ledger, change)?);
        }
        Ok(with_moves(rewrites))
    }
}

/// A hook's fixes land as a formatter's. Only git and a publish start a view for hooks, and neither gets that far where
/// the repository can't be changed.
fn hosts_a_hook(live: &Live, host: &Caller) -> bool {
    let Some(parent) = host.process.id.parent() else { return false };
    let starter = &live.callers.identify(parent.pid).process;
    let runs_hooks = if starter.is_git() {
        hooks::runs_hooks(&starter.args)
    } else {
        starter.exe == host.process.exe
            && starter.args.get(1).is_some_and(|verb| verb == "publish" || verb == "unmount")
    };
    runs_hooks && live.callers.require_git_access(host, &live.checkout.common_dir).is_ok()
}

fn content(path: &RepoPath, version: Option<&Version>) -> Content {
    match version {
        Some(version) => Content::new(path, version.mode, version.bytes.to_vec()),
        None => Content::absent(path),
    }
}

fn rewrite(ledger: &Ledger, Change { path, before, after }: &Change) -> Result<Option<Rewrite>> {
    let locked = &mut ledger.lock_path(path)?;
    let id = ledger::prepare(locked, path)?;
    let file = locked.file(id)?;
    let now = file.weave.current();
    let base = content(path, before.as_ref()).snapshot;
    let mut wanted = content(path, after.as_ref());
    if now != base {
        let Ok(merged) = merge(&base, &wanted.snapshot, &now, false) else {
            return Err(Error::new(format!("the change to {path} clashes with work that the view didn't have")).hint(
                format!("See that work with `ortak catchup {}`, then run it again with --with all.", path.quoted()),
            ));
        };
        if merged != wanted.snapshot {
            wanted = Content::from(merged);
        }
    }
    Ok(Rewrite::new(file, wanted, Vec::new()))
}

/// What two files have alike when one is the other, moved.
fn identity(Snapshot { mode, body, .. }: &Snapshot) -> (Option<u32>, String) {
    let token = match body {
        Body::Text(text) => token(text),
        Body::Whole(token) => token.clone(),
    };
    (mode.map(|mode| mode.git_bits()), token)
}

/// A file that goes and comes back elsewhere unchanged has moved, and its lines keep their owners.
pub fn with_moves(mut rewrites: Vec<Rewrite>) -> Vec<Rewrite> {
    let mut gone = FxHashMap::<_, Vec<_>>::default();
    for rewrite in rewrites.extract_if(.., |rewrite| rewrite.then.snapshot.mode.is_none()) {
        gone.entry(identity(&rewrite.now)).or_default().push(rewrite);
    }
    for rewrite in rewrites.iter_mut().filter(|rewrite| rewrite.now.mode.is_none()) {
        if let Some(mut source) = gone.get_mut(&identity(&rewrite.then.snapshot)).and_then(Vec::pop) {
            std::mem::swap(&mut source.then, &mut rewrite.then);
            *rewrite = source;
        }
    }
    gone.into_values().flatten().chain(rewrites).collect()
}

/// Returns the paths that it has changed.
pub fn keep(client: &Client, changes: Vec<Change>) -> Result<Vec<RepoPath>> {
    let changed = client.ask_to_change(Keep { changes }).context("nothing was kept")?;
    Ok(changed.into_iter().map(|changed| changed.path).collect())
}
