//! Landings, and how far the shadow repository has caught up with them.

use bstr::ByteSlice;
use git2::Oid;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use super::columns::{Packed, numbers, unpack, unpack_or_default, words};
use super::{FileId, Journal, Session};
use crate::rules::weave::{Mode, Patch, is_stub};
use crate::rules::{Insight, RepoPath, Result, Revision, SessionId, Time};
use crate::system::caller::Origin;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LandingId(pub i64);

numbers!(LandingId);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Op {
    Create,
    Edit,
    Delete,
    Rename,
    Mode,
    Symlink,
    /// `ortak forget` makes this landing, which changes nothing in the file.
    Forget,
}

words!(Op);

impl Op {
    pub fn of(patch: &Patch) -> Self {
        let Patch { before, after, .. } = patch;
        if patch.is_empty() {
            Self::Forget
        } else if !after.exists {
            Self::Delete
        } else if before.exists && before.path != after.path {
            Self::Rename
        } else if after.mode == Mode::Symlink {
            Self::Symlink
        } else if !before.exists {
            Self::Create
        } else if patch.hunks.is_empty() && before.mode != after.mode {
            Self::Mode
        } else {
            Self::Edit
        }
    }
}

#[derive(Debug, Clone)]
pub struct Landing {
    pub file: FileId,
    pub rev: Revision,
    pub session: SessionId,
    pub time: Time,
    pub program: Option<String>,
    pub command: Option<String>,
    pub note: Option<String>,
    pub forced: bool,
    pub commit: Option<String>,
    pub patch: Patch,
}

/// A landing that has no commit in the shadow repository yet.
#[derive(Debug, Clone, Copy)]
pub struct Unshadowed {
    pub id: LandingId,
    pub file: FileId,
    pub rev: Revision,
    pub time: Time,
}

/// A landing that may have set a watcher off.
pub struct Cause {
    pub path: RepoPath,
    pub rev: Revision,
    pub session: SessionId,
    pub time: Time,
    pub op: Op,
    pub origin: Origin,
}

/// Every part that is given must hold.
#[derive(Debug, Clone, Default)]
pub struct LandingFilter {
    pub files: Option<Vec<FileId>>,
    pub session: Option<SessionId>,
    pub since: Option<Time>,
    /// This must be in the note, the command, the path or the changed lines. Case matters only in the lines.
    pub text: Option<String>,
    /// Only the last so many are wanted.
    pub limit: Option<u32>,
    pub insight: Insight,
}

fn select(insight: &Insight) -> String {
    let command = insight.command_column();
    let reason = insight.reason_column();
    format!(
        "SELECT file, landings.rev, session, time, program, {command}, {reason}, forced, commit_id, diff FROM landings"
    )
}

fn landing(row: &rusqlite::Row) -> rusqlite::Result<Landing> {
    Ok(Landing {
        file: row.get(0)?,
        rev: row.get(1)?,
        session: row.get(2)?,
        time: row.get(3)?,
        program: row.get(4)?,
        command: row.get(5)?,
        note: row.get(6)?,
        forced: row.get(7)?,
        commit: row.get(8)?,
        patch: unpack(row, 9)?,
    })
}

impl Journal {
    /// The landing's own `commit` is ignored.
    pub fn add_landing(&self, landing: &Landing, origin: Option<&Origin>, lead: Option<&Session>) -> Result<LandingId> {
        let Landing { file, rev, session, time, program, command, note, forced, patch, .. } = landing;
        let shortened = self.shorten(*file, patch)?;
        let sql = "INSERT INTO landings
                   (file, rev, session, time, op, path, program, command, note, forced, diff, origin, intent, intent_is_prompt)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let values = params![
            file,
            rev,
            session,
            time,
            Op::of(patch),
            patch.after.path,
            program,
            command,
            note,
            forced,
            Packed(shortened.as_ref().unwrap_or(patch)),
            origin.map(Packed),
            lead.and_then(|lead| lead.intent.as_ref()),
            lead.map(|lead| lead.intent_is_prompt)
        ];
        Ok(LandingId(self.insert(sql, values)?))
    }

    /// Removes a landing that is being amended, and that nobody else has seen.
    pub fn remove_landing(&self, file: FileId, rev: Revision) -> Result<()> {
        let sql = "DELETE FROM landings WHERE file = ? AND rev = ? RETURNING id";
        let removed: Vec<LandingId> = self.rows(sql, params![file, rev], |row| row.get(0))?;
        for id in removed {
            self.run("DELETE FROM messages WHERE landing = ? AND read IS NULL", [id])?;
        }
        Ok(())
    }

    /// Gives a landing as anyone may see it, which is without its prompt and command line.
    pub fn landing(&self, file: FileId, rev: Revision) -> Result<Option<Landing>> {
        self.landing_for(file, rev, &Insight::NONE)
    }

    pub fn landing_for(&self, file: FileId, rev: Revision, insight: &Insight) -> Result<Option<Landing>> {
        let sql = format!("{} WHERE file = ? AND rev = ?", select(insight));
        let Some(mut found) = self.row(&sql, params![file, rev], landing)? else { return Ok(None) };
        self.fill_in(file, &mut found.patch)?;
        Ok(Some(found))
    }

    /// Lists the newest landings, in any file, that have come since this file's landing `rev`.
    pub fn landings_since(&self, file: FileId, rev: Revision, limit: u32) -> Result<Vec<Cause>> {
        let sql = "SELECT path, rev, session, time, op, origin FROM landings
                   WHERE id > coalesce((SELECT id FROM landings WHERE file = ? AND rev = ?), 0)
                   ORDER BY id DESC LIMIT ?";
        self.rows(sql, params![file, rev, limit], |row| {
            Ok(Cause {
                path: row.get(0)?,
                rev: row.get(1)?,
                session: row.get(2)?,
                time: row.get(3)?,
                op: row.get(4)?,
                origin: unpack_or_default(row, 5)?,
            })
        })
    }

    pub fn last_lander(&self, file: FileId) -> Result<Option<SessionId>> {
        self.row("SELECT session FROM landings WHERE file = ? ORDER BY rev DESC LIMIT 1", [file], |row| row.get(0))
    }

    /// Lists the landings, oldest first. Their long lines are stubs, until [`Self::fill_in`] is asked for them.
    pub fn landings(&self, filter: &LandingFilter) -> Result<Vec<Landing>> {
        let files = filter
            .files
            .as_ref()
            .map(|files| files.iter().map(|file| file.0.to_string()).collect::<Vec<_>>().join(","));
        let of_files =
            if files.is_some() { "file IN (SELECT value FROM json_each('[' || ?1 || ']'))" } else { "?1 IS NULL" };
        let select = select(&filter.insight);
        let command = filter.insight.command_column();
        let reason = filter.insight.reason_column();
        // The inner query sorts ids alone, which costs far less than sorting whole rows.
        let sql = format!(
            "{select} WHERE id IN (SELECT landings.id FROM landings CROSS JOIN files ON files.id = file
             WHERE NOT temporary AND {of_files} AND (?2 IS NULL OR session = ?2) AND (?4 IS NULL OR time >= ?4)
             AND (?5 IS NULL OR instr(diff, CAST(?5 AS BLOB)) OR instr(lower(concat_ws(char(10), {reason}, {command}, landings.path)), lower(?5))
                  OR (?6 != '[]' AND EXISTS (SELECT 1 FROM long_lines WHERE rowid IN (SELECT value FROM json_each(?6))
                                             AND long_lines.file = landings.file AND instr(diff, stub))))
             ORDER BY landings.id DESC LIMIT ?3) ORDER BY id"
        );
        let limit = filter.limit.map_or(-1, i64::from);
        let long_lines = match &filter.text {
            Some(text) => self.long_lines_where(filter.files.as_deref(), |line| line.contains_str(text))?,
            None => Vec::new(),
        };
        self.rows(
            &sql,
            params![files, filter.session, limit, filter.since, filter.text, format!("{long_lines:?}")],
            landing,
        )
    }

    /// Lists, oldest first, what each of the file's landings was made for, and whether that was a prompt.
    pub fn intents(&self, file: FileId) -> Result<Vec<(Revision, String, bool)>> {
        let sql = "SELECT rev, intent, intent_is_prompt FROM landings WHERE file = ? AND intent NOT NULL ORDER BY rev";
        self.rows(sql, [file], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))
    }

    /// The shadow repository's last commit, and the landing up to which it has them all.
    pub fn shadow_progress(&self) -> Result<(Option<Oid>, LandingId)> {
        let row = self.row("SELECT tip, complete_to FROM shadow", [], |row| {
            Ok((row.get::<_, Option<String>>(0)?, row.get(1)?))
        })?;
        let (tip, complete_to) = row.unwrap_or_default();
        Ok((tip.map(|id| id.parse()).transpose()?, complete_to))
    }

    /// The first landings after `after` that the shadow repository lacks.
    pub fn unshadowed(&self, after: LandingId, limit: u32) -> Result<Vec<Unshadowed>> {
        let sql = "SELECT id, file, rev, time FROM landings WHERE id > ? AND commit_id IS NULL ORDER BY id LIMIT ?";
        self.rows(sql, params![after, limit], |row| {
            Ok(Unshadowed { id: row.get(0)?, file: row.get(1)?, rev: row.get(2)?, time: row.get(3)? })
        })
    }

    /// Gives a listed landing if it is still there. The id of one that was erased or amended is used again, so it takes
    /// more to tell which is meant. The long lines that it removes are stubs.
    pub fn landing_as_listed(&self, listed: &Unshadowed) -> Result<Option<Landing>> {
        let sql = format!("{} WHERE id = ? AND file = ? AND time = ?", select(&Insight::NONE));
        let Some(mut found) = self.row(&sql, params![listed.id, listed.file, listed.time], landing)? else {
            return Ok(None);
        };
        for added in found.patch.hunks.iter_mut().flat_map(|hunk| &mut hunk.added) {
            if is_stub(&added.text) {
                added.text = self.long_line(listed.file, &added.text)?;
            }
        }
        Ok(Some(found))
    }

    pub fn linked_commits(&self) -> Result<Vec<String>> {
        self.rows("SELECT commit_id FROM landings WHERE commit_id NOT NULL", [], |row| row.get(0))
    }

    /// Prepares for a shadow repository that is to be written again from the start. Call it within a transaction.
    pub fn unlink_commits(&self) -> Result<()> {
        self.run("UPDATE landings SET commit_id = NULL WHERE commit_id IS NOT NULL", [])?;
        self.run("UPDATE shadow SET tip = NULL, complete_to = 0", [])
    }

    pub fn link_commits(&self, commits: &[(LandingId, FileId, Oid)]) -> Result<()> {
        for (id, file, commit) in commits {
            let sql = "UPDATE landings SET commit_id = ? WHERE id = ? AND file = ?";
            self.run(sql, params![commit.to_string(), id, file])?;
        }
        // An amended landing's id can be used again, so the mark stays at one that is final.
        let sql = "UPDATE shadow SET tip = coalesce(?, tip), complete_to = coalesce((SELECT max(id) FROM landings WHERE id < coalesce(
                       (SELECT min(id) FROM landings WHERE id > complete_to AND commit_id IS NULL), 9223372036854775807)), 0)";
        self.run(sql, [commits.last().map(|(.., commit)| commit.to_string())])
    }
}
