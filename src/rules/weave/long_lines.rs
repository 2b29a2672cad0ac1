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

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sha2::{Digest, Sha256};

use super::{Line, LineId, Patch, Weave};
use crate::rules::{Result, Revision};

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

/// `None` for a line that isn't long.
pub fn stub_of(text: &[u8]) -> Option<Vec<u8>> {
    (text.len() >= LONG).then(|| [b"\n", &Sha256::digest(text)[..], &summary(text), b"\n"].concat())
}

fn summary(text: &[u8]) -> [u8; 8] {
    let mut crc = flate2::Crc::new();
    crc.update(text);
    (u64::from(crc.sum()) << 32 | text.len() as u64).to_le_bytes()
}

/// Sums of these tell most contents apart. A stub weighs as much as its line.
pub(super) fn weight(text: &[u8]) -> Wrapping<u64> {
    Wrapping(match text.len() {
        LONG.. => FxBuildHasher.hash_one(&summary(text)[..]),
        _ if is_stub(text) => FxBuildHasher.hash_one(&text[SUMMARY]),
        _ => FxBuildHasher.hash_one(text),
    })
}

/// Some new lines, with which removed ones are to be compared.
pub struct Among<'a> {
    lines: &'a [&'a [u8]],
    long_weights: OnceCell<FxHashSet<Wrapping<u64>>>,
}

impl<'a> Among<'a> {
    pub fn new(lines: &'a [&'a [u8]]) -> Self {
        Self { lines, long_weights: OnceCell::new() }
    }

    fn may_have(&self, stub: &[u8]) -> bool {
        let long = self.lines.iter().filter(|line| line.len() >= LONG);
        self.long_weights.get_or_init(|| long.map(|line| weight(line)).collect()).contains(&weight(stub))
    }
}

#[derive(Debug, Clone, Default)]
struct Long {
    text: OnceLock<Arc<[u8]>>,
    /// It has come from the journal as a stub.
    is_stored: bool,
}

#[derive(Default)]
pub(super) struct LongLines {
    lines: FxHashMap<LineId, Long>,
    /// With the revision after which every landing has stored the long lines that it removes.
    loader: Option<(Loader, Revision)>,
    /// The lines of the landings up to this one have been shed.
    shed_up_to: Revision,
    /// Other lines than those of later landings may have to be shed.
    is_littered: AtomicBool,
}

impl Clone for LongLines {
    fn clone(&self) -> Self {
        Self {
            lines: self.lines.clone(),
            loader: self.loader.clone(),
            shed_up_to: self.shed_up_to,
            is_littered: AtomicBool::new(true),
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

    /// A stored patch has named this line by its stub.
    pub fn note_stored(&mut self, id: LineId) {
        if let Some(long) = self.lines.get_mut(&id) {
            long.is_stored = true;
        }
    }

    pub fn remove(&mut self, id: LineId) {
        self.lines.remove(&id);
    }

    /// Lines have left the file or `HEAD` in another way than by a landing.
    pub fn note_litter(&mut self) {
        *self.is_littered.get_mut() = true;
    }

    /// For a packed weave: each line, whether it is stored, and its text if that is here.
    pub fn pack(&self) -> Vec<(LineId, bool, Option<&bstr::BStr>)> {
        let lines = self.lines.iter();
        let mut packed: Vec<_> = lines
            .map(|(&id, long)| (id, long.is_stored, long.text.get().map(|text| bstr::BStr::new(&**text))))
            .collect();
        packed.sort_unstable_by_key(|&(id, ..)| id);
        packed
    }

    pub fn unpack(packed: Vec<(LineId, bool, Option<bstr::BString>)>) -> Self {
        let mut lines = FxHashMap::default();
        for (id, is_stored, text) in packed {
            let text = text.map_or_else(OnceLock::new, |text| OnceLock::from(Arc::from(&text[..])));
            lines.insert(id, Long { text, is_stored });
        }
        Self { lines, ..Self::default() }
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

    /// A copy with a stub in the place of each long line, which `keep` gets with its text. `None` if it has none.
    pub fn with_stubs(&self, mut keep: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<Option<Self>> {
        let has_long = |hunk: &super::Hunk| {
            hunk.removed.iter().any(|line| line.text.len() >= LONG)
                || hunk.added.iter().any(|line| line.text.len() >= LONG)
        };
        if !self.hunks.iter().any(has_long) {
            return Ok(None);
        }
        let mut shorten = |text: &[u8]| -> Result<Vec<u8>> {
            let Some(stub) = stub_of(text) else { return Ok(text.to_vec()) };
            keep(&stub, text)?;
            Ok(stub)
        };
        let mut hunks = Vec::with_capacity(self.hunks.len());
        for hunk in &self.hunks {
            let mut copy = super::Hunk { at: hunk.at, removed: Vec::new(), added: Vec::new() };
            for line in &hunk.removed {
                copy.removed.push(super::Removed { text: shorten(&line.text)?, credit: line.credit });
            }
            for line in &hunk.added {
                copy.added.push(super::Added { text: shorten(&line.text)?, credit: line.credit, origin: line.origin });
            }
            hunks.push(copy);
        }
        Ok(Some(Self { hunks, before: self.before.clone(), after: self.after.clone(), credit: self.credit }))
    }
}

impl Weave {
    /// The line's text, or its stub if it is long.
    pub(super) fn brief(&self, id: LineId) -> &[u8] {
        &self.texts[self.text_range(id)]
    }

    pub(super) fn length_of(&self, id: LineId) -> usize {
        match self.brief(id) {
            stub if is_stub(stub) => {
                stub[SUMMARY][..4].iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte))
            }
            text => text.len(),
        }
    }

    /// The line's text, or a stub that equals none of those lines. It spares loading what can't be among them.
    pub fn text_if_among(&self, id: LineId, among: &Among) -> &[u8] {
        match self.brief(id) {
            stub if is_stub(stub) && !among.may_have(stub) => stub,
            _ => self.text(id),
        }
    }

    /// # Panics
    ///
    /// If the journal has lost the text. Any stand-in could end up in a file or on a branch, so the request fails.
    pub(super) fn long_text(&self, id: LineId, stub: &[u8]) -> &[u8] {
        let long = self.long_lines.lines.get(&id).expect("each stub has its long line");
        long.text.get_or_init(|| {
            self.long_lines.is_littered.store(true, Ordering::Relaxed);
            let (load, _) = self.long_lines.loader.as_ref().expect("a weave that has shed a line can load it");
            load(stub).unwrap_or_else(|error| panic!("can't load a long line: {error}")).into()
        })
    }

    /// Gets the text of the chosen long lines.
    pub fn load_lines(
        &mut self,
        is_wanted: impl Fn(&Line) -> bool,
        load: impl Fn(&[u8]) -> Result<Vec<u8>>,
    ) -> Result<()> {
        for (&id, long) in &self.long_lines.lines {
            if long.text.get().is_none() && is_wanted(self.line(id)) {
                let text = load(self.brief(id))?;
                long.text.get_or_init(|| text.into());
            }
        }
        Ok(())
    }

    /// From now on, each landing stores its long lines where `loader` finds them.
    pub fn set_loader(&mut self, loader: Loader) {
        self.long_lines.loader = Some((loader, self.rev()));
        self.long_lines.note_litter();
    }

    /// A copy that needs no journal, as long as only the chosen lines and those of the file and `HEAD` are read.
    pub fn detached(&self, is_wanted: impl Fn(&Line) -> bool) -> Result<Self> {
        let mut copy = self.clone();
        if let Some((load, _)) = copy.long_lines.loader.take() {
            copy.load_lines(|line| line.is_present() || is_wanted(line), |stub| load(stub))?;
        }
        Ok(copy)
    }

    /// Lets go of the long lines that neither the file nor `HEAD` has, and says how many bytes that frees. Every
    /// landing must be in the journal.
    pub fn shed(&mut self) -> usize {
        let Some((_, stored_after)) = self.long_lines.loader else { return 0 };
        if self.long_lines.lines.is_empty() {
            return 0;
        }
        let ids: Vec<_> = if std::mem::take(self.long_lines.is_littered.get_mut()) {
            self.long_lines.lines.keys().copied().collect()
        } else {
            // The last of those that were shed may have been amended since.
            let steps = self.steps_after(self.long_lines.shed_up_to.previous());
            steps.flat_map(|(_, step)| step.touched.iter().copied()).collect()
        };
        self.long_lines.shed_up_to = self.rev();
        let mut freed = 0;
        for id in ids {
            let line = &self.lines[id.0 as usize];
            let Some(long) = self.long_lines.lines.get_mut(&id) else { continue };
            long.is_stored |= line.marks().last().is_some_and(|mark| mark.rev > stored_after);
            if long.is_stored && !line.is_present() {
                freed += long.text.take().map_or(0, |text| text.len());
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
    use crate::rules::weave::tests::{ALICE, file, save};

    #[test]
    fn saves_neither_keep_nor_load_the_long_lines_of_the_past() {
        let version = |number: usize| format!("top\n{}\n", format!("{number:04} ").repeat(2000));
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
