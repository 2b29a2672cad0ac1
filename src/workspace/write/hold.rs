//! Decides whether a draft waits for more bytes, or is judged as the whole file at this write.
//!
//! Waiting spares a needless refusal, but a refusal at close goes unheard by most programs.

use std::os::unix::fs::MetadataExt;

use super::edit::Call;
use super::{MAX_WRITE, Writer};
use crate::base::Result;
use crate::caller::{Caller, Role};
use crate::gate::Prefix;
use crate::workspace::refuse::Reason;
use crate::workspace::{Content, Workspace};

/// Beyond this, held bytes are judged only each time they have grown by a quarter, and at the end.
const JUDGE_EVERY_WRITE_UNTIL: usize = 256 * 1024;

const BLOCK: usize = 4096;

/// Python's text buffer is flushed at about 8 KiB.
const TEXT_BUFFER: std::ops::RangeInclusive<usize> = 7680..=8704;

/// Few programs keep a larger buffer than this.
const LARGE_BUFFER: usize = 64 * 1024;

/// Whether a write of this size looks like a full buffer.
fn is_full_buffer(size: usize, is_first: bool, caller: &Caller, file: &std::fs::File) -> bool {
    if size + BLOCK >= MAX_WRITE {
        // The kernel has split a larger write.
        return true;
    }
    if caller.role == Role::Harness {
        return false;
    }
    let may_be_whole_file = is_first && size > LARGE_BUFFER;
    let splits = || file.metadata().is_ok_and(|found| caller.process.splits_large_writes(found.ino()));
    TEXT_BUFFER.contains(&size) || (size.is_multiple_of(BLOCK) && (!may_be_whole_file || splits()))
}

impl Workspace {
    /// Whether the draft waits after a write of `size` bytes. What it has so far is judged at once.
    pub(super) fn holds(&mut self, writer: &mut Writer, call: &Call, size: usize) -> Result<bool> {
        let Some(draft) = &mut writer.draft else { return Ok(false) };
        let (caller, length) = (&call.caller, draft.bytes.len());
        let is_full = is_full_buffer(size, size == length, caller, &writer.handle.file);
        let checks_close = caller.process.checks_close();
        if !is_full && !checks_close {
            return Ok(false);
        }
        draft.awaits = Some(caller.process.id);
        if length > JUDGE_EVERY_WRITE_UNTIL && length < draft.judged + draft.judged / 4 {
            return Ok(true);
        }
        draft.judged = length;
        let prefix = self.judge_prefix(writer, call, is_full)?;
        Ok((is_full && prefix == Prefix::MoreToCome) || (checks_close && !self.would_pass(writer)?))
    }

    fn judge_prefix(&mut self, writer: &mut Writer, call: &Call, is_partial: bool) -> Result<Prefix> {
        let (Some(draft), Some(&id)) = (&mut writer.draft, writer.files.first()) else { return Ok(Prefix::MayBeAll) };
        if self.is_one_line(id)? {
            let old = self.bytes_on_disk(id)?;
            let is_start = old.len() > draft.bytes.len() && old.starts_with(&draft.bytes);
            return Ok(if is_start { Prefix::MoreToCome } else { Prefix::MayBeAll });
        }
        let standing = self.standing(id, &writer.actor, false)?;
        let Some(gate) = &standing.gate else { return Ok(Prefix::MayBeAll) };
        let verdict = self
            .file(id)?
            .before_amendment(Some(writer.id), |weave, _| gate.judge_prefix(weave, &draft.bytes, &standing.author));
        let objection = match verdict {
            Ok(prefix) => return Ok(prefix),
            Err(objection) => objection,
        };
        self.appeal(id, &writer.actor, &objection, false)?;
        let bytes = std::mem::take(&mut draft.bytes);
        Err(self.refuse_writer(writer, id, &Reason::Gate(objection), Some(call), Some(&bytes), is_partial))
    }

    fn would_pass(&mut self, writer: &Writer) -> Result<bool> {
        let Some(draft) = &writer.draft else { return Ok(true) };
        Ok(self.propose(writer, |path, mode| Content::new(path, mode, draft.bytes.clone()))?.is_ok())
    }
}
