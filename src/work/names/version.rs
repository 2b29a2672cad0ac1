//! The files of a scene with some of its marks. Each is put together when it is first asked for.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::scene::{Scene, line_text};
use crate::rules::code::{self, Files, Obstacle, Outline};
use crate::rules::weave::{LineId, Mark, Mode, Share};
use crate::rules::{RepoPath, Time};

/// Says whether a version has a mark, which is in that file and on that line, unless it is on the file's shape.
type Choice<'a> = Box<dyn Fn(usize, Option<LineId>, &Mark) -> bool + 'a>;

pub struct Version<'a> {
    pub scene: &'a Scene<'a>,
    choice: Choice<'a>,
    /// Where it has each of the scene's files, and the other way round.
    paths: Vec<Option<RepoPath>>,
    files: BTreeMap<RepoPath, usize>,
    texts: RefCell<FxHashMap<RepoPath, Option<Rc<Text>>>>,
    mentions: RefCell<FxHashMap<String, Vec<RepoPath>>>,
}

pub struct Text {
    pub bytes: Rc<[u8]>,
    /// Its lines in the weave. A file with no weave has none.
    pub lines: Vec<LineId>,
    /// For each line of the weave, by its number, how many of these lines come before it.
    places: Vec<u32>,
    outline: OnceCell<Option<Rc<Outline>>>,
}

impl Text {
    /// Returns the line's index in this text, or where it would be.
    pub fn place_of(&self, id: LineId) -> usize {
        self.places.get(id.number() as usize).map_or(0, |&place| place as usize)
    }

    pub fn has(&self, id: LineId) -> bool {
        self.lines.get(self.place_of(id)) == Some(&id)
    }
}

impl<'a> Version<'a> {
    pub fn new(scene: &'a Scene<'a>, choice: impl Fn(usize, Option<LineId>, &Mark) -> bool + 'a) -> Self {
        let mut paths = Vec::new();
        let mut files = BTreeMap::new();
        for (file, weave) in scene.weaves.iter().enumerate() {
            let shape = weave.shape_with(|mark| choice(file, None, mark));
            if shape.exists {
                files.insert(shape.path.clone(), file);
            }
            paths.push(if shape.exists { Some(shape.path) } else { None });
        }
        Self { scene, choice: Box::new(choice), paths, files, texts: RefCell::default(), mentions: RefCell::default() }
    }

    /// The checkout as it is.
    pub fn now(scene: &'a Scene<'a>) -> Self {
        Self::new(scene, |_, _, _| true)
    }

    pub fn committed(scene: &'a Scene<'a>) -> Self {
        Self::new(scene, |_, _, _| false)
    }

    /// The checkout as it was at that time, as far as that work is still uncommitted.
    pub fn at(scene: &'a Scene<'a>, time: Time) -> Self {
        Self::new(scene, move |file, _, mark| scene.time_of(file, mark) <= time)
    }

    pub fn has(&self, file: usize, line: Option<LineId>, mark: &Mark) -> bool {
        (self.choice)(file, line, mark)
    }

    pub fn path_of(&self, file: usize) -> Option<&RepoPath> {
        self.paths[file].as_ref()
    }

    pub fn file_at(&self, path: &RepoPath) -> Option<usize> {
        self.files.get(path).copied()
    }

    pub fn text_of(&self, file: usize) -> Option<Rc<Text>> {
        self.text(self.path_of(file).filter(|path| self.file_at(path) == Some(file))?)
    }

    pub fn outline_of(&self, file: usize) -> Option<Rc<Outline>> {
        self.text_of(file)?;
        self.outline(self.path_of(file)?)
    }

    /// Returns `None` for all but source files and manifests.
    pub fn text(&self, path: &RepoPath) -> Option<Rc<Text>> {
        code::family_of(path)?;
        if let Some(known) = self.texts.borrow().get(path) {
            return known.clone();
        }
        let text = match self.file_at(path) {
            Some(file) => self.weave_text(path, file),
            None => self.scene.untouched_text(path).map(|bytes| Text {
                bytes,
                lines: Vec::new(),
                places: Vec::new(),
                outline: OnceCell::new(),
            }),
        };
        let text = text.map(Rc::new);
        self.texts.borrow_mut().insert(path.clone(), text.clone());
        text
    }

    fn weave_text(&self, path: &RepoPath, file: usize) -> Option<Text> {
        let weave = self.scene.weaves[file];
        if weave.byte_len().is_none_or(|length| length > code::MAX_BYTES) {
            self.scene
                .index
                .pass_over(path, if weave.byte_len().is_some() { Obstacle::Size } else { Obstacle::NoText });
            return None;
        }
        let share = |line, mark: &Mark| if self.has(file, line, mark) { Share::Shipping } else { Share::LeftOut };
        let (shape, lines) = weave.shipped_lines(share);
        if shape.mode == Mode::Symlink {
            return None;
        }
        let mut bytes = Vec::new();
        let mut places = Vec::new();
        let mut place = 0;
        for id in weave.all() {
            let number = id.number() as usize;
            places.resize(places.len().max(number + 1), 0);
            places[number] = place as u32;
            if lines.get(place) == Some(&id) {
                bytes.extend_from_slice(line_text(weave, id));
                place += 1;
            }
        }
        Some(Text { bytes: bytes.into(), lines, places, outline: OnceCell::new() })
    }

    fn woven_below<'b>(&'b self, folder: &'b RepoPath) -> impl Iterator<Item = &'b RepoPath> {
        let paths = self.files.range(folder.join(b"")..).map(|(path, _)| path);
        paths.take_while(move |path| path.below(folder).is_some())
    }
}

impl Files for Version<'_> {
    fn exists(&self, path: &RepoPath) -> bool {
        self.files.contains_key(path) || self.scene.is_untouched(path)
    }

    fn is_folder(&self, path: &RepoPath) -> bool {
        self.woven_below(path).next().is_some() || self.scene.has_folder(path)
    }

    fn files_in(&self, folder: &RepoPath) -> Vec<RepoPath> {
        let mut paths = self.scene.untouched_in(folder);
        paths.extend(self.woven_below(folder).filter(|path| path.parent() == *folder).cloned());
        paths
    }

    fn changed_with(&self, word: &str) -> Vec<RepoPath> {
        if let Some(known) = self.mentions.borrow().get(word) {
            return known.clone();
        }
        let paths: Vec<_> = self.files.keys().filter(|path| self.mentions(path, word)).cloned().collect();
        self.mentions.borrow_mut().insert(word.to_owned(), paths.clone());
        paths
    }

    fn mentions(&self, path: &RepoPath, word: &str) -> bool {
        self.text(path).is_some_and(|text| code::mentions(&text.bytes, word))
    }

    fn outline(&self, path: &RepoPath) -> Option<Rc<Outline>> {
        let text = self.text(path)?;
        text.outline.get_or_init(|| self.scene.index.outline(path, &text.bytes)).clone()
    }
}
