//! Finds the names that may no longer work as they did. Only uses of those are worth following.

use rustc_hash::FxHashMap;

use super::scene::line_text;
use super::version::Version;
use crate::rules::code::{self, Definition, Outline, Words};

/// Of the uncommitted lines that have come and gone, this many bytes are searched for names.
const MAX_WITHDRAWN_BYTES: usize = 64 << 10;

/// Returns the names that a file defines or imports in one version, and has lost or changed in a later one.
pub fn altered_between(before: &Version, after: &Version, file: usize) -> Words {
    let mut words = Words::default();
    let Some(path) = before.path_of(file) else { return words };
    let Some(old) = before.outline_of(file) else { return words };
    if after.path_of(file) != Some(path) {
        words.add(path.as_bytes());
        add_losses(&mut words, &old, &Outline::default());
    } else if let Some(new) = after.outline_of(file) {
        add_losses(&mut words, &old, &new);
    }
    words
}

/// As [`altered_between`] from `HEAD` to now, with the names that uncommitted work has defined and then altered.
pub(super) fn altered_in(committed: &Version, now: &Version, file: usize) -> Words {
    let weave = now.scene.weaves[file];
    let mut words = altered_between(committed, now, file);
    let mut withdrawn = Vec::new();
    for id in weave.unsettled_lines().filter(|&id| !weave.line(id).is_present()) {
        if !weave.line(id).pending().is_empty() && withdrawn.len() < MAX_WITHDRAWN_BYTES {
            withdrawn.extend_from_slice(line_text(weave, id));
        }
    }
    if let Some(Ok(outline)) = code::outline(&weave.shape().path, &withdrawn) {
        add_losses(&mut words, &outline, &Outline::default());
    }
    for (_, before, after) in weave.pending_reshapings() {
        if before.exists && (before.path != after.path || !after.exists) {
            words.add(before.path.as_bytes());
        }
    }
    // A signature that spans lines can gain a parameter and lose no line.
    if let (Some(outline), Some(text)) = (now.outline_of(file), now.text_of(file)) {
        for definition in &outline.definitions {
            let header = text.lines.get(definition.header.clone()).unwrap_or_default();
            let mut revs = header.iter().map(|&id| weave.line(id).pending().last().map(|mark| mark.rev));
            if revs.next().is_some_and(|first| revs.any(|rev| rev != first)) {
                add_definition(&mut words, definition);
            }
        }
    }
    words
}

fn add_losses(words: &mut Words, old: &Outline, new: &Outline) {
    let mut left = FxHashMap::<_, usize>::default();
    for it in &new.definitions {
        *left.entry((&it.name, &it.owner, &it.signature, it.is_private, it.is_local())).or_default() += 1;
    }
    for it in &old.definitions {
        match left.get_mut(&(&it.name, &it.owner, &it.signature, it.is_private, it.is_local())) {
            Some(count) if *count > 0 => *count -= 1,
            _ => add_definition(words, it),
        }
    }
    for import in &old.imports {
        let is_kept = new.imports.iter().any(|it| it.name == import.name && it.is_private == import.is_private);
        if let Some(name) = &import.name
            && !is_kept
        {
            words.add(name.as_bytes());
            words.add(name.replace('-', "_").to_lowercase().as_bytes());
        }
    }
}

/// A constructor is called by its type's name.
fn add_definition(words: &mut Words, definition: &Definition) {
    words.add(definition.name.as_bytes());
    if let Some(owner) = &definition.owner
        && matches!(definition.name.as_str(), "__init__" | "constructor")
    {
        words.add(owner.as_bytes());
    }
}
