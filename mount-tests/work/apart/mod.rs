//! A session works in a view that lasts, and the other commands reach that work from outside.

mod branches;
mod coming_in;
mod lasting;

use serde_json::{Value, json};

use crate::fixture::*;

const ERIN: &str = "erin";

/// Returns the command that runs a script apart. `pause` works in it.
fn apart(name_and_options: &str, script: &str) -> String {
    let script = format!("pause() {{ echo paused; read -r _ || :; }}; {script}");
    format!("ortak run {name_and_options} --apart -- bash -ec {}", quote(&script))
}

/// Runs a script as erin, apart, and returns its output.
#[track_caller]
fn erin(c: &Checkout, script: &str) -> String {
    c.ok(HUMAN, apart(ERIN, script))
}

/// bob has changed line 30 of `a.txt` in the checkout, and holds no region.
fn beside_bob() -> Checkout {
    let c = Checkout::mounted();
    c.ok(HUMAN, "ortak run bob -- sed -i 30cBOB a.txt");
    c
}

#[track_caller]
fn summary(c: &Checkout) -> Value {
    c.json(HUMAN, "status")["apart"][0].clone()
}

#[track_caller]
fn diffed_files(c: &Checkout) -> Vec<String> {
    let files = c.json(HUMAN, "diff erin");
    files.as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn it_has_head_its_own_work_and_the_caches_at_the_checkouts_path() {
    let c = Checkout::new();
    c.put("build/cache", "cached\n");
    c.mount();
    c.ok(BOB, "sed -i 30cBOB a.txt; echo new > bobs");
    c.ok(HUMAN, "ortak run erin -- sh -c 'sed -i 1cEARLIER b.txt; rm src/c.txt'");
    let before = c.state();
    let shown = erin(&c, "sed -i 5cERIN a.txt; echo own > build/own; pwd; cat build/cache; git status -s; cat a.txt");
    let status = " M a.txt\n M b.txt\n D src/c.txt\n";
    assert_eq!(shown, format!("{}cached\n{status}{}", c.ok(HUMAN, "pwd"), text(&[(5, "ERIN")])));
    assert_eq!(c.state(), before);
    c.run(HUMAN, apart(ERIN, "test -e build/own; exit 7")).exits(7);
}

#[test]
fn what_was_parked_before_becomes_part_of_it() {
    let c = beside_bob();
    c.ok(HUMAN, "ortak run erin -- sh -c 'sed -i 5cPARKED a.txt; echo new > new; rm b.txt; ortak park'");
    erin(&c, "sed -i s/PARKED/BETTER/ a.txt; ortak publish");
    assert_eq!(c.changed_on("task/erin"), ["a.txt", "b.txt", "new"]);
    assert_eq!(c.json(HUMAN, "status")["parked"], json!([]));
    c.ok(HUMAN, "ortak unpark erin");
    assert_eq!(c.read("a.txt"), text(&[(5, "BETTER"), (30, "BOB")]));
}

#[test]
fn rivals_run_at_once_and_diff_try_and_publish_reach_each_while_it_runs() {
    let c = beside_bob();
    let rivals =
        [ERIN, "frank"].map(|name| c.paused(HUMAN, apart(name, &format!("sed -i 5c{name} a.txt; pause; cat a.txt"))));
    for name in [ERIN, "frank"] {
        assert_mentions(&c.ok(HUMAN, format!("ortak diff {name}")), &[&format!("+{name}")]);
        assert_eq!(c.ok(HUMAN, format!("ortak try --session {name} -- cat a.txt")), text(&[(5, name)]));
        c.ok(HUMAN, format!("ortak publish {name}"));
        assert_eq!(c.on_branch(&format!("task/{name}"), "a.txt"), text(&[(5, name)]));
    }
    assert_eq!(c.ok(BOB, "ortak try --with erin -- cat a.txt"), text(&[(5, ERIN), (30, "BOB")]));
    assert_eq!(c.ok(HUMAN, "ortak try -- cat a.txt"), text(&[(30, "BOB")]));
    assert_mentions(&c.run(BOB, "ortak try --with erin --with frank -- true").exits(125).stderr, &["clashes", "a.txt"]);
    for (job, name) in rivals.into_iter().zip([ERIN, "frank"]) {
        assert_eq!(job.finish().exits(0).stdout, text(&[(5, name)]));
    }
}

cases!(every_kind_of_change_is_work {
    a_deletion: ("rm b.txt", &["b.txt"]),
    a_removed_folder: ("rm -r src", &["src/c.txt"]),
    a_folder_made_anew: ("rm -r src; mkdir src; echo new > src/d", &["src/c.txt", "src/d"]),
    a_moved_folder: ("mv src lib", &["lib/c.txt", "src/c.txt"]),
    a_file_for_a_folder: ("rm -r src; echo file > src", &["src", "src/c.txt"]),
    a_folder_for_a_file: ("rm b.txt; mkdir b.txt; echo in > b.txt/in", &["b.txt", "b.txt/in"]),
    a_mode_and_a_link: ("chmod +x b.txt; ln -s a.txt link", &["b.txt", "link"]),
    bytes: (r"printf 'a\0b' > 'odd name'; printf 'x\r\ny' > dos", &["dos", "odd name"]),
    under_its_own_rules: ("echo out >> .gitignore; mkdir out build; touch out/o build/o", &[".gitignore"]),
    committed_inside: ("echo more >> b.txt; git commit -qam mine; git checkout -qb side", &["b.txt"]),
});

fn every_kind_of_change_is_work((script, paths): (&str, &[&str])) {
    let c = Checkout::mounted();
    let listing = "git ls-files -coz --exclude-standard | sort -zu | xargs -0 sh -c 'for f; do ! test -f \"$f\" || \
                   { stat -c \"%N %F\" \"$f\"; test ! -x \"$f\" || echo executable; md5sum \"$f\"; }; done' -";
    let inside = erin(&c, &format!("{script}; {listing}"));
    assert_eq!(diffed_files(&c), paths);
    assert_eq!(erin(&c, listing), inside);
    c.ok(HUMAN, "ortak unpark erin");
    assert_eq!(c.ok(ERIN, listing), inside);
}

#[test]
fn status_says_where_it_would_clash() {
    let c = beside_bob();
    let job = c.paused(HUMAN, apart(ERIN, "sed -i -e 5cERIN -e 30cRIVAL a.txt; sed -i 5cERIN b.txt src/c.txt; pause"));
    c.ok(HUMAN, "sed -i 5cPERSON b.txt; git commit -qm person b.txt; sed -i 20cAPART src/c.txt");
    let clashes = json!([
        { "path": "a.txt", "lines": [30], "sessions": ["bob"] },
        { "path": "b.txt", "lines": [5], "sessions": [] },
    ]);
    assert_eq!(summary(&c)["clashes"], clashes);
    assert_mentions(&c.ok(HUMAN, "ortak status"), &["erin is working apart", "a.txt:30 (bob)", "b.txt:5 (committed)"]);
    job.finish().exits(0);
    assert_mentions(&c.ok(HUMAN, "ortak status"), &["erin's work is parked", "ortak unpark erin"]);
}

#[test]
fn hooks_work_in_it_and_what_it_reads_is_no_seeing_of_the_checkout() {
    let c = Checkout::mounted_with(STALE_ONLY);
    let start = event("SessionStart", json!({}));
    let read = json!({ "tool_name": "Read", "tool_use_id": "one", "tool_input": { "file_path": "a.txt" } });
    let reads = event("PreToolUse", read.clone()) + &event("PostToolUse", read);
    let job = c.paused(HUMAN, apart(ERIN, &format!("{start}pause\n{reads}mkdir made; cd made; ortak whoami")));
    c.ok(BOB, "sed -i 30cBOB a.txt; ortak tell erin 'The schema moved'");
    assert_mentions(&job.finish().exits(0).stdout, &["you are erin, working apart", "The schema moved"]);
    c.refused(ERIN, "cp ../draft a.txt");
}

#[test]
fn inside_it_no_command_changes_the_checkout() {
    let c = beside_bob();
    for command in ["undo", "park", "unpark", "drop erin", "sync", "unmount", "task other"] {
        assert_mentions(&c.run(HUMAN, apart(ERIN, &format!("ortak {command}"))).exits(1).stderr, &["working apart"]);
    }
    assert_eq!(
        erin(&c, "sed -i 5cERIN a.txt; ortak try -- sh -c 'cat a.txt; rm a.txt'; ls a.txt"),
        text(&[(5, "ERIN")]) + "a.txt\n"
    );
}

#[test]
fn a_sandbox_in_it_can_ask_the_daemon_and_cannot_write_the_checkout() {
    let c = beside_bob();
    let sandbox = "bwrap --ro-bind / / --dev /dev --bind /tmp/. /tmp --ro-bind ~ ~ --bind $PWD $PWD --ro-bind $PWD/.git $PWD/.git \
                   --unshare-user --cap-drop ALL --unshare-pid --proc /proc --";
    let ways = "for way in $(grep -o '[^ ]*/.ortak-checkout' /proc/self/mountinfo); do echo $way; \
                touch $way/.git/planted || :; echo planted >> $way/src/c.txt || :; done > ways";
    let script = format!("{ways}; test -s ways; sed -i 5cERIN a.txt; ortak tell bob hello; ortak diff");
    assert_mentions(&erin(&c, &format!("{sandbox} bash -ec {}", quote(&script))), &["+ERIN"]);
    assert_eq!((c.bytes(".git/planted"), c.read("src/c.txt")), (None, text(&[])));
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["erin", "hello"]);
}

#[test]
fn where_its_sandbox_allows_no_mounts_it_can_still_talk() {
    let c = beside_bob();
    let forbidding = "strace -f -qq -o /dev/null -e trace=unshare -e inject=unshare:error=EPERM";
    let said = c.run(HUMAN, apart(ERIN, &format!("{forbidding} sh -c 'ortak tell bob hello; ortak diff'"))).exits(1);
    assert_mentions(&said.stderr, &["outside the sandbox"]);
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["erin", "hello"]);
}
