//! Asks the weaves whose work some inputs are. The thread must have no path locked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::engine::ledger::File;
use crate::engine::live::Live;
use crate::rules::weave::Span;
use crate::rules::{RepoPath, Result, Revision, SessionId, Time, text};
use crate::store::journal::{FileId, Inputs};

/// How many places a note names.
const MAX_NAMED: usize = 5;

/// What one uncommitted landing did for one task.
#[derive(Clone)]
pub struct Work {
    pub file: FileId,
    pub path: RepoPath,
    pub ships_with: SessionId,
    pub rev: Revision,
    pub time: Time,
    pub is_published: bool,
}

/// Lists, oldest first, the uncommitted work that a reader of these revisions got.
pub fn work_in(file: &File, span: Span) -> Vec<Work> {
    let mut landings = BTreeMap::new();
    for effect in file.weave.effects_within(span) {
        landings.insert((effect.mark.rev, effect.mark.credit.ships_with), effect.mark);
    }
    let mut work = Vec::new();
    for ((rev, ships_with), mark) in landings {
        work.push(Work {
            file: file.id(),
            path: file.path().clone(),
            ships_with,
            rev,
            time: file.weave.step(rev).map(|step| step.time).unwrap_or_default(),
            is_published: file.publish_of(mark).is_some(),
        });
    }
    work
}

/// Finds the ignored files that left-out work has gone into, each with one piece of that work.
pub fn made_from(live: &Live, is_left_out: &dyn Fn(&Work) -> bool) -> Result<BTreeMap<RepoPath, Work>> {
    // The files of one program share their inputs.
    let mut groups = FxHashMap::<_, (Arc<Inputs>, Vec<RepoPath>)>::default();
    for (path, inputs) in live.ledger.outputs.all() {
        if !live.ledger.is_tracked(&path) {
            groups.entry(Arc::as_ptr(&inputs)).or_insert((inputs, Vec::new())).1.push(path);
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    let mut found = BTreeMap::new();
    if groups.is_empty() {
        return Ok(found);
    }
    live.ledger.each_pending(|file| {
        let mut by_span = FxHashMap::default();
        groups.retain_mut(|(inputs, paths)| {
            let Some(span) = inputs.span_of(file.id(), &file.weave) else { return true };
            let left_out = by_span.entry(span).or_insert_with(|| work_in(file, span).into_iter().find(is_left_out));
            let Some(work) = left_out else { return true };
            found.extend(paths.drain(..).map(|path| (path, work.clone())));
            false
        });
        Ok(())
    })?;
    found.retain(|path, _| live.sources.disk.fingerprint(path).is_ok_and(|found| found.is_file()));
    Ok(found)
}

/// Tells a command that has failed in a view which of the checkout's ignored files it lacked.
pub fn left_out_note(live: &Live, left_out: &BTreeMap<RepoPath, Work>) -> Option<String> {
    if left_out.is_empty() {
        return None;
    }
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for path in left_out.keys() {
        places.entry(outermost_ignored(live, path)).or_default().push(path);
    }
    let mut names = Vec::new();
    for (place, paths) in places.iter().take(MAX_NAMED) {
        names.push(match paths[..] {
            [path] => path.to_string(),
            _ => format!("{} in {place}/", text::count(paths.len(), "file")),
        });
    }
    if places.len() > MAX_NAMED {
        names.push(format!("and {} more", places.len() - MAX_NAMED));
    }
    let owners: BTreeSet<_> = left_out.values().map(|work| live.roster.name(work.ships_with.task())).collect();
    Some(format!(
        "this view lacks ignored files that were made by programs which had read the work of {}: {}. \
         If the command needs them, have it make them again, as it would in a fresh clone.",
        Vec::from_iter(owners).join(" and "),
        names.join(", ")
    ))
}

fn outermost_ignored(live: &Live, path: &RepoPath) -> RepoPath {
    let mut place = path.clone();
    while !place.parent().is_root() && !live.ledger.folder_is_tracked(&place.parent()) {
        place = place.parent();
    }
    place
}
