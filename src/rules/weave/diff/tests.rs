//! Diffs checked by applying them, and against the textbook's table.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::rules::weave::tests::seeded;

fn applied(old: &[u32], new: &[u32], changes: &[Change]) -> Vec<u32> {
    let mut result = old.to_vec();
    for change in changes.iter().rev() {
        result.splice(change.old.clone(), new[change.new.clone()].iter().copied());
    }
    result
}

fn most_in_common(old: &[u32], new: &[u32]) -> usize {
    let mut row = vec![0; new.len() + 1];
    for a in old {
        let above = row.clone();
        for (at, b) in new.iter().enumerate() {
            row[at + 1] = if a == b { above[at] + 1 } else { row[at].max(above[at + 1]) };
        }
    }
    row[new.len()]
}

fn noise(seed: u64, length: usize, kinds: u64) -> Vec<u32> {
    let mut state = seed;
    let mut items = Vec::new();
    for _ in 0..length {
        items.push(((state >> 33) % kinds) as u32);
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
    }
    items
}

#[test]
fn scattered_edits_stay_small_where_no_item_stands_once() {
    let old = noise(1, 60_000, 20);
    let new: Vec<_> = old.iter().enumerate().filter(|(at, _)| at % 30 != 7).map(|(_, &item)| item).collect();
    let found = changes(&old, &new);
    let edits: usize = found.iter().map(|change| change.old.len() + change.new.len()).sum();
    assert!(edits <= 2020, "{edits}");
    assert_eq!(applied(&old, &new, &found), new);
}

#[test]
fn a_hunk_is_not_split_by_a_brace_that_could_stand_beside_it() {
    assert_eq!(
        changes(b"1a}b2", b"3a}x}y}b4"),
        [Change { old: 0..1, new: 0..1 }, Change { old: 3..3, new: 3..7 }, Change { old: 4..5, new: 8..9 }]
    );
}

#[test]
fn a_unified_diff_has_context_and_notes_a_missing_newline() {
    let [old, new] = [&b"1\n2\n3\n4\n5\n6\n7\n8\n9"[..], b"one\n2\n3\n4\n5\n6\n7\n8\n9\n"]
        .map(|text| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    assert_eq!(
        String::from_utf8_lossy(&unified(&old, &new, &changes(&old, &new))),
        "@@ -1,4 +1,4 @@\n-1\n+one\n 2\n 3\n 4\n@@ -6,4 +6,4 @@\n 6\n 7\n 8\n-9\n\\ No newline at end of file\n+9\n"
    );
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn changes_turn_old_into_new(old in vec(0..7u32, 0..24), new in vec(0..9u32, 0..24)) {
        let found = changes(&old, &new);
        prop_assert!(found.windows(2).all(|pair| pair[0].old.end < pair[1].old.start));
        prop_assert_eq!(applied(&old, &new, &found), new);
    }

    #[test]
    fn the_search_is_sound_at_any_foresight_and_best_with_enough(old in vec(0..3u32, 0..16), new in vec(0..3u32, 0..16), foresight in 1..40usize) {
        let mut pairs = Vec::new();
        myers::common(&old, &new, foresight, |a, b| pairs.push((a, b)));
        pairs.sort_unstable();
        prop_assert!(pairs.iter().all(|&(a, b)| old[a] == new[b]));
        prop_assert!(pairs.windows(2).all(|pair| pair[0].0 < pair[1].0 && pair[0].1 < pair[1].1));
        let most = most_in_common(&old, &new);
        prop_assert!(pairs.len() == most || foresight < old.len() + new.len() - 2 * most);
    }
}
