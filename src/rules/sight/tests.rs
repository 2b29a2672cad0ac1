use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;
use crate::rules::weave::tests::{ALICE, BOB, file, save, seeded};

fn alices() -> Sight {
    Sight::new(ALICE, Some(Revision::BASELINE))
}

fn passage(lines: std::ops::Range<usize>) -> Passage {
    Passage { lines, from_top: false, to_end: false }
}

/// The lines that she hasn't seen, the removed ones after a `-`.
fn missed(sight: &Sight, weave: &Weave) -> Vec<String> {
    let mut names = Vec::new();
    for id in weave.all() {
        if sight.has_missed(weave, id) {
            let sign = if weave.line(id).is_live() { "" } else { "-" };
            names.push(format!("{sign}{}", weave.text(id).trim_ascii().escape_ascii()));
        }
    }
    names
}

#[test]
fn a_deletion_is_seen_only_with_both_its_sides_together() {
    let mut weave = Weave::new(&file("a\nb\nc\nd\n"));
    save(&mut weave, BOB, "a\nc\nd\nnew\n");
    let mut sight = alices();
    sight.take_in(&weave, &[passage(0..1), passage(1..3)]);
    assert_eq!(missed(&sight, &weave), ["-b", "new"]);
    sight.take_in(&weave, &[passage(0..2)]);
    assert_eq!((missed(&sight, &weave), sight.bookmark), (vec!["new".to_owned()], Some(Revision(0))));
    sight.take_in(&weave, &[passage(3..4)]);
    assert_eq!((sight.bookmark, sight.shown), (Some(Revision(1)), Shown::default()));
}

#[test]
fn its_size_follows_what_is_unseen() {
    let block: String = (0..500).map(|number| format!("new {number}\n")).collect();
    let mut weave = Weave::new(&file("top\nbusy\nend\n"));
    let mut sight = alices();
    for number in 0..200 {
        save(&mut weave, BOB, format!("top\nbusy {number}\nend\n{block}"));
        sight.take_in(&weave, &[passage(0..3)]);
    }
    assert_eq!((sight.shown.entries(), missed(&sight, &weave).len()), (1, 500));
}

proptest! {
    #![proptest_config(seeded(500))]

    /// The model keeps, for each line that bob has added, whether a passage has held it.
    #[test]
    fn a_line_is_seen_exactly_when_a_passage_has_held_it(steps in prop::collection::vec((0..3, 0..30usize, 0..6usize), 1..40)) {
        let mut lines: Vec<_> = (0..10).map(|number| format!("old {number}\n")).collect();
        let mut weave = Weave::new(&file(lines.concat()));
        let mut sight = alices();
        let mut unseen = BTreeSet::new();
        for (number, (kind, at, length)) in steps.into_iter().enumerate() {
            let place = at.min(lines.len())..(at + length).min(lines.len());
            if kind == 0 {
                for line in &lines[place.clone()] {
                    unseen.remove(line);
                }
                sight.take_in(&weave, &[passage(place)]);
                sight.shown = postcard::from_bytes(&postcard::to_stdvec(&sight.shown).unwrap()).unwrap();
            } else {
                unseen.insert(format!("new {number}\n"));
                lines.splice(place.start..if kind == 1 { place.start } else { place.end }, [format!("new {number}\n")]);
                save(&mut weave, BOB, lines.concat());
            }
            for (line, &id) in lines.iter().zip(weave.live()) {
                prop_assert_eq!(sight.is_unseen(&weave, id), unseen.contains(line), "{}", line);
            }
        }
    }

    #[test]
    fn fuzz_any_output_gives_passages_within_the_file(output in r"(\+|-|\+\+\+ |@@|[0-9]{1,25}|:|\t|→|\)|\(| |a|f|\n|\n){0,40}") {
        let weave = Weave::new(&file("a\n\n a\nf\n"));
        let passages = Transcript::of_output(&output, &[""]).passages(&weave, true);
        prop_assert!(passages.iter().all(|passage| passage.lines.end <= 4));
        alices().take_in(&weave, &passages);
    }
}

/// What is left unseen of bob's changes once a tool has printed this.
fn after(output: &str, is_source: bool) -> String {
    let mut weave = Weave::new(&file("fn one() {\n    old();\n}\n\nfn two() {\n}\ngone\n"));
    save(&mut weave, BOB, "fn one() {\n    brand_new_call();\n    x();\n}\n\nfn two() {\n    {\n    }\n}\n");
    let mut sight = alices();
    let transcript = Transcript::of_output(output, &["ortak: refused: f changed\n+    x();\n"]);
    sight.take_in(&weave, &transcript.passages(&weave, is_source));
    missed(&sight, &weave).join(" ")
}

const ALL: &str = "brand_new_call(); -old(); x(); { } -gone";

#[test]
fn a_line_counts_whatever_a_tool_puts_before_it() {
    let prefixes =
        ["", "2:", "     2\t", "2: ", "2→", "src/f:2:", "f-2-", "./f:", "  Line 2: ", "+", "ab12 (Bob 2026-01-02 2) "];
    for prefix in prefixes {
        let output = format!("first\n{prefix}    brand_new_call();\r\n");
        assert_eq!(after(&output, false), "-old(); x(); { } -gone", "{prefix}");
    }
}

#[test]
fn what_proves_no_line_counts_for_nothing() {
    for output in [
        "first\n    }\n",
        "first\n    x();\n",
        "first\nbrand_new_call();\n",
        "first\n    brand_new_ca",
        "first\n//    brand_new_call();\n",
        "other.rs:2:    brand_new_call();\n",
        "+++ b/other\n+    brand_new_call();\n",
        "+++ b/f\n-    brand_new_call();\n",
        "ortak: refused: f changed\n@@ -2 +2 @@\n+    brand_new_call();\n",
    ] {
        assert_eq!(after(output, false), ALL, "{output}");
    }
    assert_eq!(after("first\n+    x();\n", true), ALL, "a piece of a report");
}

#[test]
fn a_short_line_counts_with_its_neighbours_its_number_or_its_file() {
    assert_eq!(after("fn two() {\n    {\n    }\n}\n", true), "brand_new_call(); -old(); x(); -gone");
    assert_eq!(after("8:    }\n", false), "brand_new_call(); -old(); x(); { -gone");
    assert_eq!(after("x();", true), "brand_new_call(); -old(); { } -gone");
}

#[test]
fn a_diff_shows_a_deletion_and_only_the_whole_file_shows_its_end() {
    assert_eq!(
        after("+++ b/f\n@@ -1 +1 @@\n fn one() {\n-    old();\n+    brand_new_call();\n+    x();\n", false),
        "{ } -gone"
    );
    let whole = "fn one() {\n    brand_new_call();\n    x();\n}\n\nfn two() {\n    {\n    }\n}\n";
    assert_eq!(after(whole, false), "");
    assert_eq!(after(&format!("{whole}gone\n"), false), "-gone");
}

#[test]
fn a_file_is_found_as_people_save_it() {
    for (content, shown) in
        [(&b"\xef\xbb\xbfone line\r\ncaf\xe9"[..], "one line\ncaf\u{fffd}"), (b"\nx\nx\n\n", "\nx\nx\n\n")]
    {
        let mut weave = Weave::new(&file("old\n"));
        let patch = weave.plan(&file(content), &crate::rules::weave::Author::plain(BOB));
        weave.apply(&patch, BOB, crate::rules::Time(1));
        let mut sight = alices();
        sight.take_in(&weave, &Transcript::of_output(shown, &[""]).passages(&weave, true));
        assert_eq!(sight.bookmark, Some(Revision(1)), "{shown}");
    }
}
