//! What a formatter must leave in a text: its words and numbers, and in code also its operators and strings.
//!
//! Brackets, quotes, commas and semicolons aren't among them, since formatters add and drop those.

use std::hash::{DefaultHasher, Hash, Hasher};

use bstr::ByteSlice;

use super::language::has_tags;
use super::tokens::{Kind, Token, Tokens, is_word_byte};
use super::{Language, numbers, python};

/// `|` is missing because formatters add and drop a leading one in a list of alternatives.
const OPERATORS: &[u8] = b"+-*/%<>=!&^~?";

/// A longer number in a text counts as several, so that a line with no spaces is read only once.
const MAX_NUMBER: usize = 64;

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The digests of a text's words, each with its line, in order.
#[derive(Default)]
pub struct Wording {
    pub words: Vec<(usize, u64)>,
}

/// How the words of a text that isn't cut into tokens are compared.
#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    Exact,
    /// It may hold styles or code, so case and the spelling of numbers are left aside.
    Loose,
}

/// Whether the strings and comments of this text are known well enough to hold it to its operators and strings.
pub fn is_plain_code(language: Language, text: &[u8]) -> bool {
    match language {
        Language::Python | Language::Rust | Language::Go | Language::C | Language::Json => true,
        Language::JavaScript => !has_tags(language, text),
        _ => false,
    }
}

impl Wording {
    /// Reads a text that is no code, or whose language is too little known.
    pub fn of_text(language: Language, text: &[u8]) -> Self {
        let mut wording = Self::default();
        let spelling = match language {
            Language::Css | Language::Markup | Language::Markdown | Language::Sql | Language::Script => Spelling::Loose,
            _ => Spelling::Exact,
        };
        for (number, mut line) in text.lines().enumerate() {
            if language == Language::Markdown {
                line = without_list_numbers(line);
            }
            wording.add_text(number, line, spelling);
        }
        wording
    }

    /// Reads tokens from [`Tokens`], among which the imports are left out.
    pub fn of_code(language: Language, tokens: &[Token], is_plain: bool) -> Self {
        let mut wording = Self::default();
        let places = if language == Language::Python { python::places(tokens) } else { Vec::new() };
        for (index, token) in tokens.iter().enumerate() {
            if is_optional(language, tokens, index) {
                continue;
            }
            if !is_plain {
                wording.add_text(token.line, token.text, Spelling::Loose);
                continue;
            }
            let place = places.get(index).copied().unwrap_or_default();
            match token.kind {
                Kind::Comment => wording.add_text(token.line, token.text, Spelling::Exact),
                Kind::String if matches!(language, Language::JavaScript | Language::Json) => {
                    wording.add_script_string(token);
                }
                Kind::String => {
                    // rustfmt indents the later lines of some strings.
                    let is_whole = language == Language::Python || token.line == token.last_line;
                    wording.add_string(token, is_whole && !place.is_docstring);
                }
                Kind::Number => {
                    let has_integers = !matches!(language, Language::JavaScript | Language::Json);
                    wording.add(token.line, &numbers::spelling(token.text, has_integers));
                }
                Kind::Sign if !token.is_sign(OPERATORS) => {}
                Kind::Word | Kind::Sign => wording.add_word(token, place.depth),
            }
        }
        wording
    }

    fn add(&mut self, line: usize, word: &[u8]) {
        self.words.push((line, digest(word)));
    }

    /// A string's `a` is another thing than the name `a`.
    fn add_character(&mut self, line: usize, character: &[u8]) {
        self.words.push((line, digest((character, "in a string"))));
    }

    /// In Python a word that leaves its block says something else.
    fn add_word(&mut self, token: &Token, depth: usize) {
        // A token takes in all that is outside ASCII, and so also spaces such as U+00A0.
        for word in token.text.fields() {
            self.words.push((token.line, digest((word, depth))));
        }
    }

    /// Outside ASCII each letter is a word, since a line of Chinese may be broken anywhere.
    fn add_text(&mut self, mut line: usize, mut text: &[u8], spelling: Spelling) {
        let mut follows_word = false;
        while let (letter, size @ 1..) = bstr::decode_utf8(text) {
            let is_number = spelling == Spelling::Loose && !(follows_word && text[0] == b'.');
            let mut length = if is_number { numbers::length(&text[..text.len().min(MAX_NUMBER)]) } else { 0 };
            if length > 0 {
                // What is outside ASCII is no unit.
                length = text[..length].find_non_ascii_byte().unwrap_or(length);
                self.add(line, &numbers::spelling(&text[..length], false));
            } else if text[0].is_ascii_alphanumeric() {
                length = text.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
                match spelling {
                    Spelling::Exact => self.add(line, &text[..length]),
                    // These spell signs, as in `&quot;`.
                    Spelling::Loose if matches!(&text[..length], b"quot" | b"apos" | b"amp") => {}
                    Spelling::Loose => self.add(line, &text[..length].to_ascii_lowercase()),
                }
            } else if letter.is_none_or(char::is_alphanumeric) {
                self.add(line, &text[..size]);
            }
            if text[0] == b'\n' {
                line += 1;
            }
            follows_word = length > 0;
            text = &text[length.max(size)..];
        }
    }

    /// A key's quotes may come and go, so a string that could be a name or a number counts as one.
    fn add_script_string(&mut self, token: &Token) {
        if token.text[0] == b'`' {
            return self.add_text(token.line, token.text, Spelling::Loose);
        }
        let content = token.text.get(1..token.text.len() - 1).unwrap_or_default();
        let is_key = token.text[0] != b'/' && !content.is_empty();
        if is_key && numbers::length(content) == content.len() {
            self.add(token.line, &numbers::spelling(content, false));
        } else if is_key && content.iter().all(|&byte| is_word_byte(byte) || byte == b'$') {
            for word in Tokens::new(Language::JavaScript, content).filter(|word| word.kind != Kind::Sign) {
                self.add_word(&Token { line: token.line, ..word }, 0);
            }
        } else {
            self.add_characters(token.line, token.text, true);
        }
    }

    fn add_string(&mut self, token: &Token, keeps_spaces: bool) {
        let start = token.text.find_byteset(b"'\"`").unwrap_or_default();
        let mut line = token.line;
        // What stands in braces may be an expression, which is formatted too.
        let mut depth = 0_usize;
        let mut is_doubled = false;
        for part in token.text[start..].split_inclusive(|byte| b"{}".contains(byte)) {
            let (inner, brace) = part.split_at(part.len() - usize::from(matches!(part.last(), Some(b'{' | b'}'))));
            if depth > 0 {
                self.add_text(line, inner, Spelling::Loose);
            } else {
                self.add_characters(line, inner, keeps_spaces);
            }
            line += inner.find_iter("\n").count();
            // A doubled brace stands for itself.
            is_doubled = brace == b"{" && inner.is_empty() && depth == 1 && !is_doubled;
            depth = if brace == b"{" && !is_doubled { depth + 1 } else { depth.saturating_sub(1) };
        }
    }

    /// Strings are joined and split at any place, so they are held to their characters.
    fn add_characters(&mut self, mut line: usize, text: &[u8], keeps_spaces: bool) {
        // This many more digits of an escape such as `\xFF` may follow.
        let mut digits = 0_u8;
        for (start, end, letter) in text.char_indices() {
            let is_escaped = text[..start].ends_with(b"\\");
            match letter {
                '\n' => line += 1,
                '\'' | '"' | '\\' | '\r' => {}
                _ if letter.is_whitespace() && !keeps_spaces => {}
                _ if digits > 0 => self.add_character(line, &text[start..end].to_ascii_lowercase()),
                _ => self.add_character(line, &text[start..end]),
            }
            digits = match letter {
                'x' if is_escaped => 2,
                'u' if is_escaped => 4,
                'U' if is_escaped => 8,
                _ => digits.saturating_sub(1),
            };
        }
    }
}

/// A formatter numbers a list's items afresh.
fn without_list_numbers(mut line: &[u8]) -> &[u8] {
    loop {
        let rest = line.trim_start_with(|sign| " \t>*+-".contains(sign));
        match rest.trim_start_with(|sign| sign.is_ascii_digit()) {
            [b'.' | b')', after @ ..] if after.first().is_none_or(u8::is_ascii_whitespace) => line = after,
            _ => return line,
        }
    }
}

fn is_sign(token: Option<&Token>, signs: &[u8]) -> bool {
    token.is_some_and(|token| token.is_sign(signs))
}

/// Whether the language's own formatter writes or drops this token, which says nothing.
fn is_optional(language: Language, tokens: &[Token], index: usize) -> bool {
    let token = &tokens[index];
    let previous = tokens[..index].last();
    let next = tokens.get(index + 1);
    match (language, token.text) {
        // Two `#[derive]` become one, `extern` becomes `extern "C"`, and `pub(in crate)` loses a word.
        (Language::Rust, b"derive") => is_sign(previous, b"["),
        (Language::Rust, b"\"C\"") => previous.is_some_and(|it| it.is_word("extern")),
        (Language::Rust, b"in") => is_sign(previous, b"("),
        (Language::Rust, b"where") => is_sign(next, b"{;="),
        (Language::Rust, b"<") => is_sign(next, b">"),
        (Language::Rust, b">") => is_sign(previous, b"<"),
        // A type's first `&` may be left out.
        (Language::JavaScript, b"&") => !is_sign(previous, b"&") && !is_sign(next, b"&"),
        // gofmt writes each of the two kinds of build constraint from the other.
        (Language::Go, comment) if token.kind == Kind::Comment => {
            comment.starts_with(b"//go:build") || comment[2..].trim_ascii_start().starts_with(b"+build")
        }
        // clang-format names a namespace at its end.
        (Language::C, comment) if token.kind == Kind::Comment => {
            is_sign(previous, b"};") && comment.contains_str("namespace")
        }
        _ => false,
    }
}
