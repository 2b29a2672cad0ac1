//! What the checkout's `.gitattributes` files say of `linguist-generated`.

use std::io::Read;
use std::sync::Arc;

use bstr::ByteSlice;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::ignore_rules::IgnoreRules;
use crate::rules::RepoPath;
use crate::system::{Disk, Fingerprint, without_bom};

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub struct Attributes {
    /// Take this lock after all the others.
    by_folder: Mutex<FxHashMap<RepoPath, AttributesFile>>,
}

struct AttributesFile {
    /// The file's fingerprint when it was read.
    fingerprint: Fingerprint,
    /// These "ignore" the paths that are generated.
    rules: Arc<IgnoreRules>,
}

impl Attributes {
    /// The nearest file that speaks of the path decides. If none does, this returns `None`.
    pub fn is_generated(&self, disk: &Disk, path: &RepoPath) -> Option<bool> {
        let mut folder = path.parent();
        loop {
            if let Some(rules) = self.rules(disk, &folder)
                && let Some(is_generated) = rules.ignores(path.as_bytes(), false)
            {
                return Some(is_generated);
            }
            if folder.is_root() {
                return None;
            }
            folder = folder.parent();
        }
    }

    fn rules(&self, disk: &Disk, folder: &RepoPath) -> Option<Arc<IgnoreRules>> {
        let path = folder.join(b".gitattributes");
        let fingerprint = disk.fingerprint(&path).ok().filter(Fingerprint::is_file)?;
        if let Some(known) = self.by_folder.lock().get(folder)
            && known.fingerprint == fingerprint
        {
            return Some(Arc::clone(&known.rules));
        }
        let mut file = Vec::new();
        disk.reader(&path).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut file).ok()?;
        let rules = Arc::new(IgnoreRules::parse(folder, &as_ignore_file(&file)));
        self.by_folder.lock().insert(folder.clone(), AttributesFile { fingerprint, rules: Arc::clone(&rules) });
        Some(rules)
    }
}

/// The two kinds of file have the same patterns. A line that unsets the attribute becomes an exception.
fn as_ignore_file(file: &[u8]) -> Vec<u8> {
    without_bom(file).lines().filter_map(as_ignore_rule).flatten().collect()
}

fn as_ignore_rule(line: &[u8]) -> Option<Vec<u8>> {
    let line = line.trim_ascii();
    let (pattern, attributes) = match line.strip_prefix(b"\"") {
        Some(quoted) => quoted.split_once_str("\"")?,
        None => line.split_at(line.find_byteset(b" \t")?),
    };
    // The first is a comment, and git allows no negative pattern here.
    if pattern.starts_with(b"#") || pattern.starts_with(b"!") {
        return None;
    }
    let mut sign = None;
    for attribute in attributes.fields() {
        match attribute {
            b"linguist-generated" | b"linguist-generated=true" => sign = Some(""),
            b"-linguist-generated" | b"!linguist-generated" | b"linguist-generated=false" => sign = Some("!"),
            _ => {}
        }
    }
    Some([sign?.as_bytes(), pattern, b"\n"].concat())
}
