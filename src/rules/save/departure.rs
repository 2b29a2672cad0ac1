//! Saves that begin by taking the file from its path, with a delete or a move to a backup, and then make it anew.

use std::ops::Range;

use crate::rules::{LIMITS, RepoPath, SessionId, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum How {
    Deleted,
    /// It went to a name that starts with its own, such as `a.c~`.
    BackedUp,
    /// It went to another name. That is a backup only if the same process goes on to fill the path.
    Renamed,
    /// It went to another folder, under its own name.
    Moved,
}

/// A file's leaving its path, which may be the first step of a save.
#[derive(Debug, Clone, Copy)]
pub struct Departure {
    how: How,
    session: SessionId,
    time: Time,
}

/// What it means when a file is put at the path that another has left.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    /// It is the next step of a save. The departure is taken back, so that the save is one landing.
    Resumes,
    /// It cuts into that session's save, whose next step would be refused and leave the file deleted.
    Interrupts(SessionId),
    /// It has nothing to do with the departure.
    Begins,
}

impl Departure {
    /// `to` is `None` for a delete.
    pub fn new(from: &RepoPath, to: Option<&RepoPath>, session: SessionId, time: Time) -> Self {
        let how = match to.map(RepoPath::name) {
            None => How::Deleted,
            Some(name) if name == from.name() => How::Moved,
            Some(name) if name.starts_with(from.name()) => How::BackedUp,
            Some(_) => How::Renamed,
        };
        Self { how, session, time }
    }

    /// A program can't take its next step during a pause, in which the mount has no daemon. So this moves the
    /// departure to the end of each pause that cuts into its time. It returns `None` if none does.
    pub fn across(self, pauses: &[Range<Time>]) -> Option<Self> {
        let mut time = self.time;
        for pause in pauses {
            if time <= pause.end && pause.start.since(time) < LIMITS.next_step {
                time = pause.end;
            }
        }
        if time == self.time { None } else { Some(Self { time, ..self }) }
    }

    pub fn is_backup(&self) -> bool {
        self.how == How::BackedUp
    }

    /// Says what it means that `session` fills the path now. `is_mover` is whether it does so with the process that
    /// made the departure, and `mover_runs` is whether that process is still there.
    pub fn meet(&self, session: SessionId, is_mover: bool, mover_runs: impl FnOnce() -> bool, now: Time) -> Arrival {
        if now.since(self.time) >= LIMITS.next_step {
            return Arrival::Begins;
        }
        if session != self.session {
            return if mover_runs() { Arrival::Interrupts(self.session) } else { Arrival::Begins };
        }
        match self.how {
            How::Deleted | How::BackedUp => Arrival::Resumes,
            How::Renamed if is_mover => Arrival::Resumes,
            How::Renamed | How::Moved => Arrival::Begins,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALICE: SessionId = SessionId(3);
    const BOB: SessionId = SessionId(4);

    fn departure(to: Option<&str>) -> Departure {
        Departure::new(&"src/a.c".into(), to.map(RepoPath::from).as_ref(), ALICE, Time(0))
    }

    #[test]
    fn only_a_delete_or_a_backup_begins_a_save() {
        for (to, by_mover, by_sibling) in [
            (None, Arrival::Resumes, Arrival::Resumes),
            (Some("src/a.c~"), Arrival::Resumes, Arrival::Resumes),
            (Some("src/b.c"), Arrival::Resumes, Arrival::Begins),
            (Some("old/a.c"), Arrival::Begins, Arrival::Begins),
        ] {
            assert_eq!(departure(to).meet(ALICE, true, || true, Time(1999)), by_mover, "{to:?}");
            assert_eq!(departure(to).meet(ALICE, false, || true, Time(1999)), by_sibling, "{to:?}");
        }
    }

    #[test]
    fn another_waits_only_while_the_save_may_go_on() {
        assert_eq!(departure(None).meet(BOB, false, || true, Time(1999)), Arrival::Interrupts(ALICE));
        assert_eq!(departure(None).meet(BOB, false, || false, Time(1)), Arrival::Begins);
        assert_eq!(departure(None).meet(BOB, false, || true, Time(2000)), Arrival::Begins);
    }
}
