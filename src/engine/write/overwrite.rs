//! Tells a save in place from a database's update, in a file that has no lines.
//!
//! Both write into the file through a handle that can also read, and an update must pass at once. A save shows itself
//! by going on from the file's first byte to its last, or for a long way, or by cutting its end off. Until then, the
//! bytes that it covers are remembered, so that it can still be refused as a whole.

use std::os::unix::fs::FileExt;

use crate::engine::ledger::{self, Locked, Purpose, Unlanded};
use crate::engine::roster::Actor;
use crate::rules::gate::Standing;
use crate::rules::save::{Edit, SaveId};
use crate::rules::{LIMITS, Result};
use crate::store::journal::FileId;
use crate::system::Fingerprint;

/// Writes in one stretch from the start of a file in which their session could undo another's change.
pub struct Stretch {
    save: SaveId,
    /// The bytes that they have covered.
    old: Vec<u8>,
    old_size: u64,
    /// The updates from before them that had no landing.
    earlier: Option<Unlanded>,
}

/// What an edit in place turns out to be.
pub enum Finding {
    Update,
    /// It may yet turn out to be a save.
    Undecided(Stretch),
    /// It is a save, with the stretch that has been written so far.
    Save(Stretch),
}

/// The file that an edit is for.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub id: FileId,
    pub file: &'a std::fs::File,
    pub actor: &'a Actor,
    pub save: SaveId,
}

/// `stretch` is what the last edit of the inode left undecided.
pub fn examine(locked: &mut Locked, site: Site, stretch: Option<Stretch>, edit: Edit) -> Result<Finding> {
    let found = fingerprint(site.file)?;
    let unlanded = locked.file(site.id)?.activity.unlanded.clone();
    let is_undisturbed = unlanded.as_ref().is_some_and(|unlanded| unlanded.save == Some(site.save));
    let stretch = stretch.filter(|stretch| stretch.save == site.save && is_undisturbed);
    let stretch = match (edit, stretch) {
        (Edit::Write { offset, .. }, Some(stretch)) if offset == stretch.old.len() as u64 => stretch,
        (Edit::Truncate(_) | Edit::Allocate { .. }, Some(stretch)) => stretch,
        (Edit::Write { offset: 0, .. } | Edit::Truncate(_) | Edit::Allocate { .. }, _) => {
            if !is_contested(locked, site, unlanded.as_ref())? {
                return Ok(Finding::Update);
            }
            Stretch { save: site.save, old: Vec::new(), old_size: found.size, earlier: unlanded }
        }
        _ => return Ok(Finding::Update),
    };
    match edit {
        Edit::Write { data, .. } => {
            let end = stretch.old.len() + data.len();
            if end < LIMITS.database_stretch && (end as u64) < stretch.old_size {
                return stretch.cover(site.file, end).map(Finding::Undecided);
            }
            let is_database = site.actor.process().is_some_and(|process| process.locks_on(found.ino).has_range);
            Ok(if is_database { Finding::Update } else { Finding::Save(stretch) })
        }
        Edit::Truncate(size) if size < found.size => {
            let locks = site.actor.process().map(|process| process.locks_on(found.ino)).unwrap_or_default();
            let is_database = locks.has_range || (locks.has_any && size != stretch.old.len() as u64);
            Ok(if is_database { Finding::Update } else { Finding::Save(stretch) })
        }
        _ => Ok(Finding::Undecided(stretch)),
    }
}

fn is_contested(locked: &mut Locked, site: Site, unlanded: Option<&Unlanded>) -> Result<bool> {
    if unlanded.is_some_and(|unlanded| unlanded.actor.session != site.actor.session) {
        return Ok(true);
    }
    ledger::ask(locked, site.id, site.actor, Purpose::default(), Standing::is_contested)
}

pub fn fingerprint(file: &std::fs::File) -> Result<Fingerprint> {
    Ok((&nix::sys::stat::fstat(file)?).into())
}

/// A stretch that has been taken out of the file again.
pub struct Withdrawn {
    new: Vec<u8>,
    new_size: u64,
}

impl Stretch {
    fn cover(mut self, file: &std::fs::File, end: usize) -> Result<Self> {
        let start = self.old.len();
        self.old.resize(end, 0);
        file.read_exact_at(&mut self.old[start..], start as u64)?;
        Ok(self)
    }

    /// Puts the file back as it was before the stretch, and lands others' updates, so that the gate knows of them.
    pub fn withdraw(self, locked: &mut Locked, site: Site) -> Result<Withdrawn> {
        let mut withdrawn = Withdrawn { new: vec![0; self.old.len()], new_size: fingerprint(site.file)?.size };
        if !self.old.is_empty() || withdrawn.new_size != self.old_size {
            site.file.read_exact_at(&mut withdrawn.new, 0)?;
            site.file.write_all_at(&self.old, 0)?;
            site.file.set_len(self.old_size)?;
            locked.file(site.id)?.activity.unlanded = self.earlier;
            ledger::note_rolled_back(locked, site.id, fingerprint(site.file)?)?;
        }
        ledger::land_unlanded(locked, site.id)?;
        Ok(withdrawn)
    }
}

impl Withdrawn {
    /// The edits that put the stretch in again.
    pub fn edits(&self) -> [Edit<'_>; 2] {
        [Edit::Truncate(self.new_size), Edit::Write { offset: 0, data: &self.new }]
    }
}
