//! Merging a refused save: `ortak retry`, and `gate.stale = "merge"`. Also which landing settles a refusal.

use crate::fixture::*;

const BY_RENAME: &str = "cp ../draft a.tmp; mv a.tmp a.txt";
const MERGING: &str = "[gate]\nstale = 'merge'\n";

#[track_caller]
fn assert_has_both(c: &Checkout) {
    let both = text(&[(5, "ALICE"), (30, "BOB")]);
    assert_eq!((c.read("a.txt"), c.owners("a.txt")), (both.clone(), vec!["5 alice".into(), "30 bob".into()]));
    assert_eq!(c.ok(HUMAN, "stat -c %s a.txt"), format!("{}\n", both.len()));
}

cases!(a_retry_lands_on_top_and_says_on_what {
    after_a_rename: BY_RENAME,
    after_a_write_in_place: &python("A.read_text(); A.write_text(Path('../draft').read_text())"),
});

fn a_retry_lands_on_top_and_says_on_what(save: &str) {
    let c = Checkout::alice_behind("");
    assert_mentions(&c.refused(ALICE, save), &["ortak retry a.txt"]);
    c.unmount();
    c.mount();
    assert_mentions(&c.ok(ALICE, "ortak retry"), &["+BOB"]);
    assert_has_both(&c);
    assert_mentions(&c.ok(HUMAN, "ortak status"), &["got through"]);
    assert_mentions(&c.run(ALICE, "ortak retry a.txt").fails().stderr, &["no refused save"]);
    c.ok(ALICE, "ortak publish");
    assert_eq!(c.changed_on("task/alice"), ["a.txt"]);
}

#[test]
fn a_retry_keeps_what_its_session_has_done_since() {
    let c = Checkout::alice_behind("");
    c.refused(ALICE, BY_RENAME);
    c.ok(ALICE, "cat a.txt; sed -i 15cLATER a.txt; ortak retry a.txt");
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE"), (15, "LATER"), (30, "BOB")]));
}

#[test]
fn a_conflict_is_not_offered_changes_nothing_and_shows_both_sides() {
    let c = Checkout::alice_behind(STALE_ONLY);
    assert_omits(&c.refused(ALICE, "sed 30cMINE ../draft > a.tmp; mv a.tmp a.txt"), &["retry"]);
    assert_mentions(&c.refused(ALICE, "cat a.txt; ortak retry a.txt"), &["MINE", "BOB", "line 30"]);
}

#[test]
fn what_may_be_only_the_start_of_a_file_is_never_merged() {
    let c = Checkout::alice_behind(MERGING);
    let start = python("A.read_text(); A.write_text(Path('../draft').read_text().split('row 33')[0])");
    assert_omits(&c.refused(ALICE, start), &["retry"]);
    assert_mentions(&c.refused(ALICE, "ortak retry"), &["only the start"]);
}

#[test]
fn a_retry_meets_regions_and_lands_once_they_are_free() {
    let c = Checkout::alice_behind("");
    assert_omits(&c.refused(ALICE, "sed 31cNEAR ../draft > a.tmp; mv a.tmp a.txt"), &["retry"]);
    assert_mentions(&c.refused(ALICE, "ortak retry"), &["another agent is working"]);
    c.ok(BOB, "ortak release a.txt");
    c.ok(ALICE, "ortak retry");
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE"), (30, "BOB"), (31, "NEAR")]));
}

cases!(the_setting_merges_unasked_and_tells_the_writer { a_rename: BY_RENAME, a_copy: "cp ../draft a.txt" });

fn the_setting_merges_unasked_and_tells_the_writer(save: &str) {
    let c = Checkout::alice_behind(MERGING);
    assert_mentions(&c.run(ALICE, save).exits(0).stderr, &["merged", "+BOB"]);
    assert_has_both(&c);
    assert_eq!(c.landings(), ["a.txt@1 bob", "a.txt@2 alice"]);
    c.refused(ALICE, "sed -i '/BOB/c row 30' a.txt");
}

#[test]
fn the_setting_merges_no_conflict_and_no_edit_of_the_current_file() {
    let c = Checkout::alice_behind(MERGING);
    c.refused(ALICE, "sed 30cMINE ../draft > ../other; cp ../other a.txt");
    c.refused(ALICE, "sed -i 's/BOB/row 30/; 5cALICE' a.txt");
}

cases!(only_a_landing_on_its_lines_settles_a_refusal {
    an_edit: ("sed -i s/BOB/ALICE/ a.txt", "sed -i /BOB/d a.txt"),
    an_old_copy: ("sed 20cALICE ../draft > a.tmp; mv a.tmp a.txt", "sed -i 20cALICE a.txt"),
    a_write_that_sent_nothing: ("cat ../draft > a.txt", "sed -i 9cALICE a.txt"),
    a_delete: ("rm a.txt", "rm a.txt"),
});

fn only_a_landing_on_its_lines_settles_a_refusal((refused, settling): (&str, &str)) {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.refused(ALICE, refused);
    c.ok(ALICE, "sed -i 12cELSEWHERE a.txt");
    assert_omits(&c.ok(HUMAN, "ortak status"), &["got through"]);
    c.ok(ALICE, format!("cat a.txt; {settling}"));
    assert_mentions(&c.ok(HUMAN, "ortak status"), &["got through"]);
}

#[test]
fn the_person_hears_of_lost_lines() {
    let c = Checkout::mounted();
    c.ok(HUMAN, "sed -i 30cPERSON a.txt");
    c.ok(ALICE, "cat a.txt; cp ../draft a.txt");
    assert_mentions(&c.ok(HUMAN, "ortak inbox"), &["alice", "1 line of yours in a.txt"]);
}

#[test]
fn a_retry_may_shorten_the_end_of_a_file_that_it_has_not_read() {
    let c = Checkout::alice_behind("");
    c.refused(ALICE, "head -n 37 ../draft > a.tmp; mv a.tmp a.txt");
    c.ok(ALICE, "ortak retry a.txt");
    assert_eq!(c.read("a.txt"), rows(37, &[(5, "ALICE"), (30, "BOB")]));
}
