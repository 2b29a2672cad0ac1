//! Follows one use in two versions, and finds the marks that make the difference.

use std::rc::Rc;

use super::scene::line_text;
use super::version::Version;
use crate::rules::code::{self, Files, Found, Item, Lines, Lookup, Outline, Resolver, Swap, Trail, Use};
use crate::rules::weave::{LineId, Mark};

/// A use that has been followed in one version.
pub struct Attempt<'a> {
    pub version: &'a Version<'a>,
    /// The file that the use is in.
    file: usize,
    used: &'a Use,
    pub trail: Trail,
}

/// A mark that one of two versions has and the other lacks.
#[derive(Clone)]
pub struct Cause {
    pub file: usize,
    /// This is `None` for a mark that made, moved or deleted the file.
    pub line: Option<LineId>,
    pub mark: Mark,
    /// What was looked up, and what that came upon where it succeeded.
    pub lookup: Lookup,
    pub found: Found,
}

impl<'a> Attempt<'a> {
    /// Follows a use on this line of the weave, which the version needn't have. `resolver` must be the version's own.
    pub fn new(version: &'a Version<'a>, resolver: &Resolver, file: usize, line: LineId, used: &'a Use) -> Self {
        let mut trail = Trail::default();
        if let (Some(path), Some(text)) = (version.path_of(file), version.text_of(file)) {
            // A line that the version lacks belongs with what stands above it.
            let place = text.place_of(line).saturating_sub(usize::from(!text.has(line)));
            trail = resolver.follow(path, place, used);
        }
        Self { version, file, used, trail }
    }

    /// Returns why the use gets further here than where it is `stuck`. There is no cause if it doesn't.
    pub fn causes(&self, stuck: &Attempt) -> Vec<Cause> {
        let Some(stop) = &stuck.trail.stop else { return Vec::new() };
        let is_about_member = matches!(stop.lookup, Lookup::Member(_) | Lookup::Call(_));
        if self.trail.is_guess && is_about_member && code::is_common_member(stop.lookup.name()) {
            return Vec::new();
        }
        let mut causes = Vec::new();
        for step in self.trail.overcoming(&stuck.trail) {
            for found in &step.found {
                // Code that works without a type has no value of it, so the member that was guessed at is another's.
                if self.trail.is_guess && stuck.version.lacks_type_of(found, self.version) {
                    continue;
                }
                // Of several definitions, one is enough. A dependency needs its entry in every manifest.
                if causes.is_empty() || code::manifest_of(&found.path).is_some() {
                    causes.extend(self.differences(stuck.version, &step.lookup, found));
                }
            }
            if !causes.is_empty() {
                return causes;
            }
            // A parameter on a line of its own may be all that the other version has more.
            for found in &stop.found {
                causes.extend(stuck.differences(self.version, &stop.lookup, found));
            }
        }
        causes
    }

    /// Returns the marks by which the function that is called has other types here than in the other version.
    pub fn retypings(&self, other: &Attempt) -> Vec<Cause> {
        let (Some(own), Some(others), Some(call)) = (self.trail.callee(), other.trail.callee(), &self.used.call) else {
            return Vec::new();
        };
        let signatures = [own, others].map(|found| found.definition().and_then(|it| it.signature.as_ref()));
        let ([Some(signature), Some(other_signature)], Some(outline), Some(other_outline)) =
            (signatures, own.outline(), others.outline())
        else {
            return Vec::new();
        };
        let is_checked = code::family_of(&own.path).is_some_and(|family| family.checks_types(&own.path));
        let is_sure = !self.trail.is_guess && !other.trail.is_guess && own.path == others.path;
        let mut types = signature.other_types(other_signature, call).into_iter();
        if !is_checked || !is_sure || types.all(|pair| is_renamed_type(pair, outline, other_outline)) {
            return Vec::new();
        }
        let lookup = Lookup::Call(self.used.name().to_owned());
        self.differences(other.version, &lookup, own)
    }

    /// Whether a member that may be a dependency's was in use already before any uncommitted work defined one.
    pub fn was_known(&self, cause: &Cause, committed: &Version) -> bool {
        let has_use = |file| committed.outline_of(file).is_some_and(|it| it.has_use_of(cause.lookup.name()));
        self.trail.is_guess && matches!(cause.lookup, Lookup::Member(_)) && (has_use(self.file) || has_use(cause.file))
    }

    /// Returns the marks for want of which the other version lacks what was found.
    fn differences(&self, other: &Version, lookup: &Lookup, found: &Found) -> Vec<Cause> {
        let Some(file) = self.version.file_at(&found.path) else { return Vec::new() };
        let weave = self.version.scene.weaves[file];
        let differs = |line, mark: &Mark| {
            mark.credit.reformat.is_none() && self.version.has(file, line, mark) != other.has(file, line, mark)
        };
        let cause = |line, mark: &Mark| Cause { file, line, mark: *mark, lookup: lookup.clone(), found: found.clone() };
        if other.path_of(file) != Some(&found.path) {
            let mut moves = weave
                .pending_reshapings()
                .filter(|(_, before, after)| before.exists != after.exists || before.path != after.path);
            return Vec::from_iter(moves.rfind(|(mark, ..)| differs(None, mark)).map(|(mark, ..)| cause(None, mark)));
        }
        let (Some(lines), Some(text), Some(others)) =
            (lines_of(found), self.version.text_of(file), other.text_of(file))
        else {
            return Vec::new();
        };
        let is_about_call = matches!(lookup, Lookup::Call(_));
        let mut causes = Vec::new();
        for &id in text.lines.get(lines).unwrap_or_default().iter().filter(|&&id| !others.has(id)) {
            // Whoever first wrote the name there is the cause, and not whoever has touched the line since.
            let mut forms = vec![id];
            if !is_about_call && found.definition().is_some() && !other.has_last_word(file, id) {
                let has_name = |&form: &LineId| code::mentions(line_text(weave, form), lookup.name());
                forms.extend(weave.lineage(id).skip(1).take_while(|form| has_name(form) && !others.has(*form)));
            }
            for form in forms.into_iter().rev() {
                let mut marks = weave.line(form).pending().iter().filter(|mark| differs(Some(form), mark));
                if let Some(mark) = if form == id { marks.next_back() } else { marks.next() } {
                    causes.push(cause(Some(form), mark));
                    break;
                }
            }
            if !is_about_call && found.definition().is_some() {
                break;
            }
        }
        causes
    }
}

impl Cause {
    /// Returns the name as the file that has the cause spells it. The use may know it by an alias.
    pub fn name(&self) -> &str {
        match self.found.definition() {
            Some(definition) if definition.owner.is_none() => &definition.name,
            _ => self.lookup.name().trim_start_matches("mod "),
        }
    }
}

impl Version<'_> {
    /// Whether this is a member of a type that its file defines in the `richer` version, and not in this one.
    fn lacks_type_of(&self, member: &Found, richer: &Version) -> bool {
        let Some(owner) = member.definition().and_then(|definition| definition.owner.as_deref()) else { return false };
        let defines =
            |version: &Version| version.outline(&member.path).is_some_and(|it| it.named(owner).next().is_some());
        defines(richer) && !defines(self)
    }

    /// Whether it has the last of a line's marks, so that it lacks the line because that was removed.
    fn has_last_word(&self, file: usize, id: LineId) -> bool {
        self.scene.weaves[file].line(id).pending().last().is_some_and(|mark| self.has(file, Some(id), mark))
    }

    /// Whether the file at this path is too broken to say that a name has gone from it.
    pub(super) fn may_hide(&self, cause: &Cause) -> bool {
        let path = &cause.found.path;
        self.outline(path).is_some_and(|outline| outline.has_errors)
            && matches!(cause.lookup, Lookup::Name(_) | Lookup::Member(_) | Lookup::Module(_))
            && self.text(path).is_some_and(|text| {
                let weave = self.scene.weaves[cause.file];
                let is_successor = |&&id: &&LineId| weave.lineage(id).any(|form| Some(form) == cause.line);
                let mut successors = text.lines.iter().filter(is_successor);
                successors.any(|&id| code::mentions(line_text(weave, id), cause.lookup.name()))
            })
    }
}

fn lines_of(found: &Found) -> Option<Lines> {
    match &found.item {
        Item::File => None,
        Item::Import(..) => found.import().map(|import| import.lines.clone()),
        Item::Definition(..) => found.definition().map(|definition| definition.header.clone()),
    }
}

/// Whether two types differ only in a name that each file has in place of the other's.
fn is_renamed_type([own, others]: [&str; 2], outline: &Rc<Outline>, other_outline: &Rc<Outline>) -> bool {
    let swaps = Swap::explaining([[own.as_bytes(), others.as_bytes()]].into_iter());
    swaps.first().is_some_and(|swap| {
        swap.old.starts_with(char::is_uppercase)
            && !other_outline.has_use_of(&swap.old)
            && !outline.has_use_of(&swap.new)
    })
}
