//! The files that stay out of the gate though no rule ignores them: they once were ignored, or came from a file that is.
//!
//! Nothing lists the ignored files, so the rules are remembered instead. A file that is there, has no history and
//! matches a rule that has gone was ignored by that rule. Once every file has been looked at, the rule is forgotten.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::rules::{RepoPath, SessionId};
use crate::system::git::ignore_rules::IgnoreRules;
use crate::system::without_bom;

/// How a withheld file stands with git's index.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Staging {
    #[default]
    Unstaged,
    /// A command such as `git add -A` has put it there without naming it, which lets nothing in.
    Swept,
    /// It is in the gate for as long as the index has it.
    Named,
}

/// Why a file is withheld. The journal stores this, so its fields are part of the store's format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// The session that copied or moved the file there. It is absent for one that was itself ignored.
    pub session: Option<SessionId>,
    pub staging: Staging,
}

/// A change that the journal has to store.
#[derive(Debug, Clone)]
pub enum Record {
    File(RepoPath, Hold),
    Released(RepoPath),
    /// The lines that this ignore file has had since every file was last looked at.
    Rules(RepoPath, Vec<u8>),
}

#[derive(Default)]
pub struct Withheld {
    files: BTreeMap<RepoPath, Hold>,
    /// The lines of each ignore file. Those files that are outside the working tree have a name in `.git`.
    seen: BTreeMap<RepoPath, Seen>,
    /// The rules that have gone, by ignore file.
    lost: BTreeMap<RepoPath, IgnoreRules>,
    unsaved: Vec<Record>,
}

#[derive(Default)]
struct Seen {
    /// The lines that the ignore file has had at any time since every file was last looked at.
    ever: BTreeSet<Vec<u8>>,
    now: BTreeSet<Vec<u8>>,
}

impl Seen {
    fn to_record(&self, ignore_file: &RepoPath) -> Record {
        Record::Rules(ignore_file.clone(), bstr::join("\n", &self.ever))
    }

    /// The patterns that no longer ignore their files, as the text of an ignore file. A pattern is lost when its line
    /// goes, and when a new exception names it.
    fn lost_patterns(&self) -> Vec<u8> {
        let gone = self.ever.difference(&self.now).map(Vec::as_slice).filter(|line| !line.starts_with(b"!"));
        let excepted = self.now.difference(&self.ever).filter_map(|line| line.strip_prefix(b"!"));
        bstr::join("\n", gone.chain(excepted))
    }
}

/// The folder that an ignore file's patterns are relative to.
pub fn folder_of(ignore_file: &RepoPath) -> RepoPath {
    if ignore_file.is_private() { RepoPath::root() } else { ignore_file.parent() }
}

fn lines_of(content: &[u8]) -> BTreeSet<Vec<u8>> {
    let lines = without_bom(content).lines();
    lines.filter(|line| !line.is_empty() && !line.starts_with(b"#")).map(<[u8]>::to_vec).collect()
}

/// Whether rules that are relative to `top` ignore the file, or a folder between the two.
fn is_ignored_by(rules: &IgnoreRules, top: &RepoPath, path: &RepoPath) -> bool {
    if path.below(top).is_none_or(<[u8]>::is_empty) {
        return false;
    }
    if rules.ignores(path.as_bytes(), false) == Some(true) {
        return true;
    }
    let mut folder = path.parent();
    while folder != *top {
        if rules.ignores(folder.as_bytes(), true) == Some(true) {
            return true;
        }
        folder = folder.parent();
    }
    false
}

impl Withheld {
    pub fn load(records: Vec<Record>) -> Self {
        let mut withheld = Self::default();
        for record in records {
            match record {
                Record::File(path, hold) => {
                    withheld.files.insert(path, hold);
                }
                Record::Released(path) => {
                    withheld.files.remove(&path);
                }
                Record::Rules(file, lines) => withheld.seen.entry(file).or_default().ever = lines_of(&lines),
            }
        }
        withheld
    }

    pub fn get(&self, path: &RepoPath) -> Option<Hold> {
        self.files.get(path).copied()
    }

    pub fn files(&self) -> Vec<(RepoPath, Hold)> {
        self.files.iter().map(|(path, &hold)| (path.clone(), hold)).collect()
    }

    pub fn add(&mut self, path: &RepoPath, hold: Hold) {
        if self.files.insert(path.clone(), hold) != Some(hold) {
            self.unsaved.push(Record::File(path.clone(), hold));
        }
    }

    pub fn release(&mut self, path: &RepoPath) {
        if self.files.remove(path).is_some() {
            self.unsaved.push(Record::Released(path.clone()));
        }
    }

    pub fn is_copy(&self, path: &RepoPath) -> bool {
        self.files.get(path).is_some_and(|hold| hold.session.is_some())
    }

    /// Call this whenever an ignore file has been read. One that is missing has no content.
    pub fn note_rules(&mut self, ignore_file: &RepoPath, content: &[u8]) {
        let now = lines_of(content);
        let is_first = !self.seen.contains_key(ignore_file);
        if now.is_empty() && is_first {
            return;
        }
        let seen = self.seen.entry(ignore_file.clone()).or_default();
        let known = seen.ever.len();
        // An exception counts as seen only once every file has been looked at, since it takes a rule's place.
        seen.ever.extend(now.iter().filter(|line| !line.starts_with(b"!")).cloned());
        seen.now = now;
        if seen.ever.len() != known || is_first {
            self.unsaved.push(seen.to_record(ignore_file));
        }
        let lost = seen.lost_patterns();
        if lost.is_empty() {
            self.lost.remove(ignore_file);
        } else {
            self.lost.insert(ignore_file.clone(), IgnoreRules::parse(&folder_of(ignore_file), &lost));
        }
    }

    /// Whether a rule that has gone would ignore this file.
    pub fn matches_lost_rule(&self, path: &RepoPath) -> bool {
        self.lost.iter().any(|(ignore_file, rules)| is_ignored_by(rules, &folder_of(ignore_file), path))
    }

    pub fn ignore_files(&self) -> Vec<RepoPath> {
        self.seen.keys().cloned().collect()
    }

    /// Each ignore file that has lost a rule, with the lines that it has now.
    pub fn with_lost_rules(&self) -> Vec<(RepoPath, BTreeSet<Vec<u8>>)> {
        self.lost.keys().filter_map(|file| Some((file.clone(), self.seen.get(file)?.now.clone()))).collect()
    }

    /// Call this once every file that these rules reach has been looked at. `lines` are those that the ignore file had
    /// when that began, and nothing is forgotten if it has changed since.
    pub fn forget_lost_rules(&mut self, ignore_file: &RepoPath, lines: &BTreeSet<Vec<u8>>) {
        let Some(seen) = self.seen.get_mut(ignore_file) else { return };
        if seen.now != *lines {
            return;
        }
        seen.ever = seen.now.clone();
        self.unsaved.push(seen.to_record(ignore_file));
        self.lost.remove(ignore_file);
    }

    pub fn unsaved(&mut self) -> &mut Vec<Record> {
        &mut self.unsaved
    }
}
