//! The checkout as it was between any two recent landings, and the search for the one that broke it.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::views::Composer;
use crate::engine::live::{Live, Request};
use crate::rules::weave::{Line, Weave};
use crate::rules::{Error, Insight, RepoPath, Result, Revision, Time};
use crate::store::journal::{FileId, LandingFilter};
use crate::system::caller::Caller;
use crate::work::view::View;

/// Asks for the landings after a moment, and the histories of their files.
#[derive(Serialize, Deserialize)]
pub enum Since {
    Time(Time),
    Revision(RepoPath, Revision),
    /// Just before the first landing that isn't committed.
    Commit,
}

#[derive(Serialize, Deserialize)]
pub struct Past {
    /// Oldest first.
    pub landings: Vec<(FileId, Moment)>,
    /// The places among them at which another command begins.
    command_starts: BTreeSet<usize>,
    weaves: BTreeMap<FileId, Weave>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Moment {
    pub session: String,
    pub path: RepoPath,
    pub rev: Revision,
    pub time: Time,
    pub command: Option<String>,
}

impl Request for Since {
    type Reply = Past;
    const NAME: &str = "past";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Past> {
        live.command(caller)?;
        let (ledger, mut mark) = (&live.ledger, None);
        let since = match self {
            Self::Time(time) => Time(time.0.saturating_add(1)),
            Self::Commit => {
                let mut first = Time::now();
                ledger.each_pending(|file| {
                    let rev = file.weave.pending_marks().map(|mark| mark.rev).min();
                    first = rev.and_then(|rev| file.weave.step(rev)).map_or(first, |step| step.time.min(first));
                    Ok(())
                })?;
                first
            }
            Self::Revision(path, rev) => {
                let (id, landed) = (ledger.find(&path)?, rev.max(Revision(1)));
                let landing = id.map(|id| live.journal.read()?.landing(id, landed)).transpose()?.flatten();
                let landing = landing.ok_or_else(|| {
                    Error::new(format!("{path} has no revision {landed}"))
                        .hint(format!("`ortak log {}` lists its revisions.", path.quoted()))
                })?;
                mark = Some((landing.file, landed, rev == landed));
                landing.time
            }
        };
        let filter = LandingFilter { since: Some(since), insight: Insight::Everyone, ..LandingFilter::default() };
        let mut landings = live.journal.read()?.landings(&filter)?;
        if let Some((file, rev, is_before)) = mark {
            let at = landings.iter().position(|landing| (landing.file, landing.rev) == (file, rev));
            landings.drain(..at.map_or(0, |at| at + usize::from(is_before)));
        }
        let mut past = Past { landings: Vec::new(), command_starts: BTreeSet::new(), weaves: BTreeMap::new() };
        let insight = live.roster.insight(caller);
        let mut last_command = None;
        for landing in landings {
            if let Entry::Vacant(place) = past.weaves.entry(landing.file) {
                let has_changed_since = |line: &Line| line.marks().last().is_some_and(|mark| mark.rev >= landing.rev);
                let weave = ledger.with_file(landing.file, |file| file.weave.detached(has_changed_since))?;
                let Some(weave) = weave else { continue };
                place.insert(weave);
            }
            let (session, path) = (live.roster.name(landing.session), landing.patch.after.path);
            let this_command = Some((landing.session, landing.command.clone()));
            if this_command != last_command {
                past.command_starts.insert(past.landings.len());
                last_command = this_command;
            }
            let command = if insight.covers(landing.session) { landing.command } else { None };
            let moment = Moment { session, path, rev: landing.rev, time: landing.time, command };
            past.landings.push((landing.file, moment));
        }
        Ok(past)
    }
}

impl Past {
    /// With the first `count` of its landings made.
    pub fn view(&self, composer: &Composer, count: usize) -> Result<View> {
        let revs: BTreeMap<_, _> =
            self.landings[count..].iter().rev().map(|(id, it)| (*id, it.rev.previous())).collect();
        let others =
            composer.survey.files.iter().filter(|file| !file.is_ignored && !self.weaves.contains_key(&file.id));
        let files = self.weaves.iter().map(|(id, weave)| (*id, weave)).chain(others.map(|file| (file.id, &file.weave)));
        let state = |id, weave: &Weave| weave.at(revs.get(&id).map_or(weave.rev(), |&rev| rev.min(weave.rev())));
        composer.of_files(files.map(|(id, weave)| (id, weave, state(id, weave))))
    }

    /// The landing after which `passes` stops holding. It steps by whole commands first, since half a rename never builds.
    pub fn bisect(&self, mut passes: impl FnMut(usize) -> Result<bool>) -> Result<&Moment> {
        let (landings, all) = (&self.landings, self.landings.len());
        if all == 0 {
            return Err(Error::new("there is no change to look through")
                .hint("Go further back with --since, as in --since 2h."));
        } else if passes(all)? {
            return Err(Error::new("the command passes with every change made, so none broke it")
                .hint("Give a command that fails in the checkout now."));
        } else if !passes(0)? {
            return Err(Error::new(format!("the command fails already before the first change, at {}", landings[0].1.time))
                .hint("Go further back with --since, as in --since 2h. It may need a file that was made since, such as a new test."));
        }
        let (mut good, mut bad) = (0, all);
        for by_commands in [true, false] {
            let places: Vec<_> =
                (good + 1..bad).filter(|at| !by_commands || self.command_starts.contains(at)).collect();
            let mut rest = &places[..];
            while let Some(&middle) = rest.get(rest.len() / 2) {
                if passes(middle)? {
                    (good, rest) = (middle, &rest[rest.len() / 2 + 1..]);
                } else {
                    (bad, rest) = (middle, &rest[..rest.len() / 2]);
                }
            }
        }
        Ok(&landings[good].1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn past(commands: impl Iterator<Item = usize>) -> Past {
        let moment = |(rev, command): (u32, usize)| Moment {
            session: "alice".into(),
            path: "a".into(),
            rev: Revision(rev),
            time: Time(0),
            command: Some(command.to_string()),
        };
        let commands: Vec<_> = commands.collect();
        let command_starts = (1..commands.len()).filter(|&at| commands[at - 1] != commands[at]).collect();
        Past {
            landings: (1..).zip(commands).map(|it| (FileId(1), moment(it))).collect(),
            command_starts,
            weaves: BTreeMap::new(),
        }
    }

    #[test]
    fn any_of_a_thousand_landings_is_found_in_twelve_runs() {
        let past = past(0..1000);
        for broken in 1..=1000 {
            let mut runs = 0;
            let found = past.bisect(|count| Ok((runs += 1, count < broken).1)).unwrap();
            assert!(found.rev.0 as usize == broken && runs <= 12);
        }
    }

    #[test]
    fn half_of_an_earlier_command_is_never_tried() {
        let past = past((0..100).map(|landing| landing / 10));
        assert_eq!(past.bisect(|count| Ok(count % 10 == 0 && count <= 70)).unwrap().rev, Revision(71));
    }
}
