//! Takes over from the last daemon of this mount: its nodes, its handles, and the calls that it hadn't answered.
//!
//! A call that had taken effect is finished and answered here. Any other has done nothing that its repeat would do
//! twice, so the kernel sends it again, or before Linux 6.9 fails it.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{self, FileStat};
use nix::unistd::{self, UnlinkatFlags};

use super::Fs;
use super::attr::NodeId;
use super::connection::{self, Answer, KernelInfo};
use super::handles::{HandleId, Opening};
use super::io::read_at;
use super::open::sync_flags;
use super::reach::stat_in;
use super::receipt::{Append, Call, Effect, Named, digest};
use super::setattr::set_mode;
use crate::engine::ledger;
use crate::engine::write::{self, Left, Reopened};
use crate::rules::save::{Access, Cache, Source};
use crate::rules::{RepoPath, Result, Time};
use crate::system::caller;
use crate::system::memo::{Inherited, Memo, Topic};

/// The kernel cuts a write short only at the edge of a page.
const PAGE: u64 = 4096;

/// Lost releases are looked for this many times, after waits that double from the first.
const LOOKS: u32 = 8;
const FIRST_WAIT: Duration = Duration::from_millis(250);

/// What a call that the last daemon hadn't answered has done.
#[derive(Default)]
struct Progress {
    /// The body of its answer, if it has taken effect.
    answer: Option<Vec<u8>>,
    /// The paths that it has changed on disk.
    paths: Vec<RepoPath>,
}

impl Progress {
    fn answered(body: Option<Vec<u8>>) -> Self {
        Self { answer: body, paths: Vec::new() }
    }
}

/// What is left to do once this daemon's memos count.
#[derive(Default)]
pub struct Unanswered {
    answers: Vec<(Answer, Memo)>,
    /// The calls on handles that may have done a part of their work.
    unfinished: Vec<Call>,
    /// The handles that the last daemon was closing.
    released: Vec<HandleId>,
}

impl Unanswered {
    fn answer(&mut self, call: u64, body: Vec<u8>) {
        let noted = Call { id: call, tid: 0, effect: Effect::Answered(body.clone()), is_done: true };
        self.answers.push((Answer { call, body }, Memo::of(Topic::Call, &noted)));
    }
}

impl Fs {
    /// Rebuilds the last daemon's state from its memos, and works out what its unanswered calls have done.
    /// `deleted` are the files that the supervisor has held since the last daemon `ended`.
    pub fn resume(&self, left: &Inherited, deleted: &BTreeMap<NodeId, Arc<File>>, ended: Time) -> Result<Unanswered> {
        let live = &self.live;
        let mut rest = Unanswered::default();
        let calls = left.all::<Call>(Topic::Call)?;
        let openings = left.all::<Opening>(Topic::Handle)?;
        let mut saves = Left::recall(&live.writes, left, ended)?;
        self.nodes.lock().inherit(left, deleted)?;
        self.control.inherit(left)?;
        live.callers.inherit(left)?;
        live.writes.guard.inherit(left)?;
        live.writes.processes.inherit(left)?;
        live.ledger.outputs.inherit(left)?;
        live.sources.ignored_reads.inherit(left)?;
        ledger::resume_reads(&live.ledger, &live.callers, left)?;

        // The disk tells how far each call got only until recovery changes it.
        let mut claims = Vec::new();
        for call in &calls {
            // A call that has made a handle is answered when that is opened again.
            if openings.iter().any(|opening| opening.call == call.id) {
                continue;
            }
            let Progress { answer, paths } = self.progress(call, &openings);
            if let Some(body) = answer {
                rest.answer(call.id, body);
            }
            if !call.is_done && !paths.is_empty() {
                claims.push((call.tid, paths));
            }
        }
        // Recovery may take the name of a file that is open. Each handle counts as a reader until it is open again.
        let mut handles = self.handles.lock();
        for (node, readers) in left.all::<(NodeId, u32)>(Topic::Readers)? {
            handles.count_readers(node, readers.cast_signed());
            handles.update(node, |activity| activity.is_inherited = true);
        }
        for opening in &openings {
            handles.count_readers(opening.node, 1);
        }
        drop(handles);
        ledger::settle_torn(&live.ledger)?;
        for (tid, names) in claims {
            write::claim_names(&live.writes, tid, &names)?;
        }

        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for opening in &openings {
            by_node.entry(opening.node).or_default().push(opening);
        }
        for (node, openings) in by_node {
            if let Err(error) = self.reopen(node, &openings, &calls, &mut saves, &mut rest) {
                tracing::warn!("can't open node {node} again, so any write to it will fail: {error}");
            }
        }
        let mut handles = self.handles.lock();
        for opening in &openings {
            handles.count_readers(opening.node, -1);
        }
        for (node, file) in deleted {
            handles.hold_deleted(*node, file);
        }
        drop(handles);
        for call in calls {
            self.sort_call_on_handle(call, &mut rest);
        }
        Ok(rest)
    }

    /// Sends the answers that [`Self::resume`] has worked out, and has the kernel send every other call again.
    /// `channels` are the ones that earlier daemons read from.
    pub fn answer_for_predecessors(
        self: &Arc<Self>,
        rest: Unanswered,
        channels: &[OwnedFd],
        kernel: KernelInfo,
    ) -> Result<()> {
        for (answer, _) in &rest.answers {
            answer.give(channels);
        }
        if !kernel.can_resend() {
            for call in &rest.unfinished {
                self.finish(call, channels);
            }
        }
        for id in rest.released {
            if let Ok(handle) = self.handle(id) {
                self.release(handle.node, handle.id);
            }
        }
        write::pause_until_now(&self.live.writes);
        if !kernel.can_resend() {
            self.find_lost_releases();
        } else if let Some(channel) = channels.first() {
            connection::resend(channel)?;
        }
        Ok(())
    }

    /// The kernel says only once that a handle is closed, and the last daemon may have died just as it heard so.
    /// A handle is over if no process has its file open for writing, twice in a row.
    fn find_lost_releases(self: &Arc<Self>) {
        let inherited = self.handles.lock().all();
        if inherited.is_empty() {
            return;
        }
        let fs = Arc::clone(self);
        std::thread::spawn(move || {
            let mut suspects = Vec::new();
            for round in 0..LOOKS {
                std::thread::sleep(FIRST_WAIT * (1 << round));
                let open = caller::inodes_open_for_writing();
                let mut unused = inherited.clone();
                unused.retain(|(node, _)| !open.contains(node));
                for &(node, id) in &unused {
                    if suspects.contains(&(node, id)) {
                        fs.release(node, id);
                    }
                }
                suspects = unused;
            }
        });
    }

    fn find(&self, (parent, name): &Named) -> Option<FileStat> {
        stat_in(&*self.folder(*parent).ok()?, name).ok()
    }

    /// Returns the node of whatever the disk has at this name.
    fn node_named(&self, place: &Named) -> Option<NodeId> {
        self.find(place).map(|stat| self.ids.of(&stat))
    }

    /// Has the table agree with the disk about these names, and returns their paths. A node that an unanswered call has
    /// moved is still the same inode.
    fn correct(&self, places: &[&Named]) -> Vec<RepoPath> {
        let mut paths = Vec::new();
        for &place in places {
            let (parent, name) = place;
            if let Some(stat) = self.find(place) {
                self.nodes.lock().readmit(*parent, name, self.ids.of(&stat), &stat);
            } else {
                self.nodes.lock().unname(*parent, name);
            }
            if let Ok(path) = self.path_in(*parent, name) {
                paths.push(path);
            }
        }
        paths
    }

    fn entry_of(&self, node: NodeId) -> Option<Vec<u8>> {
        let generation = self.nodes.lock().get(node)?.generation;
        Some(connection::entry(node, generation, &self.stat(node).ok()?))
    }

    /// The answer to a call that has taken effect, and the paths that it has changed.
    fn progress(&self, call: &Call, openings: &[Opening]) -> Progress {
        match &call.effect {
            Effect::Answered(body) => Progress::answered(Some(body.clone())),
            effect if call.is_done => Progress::answered(self.answer_to_done(effect)),
            effect => self.progress_on_disk(effect, openings),
        }
    }

    /// The answer to a call that had done all its work. The rest are repeated, or are answered with their handles.
    fn answer_to_done(&self, effect: &Effect) -> Option<Vec<u8>> {
        match effect {
            Effect::Makes(place) => self.entry_of(self.node_named(place)?),
            Effect::Writes { length, .. } => Some(connection::written(*length)),
            Effect::Removes(_) | Effect::Moves { .. } | Effect::Flushes(_) => Some(Vec::new()),
            Effect::Creates(_) | Effect::Truncates { .. } | Effect::Releases(_) | Effect::Answered(_) => None,
        }
    }

    /// Finds out from the disk how far a call got that was still under way.
    fn progress_on_disk(&self, effect: &Effect, openings: &[Opening]) -> Progress {
        match effect {
            Effect::Creates(place @ (parent, name)) => {
                // Nobody has been given the file, so it goes, and the repeat makes it again.
                if self.find(place).is_some_and(|stat| stat.st_size == 0)
                    && let Ok(folder) = self.folder(*parent)
                {
                    let _ = unistd::unlinkat(&folder, &name[..], UnlinkatFlags::NoRemoveDir);
                }
                Progress { answer: None, paths: self.correct(&[place]) }
            }
            Effect::Makes((parent, name)) => {
                let Ok(found) = self.lookup(*parent, name) else { return Progress::default() };
                let Some(entry) = self.entry_of(found.attr.ino.0) else { return Progress::default() };
                Progress { answer: Some(entry), paths: Vec::from_iter(self.path_in(*parent, name).ok()) }
            }
            Effect::Removes(place) if self.node_named(place).is_none() => {
                Progress { answer: Some(Vec::new()), paths: self.correct(&[place]) }
            }
            Effect::Moves { from, to, node }
                if self.node_named(to) == Some(*node) && self.node_named(from) != Some(*node) =>
            {
                Progress { answer: Some(Vec::new()), paths: self.correct(&[to, from]) }
            }
            Effect::Writes { handle, length, append: Some(append) } => {
                let opening = openings.iter().find(|opening| opening.id == *handle);
                let written = opening.and_then(|opening| self.appended(opening.node, append, *length));
                Progress::answered(written.map(connection::written))
            }
            _ => Progress::default(),
        }
    }

    /// How much of an append has reached the file, if any.
    fn appended(&self, node: NodeId, append: &Append, length: u64) -> Option<u64> {
        let size = self.stat(node).ok()?.st_size.unsigned_abs();
        if append.draft.is_some() || size <= append.size {
            return None;
        }
        let added = size - append.size;
        if added < length {
            return if size.is_multiple_of(PAGE) { Some(added) } else { None };
        }
        let file = self.reopen_file(node, 0).ok()?;
        let tail = read_at(&file, size - length, length as usize).ok()?;
        if digest(&tail) == append.digest { Some(length) } else { None }
    }

    fn draft_length(&self, handle: HandleId) -> Option<usize> {
        self.handle(handle).ok()?.writer?.draft_length()
    }

    /// Files a call under what is left to do for it, now that the handles and their drafts are back.
    fn sort_call_on_handle(&self, call: Call, rest: &mut Unanswered) {
        match call.effect {
            Effect::Releases(id) => rest.released.push(id),
            Effect::Writes { handle, length, append: Some(Append { draft: Some(before), .. }) }
                if self.draft_length(handle).is_some_and(|now| now > before) =>
            {
                rest.answer(call.id, connection::written(length));
            }
            _ => rest.unfinished.push(call),
        }
    }

    /// Does for a call on a handle what its repeat would have done, where the kernel can't repeat it. Only a write's
    /// bytes are lost, so that call fails and its save is taken back.
    fn finish(self: &Arc<Self>, call: &Call, channels: &[OwnedFd]) {
        let body = match call.effect {
            Effect::Truncates { handle, size, source } => self.finish_truncation(call, handle, size, source),
            Effect::Flushes(handle) if !call.is_done => self.finish_flush(call, handle),
            Effect::Writes { handle, .. } => {
                let was_waiting = connection::fail(channels, call.id, Errno::ECONNABORTED);
                if was_waiting {
                    let _ = self.take_back_save(handle);
                }
                return;
            }
            _ => return,
        };
        match body {
            Ok(body) => Answer { call: call.id, body }.give(channels),
            Err(error) => {
                connection::fail(channels, call.id, error.errno());
            }
        }
    }

    fn finish_truncation(self: &Arc<Self>, call: &Call, id: HandleId, size: u64, source: Source) -> Result<Vec<u8>> {
        let handle = self.handle(id)?;
        if !call.is_done {
            self.truncate_through(&handle, call.tid, size, source)?;
        }
        Ok(connection::attributes(handle.node, &stat::fstat(&handle.file)?))
    }

    fn finish_flush(self: &Arc<Self>, call: &Call, id: HandleId) -> Result<Vec<u8>> {
        self.flush_through(&self.handle(id)?, call.tid).invalidate_later()?;
        Ok(Vec::new())
    }

    fn take_back_save(self: &Arc<Self>, id: HandleId) -> Result<()> {
        let handle = self.handle(id)?;
        let edited = self.change(&handle, |_| match &handle.writer {
            Some(writer) => writer.cut(&self.live.writes),
            None => Ok(Cache::Kept),
        });
        edited.invalidate_later()
    }

    /// Opens the file for writing, even if its mode forbids that by now. A handle outlasts its file's mode, as the one
    /// that git writes a read-only object through does.
    fn reopen_file(&self, node: NodeId, flags: i32) -> Result<File> {
        let how = OFlag::O_RDWR | sync_flags(flags);
        match self.open_node(node, how) {
            Err(error) if error.is(Errno::EACCES) => {}
            opened => return opened,
        }
        let pinned = self.reach(node)?;
        let mode = stat::fstat(&pinned)?.st_mode;
        set_mode(&pinned, mode | libc::S_IRUSR | libc::S_IWUSR)?;
        let opened = self.open_node(node, how);
        set_mode(&pinned, mode)?;
        opened
    }

    /// Opens all of one node's handles again, with the saves that they were part of.
    fn reopen(
        &self,
        node: NodeId,
        openings: &[&Opening],
        calls: &[Call],
        saves: &mut Left,
        rest: &mut Unanswered,
    ) -> Result<()> {
        let mut files = Vec::new();
        let mut tracked = Vec::new();
        for opening in openings {
            let file = Arc::new(self.reopen_file(node, opening.flags)?);
            if let Some(identity) = opening.writer {
                let access = Access::of(opening.flags);
                let was_editing = calls.iter().any(|call| call.is_editing(opening.id));
                tracked.push(Reopened { identity, access, file: Arc::clone(&file), was_editing });
            }
            files.push(file);
        }
        let writers = write::resume(&self.live.writes, saves, self.path(node).as_ref(), tracked)?;
        for (opening, file) in openings.iter().zip(files) {
            let mut writer = None;
            if let Some(identity) = opening.writer {
                writer = writers.iter().find(|writer| writer.identity().handle == identity.handle).cloned();
                if writer.is_none() {
                    // The handle must not write with no gate.
                    continue;
                }
            }
            self.handles.lock().add(opening, file, writer);
            // The call that made the handle may still be waiting. A create's answer starts with the new entry.
            let entry = if opening.opener.is_none() { self.entry_of(node) } else { Some(Vec::new()) };
            let granted = connection::opened(&self.granted(opening));
            if let Some(entry) = entry {
                rest.answer(opening.call, [entry, granted].concat());
            }
        }
        Ok(())
    }
}
