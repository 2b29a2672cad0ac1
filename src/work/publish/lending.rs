//! Picks the lines that a branch borrows unasked: an import, a manifest's entry, or as a last resort a definition.

use std::collections::BTreeSet;

use crate::rules::SessionId;
use crate::rules::code::{self, Definition, Family, Import, Lookup, Resolver, Trail, Use};
use crate::rules::weave::{Body, LineId, Snapshot, Split};
use crate::store::journal::Loan;
use crate::work::names::{Index, Version};

/// Lends the branch lines of one file, as a richer version has them.
pub struct Lender<'a> {
    pub file: usize,
    pub branch: &'a Version<'a>,
    pub richer: &'a Version<'a>,
    pub borrower: SessionId,
}

/// An import that doesn't say which names it brings: a header or a wildcard from outside the project, or a trait.
pub struct Opaque {
    pub import: Import,
    family: Family,
    /// What the lines that the branch lacks use, apart from their imports.
    lenders_names: BTreeSet<String>,
}

impl Lender<'_> {
    /// Returns the ways to lend an import: by itself within its list, and else with the whole statement.
    pub fn import(&self, import: &Import) -> Vec<Vec<Loan>> {
        let (Some(text), Some(outline)) = (self.richer.text_of(self.file), self.richer.outline_of(self.file)) else {
            return Vec::new();
        };
        let Some(statement) = text.lines.get(import.statement.clone()) else { return Vec::new() };
        if !self.has_block_around(&text.lines[..=*import.statement.start()]) {
            return Vec::new();
        }
        let mut alone = Vec::new();
        for (index, &id) in import.statement.clone().zip(statement) {
            if import.lines.contains(&index) || !outline.imports.iter().any(|other| other.lines.contains(&index)) {
                alone.push(id);
            }
        }
        let whole = self.with_removals(statement);
        // A list that has taken another statement's place must come with all that the other had.
        if whole.len() > statement.len() && statement.first().is_some_and(|&first| !self.is_on_branch(first)) {
            return vec![self.loans(&whole), self.loans(&alone)];
        }
        vec![self.loans(&alone), self.loans(&whole)]
    }

    /// Returns the loans of every edit that has made a part of the definition.
    pub fn definition(&self, definition: &Definition) -> Vec<Loan> {
        let Some(text) = self.richer.text_of(self.file) else { return Vec::new() };
        let own: BTreeSet<_> = text.lines.get(definition.lines.clone()).unwrap_or_default().iter().collect();
        let mut edits = self.richer.scene.weaves[self.file].edits();
        edits.retain(|edit| edit.lines.iter().any(|line| own.contains(line)));
        self.loans(&edits.into_iter().flat_map(|edit| edit.lines).collect::<Vec<_>>())
    }

    fn is_on_branch(&self, id: LineId) -> bool {
        self.branch.text_of(self.file).is_some_and(|text| text.has(id))
    }

    /// Whether the branch has the line that opens the block in which the last of these lines stands, such as a `try:`.
    fn has_block_around(&self, lines: &[LineId]) -> bool {
        let weave = self.richer.scene.weaves[self.file];
        let mut depths = lines.iter().rev().filter_map(|&id| {
            let text = weave.text_or_stub(id);
            text.iter().position(|byte| !byte.is_ascii_whitespace()).map(|depth| (id, depth))
        });
        let Some((_, own)) = depths.next() else { return true };
        depths.find(|&(_, depth)| depth < own).is_none_or(|(id, _)| self.is_on_branch(id))
    }

    /// Adds the branch's lines among these that the richer version has removed, and the imports that were removed
    /// right beside them.
    fn with_removals(&self, lines: &[LineId]) -> Vec<LineId> {
        let file = self.file;
        let mut all = lines.to_vec();
        let (Some(richer), Some(own), Some(outline)) =
            (self.richer.text_of(file), self.branch.text_of(file), self.branch.outline_of(file))
        else {
            return all;
        };
        let (Some(&first), Some(&last)) = (lines.first(), lines.last()) else { return all };
        for (index, &id) in own.lines.iter().enumerate().filter(|&(_, &id)| !richer.has(id)) {
            let is_there = (richer.place_of(first)..=richer.place_of(last) + 1).contains(&richer.place_of(id));
            if is_there && outline.imports.iter().any(|import| import.statement.contains(&index)) {
                all.push(id);
            }
        }
        all
    }

    /// Returns a loan for each mark that the branch lacks on these lines, and on those that they have replaced.
    fn loans(&self, lines: &[LineId]) -> Vec<Loan> {
        let weave = self.richer.scene.weaves[self.file];
        let mut loans = Vec::new();
        for line in lines.iter().flat_map(|&id| weave.lineage(id)) {
            for mark in weave.line(line).pending().iter().filter(|mark| mark.credit.reformat.is_none()) {
                if self.richer.has(self.file, Some(line), mark) && !self.branch.has(self.file, Some(line), mark) {
                    let session = self.borrower;
                    loans.push(Loan { line, rev: mark.rev, session, commit: None, common: None, is_given: false });
                }
            }
        }
        loans
    }
}

/// Whether a file with borrowed lines needs no more than it did, parses as well, and has lost no import that it uses.
pub fn is_no_worse(index: &Index, before: &Split, after: &Split) -> bool {
    let outline = |Snapshot { path, body, .. }: &Snapshot| match body {
        Body::Text(text) => index.outline(path, text),
        Body::Whole(_) => None,
    };
    let (Some(old), Some(new)) = (outline(&before.after), outline(&after.after)) else { return false };
    let is_manifest = code::manifest_of(&after.after.path).is_some();
    let has_lost_one = old.imports.iter().any(|import| {
        let is_used = new.uses.iter().any(|used| !used.is_import && used.chain.names.first() == import.name.as_ref());
        let is_kept = new.imports.iter().any(|kept| kept.name == import.name);
        !is_kept && (is_manifest || is_used)
    });
    after.needs.len() <= before.needs.len() && (old.has_errors || !new.has_errors) && !has_lost_one
}

/// Returns the opaque imports that a file has now and lacks on the branch. `resolver` is that of `now`.
pub fn opaque_imports(branch: &Version, now: &Version, resolver: &Resolver, file: usize) -> Vec<Opaque> {
    let (Some(own), Some(text), Some(outline), Some(path)) =
        (branch.text_of(file), now.text_of(file), now.outline_of(file), now.path_of(file))
    else {
        return Vec::new();
    };
    let Some(family) = code::family_of(path) else { return Vec::new() };
    let is_lacking = |line: usize| text.lines.get(line).is_some_and(|&id| !own.has(id));
    let is_known = |import: &Import| {
        branch.outline_of(file).is_some_and(|outline| outline.imports.iter().any(|it| it.target == import.target))
    };
    let mut opaque = Vec::new();
    for import in outline.imports.iter().filter(|import| is_lacking(*import.lines.start()) && !is_known(import)) {
        let is_opaque = match &import.name {
            None => resolver.leads_outside(path, import),
            // Only a trait is imported and never named.
            Some(name) => {
                let is_named = outline.uses.iter().any(|it| !it.is_import && it.chain.names.first() == Some(name));
                family == Family::Rust && import.is_private && !is_named
            }
        };
        if is_opaque {
            let uses = outline.uses.iter().filter(|used| !used.is_import && is_lacking(used.line));
            let lenders_names = uses.map(|used| used.name().to_owned()).collect();
            opaque.push(Opaque { import: import.clone(), family, lenders_names });
        }
    }
    opaque
}

impl Opaque {
    /// Whether it may be what gives a use its name. `trail` is that of the use in the checkout as it is.
    pub fn may_explain(&self, used: &Use, trail: &Trail) -> bool {
        let lookup = trail.stop.as_ref().map(|stop| &stop.lookup);
        let is_member = matches!(lookup, Some(Lookup::Member(_))) || (lookup.is_none() && used.chain.names.len() > 1);
        // An unused import is a warning in Rust, and a method's name is a weak sign, so its lender must use it too.
        let is_shared = self.lenders_names.is_empty() || self.lenders_names.contains(used.name());
        match self.family {
            _ if self.import.name.is_some() => is_member && is_shared,
            Family::Rust => lookup.is_some() && is_shared,
            Family::CSharp | Family::Java if is_member => is_shared,
            _ => matches!(lookup, Some(Lookup::Name(_))),
        }
    }
}
