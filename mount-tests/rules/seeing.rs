//! Which reads move a bookmark. The test of having seen is that a whole overwrite is accepted.

use crate::fixture::*;

const OVERWRITE: &str = "cat ../draft > a.txt";

#[track_caller]
fn assert_has_seen(c: &Checkout, session: &str) {
    c.ok(session, OVERWRITE);
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE")]));
}

fn is_seeing(reader: &str) {
    let c = Checkout::alice_behind(STALE_ONLY);
    assert_mentions(&c.ok(ALICE, reader), &["BOB"]);
    assert_has_seen(&c, ALICE);
}

cases!(is_seeing {
    cat: "cat a.txt",
    cat_from_another_folder: "cd src; cat ../a.txt",
    nl: "nl a.txt",
    bat: r#"cp "$(type -P cat)" ../bin/bat; bat -n a.txt"#,
    less: &on_terminal("stty rows 50; less -F a.txt"),
    vim: &on_terminal("stty rows 50; vim -N -u NONE -i NONE -c redraw -c q a.txt"),
    multi_call_by_argument: "busybox cat a.txt",
    multi_call_by_link: r#"ln -s "$(type -P busybox)" ../cat; ../cat a.txt"#,
    catchup_of_the_file: "ortak catchup a.txt",
    catchup_of_everything: "ortak catchup",
});

fn is_not_seeing(reader: &str) {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(ALICE, reader);
    c.refused(ALICE, "sed -i s/BOB/ALICE/ a.txt");
    c.refused(ALICE, OVERWRITE);
}

cases!(is_not_seeing {
    grep: "grep . a.txt",
    ripgrep: "rg BOB .",
    multi_call_grep: "busybox grep . a.txt",
    git: "git status; git diff",
    a_pager_with_no_terminal: "less a.txt | head -3",
    an_editors_script: "vim -N -u NONE -i NONE -es -c q a.txt",
    an_editors_script_on_a_terminal: &on_terminal("vim -N -u NONE -i NONE -es -c q a.txt"),
    compiler: "cc -E -x c a.txt",
    copying: "cp a.txt ../copy",
    a_python_script: &python("print(A.read_text())"),
    ortak_show: "ortak show a.txt@1",
    ortak_log: "ortak log -p a.txt",
    ortak_blame: "ortak blame a.txt",
    ortak_diff: "ortak diff bob",
    cat_of_another_file: "cat b.txt",
    cat_by_another_session: "ORTAK_SESSION=carol cat a.txt",
    own_edit_with_sed: "sed -i '5c ALICE' a.txt",
    own_append: "echo ALICE >> a.txt",
});

#[test]
fn a_viewer_can_be_named_in_the_settings() {
    let c = Checkout::alice_behind("[gate]\nregions = false\nviewers = [\"od\"]\n");
    c.ok(ALICE, "od -c a.txt");
    assert_has_seen(&c, ALICE);
}

#[test]
fn seeing_covers_no_later_change() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(ALICE, "cat a.txt");
    c.ok(BOB, "sed -i '10c LATER' a.txt");
    let report = c.refused(ALICE, OVERWRITE);
    assert_mentions(&report, &["+LATER"]);
    assert_omits(&report, &["+BOB"]);
}

#[test]
fn a_catchup_that_is_cut_short_is_not_seeing() {
    let c = Checkout::mounted_with(STALE_ONLY);
    // More than a pipe holds, so that the rest can't be printed.
    c.ok(BOB, "seq 100000 130000 >> a.txt");
    assert_ne!(c.ok(ALICE, "ortak catchup a.txt | head -n 1"), "");
    c.refused(ALICE, OVERWRITE);

    assert_mentions(&c.ok(ALICE, "ortak catchup a.txt"), &["+130000"]);
    assert_has_seen(&c, ALICE);
}

fn python_reads() -> String {
    python("A.read_text()")
}

fn python_overwrites() -> String {
    python(SAVE)
}

const SAVE: &str = "A.write_text(Path('../draft').read_text())";

cases!(a_person_sees_through_the_program_that_writes {
    by_itself: &format!("A.read_text(); {SAVE}"),
    with_a_worker: &format!(
        "import subprocess; A.read_text(); subprocess.run([sys.executable, '-c', {:?}], check=True)",
        format!("from prelude import *; {SAVE}")
    ),
    beside_an_old_empty_log: &format!("log = open('../log', 'w'); time.sleep(2.1); A.read_text(); {SAVE}"),
    before_it_copies: &format!("import shutil; A.read_text(); shutil.copy(A, '../copy'); {SAVE}"),
});

fn a_person_sees_through_the_program_that_writes(program: &str) {
    let c = Checkout::alice_behind("");
    c.ok(HUMAN, python(program));
    assert_eq!(c.authors("a.txt"), [BOB, HUMAN]);
}

cases!(a_person_does_not_see_through {
    a_program_that_has_ended: &format!("{}; {}", python_reads(), python_overwrites()),
    a_backup: "cp a.txt ../backup; cp ../draft a.txt",
    a_copy_elsewhere: &python(&format!("import shutil; shutil.copy(A, '../copy'); {SAVE}")),
    a_copy_as_jupyter_saves: &python(&format!("import shutil; shutil.copy2(A, '.~a.txt'); {SAVE}")),
    a_backup_from_memory: &python(&format!("Path('a.txt.bak').write_bytes(A.read_bytes()); {SAVE}")),
});

fn a_person_does_not_see_through(script: &str) {
    let c = Checkout::alice_behind("");
    for _ in 0..2 {
        assert_mentions(&c.refused(HUMAN, script), &["+BOB"]);
    }
}

#[test]
fn a_person_does_not_see_through_a_server_that_runs_the_same_executable() {
    let c = Checkout::alice_behind("");
    let server = c.paused(HUMAN, python("A.read_text(); pause()"));
    assert_mentions(&c.refused(HUMAN, python_overwrites()), &["+BOB"]);
    server.finish().exits(0);
}

#[test]
fn a_person_does_not_see_through_git() {
    let c = Checkout::alice_behind("");
    c.ok(HUMAN, "git diff");
    assert_mentions(&c.refused(HUMAN, "git checkout -- a.txt"), &["+BOB"]);
}

#[test]
fn an_agent_does_not_see_through_the_program_that_writes() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(ALICE, python_reads());
    assert_mentions(&c.refused(ALICE, python_overwrites()), &["+BOB"]);
}
