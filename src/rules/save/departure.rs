//! Saves that begin by taking the file from its path, with a delete or a move to a backup, and then make it anew.

use std::ops::Range;

use crate::rules::{LIMITS, RepoPath, SessionId, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum How {
    Deleted,
    /// To a name that starts with its own, such as `a.c~`.
    BackedUp,
    /// To another name. That is a backup only if the same process goes on to fill the path.
    Renamed,
    /// To another folder, under its own name.
    Moved,
}

/// A file's leaving its path, which may be the first step of a save.
#[derive(Debug, Clone, Copy)]
pub struct Departure {
    how: How,
    session: SessionId,
    time: Time,
}

/// What putting a file at that path comes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    /// The departure is taken back, so that the save is one landing.
    Resumes,
    /// That session's next step would be refused, and leave the file deleted.
    Interrupts(SessionId),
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

    /// A save has its time afresh after each pause, in which the mount had no daemon. `None` if none has cut into it.
    pub fn across(self, pauses: &[Range<Time>]) -> Option<Self> {
        let cuts = |time: Time, pause: &Range<Time>| time <= pause.end && pause.start.since(time) < LIMITS.next_step;
        let time = pauses.iter().fold(self.time, |time, pause| if cuts(time, pause) { pause.end } else { time });
        (time != self.time).then_some(Self { time, ..self })
    }

    pub fn is_backup(&self) -> bool {
        self.how == How::BackedUp
    }

    /// `is_mover` says whether the process that made the departure is the one that arrives, and `mover_runs`
    /// whether it is still there.
    pub fn meet(&self, session: SessionId, is_mover: bool, mover_runs: impl FnOnce() -> bool, now: Time) -> Arrival {
        match self.how {
            _ if now.since(self.time) >= LIMITS.next_step => Arrival::Begins,
            _ if session != self.session && mover_runs() => Arrival::Interrupts(self.session),
            _ if session != self.session => Arrival::Begins,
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
            let meet = |is_mover| departure(to).meet(ALICE, is_mover, || true, Time(1999));
            assert_eq!((meet(true), meet(false)), (by_mover, by_sibling), "{to:?}");
        }
    }

    #[test]
    fn another_waits_only_while_the_save_may_go_on() {
        let meet = |runs, now| departure(None).meet(BOB, false, || runs, Time(now));
        assert_eq!(meet(true, 1999), Arrival::Interrupts(ALICE));
        assert_eq!([meet(false, 1), meet(true, 2000)], [Arrival::Begins; 2]);
    }
}
