//! Finds a file by a part of any name that it has had, changed or not.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::search::{TypedPath, Wanted};
use crate::engine::live::{Live, Request};
use crate::rules::{RepoPath, Result};
use crate::store::journal::Event;
use crate::system::caller::Caller;

const MAX_LISTED: usize = 200;

/// Asks for the files that have this text in their paths. With no text, it asks for the files that have changed.
#[derive(Serialize, Deserialize)]
pub struct FindFiles(pub Vec<u8>);

#[derive(Serialize, Deserialize)]
pub struct FoundFiles {
    /// A file with exactly the typed path comes first, and then the one that changed last.
    pub listed: Vec<FoundFile>,
    /// How many more were found.
    pub more: usize,
}

#[derive(Serialize, Deserialize)]
pub struct FoundFile {
    pub path: RepoPath,
    /// The file's last landing, if it has changed.
    pub last: Option<Event>,
    /// The earlier name by which it was found.
    pub formerly: Option<RepoPath>,
}

impl Request for FindFiles {
    type Reply = FoundFiles;
    const NAME: &str = "files";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let journal = live.journal.read()?;
        let ledger = &live.ledger;
        let insight = &live.roster.insight(caller);
        let typed = TypedPath::new(&self.0, &live.checkout.root).path;
        let wanted = Wanted::new(typed.as_bytes());
        let mut names = journal.names()?;
        let known = FxHashSet::from_iter(names.iter().map(|(_, name)| name.clone()));
        names.retain(|(_, name)| wanted.is_in(name.as_bytes()));
        let names = rustc_hash::FxHashMap::from_iter(names);
        let changed = Vec::from_iter(journal.files_by_recency()?.into_iter().filter(|(id, _)| names.contains_key(id)));
        let mut unchanged = Vec::new();
        if !typed.is_root() {
            unchanged.extend(ledger.sources.project.files_under(ledger.head(), &RepoPath::root())?);
            unchanged.retain(|path| !known.contains(path) && wanted.is_in(path.as_bytes()));
        }
        let count = changed.len() + unchanged.len();
        let mut found = Vec::new();
        for (id, rev) in changed.into_iter().take(MAX_LISTED) {
            let last = journal.landing_events(insight, id, rev..=rev)?.pop();
            let Some(path) = last.as_ref().and_then(|last| last.path.clone()) else { continue };
            let formerly = if wanted.is_in(path.as_bytes()) { None } else { names.get(&id).cloned() };
            found.push(FoundFile { path, last, formerly });
        }
        unchanged.sort_by_key(|path| path.as_bytes().len());
        found.extend(unchanged.into_iter().map(|path| FoundFile { path, last: None, formerly: None }));
        found.sort_by_key(|file| file.path != typed);
        found.truncate(MAX_LISTED);
        Ok(FoundFiles { listed: found, more: count.saturating_sub(MAX_LISTED) })
    }
}
