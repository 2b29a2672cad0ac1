//! Opening a file for writing: finding its tracked names, waiting for its turn, and making the writer.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::contested::Draft;
use super::edit::{Call, Source};
use super::{Clear, Handle, Opened, Writer, WriterId};
use crate::base::{RepoPath, Result};
use crate::journal::FileId;
use crate::workspace::live::State;
use crate::workspace::refuse::Listener;
use crate::workspace::{Actor, Live, Workspace};

/// How long an open waits for another session's rewrite.
const TURN_WAIT: Duration = Duration::from_secs(2);

impl Live {
    pub fn open_writer(
        &self,
        tid: u32,
        path: &RepoPath,
        file: &Arc<std::fs::File>,
        flags: i32,
        wait: bool,
    ) -> Result<Opened> {
        let found = file.metadata()?;
        if self.is_closed() || !found.is_file() || (found.nlink() <= 1 && !self.is_tracked(path)) {
            return Ok(Opened::Untracked);
        }
        let caller = self.callers.writer(tid, &[path]);
        let deadline = Instant::now() + TURN_WAIT;
        let mut state = self.state.lock();
        let mut impatient = false;
        loop {
            let State::Open(workspace) = &mut *state else { return Ok(Opened::Untracked) };
            let opened = workspace.open_writer(&caller, tid, path, file, flags, impatient);
            if !(wait && matches!(opened, Ok(Opened::Busy))) {
                let opened = opened.map_err(|error| workspace.explain(&caller, path, error));
                // A write through a mapping is refused with no program waiting to be told.
                if let Ok(Opened::Writer { id, contested: true }) = opened {
                    let listener = Call { live: self, caller, source: Source::Open }.listener_for_later();
                    workspace.writers.entry(id).and_modify(|writer| writer.listener_at_close = listener);
                }
                return self.locked(state, |_| opened);
            }
            impatient = self.turn.wait_until(&mut state, deadline).timed_out();
        }
    }
}

impl Workspace {
    fn open_writer(
        &mut self,
        caller: &Arc<crate::caller::Caller>,
        tid: u32,
        path: &RepoPath,
        file: &Arc<std::fs::File>,
        flags: i32,
        impatient: bool,
    ) -> Result<Opened> {
        let found = file.metadata()?;
        if self.disk.fingerprint(path)?.ino != found.ino() {
            // It was replaced since the lookup. The kernel looks it up again.
            return Err(Errno::ESTALE.into());
        }
        let mut names = Vec::from_iter(self.tracked.file(path).then(|| path.clone()));
        if found.nlink() > 1 {
            names.extend(self.linked_names(path, found.ino()));
        }
        if names.is_empty() {
            return Ok(Opened::Untracked);
        }
        let actor = self.actor(caller.clone(), tid)?;
        let known: Vec<_> = names.iter().filter_map(|name| self.file_at(name)).collect();
        let blocking: Vec<_> = known
            .iter()
            .flat_map(|&id| self.writers_of(id))
            .filter(|writer| writer.claims && writer.actor.session != actor.session)
            .map(|writer| writer.id)
            .collect();
        if !blocking.is_empty() && !impatient {
            return Ok(Opened::Busy);
        }
        for id in blocking {
            self.with_writer(id, Self::overtake)?;
        }
        self.check_room(found.size())?;
        self.follow_head()?;
        let files = names.iter().map(|name| self.touch(name)).collect::<Result<SmallVec<_>>>()?;
        let mut contested = false;
        for &id in &files {
            let unlanded = self.file(id)?.activity.unlanded.as_ref();
            if unlanded.is_some_and(|unlanded| !unlanded.in_place && unlanded.actor.session != actor.session)
                && self.rewriter(id, actor.session).is_none()
            {
                self.land_unlanded(id)?;
            }
            // Only a handle that can also read is opened differently when it is contested.
            contested |= flags & libc::O_ACCMODE == libc::O_RDWR
                && !self.is_one_line(id)?
                && self.standing(id, &actor, false)?.is_contested(&self.loaded(id).weave);
        }
        Ok(Opened::Writer { id: self.add_writer(actor, file.clone(), files, flags)?.id, contested })
    }

    /// Ends the turn of a handle that has kept another waiting. One that only got its turn meanwhile keeps it.
    fn overtake(&mut self, writer: &mut Writer) -> Result<()> {
        if writer.opened.elapsed() < TURN_WAIT {
            return Ok(());
        }
        writer.claims = false;
        let Some(&id) = writer.files.first() else { return Ok(()) };
        let file = self.file(id)?;
        let has_only_emptied = file.activity.unlanded.as_ref().is_some_and(|unlanded| unlanded.writer == writer.id)
            && writer.handle.file.metadata()?.len() == 0
            && !file.weave.live().is_empty();
        let landed = file.weave.current();
        // As in `slow-command > file`. Its bytes may now be refused, so its truncation must wait for them.
        if has_only_emptied && let Some(old) = self.bytes_of(landed)? {
            self.rewrite(id, writer, &[], &old, |workspace| workspace.absorb_writes(writer))?;
            writer.draft = Some(Draft::emptied());
        }
        Ok(())
    }

    pub(super) fn add_writer(
        &mut self,
        actor: Actor,
        file: Arc<std::fs::File>,
        files: SmallVec<[FileId; 1]>,
        flags: i32,
    ) -> Result<&mut Writer> {
        self.last_writer += 1;
        let (id, appends) = (WriterId(self.last_writer), flags & libc::O_APPEND != 0);
        let mut claims = !appends;
        for &file in &files {
            claims &= !self.is_one_line(file)?;
            self.file(file)?.activity.writers.push(id);
            self.index
                .lock()
                .get_mut(self.loaded(file).path())
                .into_iter()
                .for_each(|slot| slot.stirred = Some(Instant::now()));
        }
        Ok(self.writers.entry(id).or_insert(Writer {
            id,
            actor,
            inode: file.metadata()?.ino(),
            handle: Handle { file, appends, refused: None },
            files,
            replaced: None,
            write_only: flags & libc::O_ACCMODE == libc::O_WRONLY,
            clear: Clear::None,
            claims,
            rewrites: false,
            changed: false,
            wrote: false,
            flushed: false,
            opened: Instant::now(),
            active: Instant::now(),
            origin: None,
            draft: None,
            listener_at_close: Listener::Nobody,
        }))
    }

    /// Whether the file is binary or too large to have lines.
    pub(super) fn is_one_line(&mut self, id: FileId) -> Result<bool> {
        let weave = &self.file(id)?.weave;
        Ok(weave.live().first().is_some_and(|&line| !weave.text(line).ends_with(b"\n")))
    }

    /// The other tracked paths of the inode at `path`.
    pub(super) fn linked_names(&mut self, path: &RepoPath, ino: u64) -> Vec<RepoPath> {
        let untouched = self.hard_links.get_or_insert_with(|| {
            let mut links = FxHashMap::<_, Vec<_>>::default();
            for path in self.disk.walk(&RepoPath::root(), |folder| self.tracked.folder(folder)) {
                if let Some(stat) = self.disk.stat(&path).ok().flatten().filter(|stat| stat.st_nlink > 1) {
                    links.entry(stat.st_ino).or_default().push(path);
                }
            }
            links
        });
        let mut names = untouched.get(&ino).cloned().unwrap_or_default();
        let (index, root) = (self.index.lock(), RepoPath::root());
        names.extend(index.under(&root).filter(|(_, slot)| slot.fingerprint.ino == ino).map(|(path, _)| path.clone()));
        drop(index);
        names.sort_unstable();
        names.dedup();
        names.retain(|name| {
            name != path && self.tracked.file(name) && self.disk.fingerprint(name).is_ok_and(|found| found.ino == ino)
        });
        names
    }
}
