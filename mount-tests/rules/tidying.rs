//! Any program may change only spacing or a trailing comma on anyone's lines, and takes none of them.

use crate::fixture::*;

fn untidy(settings: &str) -> Checkout {
    let c = Checkout::mounted_with(settings);
    c.ok(BOB, "sed -i '30a\\  new   code  ' a.txt");
    c
}

cases!(it_lands_and_the_lines_stay_their_owners {
    trailing_spaces: (ALICE, "sed -i 's/ *$//' a.txt", "  new   code\n"),
    through_a_pipeline: (
        ALICE,
        "tr -s ' ' < a.txt > ../new; cat a.txt | wc -l; mv ../new a.tmp; mv a.tmp a.txt",
        " new code \n"
    ),
    a_line_break: (ALICE, r"sed -i 's/new   /new\n/' a.txt; sed -i '/new$/ { N; s/\n/ / }' a.txt", "  new code  \n"),
    vims_indentation: (HUMAN, &vim("31left 4"), "    new   code  \n"),
});

fn it_lands_and_the_lines_stay_their_owners((session, tidy, line): (&str, &str, &str)) {
    let c = untidy("");
    c.ok(session, tidy);
    let tidied = text(&[]).replace("row 31\n", &format!("{line}row 31\n"));
    assert_eq!((c.owners("a.txt"), c.read("a.txt")), (vec!["31 bob".to_owned()], tidied.clone()));
    assert_omits(&c.ok(BOB, "ortak inbox"), &["of yours"]);
    c.unmount_and_publish();
    assert_eq!(
        (c.branches(), c.on_branch("task/bob", "a.txt")),
        (vec!["main".into(), "task/bob".into()], tidied.into())
    );
}

#[test]
fn what_is_more_than_spacing_is_refused() {
    let c = untidy("");
    for edit in ["s/new   code/newcode/", "s/new /new,/", "s/code/code;/", "s/code/code,/", r"s/  new/if x:\n    new/"]
    {
        c.refused(ALICE, format!("cat a.txt; sed -i '{edit}' a.txt"));
    }
}

const BOBS_PYTHON: &str = r#"sep = " "
timeout = 30
if admin:
    log(
      "start"
    )
    delete_all()
text = """
one  
"""
"#;

fn bob_wrote_python() -> Checkout {
    let c = Checkout::new();
    c.commit("m.py", "import os\n");
    c.put("../bobs", BOBS_PYTHON);
    c.mount();
    c.ok(BOB, "cat ../bobs >> m.py");
    c
}

const CHANGES_OF_MEANING: [&str; 5] = [r#"s/" "/""/"#, "s/30$/&,/", "s/^ *delete/delete/", "s/ *$//", "/one/G"];

#[test]
fn spacing_or_a_comma_that_has_a_meaning_is_refused() {
    let c = bob_wrote_python();
    for edit in CHANGES_OF_MEANING {
        c.refused_on("m.py", ALICE, format!("cat m.py; sed -i {} m.py", quote(edit)));
    }
    c.ok(ALICE, r#"sed -i 's/sep = /sep=/; s/ *"start"/        "start",/' m.py"#);
    assert!(c.owners("m.py").iter().all(|line| line.ends_with(BOB)));
}

#[test]
fn where_such_a_change_may_land_it_is_its_writers_and_the_owner_is_told() {
    let c = bob_wrote_python();
    c.ok(BOB, "ortak release --all");
    c.ok(ALICE, format!("cat m.py; sed -i {} m.py", quote(&CHANGES_OF_MEANING[..3].join(";"))));
    let mut owners = c.owners("m.py");
    owners.retain(|line| line.ends_with(ALICE));
    assert_eq!(owners, ["2 alice", "3 alice", "8 alice"]);
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["3 lines of yours"]);
}

#[test]
fn to_tidy_a_line_is_not_to_see_it() {
    let c = untidy(STALE_ONLY);
    c.ok(ALICE, "sed -i 's/ *$//' a.txt");
    for undo in ["cp ../draft a.tmp; mv a.tmp a.txt", "sed -i /code/d a.txt", "rm a.txt"] {
        assert_mentions(&c.refused(ALICE, undo), &["bob", "+  new   code"]);
    }
    c.ok(CAROL, "sed -i 2cCAROL a.txt");
    c.ok(ALICE, "sed -n 31p a.txt; sed -i 's/new  /new/' a.txt; sed -i /code/d a.txt");
}

#[test]
fn a_stale_copy_is_no_tidying() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "sed -i 's/^row 30/    &/; 10G' a.txt");
    for copy in [
        "git show HEAD:a.txt",
        "git show HEAD:a.txt | sed '30s/$/,/; 10G'",
        "git show HEAD:a.txt | sed 's/^row 30/    &/'",
    ] {
        c.refused(ALICE, format!("wc a.txt; {copy} > a.tmp; mv a.tmp a.txt"));
    }
    assert_eq!(c.owners("a.txt"), ["11 bob", "31 bob"]);
}

cases!(an_owners_old_copy_does_not_undo_it {
    indentation: (HUMAN, "sed -i 's/^  new/new/' a.txt"),
    trailing_spaces: (ALICE, "sed -i 's/ *$//' a.txt"),
});

fn an_owners_old_copy_does_not_undo_it((session, tidy): (&str, &str)) {
    let c = untidy("");
    c.ok(BOB, "sed 2cBOB a.txt > ../old");
    c.ok(session, tidy);
    for save in ["cat ../old > a.txt", "head -1 a.txt; cp ../old a.txt"] {
        assert_mentions(&c.refused(BOB, save), &[session]);
    }
    c.ok(BOB, "sed -i s/code/words/ a.txt; cat a.txt; cp ../old a.txt");
}

#[test]
fn the_strict_setting_still_refuses_every_write() {
    untidy("[gate]\nstale = 'file'\n").refused(ALICE, "sed -i 's/ *$//' a.txt");
}

/// Each adds an item to a committed list, with the commas that it takes.
fn each_adds_an_item(path: &str, list: &str) -> Checkout {
    let c = Checkout::new();
    c.commit(path, list);
    c.mount();
    for session in [ALICE, BOB, CAROL] {
        c.ok(session, format!(r#"perl -0pi -e 's/"(\r?\n)]/",$1  "{session}"$1]/' {path}"#));
    }
    assert_eq!(c.owners(path), ["3 alice", "4 bob", "5 carol"]);
    c
}

cases!(json_parses_on_each_branch_and_after_an_undo { plain: ("", "\n"), as_windows_saves_it: ("\u{feff}", "\r\n") });

fn json_parses_on_each_branch_and_after_an_undo((start, newline): (&str, &str)) {
    let list = |items: &[&str]| format!("{start}[\n  \"{}\"\n]", items.join("\",\n  \"")).replace('\n', newline);
    let c = each_adds_an_item("list.json", &list(&["base"]));
    c.ok(CAROL, "ortak undo --all");
    assert_eq!(c.read("list.json"), list(&["base", ALICE, BOB]));
    c.unmount_and_publish();
    for session in [ALICE, BOB] {
        assert_eq!(c.on_branch(&format!("task/{session}"), "list.json"), list(&["base", session]));
    }
}

#[test]
fn an_item_takes_along_the_comma_before_it() {
    let c = each_adds_an_item("list.py", "names = [\n  \"base\"\n]\n");
    c.ok(CAROL, "ortak publish");
    assert_eq!(c.on_branch("task/carol", "list.py"), "names = [\n  \"base\",\n  \"carol\"\n]\n");
}
