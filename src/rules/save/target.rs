//! The file that saves go to: the questions that they ask of it, and the effects that they have on it.

use serde::{Deserialize, Serialize};

use super::edit::{Edit, SaveId};
use crate::rules::gate::Prefix;
use crate::rules::{Error, Result, SessionId};

/// Whether the kernel's cached pages and size still match the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cache {
    Kept,
    Stale,
}

/// What else has changed the file since a save last did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Since {
    Nothing,
    /// Its own session has moved on, so the save is over.
    Own,
    Another,
}

/// The kinds of change that go straight to the inode.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Way {
    /// The edit is part of a save that is whole only when it ends.
    Rewrite,
    /// Each write is whole by itself.
    Append,
    /// The edit changes a binary file in place. It lands only when something needs it to.
    Update,
}

/// Why a save is refused.
#[derive(Debug)]
pub enum Reason<O> {
    Gate(O),
    /// That session is half way through saving the file.
    Busy(SessionId),
    /// That session replaced or deleted the file under an open handle.
    Replaced(SessionId),
}

#[derive(Debug)]
pub struct Refusal<O> {
    pub reason: Reason<O>,
    /// The bytes that the writer had sent.
    pub content: Option<Vec<u8>>,
    /// It was judged on the bytes so far, and more might have come.
    pub is_partial: bool,
}

/// The file as it was before a save, and how much of that its writer knows.
pub struct Known {
    pub bytes: Vec<u8>,
    /// The offset at which the last line that the writer has seen ends.
    pub seen_end: usize,
}

/// The gate's answer, which is `P` or an objection. It is not an error of the call that asked.
pub type Verdict<T, P = ()> = Result<P, <T as Target>::Objection>;

pub trait Target {
    /// The gate's permission to land one content.
    type Pass;
    type Objection;

    fn size(&mut self) -> Result<u64>;
    /// Past this size a file has no lines, and is never kept in memory.
    fn size_limit(&self) -> u64;
    fn read(&mut self) -> Result<Vec<u8>>;
    /// Whether the file's last landing left it binary.
    fn is_binary(&mut self) -> Result<bool>;
    /// Whether the file has been moved aside, as by a program that saves under its old name.
    fn is_backup(&mut self) -> Result<bool>;
    fn since(&mut self, save: SaveId) -> Result<Since>;
    /// Returns what the file held after the save's last landing.
    fn left_by(&mut self, save: SaveId) -> Result<Option<Vec<u8>>>;
    fn known(&mut self, save: SaveId) -> Result<Known>;

    /// Fails if the writer may change no file at all.
    fn admit(&mut self) -> Result<()>;
    /// Whether the gate could refuse nothing that the save may do.
    fn is_clear(&mut self, save: SaveId) -> Result<bool>;
    fn judge_emptying(&mut self, save: SaveId) -> Result<Verdict<Self>>;
    /// Objects only to what no later write could put right.
    fn judge_start(&mut self, save: SaveId, start: &[u8]) -> Result<Verdict<Self, Prefix>>;
    fn judge_whole(&mut self, save: SaveId, bytes: &[u8]) -> Result<Verdict<Self, Self::Pass>>;
    /// Once one append has passed, the save is clear, because the lines at the end are its own.
    fn judge_append(&mut self, save: SaveId, data: &[u8], beside_another: bool) -> Result<Verdict<Self>>;
    /// Judges content past the size limit, which takes the place of every line. If that passes, the save is clear.
    fn judge_large(&mut self, save: SaveId) -> Result<Verdict<Self>>;
    /// Objects to an edit in place once it shows itself as part of a save that the gate refuses, and then takes that
    /// save's earlier edits back.
    fn judge_update(&mut self, save: SaveId, edit: Edit) -> Result<Verdict<Self>>;
    /// Gives the arbiter its chance before a refusal by the gate. It may fail with [`Error::adjourned`].
    fn appeal(&mut self, save: SaveId, objection: &Self::Objection) -> Result<()>;

    /// Lands what other saves have written, and marks a rewrite as under way. It is called before each edit.
    fn make_way(&mut self, save: SaveId, way: Way) -> Result<()>;
    /// The save has made the file, after a verdict on that. It may still be refused what it goes on to write.
    fn created(&mut self, save: SaveId, way: Way) -> Result<()>;
    fn write(&mut self, save: SaveId, edit: Edit, way: Way) -> Result<()>;
    /// Edits an inode that has left the checkout, with no gate and no record.
    fn write_plainly(&mut self, edit: Edit) -> Result<()>;
    /// Puts these bytes in the file and lands them, or leaves the file as it was.
    fn replace(&mut self, save: SaveId, pass: Self::Pass, bytes: &[u8]) -> Result<()>;
    /// Lands what the save has written, in place of its last landing where it can, and says whether it did. It
    /// declines while a rewrite under way has left a text file padded with zeros.
    fn land(&mut self, save: SaveId) -> Result<bool>;
    /// Takes all that the save did out of the file. What others have landed stays.
    fn roll_back(&mut self, save: SaveId) -> Result<()>;
    /// Rolls the save back for good. Where a later save is under way on top of it, that one ends first.
    fn abandon(&mut self, save: SaveId) -> Result<()>;
    /// What the save has done is whole.
    fn end(&mut self, save: SaveId) -> Result<()>;
    /// The save goes on after the unmount, and must not pass for a revision meanwhile.
    fn hand_off(&mut self, save: SaveId) -> Result<()>;
    /// Journals and reports a refusal, and returns the error for the call.
    fn refuse(&mut self, refusal: Refusal<Self::Objection>) -> Error;
}
