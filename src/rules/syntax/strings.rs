//! Finds where a string ends. One that is never closed takes the rest of its line, or of the file if it may span lines.

use bstr::ByteSlice;

use super::Language;
use super::tokens::{Kind, Token, line_length, word_length};

/// Strings are followed this deep inside one another's expressions.
const MAX_NESTING: usize = 16;

#[derive(Clone, Copy)]
struct Quoting<'a> {
    quote: &'a [u8],
    has_escapes: bool,
    spans_lines: bool,
    /// This begins an expression inside the string, as `${` does. It is empty where nothing does.
    expression: &'static [u8],
}

impl Quoting<'_> {
    const TEMPLATE: Self = Self { quote: b"`", has_escapes: true, spans_lines: true, expression: b"${" };

    /// Gives the offset just past the closing quote. The error is where a string that has none gives out.
    fn end(mut self, text: &[u8], mut at: usize, nesting: usize) -> Result<usize, usize> {
        while at < text.len() {
            let rest = &text[at..];
            if rest.starts_with(self.quote) {
                return Ok(at + self.quote.len());
            } else if rest[0] == b'\n' && !self.spans_lines {
                return Err(text[..at].trim_ascii_end().len());
            } else if rest[0] == b'\\' && self.has_escapes && !rest.starts_with(b"\\{") {
                at += if rest.starts_with(b"\\\r\n") { 3 } else { 2 };
            } else if self.expression == b"{" && rest.starts_with(b"{{") {
                at += 2;
            } else if !self.expression.is_empty() && rest.starts_with(self.expression) && nesting < MAX_NESTING {
                match expression_end(text, at + self.expression.len(), nesting + 1) {
                    Ok(end) => at = end,
                    Err(lost_at) => {
                        at = lost_at;
                        self.expression = b"";
                    }
                }
            } else {
                at += 1 + rest[1..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
            }
        }
        Err(text.len())
    }
}

/// Gives the offset just past the bracket that closes an expression in a string. The error is where it can't be
/// followed further.
fn expression_end(text: &[u8], mut at: usize, nesting: usize) -> Result<usize, usize> {
    let mut depth = 1;
    while at < text.len() && depth > 0 {
        let sign = &text[at..=at];
        at += 1;
        match sign {
            b"{" | b"(" => depth += 1,
            b"}" | b")" => depth -= 1,
            b"\\" => at += 1,
            b"`" => at = Quoting::TEMPLATE.end(text, at, nesting)?,
            b"'" | b"\"" => {
                let is_triple = text[at..].starts_with(&[sign[0]; 2]);
                let quote = &text[at - 1..][..if is_triple { 3 } else { 1 }];
                let inner = Quoting { quote, has_escapes: true, spans_lines: is_triple, expression: b"" };
                at = inner.end(text, at - 1 + quote.len(), nesting).or(Err(at))?;
            }
            _ => {}
        }
    }
    Ok(at.min(text.len()))
}

/// How many letters before a quote belong to the string, as in `rb"…"`.
fn prefix_length(language: Language, text: &[u8]) -> usize {
    let letters: &[u8] = match language {
        Language::Python => b"rbuftRBUFT",
        Language::Rust => b"rbc",
        Language::C => b"RLuU8@$",
        _ => return 0,
    };
    text.iter().take(3).take_while(|byte| letters.contains(byte)).count()
}

/// Gives the length of the string that the text starts with, if it starts with one. `is_attached` says that no space
/// lies after `previous`.
pub fn length(language: Language, text: &[u8], previous: Option<Token>, is_attached: bool) -> Option<usize> {
    let (prefix, rest) = text.split_at(prefix_length(language, text));
    match (language, *rest.first()?) {
        (Language::Rust, b'#' | b'"') if prefix.ends_with(b"r") => {
            let hashes = rest.iter().take_while(|&&byte| byte == b'#').count();
            if rest.get(hashes) != Some(&b'"') {
                return None;
            }
            let closer = [b"\"", &rest[..hashes]].concat();
            Some(past(text, prefix.len() + hashes + 1, &closer))
        }
        (Language::C, b'"') if prefix.ends_with(b"R") => {
            let name = &rest[1..][..word_length(&rest[1..])];
            Some(past(text, prefix.len() + 1, &[b")", name, b"\""].concat()))
        }
        // A lifetime has no second quote.
        (Language::Rust, b'\'') if !rest.starts_with(b"'\\") && rest[1..].chars().nth(1) != Some('\'') => None,
        (Language::Python | Language::Shell | Language::Sql, b'\'') => Some(quoted(language, text, prefix)),
        // This is an apostrophe, or a separator between digits.
        (_, b'\'') if is_attached && previous.is_some_and(|it| it.kind != Kind::Sign && it.ends_value()) => None,
        (_, b'\'' | b'"') | (Language::JavaScript | Language::Go | Language::Markdown, b'`') => {
            Some(quoted(language, text, prefix))
        }
        (Language::JavaScript, b'/') if !previous.is_some_and(|it| it.ends_value() || it.is_sign(b"<")) => {
            let follows_operand = previous.is_some_and(|it| it.is_sign(b"!+-")) && rest.starts_with(b"/ ");
            if follows_operand { None } else { Some(regex_length(text)) }
        }
        (Language::Script, b'[') if rest.starts_with(b"[[") => Some(past(text, 2, b"]]")),
        (Language::Markup, b'<') if rest.starts_with(b"<pre") => Some(past(text, 1, b"</pre")),
        (Language::Markup, b'<') if rest.starts_with(b"<textarea") => Some(past(text, 1, b"</textarea")),
        _ => None,
    }
}

fn past(text: &[u8], from: usize, closer: &[u8]) -> usize {
    text[from..].find(closer).map_or(text.len(), |at| from + at + closer.len())
}

fn quoted(language: Language, text: &[u8], prefix: &[u8]) -> usize {
    let rest = &text[prefix.len()..];
    let sign = rest[0];
    let has_triples = !matches!(
        language,
        Language::Rust | Language::Go | Language::JavaScript | Language::Json | Language::Shell | Language::Sql
    );
    let is_triple = has_triples && rest.starts_with(&[sign; 3]) && !prefix.contains(&b'@');
    let quote = &rest[..if is_triple { 3 } else { 1 }];
    let mut quoting = Quoting { quote, has_escapes: true, spans_lines: is_triple, expression: b"" };
    match (language, sign) {
        (Language::JavaScript, b'`') => quoting = Quoting::TEMPLATE,
        (Language::Python, _) if prefix.find_byteset(b"fFtT").is_some() => quoting.expression = b"{",
        (Language::Shell, b'"') => quoting = Quoting { spans_lines: true, expression: b"$(", ..quoting },
        (Language::Go, b'`') | (Language::Shell | Language::Sql, _) => {
            quoting = Quoting { spans_lines: true, has_escapes: false, ..quoting };
        }
        (Language::C, _) if prefix.contains(&b'@') => {
            quoting = Quoting { spans_lines: true, has_escapes: false, ..quoting };
        }
        (Language::Rust | Language::Script | Language::Unknown, b'"') => quoting.spans_lines = true,
        _ => {}
    }
    let (Ok(end) | Err(end)) = quoting.end(text, prefix.len() + quote.len(), 0);
    end
}

fn regex_length(text: &[u8]) -> usize {
    let mut is_in_class = false;
    let mut at = 1;
    while at < text.len() && text[at] != b'\n' {
        match text[at] {
            b'/' if !is_in_class => return at + 1 + word_length(&text[at + 1..]),
            b'\\' => at += 1,
            b'[' => is_in_class = true,
            b']' => is_in_class = false,
            _ => {}
        }
        at += 1;
    }
    text[..at.min(text.len())].trim_ascii_end().len()
}

/// A string of whole lines, which the line above announces.
pub enum Block<'a> {
    /// A here-document, up to the line with this word.
    Until(&'a [u8]),
    /// A block of YAML, which is indented further than this.
    Deeper(usize),
}

fn indentation(line: &[u8]) -> usize {
    line.len() - line.trim_ascii_start().len()
}

impl<'a> Block<'a> {
    /// Gives the block that the sign at the start of `rest` announces, if any. `before` is the line up to that sign.
    pub fn announced(language: Language, before: &[u8], rest: &'a [u8]) -> Option<Self> {
        match language {
            Language::Yaml if matches!(rest[0], b'|' | b'>') && before.ends_with(b" ") => {
                let options = rest[1..].iter().take_while(|byte| b"+-123456789".contains(byte)).count();
                let after = rest[1 + options..].trim_start_with(|sign| sign == ' ');
                let ends_line = matches!(after.first(), Some(b'\n' | b'\r' | b'#'));
                if ends_line { Some(Self::Deeper(indentation(before))) } else { None }
            }
            Language::Shell | Language::Script | Language::Unknown => {
                let is_shell = language == Language::Shell;
                let signs: &[u8] = if is_shell { b"-'\"\\ " } else { b"-~'\"" };
                let after = rest.strip_prefix(b"<<")?;
                let after = &after[after.iter().take(3).take_while(|byte| signs.contains(byte)).count()..];
                let name = &after[..word_length(after)];
                let is_name = name.first().is_some_and(u8::is_ascii_alphabetic);
                // A shell's `<<<` takes a word, and PHP's a here-document.
                let takes_a_word = is_shell && before.ends_with(b"<");
                if is_name && !takes_a_word { Some(Self::Until(name)) } else { None }
            }
            _ => None,
        }
    }

    pub fn length(&self, text: &[u8]) -> usize {
        let mut length = 0;
        for line in text.lines_with_terminator() {
            let words = line.trim_ascii_start();
            let has_ended = match *self {
                Self::Until(name) => words.strip_prefix(name).is_some_and(|after| line_length(after) <= 1),
                Self::Deeper(depth) => !words.is_empty() && indentation(line) <= depth,
            };
            if has_ended {
                break;
            }
            length += line.len();
        }
        length
    }
}
