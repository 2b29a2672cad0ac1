//! `ortak forget`: a secret leaves both stores, and everything else stays.

use serde_json::json;

use crate::fixture::*;

const SECRET: &str = "hunter2hunter2";

/// Looks through every byte of the store, and through every object of the shadow repository.
fn is_stored(c: &Checkout) -> bool {
    let objects = format!("git -C {STORE}/shadow cat-file --batch-all-objects --batch");
    c.run(HUMAN, format!("grep -rq {SECRET} {STORE} || {objects} | grep -aq {SECRET}")).code == 0
}

cases!(a_secret_leaves_both_stores {
    in_a_deleted_file: ("echo key=$secret > key; ortak log; rm key", "key"),
    in_a_command_line: (r#"sh -c "echo key=$secret > key; echo x >> b.txt"; rm key"#, "key"),
    in_a_replaced_line: (r#"sed -i "5c key=$secret" a.txt; sed -i '5c key=' a.txt"#, "a.txt"),
    with_dos_lines_and_no_last_newline: (r"printf 'a\r\nkey=%s' $secret > key; printf 'a\r\nb' > key", "key"),
    in_a_binary_file: (r"printf '\0%s' $secret > key; printf '\0' > key", "key"),
    in_a_file_that_moved: ("echo $secret > key; sleep 2.1; mv key moved; rm moved", "key"),
    in_a_file_that_is_now_ignored: ("echo $secret > key; echo key >> .gitignore", "key"),
    in_a_folder: ("mkdir keys; echo $secret > keys/one; rm -r keys", "keys"),
    in_a_temporary_file: ("echo $secret > new; ortak log; mv new a.txt; echo clean > a.txt", "a.txt"),
    in_a_message: ("echo $secret > key; ortak intent $secret; ortak tell human \"try $secret\"; rm key", "key"),
    in_a_refused_write: (
        "echo BOB | ORTAK_SESSION=bob tee -a a.txt; echo $secret > ../new; mkdir build; cp ../new build; ! mv build/new a.txt",
        "a.txt"
    ),
    in_a_report: ("echo $secret >> a.txt; ! ORTAK_SESSION=bob cp ../draft a.txt; sed -i '$d' a.txt", "a.txt"),
    in_a_commit_that_was_taken_back: (
        "echo $secret > key; git add key; git commit -qm key; git rm -q key; git commit -qm oops",
        "key"
    ),
});

fn a_secret_leaves_both_stores((leak, path): (&str, &str)) {
    let c = Checkout::mounted();
    c.put("../leak", format!("secret={SECRET}; {leak}; :"));
    c.ok(ALICE, "source ../leak");
    assert!(is_stored(&c));
    c.ok(HUMAN, format!("ortak forget {path}"));
    assert!(!is_stored(&c));
    let last = c.log().pop().unwrap();
    assert_eq!((&last.op[..], &last.session[..]), ("forget", HUMAN));
    c.ok(HUMAN, "ortak doctor; ortak log -p; ortak status");
    c.unmount();
    c.mount();
    c.ok(HUMAN, "ortak doctor");
    assert!(!is_stored(&c));
}

#[test]
fn owners_the_gate_and_branches_outlast_it() {
    let c = Checkout::alice_behind("");
    c.ok(CAROL, format!("sed -i '10c {SECRET}' a.txt; sed -i '10c CAROL' a.txt"));
    let said = c.run(HUMAN, "ortak forget a.txt").exits(0).said();
    assert_mentions(&said, &["1 past line", "holds now is still in the journal", "HEAD"]);
    assert_eq!(c.ok(HUMAN, "ortak show a.txt@2"), text(&[(10, "[forgotten]"), (30, "BOB")]));
    assert_eq!(c.owners("a.txt"), ["10 carol", "30 bob"]);
    c.refused(ALICE, "cp ../draft a.txt");
    c.ok(ALICE, "sed -i '1c ALICE' a.txt");
    c.unmount_and_publish();
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(30, "BOB")]));
    assert_eq!(c.on_branch("task/carol", "a.txt"), text(&[(10, "CAROL")]));
}

#[test]
fn only_a_person_may_and_only_what_has_a_history() {
    let c = Checkout::mounted();
    c.ok(ALICE, format!("echo {SECRET} > key; ortak publish; rm key; ortak publish"));
    assert_mentions(&c.run(ALICE, "ortak forget key").exits(1).stderr, &["only a person"]);
    assert_mentions(&c.run(HUMAN, "ortak forget kye").exits(1).stderr, &["nothing of kye"]);
    assert!(is_stored(&c));
    c.unmount();
    assert_mentions(&c.run(HUMAN, "ortak forget key").exits(0).stderr, &["task/alice"]);
    assert!(!is_stored(&c));
}

#[test]
fn another_files_copy_of_a_binary_stays() {
    let c = Checkout::mounted();
    c.ok(ALICE, r"printf '\0logo' | tee one > two; rm one two");
    c.ok(HUMAN, "ortak forget one");
    assert_eq!(c.ok(HUMAN, "ortak show two@1"), "\0logo");
    c.run(HUMAN, "ortak show one@1").exits(1);
}

#[test]
fn it_can_be_killed_and_run_again() {
    let c = Checkout::mounted();
    c.ok(ALICE, format!("echo {SECRET} > key; ortak log; rm key"));
    c.unmount();
    c.run(HUMAN, "strace -o ../trace -e inject=/^rename:signal=KILL ortak forget key").exits(137);
    assert!(is_stored(&c));
    c.ok(HUMAN, "ortak doctor; ortak forget key");
    assert!(!is_stored(&c));
}

/// Runs the commands that `forget` names, after which the secret can go.
fn let_go(c: &Checkout, path: &str, said: &str) {
    assert!(is_stored(c));
    for (_, command) in said.lines().filter_map(|line| line.split_once("forget again: ")) {
        c.ok(HUMAN, command);
    }
    c.ok(HUMAN, format!("ortak forget {path}"));
    assert!(!is_stored(c));
}

fn parked_lines_stay_until_they_are_dropped((who, parking): (&str, &str)) {
    let c = Checkout::mounted();
    c.put("../key", format!("{SECRET}\n"));
    c.ok(BOB, "cat ../key >> a.txt");
    c.ok(who, parking);
    assert_mentions(&c.run(HUMAN, "ortak forget a.txt").exits(0).stderr, &["bob's parked work"]);
    c.ok(HUMAN, "ortak unpark bob");
    assert_eq!(c.read("a.txt"), format!("{}{SECRET}\n", text(&[])));
    c.ok(who, parking);
    let_go(&c, "a.txt", &c.run(HUMAN, "ortak forget a.txt").exits(0).stderr);
}

cases!(parked_lines_stay_until_they_are_dropped {
    by_its_owner: (BOB, "ortak park"),
    by_a_cleaning: (HUMAN, "ortak publish bob; ortak force -- git reset -q --hard"),
});

fn a_line_stays_while_a_branch_needs_it((path, who, removal): (&str, &str, &str)) {
    let c = Checkout::mounted();
    c.put("../key", format!("{SECRET}\n"));
    c.ok(ALICE, format!("cat ../key >> {path}; echo own >> b.txt; ortak release --all"));
    c.ok(who, format!("ortak catchup {path}; {removal}"));
    let before = c.ok(HUMAN, "ortak diff alice");
    let said = c.run(HUMAN, format!("ortak forget {path}")).exits(0).stderr;
    assert_eq!(c.ok(HUMAN, "ortak diff alice"), before);
    let_go(&c, path, &said);
    c.ok(ALICE, "ortak publish");
    assert_omits(&c.ok(HUMAN, "git diff main task/alice"), &[SECRET, "forgotten"]);
}

cases!(a_line_stays_while_a_branch_needs_it {
    another_agent_removed_it: ("a.txt", BOB, "sed -i '$d' a.txt"),
    it_was_published_first: ("a.txt", BOB, "ortak publish alice; sed -i '$d' a.txt"),
    another_agent_deleted_its_file: ("key", BOB, "rm key"),
    its_removal_is_unpublished: ("a.txt", ALICE, "ortak publish; sed -i '$d' a.txt"),
});

fn a_prompt_and_a_command_line_go_too((prompt, script, path): (&str, &str, &str)) {
    let c = started("");
    c.put("../key", format!("KEY={SECRET}\n"));
    told(&c, ALICE, "UserPromptSubmit", json!({ "prompt": prompt.replace("SECRET", SECRET) }));
    c.ok(ALICE, script.replace("SECRET", SECRET));
    c.ok(BOB, "sed -i '1c BOB' src/c.txt");
    assert!(settles(|| is_stored(&c)));
    c.ok(HUMAN, format!("ortak forget {path}"));
    c.unmount();
    assert!(!is_stored(&c));
    assert_eq!(c.ok(HUMAN, "ortak log --json").contains("1c BOB"), path != ".");
}

cases!(a_prompt_and_a_command_line_go_too {
    under_which_the_file_changed: ("Use SECRET here", "echo x >> a.txt; echo x >> b.txt", "a.txt"),
    that_names_an_ignored_file: ("Set it up", "mkdir build; echo SECRET > build/env; echo x >> a.txt", "build/env"),
    that_has_a_word_of_the_file: (
        "Use SECRET here",
        "ORTAK_SESSION=carol cp ../key key; ORTAK_SESSION=carol rm key",
        "key"
    ),
    that_changed_nothing: ("Use SECRET here", ":", "."),
});

#[test]
fn an_agents_file_that_the_person_has_deleted_goes_at_once() {
    let c = Checkout::mounted();
    c.ok(ALICE, format!("echo {SECRET} > key"));
    c.ok(HUMAN, "ortak catchup key; rm key; ortak forget key");
    assert!(!is_stored(&c));
    assert_eq!(c.ok(HUMAN, "ortak diff alice"), "");
}
