//! Which work ships, file by file, and whose work it needs. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use super::branches::Commits;
use super::outcome::Reason;
use super::requests::{Pending, Survey};
use crate::rules::weave::{LineId, Mark, Need, Shape, Share, Snapshot, Split};
use crate::rules::{RepoPath, Revision, SessionId};
use crate::store::journal::Loan;

/// What a commit is to be made of.
pub struct Selection<'a> {
    pub survey: &'a Survey,
    pub group: &'a [SessionId],
    /// The publishes that the commit's parent holds.
    pub present: &'a Commits,
    /// The publishes that any branch or the base holds.
    pub surviving: &'a Commits,
    pub exclude: &'a [RepoPath],
    /// Unless it is empty, all other paths are excluded.
    pub only: &'a [RepoPath],
}

/// A file in which the group has unpublished work.
pub struct Change<'a> {
    /// Its place in the survey.
    pub index: usize,
    pub file: &'a Pending,
    pub before: Snapshot,
    pub after: Snapshot,
    /// Each with the file in which the needed work was done.
    pub needs: Vec<(&'a Pending, Need)>,
    /// Why it stays behind whatever the branch is stacked on.
    pub left_out: Option<Reason>,
}

impl Change<'_> {
    pub fn path(&self) -> &RepoPath {
        if self.after.mode.is_none() && self.before.mode.is_some() { &self.before.path } else { &self.after.path }
    }

    /// Whether the file ends up at a path where it wasn't.
    pub fn arrives(&self) -> bool {
        self.after.mode.is_some() && (self.before.mode.is_none() || self.before.path != self.after.path)
    }

    pub fn is_empty(&self) -> bool {
        is_same(&self.before, &self.after)
    }
}

fn is_same(a: &Snapshot, b: &Snapshot) -> bool {
    a == b || a.mode.or(b.mode).is_none()
}

impl<'a> Selection<'a> {
    pub fn share(&self, file: &Pending, mark: &Mark) -> Share {
        let is_in = |commits: &Commits| {
            file.commits_with(mark.credit.ships_with, mark.rev).any(|commit| commits.contains(commit))
        };
        let is_intended = file
            .intended
            .as_ref()
            .filter(|_| mark.credit.ships_with == self.survey.session)
            .is_none_or(|revs| [mark.rev, mark.credit.since].iter().any(|rev| revs.binary_search(rev).is_ok()));
        if is_in(self.present) {
            Share::Present
        } else if file.parked.iter().any(|cleaning| cleaning.covers(mark)) {
            Share::LeftOut
        } else if self.group.contains(&mark.credit.ships_with) && !is_in(self.surviving) && is_intended {
            Share::Shipping
        } else {
            Share::LeftOut
        }
    }

    fn loan_share(&self, loan: &Loan) -> Share {
        match &loan.commit {
            Some(commit) if self.present.contains(commit) => Share::Present,
            Some(commit) if self.surviving.contains(commit) => Share::LeftOut,
            _ if self.group.contains(&loan.session) => Share::Shipping,
            _ => Share::LeftOut,
        }
    }

    /// As [`Self::share`], for a line that may be borrowed.
    pub fn share_on(&self, file: &Pending, line: Option<LineId>, mark: &Mark) -> Share {
        let line = Loan::deciding_line(&file.loans, &file.weave, line, mark);
        let loans = || Loan::of(&file.loans, line, mark);
        let own = if loans().any(|loan| loan.is_given) { Share::LeftOut } else { self.share(file, mark) };
        loans().map(|loan| self.loan_share(loan)).fold(own, Share::min)
    }

    /// The loans in the file that ship.
    pub fn loans(&self, file: &'a Pending) -> impl Iterator<Item = &'a Loan> {
        file.loans.iter().filter(move |loan| self.loan_share(loan) == Share::Shipping && file.lent_mark(loan).is_some())
    }

    pub fn split(&self, file: &Pending) -> Split {
        file.weave.split_by_line(|line, mark| self.share_on(file, line, mark))
    }

    pub fn changes(&self) -> Vec<Change<'a>> {
        let has_work = |(_, file): &(usize, &'a Pending)| {
            let is_concerned = self.group.iter().any(|session| file.shippers.contains(session));
            (is_concerned && file.weave.pending_marks().any(|mark| self.share(file, mark) == Share::Shipping))
                || self.loans(file).next().is_some()
        };
        let mut changes: Vec<_> = self
            .survey
            .files
            .iter()
            .enumerate()
            .filter(has_work)
            .map(|(index, file)| self.change(index, file))
            .collect();
        self.need_room(&mut changes);
        changes
    }

    fn change(&self, index: usize, file: &'a Pending) -> Change<'a> {
        let mut split = self.split(file);
        let has_effect = !is_same(&split.before, &split.after) || !split.needs.is_empty();
        if file.is_generated && has_effect {
            // It ships whole, with whatever its writer put on earlier branches.
            split = file.weave.split(|mark| match self.share(file, mark) {
                Share::LeftOut if self.group.contains(&mark.credit.ships_with) => Share::Shipping,
                share => share,
            });
        }
        let Split { before, after, needs } = split;
        let is_among = |paths: &[RepoPath]| {
            paths.iter().any(|path| [&before, &after].iter().any(|it| it.path.below(path).is_some()))
        };
        let is_parked = |need: &Need| file.parked.iter().any(|it| it.session == need.owner && need.rev <= it.last);
        let left_out = if !has_effect {
            None
        } else if is_among(self.exclude) || !(self.only.is_empty() || is_among(self.only)) {
            Some(Reason::Excluded)
        } else if file.is_in_submodule {
            Some(Reason::Submodule)
        } else if file.is_ignored && after.mode.is_some() && after.path == *file.path() {
            Some(Reason::Ignored)
        } else if file.is_leftover {
            Some(Reason::Leftover)
        } else if needs.iter().any(is_parked) || (file.is_generated && self.has_parked(file)) {
            Some(Reason::Parked)
        } else if file.is_generated && !(needs.is_empty() && is_same(&after, &file.weave.current())) {
            Some(Reason::Generated)
        } else {
            None
        };
        let needs = needs.into_iter().filter(|_| left_out.is_none()).map(|need| (file, need)).collect();
        Change { index, file, before, after, needs, left_out }
    }

    fn has_parked(&self, file: &Pending) -> bool {
        file.parked.iter().any(|cleaning| self.group.contains(&cleaning.session))
    }

    /// A file can't take a path until whoever cleared it has shipped that.
    fn need_room(&self, changes: &mut [Change<'a>]) {
        let mut uncleared = BTreeMap::<RepoPath, Vec<_>>::new();
        for file in &self.survey.files {
            let leaves = |(mark, before, after): (&Mark, &Shape, &Shape)| {
                let is_gone = before.exists && (!after.exists || before.path != after.path);
                (is_gone && self.share(file, mark) == Share::LeftOut).then_some(Need {
                    owner: mark.credit.ships_with,
                    rev: mark.rev,
                    line: None,
                })
            };
            if let Some(need) = file.weave.pending_reshapings().find_map(leaves) {
                let stays = self.split(file).after;
                if stays.mode.is_some() {
                    uncleared.entry(stays.path).or_default().push((file, need));
                }
            }
        }
        for change in changes.iter_mut().filter(|change| change.left_out.is_none() && change.arrives()) {
            let path = &change.after.path;
            let above = std::iter::successors(Some(path.clone()), |path| (!path.is_root()).then(|| path.parent()));
            let below = uncleared.range(path.join(b"")..).take_while(|(other, _)| other.below(path).is_some());
            let in_the_way =
                above.filter_map(|path| uncleared.get(&path)).chain(below.map(|(_, files)| files)).flatten();
            change.needs.extend(in_the_way.filter(|(file, _)| file.id != change.file.id));
        }
    }

    /// The stretches of revisions in which each session's work in the file ships.
    pub fn runs(&self, file: &Pending) -> Vec<(SessionId, Revision, Revision)> {
        let landings: BTreeSet<_> = file
            .weave
            .pending_marks()
            .map(|mark| (mark.credit.ships_with, mark.rev, self.share(file, mark) == Share::Shipping))
            .collect();
        let landings: Vec<_> = landings.into_iter().collect();
        let runs = landings.chunk_by(|a, b| (a.0, a.2) == (b.0, b.2)).filter(|run| run[0].2);
        runs.map(|run| (run[0].0, run[0].1, run[run.len() - 1].1)).collect()
    }

    /// The sessions whose work in the file ships.
    pub fn sessions_in(&self, file: &'a Pending) -> Vec<SessionId> {
        let own = self.runs(file).into_iter().map(|(session, ..)| session);
        own.chain(self.loans(file).map(|loan| loan.session)).collect::<BTreeSet<_>>().into_iter().collect()
    }
}
