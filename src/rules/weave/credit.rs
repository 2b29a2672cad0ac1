//! Whose work each line of a patch is. Mostly the writer's; the exceptions are lines that come
//! back, a person's touch-ups, and a formatter's rewrites.

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::{Credit, Hunk, LineId, Origin, Patch, Weave, diff};
use crate::rules::{Revision, SessionId};

#[derive(Debug, Clone, Copy)]
pub struct Author {
    pub session: SessionId,
    /// Itself, or for a subagent its lead.
    pub ships_with: SessionId,
    pub is_formatter: bool,
    /// Puts back what was there before, as git and `ortak restore` do, rather than writing anew.
    pub is_restoring: bool,
    /// May have missed the deletions above this revision, so even one of their lines counts as coming back.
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
                let owner = self.uncommitted_credit(id).map(|credit| credit.ships_with);
                if removed.credit.ships_with == author.ships_with && owner.is_some_and(|it| !reversed.contains(&it)) {
                    reversed.extend(owner);
                }
            }
        }
        for credit in patch.credits_mut().filter(|credit| reversed.contains(&credit.ships_with)) {
            credit.ships_with = author.ships_with;
        }
    }

    pub(super) fn uncommitted_credit(&self, id: LineId) -> Option<Credit> {
        self.line(id).uncommitted().map(|mark| mark.credit)
    }

    /// A person's change to an agent's uncommitted lines goes on that agent's branch.
    fn ship_touch_ups(&self, patch: &mut Patch) {
        let agent = |id: LineId| {
            self.uncommitted_credit(id)
                .filter(|credit| credit.reformat.is_none())
                .map(|credit| credit.ships_with)
                .filter(|owner| owner.is_agent())
        };
        for hunk in &mut patch.hunks {
            let owners: Vec<_> = self.live[hunk.at..][..hunk.removed.len()].iter().map(|&id| agent(id)).collect();
            let around = match owners.first() {
                Some(first) => first.filter(|_| owners.iter().all(|owner| owner == first)),
                None => self.enclosure(hunk).and_then(|[above, _]| agent(above)),
            };
            for (removed, owner) in hunk.removed.iter_mut().zip(&owners) {
                removed.credit.ships_with = owner.unwrap_or(removed.credit.ships_with);
            }
            for added in &mut hunk.added {
                let owner = match added.origin {
                    Origin::Replaces(index) => owners[index],
                    Origin::Revives(id) => agent(id).or(around),
                    Origin::New | Origin::Follows(_) | Origin::Placed { .. } => around,
                };
                added.credit.ships_with = owner.unwrap_or(added.credit.ships_with);
            }
        }
        let reshaper = self.pending_reshapings().rfind(|(mark, before, after)| {
            let undone =
                |part: &super::snapshot::Part| part.differs(before, after) && part.differs(&patch.before, &patch.after);
            mark.credit.ships_with.is_agent()
                && ((!self.head.exists && !before.exists) || super::snapshot::Part::ALL.iter().any(undone))
        });
        if let Some((mark, ..)) = reshaper {
            patch.credit.ships_with = mark.credit.ships_with;
        }
    }

    /// Lines that leave and come back get their first owner, and so does a deletion that is undone and redone.
    pub(super) fn give_back(&self, hunk: &mut Hunk, author: &Author) {
        let restoring = author.is_restoring || !author.session.is_agent();
        // An agent that retypes what its owner withdrew has written it afresh.
        let returned = |pending: &[super::Mark]| match pending {
            [.., first, undone]
                if restoring
                    || undone.credit.author == author.session
                    || undone.credit.author != first.credit.author =>
            {
                Some(Credit { ships_with: undone.credit.ships_with, ..first.credit })
            }
            _ => None,
        };
        let only_returns = hunk.fresh() == 0;
        for added in &mut hunk.added {
            if let Origin::Revives(id) = added.origin
                && !self.line(id).in_head
            {
                added.credit = returned(self.line(id).pending()).unwrap_or(added.credit);
            }
        }
        for (removed, &id) in hunk.removed.iter_mut().zip(&self.live[hunk.at..]) {
            let line = self.line(id);
            let undid_it = line.marks().last().is_some_and(|mark| mark.credit.author == author.session);
            if line.in_head && only_returns && (undid_it || author.is_restoring || !hunk.added.is_empty()) {
                removed.credit = returned(line.pending()).unwrap_or(removed.credit);
            }
        }
    }

    /// A rewritten line inherits from the lines that its words came from.
    pub(super) fn keep_owners(&self, hunks: &mut [&mut Hunk], own: Credit) {
        let squeezed = |text: &[u8]| text.fields_with(|c| c.is_ascii_whitespace()).collect::<Vec<_>>().concat();
        let mut moved = FxHashMap::default();
        let mut groups = 0;
        let mut nobodys = || {
            groups += 1;
            Credit { reformat: Some(groups), ..own }
        };
        let removed_ids = |hunk: &Hunk| &self.live[hunk.at..][..hunk.removed.len()];
        for &id in hunks.iter().flat_map(|hunk| removed_ids(hunk)).filter(|&&id| diff::is_significant(self.text(id))) {
            let credit = self.uncommitted_credit(id).unwrap_or_else(&mut nobodys);
            // Only a line that stands once can be followed to wherever it was sorted.
            moved.entry(squeezed(self.text(id))).and_modify(|credit| *credit = None).or_insert(Some(credit));
        }
        let mut arrivals = FxHashMap::<_, usize>::default();
        for added in hunks.iter().flat_map(|hunk| &hunk.added) {
            *arrivals.entry(squeezed(&added.text)).or_default() += 1;
        }
        moved.retain(|text, _| arrivals.get(text) == Some(&1));
        let followed = |text: &[u8]| moved.get(&squeezed(text)).copied().flatten();

        for hunk in hunks {
            let ids = removed_ids(hunk);
            let mut old: Vec<_> = hunk.removed.iter().map(|line| followed(&line.text)).collect();
            let mut new: Vec<_> = hunk.added.iter().map(|line| followed(&line.text)).collect();
            let old_texts: Vec<&[u8]> = hunk
                .removed
                .iter()
                .zip(&old)
                .map(|(line, done)| if done.is_some() { &[] } else { &line.text[..] })
                .collect();
            let new_texts: Vec<&[u8]> = hunk
                .added
                .iter()
                .zip(&new)
                .map(|(line, done)| if done.is_some() { &[] } else { &line.text[..] })
                .collect();
            // Lines that were joined or split stand or fall together.
            for group in diff::word_links(&old_texts, &new_texts).chunk_by(|a, b| a.0 == b.0 || a.1 == b.1) {
                let credits = group.iter().filter_map(|link| self.uncommitted_credit(ids[link.0]));
                let credit = credits.min_by_key(|credit| credit.reformat.is_some()).unwrap_or_else(&mut nobodys);
                for &(a, b) in group {
                    (old[a], new[b]) = (Some(credit), Some(credit));
                }
            }
            let rest = nobodys();
            for (index, removed) in hunk.removed.iter_mut().enumerate() {
                removed.credit = old[index].or(self.uncommitted_credit(ids[index])).unwrap_or(rest);
            }
            let neighbours = [self.live.get(hunk.at), hunk.at.checked_sub(1).map(|index| &self.live[index])];
            let beside =
                neighbours.into_iter().flatten().find_map(|&id| self.uncommitted_credit(id)).filter(|_| ids.is_empty());
            let mut last = new.iter().flatten().next().copied().or(beside).unwrap_or(rest);
            for (added, credit) in hunk.added.iter_mut().zip(new) {
                last = credit.unwrap_or(match added.origin {
                    Origin::Replaces(index) => hunk.removed[index].credit,
                    _ => last,
                });
                added.credit = last;
            }
        }
    }
}
