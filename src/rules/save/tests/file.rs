//! A file and its gate in the plainest form: a set of numbered lines, and who last added or removed each.

use std::collections::{BTreeMap, BTreeSet};

use crate::rules::gate::Prefix;
use crate::rules::save::{Edit, Known, Reason, Refusal, SaveId, Since, Target, Way};
use crate::rules::{Error, Refused, Result, SessionId};

pub type Lines = BTreeSet<usize>;

/// One line's coming or going.
struct LineChange {
    save: SaveId,
    session: SessionId,
    time: usize,
}

struct Saving {
    session: SessionId,
    since: Since,
    /// What the file held after its last write.
    left: Option<Vec<u8>>,
    wrote_at: usize,
    is_abandoned: bool,
}

pub struct File {
    pub disk: Vec<u8>,
    /// On whose behalf the current event is.
    pub session: SessionId,
    width: usize,
    changes: BTreeMap<usize, Vec<LineChange>>,
    time: usize,
    seen: BTreeMap<SessionId, usize>,
    saving: Vec<(SaveId, Saving)>,
    /// The save that has been told that nothing could refuse it.
    cleared: Option<SaveId>,
    pub unlanded: Option<SaveId>,
}

impl File {
    pub fn new(lines: &Lines, width: usize) -> Self {
        let mut file = Self {
            disk: Vec::new(),
            session: SessionId::UNKNOWN,
            width,
            changes: BTreeMap::new(),
            time: 0,
            seen: BTreeMap::new(),
            saving: Vec::new(),
            cleared: None,
            unlanded: None,
        };
        file.disk = file.bytes(lines);
        file
    }

    pub fn bytes(&self, lines: &Lines) -> Vec<u8> {
        lines.iter().map(|line| format!("{line:7}{}", "\n".repeat(self.width - 7))).collect::<String>().into()
    }

    pub fn lines(&self, bytes: &[u8]) -> Lines {
        bytes.chunks(self.width).filter_map(|line| str::from_utf8(line.get(..7)?).ok()?.trim().parse().ok()).collect()
    }

    /// Whether the disk has all of every save that has touched it.
    pub fn is_whole(&self) -> bool {
        self.saving.iter().all(|(_, saving)| saving.left.is_none())
    }

    pub fn is_settled(&self) -> bool {
        self.saving.is_empty() && self.unlanded.is_none()
    }

    /// Whether a save that may still be rolled back has changed the line, other than the one that the session is making.
    pub fn is_out_for_now(&self, line: usize, session: SessionId) -> bool {
        let changes = self.changes.get(&line).map(Vec::as_slice).unwrap_or_default();
        self.saving.iter().any(|(save, saving)| {
            (saving.session != session || saving.is_abandoned) && changes.iter().any(|change| change.save == *save)
        })
    }

    pub fn show(&mut self, session: SessionId) -> Lines {
        self.seen.insert(session, self.time);
        self.lines(&self.disk)
    }

    fn is_unseen(&self, line: &usize) -> bool {
        let seen = self.seen.get(&self.session).copied().unwrap_or_default();
        let mut changes = self.changes.get(line).into_iter().flatten();
        changes.any(|change| change.session != self.session && change.time > seen)
    }

    fn judge(&self, bytes: &[u8]) -> Result<(), ()> {
        let old = self.lines(&self.disk);
        let new = self.lines(bytes);
        if old.symmetric_difference(&new).any(|line| self.is_unseen(line)) { Err(()) } else { Ok(()) }
    }

    fn saving(&mut self, save: SaveId) -> Option<&mut Saving> {
        self.saving.iter_mut().find(|(id, _)| *id == save).map(|(_, saving)| saving)
    }

    fn change(&mut self, save: SaveId, edit: impl FnOnce(&mut Vec<u8>)) {
        let old = self.lines(&self.disk);
        edit(&mut self.disk);
        self.time += 1;
        let Self { session, time, .. } = *self;
        for &line in old.symmetric_difference(&self.lines(&self.disk)) {
            let changes = self.changes.entry(line).or_default();
            if changes.pop_if(|last| last.save == save).is_none() {
                changes.push(LineChange { save, session, time });
            }
        }
        self.cleared.take_if(|cleared| *cleared != save);
        for (id, saving) in &mut self.saving {
            if *id == save {
                saving.left = Some(self.disk.clone());
                saving.wrote_at = time;
                saving.since = Since::Nothing;
            } else if saving.session != session {
                saving.since = Since::Another;
            }
        }
    }

    fn take_out(&mut self, save: SaveId) {
        if self.saving(save).and_then(|saving| saving.left.take()).is_none() {
            return;
        }
        let mut lines = self.lines(&self.disk);
        for (line, changes) in &mut self.changes {
            if changes.pop_if(|last| last.save == save).is_some() && !lines.remove(line) {
                lines.insert(*line);
            }
        }
        self.disk = self.bytes(&lines);
        self.unlanded = None;
        self.cleared = None;
        if let Some(saving) = self.saving(save) {
            saving.since = Since::Nothing;
        }
    }

    /// Whether a later save has written on top of this one.
    fn is_covered(&self, lower: &Saving) -> bool {
        lower.left.is_some() && self.saving.iter().any(|(_, it)| it.left.is_some() && it.wrote_at > lower.wrote_at)
    }

    fn settle_abandoned(&mut self) -> Result<()> {
        while let Some(&(save, _)) = self.saving.iter().find(|(_, it)| it.is_abandoned && !self.is_covered(it)) {
            self.take_out(save);
            self.saving.retain(|(id, _)| *id != save);
        }
        Ok(())
    }
}

impl Target for File {
    type Pass = Vec<u8>;
    type Objection = ();

    fn size(&mut self) -> Result<u64> {
        Ok(self.disk.len() as u64)
    }

    fn size_limit(&self) -> u64 {
        u64::MAX
    }

    fn read(&mut self) -> Result<Vec<u8>> {
        Ok(self.disk.clone())
    }

    fn is_binary(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn is_backup(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn since(&mut self, save: SaveId) -> Result<Since> {
        Ok(self.saving(save).map_or(Since::Own, |saving| saving.since))
    }

    fn left_by(&mut self, save: SaveId) -> Result<Option<Vec<u8>>> {
        Ok(self.saving(save).and_then(|saving| saving.left.clone()))
    }

    fn known(&mut self, _: SaveId) -> Result<Known> {
        let unseen = self.lines(&self.disk).iter().rev().take_while(|line| self.is_unseen(line)).count();
        Ok(Known { bytes: self.disk.clone(), seen_end: self.disk.len() - unseen * self.width })
    }

    fn admit(&mut self) -> Result<()> {
        Ok(())
    }

    fn is_clear(&mut self, save: SaveId) -> Result<bool> {
        if !self.changes.keys().any(|line| self.is_unseen(line)) {
            self.cleared = Some(save);
        }
        Ok(self.cleared == Some(save))
    }

    fn judge_emptying(&mut self, _: SaveId) -> Result<Result<(), ()>> {
        Ok(Ok(()))
    }

    fn judge_start(&mut self, _: SaveId, _: &[u8]) -> Result<Result<Prefix, ()>> {
        Ok(Ok(Prefix::MoreToCome))
    }

    fn judge_whole(&mut self, _: SaveId, bytes: &[u8]) -> Result<Result<Vec<u8>, ()>> {
        Ok(self.judge(bytes).map(|()| bytes.to_vec()))
    }

    fn judge_append(&mut self, save: SaveId, _: &[u8], _: bool) -> Result<Result<(), ()>> {
        self.cleared = Some(save);
        Ok(Ok(()))
    }

    fn judge_large(&mut self, _: SaveId) -> Result<Result<(), ()>> {
        panic!("this file has no size limit")
    }

    fn judge_update(&mut self, _: SaveId, _: Edit) -> Result<Result<(), ()>> {
        panic!("this file is text")
    }

    fn appeal(&mut self, _: SaveId, (): &()) -> Result<()> {
        Ok(())
    }

    fn make_way(&mut self, save: SaveId, way: Way) -> Result<()> {
        self.unlanded.take_if(|unlanded| *unlanded != save);
        if way == Way::Rewrite && self.saving(save).is_none() {
            let saving =
                Saving { session: self.session, since: Since::Nothing, left: None, wrote_at: 0, is_abandoned: false };
            self.saving.push((save, saving));
        }
        Ok(())
    }

    fn created(&mut self, save: SaveId, way: Way) -> Result<()> {
        self.make_way(save, way)
    }

    fn write(&mut self, save: SaveId, edit: Edit, _: Way) -> Result<()> {
        let only_grows = matches!(edit, Edit::Truncate(size) if size > self.disk.len() as u64);
        assert!(self.cleared == Some(save) || only_grows, "{edit:?} went around the gate");
        self.change(save, |disk| edit.apply_to(disk));
        self.unlanded = Some(save);
        Ok(())
    }

    fn write_plainly(&mut self, _: Edit) -> Result<()> {
        panic!("this file never leaves the checkout")
    }

    fn replace(&mut self, save: SaveId, pass: Vec<u8>, bytes: &[u8]) -> Result<()> {
        assert_eq!(pass, bytes, "the verdict was on other bytes");
        assert!(!bytes.contains(&0), "padding has landed");
        self.change(save, |disk| *disk = pass);
        self.unlanded = None;
        Ok(())
    }

    fn land(&mut self, save: SaveId) -> Result<bool> {
        if self.unlanded == Some(save) && self.disk.contains(&0) {
            assert!(self.saving(save).is_some(), "padding has landed");
            return Ok(false);
        }
        self.unlanded.take_if(|unlanded| *unlanded == save);
        Ok(true)
    }

    fn roll_back(&mut self, save: SaveId) -> Result<()> {
        self.take_out(save);
        self.settle_abandoned()
    }

    fn abandon(&mut self, save: SaveId) -> Result<()> {
        if let Some(saving) = self.saving(save) {
            saving.is_abandoned = true;
        }
        self.settle_abandoned()
    }

    fn end(&mut self, save: SaveId) -> Result<()> {
        self.saving.retain(|(id, _)| *id != save);
        self.settle_abandoned()
    }

    fn hand_off(&mut self, save: SaveId) -> Result<()> {
        self.end(save)
    }

    fn refuse(&mut self, refusal: Refusal<()>) -> Error {
        let why = if matches!(refusal.reason, Reason::Busy(_)) { Refused::Busy } else { Refused::Stale };
        Error::refused(why, "refused")
    }
}
