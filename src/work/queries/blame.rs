//! Says who wrote each line of a file.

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
    /// This is `None` for a line that is nobody's, because it was in the baseline or has been committed since.
    pub session: Option<String>,
    pub rev: Revision,
    pub time: Option<Time>,
    #[serde(serialize_with = "text::serialize_bytes")]
    pub text: BString,
}

/// Returns the line with this number, where the first line is 1.
pub fn numbered_line(path: &RepoPath, weave: &Weave, line: usize) -> Result<LineId> {
    let lines = weave.live();
    if line == 0 || line > lines.len() {
        return Err(Error::new(format!("{path} has no line {line}"))
            .hint(format!("It has {}.", text::count(lines.len(), "line"))));
    }
    Ok(lines[line - 1])
}

impl Request for Blame {
    type Reply = Vec<BlameLine>;
    const NAME: &str = "blame";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller)?;
        let path = &self.path;
        with_weave(&live.ledger, path, |weave| {
            if !weave.shape().exists {
                return Err(Error::new(format!("{path} has been deleted"))
                    .hint(format!("See its history with: ortak log {}", path.quoted())));
            }
            if let Some(number) = self.line {
                let id = numbered_line(path, weave, number)?;
                return Ok(vec![blame_line(live, weave, id, number)]);
            }
            let mut lines = Vec::new();
            for (index, &id) in weave.live().iter().enumerate() {
                lines.push(blame_line(live, weave, id, index + 1));
            }
            Ok(lines)
        })
    }
}

fn blame_line(live: &Live, weave: &Weave, id: LineId, number: usize) -> BlameLine {
    let credit = weave.line(id).author_at(weave.rev());
    let content = weave.text(id);
    // The weave has one line for the whole of a binary file, and only that line has no newline.
    let text: &[u8] = match content.lines().next() {
        Some(text) if content.ends_with(b"\n") => text,
        _ => b"(binary content)",
    };
    BlameLine {
        line: number,
        session: credit.map(|credit| live.roster.name(credit.author)),
        rev: credit.map_or(Revision::BASELINE, |credit| credit.since),
        time: credit.and_then(|credit| weave.step(credit.since)).map(|step| step.time),
        text: text.into(),
    }
}
