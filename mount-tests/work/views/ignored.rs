//! A view's ignored files stand still, its dependencies are its own, and no build outside is left with its result.

use super::{FORBIDDING, SANDBOX, WAIT, paused_view};
use crate::fixture::*;

const BUILD: &str =
    "mkdir -p build/lib build/old; echo one > build/app; echo two > build/lib/x; echo three > build/old/y
    echo four > build/log; ln -s app build/link; ln build/app build/twin";

const EVERYTHING: &str = "find build | sort; grep -R . build | sort; readlink build/link";

cases!(they_stand_still {
    rewritten: ("", "echo BOB > build/app; echo BOB >> build/log; chmod 0 build/lib/x"),
    replaced: ("", "echo BOB > build/new; mv build/new build/app; ln -sf log build/link"),
    made_anew: ("", "rm -r build; mkdir -p build/lib; echo BOB > build/lib/x; echo BOB > build/more"),
    moved_and_changed: ("", "mv build/lib build/gone; mv build/old build/lib; echo BOB > build/gone/x"),
    across_a_restart: ("", "mv build/lib build/gone; ortak restart; echo BOB > build/gone/x; rm build/app"),
    in_a_sandbox: (SANDBOX, "rm -r build/lib; echo BOB > build/app; sed -i 1cBOB b.txt"),
});

fn they_stand_still((wrapper, change): (&str, &str)) {
    let c = Checkout::mounted();
    let before = c.ok(HUMAN, format!("{BUILD}; {EVERYTHING}; cat b.txt"));
    let alice = paused_view(&c, wrapper, &format!("{WAIT}; {EVERYTHING}; cat b.txt"));
    c.ok(HUMAN, format!("{change}; touch ../tmp/go"));
    assert_eq!(alice.finish().exits(0).stdout, before);
    eventually("the kept files go", || c.ok(HUMAN, format!("ls {STORE}/standstills")).is_empty());
}

cases!(anothers_output_is_left_out { in_place: "", in_a_sandbox: SANDBOX, in_a_copy: FORBIDDING });

fn anothers_output_is_left_out(wrapper: &str) {
    let c = Checkout::mounted();
    c.ok(BOB, "sed -i 30cBOB a.txt; mkdir -p build/his; cp a.txt build/his/a; cp b.txt build/b");
    let tried = c.run(ALICE, format!("{wrapper} ortak try -- sh -c 'find build; false'")).exits(1);
    assert_eq!(tried.stdout, "build\nbuild/b\n");
    assert_mentions(&tried.stderr, &["bob", "build/his/a"]);
    c.ok(BOB, format!("{wrapper} ortak try -- grep BOB build/his/a"));
    c.ok(BOB, format!("{wrapper} ortak try --at 1h -- test ! -e build/his"));
}

#[test]
fn a_run_fails_if_one_could_not_stand_still() {
    let c = Checkout::mounted();
    c.ok(HUMAN, BUILD);
    c.unmount();
    let alice = paused_view(&c, "", &format!("test -e build/log; {WAIT}; cat build/log build/lib/x; true"));
    c.ok(HUMAN, "echo BOB1 > build/log; echo BOB > build/lib/x; touch ../tmp/go");
    let tried = alice.finish().exits(125);
    assert_eq!(tried.stdout, "");
    assert_mentions(&tried.stderr, &["doesn't count", "build/log changed"]);
}

#[test]
fn keep_says_that_it_drops_them() {
    let c = Checkout::mounted();
    let kept = c.run(ALICE, "ortak try --keep -- sh -c 'echo x > new; mkdir build; echo y > build/app'").exits(0);
    assert_mentions(&kept.stderr, &["new are in the checkout", "wrote to build was dropped"]);
    assert_omits(&c.run(ALICE, "ortak try --keep -- sh -c 'echo y > new'").exits(0).stderr, &["dropped"]);
}

/// Stands in for npm: it installs what the lockfile names, and counts its runs.
const NPM: &str = r#"#!/usr/bin/env python3
import json, os, shutil
packages = json.load(open("package-lock.json"))["packages"]
shutil.rmtree("node_modules", ignore_errors=True)
for place in packages:
    os.makedirs(place)
    shutil.copy("b.txt", place)
json.dump({"packages": packages}, open("node_modules/.package-lock.json", "w"))
open("../installs", "a").write("x")
"#;

fn lockfile(names: &[&str]) -> String {
    let packages: Vec<_> = names.iter().map(|name| format!(r#""node_modules/{name}": {{"version": "1"}}"#)).collect();
    format!(r#"{{"packages": {{{}}}}}"#, packages.join(", "))
}

fn bob_has_added_a_package() -> Checkout {
    let c = Checkout::new();
    c.put("../bin/npm", NPM);
    c.put("package.json", "{}");
    c.put("package-lock.json", lockfile(&["base"]));
    c.commit(".gitignore", "node_modules/\n");
    c.mount();
    c.ok(BOB, format!("chmod +x ../bin/npm; echo '{}' > package-lock.json; npm ci", lockfile(&["base", "pad"])));
    c.put("../installs", "");
    c
}

#[test]
fn dependencies_are_installed_once_for_each_lockfile() {
    let c = bob_has_added_a_package();
    assert_eq!(c.ok(BOB, "ortak try -- ls node_modules"), "base\npad\n");
    assert_eq!(c.read("../installs"), "");
    for wrapper in ["", "", SANDBOX] {
        assert_eq!(c.ok(ALICE, format!("{wrapper} ortak try -- ls node_modules")), "base\n");
        assert_eq!(c.read("../installs"), "x");
    }
    assert_eq!(c.ok(ALICE, "ls node_modules"), "base\npad\n");
    // The install read this file, so what it made then is no longer right.
    c.ok(ALICE, "echo ALICE >> b.txt; ortak try -- grep ALICE node_modules/base/b.txt");
}

#[test]
fn a_package_stays_out_after_its_lockfile_has_gone_back() {
    let c = bob_has_added_a_package();
    assert_eq!(c.ok(BOB, "ortak undo --all > /dev/null; ortak try -- ls node_modules"), "base\n");
}

#[test]
fn a_failed_install_leaves_the_view_with_no_dependencies() {
    let c = bob_has_added_a_package();
    c.put("../bin/npm", "#!/bin/sh\nmkdir -p node_modules/half; exit 1\n");
    let tried = c.run(ALICE, "ortak try -- test ! -e node_modules").exits(0);
    assert_mentions(&tried.stderr, &["npm ci", "has no node_modules"]);
}

/// Stands in for make: it copies `a.txt` to `$1` if that is older.
const MAKE: &str = "#!/bin/sh\ntest \"$1\" -nt a.txt || cp a.txt \"$1\"\n";

cases!(a_build_outside_is_made_again {
    in_place: ("", ""),
    in_a_copy: (FORBIDDING, ""),
    killed: ("", "kill -KILL $PPID")
});

fn a_build_outside_is_made_again((wrapper, end): (&str, &str)) {
    let c = Checkout::mounted();
    c.put("../bin/make", MAKE);
    c.ok(BOB, "chmod +x ../bin/make; sed -i 30cBOB a.txt; touch -d '1 minute ago' a.txt; make ../app; touch -d '9 seconds ago' ../app");
    let app = c.top().join("app").display().to_string();
    c.run(ALICE, format!("{wrapper} ortak try -- sh -c 'make {app}; cp {app} {app}.report; {end}'"));
    assert_eq!(c.read("../app.report"), text(&[]));
    eventually("bob's build is his", || c.ok(BOB, "make ../app; cat ../app") == text(&[(30, "BOB")]));
}

#[test]
fn a_build_through_a_symlink_is_made_again() {
    let c = Checkout::mounted();
    c.put("../bin/make", MAKE);
    c.ok(BOB, "chmod +x ../bin/make; mkdir ../disk; mkdir -p .git/info; echo out >> .git/info/exclude; ln -s ../disk out; sed -i 30cBOB a.txt");
    c.ok(ALICE, "ortak try -- make out/app");
    assert_eq!(c.ok(BOB, "make out/app; cat out/app"), text(&[(30, "BOB")]));
}

cases!(a_known_build_folder_is_the_views_own {
    by_variable: "export CARGO_TARGET_DIR=$PWD/../target",
    by_setting: r#"mkdir ~/.cargo; printf '[build]\ntarget-dir = "../target"' > ~/.cargo/config.toml"#,
    by_symlink: "touch ../target/build.ninja; echo build >> .git/info/exclude; ln -s ../target build",
});

fn a_known_build_folder_is_the_views_own(setup: &str) {
    let c = Checkout::mounted();
    c.put("../target/app", "first\n");
    c.put("../target/lib", "first\n");
    let script = format!("t=../target; cat $t/app; echo view > $t/app; {WAIT}; cat $t/app; ! grep -s BOB $t/lib");
    let alice = paused_view(&c, &format!("{setup};"), &script);
    assert_eq!(
        c.ok(BOB, "cat ../target/app; echo BOB | tee ../target/app > ../target/lib; touch ../tmp/go"),
        "first\n"
    );
    assert_eq!(alice.finish().exits(0).stdout, "first\nview\n");
    assert_eq!(c.read("../target/app"), "BOB\n");
}
