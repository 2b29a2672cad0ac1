//! Edits that the gate could refuse. The real file is left alone until each one has passed.

use super::edit::{Call, Edit, Source};
use super::{Cache, Clear, Writer};
use crate::base::{RepoPath, Result};
use crate::caller::ProcessId;
use crate::config::StaleMode;
use crate::gate::Objection;
use crate::journal::FileId;
use crate::weave::Mode;
use crate::workspace::hearing::is_adjournment;
use crate::workspace::land::Proposal;
use crate::workspace::refuse::Reason;
use crate::workspace::{Content, Workspace};

/// A whole new file that a handle is writing.
#[derive(Default)]
pub(super) struct Draft {
    pub bytes: Vec<u8>,
    /// Without a truncation, what lies beyond the bytes stays in the file.
    truncates: bool,
    pub applied: bool,
    /// Its length when its start was last judged.
    pub judged: usize,
    /// The process from which more bytes are expected.
    pub awaits: Option<ProcessId>,
}

impl Draft {
    pub fn emptied() -> Self {
        Self { truncates: true, ..Self::default() }
    }

    /// The file as its handle must see it, while the disk has something else.
    pub fn held(&self) -> Option<&[u8]> {
        (self.truncates && !self.applied).then_some(&self.bytes)
    }

    /// The calls that it stands for.
    pub fn edits(&self) -> impl Iterator<Item = Edit<'_>> {
        let cut = self.truncates.then_some(Edit::Truncate(self.bytes.len() as u64));
        std::iter::once(Edit::Write { offset: 0, data: &self.bytes }).chain(cut)
    }

    fn is_continued_by(&self, edit: Edit) -> bool {
        let end = self.bytes.len() as u64;
        self.truncates
            || matches!(edit, Edit::Write { offset, .. } if offset == end)
            || matches!(edit, Edit::Truncate(size) if size <= end)
    }
}

impl Workspace {
    /// An edit that is adjourned for a ruling comes again, and must find the handle as it was. Bytes that it
    /// overwrote or cut off needn't come back, since the repeat does the same to them.
    pub(super) fn edit_contested(&mut self, writer: &mut Writer, call: &Call, edit: Edit) -> Result<Cache> {
        let progress = (writer.changed, writer.wrote, writer.flushed);
        let before = writer.draft.as_ref().map(|draft| (draft.bytes.len(), Draft { bytes: Vec::new(), ..*draft }));
        let result = self.try_contested(writer, call, edit);
        if result.as_ref().is_err_and(is_adjournment) {
            (writer.changed, writer.wrote, writer.flushed) = progress;
            writer.draft = writer.draft.take().zip(before).map(|(Draft { mut bytes, .. }, (length, before))| {
                bytes.truncate(length);
                Draft { bytes, ..before }
            });
        }
        result
    }

    fn try_contested(&mut self, writer: &mut Writer, call: &Call, edit: Edit) -> Result<Cache> {
        let is_truncating_open = matches!(edit, Edit::Truncate(0))
            && !writer.changed
            && call.source != Source::Path
            && !writer.actor.is(|caller| caller.process.program == "truncate");
        if is_truncating_open {
            self.judge_truncating_open(writer, call)?;
        }
        if is_truncating_open || (writer.write_only && !writer.changed && matches!(edit, Edit::Write { offset: 0, .. }))
        {
            writer.draft = Some(Draft::default());
            writer.listener_at_close = call.listener_for_later();
        }
        let mut cache = Cache::Kept;
        if writer.draft.as_ref().is_some_and(|draft| !draft.is_continued_by(edit)) {
            cache = self.finish_draft(writer, Some(call))?;
            writer.draft = None;
        }
        (writer.changed, writer.flushed) = (true, false);
        let on_disk = writer.handle.file.metadata()?.len();
        let size = writer.draft.as_ref().map_or(on_disk, |draft| draft.bytes.len() as u64);
        if on_disk.max(edit.size_after(size)) > self.config.max_file_bytes() {
            return self.edit_large(writer, call, edit);
        }
        let Some(draft) = &mut writer.draft else {
            self.edit_in_place(writer, call, edit)?;
            return Ok(cache);
        };
        edit.apply_to(&mut draft.bytes);
        draft.truncates |= matches!(edit, Edit::Truncate(_));
        (draft.applied, draft.awaits) = (false, None);
        writer.wrote |= !is_truncating_open;
        if is_truncating_open || edit.data().map_or(Ok(false), |data| self.holds(writer, call, data.len()))? {
            return Ok(cache);
        }
        self.finish_draft(writer, Some(call))
    }

    /// A shell's `>` can't be trusted to hear an error later, and a session that hasn't read the file
    /// can't be about to write its changes back.
    fn judge_truncating_open(&mut self, writer: &mut Writer, call: &Call) -> Result<()> {
        for id in writer.files.clone() {
            let standing = self.standing(id, &writer.actor, false)?;
            let unseen = standing.unseen(&self.loaded(id).weave);
            let is_strict = standing.gate.is_some_and(|gate| gate.strict);
            if !unseen.is_empty() && (is_strict || !standing.has_read || writer.actor.is(|caller| caller.is_shell)) {
                return Err(self.refuse_writer(
                    writer,
                    id,
                    &Reason::Gate(Objection::Stale(unseen)),
                    Some(call),
                    None,
                    false,
                ));
            }
        }
        Ok(())
    }

    /// Judges the draft as if nothing more would come, and applies it if it passes.
    pub(super) fn finish_draft(&mut self, writer: &mut Writer, call: Option<&Call>) -> Result<Cache> {
        let Some(draft) = writer.draft.as_ref().filter(|draft| !draft.applied) else { return Ok(Cache::Kept) };
        let (mut bytes, truncates) = (draft.bytes.clone(), draft.truncates);
        for &id in &writer.files {
            // Also a change made beneath the mount since the open, which the watcher may not have brought yet.
            let path = self.file(id)?.path().clone();
            self.prepare(&path)?;
        }
        self.notice_changes_beneath(writer)?;
        let Some(&id) = writer.files.first() else { return self.finish_nameless(writer, call, &bytes) };
        let proposals = self.judge_bytes(writer, call, &bytes)?;
        let old = self.bytes_on_disk(id)?;
        let keeps_tail = !truncates && old.len() > bytes.len();
        if keeps_tail {
            bytes.extend_from_slice(&old[bytes.len()..]);
        }
        self.rewrite(id, writer, &old, &bytes, |workspace| match keeps_tail {
            true => workspace.absorb_writes(writer),
            false => proposals.into_iter().try_for_each(|proposal| workspace.land(&writer.actor, proposal)),
        })?;
        writer.draft.iter_mut().for_each(|draft| (draft.applied, draft.awaits) = (true, None));
        writer.wrote = false;
        Ok(Cache::Stale)
    }

    /// An append or a write into the middle, judged by the file that it would leave.
    fn edit_in_place(&mut self, writer: &mut Writer, call: &Call, edit: Edit) -> Result<()> {
        let Some(&id) = writer.files.first() else { return Ok(()) };
        let is_append = matches!(edit, Edit::Append(_));
        // Two programs that append to one file may each stop in the middle of a line.
        let joins_appender = is_append && self.writers_of(id).any(|other| other.handle.appends && other.changed);
        if !joins_appender || self.config.gate.stale == StaleMode::File {
            let mut bytes = self.bytes_on_disk(id)?;
            edit.apply_to(&mut bytes);
            self.judge_bytes(writer, Some(call), &bytes)?;
        }
        self.write_through(writer, edit, false)?;
        writer.clear = if is_append { Clear::Appends } else { Clear::None };
        if is_append { Ok(()) } else { self.land_writer(writer) }
    }

    /// A file past the size limit counts as one line, so all that was there goes with the first such edit.
    fn edit_large(&mut self, writer: &mut Writer, call: &Call, edit: Edit) -> Result<Cache> {
        if matches!(edit, Edit::Append(_)) && writer.draft.is_none() && self.config.gate.stale != StaleMode::File {
            writer.clear = Clear::Appends;
            return self.write_through(writer, edit, false);
        }
        if let Err((id, objection)) = self.propose(writer, |path, mode| Content::large(path, mode, "new", (0, 0)))? {
            self.appeal(id, &writer.actor, &objection, false)?;
            return Err(self.refuse_writer(writer, id, &Reason::Gate(objection), Some(call), None, false));
        }
        writer.clear = Clear::All;
        if let Some(draft) = writer.draft.take() {
            draft.edits().try_for_each(|edit| self.write_through(writer, edit, false).map(drop))?;
        }
        self.write_through(writer, edit, false).map(|_| Cache::Stale)
    }

    fn judge_bytes(&mut self, writer: &mut Writer, call: Option<&Call>, bytes: &[u8]) -> Result<Vec<Proposal>> {
        self.propose(writer, |path, mode| Content::new(path, mode, bytes.to_vec()))?.or_else(|(id, objection)| {
            self.appeal(id, &writer.actor, &objection, false)?;
            let is_much_shorter = writer.handle.file.metadata().is_ok_and(|old| old.len() > 2 * bytes.len() as u64);
            let is_partial = writer.draft.is_some() && (is_much_shorter || bytes.len() >= 4096);
            Err(self.refuse_writer(writer, id, &Reason::Gate(objection), call, Some(bytes), is_partial))
        })
    }

    /// Asks the gate about new content under each of the file's names.
    pub(super) fn propose(
        &mut self,
        writer: &Writer,
        content: impl Fn(&RepoPath, Mode) -> Content,
    ) -> Result<Result<Vec<Proposal>, (FileId, Objection)>> {
        let mut proposals = Vec::new();
        for &id in &writer.files {
            let standing = self.standing(id, &writer.actor, false)?;
            let shape = self.loaded(id).weave.shape();
            let content = content(&shape.path, shape.mode);
            match self.judge(id, &standing, content, Some(writer.id))? {
                Ok(proposal) => proposals.push(proposal),
                Err(objection) => return Ok(Err((id, objection))),
            }
        }
        Ok(Ok(proposals))
    }
}
