//! Who has unpublished work where, in the files that changed last.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{RepoPath, Result, SessionId};
use crate::caller::Caller;
use crate::journal::FileId;
use crate::team::errors::{self, ErrorInfo};
use crate::workspace::queries::FileWork;
use crate::workspace::{Live, Request, Workspace};

const MAX_FILES: usize = 30;

/// A map is no finer than this, so stretches that would share a cell are drawn as one.
const CELLS: usize = 150;

#[derive(Serialize, Deserialize)]
pub struct TakeBoard;

#[derive(Serialize, Deserialize)]
pub struct Board {
    /// The last one changed comes first.
    pub files: Vec<BoardFile>,
    pub has_more_files: bool,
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
        let recent = super::beside(live)?.recent_files(&RepoPath::root(), true, MAX_FILES as u32 + 1)?;
        let mut files = Vec::new();
        for &id in recent.iter().take(MAX_FILES) {
            files.extend(live.with(|workspace| board_file(workspace, id))?.filter(|file| !file.shares.is_empty()));
        }
        let errors = live.with(|workspace| errors::list(workspace, true))?;
        Ok(Board { files, has_more_files: recent.len() > MAX_FILES, errors })
    }
}

/// `None` for a save's temporary file that has gone since it was listed.
fn board_file(workspace: &mut Workspace, id: FileId) -> Result<Option<BoardFile>> {
    if workspace.journal.file(id)?.is_none() {
        return Ok(None);
    }
    workspace.file(id)?;
    let file = workspace.loaded(id);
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
    let shares = workspace.work_in(file).into_iter().map(share).collect();
    Ok(Some(BoardFile { path: file.path().clone(), lines: file.exists().then_some(lines), shares }))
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
