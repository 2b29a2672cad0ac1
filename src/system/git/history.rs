//! Questions about commits, answered from beneath the mount. A shallow clone's missing parents count as none.

use std::collections::{BTreeMap, BinaryHeap};

use bstr::ByteSlice;
use git2::Oid;
use rustc_hash::{FxHashMap, FxHashSet};
use sha1::{Digest, Sha1};

use super::Project;
use super::refs::parse_oid;
use crate::rules::Result;

/// How far a commit's time may lie before its parent's, because two clocks differed.
const SKEW_SECONDS: i64 = 24 * 3600;

/// These bits say from which of two tips a commit has been reached.
const FROM_OLD: u8 = 1;
const FROM_NEW: u8 = 2;
const FROM_BOTH: u8 = FROM_OLD | FROM_NEW;

/// The commits that only one of two tips has.
#[derive(Default)]
pub struct Divergence {
    pub dropped: Vec<Oid>,
    pub added: Vec<Oid>,
}

impl Project {
    /// Walks back from both tips, newest commit first, until all that is left to walk has been reached from both.
    pub fn divergence(&self, old: Oid, new: Option<Oid>) -> Result<Divergence> {
        let mut reached = FxHashMap::<Oid, u8>::default();
        let mut due = BinaryHeap::new();
        let mut found = vec![(old, FROM_OLD)];
        if let Some(new) = new {
            found.push((new, FROM_NEW));
        }
        // This is the time of the oldest commit that was reached from one tip alone.
        let mut oldest_of_one = i64::MAX;
        loop {
            for (commit, sides) in found.drain(..) {
                let known = reached.get(&commit).copied().unwrap_or_default();
                if known | sides != known
                    && let Ok(time) = self.commit_time(commit)
                {
                    reached.insert(commit, known | sides);
                    due.push((time, commit));
                }
            }
            let is_settled = due.iter().all(|(_, commit)| reached[commit] == FROM_BOTH);
            let Some((time, commit)) = due.pop() else { break };
            if is_settled && time < oldest_of_one.saturating_sub(SKEW_SECONDS) {
                break;
            }
            let sides = reached[&commit];
            if sides != FROM_BOTH {
                oldest_of_one = oldest_of_one.min(time);
            }
            found.extend(self.parents(commit)?.into_iter().map(|parent| (parent, sides)));
        }
        let mut divergence = Divergence::default();
        for (&commit, &sides) in &reached {
            match sides {
                FROM_OLD => divergence.dropped.push(commit),
                FROM_NEW => divergence.added.push(commit),
                _ => {}
            }
        }
        Ok(divergence)
    }

    /// The commit that a ref's object is or names, with those of its history that none of the `others` has.
    /// If the others have all of it, this returns `None`.
    pub fn only_from(&self, tip: Oid, others: &[Oid]) -> Result<Option<(Oid, Vec<Oid>)>> {
        if others.contains(&tip) {
            return Ok(None);
        }
        let Some(tip) = self.peeled(tip) else { return Ok(None) };
        let mut shared: FxHashSet<_> = others.iter().filter_map(|&other| self.peeled(other)).collect();
        let mut due = BinaryHeap::new();
        for &commit in &shared {
            if let Ok(time) = self.commit_time(commit) {
                due.push((time, commit));
            }
        }
        // The commits that only the tip is known to have, and those of them whose parents haven't been looked at.
        let mut only = FxHashSet::default();
        let mut waiting = FxHashSet::default();
        if !shared.contains(&tip) {
            only.insert(tip);
            waiting.insert(tip);
            due.push((self.commit_time(tip)?, tip));
        }
        let mut oldest = i64::MAX;
        while let Some((time, commit)) = due.pop() {
            if only.is_empty() || (waiting.is_empty() && time < oldest.saturating_sub(SKEW_SECONDS)) {
                break;
            }
            if waiting.remove(&commit) {
                oldest = oldest.min(time);
            }
            let is_shared = shared.contains(&commit);
            for parent in self.parents(commit)? {
                if shared.contains(&parent) {
                    continue;
                }
                let Ok(time) = self.commit_time(parent) else { continue };
                if is_shared {
                    shared.insert(parent);
                    only.remove(&parent);
                    waiting.remove(&parent);
                    due.push((time, parent));
                } else if only.insert(parent) {
                    waiting.insert(parent);
                    due.push((time, parent));
                }
            }
        }
        if only.is_empty() {
            return Ok(None);
        }
        Ok(Some((tip, only.into_iter().collect())))
    }

    /// A hash that is the same for two commits that add and remove the same lines in the same files, as a commit and its
    /// rebased copy do.
    pub fn change_id(&self, commit: Oid) -> Result<Vec<u8>> {
        let parent = self.parents(commit)?.first().copied();
        let mut digest = Sha1::new();
        for path in self.changed_paths(parent, Some(commit))? {
            digest.update([path.as_bytes(), b"\0"].concat());
            // This counts how many more times each line is there afterwards. The file's mode counts as a line.
            let mut gains = BTreeMap::<Vec<u8>, i64>::new();
            for (side, sign) in [(parent, -1), (Some(commit), 1)] {
                let Some(entry) = self.entry(side, &path)? else { continue };
                *gains.entry(format!("\0{:o}", entry.mode).into()).or_default() += sign;
                for line in self.blob(entry.oid)?.lines_with_terminator() {
                    *gains.entry(line.into()).or_default() += sign;
                }
            }
            for (line, gain) in gains {
                if gain != 0 {
                    digest.update([&line[..], &gain.to_be_bytes()].concat());
                }
            }
        }
        Ok(digest.finalize().to_vec())
    }

    /// The commit that a word such as `HEAD~2`, `origin/main` or `@{u}` names. git's rarer forms give `None`.
    pub fn resolve(&self, word: &[u8]) -> Option<Oid> {
        let start_length = word.find_byteset("~^").unwrap_or(word.len());
        let (start, mut steps) = word.split_at(start_length);
        let mut commit = self.peeled(self.resolve_start(start)?)?;
        while let Some((&sign, rest)) = steps.split_first() {
            let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
            let number: usize = if digits.is_empty() { 1 } else { digits.to_str().ok()?.parse().ok()? };
            match sign {
                b'~' => {
                    for _ in 0..number {
                        commit = *self.parents(commit).ok()?.first()?;
                    }
                }
                b'^' if number > 0 => commit = *self.parents(commit).ok()?.get(number - 1)?,
                b'^' => {}
                _ => return None,
            }
            steps = rest;
        }
        Some(commit)
    }

    /// Resolves the part of a word that comes before any `~` or `^`.
    fn resolve_start(&self, word: &[u8]) -> Option<Oid> {
        match word.strip_suffix(b"}").and_then(|word| word.rsplit_once_str("@{")) {
            Some((name, selector)) => self.resolve_selector(name, selector),
            None => self.resolve_name(word),
        }
    }

    /// Resolves a ref's name, or an object's whole or abbreviated one.
    fn resolve_name(&self, word: &[u8]) -> Option<Oid> {
        let name = if word == b"@" { b"HEAD" } else { word };
        for folder in ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"] {
            if let Some(target) = self.refs().target(&[folder.as_bytes(), name].concat(), &[]) {
                return Some(target);
            }
        }
        parse_oid(word).or_else(|| self.abbreviated(word))
    }

    /// Resolves `NAME@{2}` or `NAME@{upstream}`. With no name, they are about the current branch.
    fn resolve_selector(&self, name: &[u8], selector: &[u8]) -> Option<Oid> {
        let refs = self.refs();
        let branch = if matches!(name, b"" | b"HEAD") { self.head().ok()?.branch } else { Some(name.into()) };
        if let Ok(moves) = selector.to_str().ok()?.parse() {
            let logged = if name == b"HEAD" { name.into() } else { [b"refs/heads/", &branch?[..]].concat() };
            return refs.earlier(&logged, moves);
        }
        if !matches!(selector, b"u" | b"upstream") {
            return None;
        }
        let settings = refs.settings().ok()?;
        let branch = branch?;
        let remote = settings.get(&format!("branch.{branch}.remote"))?;
        let upstream = settings.get(&format!("branch.{branch}.merge"))?.strip_prefix(b"refs/heads/")?;
        refs.target(&[b"refs/remotes/", remote, b"/", upstream].concat(), &[])
    }
}
