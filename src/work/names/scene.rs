//! The files that lookups can reach, and the outlines that have been made of them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use git2::Oid;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::rules::code::{self, MAX_BYTES, Obstacle, Outline, Words};
use crate::rules::weave::{LineId, Mark, Mode, Weave};
use crate::rules::{RepoPath, Time};
use crate::system::git::Project;

/// What one command, or one round of the daemon's, has read so far.
#[derive(Default)]
pub struct Index {
    /// The key is a hash of a file's name and its text, so versions share the files that they have alike.
    outlines: RefCell<FxHashMap<u64, Option<Rc<Outline>>>>,
    blobs: RefCell<FxHashMap<Oid, Rc<[u8]>>>,
    passed_over: RefCell<BTreeMap<RepoPath, Obstacle>>,
}

pub struct Scene<'a> {
    pub index: &'a Index,
    project: &'a Project,
    head: Option<Oid>,
    /// A file is known by its place in this list.
    pub weaves: Vec<&'a Weave>,
    /// The paths at which `HEAD` has those files.
    woven: FxHashSet<&'a RepoPath>,
}

impl Index {
    pub fn outline(&self, path: &RepoPath, text: &[u8]) -> Option<Rc<Outline>> {
        let mut hasher = DefaultHasher::new();
        (path.name(), text).hash(&mut hasher);
        let mut outlines = self.outlines.borrow_mut();
        let outline = outlines.entry(hasher.finish()).or_insert_with(|| match code::outline(path, text)? {
            Ok(outline) => Some(Rc::new(outline)),
            Err(obstacle) => {
                self.pass_over(path, obstacle);
                None
            }
        });
        outline.clone()
    }

    /// Reads the blob that a commit has at this path, unless it is too large to parse.
    pub fn blob(&self, project: &Project, path: &RepoPath, blob: Oid) -> Option<Rc<[u8]>> {
        if let Some(known) = self.blobs.borrow().get(&blob) {
            return Some(Rc::clone(known));
        }
        if project.blob_size(blob).ok()? > MAX_BYTES as u64 {
            self.pass_over(path, Obstacle::Size);
            return None;
        }
        let text: Rc<[u8]> = project.blob(blob).ok()?.into();
        self.blobs.borrow_mut().insert(blob, Rc::clone(&text));
        Some(text)
    }

    pub(super) fn has_parsed(&self) -> bool {
        self.outlines.borrow().capacity() > 0
    }

    /// Lets go of the outlines.
    pub(super) fn forget(&self) {
        self.outlines.borrow_mut().clear();
    }

    pub(super) fn pass_over(&self, path: &RepoPath, obstacle: Obstacle) {
        self.passed_over.borrow_mut().insert(path.clone(), obstacle);
    }

    /// Returns a sentence for each file that was wanted and couldn't be read.
    pub fn warnings(&self) -> Vec<String> {
        let passed_over = self.passed_over.borrow();
        passed_over.iter().map(|(path, why)| format!("the names in {path} weren't checked, because {why}")).collect()
    }
}

impl<'a> Scene<'a> {
    pub fn new(index: &'a Index, project: &'a Project, head: Option<Oid>, weaves: Vec<&'a Weave>) -> Self {
        let woven = weaves.iter().map(|weave| weave.head_shape()).filter(|it| it.exists).map(|it| &it.path).collect();
        Self { index, project, head, weaves, woven }
    }

    /// Whether `HEAD` has a file here that no weave speaks for.
    pub(super) fn is_untouched(&self, path: &RepoPath) -> bool {
        !self.woven.contains(path) && self.project.entry(self.head, path).is_ok_and(|entry| entry.is_some())
    }

    pub(super) fn has_folder(&self, path: &RepoPath) -> bool {
        self.project.folder(self.head, path).is_ok_and(|folder| !folder.is_empty())
    }

    pub(super) fn untouched_in(&self, folder: &RepoPath) -> Vec<RepoPath> {
        let Ok(entries) = self.project.folder(self.head, folder) else { return Vec::new() };
        let paths = entries.iter().filter(|(_, entry)| entry.is_file()).map(|(name, _)| folder.join(name));
        paths.filter(|path| !self.woven.contains(path)).collect()
    }

    pub(super) fn untouched_text(&self, path: &RepoPath) -> Option<Rc<[u8]>> {
        let entry = self.project.entry(self.head, path).ok()??;
        if self.woven.contains(path) || Mode::from_bits(entry.mode) == Mode::Symlink {
            return None;
        }
        self.index.blob(self.project, path, entry.oid)
    }

    pub fn time_of(&self, file: usize, mark: &Mark) -> Time {
        self.weaves[file].step(mark.rev).map_or(Time(0), |step| step.time)
    }

    /// Returns the words of the file's paths and of every line that it has had.
    pub fn words_of(&self, file: usize) -> Words {
        let weave = self.weaves[file];
        let mut words = Words::default();
        words.add(weave.shape().path.as_bytes());
        words.add(weave.head_shape().path.as_bytes());
        for id in weave.all() {
            words.add(line_text(weave, id));
        }
        words
    }
}

/// A weave's copy may lack a long line that neither the file nor `HEAD` has, so such a line reads as empty.
pub(super) fn line_text(weave: &Weave, id: LineId) -> &[u8] {
    match weave.text_at_hand(id) {
        [] => b"\n",
        text => text,
    }
}
