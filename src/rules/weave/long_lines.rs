//! Keeps the text of long lines out of a weave once they have left the file, so that its memory doesn't grow with the
//! file's past. A notebook's image or a minified script is such a line.
//!
//! In a weave and in a stored patch, a *stub* stands for each long line. The journal has the text under that stub, and
//! the weave asks for it again in the rare case that it is needed.

use std::cell::OnceCell;
use std::hash::BuildHasher;
use std::num::Wrapping;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bstr::{BStr, BString};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Added, Hunk, Line, LineId, Patch, Removed, Weave};
use crate::rules::error::abandon_call;
use crate::rules::{Error, Result, Revision};

/// A line of this many bytes or more is long.
const LONG: usize = 1024;

/// A stub is a newline, the text's SHA-256, its CRC-32 and length, and a newline. That is a stored format. No real line
/// has a newline before its end.
const STUB_BYTES: usize = 42;
const SUMMARY: std::ops::Range<usize> = 33..41;

/// Gives the text for a stub.
pub type Loader = Arc<dyn Fn(&[u8]) -> Result<Vec<u8>> + Send + Sync>;

pub fn is_stub(text: &[u8]) -> bool {
    text.len() == STUB_BYTES && text[0] == b'\n'
}

/// Gives the stub that stands for a line, or `None` if the line isn't long.
pub fn stub_of(text: &[u8]) -> Option<Vec<u8>> {
    if text.len() < LONG {
        return None;
    }
    Some([b"\n", &Sha256::digest(text)[..], &summary(text), b"\n"].concat())
}

/// Gives the text's length and then its CRC-32, each in four bytes with the lowest first.
fn summary(text: &[u8]) -> [u8; 8] {
    let mut crc = flate2::Crc::new();
    crc.update(text);
    (u64::from(crc.sum()) << 32 | text.len() as u64).to_le_bytes()
}

/// A line's weight is a quick hash. Sums of weights tell most contents apart. A stub weighs as much as its line.
pub(super) fn weight(text: &[u8]) -> Wrapping<u64> {
    let hash = if text.len() >= LONG {
        FxBuildHasher.hash_one(&summary(text)[..])
    } else if is_stub(text) {
        FxBuildHasher.hash_one(&text[SUMMARY])
    } else {
        FxBuildHasher.hash_one(text)
    };
    Wrapping(hash)
}

/// Some new lines, with which removed ones are to be compared.
pub struct Among<'a> {
    lines: &'a [&'a [u8]],
    long_by_weight: OnceCell<FxHashMap<Wrapping<u64>, &'a [u8]>>,
}

impl<'a> Among<'a> {
    pub fn new(lines: &'a [&'a [u8]]) -> Self {
        Self { lines, long_by_weight: OnceCell::new() }
    }

    /// Finds a line that weighs as much as the stub, and so is very likely the one that it stands for.
    fn likely_text_of(&self, stub: &[u8]) -> Option<&'a [u8]> {
        let by_weight = self.long_by_weight.get_or_init(|| {
            let long = self.lines.iter().filter(|line| line.len() >= LONG);
            long.map(|&line| (weight(line), line)).collect()
        });
        by_weight.get(&weight(stub)).copied()
    }
}

#[derive(Debug, Clone, Default)]
struct Long {
    text: OnceLock<Arc<[u8]>>,
    /// The journal has the text, so the weave may let go of it.
    is_stored: bool,
}

/// A long line in a packed weave. This is a stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct PackedLong<Text> {
    id: LineId,
    is_stored: bool,
    text: Option<Text>,
}

#[derive(Default)]
pub(super) struct LongLines {
    lines: FxHashMap<LineId, Long>,
    loader: Option<Loader>,
    /// Every landing after this revision has stored the long lines that it removes where the loader finds them.
    stored_after: Revision,
    /// The lines of the landings up to this one have been shed.
    shed_up_to: Revision,
    /// Other lines than those of later landings may have to be shed.
    needs_full_sweep: AtomicBool,
}

impl Clone for LongLines {
    fn clone(&self) -> Self {
        Self {
            lines: self.lines.clone(),
            loader: self.loader.clone(),
            stored_after: self.stored_after,
            shed_up_to: self.shed_up_to,
            needs_full_sweep: AtomicBool::new(true),
        }
    }
}

impl std::fmt::Debug for LongLines {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} long lines", self.lines.len())
    }
}

impl LongLines {
    /// Notes a new line, and gives the stub that stands for it if it is long.
    pub fn add(&mut self, id: LineId, text: &[u8]) -> Option<Vec<u8>> {
        if is_stub(text) {
            self.lines.insert(id, Long { text: OnceLock::new(), is_stored: true });
        }
        let stub = stub_of(text)?;
        self.lines.insert(id, Long { text: OnceLock::from(Arc::from(text)), is_stored: false });
        Some(stub)
    }

    /// Notes that a stored patch has named this line by its stub.
    pub fn note_stored(&mut self, id: LineId) {
        if let Some(long) = self.lines.get_mut(&id) {
            long.is_stored = true;
        }
    }

    pub fn remove(&mut self, id: LineId) {
        self.lines.remove(&id);
    }

    /// Makes the next [`Weave::shed`] look at every long line. That is needed when a text has been loaded, or when
    /// lines have left the file or `HEAD` in another way than by a landing.
    pub fn ask_for_full_sweep(&self) {
        self.needs_full_sweep.store(true, Ordering::Relaxed);
    }

    pub fn pack(&self) -> Vec<PackedLong<&BStr>> {
        let mut packed = Vec::with_capacity(self.lines.len());
        for (&id, long) in &self.lines {
            packed.push(PackedLong {
                id,
                is_stored: long.is_stored,
                text: long.text.get().map(|text| BStr::new(&**text)),
            });
        }
        packed.sort_unstable_by_key(|long| long.id);
        packed
    }

    pub fn unpack(packed: Vec<PackedLong<BString>>) -> Self {
        let mut lines = FxHashMap::default();
        for PackedLong { id, is_stored, text } in packed {
            let text = text.map_or_else(OnceLock::new, |text| OnceLock::from(Arc::from(&text[..])));
            lines.insert(id, Long { text, is_stored });
        }
        Self { lines, ..Self::default() }
    }

    /// Takes a shed line's text from `text` if that is what the stub stands for, which spares asking the journal.
    fn offer(&self, id: LineId, stub: &[u8], text: &[u8]) {
        if let Some(long) = self.lines.get(&id)
            && long.text.get().is_none()
            && stub_of(text).as_deref() == Some(stub)
        {
            long.text.get_or_init(|| text.into());
            self.ask_for_full_sweep();
        }
    }

    /// Gives a long line's text, and loads it if it has been shed.
    fn text(&self, id: LineId, stub: &[u8]) -> Result<&[u8]> {
        let Some(long) = self.lines.get(&id) else {
            return Err(Error::damaged("a checkpoint lacks one of its long lines"));
        };
        if let Some(text) = long.text.get() {
            return Ok(text);
        }
        let load = self.loader.as_ref().expect("a weave with no loader is read only where its lines were loaded");
        let text = load(stub)?;
        self.ask_for_full_sweep();
        Ok(long.text.get_or_init(|| text.into()))
    }

    pub fn bytes_held(&self) -> usize {
        self.lines.values().map(|long| size_of::<Long>() + long.text.get().map_or(0, |text| text.len())).sum()
    }
}

impl Patch {
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut Vec<u8>> {
        self.hunks.iter_mut().flat_map(|hunk| {
            hunk.removed.iter_mut().map(|line| &mut line.text).chain(hunk.added.iter_mut().map(|line| &mut line.text))
        })
    }

    /// Makes a copy with a stub in the place of each long line, and gives `keep` each stub with its text. It returns
    /// `None` if the patch has no long line.
    pub fn with_stubs(&self, mut keep: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<Option<Self>> {
        let mut texts = self.hunks.iter().flat_map(|hunk| hunk.removed_texts().chain(hunk.added_texts()));
        if !texts.any(|text| text.len() >= LONG) {
            return Ok(None);
        }
        let mut hunks = Vec::with_capacity(self.hunks.len());
        for hunk in &self.hunks {
            let mut copy = Hunk { at: hunk.at, removed: Vec::new(), added: Vec::new() };
            for line in &hunk.removed {
                copy.removed.push(Removed { text: shortened(&line.text, &mut keep)?, credit: line.credit });
            }
            for line in &hunk.added {
                copy.added.push(Added {
                    text: shortened(&line.text, &mut keep)?,
                    credit: line.credit,
                    origin: line.origin,
                });
            }
            hunks.push(copy);
        }
        Ok(Some(Self { hunks, before: self.before.clone(), after: self.after.clone(), credit: self.credit }))
    }
}

fn shortened(text: &[u8], keep: &mut impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<Vec<u8>> {
    let Some(stub) = stub_of(text) else { return Ok(text.to_vec()) };
    keep(&stub, text)?;
    Ok(stub)
}

impl Weave {
    /// The line's text, or its stub if it is long.
    pub fn text_or_stub(&self, id: LineId) -> &[u8] {
        &self.texts[self.text_range(id)]
    }

    pub(super) fn length_of(&self, id: LineId) -> usize {
        let stored = self.text_or_stub(id);
        if !is_stub(stored) {
            return stored.len();
        }
        let summary = &stored[SUMMARY];
        u32::from_le_bytes([summary[0], summary[1], summary[2], summary[3]]) as usize
    }

    /// Gives the line's text, or a stub that equals none of those lines. A long line that is among them takes its text
    /// from there, so a save that brings one back doesn't depend on the journal's copy.
    pub fn text_if_among(&self, id: LineId, among: &Among) -> &[u8] {
        let stored = self.text_or_stub(id);
        if !is_stub(stored) {
            return stored;
        }
        let Some(text) = among.likely_text_of(stored) else { return stored };
        self.long_lines.offer(id, stored, text);
        self.long_text(id, stored)
    }

    /// Gives a long line's text. If the journal can't give that back, the call that asked for it ends with the
    /// journal's error, since any stand-in could end up in a file or on a branch. The weave stays as it was, so a later
    /// call can try again.
    pub(super) fn long_text(&self, id: LineId, stub: &[u8]) -> &[u8] {
        match self.long_lines.text(id, stub) {
            Ok(text) => text,
            Err(error) => abandon_call(error),
        }
    }

    /// Gets the text of the chosen long lines.
    pub fn load_lines(
        &mut self,
        is_wanted: impl Fn(&Line) -> bool,
        load: impl Fn(&[u8]) -> Result<Vec<u8>>,
    ) -> Result<()> {
        for (&id, long) in &self.long_lines.lines {
            if long.text.get().is_none() && is_wanted(self.line(id)) {
                let text = load(self.text_or_stub(id))?;
                long.text.get_or_init(|| text.into());
            }
        }
        Ok(())
    }

    /// From now on, each landing stores its long lines where `loader` finds them.
    pub fn set_loader(&mut self, loader: Loader) {
        self.long_lines.loader = Some(loader);
        self.long_lines.stored_after = self.rev();
        self.long_lines.ask_for_full_sweep();
    }

    /// A copy that needs no journal, as long as only the chosen lines and those of the file and `HEAD` are read.
    pub fn detached(&self, is_wanted: impl Fn(&Line) -> bool) -> Result<Self> {
        let mut copy = self.clone();
        if let Some(load) = copy.long_lines.loader.take() {
            copy.load_lines(|line| line.is_present() || is_wanted(line), |stub| load(stub))?;
        }
        Ok(copy)
    }

    /// Lets go of the long lines that neither the file nor `HEAD` has, and says how many bytes that frees. Every
    /// landing must be in the journal.
    pub fn shed(&mut self) -> usize {
        if self.long_lines.loader.is_none() || self.long_lines.lines.is_empty() {
            return 0;
        }
        let stored_after = self.long_lines.stored_after;
        let ids: Vec<_> = if std::mem::take(self.long_lines.needs_full_sweep.get_mut()) {
            self.long_lines.lines.keys().copied().collect()
        } else {
            // The last of those that were shed may have been amended since.
            let steps = self.steps_after(self.long_lines.shed_up_to.previous());
            steps.flat_map(|(_, step)| step.touched.iter().copied()).collect()
        };
        self.long_lines.shed_up_to = self.rev();
        let mut freed = 0;
        for id in ids {
            let line = &self.lines[id.index()];
            let Some(long) = self.long_lines.lines.get_mut(&id) else { continue };
            if line.marks().last().is_some_and(|mark| mark.rev > stored_after) {
                long.is_stored = true;
            }
            if long.is_stored
                && !line.is_present()
                && let Some(text) = long.text.take()
            {
                freed += text.len();
            }
        }
        freed
    }
}

impl Line {
    /// Whether the file or `HEAD` has it.
    pub fn is_present(&self) -> bool {
        self.in_head || self.is_live()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;
    use crate::rules::surviving_panic;
    use crate::rules::weave::tests::{ALICE, file, save};

    fn version(number: usize) -> String {
        format!("top\n{}\n", format!("{number:04} ").repeat(2000))
    }

    /// Makes a weave of three versions whose journal has lost the long line of the second.
    fn weave_with_a_lost_line() -> Weave {
        let mut weave = Weave::new(&file(version(0)));
        weave.set_loader(Arc::new(|_| Err(Error::damaged("a long line is missing"))));
        save(&mut weave, ALICE, version(1));
        save(&mut weave, ALICE, version(2));
        assert!(weave.shed() > 0);
        weave
    }

    #[test]
    fn a_lost_long_line_is_the_journals_error_and_spoils_nothing() {
        let weave = weave_with_a_lost_line();
        let error = surviving_panic(|| Ok(weave.at(Revision(1)))).unwrap_err();
        assert!(error.is_damage() && error.to_string().contains("a long line is missing"), "{error}");
        assert_eq!(weave.current(), file(version(2)));
        assert_eq!(weave.at(Revision::BASELINE), file(version(0)));
    }

    #[test]
    fn a_save_that_brings_back_a_lost_long_line_needs_no_journal() {
        let mut weave = weave_with_a_lost_line();
        save(&mut weave, ALICE, version(1));
        weave.shed();
        assert_eq!(weave.current(), file(version(1)));
        assert_eq!(weave.at(Revision(1)), file(version(1)));
    }

    #[test]
    fn saves_neither_keep_nor_load_the_long_lines_of_the_past() {
        let loads = Arc::new(AtomicUsize::new(0));
        let mut weave = Weave::new(&file(version(0)));
        let counter = Arc::clone(&loads);
        weave.set_loader(Arc::new(move |stub| {
            counter.fetch_add(1, Ordering::Relaxed);
            let mut lines = (0..50).map(|number| version(number).into_bytes().split_off(4));
            Ok(lines.find(|line| stub_of(line).as_deref() == Some(stub)).unwrap())
        }));
        for number in 1..50 {
            save(&mut weave, ALICE, version(number));
            weave.shed();
        }
        assert_eq!(loads.load(Ordering::Relaxed), 0);
        assert!(weave.footprint() < 4 * version(0).len());
        assert_eq!(weave.at(Revision(7)), file(version(7)));
        assert_eq!(weave.shed(), version(7).len() - 4);
    }
}
