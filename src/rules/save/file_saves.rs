//! What the rewrites under way have put into one file's history. Until a rewrite ends, its landings are no revisions
//! for others to build on or to ship, and it can still be rolled back.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::edit::SaveId;
use super::lease::Lease;
use super::target::Since;
use crate::rules::weave::Weave;
use crate::rules::{Revision, SessionId};

/// `A` is whatever the caller knows of who is saving. Nothing here looks into it.
pub struct FileSaves<A> {
    /// The oldest comes first.
    rewrites: Vec<Saving<A>>,
    /// The save that the gate could refuse nothing, until something else changes the file.
    cleared: Option<SaveId>,
}

/// One rewrite that is under way, or that was refused and isn't rolled back yet. Only [`FileSaves`] changes it.
pub struct Saving<A> {
    pub id: SaveId,
    pub session: SessionId,
    pub actor: A,
    /// Its landings so far. There are several only if one had to become final.
    pub revs: Vec<Revision>,
    /// The revision that the file was at when the save's writes turned out to have changed nothing so far.
    unchanged_at: Option<Revision>,
    /// The file's revision when it began.
    pub began_at: Revision,
    pub since: Since,
    /// Only the edits that reach the real file renew this.
    pub lease: Lease,
    began_as_text: bool,
    /// It has extended the file with zeros.
    has_padded: bool,
    /// The content that it had synced, which is as far as it can be rolled back.
    pub(super) synced: Option<Vec<u8>>,
    /// It was refused, and is rolled back once the saves on top of it have ended.
    is_abandoned: bool,
}

/// A rewrite and its file, at the moment that it begins.
pub struct Beginning<A> {
    pub id: SaveId,
    pub session: SessionId,
    pub actor: A,
    pub rev: Revision,
    pub is_text: bool,
    /// The file's last landing is this save's own, which it has synced and may still amend.
    pub follows_sync: bool,
    /// The content of that landing, unless it was too large to keep.
    pub synced: Option<Vec<u8>>,
}

/// A [`Saving`] as the next daemon finds it.
#[derive(Serialize, Deserialize)]
pub struct RememberedSaving {
    pub save: SaveId,
    pub session: SessionId,
    pub revs: Vec<Revision>,
    since: Since,
    began_as_text: bool,
    has_padded: bool,
    is_abandoned: bool,
    /// The file's revision at the time.
    pub known: Revision,
}

impl<A> Default for FileSaves<A> {
    fn default() -> Self {
        Self { rewrites: Vec::new(), cleared: None }
    }
}

impl<A> Saving<A> {
    /// The revision that holds the file as the save has left it, where that is known.
    pub fn left_at(&self) -> Option<Revision> {
        self.revs.last().copied().or(self.unchanged_at)
    }

    /// Whether zeros in the file may be room that it is about to fill with text.
    pub fn may_have_padded_text(&self) -> bool {
        self.began_as_text && self.has_padded
    }
}

impl RememberedSaving {
    /// Stands in for the record of a rewrite of text that began at revision `known`, where the daemon died first.
    pub fn unrecorded(save: SaveId, session: SessionId, known: Revision) -> Self {
        Self {
            save,
            session,
            revs: Vec::new(),
            since: Since::Nothing,
            began_as_text: true,
            has_padded: false,
            is_abandoned: false,
            known,
        }
    }
}

impl<A> FileSaves<A> {
    pub fn is_empty(&self) -> bool {
        self.rewrites.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Saving<A>> {
        self.rewrites.iter()
    }

    pub fn get(&self, save: SaveId) -> Option<&Saving<A>> {
        self.rewrites.iter().find(|saving| saving.id == save)
    }

    fn get_mut(&mut self, save: SaveId) -> Option<&mut Saving<A>> {
        self.rewrites.iter_mut().find(|saving| saving.id == save)
    }

    /// The first revision that holds a part of a rewrite under way.
    pub fn first_landing(&self) -> Option<Revision> {
        self.rewrites.iter().filter_map(|saving| saving.revs.first().copied()).min()
    }

    pub fn is_cleared(&self, save: SaveId) -> bool {
        self.cleared == Some(save)
    }

    /// The gate could refuse this save nothing, so it needn't be asked again until something else changes the file.
    pub fn clear(&mut self, save: SaveId) {
        self.cleared = Some(save);
    }

    pub fn begin(&mut self, beginning: Beginning<A>, now: Instant) {
        debug_assert!(self.get(beginning.id).is_none(), "{:?} has begun twice", beginning.id);
        self.rewrites.push(Saving {
            id: beginning.id,
            session: beginning.session,
            actor: beginning.actor,
            revs: if beginning.follows_sync { vec![beginning.rev] } else { Vec::new() },
            unchanged_at: None,
            began_at: beginning.rev,
            since: Since::Nothing,
            lease: Lease::new(now),
            began_as_text: beginning.is_text,
            has_padded: false,
            synced: beginning.synced,
            is_abandoned: false,
        });
    }

    /// What the save has landed is a revision like any other from now on.
    pub fn end(&mut self, save: SaveId) {
        self.rewrites.retain(|saving| saving.id != save);
    }

    /// An edit of this save goes straight to the file. `pads` is whether it extends the file with zeros.
    pub fn note_edit(&mut self, save: SaveId, session: SessionId, pads: bool, now: Instant) {
        self.note_change(session, Some(save));
        if let Some(saving) = self.get_mut(save) {
            saving.lease = Lease::new(now);
            saving.has_padded |= pads;
            saving.unchanged_at = None;
        }
    }

    /// A session has changed the file, in a save or by a call that names its path. Its own other rewrites are over
    /// then, except a refused one that still has to be rolled back.
    pub fn note_change(&mut self, session: SessionId, changer: Option<SaveId>) {
        if self.cleared != changer {
            self.cleared = None;
        }
        self.rewrites.retain(|saving| Some(saving.id) == changer || saving.session != session || saving.is_abandoned);
        for saving in &mut self.rewrites {
            if Some(saving.id) == changer {
                saving.since = Since::Nothing;
            } else if saving.session != session {
                saving.since = Since::Another;
            }
        }
    }

    /// Appends and updates land too, and have no record here.
    pub fn note_landing(&mut self, save: SaveId, rev: Revision) {
        if let Some(saving) = self.get_mut(save) {
            saving.revs.push(rev);
            saving.unchanged_at = None;
        }
    }

    /// What the save has written so far is what revision `rev` has already, so it gets no landing.
    pub fn note_unchanged(&mut self, save: SaveId, rev: Revision) {
        if let Some(saving) = self.get_mut(save) {
            saving.unchanged_at = Some(rev);
        }
    }

    /// The landings after this revision have been taken out of the history.
    pub fn forget_landings_after(&mut self, rev: Revision) {
        for saving in &mut self.rewrites {
            saving.revs.retain(|&landed| landed <= rev);
            saving.unchanged_at.take_if(|unchanged_at| *unchanged_at > rev);
        }
    }

    /// What the rewrites have landed so far can no longer be rolled back, because `HEAD` has moved.
    pub fn make_landings_final(&mut self) {
        for saving in &mut self.rewrites {
            saving.revs.clear();
        }
    }

    /// The save was refused. [`Self::next_to_roll_back`] names it once it can be taken out.
    pub fn abandon(&mut self, save: SaveId) {
        if let Some(saving) = self.get_mut(save) {
            saving.is_abandoned = true;
        }
    }

    /// A refused save that no later one is under way on top of. `unlanded` is the save whose bytes are in the file
    /// with no landing yet, which lie on top of everything.
    pub fn next_to_roll_back(&self, unlanded: Option<SaveId>) -> Option<SaveId> {
        let mut refused = self.rewrites.iter().filter(|saving| saving.is_abandoned);
        refused.find(|saving| !self.is_covered(saving, unlanded)).map(|saving| saving.id)
    }

    fn is_covered(&self, lower: &Saving<A>, unlanded: Option<SaveId>) -> bool {
        if unlanded == Some(lower.id) {
            return false;
        }
        let Some(top) = lower.revs.last() else { return false };
        self.rewrites.iter().any(|other| unlanded == Some(other.id) || other.revs.last() > Some(top))
    }

    /// Nothing of the save is in the file any more. It stays under way.
    pub fn note_rolled_back(&mut self, save: SaveId) {
        self.cleared = None;
        if let Some(saving) = self.get_mut(save) {
            saving.revs.clear();
            saving.unchanged_at = None;
            saving.since = Since::Nothing;
            saving.synced = None;
        }
    }

    /// What the next daemon needs to roll the rewrites back, for a file that is at revision `known`.
    pub fn remember(&self, known: Revision) -> Vec<RememberedSaving> {
        let mut remembered = Vec::with_capacity(self.rewrites.len());
        for saving in &self.rewrites {
            remembered.push(RememberedSaving {
                save: saving.id,
                session: saving.session,
                // What a save has synced is never rolled back, and only this process has those bytes.
                revs: if saving.synced.is_some() { Vec::new() } else { saving.revs.clone() },
                since: saving.since,
                began_as_text: saving.began_as_text,
                has_padded: saving.has_padded,
                is_abandoned: saving.is_abandoned,
                known,
            });
        }
        remembered
    }

    /// Makes a rewrite that has just been begun again what it was under the last daemon.
    pub fn restore(&mut self, remembered: &RememberedSaving, weave: &Weave) {
        let Some(saving) = self.get_mut(remembered.save) else {
            debug_assert!(false, "{:?} must begin before it is restored", remembered.save);
            return;
        };
        saving.synced = None;
        saving.began_as_text = remembered.began_as_text;
        saving.has_padded = remembered.has_padded;
        saving.is_abandoned = remembered.is_abandoned;
        saving.since = remembered.since;
        saving.revs = remembered.revs.iter().copied().filter(|&rev| rev <= weave.rev()).collect();
        // These landed in the step that the daemon died in.
        for (rev, step) in weave.steps_after(remembered.known.min(weave.rev())) {
            if step.actor == remembered.session {
                saving.since = Since::Nothing;
                saving.revs.push(rev);
            } else {
                saving.since = Since::Another;
            }
        }
    }
}
