//! A session's uncommitted work as a patch against `HEAD`.

use std::io::Write;
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::scope::Scope;
use crate::engine::ledger::File;
use crate::engine::live::{Live, Request};
use crate::rules::weave::{Body, Share, Snapshot, Split, diff};
use crate::rules::{RepoPath, Result, SessionId, text};
use crate::store::journal::Loan;
use crate::system::caller::Caller;

#[derive(Serialize, Deserialize)]
pub struct Diff {
    pub session: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct FileDiff {
    pub path: RepoPath,
    pub added: usize,
    pub removed: usize,
    /// The sessions on whose uncommitted lines this work builds. The patch applies on top of theirs.
    pub depends_on: Vec<String>,
    #[serde(serialize_with = "text::serialize_bytes")]
    pub diff: BString,
}

/// Asks for each file as it is without and with a session's uncommitted work.
#[derive(Serialize, Deserialize)]
pub struct Work {
    pub session: Option<String>,
}

impl Request for Work {
    /// The reply has the session's name and, for each file, the sessions whose work had to go beneath its own.
    type Reply = (String, Vec<(Split, Vec<String>)>);
    const NAME: &str = "work";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let actor = live.command(caller)?;
        let scope = Scope::named(live, self.session.as_deref(), &actor)?;
        let mut splits = Vec::new();
        live.ledger.each_pending(|file| {
            let mut beneath = Vec::new();
            let mut split = split_for(file, &scope, &beneath);
            while let Some(need) = split.needs.iter().find(|need| !beneath.contains(&need.owner)) {
                beneath.push(need.owner);
                split = split_for(file, &scope, &beneath);
            }
            let ever_exists = split.before.mode.is_some() || split.after.mode.is_some();
            if ever_exists && split.before != split.after {
                let names = beneath.into_iter().map(|owner| live.roster.name(owner)).collect();
                splits.push((split, names));
            }
            Ok(())
        })?;
        Ok((live.roster.name(live.roster.lead(scope.task)), splits))
    }
}

/// Separates a task's work in a file from the rest. The work of the tasks in `beneath` is on both sides.
fn split_for(file: &File, scope: &Scope, beneath: &[SessionId]) -> Split {
    file.weave.split_by_line(|line, mark| {
        let line = Loan::deciding_line(&file.loans, &file.weave, line, mark);
        let owner = mark.credit.ships_with;
        // What is left of a dropped session's work belongs to those who were given it.
        let mut heirs = Loan::of(&file.loans, line, mark).filter(|loan| loan.is_given).peekable();
        let is_own = if heirs.peek().is_some() {
            heirs.any(|loan| loan.session == scope.task)
        } else {
            scope.covers(file, mark)
        };
        if is_own {
            Share::Shipping
        } else if beneath.contains(&owner) {
            Share::Present
        } else {
            Share::LeftOut
        }
    })
}

impl Request for Diff {
    type Reply = Vec<FileDiff>;
    const NAME: &str = "diff";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let (_, splits) = Work { session: self.session }.run(live, caller)?;
        let mut diffs = Vec::new();
        for (split, depends_on) in splits {
            diffs.push(FileDiff { depends_on, ..FileDiff::between(&split.before, &split.after)? });
        }
        Ok(diffs)
    }
}

impl FileDiff {
    /// Makes a patch in the form that `git apply` takes.
    pub fn between(before: &Snapshot, after: &Snapshot) -> Result<Self> {
        let from = if before.mode.is_some() { &before.path } else { &after.path };
        let to = if after.mode.is_some() { &after.path } else { from };
        let mut out = Vec::new();
        writeln!(out, "diff --git {} {}", patch_name("a/", from), patch_name("b/", to))?;
        match (before.mode.map(|mode| mode.git_bits()), after.mode.map(|mode| mode.git_bits())) {
            (None, Some(mode)) => writeln!(out, "new file mode {mode:o}")?,
            (Some(mode), None) => writeln!(out, "deleted file mode {mode:o}")?,
            (Some(old), Some(new)) if old != new => writeln!(out, "old mode {old:o}\nnew mode {new:o}")?,
            _ => {}
        }
        if from != to {
            writeln!(out, "rename from {}\nrename to {}", patch_name("", from), patch_name("", to))?;
        }
        let old_name = if before.mode.is_some() { patch_name("a/", from) } else { "/dev/null".to_owned() };
        let new_name = if after.mode.is_some() { patch_name("b/", to) } else { "/dev/null".to_owned() };
        let mut added = 0;
        let mut removed = 0;
        match (&before.body, &after.body) {
            (old, new) if old == new => {}
            (Body::Text(old), Body::Text(new)) => {
                let old_lines: Vec<_> = old.lines_with_terminator().collect();
                let new_lines: Vec<_> = new.lines_with_terminator().collect();
                let changes = diff::changes(&old_lines, &new_lines);
                added = changes.iter().map(|change| change.new.len()).sum();
                removed = changes.iter().map(|change| change.old.len()).sum();
                writeln!(out, "--- {old_name}\n+++ {new_name}")?;
                out.extend(diff::unified(&old_lines, &new_lines, &changes));
            }
            _ => writeln!(out, "Binary files {old_name} and {new_name} differ")?,
        }
        Ok(Self { path: to.clone(), added, removed, depends_on: Vec::new(), diff: out.into() })
    }
}

/// Writes a path for a patch's header. One with any unusual byte goes in quotes, with those bytes in octal.
fn patch_name(prefix: &str, path: &RepoPath) -> String {
    let mut name = prefix.to_owned();
    let mut needs_quotes = false;
    for &byte in path.as_bytes() {
        if byte.is_ascii_graphic() && byte != b'"' && byte != b'\\' {
            name.push(char::from(byte));
        } else {
            name.push_str(&format!("\\{byte:03o}"));
            needs_quotes = true;
        }
    }
    if needs_quotes { format!("\"{name}\"") } else { name }
}
