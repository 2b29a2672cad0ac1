//! Deleting files and folders, and bringing them back.

use crate::fixture::*;

const BRING_BACK: &str = "cat ../draft > a.txt";

fn bob_deletes_after(alices_read: &str) -> Checkout {
    let c = Checkout::mounted();
    c.ok(ALICE, alices_read);
    c.ok(BOB, "rm a.txt");
    c
}

fn bringing_back_is_refused_once(writer: &str) {
    let c = bob_deletes_after("cat a.txt");
    assert_mentions(&c.refused(ALICE, writer), &["a.txt", "bob"]);
    c.ok(ALICE, writer);
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE")]));
    assert_eq!(c.authors("a.txt"), [BOB, ALICE]);
}

cases!(bringing_back_is_refused_once { by_create: BRING_BACK, by_rename: "cp ../draft a.new; mv a.new a.txt" });

#[test]
fn catching_up_shows_the_deletion() {
    let c = bob_deletes_after("cat a.txt");
    assert_mentions(&c.ok(ALICE, "ortak catchup a.txt"), &["a.txt", "bob"]);
    c.ok(ALICE, BRING_BACK);
}

fn the_name_is_free_to_a_session_that(read: &str) {
    let c = bob_deletes_after(read);
    c.ok(ALICE, BRING_BACK);
    assert_eq!(c.authors("a.txt"), [BOB, ALICE]);
}

cases!(the_name_is_free_to_a_session_that {
    never_read_it: "cat b.txt",
    only_scanned_it_before_any_landing: "grep -c row a.txt",
});

#[test]
fn a_create_after_ones_own_delete_is_never_refused() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(ALICE, format!("cat a.txt; rm a.txt; {BRING_BACK}"));
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE")]));
}

#[test]
fn an_unseen_deletion_of_lines_protects_the_file() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "sed -i 30d a.txt");
    assert_mentions(&c.refused(ALICE, "rm a.txt"), &["-row 30"]);
}

#[test]
fn anothers_new_file_must_be_seen_first() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "echo BOB > new.txt");
    c.refused_on("new.txt", ALICE, "echo ALICE > new.txt");
    c.refused_on("new.txt", ALICE, "rm new.txt");
    c.ok(ALICE, "cat new.txt; rm new.txt");
    assert_eq!(c.bytes("new.txt"), None);
}

#[test]
fn a_folder_keeps_the_file_with_unseen_work() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "echo BOB >> src/c.txt");
    let report = c.refused_on("src/c.txt", ALICE, "rm -rf src");
    assert_mentions(&report, &["src/c.txt", "+BOB"]);
    c.ok(ALICE, "cat src/c.txt; rm -rf src; test ! -e src");
}

#[test]
fn a_deleted_files_content_stays_in_the_journal() {
    let c = Checkout::mounted();
    c.ok(ALICE, "echo precious >> a.txt; rm a.txt");
    let shown = c.ok(HUMAN, "ortak show a.txt@1");
    assert_eq!(shown, text(&[]) + "precious\n");
}
