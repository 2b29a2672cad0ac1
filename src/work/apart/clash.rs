//! Merges one file's change from apart onto the checkout's file, or says where the two clash.

use std::collections::BTreeSet;

use git2::Oid;
use serde::{Deserialize, Serialize};

use crate::rules::weave::{self, Body, Snapshot, Weave};
use crate::rules::{RepoPath, Result, SessionId, WorkPath, text};
use crate::system::content::Content;
use crate::work::publish::{Difference, Repo};
use crate::work::view::Version;

/// One file's change, with its contents as a checkout has them.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileChange {
    pub path: WorkPath,
    before: Option<Version>,
    after: Option<Version>,
    /// The checkout's `HEAD` has the file as it was before.
    starts_from_head: bool,
}

/// A place at which work apart and the checkout have both changed a file. It is part of `status --json`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Clash {
    pub path: RepoPath,
    /// The first line of each such place in the checkout's file. This is empty where the two differ as wholes.
    pub lines: Vec<usize>,
    /// The sessions whose uncommitted work is there. This is empty where the other change has been committed.
    pub sessions: Vec<String>,
}

fn content(path: &RepoPath, version: Option<&Version>) -> Content {
    match version {
        Some(version) => Content::new(path, version.mode, version.bytes.to_vec()),
        None => Content::absent(path),
    }
}

impl FileChange {
    pub fn new(repo: &Repo, head: Option<Oid>, difference: &Difference) -> Result<Self> {
        let Difference { path, old, new } = difference;
        Ok(Self {
            path: path.clone().try_into()?,
            before: repo.checked_out(*old, path)?,
            after: repo.checked_out(*new, path)?,
            starts_from_head: repo.entry(head, path)? == *old,
        })
    }

    /// Returns the checkout's file with this change. `is_as_committed` says that nobody has changed that file.
    pub fn merge_onto(&self, now: &Snapshot, is_as_committed: bool) -> Result<Content, Vec<weave::Clash>> {
        let before = content(&self.path, self.before.as_ref()).snapshot;
        let after = content(&self.path, self.after.as_ref());
        // A file that is too large for the journal can't be compared with its earlier content.
        if *now == before || *now == after.snapshot || (is_as_committed && self.starts_from_head) {
            return Ok(after);
        }
        if before.mode.is_none() && now.mode.is_some() {
            return Err(vec![weave::Clash(None)]);
        }
        let merged = weave::merge(&before, now, &after.snapshot, true)?;
        Ok(if merged == after.snapshot { after } else { merged.into() })
    }

    /// Returns the checkout's file with both versions of the lines that clash, unless one side has no lines.
    pub fn with_both(&self, now: &Snapshot) -> Result<Option<Content>> {
        let before = content(&self.path, self.before.as_ref()).snapshot;
        let after = content(&self.path, self.after.as_ref()).snapshot;
        let (Body::Text(old), Body::Text(ours), Body::Text(theirs)) = (&before.body, &now.body, &after.body) else {
            return Ok(None);
        };
        let Some(mode) = now.mode.filter(|&mode| after.mode.is_some() && mode != weave::Mode::Symlink) else {
            return Ok(None);
        };
        let [old, ours, theirs] = [old, ours, theirs].map(|text| {
            let mut input = git2::MergeFileInput::new();
            input.content(text);
            input
        });
        let mut options = git2::MergeFileOptions::new();
        let merged = git2::merge_file(&old, &ours, &theirs, Some(options.favor(git2::FileFavor::Union)))?;
        Ok(Some(Content::new(&self.path, mode, merged.content().to_vec())))
    }
}

impl Clash {
    /// `weave` is that of the checkout's file, if anyone has changed that. `name` gives a task's session.
    pub fn new(
        path: &RepoPath,
        places: &[weave::Clash],
        weave: Option<&Weave>,
        name: impl Fn(SessionId) -> String,
    ) -> Self {
        let mut lines = Vec::new();
        let mut tasks = BTreeSet::new();
        for place in places {
            lines.extend(place.0.as_ref().map(|range| range.start + 1));
            if let Some(weave) = weave {
                tasks.extend(writers_at(weave, place));
            }
        }
        let sessions = BTreeSet::from_iter(tasks.into_iter().map(name));
        Self { path: path.clone(), lines, sessions: Vec::from_iter(sessions) }
    }

    /// Gives, for example, "src/a.c:5, 30 (bob)".
    pub fn in_words(&self) -> String {
        let numbers: Vec<_> = self.lines.iter().map(usize::to_string).collect();
        let colon = if numbers.is_empty() { "" } else { ":" };
        let whose = if self.sessions.is_empty() { "committed".to_owned() } else { self.sessions.join(", ") };
        format!("{}{colon}{} ({whose})", self.path, text::clip(&numbers.join(", "), 60))
    }
}

fn writers_at(weave: &Weave, place: &weave::Clash) -> Vec<SessionId> {
    let Some(range) = place.0.clone() else {
        return weave.pending_marks().map(|mark| mark.credit.ships_with.task()).collect();
    };
    let mut lines = weave.live().get(range.clone()).unwrap_or_default().to_vec();
    if lines.is_empty() {
        lines.extend(weave.gap(range.start.min(weave.live().len())));
    }
    lines
        .into_iter()
        .filter_map(|id| weave.line(id).pending().last())
        .map(|mark| mark.credit.ships_with.task())
        .collect()
}
