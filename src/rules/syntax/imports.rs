//! What a file imports, however its statements are sorted, merged or split.

use std::ops::{Range, RangeInclusive};

use super::Language;
use super::tokens::{Kind, Token};
use super::wording::digest;

/// One imported name, or a word of a comment beside one.
pub struct Import {
    /// The key stands for the name with its source, its alias and its scope.
    pub key: u64,
    /// It stands for a comment's word or for the source alone, which other statements may have too.
    pub is_aside: bool,
    pub line: usize,
    pub statement: RangeInclusive<usize>,
}

/// Finds the import statements, as ranges of the tokens.
struct Finder<'t, 'a> {
    language: Language,
    tokens: &'t [Token<'a>],
}

/// Python's sorters copy a comment to each name that they split off, and keep one of two that are alike.
pub fn is_part_of_import(language: Language, token: &Token) -> bool {
    token.kind != Kind::Comment || language == Language::Python
}

/// Finds the imports, and the ranges of tokens that they stand for.
pub fn find(language: Language, tokens: &[Token]) -> (Vec<Import>, Vec<Range<usize>>) {
    let finder = Finder { language, tokens };
    let mut imports = Vec::new();
    let mut statements = Vec::new();
    let mut depth = 0_usize;
    let mut functions = 0;
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        if finder.is_start(at, depth) {
            let is_indented = language == Language::Python && at > 0 && !token.gap.ends_with(b"\n");
            // Within a function, an import that the file has elsewhere too is still one of its own.
            let scope = if depth > 0 || is_indented { functions + 1 } else { 0 };
            let end = finder.end(at);
            add_imports(language, &tokens[at..end], scope, &mut imports);
            statements.push(at..end);
            at = end;
            continue;
        }
        if token.is_sign(b"([{") {
            depth += 1;
        } else if token.is_sign(b")]}") {
            depth = depth.saturating_sub(1);
        } else if token.is_word("def") || token.is_word("fn") {
            functions += 1;
        }
        at += 1;
    }
    (imports, statements)
}

impl Finder<'_, '_> {
    fn is_start(&self, at: usize, depth: usize) -> bool {
        let token = &self.tokens[at];
        let Some(next) = self.tokens.get(at + 1) else { return false };
        let previous = at.checked_sub(1).map(|before| &self.tokens[before]);
        let starts_statement =
            previous.is_none_or(|it| it.is_sign(b";:}") || (it.last_line < token.line && !it.is_sign(b"\\.")));
        match self.language {
            Language::Python => {
                let first = if token.is_word("lazy") { next } else { token };
                depth == 0 && starts_statement && (first.is_word("import") || first.is_word("from"))
            }
            Language::Rust => {
                let mut rest = &self.tokens[at..];
                if token.is_word("pub") {
                    rest = &rest[if next.is_sign(b"(") { 4.min(rest.len()) } else { 1 }..];
                }
                matches!(rest, [first, second, ..] if first.is_word("use") && !second.is_sign(b"<"))
            }
            Language::Go => token.is_word("import"),
            Language::JavaScript => token.is_word("import") && starts_statement && !next.is_sign(b"(.:,?"),
            Language::C | Language::Kotlin => {
                let is_include = token.is_sign(b"#") && (next.is_word("include") || next.is_word("import"));
                depth == 0 && starts_statement && (token.is_word("import") || is_include)
            }
            _ => false,
        }
    }

    /// Gives the index just past the statement, and past a comment on its last line.
    fn end(&self, start: usize) -> usize {
        let ends_with_line = !matches!(self.language, Language::Rust | Language::JavaScript);
        let ends_with_source = matches!(self.language, Language::JavaScript | Language::Go);
        let mut depth = 0_usize;
        let mut end = start + 1;
        while let Some(token) = self.tokens.get(end) {
            let previous = &self.tokens[end - 1];
            if depth == 0 && ends_with_line && previous.last_line < token.line && !previous.is_sign(b"\\") {
                break;
            }
            end += 1;
            if token.is_sign(b"({") {
                depth += 1;
            } else if token.is_sign(b")}") {
                depth = depth.saturating_sub(1);
            } else if depth == 0 && (token.is_sign(b";") || (ends_with_source && token.kind == Kind::String)) {
                break;
            }
        }
        let has_comment = self
            .tokens
            .get(end)
            .is_some_and(|it| it.kind == Kind::Comment && it.line == self.tokens[end - 1].last_line);
        end + usize::from(has_comment)
    }
}

/// A path into a tree of imports, kept as a digest so that a deep tree takes no more than its length.
#[derive(Clone, Copy)]
struct ImportPath {
    key: u64,
    line: usize,
    /// It has grown since the last bracket or comma.
    is_leaf: bool,
}

/// One import statement, and the list to which its imports go.
struct Collector<'a> {
    statement: RangeInclusive<usize>,
    imports: &'a mut Vec<Import>,
}

impl Collector<'_> {
    fn add(&mut self, key: u64, line: usize) {
        self.imports.push(Import { key, is_aside: false, line, statement: self.statement.clone() });
    }

    fn add_aside(&mut self, key: u64, line: usize) {
        self.imports.push(Import { key, is_aside: true, line, statement: self.statement.clone() });
    }
}

fn digest_without_quotes(token: &Token) -> u64 {
    digest(token.text.get(1..token.text.len() - 1).unwrap_or_default())
}

fn add_imports(language: Language, statement: &[Token], scope: usize, imports: &mut Vec<Import>) {
    let first = &statement[0];
    let last = &statement[statement.len() - 1];
    let mut found = Collector { statement: first.line..=last.last_line, imports };
    let has_source = language == Language::JavaScript && last.kind == Kind::String;
    let source = if has_source { Some(digest_without_quotes(last)) } else { None };
    let root = ImportPath { key: digest((scope, source)), line: first.line, is_leaf: false };
    if has_source && statement.len() > 2 {
        found.add_aside(root.key, last.line);
    } else if has_source {
        found.add(root.key, last.line);
    }
    let mut stems = vec![root];
    let mut path = root;
    for (index, token) in statement.iter().enumerate() {
        let is_stem_end = token.is_word("import") && language != Language::C;
        let is_tree = language == Language::Rust || language == Language::JavaScript;
        if token.kind == Kind::Comment {
            if is_part_of_import(language, token) {
                for word in token.text.split(|byte| !byte.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
                    found.add_aside(digest(word), token.line);
                }
            }
        } else if is_stem_end || (is_tree && token.is_sign(b"{")) {
            path.is_leaf = false;
            stems.push(path);
        } else if token.is_sign(b",;}") || (language == Language::JavaScript && token.is_word("from")) {
            if path.is_leaf {
                found.add(path.key, path.line);
            }
            if token.is_sign(b"}") {
                stems.pop();
            }
            path = stems.last().copied().unwrap_or(root);
        } else if token.kind == Kind::String && language == Language::Go {
            found.add(digest((path.key, digest_without_quotes(token))), token.line);
            path = root;
        } else if is_part_of_name(language, statement, index) {
            path = ImportPath { key: digest((path.key, token.text)), line: token.line, is_leaf: true };
        }
    }
    if path.is_leaf {
        found.add(path.key, path.line);
    }
}

/// Whether the token at this index is the `as` of `a as a`.
fn gives_own_name(statement: &[Token], index: usize) -> bool {
    index > 0
        && matches!(&statement[index - 1..], [name, word, alias, ..] if word.is_word("as") && name.text == alias.text)
}

fn is_part_of_name(language: Language, statement: &[Token], index: usize) -> bool {
    let token = &statement[index];
    match language {
        // Rust's `a::{self}` is `a`, and so is `a as a`.
        Language::Rust if token.is_word("self") => false,
        Language::Rust if gives_own_name(statement, index) || gives_own_name(statement, index.saturating_sub(1)) => {
            false
        }
        Language::JavaScript if token.kind == Kind::String => false,
        _ => !token.is_sign(b"():\\"),
    }
}
