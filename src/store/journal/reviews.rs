//! What a review leaves behind: threads of comments, which files have been read, and how each branch's check went.

use rusqlite::params;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use super::columns::{Packed, numbers, unpack, words};
use super::{FileId, Journal};
use crate::rules::weave::LineId;
use crate::rules::{RepoPath, Result, Revision, SessionId, Time};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadId(pub i64);

numbers!(ThreadId);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ThreadState {
    /// It waits to be sent with a review, and only its opener can see it.
    Draft,
    Open,
    Resolved,
}

words!(ThreadState);

/// A comment on a line or a file, with its replies. `format-3.sql` explains the fields.
#[derive(Debug, Clone)]
pub struct Thread {
    pub id: ThreadId,
    pub file: FileId,
    pub line: Option<LineId>,
    pub is_removal: bool,
    pub task: SessionId,
    pub recipient: SessionId,
    pub opener: SessionId,
    pub state: ThreadState,
}

pub struct Comment {
    pub session: SessionId,
    pub time: Time,
    pub text: String,
}

/// A branch's change to one file, as someone has read it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileRead {
    pub branch: String,
    pub path: RepoPath,
    /// This stands for the file's content before and after the change.
    pub version: String,
    /// The file's history and how far that went, where it had uncommitted work.
    pub history: Option<(FileId, Revision)>,
}

/// The last run of the checkout's check on a branch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CheckRun {
    pub branch: String,
    pub tree: String,
    pub command: String,
    pub has_passed: bool,
    pub time: Time,
}

const THREADS: &str = "SELECT id, file, line, is_removal, task, recipient, opener, state FROM threads";

fn thread(row: &rusqlite::Row) -> rusqlite::Result<Thread> {
    Ok(Thread {
        id: row.get(0)?,
        file: row.get(1)?,
        line: unpack(row, 2)?,
        is_removal: row.get(3)?,
        task: row.get(4)?,
        recipient: row.get(5)?,
        opener: row.get(6)?,
        state: row.get(7)?,
    })
}

impl Journal {
    /// The thread's own `id` is ignored.
    pub fn add_thread(&self, thread: &Thread) -> Result<ThreadId> {
        let Thread { file, line, is_removal, task, recipient, opener, state, .. } = thread;
        let values = params![file, Packed(line), is_removal, task, recipient, opener, state];
        self.insert("INSERT INTO threads VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", values).map(ThreadId)
    }

    pub fn thread(&self, id: ThreadId) -> Result<Option<Thread>> {
        self.row(&format!("{THREADS} WHERE id = ?"), [id], thread)
    }

    /// Lists a file's threads, oldest first.
    pub fn threads_on(&self, file: FileId) -> Result<Vec<Thread>> {
        self.rows(&format!("{THREADS} WHERE file = ? ORDER BY id"), [file], thread)
    }

    /// Lists the drafts and the open threads, oldest first.
    pub fn unresolved_threads(&self) -> Result<Vec<Thread>> {
        self.rows(&format!("{THREADS} WHERE state != 'resolved' ORDER BY id"), [], thread)
    }

    pub fn set_thread_state(&self, id: ThreadId, state: ThreadState) -> Result<()> {
        self.run("UPDATE threads SET state = ? WHERE id = ?", params![state, id])
    }

    pub fn remove_thread(&self, id: ThreadId) -> Result<()> {
        self.run("DELETE FROM comments WHERE thread = ?", [id])?;
        self.run("DELETE FROM threads WHERE id = ?", [id])
    }

    pub fn add_comment(&self, thread: ThreadId, session: SessionId, text: &str) -> Result<()> {
        self.run("INSERT INTO comments VALUES (NULL, ?, ?, ?, ?)", params![thread, session, Time::now(), text])
    }

    /// Lists a thread's comments, oldest first.
    pub fn comments(&self, thread: ThreadId) -> Result<Vec<Comment>> {
        self.rows("SELECT session, time, text FROM comments WHERE thread = ? ORDER BY id", [thread], |row| {
            Ok(Comment { session: row.get(0)?, time: row.get(1)?, text: row.get(2)? })
        })
    }

    pub fn save_file_read(&self, reader: SessionId, read: &FileRead) -> Result<()> {
        let values = params![reader, read.branch, read.path, read.version, Packed(read.history)];
        self.run("INSERT OR REPLACE INTO files_read VALUES (?, ?, ?, ?, ?)", values)
    }

    pub fn files_read(&self, reader: SessionId) -> Result<Vec<FileRead>> {
        self.rows("SELECT branch, path, version, history FROM files_read WHERE reader = ?", [reader], |row| {
            Ok(FileRead { branch: row.get(0)?, path: row.get(1)?, version: row.get(2)?, history: unpack(row, 3)? })
        })
    }

    pub fn save_check_run(&self, run: &CheckRun) -> Result<()> {
        let values = params![run.branch, run.tree, run.command, run.has_passed, run.time];
        self.run("INSERT OR REPLACE INTO check_runs VALUES (?, ?, ?, ?, ?)", values)
    }

    pub fn check_runs(&self) -> Result<Vec<CheckRun>> {
        self.rows("SELECT branch, tree, command, has_passed, time FROM check_runs", [], |row| {
            Ok(CheckRun {
                branch: row.get(0)?,
                tree: row.get(1)?,
                command: row.get(2)?,
                has_passed: row.get(3)?,
                time: row.get(4)?,
            })
        })
    }
}
