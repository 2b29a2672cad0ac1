//! A stretch in which two sequences differ.

use std::ops::Range;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// The stretch without the items that its two sides begin and end with alike.
pub fn trimmed<T: Eq>(old: &[T], new: &[T], stretch: Change) -> Change {
    let (a, b) = (&old[stretch.old.clone()], &new[stretch.new.clone()]);
    let start = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let end = a[start..].iter().rev().zip(b[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let inner = |side: Range<usize>| side.start + start..side.end - end;
    Change { old: inner(stretch.old), new: inner(stretch.new) }
}
