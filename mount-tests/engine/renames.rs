//! Renames meet the gate, and take owners, regions and bookmarks along.

use crate::fixture::*;

const MOVE_FILE: &str = "mkdir lib; mv src/c.txt lib/c.txt";
const MOVE_FOLDER: &str = "mv src lib";

/// alice has seen bob's line 30 of `src/c.txt`, and bob has then moved it to `lib/c.txt`.
fn moved(settings: &str, rename: &str) -> Checkout {
    let c = Checkout::mounted_with(settings);
    c.ok(BOB, "sed -i '30c BOB' src/c.txt");
    c.ok(ALICE, "cat src/c.txt");
    c.ok(BOB, rename);
    c
}

fn owners_and_regions_follow(rename: &str) {
    let c = moved("", rename);
    assert_eq!(c.owners("lib/c.txt"), ["30 bob"]);
    c.ok(ALICE, "cat lib/c.txt");
    c.refused_on("lib/c.txt", ALICE, "sed -i s/BOB/ALICE/ lib/c.txt");
    c.ok(ALICE, "sed -i '5c ALICE' lib/c.txt");
}

cases!(owners_and_regions_follow { a_file: MOVE_FILE, a_folder: MOVE_FOLDER });

fn bookmarks_follow(rename: &str) {
    let c = moved(STALE_ONLY, rename);
    let edit = "sed -i s/BOB/EDITED/ lib/c.txt";
    assert_mentions(&c.refused_on("lib/c.txt", CAROL, edit), &["+BOB"]);
    c.ok(ALICE, edit);
    assert_eq!(c.owners("lib/c.txt"), ["30 alice"]);
}

cases!(bookmarks_follow { a_file: MOVE_FILE, a_folder: MOVE_FOLDER });

#[test]
fn the_mover_does_not_become_the_owner() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(ALICE, "cat a.txt; git mv a.txt moved.txt");
    assert_eq!(c.owners("moved.txt"), ["30 bob"]);
}

#[test]
fn a_folder_moves_once_everything_under_it_is_seen() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "mkdir -p src/x/y; echo BOB > src/x/y/deep.txt");
    let report = c.refused_on("src/c.txt", ALICE, MOVE_FOLDER);
    assert_mentions(&report, &["deep.txt", "bob"]);
    c.ok(ALICE, format!("cat src/x/y/deep.txt; {MOVE_FOLDER}"));
    assert_eq!(c.read("lib/x/y/deep.txt"), "BOB\n");
}

#[test]
fn a_folder_with_anothers_region_stays() {
    let c = Checkout::mounted();
    c.ok(BOB, "echo BOB >> src/c.txt");
    c.ok(ALICE, "cat src/c.txt");
    assert_mentions(&c.refused_on("src/c.txt", ALICE, MOVE_FOLDER), &["bob"]);
}

fn is_no_way_around_the_gate(script: &str) {
    let c = Checkout::alice_behind(STALE_ONLY);
    assert_mentions(&c.refused(ALICE, script), &["+BOB"]);
    assert_eq!(c.read("b.txt"), text(&[]));
}

cases!(is_no_way_around_the_gate {
    moving_a_tracked_file_over: "mv b.txt a.txt",
    moving_into_an_ignored_folder: "mkdir build; mv a.txt build/",
    moving_out_of_the_checkout: "mv a.txt ../taken",
    exchanging: &python("renameat2('b.txt', 'a.txt', EXCHANGE)"),
    exchanging_the_other_way: &python("renameat2('a.txt', 'b.txt', EXCHANGE)"),
});

#[test]
fn a_write_through_an_open_handle_lands_on_the_new_name() {
    let c = Checkout::mounted();
    c.ok(ALICE, "exec 3>> a.txt; mv a.txt moved.txt; echo ALICE >&3");
    assert_eq!(c.read("moved.txt"), text(&[]) + "ALICE\n");
    assert_eq!(c.owners("moved.txt"), ["41 alice"]);
}

fn a_move_that_a_new_file_follows_is_a_move((script, moved): (&str, &str)) {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(ALICE, format!("cat a.txt; {script}"));
    eventually("the move is journaled as one", || c.owners(moved) == ["30 bob"]);
    assert_eq!((c.owners("a.txt"), c.authors(moved)), (vec!["1 alice".into()], vec![BOB.into(), ALICE.into()]));
    c.unmount_and_publish();
    assert_eq!(c.on_branch("task/alice", moved), text(&[]));
    assert_eq!(c.on_branch("task/alice", "a.txt"), "new\n");
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(30, "BOB")]));
}

cases!(a_move_that_a_new_file_follows_is_a_move {
    rotated: ("mv a.txt a.txt.1; echo new > a.txt", "a.txt.1"),
    by_one_script: (&python("os.rename('a.txt', 'core.txt'); open('a.txt', 'w').write('new\\n')"), "core.txt"),
    filled_by_a_rename: ("echo new > next; mv a.txt a.txt.old; mv next a.txt", "a.txt.old"),
});

#[test]
fn a_backup_that_stays_names_its_lines_authors_and_the_save_is_one_change() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "echo 'row 1' >> a.txt");
    c.ok(ALICE, "cat a.txt; sed -i.bak '5c ALICE' a.txt");
    assert_eq!(c.authors("a.txt"), [BOB, ALICE]);
    assert_eq!(c.owners("a.txt"), ["5 alice", "41 bob"]);
    let bobs: Vec<_> = c.owners("a.txt.bak").into_iter().filter(|line| line.ends_with(BOB)).collect();
    assert_eq!(bobs, ["41 bob"]);
}

#[test]
fn an_editor_that_replaces_every_line_makes_one_change() {
    let c = Checkout::mounted();
    c.ok(ALICE, vim("set backupcopy=no | %s/.*/new/"));
    assert_eq!(c.landings(), ["a.txt@1 alice"]);
}

#[test]
fn a_stale_copy_does_not_fill_the_empty_file_that_has_taken_a_moved_ones_path() {
    let c = Checkout::mounted();
    c.ok(ALICE, "cat a.txt");
    c.ok(CAROL, "echo first >> a.txt; ortak release --all");
    c.ok(BOB, "cat a.txt; mv a.txt a.txt.1; touch a.txt");
    c.refused(ALICE, "cp ../draft new; mv new a.txt");
    c.ok(CAROL, "echo second >> a.txt");
}
