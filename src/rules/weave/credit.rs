//! Decides whose work each line of a patch is. Most are the writer's. The exceptions are lines that come back, a
//! person's touch-ups, and a formatter's rewrites.

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::snapshot::Part;
use super::{Credit, EDGE, Hunk, LineId, Mark, Origin, Patch, Weave, diff, is_stub};
use crate::rules::code::Swap;
use crate::rules::{Revision, SessionId};

/// A replacement is put right after the line that it replaces, and few lines ever come between the two.
const MAX_TO_REPLACEMENT: usize = 8;

/// The writer of a patch, with what is known of how it writes.
#[derive(Debug, Clone, Copy)]
pub struct Author {
    pub session: SessionId,
    /// This is the session itself, or for a subagent its lead.
    pub ships_with: SessionId,
    pub is_formatter: bool,
    /// It puts back what was there before, as git and `ortak restore` do, rather than writing anew.
    pub is_restoring: bool,
    /// It may have missed the deletions above this revision, so even one of their lines counts as coming back.
    pub behind: Option<Revision>,
    /// The revision that its save began from, where the first part of that save has landed for good.
    pub began_at: Option<Revision>,
}

impl Author {
    pub fn plain(session: SessionId) -> Self {
        Self { session, ships_with: session, is_formatter: false, is_restoring: false, behind: None, began_at: None }
    }
}

impl Weave {
    pub(super) fn own_credit(&self, author: &Author) -> Credit {
        Credit { author: author.session, ships_with: author.ships_with, since: self.rev().next(), reformat: None }
    }

    pub(super) fn assign_credit(&self, patch: &mut Patch, author: &Author) {
        if author.is_formatter {
            self.keep_owners(&mut Vec::from_iter(&mut patch.hunks), patch.credit);
        } else if !author.session.is_agent() {
            self.ship_touch_ups(patch);
        }
        for hunk in &mut patch.hunks {
            self.give_back(hunk, author);
        }
        if author.session.is_agent() && !author.is_restoring && !author.is_formatter {
            self.keep_reversal_whole(patch, author);
        }
    }

    /// A line that comes back ships with whoever removed it, so that the two cancel on that branch. But an agent that
    /// also takes out that one's new lines has reversed a replacement, which is work of its own. Half of it on the
    /// other's branch would leave the old lines beside the new ones there.
    fn keep_reversal_whole(&self, patch: &mut Patch, author: &Author) {
        if !patch.hunks.iter().any(|hunk| hunk.revived().next().is_some()) {
            return;
        }
        let mut reversed = Vec::new();
        for hunk in &patch.hunks {
            for (removed, &id) in hunk.removed.iter().zip(&self.live[hunk.at..]) {
                if removed.credit.ships_with == author.ships_with
                    && let Some(owner) = self.uncommitted_credit(id)
                    && !reversed.contains(&owner.ships_with)
                {
                    reversed.push(owner.ships_with);
                }
            }
        }
        for credit in patch.credits_mut() {
            if reversed.contains(&credit.ships_with) {
                credit.ships_with = author.ships_with;
            }
        }
    }

    /// Gives the old and the new form of a line that one landing has replaced, if this is either of them and the old one
    /// had been written by a landing too. With them comes the mark that wrote the old one.
    pub fn replacement(&self, id: LineId) -> Option<([LineId; 2], &Mark)> {
        let [old, new] = if self.line(id).is_live() {
            [self.line(id).replaces()?, id]
        } else {
            let mut below = self.between(id, EDGE).take(MAX_TO_REPLACEMENT);
            [id, below.find(|&next| self.line(next).replaces() == Some(id))?]
        };
        let [.., written, removed] = self.line(old).marks() else { return None };
        let is_one_landing = self.line(new).marks().first()?.rev == removed.rev && !self.line(old).is_live();
        if is_one_landing { Some(([old, new], written)) } else { None }
    }

    /// Whether one line may be another with a word swapped. Two long lines may, since their texts needn't be at hand.
    pub fn is_swap(&self, lines: [LineId; 2]) -> bool {
        let [old, new] = lines.map(|id| self.text_or_stub(id));
        (is_stub(old) && is_stub(new)) || Swap::turns(old, new)
    }

    pub(super) fn uncommitted_credit(&self, id: LineId) -> Option<Credit> {
        self.line(id).uncommitted().map(|mark| mark.credit)
    }

    /// Gives the agent whose branch takes this line, if it is an agent's uncommitted line and no mere reformatting.
    fn shipping_agent(&self, id: LineId) -> Option<SessionId> {
        let credit = self.uncommitted_credit(id)?;
        if credit.reformat.is_none() && credit.ships_with.is_agent() { Some(credit.ships_with) } else { None }
    }

    /// A person's change to an agent's uncommitted lines goes on that agent's branch.
    fn ship_touch_ups(&self, patch: &mut Patch) {
        for hunk in &mut patch.hunks {
            let owners: Vec<_> = self.removed_by(hunk).iter().map(|&id| self.shipping_agent(id)).collect();
            let around = match owners.first() {
                Some(first) if owners.iter().all(|owner| owner == first) => *first,
                Some(_) => None,
                None => self.enclosure(hunk).and_then(|[above, _]| self.shipping_agent(above)),
            };
            for (removed, &owner) in hunk.removed.iter_mut().zip(&owners) {
                if let Some(owner) = owner {
                    removed.credit.ships_with = owner;
                }
            }
            for added in &mut hunk.added {
                let owner = match added.origin {
                    Origin::Replaces(index) => owners[index],
                    Origin::Revives(id) => self.shipping_agent(id).or(around),
                    Origin::New | Origin::Follows(_) | Origin::Placed { .. } => around,
                };
                if let Some(owner) = owner {
                    added.credit.ships_with = owner;
                }
            }
        }
        // A change of shape ships with the agent that made the file, or that last changed the same part.
        for (mark, before, after) in self.pending_reshapings().rev() {
            let made_the_file = !self.head.exists && !before.exists;
            let changed_same_part =
                Part::ALL.iter().any(|part| part.differs(before, after) && part.differs(&patch.before, &patch.after));
            if mark.credit.ships_with.is_agent() && (made_the_file || changed_same_part) {
                patch.credit.ships_with = mark.credit.ships_with;
                break;
            }
        }
    }

    /// Lines that leave and come back get their first owner, and so does a deletion that is undone and redone.
    pub(super) fn give_back(&self, hunk: &mut Hunk, author: &Author) {
        let only_returns = hunk.fresh() == 0;
        for added in &mut hunk.added {
            if let Origin::Revives(id) = added.origin
                && !self.line(id).in_head
                && let Some(credit) = first_owners_credit(self.line(id).pending(), author)
            {
                added.credit = credit;
            }
        }
        for (removed, &id) in hunk.removed.iter_mut().zip(&self.live[hunk.at..]) {
            let line = self.line(id);
            let undid_it = line.marks().last().is_some_and(|mark| mark.credit.author == author.session);
            if line.in_head
                && only_returns
                && (undid_it || author.is_restoring || !hunk.added.is_empty())
                && let Some(credit) = first_owners_credit(line.pending(), author)
            {
                removed.credit = credit;
            }
        }
    }

    /// Gives each rewritten line the owner of the lines that its words came from.
    pub(super) fn keep_owners(&self, hunks: &mut [&mut Hunk], own: Credit) {
        let mut groups = ReformatGroups { own, count: 0 };
        let moved = self.moved_lines(hunks, &mut groups);
        for hunk in hunks {
            self.keep_owners_in(hunk, &moved, &mut groups);
        }
    }

    /// Finds the lines that go once and come once, which can be followed to wherever they were sorted.
    fn moved_lines(&self, hunks: &[&mut Hunk], groups: &mut ReformatGroups) -> MovedLines {
        let mut moved = FxHashMap::default();
        for hunk in hunks {
            for &id in self.removed_by(hunk) {
                if diff::is_significant(self.text(id)) {
                    let credit = self.uncommitted_credit(id).unwrap_or_else(|| groups.start_group());
                    moved
                        .entry(without_spacing(self.text(id)))
                        .and_modify(|credit| *credit = None)
                        .or_insert(Some(credit));
                }
            }
        }
        let mut arrivals = FxHashMap::<_, usize>::default();
        for added in hunks.iter().flat_map(|hunk| &hunk.added) {
            *arrivals.entry(without_spacing(&added.text)).or_default() += 1;
        }
        moved.retain(|text, _| arrivals.get(text) == Some(&1));
        MovedLines(moved)
    }

    fn keep_owners_in(&self, hunk: &mut Hunk, moved: &MovedLines, groups: &mut ReformatGroups) {
        let ids = self.removed_by(hunk);
        let (mut old_credits, old_texts) = moved.follow(hunk.removed_texts());
        let (mut new_credits, new_texts) = moved.follow(hunk.added_texts());
        // Lines that were joined or split stand or fall together.
        for links in diff::word_links(&old_texts, &new_texts).chunk_by(|a, b| a.0 == b.0 || a.1 == b.1) {
            let credits = links.iter().filter_map(|&(old, _)| self.uncommitted_credit(ids[old]));
            let credit = credits.min_by_key(|credit| credit.reformat.is_some()).unwrap_or_else(|| groups.start_group());
            for &(old, new) in links {
                old_credits[old] = Some(credit);
                new_credits[new] = Some(credit);
            }
        }
        let nobodys = groups.start_group();
        for (index, removed) in hunk.removed.iter_mut().enumerate() {
            removed.credit = old_credits[index].or(self.uncommitted_credit(ids[index])).unwrap_or(nobodys);
        }
        // An added line that shares no word with a removed one goes with the line that it replaces, or else with the
        // line above.
        let mut last = match new_credits.iter().flatten().next() {
            Some(&first) => first,
            None if ids.is_empty() => self.credit_beside(hunk.at).unwrap_or(nobodys),
            None => nobodys,
        };
        for (added, credit) in hunk.added.iter_mut().zip(new_credits) {
            if let Some(credit) = credit {
                last = credit;
            } else if let Origin::Replaces(index) = added.origin {
                last = hunk.removed[index].credit;
            }
            added.credit = last;
        }
    }

    /// Gives the credit of the uncommitted line below an insertion at live line `at`, or else of the one above it.
    fn credit_beside(&self, at: usize) -> Option<Credit> {
        if let Some(&below) = self.live.get(at)
            && let Some(credit) = self.uncommitted_credit(below)
        {
            return Some(credit);
        }
        self.uncommitted_credit(self.live[at.checked_sub(1)?])
    }
}

/// Gives the credit for a mark that reverses the last of a line's `pending` marks, and so does again what the one
/// before did.
fn first_owners_credit(pending: &[Mark], author: &Author) -> Option<Credit> {
    let [.., first, undone] = pending else { return None };
    let is_restoring = author.is_restoring || !author.session.is_agent();
    let was_withdrawn_by_owner = undone.credit.author == first.credit.author;
    // An agent that retypes what another has withdrawn has written it afresh.
    if was_withdrawn_by_owner && !is_restoring && undone.credit.author != author.session {
        return None;
    }
    Some(Credit { ships_with: undone.credit.ships_with, ..first.credit })
}

fn without_spacing(text: &[u8]) -> Vec<u8> {
    text.fields_with(|c| c.is_ascii_whitespace()).collect::<Vec<_>>().concat()
}

/// Numbers the groups of nobody's lines that a patch rewrites together.
struct ReformatGroups {
    own: Credit,
    count: u32,
}

impl ReformatGroups {
    fn start_group(&mut self) -> Credit {
        self.count += 1;
        Credit { reformat: Some(self.count), ..self.own }
    }
}

/// The credit of each moved line, by its text without spacing. A text that was removed more than once has none.
struct MovedLines(FxHashMap<Vec<u8>, Option<Credit>>);

impl MovedLines {
    /// Gives the credit of each of these lines that was moved, and the texts that are left to be followed by their
    /// words. A moved line's text is empty there.
    fn follow<'a>(&self, lines: impl Iterator<Item = &'a [u8]>) -> (Vec<Option<Credit>>, Vec<&'a [u8]>) {
        let mut credits = Vec::new();
        let mut texts = Vec::new();
        for line in lines {
            let credit = self.0.get(&without_spacing(line)).copied().flatten();
            credits.push(credit);
            texts.push(if credit.is_some() { &[] } else { line });
        }
        (credits, texts)
    }
}
