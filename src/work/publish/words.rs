//! Finds the needs of lines that a program wrote after it had read others' work, as a bundle's or a migration's.
//!
//! Having read is no need, since a linter or a test reads everything. The output must also show it:
//!
//! - It has a word or a phrase from that work which `HEAD` lacks, and which neither the command line nor the branch's own
//!   work had.
//! - Or its words have come or gone just as those of a line of that work have. Unless it is a generated file, that takes
//!   both an added line and a removed one.
//! - Or it is binary, so that nothing can be told.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::Write;
use std::rc::Rc;

use bstr::ByteSlice;
use rustc_hash::{FxHashMap, FxHashSet};

use super::outcome::Reason;
use super::select::{Change, Selection, Stage};
use super::survey::Pending;
use crate::rules::weave::{Body, Need, Share, Snapshot, Span};
use crate::rules::words::{self, Tally};
use crate::rules::{Context, Error, Result, Revision, SessionId, text};
use crate::store::journal::{Derivation, Extra, FileId, Inputs};
use crate::store::kept::Place;
use crate::system::git::Checkout;

/// How many of the terms that an output has from one file are looked for in `HEAD`.
const MAX_TERMS: usize = 32;

/// No person writes a line of more bytes than this.
const LONGEST_WRITTEN_LINE: usize = 1000;

/// Whether a commit has a term, for those that have been looked for.
#[derive(Default)]
pub struct Vocabulary(RefCell<FxHashMap<(String, Vec<u8>), bool>>);

/// What a reader got of one file's uncommitted work.
struct Source<'a> {
    file: &'a Pending,
    left_out: Vec<Piece<'a>>,
    left_out_words: Tally<'a>,
    /// The terms and the words of the work that the branch has, where that wasn't derived itself.
    own_terms: FxHashSet<&'a [u8]>,
    own_words: Tally<'a>,
    has_own_work: bool,
    committed: Vec<u8>,
}

/// A line that left-out work has added or removed, or the path of a file that it has made.
struct Piece<'a> {
    need: Need,
    text: &'a [u8],
    is_added: bool,
    is_path: bool,
}

/// A need that stands unless `HEAD` has all of these terms. With no terms it is certain.
struct Suspicion<'a> {
    /// The index of the change.
    change: usize,
    source: &'a Pending,
    need: Need,
    terms: Vec<&'a [u8]>,
}

/// Adds those needs to one stage's changes.
pub fn add_needs<'a>(
    checkout: &Checkout,
    vocabulary: &Vocabulary,
    selection: &Selection<'a>,
    changes: &mut [Change<'a>],
    stage: Stage,
) -> Result<()> {
    if changes.iter().all(|change| change.file.derivations.is_empty()) {
        return Ok(());
    }
    let mut finder = Finder::new(selection, stage);
    let mut suspicions = Vec::new();
    let mut without_own_work = BTreeSet::new();
    for (index, change) in changes.iter().enumerate() {
        let Some(output) = finder.output(change) else { continue };
        let sources = finder.sources(&output.inputs, change.file.id);
        output.examine(index, &sources, &mut suspicions);
        if sources.iter().all(|source| !source.has_own_work) {
            without_own_work.insert(index);
        }
    }
    let head = selection.survey.head.as_deref();
    let lacked = vocabulary.lacked(checkout, head, suspicions.iter().flat_map(|it| &it.terms).copied().collect())?;
    for Suspicion { change: index, source, need, terms } in suspicions {
        if !terms.is_empty() && !terms.iter().any(|term| lacked.contains(term)) {
            continue;
        }
        let change = &mut changes[index];
        change.has_taken_in = true;
        if change.file.is_generated && stage == Stage::New && without_own_work.contains(&index) {
            // A build has only brought it up to date with others' work, so the branch is whole without it.
            change.left_out = Some(Reason::Generated);
        } else {
            change.needs.push((source, need));
        }
    }
    Ok(())
}

/// Takes out the outputs that no branch can have as they are, since they have taken in unpublished work. A view does
/// without them, because whoever asks for one wants to be rid of that work.
pub fn set_aside<'a>(changes: &mut Vec<Change<'a>>) -> Vec<&'a Pending> {
    let is_unpublished = |(file, need): &(&Pending, Need)| file.publishes_with(need.owner, need.rev).next().is_none();
    let is_waiting = |change: &mut Change| {
        change.has_taken_in && (change.left_out.is_some() || change.needs.iter().any(is_unpublished))
    };
    changes.extract_if(.., is_waiting).map(|change| change.file).collect()
}

/// Leaves out the outputs whose place on the branch `--run` has taken, or with `will_run` is about to.
pub fn leave_to_run(changes: &mut [Change], extras: &[Extra], task: SessionId, will_run: bool) {
    for change in changes.iter_mut().filter(|change| !change.file.derivations.is_empty()) {
        if (will_run && change.has_taken_in) || (change.left_out.is_none() && is_regenerated(extras, task, change)) {
            change.needs.clear();
            change.left_out = Some(Reason::Generated);
        }
    }
}

/// Whether `--run` has made the file on the branch since the task last wrote it. A new file, such as a migration, may have
/// got another name there.
pub fn is_regenerated(extras: &[Extra], task: SessionId, change: &Change) -> bool {
    let path = change.path();
    let is_new_output = change.before.mode.is_none() && !change.file.derivations.is_empty();
    let takes_its_place = |extra: &&Extra| {
        extra.path == *path || (is_new_output && extra.from.is_none() && extra.path.parent() == path.parent())
    };
    let Some(time) = extras.iter().rfind(takes_its_place).and_then(|extra| extra.generated) else { return false };
    let weave = &change.file.weave;
    let mut own = weave.pending_marks().filter(|mark| mark.credit.ships_with.task() == task);
    own.all(|mark| weave.step(mark.rev).is_some_and(|step| step.time <= time))
}

struct Finder<'s, 'a> {
    selection: &'s Selection<'a>,
    stage: Stage,
    files: FxHashMap<FileId, &'a Pending>,
    /// The files that have any work which the branch lacks.
    with_left_out: Vec<&'a Pending>,
    sources: FxHashMap<(FileId, Span), Rc<Source<'a>>>,
}

/// A change that programs have written, at least in part, after they had read left-out work.
struct Output<'c> {
    change: &'c Change<'c>,
    derivations: Vec<&'c Derivation>,
    inputs: Inputs,
}

impl<'s, 'a> Finder<'s, 'a> {
    fn new(selection: &'s Selection<'a>, stage: Stage) -> Self {
        let mut with_left_out = Vec::new();
        for file in &selection.survey.files {
            if file.weave.pending_marks().any(|mark| stage.share(selection.own_place(file, mark)) == Share::LeftOut) {
                with_left_out.push(file);
            }
        }
        let files = selection.survey.files.iter().map(|file| (file.id, file)).collect();
        Self { selection, stage, files, with_left_out, sources: FxHashMap::default() }
    }

    fn output<'c>(&self, change: &'c Change<'a>) -> Option<Output<'c>> {
        let file = change.file;
        // A published generated file is carried from its branch, and still needs what it was made from.
        let goes_on_branch = change.left_out.is_none() || self.stage == Stage::Held;
        if file.derivations.is_empty() || !goes_on_branch || change.is_empty() || change.after.mode.is_none() {
            return None;
        }
        let mut shipping = BTreeSet::new();
        for mark in file.weave.pending_marks() {
            if self.stage.share(self.selection.own_place(file, mark)) == Share::Shipping {
                shipping.insert(mark.rev);
            }
        }
        let mut output = Output { change, derivations: Vec::new(), inputs: Inputs::default() };
        for derivation in file.derivations.iter().filter(|derivation| shipping.contains(&derivation.rev)) {
            output.inputs.add(&derivation.inputs, file.weave.step(derivation.rev)?.time);
            output.derivations.push(derivation);
        }
        let mut others = self.with_left_out.iter().filter(|other| other.id != file.id);
        if others.any(|other| output.inputs.span_of(other.id, &other.weave).is_some()) { Some(output) } else { None }
    }

    fn sources(&mut self, inputs: &Inputs, output: FileId) -> Vec<Rc<Source<'a>>> {
        let mut files: Vec<_> = inputs.files().filter_map(|(id, _)| self.files.get(&id).copied()).collect();
        if inputs.may_have_any_file() {
            files.extend(&self.with_left_out);
            files.sort_by_key(|file| file.id);
            files.dedup_by_key(|file| file.id);
        }
        let mut sources = Vec::new();
        for file in files.into_iter().filter(|file| file.id != output) {
            let Some(span) = inputs.span_of(file.id, &file.weave) else { continue };
            let source = self.sources.entry((file.id, span));
            sources.push(Rc::clone(
                source.or_insert_with(|| Rc::new(Source::new(self.selection, self.stage, file, span))),
            ));
        }
        sources
    }
}

impl<'a> Source<'a> {
    fn new(selection: &Selection, stage: Stage, file: &'a Pending, span: Span) -> Self {
        let weave = &file.weave;
        let mut source = Self {
            file,
            left_out: Vec::new(),
            left_out_words: Tally::default(),
            own_terms: FxHashSet::default(),
            own_words: Tally::default(),
            has_own_work: false,
            committed: Vec::new(),
        };
        let numbers: FxHashMap<_, _> = weave.live().iter().copied().zip(1..).collect();
        for effect in weave.effects_within(span) {
            let mark = effect.mark;
            let text = match effect.line {
                Some(line) => weave.text_at_hand(line),
                None if effect.adds => weave.shape_at(mark.rev).path.as_bytes(),
                None => continue,
            };
            if stage.share(selection.place(file, effect.line, mark)) == Share::LeftOut {
                let line = effect.line.and_then(|line| numbers.get(&line).copied());
                let need = Need { owner: mark.credit.ships_with, rev: mark.rev, line };
                source.left_out.push(Piece { need, text, is_added: effect.adds, is_path: effect.line.is_none() });
                source.left_out_words.count(text, effect.adds);
                continue;
            }
            source.has_own_work = true;
            if effect.line.is_none() || !file.is_derived(mark.rev) {
                source.own_words.count(text, effect.adds);
                source.own_terms.extend(words::terms(text));
            }
        }
        if !source.left_out.is_empty() {
            source.committed = text_of(&weave.split(|_| Share::LeftOut).before).to_vec();
        }
        source
    }
}

fn text_of(snapshot: &Snapshot) -> &[u8] {
    match &snapshot.body {
        Body::Text(text) => text,
        Body::Whole(_) => &[],
    }
}

/// How an output's words have changed.
struct Shift<'c> {
    before: FxHashSet<&'c [u8]>,
    tally: Tally<'c>,
}

impl Output<'_> {
    fn examine<'a>(&self, index: usize, sources: &[Rc<Source<'a>>], suspicions: &mut Vec<Suspicion<'a>>) {
        let before = text_of(&self.change.before);
        let mut shift = Shift { before: words::words(before).collect(), tally: Tally::default() };
        shift.tally.count(before, false);
        shift.tally.count(text_of(&self.change.after), true);
        let mut new_terms = self.new_terms();
        new_terms.retain(|term| sources.iter().all(|source| !source.own_terms.contains(term)));

        for source in sources.iter().filter(|source| !source.left_out.is_empty()) {
            let is_sibling = self.is_sibling_of(source.file);
            let certain = match self.change.after.body {
                Body::Whole(_) => source.left_out.iter().collect(),
                Body::Text(_) if is_sibling => Vec::new(),
                Body::Text(_) => self.mirrored(source, sources, &shift),
            };
            for piece in certain {
                suspicions.push(Suspicion { change: index, source: source.file, need: piece.need, terms: Vec::new() });
            }

            let committed_terms = FxHashSet::from_iter(words::terms(&source.committed));
            let mut room = MAX_TERMS;
            for piece in source.left_out.iter().filter(|piece| piece.is_added && (piece.is_path || !is_sibling)) {
                let mut terms = words::terms(piece.text);
                terms.retain(|term| new_terms.contains(term) && !committed_terms.contains(term));
                // Two plain words in a row mean something in a message, and are chance in code or a comment.
                if piece.text.find_byteset("\"'").is_none() || piece.text.contains_str("\"\"\"") {
                    terms.retain(|term| !term.contains(&b' '));
                }
                terms.sort_by_key(|term| std::cmp::Reverse(term.len()));
                // Every line keeps its best term, so that a long run of common words hides no later name.
                terms.truncate(room.max(1));
                room = room.saturating_sub(terms.len());
                if !terms.is_empty() {
                    suspicions.push(Suspicion { change: index, source: source.file, need: piece.need, terms });
                }
            }
        }
    }

    /// Lists the source's left-out lines whose words have come or gone in the output too, where that can't be chance.
    fn mirrored<'s, 'a>(&self, source: &'s Source<'a>, sources: &[Rc<Source>], shift: &Shift) -> Vec<&'s Piece<'a>> {
        let explained = |word: &[u8]| {
            if self.derivations.iter().any(|derivation| derivation.typed.iter().any(|typed| typed == word)) {
                return shift.tally.of(word);
            }
            sources.iter().map(|source| source.own_words.of(word)).sum()
        };
        let committed: FxHashSet<_> = words::words(&source.committed).collect();
        let is_bundle = self.is_bundle();
        // A minifier drops some of the source's words, as the output's last version shows.
        let comes_through = |word: &&[u8]| !is_bundle || !committed.contains(word) || shift.before.contains(word);
        let mut pieces = Vec::new();
        for piece in source.left_out.iter().filter(|piece| !piece.is_path) {
            let line = words::words(piece.text).filter(comes_through);
            if words::is_mirrored(line, piece.is_added, &source.left_out_words, &shift.tally, explained) {
                pieces.push(piece);
            }
        }
        let name = self.change.after.path.name();
        let is_catalog = name.ends_with(b".po") || name.ends_with(b".pot");
        let is_generated =
            self.change.file.is_generated || is_bundle || is_catalog || words::is_contained(&committed, &shift.before);
        let goes_both_ways = pieces.iter().any(|piece| piece.is_added) && pieces.iter().any(|piece| !piece.is_added);
        if is_generated || goes_both_ways { pieces } else { Vec::new() }
    }

    /// The terms that the branch gets from the derived lines, and that weren't in the file or on the command line before.
    fn new_terms(&self) -> FxHashSet<&[u8]> {
        let weave = &self.change.file.weave;
        let revs: BTreeSet<Revision> = self.derivations.iter().map(|derivation| derivation.rev).collect();
        let Some(&first) = revs.first() else { return FxHashSet::default() };
        let mut terms = FxHashSet::default();
        let mut earlier = words::terms(text_of(&self.change.before));
        for effect in weave.effects_within(Span { first: Revision::BASELINE, last: weave.rev() }) {
            if !effect.adds {
                continue;
            }
            let Some(line) = effect.line else { continue };
            if revs.contains(&effect.mark.rev) {
                terms.extend(words::terms(weave.text_at_hand(line)));
            } else if effect.mark.rev < first && !self.change.file.is_derived(effect.mark.rev) {
                earlier.extend(words::terms(weave.text_at_hand(line)));
            }
        }
        earlier.extend(self.derivations.iter().flat_map(|derivation| &derivation.typed).map(Vec::as_slice));
        for term in earlier {
            terms.remove(term);
        }
        let shipped = FxHashSet::from_iter(words::terms(text_of(&self.change.after)));
        terms.retain(|term| shipped.contains(term));
        terms
    }

    fn is_bundle(&self) -> bool {
        let path = &self.change.after.path;
        let is_minified = text_of(&self.change.after).lines().any(|line| line.len() > LONGEST_WRITTEN_LINE);
        is_minified || path.name().contains_str(".min.") || Place::by_name(path).is_built()
    }

    /// Whether both are new files from one generator, such as two migrations. They share its boilerplate, so only a mention
    /// of the other's name counts.
    fn is_sibling_of(&self, other: &Pending) -> bool {
        let programs: Vec<_> = self.derivations.iter().map(|derivation| &derivation.program).collect();
        !self.change.file.weave.head_shape().exists
            && !other.weave.head_shape().exists
            && other.derivations.iter().any(|derivation| programs.contains(&&derivation.program))
    }
}

impl Vocabulary {
    /// Returns those of the terms that no file of the commit has.
    fn lacked<'t>(
        &self,
        checkout: &Checkout,
        commit: Option<&str>,
        terms: BTreeSet<&'t [u8]>,
    ) -> Result<BTreeSet<&'t [u8]>> {
        let Some(commit) = commit else { return Ok(terms) };
        let key = |term: &[u8]| (commit.to_owned(), term.to_vec());
        let mut known = self.0.borrow_mut();
        let mut unknown: Vec<_> = terms.iter().copied().filter(|term| !known.contains_key(&key(term))).collect();
        // git prints only the longest match at each place, so the rest are asked for again until none is found.
        while !unknown.is_empty() {
            let output =
                search(checkout, commit, &unknown).context("can't search HEAD for the words of a generated file")?;
            let found: FxHashSet<_> = output.lines().collect();
            let count = unknown.len();
            for term in unknown.extract_if(.., |term| found.contains(term)) {
                known.insert(key(term), true);
            }
            if unknown.len() == count {
                known.extend(unknown.drain(..).map(|term| (key(term), false)));
            }
        }
        Ok(terms.into_iter().filter(|term| known.get(&key(term)) == Some(&false)).collect())
    }
}

/// Returns each place at which the commit has one of the terms, a line for each.
fn search(checkout: &Checkout, commit: &str, terms: &[&[u8]]) -> Result<Vec<u8>> {
    let mut list = tempfile::NamedTempFile::new()?;
    list.write_all(&bstr::join("\n", terms))?;
    let mut git = checkout.git();
    git.args(["grep", "--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules", "-IFwoh", "-f"]);
    let output = git.arg(list.path()).args([commit, "--"]).output()?;
    // It exits with 1 when it has found nothing.
    if matches!(output.status.code(), Some(0 | 1)) {
        return Ok(output.stdout);
    }
    Err(Error::new(text::line(output.stderr.trim_ascii())))
}
