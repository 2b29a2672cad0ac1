//! The region check. alice has seen everything here, so the stale check has no part in it.

use crate::fixture::*;

const TAKE: &str = "sed -i s/BOB/ALICE/ a.txt";

fn is_too_close(writer: &str) {
    let c = Checkout::bob_holds_line_30("");
    assert_mentions(&c.refused(ALICE, writer), &["a.txt", "bob"]);
    assert_eq!(c.authors("a.txt"), [BOB]);
}

cases!(is_too_close {
    altering_the_line: TAKE,
    deleting_the_line: "sed -i 30d a.txt",
    one_above: "sed -i '29c ALICE' a.txt",
    one_below: "sed -i '31c ALICE' a.txt",
    deleting_in_the_margin: "sed -i 31d a.txt",
    overwriting_from_a_shell: "echo gone > a.txt",
    overwriting_with_cp: "cp ../draft a.txt",
    truncating: "truncate -s 12 a.txt",
    deleting_the_file: "rm a.txt",
    moving_the_file: "mv a.txt moved.txt",
});

fn is_far_enough(writer: &str) {
    let c = Checkout::bob_holds_line_30("");
    c.ok(ALICE, writer);
    assert_eq!(c.authors("a.txt"), [BOB, ALICE]);
}

cases!(is_far_enough {
    two_above: "sed -i '28c ALICE' a.txt",
    two_below: "sed -i '32c ALICE' a.txt",
    inserting_past_the_margin: "sed -i '31a ALICE' a.txt",
    inserting_just_above: "sed -i '30i ALICE' a.txt",
    inserting_just_below: "sed -i '30a ALICE' a.txt",
    rewriting_from_a_shell: "sed '5c ALICE' a.txt > ../new; cat ../new > a.txt",
});

#[test]
fn an_insertion_strictly_inside_is_refused() {
    let c = Checkout::mounted();
    c.ok(BOB, r"sed -i '30c BOB 1\nBOB 2' a.txt");
    c.ok(ALICE, "cat a.txt");
    assert_mentions(&c.refused(ALICE, "sed -i '30a ALICE' a.txt"), &["bob"]);
}

#[test]
fn the_place_of_a_deletion_is_a_region() {
    let c = Checkout::mounted();
    c.ok(BOB, "sed -i 20,22d a.txt");
    c.ok(ALICE, "cat a.txt");
    c.refused(ALICE, "sed -i 's/row 19/ALICE/' a.txt");
    c.refused(ALICE, "sed -i 's/row 23/ALICE/' a.txt");
    c.ok(ALICE, "sed -i 's/row 30/ALICE/' a.txt");
}

#[test]
fn a_region_follows_its_lines() {
    let c = Checkout::bob_holds_line_30("");
    c.ok(ALICE, "sed -i 1,10d a.txt");
    c.refused(ALICE, TAKE);
    c.ok(ALICE, "sed -i '30c ALICE' a.txt");
    assert_eq!(c.owners("a.txt"), ["20 bob", "30 alice"]);
}

fn the_margin_is_a_setting(margin: usize) {
    let c = Checkout::bob_holds_line_30(&format!("[gate]\nmargin_lines = {margin}\n"));
    c.refused(ALICE, format!("sed -i '{}c ALICE' a.txt", 30 + margin));
    c.ok(ALICE, format!("sed -i '{}c ALICE' a.txt", 31 + margin));
}

cases!(the_margin_is_a_setting { none: 0, wide: 8 });

#[test]
fn two_agents_insert_at_one_place_and_each_keeps_its_own_line() {
    let c = Checkout::mounted();
    c.ok(ALICE, "sed -i '10a mod alice;' a.txt");
    c.ok(BOB, "sed -i '10a mod bob;' a.txt");
    c.ok(ALICE, "sed -i 's/mod alice/pub &/' a.txt");
    c.ok(BOB, "sed -i 's/mod bob/pub &/' a.txt");
    let both = "row 10\npub mod bob;\npub mod alice;";
    assert_eq!(c.read("a.txt"), text(&[(10, both)]));
    assert_eq!(c.owners("a.txt"), ["11 bob", "12 alice"]);
}

fn stale_comes_before_region((reader, errno): (&str, &str)) {
    let c = Checkout::alice_behind("");
    c.ok(ALICE, reader);
    let save = python("attempt(os.rename, 'a.new', A)");
    assert_eq!(c.ok(ALICE, format!("cp ../draft a.new; {save}")), errno);
}

cases!(stale_comes_before_region { unseen: ("wc a.txt", "ESTALE\n"), seen: ("cat a.txt", "ETXTBSY\n") });

fn ends_when((session, script): (&str, &str)) {
    let c = Checkout::bob_holds_line_30("");
    c.refused(ALICE, TAKE);
    c.ok(session, script);
    c.ok(ALICE, TAKE);
    assert_eq!(c.read("a.txt"), text(&[(30, "ALICE")]));
}

cases!(ends_when {
    its_owner_publishes: (BOB, "ortak publish"),
    its_owner_ends: (HUMAN, "ortak run bob -- true"),
    it_is_committed: (HUMAN, "git commit -qam bob"),
});

fn there_is_none_with(settings: &str) {
    let c = Checkout::alice_behind(settings);
    c.refused(ALICE, TAKE);
    c.ok(ALICE, format!("cat a.txt; {TAKE}"));
    assert_eq!(c.owners("a.txt"), ["30 alice"]);
}

cases!(there_is_none_with { regions_off: STALE_ONLY, presence_run_out: "[gate]\npresence_minutes = 0\n" });

#[test]
fn a_person_holds_none() {
    let c = Checkout::mounted();
    c.ok(HUMAN, "sed -i '30c PERSON' a.txt");
    c.ok(ALICE, "cat a.txt; sed -i s/PERSON/ALICE/ a.txt");
    assert_eq!(c.owners("a.txt"), ["30 alice"]);
}

#[test]
fn a_person_is_not_held_back_by_one() {
    let c = Checkout::bob_holds_line_30("");
    c.ok(HUMAN, "cat a.txt; sed -i s/BOB/PERSON/ a.txt");
    assert_eq!(c.owners("a.txt"), ["30 human"]);
}
