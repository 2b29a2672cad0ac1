//! Lines that ship on a second session's branch too.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::columns::{Packed, unpack};
use super::{FileId, Journal};
use crate::rules::weave::{LineId, Mark, Weave};
use crate::rules::{Result, Revision, SessionId};

/// `format-2.sql` explains the fields.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Loan {
    pub line: LineId,
    pub rev: Revision,
    pub session: SessionId,
    pub commit: Option<String>,
    pub common: Option<String>,
    pub is_given: bool,
}

impl Loan {
    /// Those of one file's loans, which are in order of their lines, that are of this mark.
    pub fn of<'a>(loans: &'a [Self], line: Option<LineId>, mark: &Mark) -> impl Iterator<Item = &'a Self> + use<'a> {
        let (rest, rev) = (&loans[loans.partition_point(|loan| Some(loan.line) < line)..], mark.rev);
        rest.iter().take_while(move |loan| Some(loan.line) == line).filter(move |loan| loan.rev == rev)
    }

    /// The line whose loans decide for a mark. Where a dropped session made a file that another has deleted, the making
    /// goes with the lines that it brought.
    pub fn deciding_line(loans: &[Self], weave: &Weave, line: Option<LineId>, mark: &Mark) -> Option<LineId> {
        if line.is_some() || weave.shape().exists || weave.head_shape().exists {
            return line;
        }
        loans.iter().find(|loan| loan.is_given && loan.rev == mark.rev).map(|loan| loan.line)
    }
}

impl Journal {
    pub fn save_loan(&self, file: FileId, Loan { line, rev, session, commit, common, is_given }: &Loan) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO loans VALUES (?, ?, ?, ?, ?, ?, ?)";
        self.run(sql, params![file, Packed(line), rev, session, commit, common, is_given])
    }

    pub fn end_loan(&self, file: FileId, Loan { line, rev, session, .. }: &Loan) -> Result<()> {
        let sql = "DELETE FROM loans WHERE file = ? AND line = ? AND rev = ? AND session = ?";
        self.run(sql, params![file, Packed(line), rev, session])
    }

    pub fn end_loans(&self, borrower: SessionId) -> Result<()> {
        self.run("DELETE FROM loans WHERE session = ?", [borrower])
    }

    /// In order of their lines.
    pub fn loans(&self, file: FileId) -> Result<Vec<Loan>> {
        let sql = "SELECT line, rev, session, commit_id, common_commit, is_given FROM loans WHERE file = ?";
        let mut loans = self.rows(sql, [file], |row| {
            let (line, rev, session) = (unpack(row, 0)?, row.get(1)?, row.get(2)?);
            Ok(Loan { line, rev, session, commit: row.get(3)?, common: row.get(4)?, is_given: row.get(5)? })
        })?;
        loans.sort_by_key(|loan| loan.line);
        Ok(loans)
    }
}
