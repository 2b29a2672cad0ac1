//! Finds the names that a branch's new lines use, and that only others' uncommitted lines in that file bring in.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;
use rustc_hash::FxHashSet;

use super::select::{Change, Place, Selection};
use crate::rules::weave::{Body, diff};
use crate::rules::{RepoPath, text};
use crate::work::team::impact::{is_code, name_defined};

const MAX_WARNINGS: usize = 5;

/// Ways to import, each with the part of the line that holds the names.
const IMPORTS: &str = r#"(?x-u) ^\s* (?:
    from \s+ \S+ \s+ import \b ([^\#]*) |
    import \b (.*?) \s from \s* ['"] |
    import \b ([^\#]*) |
    (?: pub (?: \([^)]*\) )? \s+ )? use \s+ (.*) |
    (?: const | let | var ) \s+ (.*?) = \s* require \s* \( )"#;

static IMPORT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(IMPORTS).ok());
static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?-u)[A-Za-z_$\x80-\xff][\w$\x80-\xff]*").ok());

/// Each name in the text, with all that stands before it and after it.
fn names(text: &[u8]) -> impl Iterator<Item = [&[u8]; 3]> {
    NAME.iter().flat_map(|name| name.find_iter(text)).map(|it| [&text[..it.start()], it.as_bytes(), &text[it.end()..]])
}

/// For each line, the names that it imports or defines, and whether it is an import.
fn bindings<'a>(path: &RepoPath, lines: &[&'a [u8]]) -> Vec<(Vec<&'a [u8]>, bool)> {
    let mut is_in_list = false;
    let bound = |line: &&'a [u8]| {
        let own = IMPORT.as_ref().and_then(|it| it.captures(line)?.iter().skip(1).flatten().next());
        let Some(part) = own.map(|it| it.as_bytes()).or(line.split_str("}").next().filter(|_| is_in_list)) else {
            return (Vec::from_iter(name_defined(path, line)), false);
        };
        let closes = line.find_byteset(")}").is_some();
        is_in_list = !closes && (is_in_list || line.find_byteset("({").is_some());
        let is_bound = |[_, name, after]: &[&[u8]; 3]| {
            ![&b"::"[..], b"/", b" as "].iter().any(|next| after.starts_with(next))
                && ![&b"as"[..], b"from", b"self", b"static", b"type"].contains(name)
        };
        (names(part).filter(is_bound).map(|[_, name, _]| name).collect(), true)
    };
    lines.iter().filter(|_| is_code(path)).map(bound).collect()
}

/// A warning for each stretch of lines that the change seems to need.
pub fn missing(selection: &Selection, Change { file, before, after, .. }: &Change) -> Vec<String> {
    let (weave, path) = (&file.weave, file.path());
    let (Body::Text(old), Body::Text(new)) = (&before.body, &after.body) else { return Vec::new() };
    let lender = |at: usize| {
        let id = *weave.live().get(at)?;
        let mark =
            weave.line(id).uncommitted().filter(|mark| selection.place(file, Some(id), mark) == Place::Elsewhere);
        mark.map(|mark| mark.credit.ships_with.task()).filter(|owner| !selection.tasks.contains(owner))
    };
    if !weave.unsettled_places().any(|at| lender(at).is_some()) {
        return Vec::new();
    }
    let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let is_no_comment =
        |line: &&&[u8]| ![&b"# "[..], b"//"].iter().any(|sign| line.trim_ascii_start().starts_with(sign));
    let added = diff::changes(&old, &new).into_iter().flat_map(|change| &new[change.new]).filter(is_no_comment);
    let used: FxHashSet<_> =
        added.flat_map(|line| names(line)).map(|[before, name, _]| (name, before.ends_with(b"."))).collect();
    let present: FxHashSet<_> = bindings(path, &new).into_iter().flat_map(|(names, _)| names).collect();
    let lines: Vec<_> = weave.live().iter().map(|&id| weave.text(id)).collect();
    let depth = |at: usize| lines[at].len() - lines[at].trim_ascii_start().len();
    let warning = |(at, (bound, is_import)): (usize, (Vec<&[u8]>, bool))| {
        let owner = lender(at)?;
        let is_used = |name: &&[u8]| used.contains(&(*name, false)) || (!is_import && used.contains(&(*name, true)));
        let needed: BTreeSet<_> =
            bound.into_iter().filter(|name| is_used(name) && !present.contains(name)).map(text::line).collect();
        let is_body = |&below: &usize| {
            let first = lines[below].trim_ascii_start().first();
            first.is_none_or(|first| depth(below) > depth(at) || (depth(below) == depth(at) && b")]}{".contains(first)))
        };
        let body = (at + 1..).take_while(|&below| !is_import && lender(below) == Some(owner) && is_body(&below));
        let end = body.filter(|&below| !lines[below].trim_ascii().is_empty()).last();
        let place =
            format!("{}:{}{}", path.quoted(), at + 1, end.map(|end| format!("-{}", end + 1)).unwrap_or_default());
        let (needed, owner) = (Vec::from_iter(needed).join(" and "), selection.survey.name(owner));
        let whose = selection.tasks.first().map_or("", |&id| selection.survey.name(id));
        (!needed.is_empty()).then(|| {
            format!(
                "{whose}'s lines in {path} use {needed}, which only {owner}'s uncommitted work there brings in. To ship that on both branches: ortak borrow {place} --session {whose}"
            )
        })
    };
    bindings(path, &lines).into_iter().enumerate().filter_map(warning).take(MAX_WARNINGS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_binds_its_names() {
        for (path, text, bound) in [
            ("a.py", "import re\nfrom a.b import c, d as e\nfrom x import (\n    y,\n)\nz()\ndef f():", "re c e y f"),
            ("a.ts", "import a, { b } from 'c'\nimport {\n  d,\n} from './e'\nconst f = require('g')", "a b d f"),
            ("a.rs", "use std::io::{self, Read};\npub fn f() {}", "Read f"),
            ("a.go", "import (\n\t\"net/http\"\n)\nfunc F() {", "http F"),
            ("a.txt", "import re", ""),
        ] {
            let lines: Vec<_> = text.as_bytes().lines().collect();
            let found = bindings(&path.into(), &lines).into_iter().flat_map(|(names, _)| names).map(text::line);
            assert_eq!(found.collect::<Vec<_>>().join(" "), bound);
        }
    }
}
