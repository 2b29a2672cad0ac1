//! A file's content at one revision, or as a refused write would have left it.

use std::sync::Arc;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::files::with_weave;
use crate::engine::ledger::Ledger;
use crate::engine::live::{Live, Request};
use crate::rules::weave::{Mode, Snapshot};
use crate::rules::{Error, RepoPath, Result, Revision, text};
use crate::system::caller::Caller;

/// How far back to look for a refusal that had content.
const RECENT_REFUSALS: u32 = 1000;

#[derive(Serialize, Deserialize)]
pub struct Show {
    pub path: RepoPath,
    /// By default the current revision is shown.
    pub rev: Option<Revision>,
}

#[derive(Serialize, Deserialize)]
pub struct ShowRefused {
    pub path: Option<RepoPath>,
    pub session: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Shown {
    pub path: RepoPath,
    /// This is `None` for refused content, which never got a revision.
    pub rev: Option<Revision>,
    pub mode: Option<Mode>,
    #[serde(serialize_with = "text::serialize_bytes")]
    pub content: BString,
}

/// Returns a file as it was at `rev`, or else at its last revision. It fails if the file didn't exist then.
pub fn revision(ledger: &Ledger, path: &RepoPath, rev: Option<Revision>) -> Result<(Snapshot, Revision)> {
    with_weave(ledger, path, |weave| {
        let rev = rev.unwrap_or(weave.rev());
        let hint = format!("See its revisions with: ortak log {}", path.quoted());
        if rev > weave.rev() {
            return Err(Error::new(format!("{path} has no revision {rev}; its last is {}", weave.rev())).hint(hint));
        }
        let snapshot = weave.at(rev);
        if snapshot.mode.is_none() {
            return Err(Error::new(format!("{path} didn't exist at revision {rev}")).hint(hint));
        }
        Ok((snapshot, rev))
    })
}

fn show(ledger: &Ledger, path: &RepoPath, rev: Option<Revision>) -> Result<Shown> {
    let (snapshot, rev) = revision(ledger, path, rev)?;
    let mode = snapshot.mode;
    let bytes = if ledger.find(path)?.is_some() {
        ledger.bytes_of(snapshot)?
    } else {
        ledger.sources.on_disk(path)?.0.into_bytes()
    };
    let Some(bytes) = bytes else {
        return Err(Error::new(format!("{path} was too large to keep at revision {rev}"))
            .hint("Raise journal.max_file_mb to keep such files from now on."));
    };
    Ok(Shown { path: path.clone(), rev: Some(rev), mode, content: bytes.into() })
}

impl Request for Show {
    type Reply = Shown;
    const NAME: &str = "show";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Shown> {
        live.command(caller)?;
        show(&live.ledger, &self.path, self.rev)
    }
}

impl Request for ShowRefused {
    type Reply = Shown;
    const NAME: &str = "show-refused";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Shown> {
        let actor = &live.command(caller)?;
        let session = live.roster.named_or_own(self.session.as_deref(), actor)?;
        let journal = live.journal.read()?;
        for refusal in journal.refusals(Some(session), self.path.as_ref(), RECENT_REFUSALS)? {
            if let Some(token) = &refusal.content
                && let Some(content) = journal.blob(token)?
            {
                return Ok(Shown { path: refusal.path, rev: None, mode: None, content: content.into() });
            }
        }
        let cause = format!(
            "no refused content of {} is kept{}",
            live.roster.name(session),
            self.path.map(|path| format!(" for {path}")).unwrap_or_default()
        );
        Err(Error::new(cause).hint("A write that is refused as it opens the file has sent none. `ortak status` lists the refusals; --session names another's."))
    }
}
