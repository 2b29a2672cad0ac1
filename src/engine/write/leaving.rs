//! Work that is outside the gate, where no branch takes it: its owners are told, and a publish names it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entering::catch_up_with_index;
use super::writes::Writes;
use crate::engine::ledger::{self, Ledger};
use crate::rules::{RepoPath, Result, SessionId, text};
use crate::store::journal::FileId;
use crate::system::caller::{Caller, Identity};
use crate::system::content::Sources;
use crate::system::git::Hold;

/// Takes in what a change of the ignore rules, of the nested repositories or of the index has done to the gate.
/// No path may be locked.
pub fn follow_gate(writes: &Writes) -> Result<()> {
    if writes.sources.tracked.take_change(writes.ledger.head()) {
        writes.sources.tracked.settle_lost_rules();
        catch_up_with_index(writes)?;
        tell_of_ungated(writes)?;
    }
    ledger::save_withheld(&writes.ledger)
}

fn tell_of_ungated(writes: &Writes) -> Result<()> {
    let ledger = &writes.ledger;
    let told = writes.journal.read()?.ungated()?;
    let mut ungated = Vec::new();
    let mut news = BTreeMap::<_, Vec<_>>::new();
    for id in ledger.pending_files()? {
        let Some(path) = ledger.home(id)? else { continue };
        if ledger.is_tracked(&path) || !writes.sources.disk.fingerprint(&path)?.is_file() {
            continue;
        }
        ungated.push(id);
        if told.binary_search(&id).is_err() {
            for owner in owners(writes, id)? {
                news.entry(owner).or_default().push(path.clone());
            }
        }
    }
    ungated.sort_unstable();
    if ungated == told {
        return Ok(());
    }
    let messages: Vec<_> = news.into_iter().map(|(owner, paths)| (owner, notice(&writes.sources, &paths))).collect();
    writes.journal.write(|journal| {
        for (owner, text) in &messages {
            journal.add_message(*owner, None, text, None, None)?;
        }
        journal.set_ungated(&ungated)
    })
}

/// The sessions that answer for a file's uncommitted work. The person answers for `unknown`'s.
fn owners(writes: &Writes, id: FileId) -> Result<BTreeSet<SessionId>> {
    let authors = writes.ledger.with_file(id, |file| {
        if !file.exists() {
            return Ok(BTreeSet::new());
        }
        Ok(file.weave.uncommitted().flatten().map(|mark| mark.credit.author).collect())
    })?;
    let mut owners = BTreeSet::new();
    for author in authors.unwrap_or_default() {
        owners.insert(writes.roster.heir(if author == SessionId::UNKNOWN { SessionId::HUMAN } else { author }));
    }
    Ok(owners)
}

fn notice(sources: &Sources, paths: &[RepoPath]) -> String {
    let Some((first, others)) = paths.split_first() else { return String::new() };
    let more =
        if others.is_empty() { String::new() } else { format!(" and {}", text::count(others.len(), "more file")) };
    let cause = match sources.tracked.repository_of(first) {
        Some(folder) => format!("{folder} is a repository of its own now. If that is a mistake, remove its .git."),
        None => {
            format!("It is ignored now. If that is a mistake, remove the rule, or run: git add -f {}", first.quoted())
        }
    };
    format!(
        "Your uncommitted work in {first}{more} has left the gate: nothing guards it, and no branch takes it.\n{cause}"
    )
}

/// Notes that the caller has written to an untracked file, if that is in a nested repository.
pub fn note_nested_work(writes: &Writes, path: &RepoPath, caller: impl FnOnce() -> Arc<Caller>) -> Result<()> {
    if path.is_private() {
        return Ok(());
    }
    let Some(folder) = writes.sources.tracked.repository_of(path) else { return Ok(()) };
    let caller = caller();
    let Identity::Agent(name) = &caller.identity else { return Ok(()) };
    let session = writes.roster.lead(ledger::enter(&writes.ledger, name, None)?);
    if writes.journal.read()?.nested_work()?.contains(&(folder.clone(), session)) {
        return Ok(());
    }
    writes.journal.write(|journal| journal.add_nested_work(&folder, session))
}

/// A file or a folder with work that no branch can take.
#[derive(Serialize, Deserialize)]
pub struct Outside {
    pub path: RepoPath,
    /// This is `None` where the work is nobody's in particular.
    pub session: Option<SessionId>,
    /// It is a nested repository. Otherwise it is a withheld file.
    pub is_repository: bool,
}

/// Lists that work. It also forgets the withheld files that are gone, or ignored again.
pub fn outside_work(ledger: &Ledger) -> Result<Vec<Outside>> {
    let tracked = &ledger.sources.tracked;
    let mut work = Vec::new();
    for (path, Hold { session, .. }) in tracked.withheld() {
        let is_moot = !ledger.sources.disk.fingerprint(&path)?.is_file() || !tracked.is_unignored(&path);
        if is_moot && !tracked.is_in_index(&path) {
            tracked.release(&path);
        } else if !is_moot && tracked.is_withheld(&path) {
            work.push(Outside { path, session: session.map(|id| ledger.roster.lead(id)), is_repository: false });
        }
    }
    let nested = ledger.journal.read()?.nested_work()?;
    for (folder, session) in nested {
        if tracked.repository_of(&folder.join(b"file")).as_ref() == Some(&folder) {
            work.push(Outside { path: folder, session: Some(session), is_repository: true });
        }
    }
    Ok(work)
}
