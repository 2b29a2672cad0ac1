//! Examples, and seeded random histories checked against plain lists of lines.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::rules::{SessionId, Time};

pub const ALICE: SessionId = SessionId(3);
pub const BOB: SessionId = SessionId(4);
pub const CAROL: SessionId = SessionId(5);

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

pub fn file(text: impl AsRef<[u8]>) -> Snapshot {
    Snapshot { path: "f".into(), mode: Some(Mode::Regular), body: Body::Text(text.as_ref().to_vec()) }
}

pub fn save_as(weave: &mut Weave, author: Author, text: impl AsRef<[u8]>) {
    let patch = weave.plan(&file(text), &author);
    weave.apply(&patch, author.session, Time(0));
}

pub fn save(weave: &mut Weave, session: SessionId, text: impl AsRef<[u8]>) {
    save_as(weave, Author::plain(session), text);
}

pub fn alone(weave: &Weave, session: SessionId) -> Split {
    weave.split(|mark| if mark.credit.ships_with == session { Share::Shipping } else { Share::LeftOut })
}

#[track_caller]
pub fn assert_branch(weave: &Weave, session: SessionId, text: &str) {
    let split = alone(weave, session);
    assert_eq!((split.after, split.needs), (file(text), vec![]));
}

pub fn owners(weave: &Weave) -> Vec<Option<SessionId>> {
    let credits = weave.live().iter().map(|&id| weave.uncommitted_credit(id));
    credits.map(|credit| credit.filter(|credit| credit.reformat.is_none()).map(|credit| credit.author)).collect()
}

#[test]
fn functions_added_at_one_place_come_apart() {
    let [first, last, alice, bob] =
        ["first", "last", "alice", "bob"].map(|name| format!("#[test]\nfn {name}() {{\n    go();\n}}\n\n"));
    let mut weave = Weave::new(&file(format!("{first}{last}")));
    save(&mut weave, ALICE, format!("{first}{alice}{last}"));
    save(&mut weave, BOB, format!("{first}{bob}{alice}{last}"));
    assert_branch(&weave, ALICE, &format!("{first}{alice}{last}"));
    assert_branch(&weave, BOB, &format!("{first}{bob}{last}"));
}

#[test]
fn appending_after_a_missing_last_newline_alters_no_line() {
    let mut weave = Weave::new(&file("a\r\nb"));
    save(&mut weave, ALICE, "a\r\nb\r\nalice");
    save(&mut weave, BOB, "a\r\nb\r\nalice\r\nbob");
    assert_eq!(owners(&weave), [None, None, Some(ALICE), Some(BOB)]);
    assert_branch(&weave, BOB, "a\r\nb\r\nbob");
}

#[test]
fn a_stash_and_pop_by_anyone_keeps_the_owners() {
    for stasher in [BOB, SessionId::HUMAN] {
        let mut weave = Weave::new(&file("a\nb\nc\nd\n"));
        save(&mut weave, ALICE, "A\nb\nd\n");
        let git = Author { is_restoring: true, ..Author::plain(stasher) };
        save_as(&mut weave, git, "a\nb\nc\nd\n");
        save_as(&mut weave, git, "A\nb\nd\n");
        assert_eq!(owners(&weave), [Some(ALICE), None, None]);
        assert_branch(&weave, ALICE, "A\nb\nd\n");
        assert_branch(&weave, stasher, "a\nb\nc\nd\n");
    }
}

#[test]
fn cutting_off_ones_own_copy_of_an_unseen_line_leaves_the_original() {
    let mut weave = Weave::new(&file("a\nb\nc\n"));
    save(&mut weave, BOB, "a\nb\nc\nbob\n");
    save(&mut weave, ALICE, "b\nc\nbob\nbob\n");
    save_as(&mut weave, Author { behind: Some(Revision::BASELINE), ..Author::plain(ALICE) }, "b\nc\nbob\n");
    assert_eq!(owners(&weave), [None, None, Some(BOB)]);
}

#[test]
fn retyping_a_withdrawn_line_makes_it_yours() {
    let mut weave = Weave::new(&file("a\n"));
    save(&mut weave, ALICE, "a\nuse x;\n");
    save(&mut weave, ALICE, "a\n");
    save(&mut weave, BOB, "a\nuse x;\n");
    assert_branch(&weave, BOB, "a\nuse x;\n");
    assert_branch(&weave, ALICE, "a\n");
}

#[test]
fn a_formatter_leaves_lines_with_their_owners_and_makes_no_dependency() {
    let mut weave = Weave::new(&file("use m;\nf( 1 );\n"));
    save(&mut weave, BOB, "use m;\nuse b;\nf( 1 );\nfn bob() { x(); }\n");
    let formatter = Author { is_formatter: true, ..Author::plain(ALICE) };
    save_as(&mut weave, formatter, "use b;\nuse m;\nf(1);\nfn bob() {\n    x();\n}\n");
    assert_eq!(owners(&weave), [Some(BOB), None, None, Some(BOB), Some(BOB), Some(BOB)]);
    save(&mut weave, BOB, "use b;\nuse m;\nf(2);\nfn bob() {\n    x();\n}\n");
    let split = alone(&weave, BOB);
    assert_eq!(split.needs, []);
    assert!(matches!(split.after.body, Body::Text(text) if text.ends_with(b";\nf(2);\nfn bob() {\n    x();\n}\n")));
}

#[test]
fn changing_or_splitting_anothers_lines_needs_them_until_they_are_committed() {
    for text in ["a\nx\n Y\n", "a\nx\n bob\n y\n"] {
        let mut weave = Weave::new(&file("a\n"));
        save(&mut weave, ALICE, "a\nx\n y\n");
        save(&mut weave, BOB, text);
        assert_eq!(alone(&weave, BOB).needs, [Need { owner: ALICE, rev: Revision(1), line: Some(3) }]);
        weave.align(&weave.alignment(&file("a\nx\n y\n"), Epoch(1)));
        assert_branch(&weave, BOB, text);
        assert_branch(&weave, ALICE, "a\nx\n y\n");
    }
}

#[test]
fn a_line_replaced_before_a_commit_is_not_published_after_it() {
    let mut weave = Weave::new(&file("a\nb\n"));
    save(&mut weave, ALICE, "alice\nb\n");
    save(&mut weave, BOB, "bob\nb\n");
    weave.align(&weave.alignment(&file("bob\nb\n"), Epoch(1)));
    assert_eq!(weave.pending_marks().count(), 0);
}

const BODY: &str = "    if x {\n        y();\n    }\n    Ok(())\n}\n\n";

#[test]
fn a_new_function_with_a_familiar_body_is_its_writers() {
    let [old, new] = ["old", "new"].map(|name| format!("fn {name}() {{\n{BODY}"));
    let emptied = "fn old() {\n}\n\n";
    for (is_committed, steps) in [(true, vec![""]), (false, vec![""]), (true, vec![emptied, ""])] {
        let whole = |middle: &str| format!("fn top() {{\n}}\n\n{middle}fn end() {{\n}}\n");
        let mut weave = Weave::new(&file(whole(if is_committed { &old } else { "" })));
        save(&mut weave, ALICE, whole(&old));
        for step in &steps {
            save(&mut weave, CAROL, whole(step));
        }
        save(&mut weave, BOB, whole(&new));
        assert_eq!(owners(&weave).iter().flatten().collect::<Vec<_>>(), [&BOB; 7]);
        assert_eq!(alone(&weave, BOB).needs, []);
    }
}

#[test]
fn only_a_whole_hunk_comes_back_with_its_first_owner() {
    let alice = Some(ALICE);
    let bob = Some(BOB);
    for (text, expected) in [
        ("a\nx\ny\n}\n", vec![None, alice, alice, alice]),
        ("a\nf\n}\nx\ny\n}\ng\n}\n", vec![None, bob, bob, alice, alice, alice, bob, bob]),
        ("a\nx\ny\n", vec![None, bob, bob]),
        ("a\nx\nnew\ny\n}\n", vec![None, bob, bob, bob, bob]),
    ] {
        let mut weave = Weave::new(&file("a\n"));
        save(&mut weave, ALICE, "a\nx\ny\n}\n");
        save(&mut weave, CAROL, "a\n");
        let mut reloaded = postcard::from_bytes(&postcard::to_stdvec(&weave).unwrap()).unwrap();
        save(&mut reloaded, BOB, text);
        assert_eq!(owners(&reloaded), expected, "{text}");
    }
}

#[test]
fn a_file_put_back_bit_by_bit_equals_head() {
    for second in [ALICE, BOB] {
        let mut weave = Weave::new(&file("a\nb\nc\n"));
        save(&mut weave, ALICE, "A\nB\nc\n");
        save(&mut weave, second, "a\nB2\nc\n");
        save(&mut weave, second, "a\nb\nc\n");
        assert!(weave.equals_head());
    }
}

#[test]
fn a_line_added_below_a_replacement_follows_all_that_it_removed() {
    let joined = "def\nrun(1, 2)\nend\n";
    for (steps, last) in [
        (vec![joined], "run(1, 2)\n"),
        (vec![joined, "def\nrun(1, 3)\nend\n"], "run(1, 3)\n"),
        (vec![joined, "def\nrun(1, 3)\nmore\nend\n"], "run(1, 3)\nmore\n"),
        (vec!["def\nend\n", joined], "run(1, 2)\n"),
    ] {
        let mut weave = Weave::new(&file("def\nrun(1,\n2)\nend\n"));
        for step in &steps {
            save(&mut weave, ALICE, step);
        }
        save(&mut weave, BOB, format!("def\n{last}log\nend\n"));
        assert_branch(&weave, BOB, "def\nrun(1,\n2)\nlog\nend\n");
        assert_branch(&weave, ALICE, &format!("def\n{last}end\n"));
    }
}

#[test]
fn a_stored_insertion_still_attaches_to_the_line_above() {
    let mut weave = Weave::new(&file("run(1,\n2)\n"));
    save(&mut weave, ALICE, "run(1, 2)\n");
    let mut patch = weave.plan_append(b"log\n", &Author::plain(BOB)).unwrap();
    patch.hunks[0].added[0].origin = Origin::New;
    weave.apply(&patch, BOB, Time(0));
    assert_branch(&weave, BOB, "run(1,\nlog\n2)\n");
}

#[test]
fn a_long_file_takes_little_memory_and_few_places_to_search() {
    let rows: String = (0..5000).map(|row| format!("row {row}\n")).collect();
    let mut weave = Weave::new(&Snapshot::absent("f".into()));
    save(&mut weave, ALICE, &rows);
    let histories = weave.lines.iter().filter_map(|line| line.history.as_ref().map(std::sync::Arc::as_ptr));
    assert_eq!((size_of::<Line>(), histories.collect::<std::collections::HashSet<_>>().len()), (32, 1));
    weave.align(&weave.alignment(&weave.current(), Epoch(1)));
    save(&mut weave, BOB, rows.replace("row 7\n", "") + "last\n");
    assert_eq!(weave.unsettled_places().collect::<Vec<_>>(), [7, 4999, 5000]);
}

#[test]
fn a_checkpoint_without_the_ends_of_hunks_is_not_loaded() {
    let mut weave = Weave::new(&file("a\n"));
    save(&mut weave, ALICE, "a\nb\n");
    let packed = postcard::to_stdvec(&weave).unwrap();
    assert!(postcard::from_bytes::<Weave>(&packed[..packed.len() - 1]).is_err());
}

/// What the weave keeps in order to answer quickly agrees with a walk over all of it.
fn assert_shortcuts_hold(weave: &Weave) {
    let lines: Vec<_> = weave.all().map(|id| weave.line(id)).collect();
    let pending = lines.iter().flat_map(|line| line.pending()).chain(weave.pending_reshapings().map(|(mark, ..)| mark));
    assert!(weave.pending_marks().eq(pending));
    let differing = weave.unsettled_lines().filter(|&id| weave.line(id).differs_from_head());
    assert_eq!(differing.count(), lines.iter().filter(|line| line.differs_from_head()).count());
    for rev in (0..weave.rev().0 + 2).map(Revision) {
        let others = weave.steps_after(rev).filter(|(_, step)| step.actor != ALICE);
        assert!(weave.steps_by_others(ALICE, rev).eq(others));
    }
    let reloaded: Weave = postcard::from_bytes(&postcard::to_stdvec(weave).unwrap()).unwrap();
    assert_eq!((&reloaded, reloaded.byte_len()), (weave, weave.byte_len()));
}

/// The texts have few distinct lines, so that diffs are ambiguous and lines often come back.
fn any_text() -> impl Strategy<Value = Vec<u8>> {
    let piece =
        prop::sample::select(vec![&b"a\n"[..], b"b\n", b"c d\n", b"}\n", b"\n", b"e\r\n", b"\xff\n", b"f", b"\r"]);
    prop::collection::vec(piece, 0..12).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn every_revision_can_be_rebuilt(baseline in any_text(), history in prop::collection::vec((any_text(), 1..5u32, 0..8u8), 1..12)) {
        let mut weave = Weave::new(&file(&baseline));
        let mut model = vec![file(&baseline)];
        let mut head = file(&baseline);
        for (index, (text, session, kind)) in history.into_iter().enumerate() {
            let next = if kind == 0 { Snapshot::absent("f".into()) } else { file(text) };
            if kind == 1 {
                weave.align(&weave.alignment(&next, Epoch(index as u32)));
                assert_shortcuts_hold(&weave);
                head = next;
                continue;
            }
            let behind = if kind > 5 { Some(Revision(index as u32 / 3)) } else { None };
            let author = Author { is_formatter: kind == 2, is_restoring: kind == 3, behind, ..Author::plain(SessionId(session)) };
            let patch = weave.plan(&next, &author);
            let untouched = weave.clone();
            prop_assert!(weave.fits(&patch));
            prop_assert_eq!(patch.applied_to(&weave.current()), Some(next.clone()));
            weave.apply(&patch, author.session, Time(0));
            let mut retracted = weave.clone();
            retracted.retract(&patch);
            assert_shortcuts_hold(&weave);
            assert_shortcuts_hold(&retracted);
            prop_assert_eq!(retracted, untouched);
            prop_assert_eq!(&weave.current(), &next);
            model.push(next);
        }
        for (rev, snapshot) in model.iter().enumerate() {
            prop_assert_eq!(&weave.at(Revision(rev as u32)), snapshot);
        }
        prop_assert_eq!(weave.split(|_| Share::LeftOut).after, head);
    }

    #[test]
    fn an_append_is_planned_from_its_bytes_alone(baseline in any_text(), appends in prop::collection::vec(any_text(), 1..6)) {
        let mut weave = Weave::new(&file(&baseline));
        let mut text = baseline;
        for bytes in appends {
            text.extend(&bytes);
            let patch = weave.plan_append(&bytes, &Author::plain(ALICE)).unwrap();
            prop_assert_eq!(&patch, &weave.plan(&file(&text), &Author::plain(ALICE)));
            weave.apply(&patch, ALICE, Time(0));
            prop_assert_eq!((weave.current(), weave.byte_len()), (file(&text), Some(text.len())));
        }
        prop_assert_eq!(weave.plan_append(b"\0", &Author::plain(ALICE)), None);
    }

    /// Each agent edits only its own stretch, and the stretches touch.
    #[test]
    fn disjoint_work_comes_apart(edits in prop::collection::vec((0..3usize, 0..8usize, 0..3usize, 0..3usize), 1..25)) {
        let base: Vec<Vec<String>> = (0..3).map(|agent| (0..4).map(|line| format!("base {agent} {line}\n")).collect()).collect();
        let mut parts = base.clone();
        let mut weave = Weave::new(&file(base.concat().concat()));
        for (step, (agent, at, remove, add)) in edits.into_iter().enumerate() {
            // The first line of a stretch stays, since an insertion attaches to the line above it.
            let part = &mut parts[agent];
            let at = 1 + at % part.len();
            part.splice(at..part.len().min(at + remove), (0..add).map(|line| format!("new {step} {line}\n")));
            save(&mut weave, SessionId(3 + agent as u32), parts.concat().concat());
        }
        for agent in 0..3 {
            let mut expected = base.clone();
            expected[agent] = parts[agent].clone();
            assert_branch(&weave, SessionId(3 + agent as u32), &expected.concat().concat());
        }
        prop_assert_eq!(weave.split(|_| Share::Shipping).after, weave.current());
    }
}
