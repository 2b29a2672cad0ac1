//! Renaming a file, which may be a move, a delete, or the last step of a save.

use std::cell::Cell;

use rustc_hash::FxHashMap;

use super::create::Vacancy;
use crate::base::{RepoPath, Result};
use crate::journal::FileId;
use crate::weave::Origin;
use crate::workspace::land::Proposal;
use crate::workspace::{Actor, Content, Live, Workspace};

impl Live {
    pub fn rename(
        &self,
        tid: u32,
        from: &RepoPath,
        to: &RepoPath,
        flags: u32,
        act: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let exchanges = flags & libc::RENAME_EXCHANGE != 0;
        let may_be_tracked = |path| self.is_tracked(path) || self.folder_is_tracked(path);
        let has_folder = || {
            self.disk().fingerprint(from).is_ok_and(|found| found.is_folder())
                || (exchanges && self.disk().fingerprint(to).is_ok_and(|found| found.is_folder()))
        };
        let is_done = Cell::new(false);
        let act = || {
            act()?;
            is_done.set(true);
            [from, to].into_iter().for_each(|path| self.tracked.changed_by_name(path));
            Ok(())
        };
        if !may_be_tracked(from) && !may_be_tracked(to) {
            return self.untracked(&[to], || self.watch_commit(tid, to, act));
        }
        self.change(
            tid,
            &[to, from],
            act,
            |act| act(),
            |workspace, actor, act| {
                let (source, target) = (workspace.disk.fingerprint(from)?, workspace.disk.fingerprint(to)?);
                // The kernel does nothing for two names of one inode, and refuses the other two.
                let landed = if source.ino == target.ino
                    || source.ino == 0
                    || (flags & libc::RENAME_NOREPLACE != 0 && target.ino != 0)
                {
                    act()
                } else if has_folder() {
                    workspace.move_folder(actor, from, to, exchanges, act)
                } else if exchanges {
                    workspace.exchange(actor, from, to, act)
                } else {
                    workspace.rename(actor, from, to, act)
                };
                landed.or_else(|error| is_done.get().then(|| workspace.look_later(&[from, to], &error)).ok_or(error))
            },
        )
    }
}

impl Workspace {
    fn rename(
        &mut self,
        actor: &Actor,
        from: &RepoPath,
        to: &RepoPath,
        act: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let is_file = |workspace: &Self, path| {
            Ok::<_, crate::base::Error>(workspace.tracked.file(path) && workspace.disk.fingerprint(path)?.is_file())
        };
        let source = if is_file(self, from)? { Some(self.claim(actor, from)?) } else { None };
        let result = match source {
            _ if self.tracked.file(to) => self.rename_onto(actor, source, from, to, is_file(self, to)?, act),
            Some(source) => {
                let deletion = self.pass(actor, source, from, Content::absent(from))?;
                act().and_then(|()| self.remove(actor, deletion, false, None))
            }
            None => act(),
        };
        if let Some(file) =
            source.and_then(|id| self.files.get_mut(&id)).filter(|file| result.is_err() && file.is_young())
        {
            file.activity.is_leftover = true;
        }
        result
    }

    fn rename_onto(
        &mut self,
        actor: &Actor,
        source: Option<FileId>,
        from: &RepoPath,
        to: &RepoPath,
        replaces: bool,
        act: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let vacancy = if replaces { Vacancy::Free } else { self.vacancy(actor, to)? };
        // Moving a file back to where it just was is no save.
        let vacancy =
            if matches!(vacancy, Vacancy::MidSave(id) if Some(id) == source) { Vacancy::Free } else { vacancy };
        let saves = replaces || matches!(vacancy, Vacancy::MidSave(_));
        let is_temporary =
            source.map(|id| self.loaded(id)).is_some_and(|file| file.is_only_from(actor) && (saves || file.is_young()));
        if let Some(id) = source.filter(|_| !saves && !is_temporary) {
            let moved = Content::from(self.loaded(id).weave.current()).at(to);
            let proposal = self.pass(actor, id, from, moved)?;
            return act().and_then(|()| self.land(actor, proposal));
        }

        let deletion = source.map(|id| self.pass(actor, id, from, Content::absent(from))).transpose()?;
        let target = match vacancy {
            Vacancy::MidSave(id) => id,
            Vacancy::Free => self.claim(actor, to)?,
        };
        let (content, found) = self.on_disk(from)?;
        if source.is_none() {
            self.check_room(found.size)?;
        }
        let content = content.at(to);
        let mut save = if replaces { Some(self.pass(actor, target, to, content)?) } else { None };
        if let (Some(save), Some(source)) = (&mut save, source) {
            self.keep_authors(source, save, actor);
        }
        // Such a file holds no lines of anyone else's that could be taken for the actor's.
        let is_plain_save = replaces && (is_temporary || source.is_none());
        act()?;
        if is_plain_save {
            self.in_flight.stamp(target, actor.session, self.loaded(target).weave.rev());
        }
        let landed = self.transact(|workspace| {
            workspace.resume_save(actor, &vacancy)?;
            workspace.redirect_writers(target, None, actor.session)?;
            match save {
                Some(save) => workspace.land(actor, save)?,
                None => workspace.absorb(target, to, actor, None)?,
            }
            deletion.map_or(Ok(()), |deletion| workspace.remove(actor, deletion, is_temporary, Some(target)))
        });
        match landed {
            Err(error) if is_plain_save => {
                source.into_iter().chain([target]).try_for_each(|id| self.land_later(id, actor, &error))
            }
            landed => landed,
        }
    }

    /// Others' lines in a file that is moved over another keep their authors.
    fn keep_authors(&self, source: FileId, save: &mut Proposal, actor: &Actor) {
        let weave = &self.loaded(source).weave;
        let authored =
            weave.live().iter().filter_map(|&id| Some((weave.text(id), weave.line(id).uncommitted()?.credit.author)));
        let authors: FxHashMap<_, _> = authored.filter(|(_, author)| *author != actor.session).collect();
        let fresh = save
            .patch
            .hunks
            .iter_mut()
            .flat_map(|hunk| &mut hunk.added)
            .filter(|added| !matches!(added.origin, Origin::Revives(_)));
        fresh.for_each(|added| {
            added.credit.author = authors.get(&added.text[..]).copied().unwrap_or(added.credit.author)
        });
    }

    /// Each of the two files is saved with the other's content.
    fn exchange(&mut self, actor: &Actor, a: &RepoPath, b: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut saves = Vec::new();
        for (path, other) in
            [(a, b), (b, a)].into_iter().filter(|(path, _)| self.tracked.file(path)).collect::<Vec<_>>()
        {
            let (id, content) = (self.claim(actor, path)?, self.on_disk(other)?.0.at(path));
            saves.push(self.pass(actor, id, path, content)?);
        }
        act()?;
        let ids: Vec<_> = saves.iter().map(|save| save.file).collect();
        self.transact(|workspace| saves.into_iter().try_for_each(|save| workspace.land(actor, save)))?;
        let (Some(&first), second) = (ids.first(), ids.get(1).copied()) else { return Ok(()) };
        let Some(second) = second else { return self.redirect_writers(first, None, actor.session) };
        let waiting = std::mem::take(&mut self.file(second)?.activity.writers);
        self.redirect_writers(first, Some(second), actor.session)?;
        let arrived = std::mem::replace(&mut self.file(second)?.activity.writers, waiting);
        self.redirect_writers(second, Some(first), actor.session)?;
        self.file(second).map(|file| file.activity.writers = arrived)
    }
}
