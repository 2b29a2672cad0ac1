//! Which sessions ship together, and in what order.

use std::collections::{BTreeMap, BTreeSet};

use crate::rules::{Result, SessionId};

/// The `wanted` sessions and all that they need, each group after those that it needs. Sessions that
/// need each other form one group, oldest first.
pub fn groups(
    wanted: &[SessionId],
    mut needs_of: impl FnMut(SessionId) -> Result<BTreeSet<SessionId>>,
) -> Result<Vec<Vec<SessionId>>> {
    let (mut needs, mut waiting) = (BTreeMap::new(), wanted.to_vec());
    while let Some(session) = waiting.pop() {
        if let std::collections::btree_map::Entry::Vacant(slot) = needs.entry(session) {
            waiting.extend(slot.insert(needs_of(session)?).iter());
        }
    }
    let reach = |session: SessionId| {
        let (mut reached, mut waiting) = (BTreeSet::new(), vec![session]);
        while let Some(next) = waiting.pop() {
            if reached.insert(next) {
                waiting.extend(&needs[&next]);
            }
        }
        reached
    };
    // Sessions that need each other reach the same set, and whoever needs them reaches a larger one.
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &session in needs.keys() {
        let reached = reach(session);
        groups.entry((reached.len(), reached)).or_default().push(session);
    }
    Ok(groups.into_values().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn needs_come_first_and_a_cycle_is_one_group() {
        let edges = [(3, 4), (4, 5), (5, 4), (5, 1), (7, 3)];
        let needs = |session: SessionId| {
            Ok(edges.iter().filter(|edge| edge.0 == session.0).map(|edge| SessionId(edge.1)).collect())
        };
        let found = groups(&[SessionId(3), SessionId(6)], needs).unwrap();
        let found: Vec<Vec<_>> = found.iter().map(|group| group.iter().map(|id| id.0).collect()).collect();
        assert_eq!(found, [vec![1], vec![6], vec![4, 5], vec![3]]);
    }
}
