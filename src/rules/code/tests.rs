use std::collections::BTreeMap;
use std::rc::Rc;

use super::languages::LANGUAGES;
use super::*;
use crate::rules::{RepoPath, fuzz};

/// Files that are given as one text, in which each starts with a line `== PATH`.
struct Project(BTreeMap<RepoPath, String>);

impl Project {
    fn new(text: &str) -> Self {
        let files = text.split("== ").filter_map(|file| file.split_once('\n'));
        Self(files.map(|(path, text)| (path.into(), text.to_owned())).collect())
    }
}

impl Files for Project {
    fn exists(&self, path: &RepoPath) -> bool {
        self.0.contains_key(path)
    }

    fn is_folder(&self, path: &RepoPath) -> bool {
        self.0.keys().any(|file| file != path && file.below(path).is_some())
    }

    fn files_in(&self, folder: &RepoPath) -> Vec<RepoPath> {
        self.0.keys().filter(|path| path.parent() == *folder).cloned().collect()
    }

    fn changed_with(&self, word: &str) -> Vec<RepoPath> {
        self.0.keys().filter(|path| self.mentions(path, word)).cloned().collect()
    }

    fn mentions(&self, path: &RepoPath, word: &str) -> bool {
        self.0.get(path).is_some_and(|text| mentions(text.as_bytes(), word))
    }

    fn outline(&self, path: &RepoPath) -> Option<Rc<Outline>> {
        outline(path, self.0.get(path)?.as_bytes())?.ok().map(Rc::new)
    }
}

/// Returns the files that have what the first file's uses lack, when the text's parts in `«»` are left out, and those
/// in `‹›` put in their place.
fn needed(text: &str) -> String {
    let cut = |start: char, end: char| {
        let mut parts = text.split([start, end]).step_by(2).collect::<String>();
        parts.retain(|c| !"«»‹›".contains(c));
        Project::new(&parts)
    };
    let with = cut('‹', '›');
    let without = cut('«', '»');
    let path = text.trim_start().lines().next().unwrap()[3..].into();
    let mut files = Vec::new();
    for used in &without.outline(&path).unwrap().uses {
        let stuck = Resolver::new(&without).follow(&path, used.line, used);
        let better = Resolver::new(&with).follow(&path, used.line, used);
        if let Some(step) = better.overcoming(&stuck).last() {
            files.extend(step.found.iter().map(|found| found.path.to_string()));
        }
    }
    files.sort();
    files.dedup();
    files.join(" ")
}

fn check(cases: &[(&str, &str)]) {
    let mut wrong = Vec::new();
    for (text, expected) in cases {
        let found = needed(text);
        if found != *expected {
            wrong.push(format!("{text}\n  needs {found:?}, and should need {expected:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn every_query_compiles() {
    for language in LANGUAGES {
        assert!(language.query().pattern_count() > 0);
    }
}

#[test]
fn python() {
    check(&[
        ("== m.py\n«import re»\nre.compile('x')", "m.py"),
        ("== m.py\n\u{feff}«import re»\r\nx = f'{re.A}'\r\n", "m.py"),
        ("== m.py\n«import re»\ndef f(re):\n  g(re=re, x='re') # re", ""),
        ("== m.py\nfrom p import f\n== p.py\n«def f(): pass»", "p.py"),
        ("== m.py\nfrom p import f\n== p.py\n«def f(a,»\n", "p.py"),
        ("== m.py\nimport p\n«== p.py\n»", "p.py"),
        ("== m.py\nf()\n== p.py\n«def f(): pass»", ""),
        ("== m.py\nfrom p import *\nX\n== p.py\n«X = 1»", "p.py"),
        ("== a/b/m.py\nfrom .. import p\np.f()\n== a/p.py\n«def f(): pass»", "a/p.py"),
        (
            "== t/m.py\nimport a\na.f()\n== src/a/__init__.py\nfrom .p import f\n== src/a/p.py\n«def f(): 1»",
            "src/a/p.py",
        ),
        ("== m.py\nfrom p import f as g\ng(1, 2)\n== p.py\ndef f(a«, b»): pass", "p.py"),
        ("== m.py\nfrom p import f\nf(1)\n== p.py\ndef f(a«, b=1»): pass", ""),
        ("== m.py\nfrom p import C\nC(b=1)\n== p.py\nclass C:\n  def __init__(self«, *, b=1»): pass", "p.py"),
        ("== m.py\nfrom p import C\nC(b=1)\n== p.py\nclass C:\n  a = 1\n  «b: int»", "p.py"),
        (
            "== m.py\nfrom p import C\nc = C()\nc.f()\n== p.py\nclass D:\n  def f(self): 1\nclass C:\n  1\n  «def f(self): 1»",
            "p.py",
        ),
        (
            "== m.py\nfrom p import C\nclass D(C):\n  def g(self): self.x\n== p.py\nclass C:\n  def f(self): «self.x = »1",
            "p.py",
        ),
        ("== m.py\nimport p\ndef g(c): c.f()\n== p.py\nclass C:\n  1\n  «def f(self): 1»", "p.py"),
        ("== m.py\ndef g(c): c.f()\n== p.py\nclass C:\n  1\n  «def f(self): 1»", ""),
        ("== m.py\ndef g():\n  «x = »1\n  return x", "m.py"),
        ("== m.py\nimport yaml\n== pyproject.toml\n[project]\ndependencies = [\n«'PyYAML>=6',»\n]", "pyproject.toml"),
        ("== m.py\nfrom bs4 import B\n== requirements.txt\n«beautifulsoup4~=4»", "requirements.txt"),
        ("== m.py\nfrom p import f\n== p.py\nfrom m import *\nfrom p import f", ""),
    ]);
}

#[test]
fn javascript_and_typescript() {
    check(&[
        ("== m.ts\n«import { j } from 'node:path';»\nj('a')", "m.ts"),
        ("== m.ts\n«import { j } from 'x';»\nconst o = { j: 1 }; o.j; (j) => j", ""),
        ("== m.ts\nimport { f } from './p.js'\n== p.ts\n«export »function f() {}", "p.ts"),
        ("== m.ts\nimport f from './p'\nf(1)\n== p.ts\nexport default function g(«a: A») {}", "p.ts"),
        (
            "== m.ts\nimport * as p from './p'\nlet x: p.T\n== p/index.ts\nexport * from './q'\n== p/q.ts\n«export type T = 1»",
            "p/q.ts",
        ),
        ("== m.ts\nimport { E } from '@/p'\nE.B\n== src/p.ts\nexport enum E { A«, B» }", "src/p.ts"),
        ("== m.ts\nimport { f } from './p'\nf(1)\n== p.ts\nexport const f = (a: A«, b?: B») => a", ""),
        ("== m.ts\nimport { I } from './p'\nconst g = (i: I) => i?.x\n== p.ts\nexport interface I { «x: 1» }", "p.ts"),
        ("== m.tsx\n«import B from './b'»\nconst x = <B a='1' />", "m.tsx"),
        ("== m.js\nconst { f } = require('./p')\n== p.js\nfunction f() {}\nmodule.exports = { «f» }", "p.js"),
        ("== m.js\nconst p = require('./p')\np.f()\n== p.js\n«exports.f = () => 1»", "p.js"),
        ("== m.js\nimport { C } from './p'\nnew C(1).f()\n== p.js\nexport class C { «f() {}» }", "p.js"),
        ("== m.js\nimport './a.css'\n«== a.css\n»", "a.css"),
        (
            "== m.js\nimport s from '@a/b/c'\n== package.json\n{ \"dependencies\": { «\"@a/b\": \"1\"» } }",
            "package.json",
        ),
    ]);
}

#[test]
fn rust() {
    check(&[
        ("== m.rs\n«use std::collections::{HashMap as M};»\nfn f() { assert!(M::new().a()) }", "m.rs"),
        ("== m.rs\n«use a::x;»\nfn f(y: Y) { let (x, _) = y.x; x }", ""),
        (
            "== src/a.rs\nfn f() { crate::b::g() }\n== src/lib.rs\nmod a; mod b;\n== src/b.rs\n«pub »fn g() {}",
            "src/b.rs",
        ),
        ("== src/a.rs\nuse super::b::g;\n== src/lib.rs\nmod a; «mod b;»\n== src/b.rs\npub fn g() {}", "src/lib.rs"),
        ("== src/a/b.rs\nuse super::*;\nfn f() -> u8 { N }\n== src/a.rs\n«const N: u8 = 1;»", "src/a.rs"),
        ("== m.rs\n«fn g() {}»\nmod tests { use super::*; fn t() { g() } }", "m.rs"),
        ("== m.rs\nfn f(c: &C) { c.g(1) }\nstruct C; impl C { fn g(&self«, a: u8») {} }", "m.rs"),
        (
            "== m.rs\nfn f() { let c = C::new(); c.g() }\nstruct C; impl C { fn new() -> Self {} «fn g(self) {}» }",
            "m.rs",
        ),
        ("== m.rs\nfn f(e: E) { match e { E::B => 1 } }\nenum E { A, «B» }", "m.rs"),
        ("== m.rs\nfn f() { m!() }\n«macro_rules! m { () => {} }»", "m.rs"),
        (
            "== tests/t.rs\nuse my_lib::f;\n== Cargo.toml\n[package]\nname = 'my-lib'\n== src/lib.rs\n«pub fn f() {}»",
            "src/lib.rs",
        ),
        ("== src/a.rs\nfn f() { a_b::g() }\n== Cargo.toml\n[dependencies]\n«a-b = '1'»", "Cargo.toml"),
        (
            "== a/src/lib.rs\nuse b::f;\n== a/Cargo.toml\n[dependencies.b]\npath = '../b'\n== b/src/lib.rs\n«pub fn f() {}»",
            "b/src/lib.rs",
        ),
    ]);
}

#[test]
fn go() {
    check(&[
        ("== m.go\npackage m\n«import \"net/http\"»\nvar c http.Client\n", "m.go"),
        ("== m.go\npackage m\nfunc f() { g() }\n== p.go\npackage m\n«func g() {}»\n", "p.go"),
        ("== m.go\npackage m\nfunc f() { g() }\n== p/p.go\npackage p\n«func g() {}»\n", ""),
        (
            "== m.go\npackage m\nimport \"x/y/p\"\nvar v = p.G(1, 2)\n== go.mod\nmodule x/y\n== p/p.go\npackage p\nfunc G(a«, b» int) {}\n",
            "p/p.go",
        ),
        (
            "== m.go\npackage m\ntype T struct{}\nfunc (t *T) f() { t.g() }\n== p.go\npackage m\n«func (t T) g() {}»\n",
            "p.go",
        ),
        ("== m.go\npackage m\nimport \"a.org/b/c\"\n== go.mod\nmodule m\nrequire (\n«a.org/b v1.0.0»\n)", "go.mod"),
    ]);
}

#[test]
fn c_and_cpp() {
    check(&[
        (
            "== m.c\n#include \"a.h\"\nint f() { return g(1); }\n== a.h\n#include <b.h>\n== include/b.h\n«char *g(int a);»",
            "include/b.h",
        ),
        ("== m.c\nint f() { return g(); }\n== p.c\n«static int g() {}»", ""),
        ("== m.c\n«#include \"p.h\"»\nint x = N;\n== p.h\n#define N 1\n", "p.h"),
        (
            "== m.c\n#include \"p.h\"\nint f(struct s *p) { return p->count_of; }\n== p.h\nstruct s { «int count_of;» };",
            "p.h",
        ),
        ("== m.c\n#include \"p.h\"\nint f(int a) { return a + b; }\n== p.h\n«int g(int b);»", ""),
        ("== m.c\nint f() { g(1); }\nvoid g(‹void›«int a») {}", "m.c"),
        ("== m.cc\n#include \"p.h\"\nint x = n::g();\n== p.h\nnamespace n { «int g();» }", "p.h"),
        ("== m.cc\n#include \"p.h\"\nint x = C::g();\n== p.h\nclass C { «static int g();» };", "p.h"),
        ("== m.cc\n#include \"p.h\"\nint C::f() { return g(); }\n== p.h\nclass C { int f(); «int g();» };", "p.h"),
    ]);
}

#[test]
fn java_kotlin_and_csharp() {
    check(&[
        ("== M.java\n«import java.util.List;»\nclass M { List<A> a; }", "M.java"),
        ("== a/M.java\npackage a;\nclass M { P p; }\n«== a/P.java\npackage a; class P {}»", "a/P.java"),
        ("== a/M.java\npackage a;\nclass M { P p; }\n«== b/P.java\npackage b; class P {}»", ""),
        (
            "== a/M.java\npackage a; import b.P;\nclass M { void f(P p) { p.g(1); } }\n== b/P.java\npackage b; class P { void g() {} «void g(int a) {}» }",
            "b/P.java",
        ),
        ("== M.java\nclass M extends P { void f() { g(); } }\n== P.java\nclass P { «void g() {}» }", "P.java"),
        ("== M.java\nclass M { P p = new P(1); }\n== P.java\nclass P { P(«int a») {} }", "P.java"),
        (
            "== m.kt\npackage a\nimport b.g\nfun f() = g(1, c = 2)\n== p.kt\npackage b\nfun g(a: Int«, c: Int = 0») = 1\n",
            "p.kt",
        ),
        ("== m.kt\nfun f() = g()\n== p.kt\n«private fun g() = 1»\n", ""),
        ("== m.kt\nfun f(p: P) = p.x\n== p.kt\nclass P(val a: Int«, val x: Int»)\n", "p.kt"),
        (
            "== m.cs\nusing B;\nnamespace A;\nclass M { int f = P.G(1); }\n== p.cs\nnamespace B { class P { «static int G(int a) {}» } }",
            "p.cs",
        ),
        ("== m.cs\nnamespace A.B;\nclass M { P p; }\n== p.cs\nnamespace A;\n«class P {}»", "p.cs"),
        ("== m.cs\nnamespace A;\nclass M { P p; }\n== p.cs\nnamespace B;\n«class P {}»", ""),
    ]);
}

#[test]
fn a_file_past_a_limit_is_passed_over() {
    let obstacle = |path: &str, text: &str| outline(&path.into(), text.as_bytes()).unwrap().err();
    assert_eq!(obstacle("a.py", &"#".repeat(MAX_BYTES + 1)), Some(Obstacle::Size));
    assert_eq!(obstacle("a.cs", "c\0l\0"), Some(Obstacle::NoText));
    assert_eq!(obstacle("a.py", &format!("{}{}", "(".repeat(5000), ")".repeat(5000))), Some(Obstacle::Work));
    assert_eq!(obstacle("a.cc", &"a<b<".repeat(3000)), Some(Obstacle::Work));
    assert_eq!(obstacle("a.py", &"x = f(1)\n".repeat(1000)), None);
}

#[test]
fn a_swap_is_one_word_for_another() {
    let swapped = |old: &str, new: &str| {
        let lines = old.lines().zip(new.lines()).map(|(old, new)| [old.as_bytes(), new.as_bytes()]);
        Swap::explaining(lines).into_iter().map(|swap| swap.old).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(swapped("total(a)\nx = subtotal", "basket(a)\nx = subbasket"), "total");
    assert_eq!(swapped("total + total", "basket + total"), "total");
    assert_eq!(swapped("a_total", "a_basket"), "a_total _total total");
    for (old, new) in [("f(1)", "f(2)"), ("f(a)", "g(b)"), ("f(a)", "g(a, a)"), ("f(a)", "g( a)"), ("f\nf", "g\nh")] {
        assert_eq!(swapped(old, new), "", "{old} to {new}");
    }
}

proptest::proptest! {
    #[test]
    fn fuzz_an_outline_has_only_the_texts_names_and_lines(
        path in "a\\.(rs|py|ts|js|go|c|cc|java|cs|kt)|Cargo\\.toml|package\\.json|go\\.mod",
        text in fuzz::bytes("fn |def |class |int |import |use |name|(|)|{|}|[|]|=|;|.|::|\"|dependencies|\n    ", 30),
    ) {
        let path = path.as_str().into();
        let lines = text.split(|&byte| byte == b'\n').count();
        let project = Project(BTreeMap::from([(RepoPath::clone(&path), String::from_utf8_lossy(&text).into_owned())]));
        let Some(Ok(outline)) = outline(&path, &text) else { return Ok(()) };
        for definition in &outline.definitions {
            assert!(project.0[&path].contains(&definition.name) && *definition.header.end() < lines);
        }
        for used in &outline.uses {
            assert!(used.line < lines);
            Resolver::new(&project).follow(&path, used.line, used);
        }
    }
}
