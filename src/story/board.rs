//! Who has unpublished work where, in the files that changed last.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::base::{RepoPath, Result, SessionId};
use crate::caller::Caller;
use crate::journal::FileId;
use crate::ledger::File;
use crate::live::{Live, Request};
use crate::queries::{FileWork, work_in};
use crate::team::errors::{self, ErrorInfo};

const HURRIED_LANDINGS: u64 = 2000;
const MAX_FILES: usize = 40;
const FILES_OF_A_SESSION: usize = 5;

/// A map is no finer than this, so stretches that would share a cell are drawn as one.
const CELLS: usize = 150;

#[derive(Serialize, Deserialize)]
pub struct TakeBoard {
    /// Leave the files out if their histories are long, since loading those would hold up a first screen.
    pub is_hurried: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Board {
    /// Each session's latest first.
    pub files: Vec<BoardFile>,
    pub has_more_files: bool,
    /// The files were left out, in a hurry.
    pub is_partial: bool,
    pub errors: Vec<ErrorInfo>,
}

#[derive(Serialize, Deserialize)]
pub struct BoardFile {
    pub path: RepoPath,
    /// `None` for a deleted file.
    pub lines: Option<usize>,
    pub shares: Vec<Share>,
}

/// One session's unpublished work in one file. Stretches are indexes of lines, and empty at a deletion.
#[derive(Serialize, Deserialize)]
pub struct Share {
    pub session: SessionId,
    pub added: usize,
    pub removed: usize,
    pub written: Vec<Range<usize>>,
    pub regions: Vec<Range<usize>>,
    /// The first region, in words.
    pub place: Option<String>,
    pub region_count: usize,
}

impl Request for TakeBoard {
    type Reply = Board;
    const NAME: &str = "board";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<Board> {
        let journal = live.journal.read()?;
        let recent = journal.recent_files(&RepoPath::root(), true, MAX_FILES as u32 + 1)?;
        let chosen = choose(&journal.recent_writers()?, &recent);
        let landings = chosen.iter().map(|&id| Ok(journal.file(id)?.map_or(0, |file| u64::from(file.rev.0))));
        let is_partial = self.is_hurried && landings.sum::<Result<u64>>()? > HURRIED_LANDINGS;
        let mut files = Vec::new();
        for id in chosen.into_iter().filter(|_| !is_partial) {
            files.extend(
                live.ledger.with_file(id, |file| Ok(board_file(live, file)))?.filter(|file| !file.shares.is_empty()),
            );
        }
        let errors = errors::list(live, true)?;
        Ok(Board { files, has_more_files: recent.len() > MAX_FILES, is_partial, errors })
    }
}

/// One agent's sweep through the project must not push the shared files, or the other agents' work, off the board.
fn choose(writers: &[(FileId, SessionId)], recent: &[FileId]) -> Vec<FileId> {
    let (mut sessions_in, mut files_of) = (FxHashMap::<_, usize>::default(), FxHashMap::<_, usize>::default());
    writers.iter().for_each(|(file, _)| *sessions_in.entry(file).or_default() += 1);
    let mut ranked = Vec::new();
    for (file, session) in writers {
        let earlier = files_of.entry(session).or_default();
        let rank = if sessions_in[file] > 1 { 1 } else { *earlier };
        ranked.extend((rank < FILES_OF_A_SESSION).then_some((rank, *file)));
        *earlier += 1;
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    let mut seen = FxHashSet::default();
    let files = ranked.into_iter().map(|(_, file)| file).chain(recent.iter().copied());
    files.filter(|&file| seen.insert(file)).take(MAX_FILES).collect()
}

fn board_file(live: &Live, file: &File) -> BoardFile {
    let (weave, lines) = (&file.weave, file.weave.live().len());
    let owner = |&line| {
        let mark = weave.line(line).uncommitted().filter(|mark| file.publish_of(mark).is_none());
        mark.map(|mark| mark.credit.ships_with)
    };
    let owners: Vec<_> = weave.live().iter().map(owner).collect();
    let share = |(session, work): (SessionId, FileWork)| Share {
        session,
        added: work.added,
        removed: work.removed,
        written: coarse(
            lines,
            (0..lines).filter(|&index| owners[index] == Some(session)).map(|index| index..index + 1),
        ),
        regions: coarse(lines, work.regions.iter().map(|region| region.first - 1..region.last)),
        region_count: work.regions.len(),
        place: work.regions.into_iter().next().map(|region| region.place),
    };
    let shares = work_in(&live.ledger, file).into_iter().map(share).collect();
    BoardFile { path: file.path().clone(), lines: file.exists().then_some(lines), shares }
}

fn coarse(lines: usize, stretches: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let mut joined: Vec<Range<usize>> = Vec::new();
    for stretch in stretches {
        match joined.last_mut().filter(|last| stretch.start <= last.end + lines / CELLS) {
            Some(last) => last.end = stretch.end,
            None => joined.push(stretch),
        }
    }
    joined
}
