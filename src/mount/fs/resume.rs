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
use super::connection::{self, Answer, Greeting};
use super::handles::{Handle, HandleId, Opening};
use super::io::read_at;
use super::open::sync_flags;
use super::reach::stat_in;
use super::receipt::{Append, Call, Effect, Named, digest};
use super::setattr::set_mode;
use crate::engine::ledger;
use crate::engine::write::{self, Left, Reopened, Writer};
use crate::rules::save::{Access, Cache};
use crate::rules::{RepoPath, Result, Time};
use crate::system::caller;
use crate::system::memo::{Inherited, Memo, Topic};

/// The kernel cuts a write short only at the edge of a page.
const PAGE: u64 = 4096;

const FIRST_WAIT: Duration = Duration::from_millis(250);

/// What is left to do once this daemon's memos count.
#[derive(Default)]
pub struct Unanswered {
    answers: Vec<(Answer, Memo)>,
    /// The calls on handles that may have done a part of their work.
    unfinished: Vec<Call>,
    released: Vec<HandleId>,
}

impl Unanswered {
    fn answer(&mut self, call: u64, body: Vec<u8>) {
        let noted = Call { id: call, tid: 0, effect: Effect::Answered(body.clone()), is_done: true };
        self.answers.push((Answer { call, body }, Memo::of(Topic::Call, &noted)));
    }
}

impl Fs {
    /// `deleted` are the files that the supervisor has held since the last daemon `ended`.
    pub fn resume(&self, left: &Inherited, deleted: &BTreeMap<NodeId, Arc<File>>, ended: Time) -> Result<Unanswered> {
        let (live, mut rest) = (&self.live, Unanswered::default());
        let (calls, openings) = (left.all::<Call>(Topic::Call)?, left.all::<Opening>(Topic::Handle)?);
        let mut saves = Left::recall(&live.writes, left, ended)?;
        self.nodes.lock().inherit(left, deleted)?;
        self.control.inherit(left)?;
        live.callers.inherit(left)?;
        live.writes.guard.inherit(left)?;
        ledger::resume_reads(&live.ledger, &live.callers, left)?;

        // The disk tells how far each call got only until recovery changes it.
        let mut claims = Vec::new();
        for call in calls.iter().filter(|call| !openings.iter().any(|opening| opening.call == call.id)) {
            let (body, names) = self.outcome(call, &openings);
            body.into_iter().for_each(|body| rest.answer(call.id, body));
            claims.extend((!call.is_done && !names.is_empty()).then_some((call.tid, names)));
        }
        // Recovery may take the name of a file that is open. Each handle counts as a reader until it is open again.
        let mut handles = self.handles.lock();
        for (node, readers) in left.all(Topic::Readers)? {
            handles.count_readers(node, u32::cast_signed(readers));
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
        openings.iter().for_each(|opening| by_node.entry(opening.node).or_default().push(opening));
        for (node, openings) in by_node {
            if let Err(error) = self.reopen(node, &openings, &calls, &mut saves, &mut rest) {
                tracing::warn!("can't open node {node} again, so any write to it will fail: {error}");
            }
        }
        let mut handles = self.handles.lock();
        for opening in &openings {
            handles.count_readers(opening.node, -1);
        }
        deleted.iter().for_each(|(node, file)| handles.deposit(*node, file));
        drop(handles);
        calls.into_iter().for_each(|call| self.sort_call_on_handle(call, &mut rest));
        Ok(rest)
    }

    /// `lines` are the ones that earlier daemons read from.
    pub fn answer_for_predecessors(
        self: &Arc<Self>,
        rest: Unanswered,
        lines: &[OwnedFd],
        kernel: Greeting,
    ) -> Result<()> {
        rest.answers.iter().for_each(|(answer, _)| answer.give(lines));
        for call in rest.unfinished.iter().filter(|_| !kernel.can_resend()) {
            self.finish(call, lines);
        }
        for handle in rest.released.into_iter().filter_map(|id| self.handle(id).ok()) {
            self.release(handle.node, handle.id);
        }
        write::pause_until_now(&self.live.writes);
        if !kernel.can_resend() {
            self.find_lost_releases();
        }
        Ok(lines.first().filter(|_| kernel.can_resend()).map_or(Ok(()), connection::resend)?)
    }

    /// The kernel says only once that a handle is closed, and the last daemon may have died just as it heard so.
    /// A handle is over if no process has its file open for writing, twice in a row.
    fn find_lost_releases(self: &Arc<Self>) {
        let (fs, inherited) = (Arc::clone(self), self.handles.lock().all());
        std::thread::spawn(move || {
            let mut suspects = Vec::new();
            for wait in (0..8).map(|round| FIRST_WAIT * (1 << round)).take_while(|_| !inherited.is_empty()) {
                std::thread::sleep(wait);
                let open = caller::inodes_open_for_writing();
                let unused = Vec::from_iter(inherited.iter().filter(|(node, _)| !open.contains(node)));
                unused.iter().filter(|it| suspects.contains(*it)).for_each(|&&(node, id)| fs.release(node, id));
                suspects = unused;
            }
        });
    }

    fn find(&self, (parent, name): &Named) -> Option<FileStat> {
        stat_in(&*self.folder(*parent).ok()?, name).ok()
    }

    /// Has the table agree with the disk about a name. The nodes that these calls move have only changed their names.
    fn correct(&self, place @ (parent, name): &Named) -> Option<RepoPath> {
        match self.find(place) {
            Some(stat) => self.nodes.lock().readmit(*parent, name, self.ids.of(&stat), &stat),
            None => drop(self.nodes.lock().unname(*parent, name)),
        }
        self.path_in(*parent, name).ok()
    }

    fn entry_of(&self, node: NodeId) -> Option<Vec<u8>> {
        let generation = self.nodes.lock().get(node)?.generation;
        Some(connection::entry(node, generation, &self.stat(node).ok()?))
    }

    /// The answer to a call that has taken effect, and the paths that it has changed.
    fn outcome(&self, call: &Call, openings: &[Opening]) -> (Option<Vec<u8>>, Vec<RepoPath>) {
        let node_at = |place| self.find(place).map(|stat| self.ids.of(&stat));
        let corrected = |places: &[&Named]| places.iter().filter_map(|place| self.correct(place)).collect();
        match &call.effect {
            Effect::Answered(body) => (Some(body.clone()), Vec::new()),
            Effect::Makes(place) if call.is_done => (node_at(place).and_then(|node| self.entry_of(node)), Vec::new()),
            Effect::Writes { length, .. } if call.is_done => (Some(connection::written(*length)), Vec::new()),
            Effect::Removes(_) | Effect::Moves { .. } | Effect::Flushes(_) if call.is_done => {
                (Some(Vec::new()), Vec::new())
            }
            Effect::Creates(place @ (parent, name)) if !call.is_done => {
                // Nobody has been given the file.
                if self.find(place).is_some_and(|stat| stat.st_size == 0) {
                    let _ = self.folder(*parent).map(|it| unistd::unlinkat(&it, &name[..], UnlinkatFlags::NoRemoveDir));
                }
                (None, corrected(&[place]))
            }
            Effect::Makes((parent, name)) => {
                let made = self.lookup(*parent, name).ok().and_then(|entry| self.entry_of(entry.attr.ino.0));
                let path = made.as_ref().and_then(|_| self.path_in(*parent, name).ok());
                (made, Vec::from_iter(path))
            }
            Effect::Removes(place) if node_at(place).is_none() => (Some(Vec::new()), corrected(&[place])),
            Effect::Moves { from, to, node, .. } if node_at(to) == Some(*node) && node_at(from) != Some(*node) => {
                (Some(Vec::new()), corrected(&[to, from]))
            }
            Effect::Writes { handle, length, append: Some(append) } => {
                let node = openings.iter().find(|opening| opening.id == *handle).map(|opening| opening.node);
                (node.and_then(|node| self.appended(node, append, *length)).map(connection::written), Vec::new())
            }
            _ => (None, Vec::new()),
        }
    }

    /// How much of an append has reached the file, if any.
    fn appended(&self, node: NodeId, append: &Append, length: u64) -> Option<u64> {
        let size = self.stat(node).ok()?.st_size.unsigned_abs();
        let added = size.checked_sub(append.size).filter(|added| *added > 0 && append.draft.is_none())?;
        if added < length {
            return size.is_multiple_of(PAGE).then_some(added);
        }
        let tail = read_at(&self.reopen_file(node, 0).ok()?, size - length, length as usize).ok()?;
        (digest(&tail) == append.digest).then_some(length)
    }

    fn sort_call_on_handle(&self, call: Call, rest: &mut Unanswered) {
        let draft_length = |handle| self.handle(handle).ok()?.writer?.draft_length();
        match call.effect {
            Effect::Releases(id) => rest.released.push(id),
            Effect::Writes { handle, length, append: Some(Append { draft: Some(before), .. }) }
                if draft_length(handle).is_some_and(|now| now > before) =>
            {
                rest.answer(call.id, connection::written(length));
            }
            _ => rest.unfinished.push(call),
        }
    }

    /// Does for a call on a handle what its repeat would have done. Only a write's bytes are lost.
    fn finish(self: &Arc<Self>, call: &Call, lines: &[OwnedFd]) {
        let attributes = |handle: &Handle| Ok(connection::attributes(handle.node, &stat::fstat(&handle.file)?));
        let body = match call.effect {
            Effect::Truncates { handle, size, source } => self.handle(handle).and_then(|handle| {
                let cut = if call.is_done { Ok(()) } else { self.truncate_through(&handle, call.tid, size, source) };
                cut.and_then(|()| attributes(&handle))
            }),
            Effect::Flushes(handle) if !call.is_done => self.handle(handle).and_then(|handle| {
                let flush =
                    |it: Option<&Writer>, _: &_| it.map_or(Ok(Cache::Kept), |it| it.flush(&self.live.writes, call.tid));
                self.change(&handle, flush).invalidate_later().map(|()| Vec::new())
            }),
            Effect::Writes { handle, .. } if connection::fail(lines, call.id, Errno::ECONNABORTED) => {
                let cut = |it: Option<&Writer>, _: &_| it.map_or(Ok(Cache::Kept), |it| it.cut(&self.live.writes));
                return drop(self.handle(handle).and_then(|handle| self.change(&handle, cut).invalidate_later()));
            }
            _ => return,
        };
        match body {
            Ok(body) => Answer { call: call.id, body }.give(lines),
            Err(error) => _ = connection::fail(lines, call.id, error.errno()),
        }
    }

    /// A handle outlasts its file's mode, as the one that git writes a read-only object through does.
    fn reopen_file(&self, node: NodeId, flags: i32) -> Result<File> {
        let open = || self.open_node(node, OFlag::O_RDWR | sync_flags(flags));
        open().or_else(|error| {
            let pinned = Some(self.reach(node)?).filter(|_| error.errno() == Errno::EACCES).ok_or(error)?;
            let mode = stat::fstat(&pinned)?.st_mode;
            set_mode(&pinned, mode | libc::S_IRUSR | libc::S_IWUSR)?;
            let file = open();
            set_mode(&pinned, mode).and(file)
        })
    }

    fn reopen(
        &self,
        node: NodeId,
        openings: &[&Opening],
        calls: &[Call],
        saves: &mut Left,
        rest: &mut Unanswered,
    ) -> Result<()> {
        let files = openings.iter().map(|opening| self.reopen_file(node, opening.flags).map(Arc::new));
        let files = files.collect::<Result<Vec<_>>>()?;
        let tracked = openings.iter().zip(&files).filter_map(|(opening, file)| {
            let edits = |call: &Call| matches!(call.effect, Effect::Writes { handle, .. } | Effect::Truncates { handle, .. } if handle == opening.id);
            let (access, was_editing) = (Access::of(opening.flags), calls.iter().any(|call| !call.is_done && edits(call)));
            Some(Reopened { identity: opening.writer?, access, file: Arc::clone(file), was_editing })
        });
        let writers = write::resume(&self.live.writes, saves, self.path(node).as_ref(), tracked.collect())?;
        for (opening, file) in openings.iter().zip(files) {
            let writer =
                writers.iter().find(|writer| opening.writer.is_some_and(|it| it.0 == writer.identity().0)).cloned();
            if writer.is_none() && opening.writer.is_some() {
                // It must not write with no gate.
                continue;
            }
            self.handles.lock().add(opening, file, writer);
            let entry = if opening.opener.is_none() { self.entry_of(node) } else { Some(Vec::new()) };
            let granted = connection::opened(&self.granted(opening));
            entry.into_iter().for_each(|entry| rest.answer(opening.call, [entry, granted.clone()].concat()));
        }
        Ok(())
    }
}
