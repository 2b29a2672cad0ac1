//! A formatter rewraps, reorders and requotes anyone's lines and takes none of them. The rest is its runner's edit.

use std::path::Path;
use std::process::Command;

use serde_json::json;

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
fn it_may_move_a_line_but_to_drop_one_is_its_runners_edit() {
    let c = untidy(NAMED);
    c.disguise("perl", "tidy");
    c.ok(BOB, "sed -i '20a import json' a.txt");
    c.ok(ALICE, r#"tidy -ni -e 'print "import json\n" if $. == 1; print unless /json/' a.txt"#);
    assert_omits(&c.ok(BOB, "ortak inbox"), &["of yours"]);
    let drop = "tidy -ni -e 'print unless /json/' a.txt";
    assert_mentions(&c.refused(ALICE, drop), &["bob"]);
    c.ok(BOB, "ortak release --all");
    c.refused(ALICE, drop);
    c.ok(ALICE, format!("cat a.txt; {drop}"));
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["alice changed or removed 1 line of yours"]);
}

#[test]
fn a_word_that_it_changes_is_its_runners_while_the_rest_keeps_its_owner() {
    let c = untidy(NAMED);
    c.disguise("perl", "tidy");
    for edit in ["s/new/newer/", "s/new   code/new code too/", "s/new   //"] {
        c.refused(ALICE, format!("cat a.txt; tidy -pi -e '{edit}' a.txt"));
    }
    c.ok(ALICE, "tidy -pi -e 's/old/older/; s/code$/code;/' a.txt");
    assert_eq!(c.owners("a.txt"), ["10 alice", "30 bob"]);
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
    a_line_at_a_time: "import os; lines = open('a.txt', 'rb').readlines(); fd = os.open('a.txt', os.O_WRONLY | os.O_TRUNC); [os.write(fd, line.replace(b'code', b'code;')) for line in lines]; os.close(fd)",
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

/// One that `scripts/test` installs.
fn tool(path: &str) -> String {
    let path = format!("{}/target/tools/{path}", env!("CARGO_MANIFEST_DIR"));
    assert!(Path::new(&path).exists(), "{path} is missing: run scripts/test, which installs it");
    quote(&path)
}

fn rustfmt() -> String {
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    quote(&format!("{}/bin/rustfmt", String::from_utf8(sysroot).unwrap().trim_end()))
}

const PYTHON: &str = r#"from os import sep
import sys, json
from os import (path,
   getcwd)
def ship( a,b = 0XFF,*rest ):
  """  Ships it.  """
  text = U'it\'s \xAB' 'a' f'{a+1}' ; ratio = .5+1E3 #rough
  if (a): return (text, ratio, sys.argv, json.dumps(b), path.join(getcwd(), sep), rest, 'and a long end')
"#;

const RUST: &str = r#"use std::io::{self};
use std::fmt::{Write,Debug};
#[derive(Debug)]
#[derive(Clone)]
pub(in crate) struct Cart<'a>{ name:&'a str }
extern { fn abs(x:i32)->i32; }
fn kind(x:u8)->&'static str{ match x { | 1 | 2 => {"a  b"}, _ => return "" } }
"#;

const TYPESCRIPT: &str = r#"import {b,a} from 'cart'
type Kind = | 'a' | 'b'
const prices = {'tea': 1.50, 'cake': .5e+3, 'id': 0XAB}
const say = x => `${ x+1 } of ${ a }` + 'it\'s' + b.split(/ +/), made = new Date
"#;

cases!(a_real_one_formats_anothers_fresh_code {
    black: ("m.py", PYTHON, tool("python/bin/black")),
    ruff: ("m.py", PYTHON, tool("python/bin/ruff") + " format --no-cache"),
    isort: ("m.py", PYTHON, tool("python/bin/isort")),
    rustfmt: ("m.rs", RUST, super::rustfmt()),
    prettier: ("m.ts", TYPESCRIPT, tool("node/node_modules/.bin/prettier") + " --write"),
    prettier_on_styles: ("m.css", "A{color:#FFF;margin:.50PX}\n", tool("node/node_modules/.bin/prettier") + " --write"),
    biome: ("m.ts", TYPESCRIPT, tool("node/node_modules/.bin/biome") + " format --write"),
});

/// The code is there many times over, so that the formatter's write is large enough to be taken for a buffer.
fn a_real_one_formats_anothers_fresh_code((path, code, formatter): (&str, &str, String)) {
    let c = Checkout::mounted();
    let code = code.repeat(if formatter.contains("biome") { 1 } else { 20 });
    c.put(&format!("../plain/{path}"), &code);
    c.ok(BOB, format!("cp ../plain/{path} ."));
    c.ok(ALICE, format!("{formatter} {path}; cd ../plain; {formatter} {path}"));
    let formatted = c.read(&format!("../plain/{path}"));
    assert_ne!(formatted, code);
    assert_eq!(c.read(path), formatted);
    c.unmount_and_publish();
    assert_eq!(c.on_branch("task/bob", path), formatted);
    assert_eq!(c.branches(), ["main", "task/bob"]);
}

/// A diff pairs the brace that rustfmt gives bob's last function with one of carol's.
#[test]
fn each_function_keeps_its_brace_when_nearly_every_line_is_rewritten() {
    let c = Checkout::new();
    c.commit("m.rs", "// top\n");
    c.mount();
    let bobs = "fn a(){b();}\n\nfn b(){a();}\n\n\n\n";
    let carols = "fn c(){\nif x{\nd();}\n}\n\nfn d(){\n  c();\n  d();\n}\n\n";
    for (session, code) in [(BOB, bobs), (CAROL, carols)] {
        c.ok(session, format!("printf %s {} >> m.rs", quote(code)));
    }
    c.ok(ALICE, rustfmt() + " m.rs");
    c.unmount_and_publish();
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    for (branch, code) in [("task/bob", bobs), ("task/carol", carols)] {
        assert_eq!(squeezed(&c.on_branch(branch, "m.rs").to_string()), format!("//top{}", squeezed(code)));
    }
}

/// bob has added imports to a file that is long enough for ruff's one write to pass for a buffer.
fn bob_imported(lines: &str) -> Checkout {
    let c = Checkout::new();
    let body = "print(os, sep, sys)\n".repeat(200);
    c.commit("m.py", format!("from os import sep\nimport sys\nimport os\n\n{body}"));
    c.mount();
    c.ok(BOB, format!("sed -i '3a {lines}' m.py"));
    c
}

#[test]
fn ruff_may_not_drop_the_import_that_another_has_just_added() {
    let c = bob_imported("import re");
    let fix = tool("python/bin/ruff") + " check --no-cache --select F401 --fix m.py";
    // ruff only warns of a write that failed.
    assert_mentions(&c.run(ALICE, &fix).stderr, &["ortak: refused", "+import re", "Stale file handle"]);
    assert_mentions(&c.read("m.py"), &["import re"]);
    c.ok(BOB, fix);
    assert_omits(&c.read("m.py"), &["import re"]);
}

#[test]
fn where_two_agents_imports_are_merged_no_branch_lacks_its_own() {
    let c = bob_imported("from os import path");
    c.ok(CAROL, "sed -i '1i from os import getcwd' m.py");
    c.ok(ALICE, tool("python/bin/isort") + " m.py");
    assert_mentions(&c.read("m.py"), &["from os import getcwd, path, sep\n"]);
    assert_mentions(&c.run(CAROL, "ortak publish").exits(3).said(), &["depends on bob"]);
    c.unmount_and_publish();
    let imports = |branch| c.ok(HUMAN, format!("git show {branch}:m.py | grep ^from"));
    assert_eq!(imports("task/bob"), "from os import sep\nfrom os import path\n");
    assert_eq!(imports("task/carol"), "from os import getcwd, path, sep\n");
}

#[test]
fn ruff_formats_anothers_fresh_notebook() {
    let c = Checkout::mounted();
    let source = ["import re\n", "x=U'a'\n", "y=[1,.5]"];
    let cell = json!({"cell_type": "code", "execution_count": null, "metadata": {}, "outputs": [], "source": source});
    c.put("../n.ipynb", format!("{:#}", json!({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5})));
    c.ok(BOB, "cp ../n.ipynb .");
    let ruff = tool("python/bin/ruff");
    c.ok(ALICE, format!("{ruff} format --no-cache n.ipynb"));
    let fix = c.run(ALICE, format!("{ruff} check --no-cache --select F401 --fix n.ipynb"));
    assert_mentions(&fix.stderr, &["ortak: refused"]);
    assert_mentions(&c.read("n.ipynb"), &["import re", "y = [1, 0.5]"]);
    c.unmount_and_publish();
    assert_eq!(c.on_branch("task/bob", "n.ipynb"), c.read("n.ipynb"));
}

#[test]
fn an_import_that_is_sorted_or_merged_stays_on_its_owners_branch() {
    let c = bob_imported(r"import abc, re\nfrom os import path");
    c.ok(ALICE, tool("python/bin/isort") + " m.py");
    assert!(c.read("m.py").starts_with("import abc\nimport os\nimport re\nimport sys\nfrom os import path, sep\n"));
    c.unmount_and_publish();
    let imports = |branch| c.ok(HUMAN, format!("git show {branch}:m.py | grep import | sort"));
    assert_eq!(imports("task/bob"), "from os import path, sep\nimport abc\nimport os\nimport re\nimport sys\n");
    assert_eq!(imports("task/alice"), "from os import sep\nimport os\nimport sys\n");
}
