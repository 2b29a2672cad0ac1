//! What a program makes from another's uncommitted work needs that work. Having read it is no need.

use crate::fixture::*;

const BUILD: &str = "python3 build.py";

const BUNDLER: &str = r#"
text = "".join(open(name).read().replace("\n", ";") for name in ("a.js", "b.js"))
open("bundle.js", "w").write(text)
"#;

/// It names its file after the fields that no migration has yet, and builds on the app's last one.
const MIGRATOR: &str = r##"
import glob, sys
app = sys.argv[1]
texts = {name: open(name).read() for name in glob.glob("*/models.txt") + sorted(glob.glob("*/0*"))}
earlier = [name for name in texts if name.startswith(f"{app}/0")]
new = [field for field in texts[f"{app}/models.txt"].split() if not any(field in texts[name] for name in earlier)]
open(f"{app}/000{len(earlier) + 1}_{new[0]}", "w").write(f"# Made on 2031-05-06\nafter {earlier[-1]}\nAddField {' '.join(new)}\n")
"##;

/// bob has changed `b.js`, after alice has run her script.
fn with_a_bundle(alices_script: &str) -> Checkout {
    let c = Checkout::new();
    c.put("a.js", "log('a')\nwait(30)\n");
    c.put("b.js", "log('b')\n");
    c.put("bundle.js", "log('a');wait(30);log('b');");
    c.commit("build.py", BUNDLER);
    let c = c.shared("");
    c.ok(ALICE, alices_script);
    c.ok(BOB, "echo \"log('BOB')\" >> b.js");
    c
}

fn unfinished() -> Checkout {
    with_a_bundle("echo \"log('UNFINISHED')\" >> a.js")
}

#[track_caller]
fn assert_waits_for_alice(c: &Checkout, path: &str) -> String {
    let said = c.run(BOB, "ortak publish --push").exits(3).said();
    assert_mentions(&said, &[&format!("{path} (bob): a program made it from alice's work"), "--run"]);
    assert_eq!(c.ok(HUMAN, "git -C ../origin branch --list 'task/*'"), "");
    said
}

fn an_output_waits_however_it_was_made(script: &str) {
    let c = unfinished();
    c.ok(BOB, script);
    assert_waits_for_alice(&c, "bundle.js");
}

cases!(an_output_waits_however_it_was_made {
    redirected: "cat a.js b.js > bundle.js",
    piped: "cat a.js b.js | tr a-z a-z | (sleep .2; tee bundle.js)",
    captured: "all=$(cat a.js b.js); echo $all > bundle.js",
    renamed: "cat a.js b.js > new.js; mv new.js bundle.js",
    through_an_ignored_file: "mkdir build; cat a.js b.js > build/all; cp build/all bundle.js",
    through_a_file_outside: "cat a.js b.js > ../all; cp ../all bundle.js",
    binary: "cat a.js b.js | gzip > bundle.js",
});

fn a_bundle_waits_for_a_change_that_has_no_new_word(alices_script: &str) {
    let c = with_a_bundle(alices_script);
    c.ok(BOB, BUILD);
    assert_waits_for_alice(&c, "bundle.js");
}

cases!(a_bundle_waits_for_a_change_that_has_no_new_word {
    number: "sed -i s/30/60/ a.js",
    deletion: "sed -i /wait/d a.js",
});

fn a_minified_bundle_waits_too((path, alices_script): (&str, &str)) {
    let c = Checkout::new();
    let minify = format!("cat a.js b.js | sed 's/timeout/t/; s/amount/a/; s/const//' > {path}");
    c.put("a.js", "const timeout = 30\nconst amount = 4\nlog(amount)\n");
    c.put("b.js", "log('b')\n");
    c.ok(HUMAN, format!("mkdir dist; {minify}; git add -A; git commit -qm bundle"));
    let c = c.shared("");
    c.ok(ALICE, alices_script);
    c.ok(BOB, format!("echo BOB >> b.js; {minify}"));
    assert_waits_for_alice(&c, path);
}

cases!(a_minified_bundle_waits_too {
    number: ("app.js", "sed -i s/30/60/ a.js"),
    deletion: ("dist/app.js", "sed -i /timeout/d a.js"),
});

#[test]
fn the_given_command_makes_the_bundle_from_the_branch_alone() {
    let c = unfinished();
    c.ok(BOB, BUILD);
    assert_mentions(&assert_waits_for_alice(&c, "bundle.js"), &["ortak publish bob --run 'python3 build.py'"]);
    assert_eq!(c.ok(BOB, "ortak try -- cat bundle.js"), "log('a');wait(30);log('b');");
    c.ok(BOB, "ortak publish --push --run 'python3 build.py'");
    c.ok(ALICE, "ortak publish");
    c.ok(BOB, "echo BOB >> b.txt; ortak publish --push");
    assert_eq!(c.on_branch("task/bob", "bundle.js"), "log('a');wait(30);log('b');log('BOB');");
    assert_eq!(c.pull_request("task/bob"), ["b.js", "b.txt", "bundle.js"]);
}

#[test]
fn a_bundle_is_stacked_on_published_work_and_stays_there() {
    let c = unfinished();
    c.ok(BOB, BUILD);
    c.ok(ALICE, "ortak publish");
    assert_mentions(&c.ok(BOB, "ortak publish"), &["stacked on task/alice"]);
    assert_mentions(&c.ok(BOB, "echo BOB >> b.txt; ortak publish"), &["stacked on task/alice"]);
    assert_mentions(&c.on_branch("task/bob", "a.js").to_string(), &["UNFINISHED"]);
}

#[test]
fn a_read_outlasts_its_daemon_and_a_need_its_mount() {
    let c = unfinished();
    let job = c.paused(BOB, "all=$(cat a.js b.js); pause; echo $all > bundle.js");
    c.crash();
    job.finish().exits(0);
    c.unmount();
    assert_waits_for_alice(&c, "bundle.js");
}

#[test]
fn a_command_line_is_not_shown_to_another_agent() {
    let c = unfinished();
    c.ok(BOB, "python3 build.py --token=SECRET");
    assert_omits(&c.run(CAROL, "ortak publish bob").exits(3).said(), &["SECRET"]);
}

fn having_read_is_no_need(script: &str) {
    let c = with_a_bundle("echo \"useThing('row')\" >> a.js");
    c.ok(BOB, script);
    c.ok(BOB, "ortak publish --push");
    assert_mentions(&c.pull_request("task/bob").join(" "), &["b.js"]);
}

cases!(having_read_is_no_need {
    another_program_read: "cat a.js; grep use a.js | wc; echo useThing > notes.txt",
    nothing_came_through: "wc -l a.js b.js > sizes.txt",
    head_has_the_word: "grep -o 'r[o]w' a.js > found.txt",
    it_was_on_the_command_line: "sed -i s/BOB/useThing/ a.js b.js",
    it_was_in_the_file: "echo useThing >> b.js; python3 -c 'open(\"a.js\"); t = open(\"b.js\").read(); open(\"b.js\", \"w\").write(\" \".join(t.split()))'",
    it_is_in_the_own_work: "echo useThing >> b.js; grep -oh 'use[A-Z][a-z]*' a.js b.js > used.txt",
});

#[test]
fn a_message_of_known_words_is_a_need_and_a_comment_is_none() {
    for (line, status) in [("say('wait row')", 3), ("// wait row", 0)] {
        let c = with_a_bundle(&format!("echo \"{line}\" >> a.js"));
        c.run(BOB, "grep -o 'wait r..' a.js > messages.txt; ortak publish").exits(status);
    }
}

fn with_two_apps() -> Checkout {
    let c = Checkout::new();
    for app in ["shop", "blog"] {
        c.put(&format!("{app}/models.txt"), "first\n\n\n\nlast\n");
        c.put(&format!("{app}/0001_first"), "Create first last\n");
    }
    c.commit("migrate.py", MIGRATOR);
    let c = c.shared("");
    c.ok(ALICE, "sed -i '1a colour' shop/models.txt; python3 migrate.py shop");
    c
}

#[test]
fn a_migration_needs_the_one_that_it_builds_on() {
    let c = with_two_apps();
    c.ok(BOB, "echo weight >> shop/models.txt; python3 migrate.py shop");
    assert_waits_for_alice(&c, "shop/0003_weight");
    c.ok(BOB, "ortak publish --push --run 'python3 migrate.py shop'; echo BOB >> b.txt; ortak publish --push");
    assert_eq!(c.pull_request("task/bob"), ["b.txt", "shop/0002_weight", "shop/models.txt"]);
}

#[test]
fn a_migration_needs_none_that_only_shares_its_boilerplate() {
    let c = with_two_apps();
    c.ok(BOB, "echo title >> blog/models.txt; python3 migrate.py blog; ortak publish --push");
    assert_eq!(c.pull_request("task/bob"), ["blog/0002_title", "blog/models.txt"]);
}

#[test]
fn a_lockfile_that_a_build_has_only_brought_up_to_date_stays_behind() {
    let c = Checkout::new();
    c.put("Cargo.toml", "[dependencies]\n");
    c.commit("Cargo.lock", "[dependencies]\n");
    let c = c.shared("");
    c.ok(ALICE, "echo 'slugify = 1' >> Cargo.toml");
    assert_mentions(&c.ok(BOB, "echo BOB >> b.txt; cp Cargo.toml Cargo.lock; ortak publish --push"), &["Cargo.lock"]);
    assert_eq!(c.pull_request("task/bob"), ["b.txt"]);
}
