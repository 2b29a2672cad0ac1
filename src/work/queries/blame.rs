//! Whose each line of a file is.

use std::sync::Arc;

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::files::with_weave;
use crate::engine::live::{Live, Request};
use crate::rules::weave::{LineId, Weave};
use crate::rules::{Error, RepoPath, Result, Revision, Time, text};
use crate::system::caller::Caller;

#[derive(Serialize, Deserialize)]
pub struct Blame {
    pub path: RepoPath,
    pub line: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct BlameLine {
    pub line: usize,
    /// `None` for a line that is nobody's: in the baseline, or committed since.
    pub session: Option<String>,
    pub rev: Revision,
    pub time: Option<Time>,
    #[serde(serialize_with = "text::serialize_bytes")]
    pub text: BString,
}

/// Counted from 1.
pub fn numbered_line(path: &RepoPath, weave: &Weave, line: usize) -> Result<LineId> {
    let found = line.checked_sub(1).and_then(|index| weave.live().get(index)).copied();
    found.ok_or_else(|| {
        Error::new(format!("{path} has no line {line}"))
            .hint(format!("It has {}.", text::count(weave.live().len(), "line")))
    })
}

impl Request for Blame {
    type Reply = Vec<BlameLine>;
    const NAME: &str = "blame";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller)?;
        with_weave(&live.ledger, &self.path, |weave| {
            let path = &self.path;
            if !weave.shape().exists {
                return Err(Error::new(format!("{path} has been deleted"))
                    .hint(format!("See its history with: ortak log {}", path.quoted())));
            }
            self.line.map(|line| numbered_line(path, weave, line)).transpose()?;
            let blame = |(&id, line)| {
                let credit = weave.line(id).author_at(weave.rev());
                let content = weave.text(id);
                BlameLine {
                    line,
                    session: credit.map(|credit| live.roster.name(credit.author)),
                    rev: credit.map_or(Revision::BASELINE, |credit| credit.since),
                    time: credit.and_then(|credit| weave.step(credit.since)).map(|step| step.time),
                    text: content
                        .lines()
                        .next()
                        .filter(|_| content.ends_with(b"\n"))
                        .unwrap_or(b"(binary content)")
                        .into(),
                }
            };
            Ok(weave
                .live()
                .iter()
                .zip(1..)
                .filter(|(_, line)| self.line.is_none_or(|wanted| wanted == *line))
                .map(blame)
                .collect())
        })
    }
}
