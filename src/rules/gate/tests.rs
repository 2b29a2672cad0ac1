//! The gate's rules by example, and random stale writers checked against sets of lines.

use std::collections::HashSet;
use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::rules::weave::tests::{ALICE, BOB, file, save, seeded};
use crate::rules::weave::{Author, Epoch, Snapshot};
use crate::rules::{SessionId, Time};

fn sight(session: SessionId, bookmark: Option<u32>) -> Sight {
    Sight::new(session, bookmark.map(Revision))
}

fn stale_only(sight: Sight) -> Gate {
    Gate { sight, strict: false, regions: vec![] }
}

fn allows(gate: &Gate, weave: &Weave, next: &Snapshot) -> bool {
    let author = Author { behind: Some(gate.sight.bookmark.unwrap_or_default()), ..Author::plain(gate.sight.session) };
    gate.judge(weave, &weave.plan(next, &author)).is_ok()
}

/// Makes a text with one line for each character.
fn lines(letters: &str) -> String {
    letters.chars().flat_map(|letter| [letter, '\n']).collect()
}

fn after_bob(base: &str, edited: &str) -> Weave {
    let mut weave = Weave::new(&file(lines(base)));
    save(&mut weave, BOB, lines(edited));
    weave
}

#[track_caller]
fn assert_verdicts(gate: &Gate, weave: &Weave, allowed: &[&str], refused: &[&str]) {
    for text in allowed.iter().chain(refused) {
        assert_eq!(allows(gate, weave, &file(lines(text))), allowed.contains(text), "{text}");
    }
}

#[test]
fn unseen_lines_and_deletions_stand() {
    let weave = after_bob("abcdef", "aBcdf");
    assert_verdicts(
        &stale_only(sight(ALICE, Some(0))),
        &weave,
        &["ABcdf", "aBxcdf", "aBcdxf"],
        &["abcdf", "aXcdf", "acdf", "aBcdef"],
    );
    assert_verdicts(&stale_only(sight(ALICE, Some(1))), &weave, &["abcdef", ""], &[]);
    assert_verdicts(&Gate { strict: true, ..stale_only(sight(ALICE, Some(0))) }, &weave, &["aBcdf"], &["ABcdf"]);
}

#[test]
fn an_added_copy_of_a_line_is_not_lost_to_its_twin() {
    assert_verdicts(&stale_only(sight(ALICE, Some(0))), &after_bob("a}bc", "a}}bc"), &["a}}bC"], &["a}bC"]);
}

fn block(name: &str, call: &str) -> String {
    format!("{name}(() => {{\n  it(() => {{\n    {call}()\n  }})\n}})\n\n")
}

#[test]
fn a_stale_copy_is_refused_however_its_braces_line_up() {
    let mut weave = Weave::new(&file(block("a", "one") + &block("old", "legacy") + "z()\n"));
    save(&mut weave, BOB, block("a", "one") + "z()\n");
    let gate = stale_only(sight(ALICE, Some(0)));
    assert!(!allows(&gate, &weave, &file(block("a", "uno") + &block("old", "legacy") + "z()\n")));
    assert!(allows(&gate, &weave, &file(block("a", "uno") + "z()\n")));
}

#[test]
fn a_stale_copy_undoes_no_move_and_no_twin() {
    let gate = stale_only(sight(ALICE, Some(0)));
    assert_verdicts(&gate, &after_bob("abcde", "acbde"), &["acbdE"], &["abcdE"]);
    assert_verdicts(&gate, &after_bob("a}bcd", "a}}bCd"), &["A}}bCd"], &["A}bcd"]);
}

#[test]
fn dropping_ones_own_lines_makes_no_stale_copy() {
    let mut weave = after_bob("a}bc", "a}bc");
    save(&mut weave, ALICE, lines("a}bcuvwxyz"));
    save(&mut weave, BOB, lines("abcuvwxyz"));
    save(&mut weave, BOB, lines("a1}bcuvwxyz"));
    assert_verdicts(&stale_only(sight(ALICE, Some(0))), &weave, &["a1}bc"], &["abc"]);
}

#[test]
fn an_unseen_change_to_the_last_newline_stands() {
    let gate = stale_only(sight(ALICE, Some(0)));
    for (before, after) in [("", "\n"), ("\n", "")] {
        let mut weave = Weave::new(&file(format!("a\nb{before}")));
        save(&mut weave, BOB, format!("a\nb{after}"));
        assert!(!allows(&gate, &weave, &file(format!("A\nb{before}"))));
        assert!(allows(&gate, &weave, &file(format!("A\nb{after}"))));
        assert!(allows(&gate, &weave, &file(format!("a\nb\nappended{before}"))));
    }
}

#[test]
fn a_harnesss_read_after_its_refusal_allows_altering_and_no_more() {
    let gate = stale_only(Sight { reread: Revision(1), ..sight(ALICE, Some(0)) });
    assert_verdicts(&gate, &after_bob("abc", "aBc"), &["aXc", "aXYc"], &["abc", "ac", "Xc"]);
}

#[test]
fn a_change_that_no_longer_shows_is_not_unseen() {
    let mut weave = after_bob("abc", "aBc");
    save(&mut weave, BOB, lines("abc"));
    let gate = stale_only(sight(ALICE, Some(0)));
    assert!(gate.sight.unseen(&weave).next().is_none());
    assert_verdicts(&gate, &weave, &["aXc", "ac", "X"], &["aBc"]);
}

#[test]
fn without_a_bookmark_you_have_seen_what_was_committed_at_your_start() {
    let mut weave = after_bob("abc", "aBc");
    weave.align(&weave.alignment(&weave.current(), Epoch(1)));
    assert!(stale_only(sight(ALICE, None)).is_contested(&weave));
    assert!(!stale_only(Sight { started: Epoch(1), ..sight(ALICE, None) }).is_contested(&weave));
}

/// Gives alice's gate at that time, when bob has freed his landings up to `freed`.
fn beside_bob(weave: &Weave, now: i64, freed: u32) -> Gate {
    let regions = regions(weave, Time(now), Duration::from_secs(1), |owner| {
        if owner == BOB { Some(Tenure { freed: Revision(freed), margin: 1 }) } else { None }
    });
    Gate { regions, ..stale_only(sight(ALICE, Some(1))) }
}

#[test]
fn a_region_keeps_its_margin_and_its_inside() {
    let weave = after_bob("abcdefgh", "abcXYfgh");
    let gate = beside_bob(&weave, 0, 0);
    assert_verdicts(&gate, &weave, &["aBcXYfGh", "abc1XY2fgh"], &["abCXYfgh", "abcXYgh", "abcX1Yfgh", "abcdXYfgh"]);
    assert!(!allows(&gate, &weave, &Snapshot::absent("f".into())));
    assert_eq!(beside_bob(&weave, 1000, 0).regions, []);
    assert_eq!(beside_bob(&weave, 0, 1).regions, []);
}

/// A function in the plain model. All have one body, so that only a name tells them apart.
#[derive(Clone, Copy)]
struct Block {
    name: usize,
    is_live: bool,
    /// Who added or removed it since the last commit.
    changed_by: Option<SessionId>,
}

fn place_of(blocks: &[Block], name: Option<&usize>) -> Option<usize> {
    blocks.iter().position(|block| Some(&block.name) == name)
}

fn source(names: &[usize]) -> String {
    names.iter().map(|name| format!("fn f{name}() {{\n    if x {{\n        go();\n    }}\n}}\n\n")).collect()
}

proptest! {
    #![proptest_config(seeded(1500))]

    /// Agents read, commit, and add or remove functions in their last copy, while each keeps regions.
    #[test]
    fn only_stale_copies_and_writes_near_regions_are_refused(steps in prop::collection::vec((0..3usize, 0..8u8, 0..12usize, 0..3usize, 0..3usize), 1..25)) {
        let mut blocks: Vec<_> = (0..6).map(|name| Block { name, is_live: true, changed_by: None }).collect();
        let mut disk: Vec<_> = (0..6).collect();
        let mut weave = Weave::new(&file(source(&disk)));
        let mut agents = vec![(0, disk.clone()); 3];
        for (step, (agent, action, at, remove, add)) in steps.into_iter().enumerate() {
            let session = SessionId(3 + agent as u32);
            let (bookmark, copy) = &mut agents[agent];
            if action == 0 {
                weave.align(&weave.alignment(&weave.current(), Epoch(step as u32)));
                for block in &mut blocks {
                    block.changed_by = None;
                }
                continue;
            }
            if action < 5 {
                *bookmark = weave.rev().0;
                *copy = disk.clone();
            }
            let at = at % (copy.len() + 1);
            let gone = at..copy.len().min(at + remove);
            let fresh = (0..add).map(|n| 10 * (step + 1) + n);
            let mut next = copy.clone();
            next.splice(gone.clone(), fresh.clone());

            let regions = regions(&weave, Time(0), Duration::from_secs(1), |owner| {
                if owner == session { None } else { Some(Tenure { freed: Revision(0), margin: 1 }) }
            });
            let gate = Gate { regions, ..stale_only(sight(session, Some(*bookmark))) };
            let behind = weave.last_by_another(session, gate.sight.bookmark).and(gate.sight.bookmark);
            let patch = weave.plan(&file(source(&next)), &Author { behind, ..Author::plain(session) });
            let verdict = gate.judge(&weave, &patch);

            let drops_unseen = disk.iter().any(|name| !copy.contains(name));
            let brings_back = next.iter().any(|name| copy.contains(name) && !disk.contains(name));
            if drops_unseen || brings_back {
                prop_assert!(matches!(verdict, Err(Objection::Stale(_))), "{verdict:?}");
                continue;
            }
            // An edit reaches as far as the live function on either side, since their braces are like its own.
            let above = if at == 0 { None } else { place_of(&blocks, copy.get(at - 1)) };
            let below = place_of(&blocks, copy.get(gone.end));
            let around = &blocks[above.unwrap_or(0)..below.map_or(blocks.len(), |below| below + 1)];
            let is_clear = around.iter().all(|block| block.changed_by.is_none_or(|other| other == session));
            if behind.is_none() {
                prop_assert!(verdict.is_ok() || (!is_clear && matches!(verdict, Err(Objection::Regions(_)))), "{verdict:?}");
            }
            if verdict.is_ok() && !patch.is_empty() {
                weave.apply(&patch, session, Time(0));
                for block in blocks.iter_mut().filter(|block| block.is_live && !next.contains(&block.name)) {
                    block.is_live = false;
                    block.changed_by = Some(session);
                }
                // Removed functions may lie on either side of the new ones.
                let at = above.map_or(0, |above| above + 1);
                let removed: Vec<_> = blocks[at..].iter().copied().take_while(|block| !block.is_live && add > 0).collect();
                let fresh = fresh.map(|name| Block { name, is_live: true, changed_by: Some(session) });
                blocks.splice(at..at, removed.into_iter().chain(fresh));
                *bookmark = weave.rev().0;
                *copy = next.clone();
                disk = next;
            }
        }
    }

    /// Agents save edits of their own old copies, or of the file as it is, and every line is unique.
    #[test]
    fn no_accepted_write_loses_an_unseen_line(steps in prop::collection::vec((0..3usize, 0..3u8, 0..12usize, 0..3usize, 0..3usize), 1..30)) {
        let mut disk: Vec<String> = (0..8).map(|line| format!("base {line}\n")).collect();
        let mut weave = Weave::new(&file(disk.concat()));
        let mut agents = vec![(0, disk.clone(), disk.iter().cloned().collect::<HashSet<_>>()); 3];
        for (step, (agent, action, at, remove, add)) in steps.into_iter().enumerate() {
            let (bookmark, copy, known) = &mut agents[agent];
            if action == 0 {
                *bookmark = weave.rev().0;
                *copy = disk.clone();
                known.extend(disk.iter().cloned());
                continue;
            }
            let mut next = if action == 1 { copy.clone() } else { disk.clone() };
            let at = at % (next.len() + 1);
            let fresh: Vec<_> = (0..add).map(|line| format!("new {step} {line}\n")).collect();
            next.splice(at..next.len().min(at + remove), fresh.clone());
            let loses_unseen = disk.iter().any(|line| !next.contains(line) && !known.contains(line));
            let brings_back = next.iter().any(|line| !disk.contains(line) && !fresh.contains(line));
            let session = SessionId(3 + agent as u32);
            let accepted = allows(&stale_only(sight(session, Some(*bookmark))), &weave, &file(next.concat()));
            prop_assert_eq!(accepted, !loses_unseen && !brings_back);
            if accepted {
                save(&mut weave, session, next.concat());
                copy.retain(|line| next.contains(line) || !disk.contains(line));
                known.extend(fresh);
                disk = next;
            }
        }
    }
}
