//! A formatter rewrites anyone's lines and takes none of them.

use crate::fixture::*;

const NAMED: &str = "[gate]\nformatters = [\"tidy\"]\n";
const SQUEEZE: &str = "-pi -e 's/ +/ /g' a.txt";

/// Line 10 is the baseline's and line 30 is bob's, and both have spaces to squeeze.
fn untidy(settings: &str) -> Checkout {
    let c = Checkout::new();
    c.commit("a.txt", text(&[(10, "old   code")]));
    c.mount_with(settings);
    c.ok(BOB, "sed -i '30c new   code' a.txt");
    c
}

fn tidied() -> Checkout {
    let c = untidy(NAMED);
    c.disguise("perl", "tidy");
    c.ok(ALICE, format!("tidy {SQUEEZE}"));
    c
}

#[track_caller]
fn assert_tidy_and_still_bobs(c: &Checkout) {
    assert_eq!(c.read("a.txt"), text(&[(10, "old code"), (30, "new code")]));
    assert_eq!(c.owners("a.txt"), ["30 bob"]);
    assert_eq!(c.authors("a.txt"), [BOB, ALICE]);
}

#[test]
fn one_named_in_the_settings() {
    assert_tidy_and_still_bobs(&tidied());
}

#[test]
fn a_usual_one_by_program_name() {
    let c = untidy("");
    c.disguise("perl", "rustfmt");
    c.ok(ALICE, format!("rustfmt {SQUEEZE}"));
    assert_tidy_and_still_bobs(&c);
}

#[test]
fn a_usual_one_by_script_name() {
    let c = untidy("");
    let script = "fs = require('fs')
        fs.writeFileSync('a.txt', fs.readFileSync('a.txt', 'utf8').replace(/ +/g, ' '))";
    c.put("../prettier", script);
    c.ok(ALICE, "node ../prettier");
    assert_tidy_and_still_bobs(&c);
}

#[test]
fn an_owner_hears_of_a_line_that_it_drops_but_not_of_one_that_it_moves() {
    let c = untidy(NAMED);
    c.disguise("perl", "tidy");
    c.ok(BOB, "sed -i '20a import json' a.txt");
    c.ok(ALICE, r#"tidy -ni -e 'print "import json\n" if $. == 1; print unless /json/' a.txt"#);
    assert_omits(&c.ok(BOB, "ortak inbox"), &["of yours"]);
    c.ok(ALICE, "tidy -ni -e 'print unless /json/' a.txt");
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["alice changed or removed 1 line of yours"]);
}

#[test]
fn only_a_formatter_may_change_more_than_spacing() {
    let c = untidy(NAMED);
    c.disguise("perl", "tidy");
    c.refused(ALICE, "perl -pi -e 's/code$/code;/' a.txt");
    c.ok(ALICE, "tidy -pi -e 's/code$/code;/' a.txt");
    assert_eq!(c.owners("a.txt"), ["30 bob"]);
}

cases!(it_may_work {
    through_a_read_write_handle: "file = open('a.txt', 'r+'); new = file.read().replace('code', 'code;'); file.seek(0); file.write(new); file.close()",
    in_a_worker: r#"import subprocess, sys; subprocess.run([sys.executable, '-c', "t = open('a.txt').read(); open('a.txt', 'w').write(t.replace('code', 'code;'))"])"#,
    reading_in_one_process_and_writing_in_another: r#"import subprocess, sys; subprocess.run([sys.executable, '-c', "open('a.txt', 'w').write(__import__('sys').argv[1])", open('a.txt').read().replace('code', 'code;')])"#,
});

fn it_may_work(script: &str) {
    let c = untidy("");
    c.put("../black", script);
    c.ok(ALICE, "python3 ../black");
    assert_mentions(&c.read("a.txt"), &["new   code;"]);
    assert_eq!(c.owners("a.txt"), ["30 bob"]);
}

#[test]
fn it_must_have_read_the_current_revision() {
    let c = untidy(NAMED);
    c.disguise("perl", "tidy");
    let slow = r#"tidy -e '
        open F, "a.txt"; $_ = join "", <F>; close F; s/ +/ /g;
        $| = 1; print "paused\n"; <STDIN>;
        open F, ">a.txt" and print F and close F or exit 1'"#;
    let formatter = c.paused(ALICE, slow);
    c.ok(BOB, "echo LATER >> a.txt");
    let before = c.read("a.txt");
    assert_mentions(&formatter.finish().fails().stderr, &["+LATER"]);
    assert_eq!(c.read("a.txt"), before);
}

#[test]
fn it_makes_no_region_and_lifts_none() {
    let c = tidied();
    c.ok(CAROL, "cat a.txt; sed -i '10c CAROL' a.txt");
    assert_mentions(&c.refused(CAROL, "sed -i '30c CAROL' a.txt"), &["bob"]);
}

#[test]
fn it_makes_no_dependency() {
    let c = tidied();
    c.ok(ALICE, "sed -i '5c ALICE' a.txt; ortak publish");
    c.ok(BOB, "ortak publish");
    let [alices, bobs] = ["task/alice", "task/bob"].map(|b| c.on_branch(b, "a.txt").to_string());
    assert_mentions(&alices, &["ALICE", "row 30"]);
    assert_mentions(&bobs, &["new code", "row 5"]);
}
