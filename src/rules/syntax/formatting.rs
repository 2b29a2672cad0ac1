//! Tells what a formatter has only rewrapped, reordered or requoted from what it has changed.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Language;
use super::imports::{self, Import};
use super::notebook::Notebook;
use super::regrouping::{Regrouping, regroupings};
use super::tokens::Tokens;
use super::wording::{Wording, is_plain_code};

/// Some lines of the old text, and those of the new text that stand in their place.
#[derive(Debug, Clone)]
pub struct Replacement {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// The lines of each text that are part of more than formatting.
#[derive(Debug, Default, PartialEq)]
pub struct Edited {
    pub old: BTreeSet<usize>,
    pub new: BTreeSet<usize>,
}

/// What a formatter has done to a text.
pub struct Formatting {
    pub edited: Edited,
    pub regroupings: Vec<Regrouping>,
}

/// How many copies of each word were lost. A gain is negative.
type Balance = FxHashMap<u64, isize>;

/// One of the two texts, as its imports and the digests of its other words, each with its line.
struct ReadText {
    words: Vec<(usize, u64)>,
    imports: Vec<Import>,
}

impl ReadText {
    fn read(language: Language, text: &[u8], is_plain: bool) -> Self {
        if language == Language::Notebook {
            return Self::of_notebook(Notebook::read(text));
        }
        if !is_plain && !matches!(language, Language::JavaScript | Language::Kotlin) {
            return Self { words: Wording::of_text(language, text).words, imports: Vec::new() };
        }
        let all: Vec<_> = Tokens::new(language, text).collect();
        let (mut imports, statements) = imports::find(language, &all);
        imports.sort_by_key(|import| import.line);
        let mut others = Vec::with_capacity(all.len());
        let mut next = 0;
        for statement in statements {
            others.extend_from_slice(&all[next..statement.start]);
            next = statement.end;
            others.extend(all[statement].iter().filter(|token| !imports::is_part_of_import(language, token)));
        }
        others.extend_from_slice(&all[next..]);
        Self { words: Wording::of_code(language, &others, is_plain).words, imports }
    }

    fn of_notebook(Notebook { python, lines, words }: Notebook) -> Self {
        let mut side = Self::read(Language::Python, python.as_bytes(), true);
        for (line, _) in &mut side.words {
            *line = lines[*line];
        }
        for import in &mut side.imports {
            import.line = lines[import.line];
            import.statement = lines[*import.statement.start()]..=lines[*import.statement.end()];
        }
        side.words.extend(words);
        side.words.sort_by_key(|(line, _)| *line);
        side
    }

    fn words_on(&self, line: usize) -> impl Iterator<Item = u64> {
        let start = self.words.partition_point(|(at, _)| *at < line);
        self.words[start..].iter().take_while(move |(at, _)| *at == line).map(|(_, word)| *word)
    }

    /// Gives all that a line says, whatever its order there.
    fn content_of(&self, line: usize) -> Vec<u64> {
        let start = self.imports.partition_point(|import| import.line < line);
        let imports = self.imports[start..].iter().take_while(|import| import.line == line);
        let mut content: Vec<_> = self.words_on(line).chain(imports.map(|import| import.key)).collect();
        content.sort_unstable();
        content
    }

    /// The changed lines that have an import which the other side lacks.
    fn lines_with_own_imports(&self, other: &Self, changed: &BTreeSet<usize>) -> BTreeSet<usize> {
        let theirs: FxHashSet<_> = other.imports.iter().map(|import| import.key).collect();
        let mut lines = BTreeSet::new();
        let mut statements = FxHashSet::default();
        for import in self.imports.iter().filter(|import| !theirs.contains(&import.key)) {
            if changed.contains(&import.line) {
                lines.insert(import.line);
            } else if statements.insert(&import.statement) {
                lines.extend(changed.range(import.statement.clone()));
            }
        }
        lines
    }
}

fn balance(old: impl Iterator<Item = u64>, new: impl Iterator<Item = u64>) -> Balance {
    let mut balance = Balance::default();
    for word in old {
        *balance.entry(word).or_default() += 1;
    }
    for word in new {
        *balance.entry(word).or_default() -= 1;
    }
    balance.retain(|_, lost| *lost != 0);
    balance
}

/// Takes out each line that says just what one on the other side does. One in the same replacement is taken first.
fn drop_counterparts(old: &ReadText, new: &ReadText, replacements: &[Replacement], changed: &mut Edited) {
    let everywhere = Replacement { old: 0..usize::MAX, new: 0..usize::MAX };
    for replacement in replacements.iter().chain([&everywhere]) {
        let mut arrivals = FxHashMap::<_, Vec<usize>>::default();
        for &line in changed.new.range(replacement.new.clone()).rev() {
            arrivals.entry(new.content_of(line)).or_default().push(line);
        }
        // A blank line or a lone bracket says nothing, and goes with the lines around it.
        arrivals.remove(&Vec::new());
        let departures: Vec<_> = changed.old.range(replacement.old.clone()).copied().collect();
        for line in departures {
            if let Some(arrival) = arrivals.get_mut(&old.content_of(line)).and_then(Vec::pop) {
                changed.old.remove(&line);
                changed.new.remove(&arrival);
            }
        }
    }
}

impl Formatting {
    pub fn of(language: Language, old: &[u8], new: &[u8], replacements: &[Replacement]) -> Self {
        let is_plain = is_plain_code(language, old) && is_plain_code(language, new);
        let old = ReadText::read(language, old, is_plain);
        let new = ReadText::read(language, new, is_plain);
        Self { edited: edits(&old, &new, replacements), regroupings: regroupings(&old.imports, &new.imports) }
    }
}

/// Words may go anywhere in the file. Where some are lost or gained, each replacement that has a part in that is an
/// edit, but for those of its lines that are still there whole.
fn edits(old: &ReadText, new: &ReadText, replacements: &[Replacement]) -> Edited {
    let mut changed = Edited {
        old: replacements.iter().flat_map(|it| it.old.clone()).collect(),
        new: replacements.iter().flat_map(|it| it.new.clone()).collect(),
    };
    let whole = balance(old.words.iter().map(|(_, word)| *word), new.words.iter().map(|(_, word)| *word));
    let mut edited = Edited {
        old: old.lines_with_own_imports(new, &changed.old),
        new: new.lines_with_own_imports(old, &changed.new),
    };
    if whole.is_empty() && edited == Edited::default() {
        return edited;
    }
    drop_counterparts(old, new, replacements, &mut changed);
    let mut is_explained = whole.is_empty();
    for replacement in replacements {
        let old_lines = changed.old.range(replacement.old.clone());
        let new_lines = changed.new.range(replacement.new.clone());
        let own = balance(
            old_lines.clone().flat_map(|&line| old.words_on(line)),
            new_lines.clone().flat_map(|&line| new.words_on(line)),
        );
        let has_part = own.iter().any(|(word, lost)| whole.get(word).is_some_and(|all| all.signum() == lost.signum()));
        let has_import = edited.old.range(replacement.old.clone()).next().is_some()
            || edited.new.range(replacement.new.clone()).next().is_some();
        if has_part {
            is_explained = true;
        }
        if has_part || has_import {
            edited.old.extend(old_lines);
            edited.new.extend(new_lines);
        }
    }
    // Lines that didn't change have come to say something else, as when a comment is opened above them.
    if !is_explained {
        edited.old.extend(replacements.iter().flat_map(|it| it.old.clone()));
        edited.new.extend(replacements.iter().flat_map(|it| it.new.clone()));
    }
    edited
}
