//! Finds the uses on one task's new lines that another task's change has made fail.

use std::collections::BTreeMap;

use serde::Serialize;

use super::altered::altered_in;
use super::causes::{Attempt, Cause};
use super::scene::Scene;
use super::version::Version;
use crate::rules::code::{self, Lookup, Resolver, Use, Words};
use crate::rules::weave::{LineId, Mark};
use crate::rules::{RepoPath, SessionId, Time};

pub struct Break {
    pub name: String,
    pub fault: Fault,
    /// Where it was defined, and the change there.
    pub defined_in: RepoPath,
    pub change: Mark,
    pub changed: Time,
    /// Where it is used, counted from 1, and the mark that wrote that line.
    pub used_in: RepoPath,
    pub line: usize,
    pub writing: Mark,
}

/// From the milder to the graver.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Fault {
    Signature,
    Removed,
}

/// A use on an uncommitted line.
struct NewUse<'a> {
    file: usize,
    line: LineId,
    writing: &'a Mark,
    used: &'a Use,
}

/// Returns the breaks in the whole scene.
pub fn breaks(scene: &Scene) -> Vec<Break> {
    let committed = Version::committed(scene);
    let now = Version::now(scene);
    let mut tasks = BTreeMap::<_, Vec<_>>::new();
    let mut files = Vec::new();
    for (file, weave) in scene.weaves.iter().enumerate() {
        let Some(family) = code::family_of(&weave.shape().path) else { continue };
        let known = tasks.entry(family).or_default();
        for mark in weave.pending_marks() {
            if !known.contains(&mark.credit.ships_with.task()) {
                known.push(mark.credit.ships_with.task());
            }
        }
        files.push((file, family));
    }
    files.retain(|(_, family)| tasks[family].len() > 1);
    let mut altered = Words::default();
    for &(file, _) in &files {
        altered.extend(&altered_in(&committed, &now, file));
    }
    breaks_in(&now, files.into_iter().map(|(file, _)| file), &altered)
}

/// Returns the breaks in these files, of which each is about one of the `altered` names.
pub(super) fn breaks_in(now: &Version, files: impl Iterator<Item = usize>, altered: &Words) -> Vec<Break> {
    let scene = now.scene;
    let resolver = Resolver::new(now);
    let mut earlier = Earlier { scene, alone: BTreeMap::new(), then: BTreeMap::new() };
    let mut breaks = Vec::new();
    if altered.is_empty() {
        return breaks;
    }
    for file in files {
        let (Some(outline), Some(text)) = (now.outline_of(file), now.text_of(file)) else { continue };
        for used in &outline.uses {
            let Some(&line) = text.lines.get(used.line) else { continue };
            let Some(writing) = scene.weaves[file].line(line).uncommitted() else { continue };
            if writing.credit.reformat.is_some() || !used.clues(&outline).iter().any(|clue| altered.has_any_of(clue)) {
                continue;
            }
            let new = NewUse { file, line, writing, used };
            let attempt = Attempt::new(now, &resolver, file, line, used);
            if let Some(cause) = earlier.cause(&new, &attempt) {
                breaks.push(Break {
                    name: cause.name().to_owned(),
                    fault: if matches!(cause.lookup, Lookup::Call(_)) { Fault::Signature } else { Fault::Removed },
                    defined_in: cause.found.path,
                    change: cause.mark,
                    changed: scene.time_of(cause.file, &cause.mark),
                    used_in: scene.weaves[file].shape().path.clone(),
                    line: used.line + 1,
                    writing: *writing,
                });
            }
        }
    }
    breaks
}

/// The versions in which a use may have worked.
struct Earlier<'a> {
    scene: &'a Scene<'a>,
    /// `HEAD` with each task's own work.
    alone: BTreeMap<SessionId, Version<'a>>,
    /// The checkout when a line was written.
    then: BTreeMap<Time, Version<'a>>,
}

impl Earlier<'_> {
    /// Returns another task's mark without which the use would work.
    fn cause(&mut self, new: &NewUse, attempt: &Attempt) -> Option<Cause> {
        if attempt.trail.stop.is_none() && attempt.trail.callee().is_none() {
            return None;
        }
        let scene = self.scene;
        let task = new.writing.credit.ships_with.task();
        let written = scene.time_of(new.file, new.writing);
        let alone = self
            .alone
            .entry(task)
            .or_insert_with(|| Version::new(scene, move |_, _, mark| mark.credit.ships_with.task() == task));
        let then = self.then.entry(written).or_insert_with(|| Version::at(scene, written));
        // The definition that a line was written against has the last word on types.
        for (version, minds_types) in [(&*alone, false), (&*then, true)] {
            let before = Attempt::new(version, &Resolver::new(version), new.file, new.line, new.used);
            let mut causes = before.causes(attempt);
            if causes.is_empty() && minds_types {
                causes = before.retypings(attempt);
            }
            // An inherited member may stand in for one that has gone.
            let may_be_inherited =
                |cause: &Cause| attempt.trail.is_guess && code::is_common_member(cause.lookup.name());
            causes.retain(|cause| {
                cause.mark.credit.ships_with.task() != task
                    && !attempt.version.may_hide(cause)
                    && !may_be_inherited(cause)
            });
            if !causes.is_empty() {
                return causes.into_iter().next();
            }
        }
        None
    }
}
