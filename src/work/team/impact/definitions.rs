//! Finds the definitions that an edit changed, by the look of a line and its indentation.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;
use serde::Serialize;

use crate::rules::RepoPath;
use crate::rules::weave::diff;

/// From the mildest to the gravest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    #[strum(to_string = "body changed")]
    Body,
    #[strum(to_string = "signature changed")]
    Signature,
    #[strum(to_string = "removed or renamed")]
    Removed,
}

/// File endings, and the lines that define something there. `@` stands for the name.
const LANGUAGES: &[(&str, &[&str])] = &[
    (
        "rs",
        &[
            r#"\s*(?:(?:pub(?:\([^)]*\))?|async|unsafe|const|default|extern(?: "[^"]*")?)\s+)*(?:fn|struct|enum|union|trait|type|mod|const|static(?: mut)?|macro_rules!)\s+@"#,
        ],
    ),
    ("py pyi", &[r"\s*(?:async\s+)?(?:def|class)\s+@", r"@\s*(?::[^=]+)?=[^=]"]),
    (
        "js jsx mjs cjs ts tsx mts cts",
        &[
            r"\s*(?:(?:export|default|declare|abstract|async|const)\s+)*(?:function\s*\*?|class|interface|type|enum|namespace)\s+@",
            r"(?:export\s+)?(?:const|let|var)\s+@",
            r"(?:module\.)?exports\.@\s*=",
            r#"\s+(?:(?:public|private|protected|static|async|override|get|set)\s+)*@\s*(?:<[^(]*>)?\([^'"`()]*\)\s*(?::[^=;]+)?\{"#,
        ],
    ),
    ("go", &[r"func\s+(?:\([^)]*\)\s*)?@", r"(?:type|var|const)\s+@"]),
    (
        "c h cc cpp cxx hh hpp",
        &[
            r"\s*#\s*define\s+@",
            r"(?:typedef\s+)?(?:struct|enum|union|class)\s+@\s*(?:[{:].*)?$",
            r"(?:typedef\s[^(]*[\s*]|\}\s*)@\s*;",
            r"(?:[A-Za-z_][\w\s*&:<>,]*[\s*&:])?@\s*\(",
            r"[A-Za-z_][\w\s*]*[\s*]@\s*(?:\[[^\]]*\]\s*)?[=;]",
        ],
    ),
    (
        "java cs kt",
        &[
            r"\s*(?:\w+\s+)*(?:class|interface|enum|record|fun)\s+@",
            r"\s*(?:[\w<>\[\].,?]+\s+)+@\s*\(",
            r"\s*(?:public|protected|static)\s+(?:[\w<>\[\].,?]+\s+)+@\s*[=;]",
        ],
    ),
];

/// A line that starts with one of these is a statement, however much it looks like a definition.
const STATEMENTS: &str = "if else for while do switch case catch try return throw new await yield assert constructor";

static PATTERNS: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let compile = |lines: &[&str]| {
        Regex::new(&format!("(?-u)^(?:{})", lines.join("|").replace('@', r"([A-Za-z_$\x80-\xff][\w$\x80-\xff]*)"))).ok()
    };
    LANGUAGES.iter().filter_map(|(endings, lines)| Some((*endings, compile(lines)?))).collect()
});

fn defined<'a>(pattern: &Regex, line: &'a [u8]) -> Option<&'a [u8]> {
    let first_word = line.trim_ascii_start().split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_').next()?;
    let captures =
        pattern.captures(line).filter(|_| !STATEMENTS.split(' ').any(|word| word.as_bytes() == first_word))?;
    captures.iter().skip(1).flatten().next().map(|name| name.as_bytes())
}

fn indentation(line: &[u8]) -> usize {
    line.len() - line.trim_ascii_start().len()
}

/// The innermost definition above `at` that a line so indented would be part of.
fn enclosing<'a>(pattern: &Regex, lines: &[&'a [u8]], at: usize, mut depth: usize) -> Option<&'a [u8]> {
    for line in lines[..at].iter().rev().filter(|line| !matches!(line.trim_ascii(), [] | [b'{' | b')', ..])) {
        if depth == 0 {
            break;
        }
        if indentation(line) < depth {
            depth = indentation(line);
            if let Some(name) = defined(pattern, line) {
                return Some(name);
            }
        }
    }
    None
}

fn pattern_for(path: &RepoPath) -> Option<&'static Regex> {
    let ending = path.as_path().extension().unwrap_or_default();
    PATTERNS.iter().find(|(endings, _)| endings.split(' ').any(|known| ending == known)).map(|(_, pattern)| pattern)
}

pub fn is_code(path: &RepoPath) -> bool {
    pattern_for(path).is_some()
}

/// The name that a line of this file defines.
pub fn name_defined<'a>(path: &RepoPath, line: &'a [u8]) -> Option<&'a [u8]> {
    defined(pattern_for(path)?, line)
}

pub fn changed(path: &RepoPath, before: &[u8], after: &[u8]) -> BTreeMap<Vec<u8>, Change> {
    let Some(pattern) = pattern_for(path) else { return BTreeMap::new() };
    let [old, new] =
        [before, after].map(|text| text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text).lines().collect::<Vec<_>>());
    let remaining: std::collections::HashSet<_> = new.iter().filter_map(|line| defined(pattern, line)).collect();
    let mut changes = BTreeMap::new();
    let mut note = |name: &[u8], change: Change| {
        let change = if remaining.contains(name) { change } else { Change::Removed };
        changes.entry(name.to_vec()).and_modify(|known: &mut Change| *known = change.max(*known)).or_insert(change);
    };
    for hunk in diff::changes(&old, &new) {
        let (removed, added) = (&old[hunk.old.clone()], &new[hunk.new]);
        removed.iter().filter_map(|line| defined(pattern, line)).for_each(|name| note(name, Change::Signature));
        let first = removed
            .iter()
            .chain(added)
            .find(|line| !line.trim_ascii().is_empty())
            .filter(|line| defined(pattern, line).is_none());
        if let Some(name) = first.and_then(|line| enclosing(pattern, &old, hunk.old.start, indentation(line))) {
            note(name, Change::Body);
        }
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::fuzz;

    fn names(path: &str, before: &str, after: &str) -> String {
        let found = changed(&path.into(), before.as_bytes(), after.as_bytes());
        found.iter().map(|(name, change)| format!("{}:{change:?}", name.as_bstr())).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_language_has_its_definitions_and_no_statements() {
        for (path, source) in [
            (
                "a.rs",
                "pub(crate) const fn a() {\n    call();\n}\nstruct B;\nstatic mut C: u8 = 0;\nmacro_rules! d {}\n",
            ),
            (
                "a.py",
                "\u{feff}async def a():\r\n    local = call()\r\nclass B:\r\n    def d(self): pass\r\nC: int = 1\r\n",
            ),
            (
                "a.ts",
                "export default async function a() {\n  const local = 1;\n  if (x) {\n  }\n}\nexport class B {\n  static d(x: T): U {\n  }\n}\nexport const C = 1;\n",
            ),
            ("a.go", "func (r *R) a() {\n\tvar local int\n}\ntype B struct{}\nconst C = 1\nfunc d[T any]() {}\n"),
            ("a.c", "static char *a(void)\n{\n    call();\n}\ntypedef unsigned B;\n#define C 1\nint d[3] = {0};\n"),
            (
                "A.java",
                "public class B {\n  public static final int C = 1;\n  List<T> a(int x) {\n    return call(x);\n  }\n  private void d() {}\n}\n",
            ),
        ] {
            assert_eq!(names(path, source, ""), "B:Removed C:Removed a:Removed d:Removed", "{path}");
        }
    }

    #[test]
    fn a_change_is_graded() {
        let before = "def a(x):\n    return x\n\ndef b():\n    if x:\n        go()\n";
        assert_eq!(
            names("m.py", before, &before.replace("a(x)", "a(x, y)").replace("go()", "stop()")),
            "a:Signature b:Body"
        );
        assert_eq!(names("m.py", before, &format!("{before}\ndef c():\n    pass\n")), "");
        assert_eq!(names("m.txt", before, ""), "");
    }

    proptest::proptest! {
        #[test]
        fn fuzz_a_changed_name_was_in_the_file(
            path in "a\\.(rs|py|ts|go|c|java)",
            [before, after] in [(); 2].map(|()| fuzz::bytes("fn |def |class |int |func |name|(|)|{|}|=|;|\n    ", 30)),
        ) {
            let found = changed(&path.as_str().into(), &before, &after);
            assert!(found.keys().all(|name| before.contains_str(name)));
        }
    }
}
