//! The checkout as it was between any two recent landings, and the search for the one that broke it.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::views::Composer;
use crate::engine::live::{Live, Request};
use crate::rules::weave::{Line, Share, Weave};
use crate::rules::{Error, Insight, RepoPath, Result, Revision, Time};
use crate::store::journal::{FileId, Landing, LandingFilter};
use crate::system::caller::Caller;
use crate::work::view::View;

/// Asks for the landings after a moment, and the histories of their files.
#[derive(Serialize, Deserialize)]
pub enum Since {
    Time(Time),
    Revision(RepoPath, Revision),
    /// Today's `HEAD`, and then the landings that it lacks.
    Commit,
}

#[derive(Serialize, Deserialize)]
pub struct Past {
    /// Oldest first.
    pub landings: Vec<(FileId, Moment)>,
    /// The places among them at which another command begins.
    command_starts: BTreeSet<usize>,
    weaves: BTreeMap<FileId, Weave>,
    /// Each state is today's `HEAD` with the work so far, and not the checkout as it was then.
    is_on_head: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Moment {
    pub session: String,
    pub path: RepoPath,
    pub rev: Revision,
    pub time: Time,
    pub command: Option<String>,
}

impl Since {
    /// Returns the landings from that moment on, oldest first.
    fn landings(&self, live: &Live) -> Result<Vec<Landing>> {
        match self {
            Self::Time(time) => landings_from(live, Time(time.0.saturating_add(1))),
            Self::Revision(path, rev) => landings_after(live, path, *rev),
            Self::Commit => uncommitted_landings(live),
        }
    }
}

fn landings_from(live: &Live, time: Time) -> Result<Vec<Landing>> {
    let filter = LandingFilter { since: Some(time), insight: Insight::Everyone, ..LandingFilter::default() };
    live.journal.read()?.landings(&filter)
}

/// Revision 0 is the file as it was before its first landing.
fn landings_after(live: &Live, path: &RepoPath, rev: Revision) -> Result<Vec<Landing>> {
    let landed = rev.max(Revision(1));
    let mut named = None;
    if let Some(id) = live.ledger.find(path)? {
        named = live.journal.read()?.landing(id, landed)?;
    }
    let named = named.ok_or_else(|| {
        Error::new(format!("{path} has no revision {landed}"))
            .hint(format!("`ortak log {}` lists its revisions.", path.quoted()))
    })?;
    let mut landings = landings_from(live, named.time)?;
    if let Some(at) = landings.iter().position(|landing| landing.file == named.file && landing.rev == landed) {
        landings.drain(..at + usize::from(rev == landed));
    }
    Ok(landings)
}

fn uncommitted_landings(live: &Live) -> Result<Vec<Landing>> {
    let mut uncommitted = BTreeSet::new();
    let mut first = Time::now();
    live.ledger.each_pending(|file| {
        for mark in file.weave.pending_marks() {
            if uncommitted.insert((file.id(), mark.rev))
                && let Some(step) = file.weave.step(mark.rev)
            {
                first = first.min(step.time);
            }
        }
        Ok(())
    })?;
    let mut landings = landings_from(live, first)?;
    landings.retain(|landing| uncommitted.contains(&(landing.file, landing.rev)));
    Ok(landings)
}

impl Request for Since {
    type Reply = Past;
    const NAME: &str = "past";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Past> {
        live.command(caller)?;
        let mut past = Past {
            landings: Vec::new(),
            command_starts: BTreeSet::new(),
            weaves: BTreeMap::new(),
            is_on_head: matches!(self, Self::Commit),
        };
        let insight = live.roster.insight(caller);
        let mut last_command = None;
        for landing in self.landings(live)? {
            if let Entry::Vacant(place) = past.weaves.entry(landing.file) {
                let has_changed_since = |line: &Line| line.marks().last().is_some_and(|mark| mark.rev >= landing.rev);
                let weave = live.ledger.with_file(landing.file, |file| file.weave.detached(has_changed_since))?;
                let Some(weave) = weave else { continue };
                place.insert(weave);
            }
            let this_command = Some((landing.session, landing.command.clone()));
            if this_command != last_command {
                past.command_starts.insert(past.landings.len());
                last_command = this_command;
            }
            let moment = Moment {
                session: live.roster.name(landing.session),
                path: landing.patch.after.path,
                rev: landing.rev,
                time: landing.time,
                command: if insight.covers(landing.session) { landing.command } else { None },
            };
            past.landings.push((landing.file, moment));
        }
        Ok(past)
    }
}

impl Past {
    /// Returns the view in which the first `count` of the landings have been made.
    pub fn view(&self, composer: &Composer, count: usize) -> Result<View> {
        let later = &self.landings[count..];
        let mut first_left_out = BTreeMap::new();
        for (id, moment) in later {
            first_left_out.entry(*id).or_insert(moment.rev);
        }
        let mut states = Vec::new();
        for (id, weave) in &self.weaves {
            let state = match first_left_out.get(id) {
                None => weave.current(),
                Some(&end) if self.is_on_head => {
                    weave.split(|mark| if mark.rev < end { Share::Shipping } else { Share::LeftOut }).after
                }
                Some(end) => weave.at(end.previous().min(weave.rev())),
            };
            states.push((*id, weave, state));
        }
        for file in &composer.survey.files {
            if !file.is_ignored && !self.weaves.contains_key(&file.id) {
                states.push((file.id, &file.weave, file.weave.current()));
            }
        }
        let mut view = composer.of_files(states.into_iter())?;
        view.holds.only_before = later.first().map(|(_, moment)| moment.time);
        Ok(view)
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
            is_on_head: false,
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
