//! Finds the definitions that differ between two versions of a file.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use serde::Serialize;

use crate::rules::code::{Definition, Outline};
use crate::work::names::Version;

/// From the mildest to the gravest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    #[strum(to_string = "body changed")]
    Body,
    #[strum(to_string = "signature changed")]
    Signature,
    #[strum(to_string = "removed or renamed")]
    Removed,
}

/// Returns the gravest change to each name. A type doesn't count as changed because a member has.
pub fn changed(before: &Version, after: &Version, file: usize) -> BTreeMap<String, Change> {
    let mut changes = BTreeMap::new();
    let (Some(old), Some(old_text)) = (before.outline_of(file), before.text_of(file)) else { return changes };
    let is_in_place = before.path_of(file) == after.path_of(file);
    let (new, new_text) = match (after.outline_of(file), after.text_of(file)) {
        (Some(outline), Some(text)) if is_in_place => (outline, text.bytes.clone()),
        _ if is_in_place => return changes,
        _ => Default::default(),
    };
    let old_lines: Vec<_> = old_text.bytes.lines().collect();
    let new_lines: Vec<_> = new_text.lines().collect();
    for definition in old.definitions.iter().filter(|definition| !definition.is_local()) {
        let mut mildest = Some(Change::Removed);
        for counterpart in counterparts(&new, definition) {
            let change = if counterpart.signature != definition.signature {
                Some(Change::Signature)
            } else if !definition.is_type()
                && old_lines.get(definition.lines.clone()) != new_lines.get(counterpart.lines.clone())
            {
                Some(Change::Body)
            } else {
                None
            };
            mildest = mildest.min(change);
        }
        if let Some(change) = mildest {
            let known = changes.entry(definition.name.clone()).or_insert(change);
            *known = change.max(*known);
        }
    }
    changes
}

fn counterparts<'a>(outline: &'a Outline, definition: &'a Definition) -> impl Iterator<Item = &'a Definition> {
    let named = outline.named(&definition.name).map(|(_, other)| other);
    named.filter(|other| other.owner == definition.owner && !other.is_local())
}
