//! Holds the order of the folders, and keeps `rules/` pure, by reading the source as tokens.
//!
//! It goes by the paths and names that a file spells out. So it doesn't see a method that a higher folder has added to
//! a lower one's type, unless [`IMPURE_CALLS`] names it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// A folder may name itself and those before it.
const ORDER: [&str; 8] = ["rules", "system", "store", "engine", "work", "mount", "ui", "cli"];

/// `rules/` may name no path that starts with one of these, except for [`PURE_PATHS`].
const IMPURE_PATHS: &str = "std::env std::fs std::io std::net std::os std::process std::thread std::time::SystemTime \
    fuser getrandom git2 libc memmap2 nix procfs rusqlite rustix tempfile tokio";

/// These are plain types and conversions that happen to live in an impure module. So are `libc`'s constants.
const PURE_PATHS: &str = "std::io::Error std::io::ErrorKind std::os::unix::ffi nix::errno::Errno";

/// These functions, methods and macros read the clock or the disk, or print.
const IMPURE_CALLS: &str = "now elapsed age canonicalize metadata symlink_metadata read_dir read_link try_exists \
    print println eprint eprintln dbg";

/// Matches a comment or a literal, which are skipped, or else captures one word or sign.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let comment = r"//[^\n]*|/\*.*?\*/";
    let raw_string = r###"b?r##".*?"##|b?r#".*?"#|b?r"[^"]*""###;
    let literal = r#"b?"(?:[^"\\]|\\.)*"|b?'(?:[^'\\]|\\.[^']*)'"#;
    Regex::new(&format!(r"(?s){comment}|{raw_string}|{literal}|([A-Za-z0-9_]+|::|\S)")).unwrap()
});

fn tokens(source: &str) -> Vec<&str> {
    TOKEN.captures_iter(source).filter_map(|found| Some(found.get(1)?.as_str())).collect()
}

fn is_word(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
}

/// Reads the path that `rest` starts with, and adds it to `paths`. A path with braces stands for several.
fn read_paths<'a>(rest: &mut &[&'a str], mut path: Vec<&'a str>, paths: &mut Vec<Vec<&'a str>>) {
    loop {
        match **rest {
            ["{", ..] => {
                while let ["{" | ",", ..] = **rest {
                    *rest = &rest[1..];
                    if rest.first() != Some(&"}") {
                        read_paths(rest, path.clone(), paths);
                    }
                    if let ["as", _, ..] = **rest {
                        *rest = &rest[2..];
                    }
                }
                rest.split_off_first();
                return;
            }
            [word, "::", ..] if is_word(word) => {
                path.push(word);
                *rest = &rest[2..];
            }
            [word, ..] if is_word(word) || word == "*" => {
                path.push(word);
                *rest = &rest[1..];
                break;
            }
            _ => break,
        }
    }
    paths.push(path);
}

/// Gives the top folder that a path in this module leads into, if the path starts with `crate` or `super`.
fn folder_of<'a>(path: &[&'a str], module: &[&'a str]) -> Option<&'a str> {
    let path = path.strip_prefix(&["self"]).unwrap_or(path);
    if let ["crate", folder, ..] = path {
        return Some(folder);
    }
    let ups = path.iter().take_while(|&&part| part == "super").count();
    if ups >= module.len() { path.get(ups).copied() } else { None }
}

fn starts_with_any(path: &[&str], prefixes: &str) -> bool {
    prefixes.split(' ').any(|prefix| path.starts_with(&Vec::from_iter(prefix.split("::"))))
}

fn is_impure(path: &[&str]) -> bool {
    if let ["libc", name] = path {
        return !name.starts_with(|c: char| c.is_ascii_uppercase());
    }
    starts_with_any(path, IMPURE_PATHS) && !starts_with_any(path, PURE_PATHS)
}

/// Lists what is wrong with the source of one module, whose path starts with its top folder.
fn faults_in(module: &[&str], source: &str, is_test_file: bool) -> Vec<String> {
    let Some(rank) = ORDER.iter().position(|&folder| folder == module[0]) else {
        return vec![format!("{} has no place in the order", module[0])];
    };
    let tokens = tokens(source);
    let mut rest = &tokens[..];
    let mut faults = Vec::new();
    // Each open brace has an entry here, which is a name if it opens a module.
    let mut braces: Vec<Option<&str>> = Vec::new();
    while !rest.is_empty() {
        match *rest {
            ["mod", name, "{", ..] => {
                braces.push(Some(name));
                rest = &rest[3..];
                continue;
            }
            ["{", ..] => braces.push(None),
            ["}", ..] => {
                braces.pop();
            }
            _ => {}
        }
        if !is_word(rest[0]) {
            rest = &rest[1..];
            continue;
        }
        let mut paths = Vec::new();
        read_paths(&mut rest, Vec::new(), &mut paths);
        let here: Vec<&str> = module.iter().chain(braces.iter().flatten()).copied().collect();
        let must_be_pure = module[0] == "rules" && !is_test_file && !here.contains(&"tests");
        for path in paths {
            let name = path.join("::");
            if let Some(folder) = folder_of(&path, &here)
                && !ORDER[..=rank].contains(&folder)
            {
                faults.push(format!("{name} points upward"));
            }
            let is_called = matches!(rest, ["(", ..] | ["!", "(", ..]) || path.len() > 1;
            let is_impure_call = is_called && IMPURE_CALLS.split(' ').any(|call| path.last() == Some(&call));
            if must_be_pure && (name == "unsafe" || is_impure(&path) || is_impure_call) {
                faults.push(format!("{name} is impure"));
            }
        }
    }
    faults
}

fn source_files(folder: &Path, files: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            source_files(&path, files);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
}

/// Whether the `mod.rs` beside a file compiles it only for tests.
fn is_test_file(file: &Path) -> bool {
    let name = file.file_stem().unwrap().to_str().unwrap();
    let parent = fs::read_to_string(file.with_file_name("mod.rs")).unwrap_or_default();
    Regex::new(&format!(r"#\[cfg\(test\)\]\s+(pub\S* )?mod {name};")).unwrap().is_match(&parent)
}

#[test]
fn imports_point_down_and_the_rules_are_pure() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = Vec::new();
    source_files(&src, &mut files);
    files.retain(|file| !matches!(file.strip_prefix(&src).unwrap().to_str(), Some("lib.rs" | "main.rs" | "layers.rs")));
    assert!(files.len() > ORDER.len());
    let mut faults = Vec::new();
    for file in files {
        let relative = file.strip_prefix(&src).unwrap().to_str().unwrap();
        let module: Vec<_> = relative.trim_end_matches(".rs").split('/').filter(|&part| part != "mod").collect();
        let is_test = module[0] == "rules" && is_test_file(&file);
        for fault in faults_in(&module, &fs::read_to_string(&file).unwrap(), is_test) {
            faults.push(format!("src/{relative}: {fault}"));
        }
    }
    assert!(faults.is_empty(), "The order is {}, and rules/ is pure:\n{}", ORDER.join(" < "), faults.join("\n"));
}

#[test]
fn each_way_to_point_upward_is_found() {
    for source in [
        "use crate::engine::Ledger;",
        "use crate::{rules::Error as Fault, cli::{self, out}};",
        "use crate::*;",
        "use super::super::work;",
        "fn f() { if x { crate::mount::run() } }",
        "mod tests { use super::super::super::ui::Page; }",
        "const QUOTE: char = '\"'; type T = Vec<crate::engine::Ledger>; const END: &str = \"\";",
    ] {
        assert!(!faults_in(&["store", "file"], source, false).is_empty(), "{source}");
    }
    for source in [
        "use crate::{rules::Error, store::journal, system::Disk,};",
        "use super::super::rules;",
        "mod tests { use super::super::engine; }",
        "pub(crate) fn f<'a>(x: &'a str) {} // crate::engine\nconst S: &str = r#\"\" crate::cli\"#;",
    ] {
        assert_eq!(faults_in(&["store", "file"], source, false), [""; 0], "{source}");
    }
    assert_eq!(faults_in(&["extra"], "", false), ["extra has no place in the order"]);
}

#[test]
fn each_kind_of_impurity_is_found_outside_tests() {
    for source in [
        "use std::{fmt, fs};",
        "use std::io::Read;",
        "fn f() { std::thread::sleep(x) }",
        "fn f() { Instant::now(); }",
        "fn f() { time.unwrap_or_else(Time::now); }",
        "fn f() { began.elapsed(); }",
        "fn f() { println!(\"x\"); }",
        "fn f() { unsafe { g() } }",
        "fn f() { libc::getpid(); }",
        "impl From<git2::Error> for Error {}",
        "mod tests {} use rusqlite::params;",
    ] {
        assert_eq!(faults_in(&["rules", "file"], source, false).len(), 1, "{source}");
        assert_eq!(faults_in(&["rules", "file"], source, true), [""; 0], "{source}");
        assert_eq!(faults_in(&["system", "file"], source, false), [""; 0], "{source}");
    }
    let pure = "use std::io::Error; fn f(now: Instant) { now.since(libc::S_IFMT); } mod tests { use std::fs; }";
    assert_eq!(faults_in(&["rules", "file"], pure, false), [""; 0]);
}
