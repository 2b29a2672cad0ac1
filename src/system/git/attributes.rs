//! What the checkout's `.gitattributes` files say of `linguist-generated`.

use std::io::Read;
use std::sync::Arc;

use bstr::ByteSlice;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::ignore_rules::IgnoreRules;
use crate::rules::RepoPath;
use crate::system::{Disk, Fingerprint};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// By folder, each with the fingerprint that it was read at. Its lock comes last.
#[derive(Default)]
pub struct Attributes(Mutex<FxHashMap<RepoPath, (Fingerprint, Arc<IgnoreRules>)>>);

impl Attributes {
    /// `None` where no file speaks of it. The nearest one that does decides.
    pub fn is_generated(&self, disk: &Disk, path: &RepoPath) -> Option<bool> {
        let mut folders = std::iter::successors(Some(path.parent()), |it| (!it.is_root()).then(|| it.parent()));
        folders.find_map(|folder| self.rules(disk, folder)?.ignores(path.as_bytes(), false))
    }

    fn rules(&self, disk: &Disk, folder: RepoPath) -> Option<Arc<IgnoreRules>> {
        let path = folder.join(b".gitattributes");
        let found = disk.fingerprint(&path).ok().filter(Fingerprint::is_file)?;
        if let Some((_, rules)) = self.0.lock().get(&folder).filter(|(known, _)| *known == found) {
            return Some(Arc::clone(rules));
        }
        let mut file = Vec::new();
        disk.reader(&path).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut file).ok()?;
        let rules = Arc::new(IgnoreRules::parse(&folder, &as_ignore_file(&file)));
        self.0.lock().insert(folder, (found, Arc::clone(&rules)));
        Some(rules)
    }
}

/// The patterns are an ignore file's. One that unsets the attribute becomes an exception.
fn as_ignore_file(file: &[u8]) -> Vec<u8> {
    let rule = |line: &[u8]| {
        let line = line.trim_ascii();
        let (pattern, attributes) = match line.strip_prefix(b"\"") {
            Some(quoted) => quoted.split_once_str("\"")?,
            None => line.split_at(line.find_byteset(b" \t")?),
        };
        let sign = |word: &[u8]| match word {
            b"linguist-generated" | b"linguist-generated=true" => Some(""),
            b"-linguist-generated" | b"!linguist-generated" | b"linguist-generated=false" => Some("!"),
            _ => None,
        };
        let sign = attributes.fields().filter_map(sign).last().filter(|_| !matches!(pattern, [b'#' | b'!', ..]))?;
        Some([sign.as_bytes(), pattern, b"\n"].concat())
    };
    file.strip_prefix(b"\xef\xbb\xbf").unwrap_or(file).lines().filter_map(rule).flatten().collect()
}
