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
use crate::system::git::Invocation;

/// Merges each change onto the file as the checkout has it, and puts that to the gate.
#[derive(Serialize, Deserialize)]
pub struct Keep {
    changes: Vec<Change>,
}

fn content(path: &RepoPath, version: Option<&Version>) -> Content {
    version.map_or_else(|| Content::absent(path), |it| Content::new(path, it.mode, it.bytes.to_vec()))
}

impl Request for Keep {
    type Reply = Vec<Changed>;
    const NAME: &str = "keep";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let grant = hosts_commit_hooks(live, caller).then_some(Grant::Format);
        let actor = Actor { grant, is_merged: true, ..live.command(caller)? };
        let plan = || {
            let rewrites = self.changes.iter().filter_map(|change| rewrite(&live.ledger, change).transpose());
            rewrites.collect::<Result<_>>().map(with_moves)
        };
        together(&live.writes, &actor, false, plan, |_, _| Ok(()))
    }
}

/// A commit hook's fixes land as a formatter's. Only `git commit` and a publish start a view for hooks, and neither
/// gets that far where the repository can't be changed.
fn hosts_commit_hooks(live: &Live, host: &Caller) -> bool {
    let Some(starter) = host.process.id.parent().map(|parent| live.callers.identify(parent.pid)) else { return false };
    let starter = &starter.process;
    let commits = if starter.is_git() {
        Invocation::parse(&starter.args).verb == "commit"
    } else {
        starter.exe == host.process.exe
            && starter.args.get(1).is_some_and(|verb| verb == "publish" || verb == "unmount")
    };
    commits && live.callers.require_git_access(host, &live.checkout.common_dir).is_ok()
}

fn rewrite(ledger: &Ledger, Change { path, before, after }: &Change) -> Result<Option<Rewrite>> {
    let locked = &mut ledger.lock_path(path)?;
    let file = ledger::prepare(locked, path).and_then(|id| locked.file(id))?;
    let (now, base, ours) =
        (file.weave.current(), content(path, before.as_ref()).snapshot, content(path, after.as_ref()));
    let clash = |_| {
        Error::new(format!("the change to {path} clashes with work that the view didn't have"))
            .hint(format!("See that work with `ortak catchup {}`, then run it again with --with all.", path.quoted()))
    };
    let merged = if now == base { None } else { Some(merge(&base, &ours.snapshot, &now, false).map_err(clash)?) };
    Ok(Rewrite::new(file, merged.filter(|merged| *merged != ours.snapshot).map_or(ours, Content::from), Vec::new()))
}

/// A file that goes and comes back elsewhere unchanged has moved, and its lines keep their owners.
fn with_moves(rewrites: Vec<Rewrite>) -> Vec<Rewrite> {
    let (gone, rest): (Vec<_>, Vec<_>) = rewrites.into_iter().partition(|it| it.then.snapshot.mode.is_none());
    let identity = |Snapshot { mode, body, .. }: &Snapshot| {
        let token = match body {
            Body::Text(text) => token(text),
            Body::Whole(token) => token.clone(),
        };
        (mode.map(|mode| mode.git_bits()), token)
    };
    let mut sources = FxHashMap::<_, Vec<_>>::default();
    gone.into_iter().for_each(|rewrite| sources.entry(identity(&rewrite.now)).or_default().push(rewrite));
    let moved = |rewrite: Rewrite| {
        let source = rewrite.now.mode.is_none().then(|| sources.get_mut(&identity(&rewrite.then.snapshot))?.pop());
        let Some(mut source) = source.flatten() else { return rewrite };
        source.then = rewrite.then;
        source
    };
    let rest: Vec<_> = rest.into_iter().map(moved).collect();
    sources.into_values().flatten().chain(rest).collect()
}

/// Returns the paths that it has changed.
pub fn keep(client: &Client, changes: Vec<Change>) -> Result<Vec<RepoPath>> {
    let changed = client.ask_to_change(Keep { changes }).context("nothing was kept")?;
    Ok(changed.into_iter().map(|changed| changed.path).collect())
}
