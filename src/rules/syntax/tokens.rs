//! Cuts a text into words, signs, strings and comments.

use bstr::ByteSlice;

use super::language::{Language, is_keyword};
use super::{numbers, strings};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    Number,
    /// A sign is one byte, but for a shell's backslash with what it escapes.
    Sign,
    /// A string includes its prefix and its quotes. A regular expression, a here-document and a block of YAML are
    /// strings too.
    String,
    Comment,
}

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a [u8],
    /// The spacing since the token before, line breaks included.
    pub gap: &'a [u8],
    pub line: usize,
    pub last_line: usize,
}

impl Token<'_> {
    pub fn is_sign(&self, signs: &[u8]) -> bool {
        self.kind == Kind::Sign && signs.contains(&self.text[0])
    }

    pub fn is_word(&self, word: &str) -> bool {
        self.kind == Kind::Word && self.text == word.as_bytes()
    }

    /// Whether a value can end with it.
    pub fn ends_value(&self) -> bool {
        match self.kind {
            Kind::Word => !is_keyword(self.text),
            Kind::Number | Kind::String => true,
            Kind::Sign | Kind::Comment => self.is_sign(b")]}"),
        }
    }
}

pub struct Tokens<'a> {
    language: Language,
    text: &'a [u8],
    at: usize,
    line: usize,
    line_start: usize,
    /// The last token that was no comment.
    previous: Option<Token<'a>>,
    /// A string that this line has announced, and that begins on the next.
    block: Option<strings::Block<'a>>,
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

pub fn word_length(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| is_word_byte(byte)).count()
}

/// Gives the length of the first line, without the spacing at its end.
pub fn line_length(text: &[u8]) -> usize {
    text.lines().next().unwrap_or_default().trim_ascii_end().len()
}

impl<'a> Tokens<'a> {
    pub fn new(language: Language, text: &'a [u8]) -> Self {
        let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
        Self { language, text, at: 0, line: 0, line_start: 0, previous: None, block: None }
    }

    fn advance(&mut self, length: usize) -> &'a [u8] {
        let passed = &self.text[self.at..self.at + length];
        for end in memchr::memchr_iter(b'\n', passed) {
            self.line += 1;
            self.line_start = self.at + end + 1;
        }
        self.at += length;
        passed
    }

    fn take(&mut self, kind: Kind, gap: &'a [u8], length: usize) -> Token<'a> {
        let line = self.line;
        let text = self.advance(length);
        let token = Token { kind, text, gap, line, last_line: self.line - usize::from(text.ends_with(b"\n")) };
        if kind != Kind::Comment {
            self.previous = Some(token);
        }
        token
    }

    fn comment_length(&self, rest: &[u8], follows_space: bool) -> Option<usize> {
        let is_line_comment = match self.language {
            Language::Python => rest.starts_with(b"#"),
            Language::Shell | Language::Yaml | Language::Script => follows_space && rest.starts_with(b"#"),
            Language::Sql => rest.starts_with(b"--"),
            // A style sheet's `url(http://…)` needs no quotes.
            Language::Css => follows_space && rest.starts_with(b"//"),
            language => language.has_c_comments() && rest.starts_with(b"//"),
        };
        if is_line_comment {
            return Some(line_length(rest));
        }
        if !rest.starts_with(b"/*") || !(self.language.has_c_comments() || self.language == Language::Sql) {
            return None;
        }
        let mut depth = 1;
        let mut at = 2;
        while depth > 0 && at < rest.len() {
            if rest[at..].starts_with(b"*/") {
                depth -= 1;
                at += 1;
            } else if rest[at..].starts_with(b"/*") && self.language == Language::Rust {
                depth += 1;
                at += 1;
            }
            at += 1;
        }
        Some(at)
    }

    fn classify(&self, rest: &[u8], gap: &[u8]) -> (Kind, usize) {
        if let Some(length) = self.comment_length(rest, !gap.is_empty() || self.at == self.line_start) {
            return (Kind::Comment, length);
        }
        if let Some(length) = strings::length(self.language, rest, self.previous, gap.is_empty()) {
            return (Kind::String, length);
        }
        // Rust's `pair.0.1` has two fields, and the dots of `...5` are one sign.
        let follows_dot = gap.is_empty() && self.previous.is_some_and(|it| it.is_sign(b"."));
        let number = if self.language == Language::Rust { 0 } else { numbers::length(rest) };
        if number > 0 && !(follows_dot && rest[0] == b'.') {
            return (Kind::Number, number);
        }
        match word_length(rest) {
            0 if self.language == Language::Shell && rest[0] == b'\\' => (Kind::Sign, rest.len().min(2)),
            0 => (Kind::Sign, 1),
            length => (Kind::Word, length),
        }
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let rest = &self.text[self.at..];
        if self.language == Language::Data {
            if rest.is_empty() {
                return None;
            }
            return Some(self.take(Kind::String, b"", rest.len()));
        }
        let spacing = rest.len() - rest.trim_ascii_start().len();
        if let Some(line_end) = rest[..spacing].find_byte(b'\n')
            && let Some(block) = self.block.take()
            && let length @ 1.. = block.length(&rest[line_end + 1..])
        {
            let gap = self.advance(line_end + 1);
            return Some(self.take(Kind::String, gap, length));
        }
        let gap = self.advance(spacing);
        let rest = &self.text[self.at..];
        if rest.is_empty() {
            return None;
        }
        let (kind, length) = self.classify(rest, gap);
        if kind == Kind::Sign && self.block.is_none() {
            self.block = strings::Block::announced(self.language, &self.text[self.line_start..self.at], rest);
        }
        Some(self.take(kind, gap, length))
    }
}
