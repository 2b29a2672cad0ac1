//! Says who has unpublished work where. It counts all that `ortak status` lists, and describes the latest in detail.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::blocked::blocked;
use crate::engine::ledger::File;
use crate::engine::live::{Live, Request};
use crate::rules::{RepoPath, Result, SessionId};
use crate::store::journal::{Event, FileId};
use crate::system::caller::Caller;
use crate::work::queries::{FileWork, work_in};
use crate::work::takeback::rewound_sessions;
use crate::work::team::errors::{self, ErrorInfo};

const HURRIED_LANDINGS: i64 = 2000;
const MAX_SHARED: usize = 40;
const FILES_OF_A_SESSION: usize = 5;

/// A map is no finer than this, so stretches that would share a cell are drawn as one.
const CELLS: usize = 150;

#[derive(Serialize, Deserialize)]
pub struct TakeBoard {
    /// Leave the files out if their histories are long, since loading those would hold up a first screen.
    pub is_hurried: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Board {
    pub work: BTreeMap<SessionId, Workload>,
    /// The files with more than one session's work.
    pub shared: BoardFiles,
    /// The files with only one session's work.
    pub own: BoardFiles,
    /// The files were left out, because the request was hurried and their histories are long.
    pub is_partial: bool,
    pub errors: Vec<ErrorInfo>,
    /// The sessions that a rewind has left with a way forward.
    pub rewound: Vec<SessionId>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct BoardFiles {
    /// The latest few, which the page draws.
    pub drawn: Vec<BoardFile>,
    pub count: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Workload {
    /// The session's latest few files.
    pub files: Vec<FileWork>,
    pub count: usize,
    /// The tasks that its unpublished work is in.
    pub tasks: BTreeSet<String>,
    /// A refusal that the session would get again.
    pub blocked_by: Option<Event>,
}

#[derive(Serialize, Deserialize)]
pub struct BoardFile {
    pub path: RepoPath,
    /// How many lines the file has, or `None` if it is deleted.
    pub lines: Option<usize>,
    pub shares: Vec<Share>,
}

/// One session's unpublished work in one file. Stretches are indexes of lines, and empty at a deletion.
#[derive(Serialize, Deserialize)]
pub struct Share {
    pub session: SessionId,
    pub written: Vec<Range<usize>>,
    pub regions: Vec<Range<usize>>,
    /// The first region, in words.
    pub place: Option<String>,
    pub region_count: usize,
}

impl Request for TakeBoard {
    type Reply = Board;
    const NAME: &str = "board";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Board> {
        let mut board = Board { errors: errors::list(live, true)?, ..Board::default() };
        board.is_partial = self.is_hurried && live.journal.read()?.pending_landings()? > HURRIED_LANDINGS;
        let mut files = Vec::new();
        if !board.is_partial {
            for (session, refusal) in blocked(live, &live.roster.insight(caller))? {
                board.work.entry(session).or_default().blocked_by = Some(refusal);
            }
            board.rewound = rewound_sessions(&live.ledger)?;
            live.ledger.each_pending(|file| {
                let changed = file.weave.step(file.weave.rev()).map(|step| step.time);
                files.push((Reverse((changed, file.id().0)), work_in(&live.ledger, file)));
                Ok(())
            })?;
        }
        files.sort_by_key(|(order, _)| *order);
        for (Reverse((_, id)), work) in files.into_iter().filter(|(_, work)| !work.is_empty()) {
            let is_shared = work.len() > 1;
            let mut is_on_a_card = false;
            for (session, in_file) in work {
                let load = board.work.entry(session).or_default();
                load.count += 1;
                load.tasks.extend(in_file.tasks.iter().cloned());
                if load.files.len() < FILES_OF_A_SESSION {
                    load.files.push(in_file);
                    is_on_a_card = true;
                }
            }
            let BoardFiles { drawn, count } = if is_shared { &mut board.shared } else { &mut board.own };
            *count += 1;
            if drawn.len() < MAX_SHARED && (is_shared || is_on_a_card) {
                drawn.extend(live.ledger.with_file(FileId(id), |file| Ok(board_file(live, file)))?);
            }
        }
        Ok(board)
    }
}

fn board_file(live: &Live, file: &File) -> BoardFile {
    let mut owners = Vec::new();
    for &line in file.weave.live() {
        owners.push(match file.weave.line(line).uncommitted() {
            Some(mark) if file.publish_of(mark).is_none() => Some(live.roster.lead(mark.credit.ships_with)),
            _ => None,
        });
    }
    let lines = owners.len();
    let mut shares = Vec::new();
    for (session, work) in work_in(&live.ledger, file) {
        let written = (0..lines).filter(|&index| owners[index] == Some(session)).map(|index| index..index + 1);
        shares.push(Share {
            session,
            written: coarse(lines, written),
            regions: coarse(lines, work.regions.iter().map(|region| region.first - 1..region.last)),
            region_count: work.regions.len(),
            place: work.regions.into_iter().next().map(|region| region.place),
        });
    }
    BoardFile { path: file.path().clone(), lines: if file.exists() { Some(lines) } else { None }, shares }
}

/// Joins the stretches that are too close together to tell apart on the map of a file with this many lines.
fn coarse(lines: usize, stretches: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let mut joined: Vec<Range<usize>> = Vec::new();
    for stretch in stretches {
        match joined.last_mut() {
            Some(last) if stretch.start <= last.end + lines / CELLS => last.end = stretch.end,
            _ => joined.push(stretch),
        }
    }
    joined
}
