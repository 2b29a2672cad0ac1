//! Opening a file for writing: finding its tracked names, waiting for its turn, and making the writer.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::edit::{Call, Source};
use super::{Handle, Opened, Writer, WriterId};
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
        let caller = self.identify(tid);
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
                    let listener = Call { live: self, tid, source: Source::Open }.listener_for_later();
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
        let names = self.tracked_names(path, &found);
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
            self.writers.entry(id).and_modify(|writer| writer.claims = false);
        }
        self.check_room(found.size())?;
        self.follow_head()?;
        let files = names.iter().map(|name| self.touch(name)).collect::<Result<SmallVec<_>>>()?;
        let mut contested = false;
        for &id in &files {
            if self
                .file(id)?
                .activity
                .unlanded
                .as_ref()
                .is_some_and(|unlanded| !unlanded.in_place && unlanded.actor.session != actor.session)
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
        }
        Ok(self.writers.entry(id).or_insert(Writer {
            id,
            actor,
            handle: Handle { file, appends, refused: None },
            files,
            replaced: None,
            write_only: flags & libc::O_ACCMODE == libc::O_WRONLY,
            clear: false,
            claims,
            rewrites: false,
            changed: false,
            wrote: false,
            flushed: false,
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

    /// Every tracked path of an inode, the one that was opened first.
    fn tracked_names(&mut self, path: &RepoPath, found: &std::fs::Metadata) -> Vec<RepoPath> {
        let mut names = vec![path.clone()];
        if found.nlink() > 1 {
            let untouched = self.hard_links.get_or_insert_with(|| {
                let mut links = FxHashMap::<_, Vec<_>>::default();
                for path in self.disk.walk(&RepoPath::root(), |folder| self.tracked.folder(folder)) {
                    if let Some(stat) = self.disk.stat(&path).ok().flatten().filter(|stat| stat.st_nlink > 1) {
                        links.entry(stat.st_ino).or_default().push(path);
                    }
                }
                links
            });
            let mut others = untouched.get(&found.ino()).cloned().unwrap_or_default();
            others.extend(
                self.index
                    .lock()
                    .under(&RepoPath::root())
                    .filter(|(_, slot)| slot.fingerprint.ino == found.ino())
                    .map(|(path, _)| path.clone()),
            );
            others.sort_unstable();
            others.dedup();
            names.extend(others.into_iter().filter(|other| {
                other != path && self.disk.fingerprint(other).is_ok_and(|other| other.ino == found.ino())
            }));
        }
        names.retain(|name| self.tracked.file(name));
        names
    }
}
