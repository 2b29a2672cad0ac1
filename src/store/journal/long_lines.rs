//! The text of long lines. Each is stored once for its file, compressed, and patches have a stub in its place.

use rusqlite::params;

use super::{FileId, Journal};
use crate::rules::weave::{Censor, Patch, is_stub};
use crate::rules::{Error, Result};

/// This is zstd's fastest level that still packs base64, which is what most long lines are.
const LEVEL: i32 = 1;

fn unpacked(content: &[u8]) -> Result<Vec<u8>> {
    let mut text = zstd::decode_all(content).map_err(|error| Error::damaged(format_args!("a long line: {error}")))?;
    text.shrink_to_fit();
    Ok(text)
}

impl Journal {
    /// Stores the patch's long lines, and gives the patch as it is to be stored, unless it has none.
    pub(super) fn shorten(&self, file: FileId, patch: &Patch) -> Result<Option<Patch>> {
        patch.with_stubs(|stub, text| {
            if self.has_row("SELECT 1 FROM long_lines WHERE file = ? AND stub = ?", params![file, stub])? {
                return Ok(());
            }
            self.run("INSERT INTO long_lines VALUES (?, ?, ?)", params![file, stub, zstd::bulk::compress(text, LEVEL)?])
        })
    }

    /// Puts the long lines back into a patch as it was stored.
    pub fn fill_in(&self, file: FileId, patch: &mut Patch) -> Result<()> {
        for text in patch.texts_mut() {
            if is_stub(text) {
                *text = self.long_line(file, text)?;
            }
        }
        Ok(())
    }

    pub fn long_line(&self, file: FileId, stub: &[u8]) -> Result<Vec<u8>> {
        let sql = "SELECT content FROM long_lines WHERE file = ? AND stub = ?";
        let found = self.row(sql, params![file, stub], |row| Ok(unpacked(row.get_ref(0)?.as_blob()?)))?;
        found.unwrap_or_else(|| Err(Error::damaged(format_args!("a long line of file {} is missing", file.0))))
    }

    /// The rows of the long lines that `is_wanted` picks, among those of the listed files or else of all.
    pub(super) fn long_lines_where(
        &self,
        files: Option<&[FileId]>,
        mut is_wanted: impl FnMut(Vec<u8>) -> bool,
    ) -> Result<Vec<i64>> {
        let rows: Vec<(i64, FileId)> =
            self.rows("SELECT rowid, file FROM long_lines", [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut found = Vec::new();
        for (id, file) in rows {
            if files.is_none_or(|files| files.contains(&file)) {
                let sql = "SELECT content FROM long_lines WHERE rowid = ?";
                let text = self.row(sql, [id], |row| Ok(unpacked(row.get_ref(0)?.as_blob()?)))?.transpose()?;
                if text.is_some_and(&mut is_wanted) {
                    found.push(id);
                }
            }
        }
        Ok(found)
    }

    /// Call this after the file's patches have been censored. It also reaches the lines of landings that were amended.
    pub(super) fn censor_long_lines(&self, file: FileId, censor: &mut Censor) -> Result<()> {
        for id in self.long_lines_where(Some(&[file]), |mut text| censor.line(&mut text))? {
            self.run("DELETE FROM long_lines WHERE rowid = ?", [id])?;
        }
        Ok(())
    }
}
