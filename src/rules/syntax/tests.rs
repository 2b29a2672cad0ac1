use proptest::prelude::*;

use super::*;
use crate::rules::fuzz;

fn all_lines(text: &str) -> std::ops::Range<usize> {
    0..text.split_inclusive('\n').count()
}

fn is_tidying(name: &str, old: &str, new: &str) -> bool {
    let language = Language::of(name.as_bytes(), old.as_bytes());
    let before = Layout::of(language, old.as_bytes(), &[all_lines(old)]);
    let after = Layout::of(language, new.as_bytes(), &[all_lines(new)]);
    before.means_the_same(all_lines(old), &after, all_lines(new))
}

fn edits(name: &str, old: &str, new: &str) -> Edited {
    let whole = Replacement { old: all_lines(old), new: all_lines(new) };
    Formatting::of(Language::of(name.as_bytes(), old.as_bytes()), old.as_bytes(), new.as_bytes(), &[whole]).edited
}

#[test]
fn spacing_and_commas_that_mean_nothing_are_tidying() {
    for (name, old, new) in [
        ("a.py", "x=f( 1,'a b' )  \n", "x = f(1, 'a b')\n"),
        ("a.py", "x = f(a, b)\n", "x = f(\n    a,\n    b,\n)\n"),
        ("a.py", "x = [\n  'a'  # first\n]\n", "x = [\n    'a',  # first\n]\n"),
        ("a.py", "x = (1,\n 2\n)\n", "x = (1,\n 2,\n)\n"),
        ("a.py", "a = 1 #it's\nb  = 2\n", "a = 1  # it's\n\n\nb = 2\n"),
        ("a.py", "f\"{x['a']}\"  + y\r\n", "f\"{x['a']}\" + y\r\n"),
        ("a.rs", "fn f<'a>(x:&'a str){\ng(x)}\n", "fn f<'a>(x: &'a str) {\n    g(x)\n}\n"),
        ("a.c", "if (x)\nf();\n", "if (x)\n    f();\n"),
        ("a.js", "x = a  / b  / c\n  .d()\n", "x = a / b / c.d()\n"),
        ("a.json", "{\n\"a\": 1\n\"b\":2\n}\n", "{\n  \"a\": 1,\n  \"b\": 2\n}\n"),
        ("a.yml", "a:   b  \nc: |\n  d\ne:  f\n", "a: b\nc: |\n  d\ne: f\n"),
        ("a.sh", "if x; then\necho   a\nfi\n", "if x; then\n  echo a\nfi\n"),
        ("a.txt", "it's   bob's\n", "  it's\nbob's\n"),
        ("a.jsx", "<p>  \nHi,  <b>x</b>\n</p>\n", "<p>\n  Hi, <b>x</b>\n</p>\n"),
        ("a.md", "line \nnext  \n\n\nlast  \n", "line\nnext\n\nlast\n"),
        ("Makefile", "a: b  \n\tcc b\n", "a: b\n\tcc b\n"),
    ] {
        assert!(is_tidying(name, old, new), "{name}: {old:?} to {new:?}");
    }
}

#[test]
fn spacing_and_commas_that_have_a_meaning_are_not() {
    for (name, old, new) in [
        ("a.py", "sep = \" \"\n", "sep = \"\"\n"),
        ("a.py", "s = '''\na  \n'''\n", "s = '''\na\n'''\n"),
        ("a.py", "s = '''\na\n'''\n", "s = '''\n\na\n'''\n"),
        ("a.py", "timeout = 30\nb = 1\n", "timeout = 30,\nb = 1\n"),
        ("a.py", "timeout = 30,\n", "timeout = 30\n"),
        ("a.py", "x = (\n  1\n)\n", "x = (\n  1,\n)\n"),
        ("a.py", "x = d[\n  1,\n]\n", "x = d[\n  1\n]\n"),
        ("a.py", "x = [\n  'a'\n  'b'\n]\n", "x = [\n  'a',\n  'b'\n]\n"),
        ("a.py", "x = [\n  'a',\n  'b'\n]\n", "x = [\n  'a'\n  'b'\n]\n"),
        ("a.py", "if a:\n    b()\n    c()\n", "if a:\n    b()\nc()\n"),
        ("a.py", "a\n(b)\n", "a(b)\n"),
        ("a.py", "# a\nb()\n", "# a b()\n"),
        ("run", "#!/usr/bin/env python3\nif a:\n b\n c\n", "#!/usr/bin/env python3\nif a:\n b\nc\n"),
        ("a.rs", "let s = r#\"\n\" a\n\"#;\n", "let s = r#\"\n\"  a\n\"#;\n"),
        ("a.rs", "let c = ' ';\n", "let c = '\t';\n"),
        ("a.c", "x = a - -b;\n", "x = a --b;\n"),
        ("a.c", "#define A 1\nint b;\n", "#define A 1 int b;\n"),
        ("a.js", "return x\n", "return\nx\n"),
        ("a.js", "s.split(/ +/)\n", "s.split(/  +/)\n"),
        ("a.js", "`a ${f(`b c`)}`\n", "`a ${f(`b  c`)}`\n"),
        ("a.go", "{\nx := 1\ny := 2\n}\n", "{\nx := 1,\ny := 2\n}\n"),
        ("a.yml", "a:\n  b: 1\n  c: 2\n", "a:\n  b: 1\nc: 2\n"),
        ("a.yml", "a: |\n  b \n", "a: |\n  b\n"),
        ("a.yml", "a: b  c\n", "a: b c\n"),
        ("a.sh", "rm -r /tmp/x\n", "rm -r / tmp/x\n"),
        ("a.sh", "cat <<END\n  a\nEND\n", "cat <<END\na\nEND\n"),
        ("a.css", "a .b {}\n", "a.b {}\n"),
        ("a.c", "#define F (x)\n", "#define F(x)\n"),
        ("a.jsx", "a = <p>Hi, <b>x</b></p>\n", "a = <p>Hi,<b>x</b></p>\n"),
        ("a.jsx", "f(<p>Hi, <b>x</b></p>)\n", "f(<p>Hi,\n<b>x</b></p>)\n"),
        ("a.jsx", "a = <p>http://x, <b>x</b></p>\n", "a = <p>http://x,<b>x</b></p>\n"),
        ("a.md", "line  \nnext\n", "line\nnext\n"),
        ("a.md", "line\n\nnext\n", "line\nnext\n"),
        ("a.tsv", "a\t\n", "a\n"),
        ("a.html", "<pre>\n a\n</pre>\n", "<pre>\na\n</pre>\n"),
        ("Makefile", "a:\n\tcc b\n", "a:\n    cc b\n"),
        ("a.unheard-of", "a\n  b\n", "a\nb\n"),
    ] {
        assert!(!is_tidying(name, old, new), "{name}: {old:?} to {new:?}");
    }
}

#[test]
fn a_formatter_may_respell_requote_and_reorder() {
    for (name, old, new) in [
        ("a.py", "x = U'a\\'\\xFF', 0XAB, 1E5, .5, 1.\n", "x = (\"a'\\xff\", 0xAB, 1e5, 0.5, 1.0)\n"),
        ("a.py", "x = ('ab' f'c {d+1}')\n", "x = f\"abc {d + 1}\"\n"),
        ("a.py", "if (a := 1): b; c\nelse:\n\td\n", "if a := 1:\n    b\n    c\nelse:\n    d\n"),
        ("a.py", "x = f'''{f'''\na '''} '''\n", "x = f\"\"\"{f'''\na '''} \"\"\"\n"),
        ("a.py", "def f(): ' a '\n", "def f():\n    \"a\"\n"),
        ("a.py", "from a import y\nimport c, b\nfrom a import x, y\n", "import b\nimport c\nfrom a import (x, y)\n"),
        ("a.rs", "use a::c;\nuse a::{self};\n#[derive(A)]\n#[derive(B)]\n", "use a::{self, c};\n#[derive(A, B)]\n"),
        ("a.go", "import \"b\"\nimport x \"a\"\n// +build c\n", "//go:build c\nimport (\n\tx \"a\"\n\t\"b\"\n)\n"),
        ("a.ts", "import {b} from 'm'\nimport {a} from 'm'\n", "import { a, b } from \"m\";\n"),
        ("a.ts", "x = {'a': 1.50, 'b c': y => 5.}\n", "x = { a: 1.5, \"b c\": (y) => 5 };\n"),
        ("a.jsx", "<a b='c'>it's  //d <e/></a>\n", "<a b=\"c\">\n  it's //d{\" \"}\n  <e />\n</a>;\n"),
        ("a.css", "A{color:#FFF;margin:.50PX}\n", "a {\n  color: #fff;\n  margin: 0.5px;\n}\n"),
        ("a.md", "1. *a*\n1. b\n", "1. _a_\n2. b\n"),
    ] {
        assert_eq!(edits(name, old, new), Edited::default(), "{name}: {old:?} to {new:?}");
    }
}

#[test]
fn whatever_else_a_formatter_does_is_an_edit() {
    for (name, old, new) in [
        ("a.py", "limit = 10\n", "limit = 100\n"),
        ("a.py", "limit = 10\n", "limit = 10.0\n"),
        ("a.py", "limit = 10\n", "LIMIT = 10\n"),
        ("a.py", "a < b\n", "a <= b\n"),
        ("a.py", "sep = ' '\n", "sep = \"\"\n"),
        ("a.py", "if a:\n    b()\n    c()\n", "if a:\n    b()\nc()\n"),
        ("a.py", "x == None\n", "x is None\n"),
        ("a.py", "x = 1  # noqa\n", "x = 1\n"),
        ("a.py", "import os\nfrom os import path\n", "from os import path\n"),
        ("a.py", "import os\ndef f():\n    import os\n", "import os\ndef f():\n"),
        ("a.py", "from a import (\n  x,\n)\n", "from b import (\n  x,\n)\n"),
        ("a.rs", "use a::{b, c};\n", "use a::b;\n"),
        ("a.go", "import (\n\"a\"\n\"b\"\n)\n", "import (\n\"a\"\n)\n"),
        ("a.js", "import {a, b} from 'm'\n", "import { a } from 'm'\n"),
        ("a.js", "a == b\n", "a === b\n"),
        ("a.js", "let a\n", "const a\n"),
        ("a.yml", "python: 3.10\n", "python: 3.1\n"),
        ("a.txt", "a a\n", "a\n"),
    ] {
        assert!(!edits(name, old, new).old.is_empty(), "{name}: {old:?} to {new:?}");
    }
}

#[test]
fn a_line_that_is_only_sorted_is_no_part_of_the_edit_beside_it() {
    let edited = edits("a.py", "import sys\nimport re\nimport os\n", "import os\nimport sys\n");
    assert_eq!(edited, Edited { old: [1].into(), new: [].into() });
}

fn notebook(cell: &str) -> String {
    format!(r#"{{"cells": [{{"source": "it's \u00e9 ("}}, {{{cell}, "cell_type": "code"}}]}}"#)
}

#[test]
fn a_notebook_is_held_to_the_python_in_its_cells() {
    let old = notebook(r#""source": "!echo (\nimport b, a\nx=U'a b'""#);
    let new = notebook(r#""id": "7", "source": ["!echo (\n", "import a\n", "import b\n", "x = \"a b\""]"#);
    assert_eq!(edits("a.ipynb", &old, &new.replace(r"\u00e9", "é")), Edited::default());
    for (word, other) in [("import b", ""), ("a b", "ab"), ("it's", "it")] {
        assert_ne!(edits("a.ipynb", &old, &new.replace(word, other)), Edited::default(), "{word}");
    }
}

const PIECES: &str =
    r#""|'|`|"""|\|/|//|/*|*/|#|${|$(|{|}|(|)|,|;|:|.|[[|<<|<pre|>|f|r|R|1|e|a|as|import |from |use |pub "#;

proptest! {
    #[test]
    fn fuzz_any_code_in_a_notebook_is_read(source in proptest::collection::vec(fuzz::bytes(PIECES, 10), 0..4)) {
        let source: Vec<_> = source.iter().map(|line| String::from_utf8_lossy(line)).collect();
        let text = format!("{:#}", serde_json::json!({"cells": [{"cell_type": "code", "source": source}]}));
        assert_eq!(edits("a.ipynb", &text, &text), Edited::default());
    }

    #[test]
    fn fuzz_any_text_is_read_whole_and_equals_itself(
        name in "a\\.(py|rs|go|js|c|kt|json|ipynb|css|sql|sh|rb|html|md|yml|txt|csv|other)",
        text in fuzz::bytes(PIECES, 30),
    ) {
        let language = Language::of(name.as_bytes(), &text);
        let mut read = Vec::new();
        for token in tokens::Tokens::new(language, &text) {
            read.extend_from_slice(token.gap);
            read.extend_from_slice(token.text);
        }
        assert_eq!(read.trim_ascii(), text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text).trim_ascii());
        let lines = 0..text.len();
        let layout = Layout::of(language, &text, std::slice::from_ref(&lines));
        assert!(layout.means_the_same(lines.clone(), &layout, lines.clone()));
        let whole = Replacement { old: lines.clone(), new: lines };
        assert_eq!(Formatting::of(language, &text, &text, &[whole]).edited, Edited::default());
    }
}
