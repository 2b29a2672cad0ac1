//! A session's uncommitted work as a patch against `HEAD`.

use std::io::Write;
use std::sync::Arc;

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::engine::live::{Live, Request};
use crate::rules::weave::{Body, Share, Snapshot, Split, diff};
use crate::rules::{RepoPath, Result, text};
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

/// A session's uncommitted work in each file, before and after.
#[derive(Serialize, Deserialize)]
pub struct Work {
    pub session: Option<String>,
}

impl Request for Work {
    /// The session's name; and for each file, the sessions whose work had to go beneath.
    type Reply = (String, Vec<(Split, Vec<String>)>);
    const NAME: &str = "work";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let actor = &live.command(caller)?;
        let session = live.roster.shipper(self.session.as_deref(), actor)?;
        let mut splits = Vec::new();
        live.ledger.each_pending(|file| {
            let weave = &file.weave;
            let mut beneath = Vec::new();
            let split = loop {
                let split = weave.split_by_line(|line, mark| {
                    let line = Loan::deciding_line(&file.loans, weave, line, mark);
                    // What is left of a dropped session's work belongs to those who were given it.
                    let heirs = || Loan::of(&file.loans, line, mark).filter(|loan| loan.is_given);
                    let owner = mark.credit.ships_with;
                    if heirs().any(|loan| loan.session == session) || (owner == session && heirs().next().is_none()) {
                        Share::Shipping
                    } else if beneath.contains(&owner) {
                        Share::Present
                    } else {
                        Share::LeftOut
                    }
                });
                match split.needs.iter().find(|need| !beneath.contains(&need.owner)) {
                    Some(need) => beneath.push(need.owner),
                    None => break split,
                }
            };
            splits.push((split, beneath.into_iter().map(|owner| live.roster.name(owner)).collect()));
            Ok(())
        })?;
        splits.retain(|(split, _)| split.before != split.after && split.before.mode.or(split.after.mode).is_some());
        Ok((live.roster.name(session), splits))
    }
}

impl Request for Diff {
    type Reply = Vec<FileDiff>;
    const NAME: &str = "diff";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let (_, splits) = Work { session: self.session }.run(live, caller)?;
        splits
            .into_iter()
            .map(|(split, depends_on)| Ok(FileDiff { depends_on, ..FileDiff::between(&split.before, &split.after)? }))
            .collect()
    }
}

impl FileDiff {
    /// In the form that `git apply` takes.
    pub fn between(before: &Snapshot, after: &Snapshot) -> Result<Self> {
        let name = |prefix: &str, path: &RepoPath| {
            let name = [prefix.as_bytes(), path.as_bytes()].concat();
            let is_plain = name.iter().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(byte));
            let escaped = name.iter().map(|&byte| {
                if byte.is_ascii_graphic() && !b"\"\\".contains(&byte) {
                    char::from(byte).to_string()
                } else {
                    format!("\\{byte:03o}")
                }
            });
            if is_plain { escaped.collect() } else { format!("\"{}\"", escaped.collect::<String>()) }
        };
        let from = if before.mode.is_some() { &before.path } else { &after.path };
        let to = if after.mode.is_some() { &after.path } else { from };
        let (mut out, mut added, mut removed) = (Vec::new(), 0, 0);
        writeln!(out, "diff --git {} {}", name("a/", from), name("b/", to))?;
        match (before.mode.map(|mode| mode.git_bits()), after.mode.map(|mode| mode.git_bits())) {
            (None, Some(mode)) => writeln!(out, "new file mode {mode:o}")?,
            (Some(mode), None) => writeln!(out, "deleted file mode {mode:o}")?,
            (Some(old), Some(new)) if old != new => writeln!(out, "old mode {old:o}\nnew mode {new:o}")?,
            _ => {}
        }
        if from != to {
            writeln!(out, "rename from {}\nrename to {}", name("", from), name("", to))?;
        }
        let [old, new] = [("a/", from, before), ("b/", to, after)]
            .map(|(prefix, path, side)| side.mode.map_or("/dev/null".to_owned(), |_| name(prefix, path)));
        match (&before.body, &after.body) {
            (a, b) if a == b => {}
            (Body::Text(a), Body::Text(b)) => {
                let [a, b] = [a, b].map(|text| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
                let changes = diff::changes(&a, &b);
                added = changes.iter().map(|change| change.new.len()).sum();
                removed = changes.iter().map(|change| change.old.len()).sum();
                writeln!(out, "--- {old}\n+++ {new}")?;
                out.extend(diff::unified(&a, &b, &changes));
            }
            _ => writeln!(out, "Binary files {old} and {new} differ")?,
        }
        Ok(Self { path: to.clone(), added, removed, depends_on: Vec::new(), diff: out.into() })
    }
}
