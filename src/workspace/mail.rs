//! Messages, and the ones that ortak sends by itself: refused on your lines, lost lines, lines come free.

use std::collections::BTreeMap;

use super::{Actor, Workspace, report};
use crate::base::{Result, SessionId, text};
use crate::gate::Region;
use crate::journal::{FileId, LandingId, Message, Wait};
use crate::weave::Patch;

fn wanted(file: FileId, waiter: SessionId) -> String {
    format!("wanted {} {}", file.0, waiter.0)
}

impl Workspace {
    /// `from: None` is ortak itself.
    pub fn send(&mut self, to: SessionId, from: Option<SessionId>, text: String) -> Result<()> {
        self.journal.add_message(self.heir(to), from, &text, None, None)
    }

    /// Oldest first. Regions and errors run out with no event, so that is noticed here.
    pub fn unread(&mut self, session: SessionId) -> Result<Vec<Message>> {
        self.open_errors()?;
        let waits = self.journal.waits(session)?;
        for waits in waits.chunk_by(|a, b| (a.file, a.owner) == (b.file, b.owner)) {
            let Wait { file: id, owner, .. } = waits[0];
            self.file(id)?;
            let file = self.loaded(id);
            let regions = self.regions(file, Some(session));
            let is_held = |wait: &Wait| {
                let at = wait.anchor.map_or(0, |anchor| file.weave.place_of(anchor));
                regions
                    .iter()
                    .any(|region| region.owner == owner && region.lines.start <= at + 1 && at <= region.lines.end)
            };
            if !waits.iter().any(is_held) {
                let path = file.path();
                let text = format!(
                    "{}'s lines in {path} are free now. Read the file again (cat {}), then redo your change.",
                    self.name(owner),
                    path.quoted()
                );
                self.transact(|workspace| {
                    workspace
                        .send(session, None, text)
                        .and_then(|()| workspace.journal.end_waits(session, id, Some(owner)))
                })?;
            }
        }
        self.journal.messages(session, false)
    }

    /// Each owner hears once, for as long as the refused agent is waiting for it in this file.
    pub(super) fn start_waiting(&mut self, id: FileId, waiter: SessionId, regions: &[Region]) -> Result<()> {
        let mut told: Vec<_> =
            self.journal.waits(waiter)?.into_iter().filter(|wait| wait.file == id).map(|wait| wait.owner).collect();
        let file = self.loaded(id);
        for region in regions {
            let live = file.weave.live();
            self.journal.add_wait(
                waiter,
                &Wait { file: id, owner: region.owner, anchor: live.get(region.lines.start).or(live.last()).copied() },
            )?;
            if !told.contains(&region.owner) {
                told.push(region.owner);
                let (name, path) = (self.name(waiter), file.path());
                let intent = report::reason(self.session(waiter).and_then(|session| session.intent.as_deref()));
                let text = format!(
                    "{name} was refused at {} of {path}, which you hold{intent}\nIf you are done there: ortak release {}",
                    region.place(),
                    path.quoted()
                );
                self.journal.add_message(self.heir(region.owner), None, &text, Some(&wanted(id, waiter)), None)?;
            }
        }
        Ok(())
    }

    /// The refused program got through another way.
    pub(super) fn stop_waiting(&self, id: FileId, waiter: SessionId) -> Result<()> {
        self.journal.end_waits(waiter, id, None)?;
        self.journal.withdraw_messages(&wanted(id, waiter))
    }

    /// Called before the patch is applied.
    pub(super) fn tell_losers(&self, id: FileId, actor: &Actor, patch: &Patch, landing: LandingId) -> Result<()> {
        let (weave, mut lost) = (&self.loaded(id).weave, BTreeMap::<_, usize>::new());
        for hunk in &patch.hunks {
            for (removed, &line) in hunk.removed.iter().zip(&weave.live()[hunk.at..]) {
                // A formatter's rewrite is still credited to the owner.
                let credit =
                    weave.line(line).uncommitted().map(|mark| mark.credit).filter(|credit| credit.reformat.is_none());
                if let Some(owner) = credit
                    .map(|credit| credit.author)
                    .filter(|&owner| owner.is_agent() && owner != actor.session && owner != removed.credit.author)
                {
                    *lost.entry(owner).or_default() += 1;
                }
            }
        }
        let (name, path) = (self.name(actor.session), &patch.after.path);
        for (owner, lines) in
            lost.into_iter().filter(|&(owner, _)| self.heir(owner) != actor.session && !self.config.is_generated(path))
        {
            let intent = report::reason(self.session(actor.session).and_then(|session| session.intent.as_deref()));
            let text = format!(
                "{name} changed or removed {} of yours in {path}{intent}\nSee how: ortak catchup {}",
                text::count(lines, "line"),
                path.quoted()
            );
            self.journal.add_message(
                self.heir(owner),
                None,
                &text,
                Some(&format!("lost {} {}", id.0, actor.session.0)),
                Some(landing),
            )?;
        }
        Ok(())
    }
}
