//! A stretch in which two sequences differ.

use std::ops::Range;

/// The items `old` of one sequence give way to the items `new` of the other.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

impl Change {
    /// Gives the change that leads back from the new sequence to the old.
    pub fn reversed(&self) -> Self {
        Self { old: self.new.clone(), new: self.old.clone() }
    }

    /// Gives the same change in sequences that have this many more items in front.
    pub fn shifted(&self, old_by: usize, new_by: usize) -> Self {
        Self {
            old: self.old.start + old_by..self.old.end + old_by,
            new: self.new.start + new_by..self.new.end + new_by,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.old.is_empty() && self.new.is_empty()
    }
}

/// Counts the items that these changes remove or add.
pub fn size(changes: &[Change]) -> usize {
    changes.iter().map(|change| change.old.len() + change.new.len()).sum()
}

/// Gives the stretch without the items that its two sides begin and end with alike.
pub fn trimmed<T: Eq>(old: &[T], new: &[T], stretch: Change) -> Change {
    let old = &old[stretch.old.clone()];
    let new = &new[stretch.new.clone()];
    let prefix = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let suffix = old[prefix..].iter().rev().zip(new[prefix..].iter().rev()).take_while(|(a, b)| a == b).count();
    Change {
        old: stretch.old.start + prefix..stretch.old.end - suffix,
        new: stretch.new.start + prefix..stretch.new.end - suffix,
    }
}
