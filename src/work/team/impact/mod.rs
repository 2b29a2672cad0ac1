//! What else a session's work may break: where the names that it redefined are used. It matches text only.

mod definitions;

pub use definitions::{is_code, name_defined};
use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use aho_corasick::AhoCorasick;
use ignore::WalkState;
use parking_lot::Mutex;
use serde::Serialize;

use crate::engine::live::Client;
use crate::engine::roster::SessionState;
use crate::rules::weave::{Body, Snapshot};
use crate::rules::{Error, RepoPath, Result, text};
use crate::work::queries::{Status, Work};

pub use definitions::Change;

/// A larger file is taken for data, and not searched.
const MAX_SEARCHED_BYTES: u64 = 4 << 20;

#[derive(Serialize)]
pub struct Impact {
    pub name: String,
    /// Where it was defined.
    pub path: RepoPath,
    pub change: Change,
    /// In other files.
    pub uses: Vec<Use>,
}

#[derive(Clone, Serialize)]
pub struct Use {
    pub path: RepoPath,
    pub lines: Vec<usize>,
    /// The other active agents with unpublished work in that file.
    pub agents: Vec<String>,
}

/// The gravest changes first.
pub fn impact(root: &Path, client: &Client, session: Option<String>) -> Result<Vec<Impact>> {
    let (session, work) = client.ask(Work { session })?;
    let mut changes = Vec::new();
    for (split, _) in &work {
        let [before, after] = [&split.before, &split.after]
            .map(|Snapshot { body, .. }| if let Body::Text(text) = body { &text[..] } else { &[] });
        changes.extend(
            definitions::changed(&split.before.path, before, after)
                .into_iter()
                .map(|(name, change)| (name, change, &split.after.path)),
        );
    }
    if changes.is_empty() {
        return Ok(Vec::new());
    }
    let mut agents = BTreeMap::<_, Vec<_>>::new();
    for other in client.ask(Status::default())?.sessions.into_iter().filter(|other| {
        other.session.is_agent() && other.session.state != SessionState::Ended && other.session.name != session
    }) {
        other.files.into_iter().for_each(|file| agents.entry(file.path).or_default().push(other.session.name.clone()));
    }
    let found = search(root, &changes.iter().map(|(name, ..)| &name[..]).collect::<Vec<_>>())?;
    let described = changes.into_iter().zip(found).map(|((name, change, defined_in), uses)| {
        let elsewhere = uses.into_iter().filter(|(path, _)| path != defined_in);
        let uses = elsewhere
            .map(|(path, lines)| Use { agents: agents.get(&path).cloned().unwrap_or_default(), path, lines })
            .collect();
        Impact { name: text::line(name), path: defined_in.clone(), change, uses }
    });
    let mut impacts: Vec<_> = described.collect();
    impacts.sort_by_key(|impact| std::cmp::Reverse(impact.change));
    Ok(impacts)
}

/// For each name, the lines that have it as a whole word, in the files that git doesn't ignore.
fn search(root: &Path, names: &[&[u8]]) -> Result<Vec<BTreeMap<RepoPath, Vec<usize>>>> {
    let matcher =
        AhoCorasick::new(names).map_err(|error| Error::new(format!("too many names to search for: {error}")))?;
    let found = Mutex::new(vec![BTreeMap::<RepoPath, Vec<usize>>::new(); names.len()]);
    let is_word =
        |byte: Option<&u8>| byte.is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii());
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false)
        .filter_entry(|entry| ![".git", ".ortak", "node_modules"].iter().any(|name| entry.file_name() == *name));
    walk.build_parallel().run(|| {
        let (mut bytes, matcher, found) = (Vec::with_capacity(1 << 16), &matcher, &found);
        Box::new(move |entry| {
            let Some(entry) = entry.ok().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())) else {
                return WalkState::Continue;
            };
            bytes.clear();
            let read = std::fs::File::open(entry.path())
                .and_then(|file| file.take(MAX_SEARCHED_BYTES).read_to_end(&mut bytes));
            if read.is_ok_and(|size| (size as u64) < MAX_SEARCHED_BYTES)
                && matcher.is_match(&bytes)
                && Body::is_text(&bytes)
            {
                let path =
                    RepoPath::cleaned(entry.path().strip_prefix(root).unwrap_or(entry.path()).as_os_str().as_bytes());
                let (mut line, mut counted) = (1, 0);
                for hit in matcher
                    .find_overlapping_iter(&bytes)
                    .filter(|hit| !is_word(bytes[..hit.start()].last()) && !is_word(bytes.get(hit.end())))
                {
                    line += memchr::memchr_iter(b'\n', &bytes[std::mem::replace(&mut counted, hit.end())..hit.end()])
                        .count();
                    let mut found = found.lock();
                    let lines = found[hit.pattern().as_usize()].entry(path.clone()).or_default();
                    lines.extend((lines.last() != Some(&line)).then_some(line));
                }
            }
            WalkState::Continue
        })
    });
    Ok(found.into_inner())
}
