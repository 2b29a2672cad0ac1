//! What a refused program is told, and where.

use crate::fixture::*;

const OVERWRITE: &str = "cp ../draft a.txt";

#[test]
fn it_lists_each_unseen_landing_in_order() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "for n in {1..7}; do echo SEEN $n >> a.txt; done");
    c.ok(ALICE, "cat a.txt");
    c.ok(BOB, "ortak intent 'fix the port'; sed -i '12c PORT' a.txt");
    let rename = "ortak intent 'rename the menu'; perl -pi -e 's/row 25/MENU/' a.txt";
    c.ok(CAROL, rename);

    let refusal = c.refused(ALICE, OVERWRITE);
    for report in [&refusal, &c.ok(ALICE, "ortak catchup a.txt")] {
        let (first, second) = report.split_once("+PORT").expect(report);
        assert_mentions(first, &["a.txt", "bob", "sed", "fix the port", "-row 12"]);
        assert_mentions(second, &["carol", "perl", "rename the menu", "+MENU"]);
        assert_omits(report, &["+SEEN"]);
    }
    for revision in [7, 8, 9] {
        assert_mentions_number(&refusal, revision);
    }
    assert_mentions(&refusal, &["cat a.txt"]);
}

#[test]
fn it_leaves_out_the_sessions_own_landings() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(ALICE, "echo MINE >> a.txt");
    assert_omits(&c.refused(ALICE, OVERWRITE), &["+MINE"]);
}

#[test]
fn a_region_report_names_the_lines_the_owner_and_its_intent() {
    let c = Checkout::mounted();
    c.ok(BOB, "ortak intent 'speed up the parser'; seq 101 200 >> a.txt");
    c.ok(HUMAN, "ortak publish bob");
    // Past line 59, so that a clock time can't pass for the line number.
    c.ok(BOB, "sed -i '77c BOB' a.txt");
    let report = c.refused(ALICE, "cat a.txt; sed -i s/BOB/ALICE/ a.txt");
    assert_mentions(&report, &["a.txt", "bob", "speed up the parser"]);
    assert_mentions_number(&report, 77);
}

fn a_long_one_is_cut_and_points_to_the_rest(bobs_work: &str) {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, format!("{bobs_work}; echo LAST >> a.txt"));
    // A program that prints nothing itself, so that all of stderr is the report.
    let report = c.refused(ALICE, "perl -e 'unlink \"a.txt\" or exit 1'");
    let length = report.chars().count();
    assert!(length < 8000, "the report has {length} characters");
    assert_mentions(&report, &["ortak catchup"]);
    assert_mentions(&c.ok(ALICE, "ortak catchup a.txt"), &["+LAST"]);
}

cases!(a_long_one_is_cut_and_points_to_the_rest {
    many_lines: "seq 5000 >> a.txt",
    one_long_line: "seq -s ü 5000 >> a.txt",
    many_landings: "for n in {1..150}; do printf '%060d\\n' $n >> a.txt; done",
});

#[test]
fn it_comes_before_the_programs_own_error_and_not_on_stdout() {
    let c = Checkout::alice_behind(STALE_ONLY);
    let outcome = c.run(ALICE, "rm a.txt || echo afterwards >&2");
    assert_eq!(outcome.stdout, "");
    let (before, _) = outcome.stderr.split_once("rm: ").unwrap();
    assert_mentions(before, &["+BOB"]);
}

fn it_reaches_stderr_that_is(script: &str) {
    let c = Checkout::alice_behind(STALE_ONLY);
    assert_mentions(&c.run(ALICE, script).stdout, &["a.txt", "+BOB"]);
}

cases!(it_reaches_stderr_that_is {
    a_file_elsewhere: "cp ../draft a.txt 2> ../errors || cat ../errors",
    a_terminal: &on_terminal(OVERWRITE),
});

fn it_never_goes_into_a_file_on_the_mount(path: &str) {
    let c = Checkout::alice_behind(STALE_ONLY);
    let script = format!("mkdir build; {OVERWRITE} 2>> {path}");
    c.run(ALICE, script).fails();
    assert_omits(&c.read(path), &["ortak", "BOB"]);
    assert_mentions(&c.ok(ALICE, "ortak catchup"), &["+BOB"]);
}

cases!(it_never_goes_into_a_file_on_the_mount { tracked: "errors.txt", ignored: "build/errors.txt" });

#[test]
fn it_never_goes_to_a_harnesses_own_process() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.disguise("perl", "claude");
    let outcome = c.run(ALICE, "claude -e 'unlink \"a.txt\" or exit 9'");
    assert_eq!(outcome.exits(9).stderr, "");
    assert_mentions(&c.ok(ALICE, "ortak catchup"), &["+BOB"]);
}

#[test]
fn it_never_goes_to_a_full_screen_program() {
    let c = Checkout::bob_holds_line_30("");
    let editor = "vim -N -u NONE -i NONE -c '30s/.*/ALICE/' -c 'silent! w' -c 'q!' a.txt";
    assert_omits(&c.run(ALICE, on_terminal(editor)).stdout, &["ortak:"]);
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
}

fn it_never_blocks_on(trouble: &str) {
    let c = Checkout::alice_behind(STALE_ONLY);
    let pipe = "out, into = os.pipe(); os.dup2(into, 2)";
    let script = python(&format!("{pipe}; {trouble}; attempt(os.unlink, A)"));
    assert_eq!(c.ok(ALICE, script), "ESTALE\n");
}

cases!(it_never_blocks_on {
    a_full_pipe: "os.write(2, bytes(fcntl.fcntl(2, fcntl.F_GETPIPE_SZ)))",
    a_pipe_with_no_reader: "os.close(out)",
    a_closed_stderr: "os.close(2)",
});

#[test]
fn catchup_covers_every_file_or_just_the_one_named() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(ALICE, "cat a.txt b.txt src/c.txt");
    c.ok(BOB, "echo A >> a.txt; echo B >> b.txt; echo C >> src/c.txt");
    let one = c.ok(ALICE, "ortak catchup a.txt");
    assert_mentions(&one, &["+A"]);
    assert_omits(&one, &["+B", "+C"]);
    let rest = c.ok(ALICE, "ortak catchup");
    assert_mentions(&rest, &["+B", "+C"]);
    assert_omits(&rest, &["+A"]);
}
