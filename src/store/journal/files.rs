//! Touched files, their stored contents, and rebuilding a weave.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::columns::{Packed, numbers, unpack};
use super::{Journal, LandingId};
use crate::rules::weave::{Alignment, Line, Patch, Shape, Snapshot, Weave};
use crate::rules::{Error, RepoPath, Result, Revision, SessionId, Time};
use crate::system::Fingerprint;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId(pub i64);

numbers!(FileId);

#[derive(Debug, Clone)]
pub struct FileRow {
    pub id: FileId,
    pub path: RepoPath,
    pub holds_path: bool,
    pub rev: Revision,
    pub fingerprint: Fingerprint,
}

const LAST: Revision = Revision(u32::MAX);

const FILE_COLUMNS: &str = "SELECT id, path, holds_path, rev, fingerprint FROM files";

fn file_row(row: &rusqlite::Row) -> rusqlite::Result<FileRow> {
    Ok(FileRow {
        id: row.get(0)?,
        path: row.get(1)?,
        holds_path: row.get(2)?,
        rev: row.get(3)?,
        fingerprint: unpack(row, 4)?,
    })
}

fn damaged(file: FileId) -> Error {
    Error::damaged(format_args!("the history of file {} doesn't replay", file.0))
}

impl Journal {
    /// The highest id that a file has ever had.
    pub fn last_file(&self) -> Result<FileId> {
        let last = self.row("SELECT seq FROM sqlite_sequence WHERE name = 'files'", [], |row| row.get(0))?;
        Ok(last.unwrap_or(FileId(0)))
    }

    pub fn add_file(&self, id: FileId, baseline: &Snapshot) -> Result<()> {
        let head_path = if baseline.mode.is_some() { Some(&baseline.path) } else { None };
        let sql = "INSERT INTO files (id, path, fingerprint, head_path) VALUES (?, ?, ?, ?)";
        self.run(sql, params![id, baseline.path, Packed(Fingerprint::ABSENT), head_path])?;
        self.run("INSERT INTO baselines VALUES (?, ?)", params![id, Packed(baseline)])
    }

    pub fn update_file(&self, file: &FileRow, pending: bool) -> Result<()> {
        let sql = "UPDATE files SET path = ?, holds_path = ?, rev = ?, fingerprint = ?, pending = ? WHERE id = ?";
        self.run(sql, params![file.path, file.holds_path, file.rev, Packed(file.fingerprint), pending, file.id])
    }

    /// Whether the shadow repository has any of the file's landings.
    pub fn is_shadowed(&self, file: FileId) -> Result<bool> {
        self.has_row("SELECT 1 FROM landings WHERE file = ? AND commit_id IS NOT NULL", [file])
    }

    /// Hides a temporary file that can't be erased, since the shadow repository has it already.
    pub fn hide_file(&self, file: FileId) -> Result<()> {
        self.run("UPDATE files SET temporary = 1 WHERE id = ?", [file])
    }

    pub fn erase_file(&self, file: FileId) -> Result<()> {
        self.run("DELETE FROM files WHERE id = ?", [file])?;
        for table in [
            "baselines",
            "landings",
            "bookmarks",
            "alignments",
            "checkpoints",
            "waits",
            "notes",
            "take_backs",
            "long_lines",
            "loans",
        ] {
            self.run(&format!("DELETE FROM {table} WHERE file = ?"), [file])?;
        }
        Ok(())
    }

    pub fn file(&self, file: FileId) -> Result<Option<FileRow>> {
        self.row(&format!("{FILE_COLUMNS} WHERE id = ?"), [file], file_row)
    }

    pub fn files(&self) -> Result<Vec<FileRow>> {
        self.rows(&format!("{FILE_COLUMNS} WHERE holds_path"), [], file_row)
    }

    /// The files that may hold uncommitted work.
    pub fn pending_files(&self) -> Result<Vec<FileId>> {
        self.rows("SELECT id FROM files WHERE pending AND NOT temporary ORDER BY path, id", [], |row| row.get(0))
    }

    /// The file that `HEAD` has at this path, wherever it is now.
    pub fn file_from_head(&self, path: &RepoPath) -> Result<Option<FileId>> {
        self.row("SELECT id FROM files WHERE head_path = ?", [path], |row| row.get(0))
    }

    pub fn vacate(&self, path: &RepoPath, file: FileId) -> Result<()> {
        self.run("INSERT OR REPLACE INTO vacated VALUES (?, ?)", params![path, file])
    }

    /// The file that last moved away from this path.
    pub fn former_file(&self, path: &RepoPath) -> Result<Option<FileId>> {
        self.row("SELECT file FROM vacated JOIN files ON id = file WHERE vacated.path = ?", [path], |row| row.get(0))
    }

    pub fn last_landing(&self) -> Result<LandingId> {
        Ok(LandingId(self.row("SELECT coalesce(max(id), 0) FROM landings", [], |row| row.get(0))?.unwrap_or_default()))
    }

    /// The landings that were found on the disk, oldest first. They are `unknown`'s, and have no program.
    pub fn found_landings(&self, after: LandingId, since: Time) -> Result<Vec<(FileId, Revision)>> {
        let sql =
            "SELECT file, rev FROM landings WHERE id > ? AND time >= ? AND session = ? AND program IS NULL ORDER BY id";
        self.rows(sql, params![after, since, SessionId::UNKNOWN], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Whether each of the file's landings after one revision, up to another, was found on the disk.
    pub fn are_all_found(&self, file: FileId, after: Revision, last: Revision) -> Result<bool> {
        let sql =
            "SELECT 1 FROM landings WHERE file = ? AND rev > ? AND rev <= ? AND (session != ? OR program NOT NULL)";
        Ok(!self.has_row(sql, params![file, after, last, SessionId::UNKNOWN])?)
    }

    /// Whether `HEAD`'s version of the file has changed since that revision landed.
    pub fn is_aligned_since(&self, file: FileId, rev: Revision) -> Result<bool> {
        self.has_row("SELECT 1 FROM alignments WHERE file = ? AND rev >= ?", params![file, rev])
    }

    /// Where the files are now that `HEAD` has at or under this path, or that last moved away from it.
    pub fn strays_from(&self, path: &RepoPath) -> Result<Vec<RepoPath>> {
        // The paths below a folder sort between these two, since `0` is the byte after `/`.
        let first = [path.as_bytes(), b"/"].concat();
        let end = [path.as_bytes(), b"0"].concat();
        let sql = "SELECT path FROM files WHERE head_path = ?1 AND path != head_path
                   UNION ALL SELECT path FROM files WHERE head_path > ?2 AND head_path < ?3 AND path != head_path
                   UNION ALL SELECT files.path FROM vacated JOIN files ON id = file WHERE vacated.path = ?1";
        self.rows(sql, params![path, first, end], |row| row.get(0))
    }

    pub fn add_blob(&self, token: &str, content: &[u8]) -> Result<()> {
        self.run("INSERT OR IGNORE INTO blobs VALUES (?, ?)", params![token, content])
    }

    /// Gives the content that a token stands for, unless the file was too large to keep.
    pub fn blob(&self, token: &str) -> Result<Option<Vec<u8>>> {
        self.row("SELECT content FROM blobs WHERE token = ?", [token], |row| row.get(0))
    }

    pub fn baseline(&self, file: FileId) -> Result<Snapshot> {
        self.row("SELECT snapshot FROM baselines WHERE file = ?", [file], |row| unpack(row, 0))?
            .ok_or_else(|| damaged(file))
    }

    /// Records an alignment that the file took at `rev`, and the shape that `HEAD` has for it since.
    pub fn add_alignment(&self, file: FileId, rev: Revision, head: &Shape, alignment: &Alignment) -> Result<()> {
        let head_path = if head.exists { Some(&head.path) } else { None };
        self.run("UPDATE files SET head_path = ? WHERE id = ?", params![head_path, file])?;
        self.run(
            "INSERT INTO alignments (file, rev, alignment) VALUES (?, ?, ?)",
            params![file, rev, Packed(alignment)],
        )
    }

    /// Takes a weave in postcard's encoding, whose last landing is final.
    pub fn save_checkpoint(&self, file: FileId, weave: &[u8]) -> Result<()> {
        let sql =
            "INSERT OR REPLACE INTO checkpoints SELECT ?1, coalesce(max(id), 0), ?2 FROM alignments WHERE file = ?1";
        self.run(sql, params![file, weave])
    }

    pub fn drop_checkpoint(&self, file: FileId) -> Result<()> {
        self.run("DELETE FROM checkpoints WHERE file = ?", [file])
    }

    /// Rebuilds a weave from its checkpoint on, and says at which revision that was.
    pub fn weave(&self, file: FileId) -> Result<(Weave, Revision)> {
        let checkpoint = self.row("SELECT weave, alignment FROM checkpoints WHERE file = ?", [file], |row| {
            Ok((unpack(row, 0)?, row.get(1)?))
        });
        match checkpoint {
            Ok(Some((weave, aligned))) => self.replay_onto(weave, aligned, file, LAST),
            // A checkpoint only saves time, so one that can't be read is no damage.
            _ => Ok((self.replay(file)?, Revision::BASELINE)),
        }
    }

    /// Rebuilds a weave from its baseline on.
    pub fn replay(&self, file: FileId) -> Result<Weave> {
        self.replay_until(file, LAST)
    }

    pub fn replay_until(&self, file: FileId, last: Revision) -> Result<Weave> {
        Ok(self.replay_onto(Weave::new(&self.baseline(file)?), 0, file, last)?.0)
    }

    fn replay_onto(&self, mut weave: Weave, aligned: i64, file: FileId, last: Revision) -> Result<(Weave, Revision)> {
        let start = weave.rev();
        let sql = "SELECT rev, 0 AS id, diff, session, time FROM landings WHERE file = ?1 AND rev > ?2 AND rev <= ?4
                   UNION ALL SELECT rev, id, alignment, 0, 0 FROM alignments WHERE file = ?1 AND id > ?3 AND rev <= ?4
                   ORDER BY rev, id";
        let fitting = self.rows(sql, params![file, start, aligned, last], |row| replay_row(&mut weave, row))?;
        if fitting.contains(&false) {
            return Err(damaged(file));
        }
        for claim in self.claims(file)? {
            weave.hand_over(&claim);
        }
        for handover in self.handovers(file)? {
            weave.hand_edit_over(&handover);
        }
        weave.load_lines(Line::is_present, |stub| self.long_line(file, stub))?;
        Ok((weave, start))
    }
}

/// Applies a landing or an alignment if it fits the weave, and says whether it did.
fn replay_row(weave: &mut Weave, row: &rusqlite::Row) -> rusqlite::Result<bool> {
    let rev: Revision = row.get(0)?;
    let is_landing = row.get::<_, i64>(1)? == 0;
    if is_landing {
        let patch: Patch = unpack(row, 2)?;
        if rev != weave.rev().next() || !weave.fits(&patch) {
            return Ok(false);
        }
        weave.apply(&patch, row.get(3)?, row.get(4)?);
    } else {
        let alignment = unpack(row, 2)?;
        if rev != weave.rev() || !weave.fits_alignment(&alignment) {
            return Ok(false);
        }
        weave.align(&alignment);
    }
    Ok(true)
}
