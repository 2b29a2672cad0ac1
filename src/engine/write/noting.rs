//! Passes opens and edits on to `engine::inputs`, and to the list of the ignored files that have lately been read.

use std::sync::Arc;

use bstr::ByteSlice;

use super::entering;
use super::writes::Writes;
use crate::engine::inputs::Feed;
use crate::rules::save::Edit;
use crate::rules::{RepoPath, Time};
use crate::store::journal::{Inputs, Output};
use crate::store::kept::{self, Companion, Place};
use crate::system::caller::{Caller, Role};
use crate::system::config::is_lockfile;
use crate::system::git::is_dependency_folder;

const MANIFESTS: &str = "package.json pnpm-workspace.yaml pyproject.toml setup.py setup.cfg Pipfile";

/// Python keeps its compiled modules in folders with this name.
const PYTHON_CACHE: &[u8] = b"__pycache__";

/// An open for reading that is still to be noted, because that takes a look at the reader's pipeline.
#[must_use]
pub struct Unnoted {
    reader: Arc<Caller>,
    read: Option<Arc<Inputs>>,
    /// The file may hold secrets.
    is_private: bool,
}

impl Unnoted {
    /// With `may_wait` it follows the pipeline, which no thread that takes requests may do.
    pub fn note(self, writes: &Writes, may_wait: bool) {
        if self.is_private && may_wait {
            writes.sources.ignored_reads.follow(&self.reader);
        }
        if let Some(read) = &self.read {
            writes.processes.find_route(&writes.callers, &self.reader, may_wait);
            writes.processes.note_read(&self.reader, read);
            // The chores forget the processes that have ended.
            writes.ledger.call_for_chores();
        }
    }
}

/// Call this at each open of a file that can be read.
pub fn note_open(writes: &Writes, tid: u32, path: &RepoPath) -> Option<Unnoted> {
    let mut unnoted = None;
    if let Some(reader) = entering::note_private_read(writes, tid, path) {
        unnoted = Some(Unnoted { reader, read: None, is_private: true });
    }
    let Some(read) = inputs_at(writes, path) else { return unnoted };
    let reader = writes.callers.identify(tid);
    if !may_build(&reader) {
        return unnoted;
    }
    if writes.processes.has_route(&reader) {
        writes.processes.note_read(&reader, &read);
        return unnoted;
    }
    Some(Unnoted { reader, read: Some(read), is_private: unnoted.is_some() })
}

fn may_build(caller: &Caller) -> bool {
    !matches!(caller.role, Role::Harness | Role::Viewer) && !caller.process.is_git() && !caller.process.is_ortak()
}

/// Returns what a reader of the file gets.
fn inputs_at(writes: &Writes, path: &RepoPath) -> Option<Arc<Inputs>> {
    let source = python_source(path);
    let path = source.as_ref().unwrap_or(path);
    let made_from = writes.ledger.outputs.inputs_of(path);
    let Some((file, rev)) = writes.ledger.uncommitted_at(path) else { return made_from };
    let mut inputs = Inputs::of_read(file, rev, is_manifest(path));
    if let Some(made_from) = made_from {
        inputs.add(&made_from, Time::now());
    }
    Some(Arc::new(inputs))
}

/// Python opens a compiled module in place of its source, and uses it only while that is unchanged. So the one stands for
/// the other, and has nothing else of what its writer had read.
fn python_source(path: &RepoPath) -> Option<RepoPath> {
    if path.parts().nth_back(1) != Some(PYTHON_CACHE) {
        return None;
    }
    let (module, _) = path.name().split_once_str(".")?;
    Some(path.parent().parent().join(&[module, b".py"].concat()))
}

fn is_manifest(path: &RepoPath) -> bool {
    let name = path.name();
    is_lockfile(path)
        || MANIFESTS.split(' ').any(|known| known.as_bytes() == name)
        || (name.starts_with(b"requirements") && name.ends_with(b".txt"))
}

/// Call this before each edit through a handle. `path` gives `None` for a file that has been deleted.
pub fn note_edit(
    writes: &Writes,
    feed: &Feed,
    tid: u32,
    edit: Edit,
    is_tracked: bool,
    path: impl Fn() -> Option<RepoPath>,
) {
    if is_tracked {
        writes.sources.ignored_reads.note_write(&writes.callers, tid, &path);
    }
    let outputs = &writes.ledger.outputs;
    if matches!(edit, Edit::Truncate(0)) {
        feed.clear();
        if !outputs.is_empty()
            && let Some(path) = path()
        {
            outputs.forget(&path);
        }
        return;
    }
    let Some(known) = writes.processes.news_for(&writes.callers, feed, tid) else { return };
    if known.all.is_empty() {
        return;
    }
    let Some(path) = path() else { return };
    if path.is_private() || python_source(&path).is_some() {
        return;
    }
    // A view has the packages of its own manifests, so an install's many files needn't be listed.
    let is_installed = path.parts().any(|part| is_dependency_folder(part) || part == b"site-packages");
    let inputs = if is_installed { &known.beyond_manifests } else { &known.all };
    if inputs.is_empty() {
        return;
    }
    // An editor has read every file that its person has looked at, and saves only what that person has typed.
    let is_text = matches!(edit, Edit::Write { data, .. } if !data.contains(&0));
    if is_text && Place::by_name(&path) == Place::Other && known.writer.may_be_persons_editor() {
        return;
    }
    let command = known.writer.origin.chain.first().copied();
    let output = Output { inputs: Arc::clone(inputs), command, recipe: known.recipe };
    // Any program that has the database open may copy its log into it.
    if let Some(Companion::Log(database)) = kept::companion(&writes.sources.disk, &path) {
        outputs.add(&database, output.clone());
    }
    outputs.add(&path, output);
}
