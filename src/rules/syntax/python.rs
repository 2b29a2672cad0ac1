//! Python's statements: how deep each token lies in blocks, and which strings are docstrings.

use bstr::ByteSlice;

use super::tokens::{Kind, Token};

const BLOCK_WORDS: [&str; 12] =
    ["if", "elif", "else", "for", "while", "try", "except", "finally", "with", "def", "class", "async"];

/// Where one token stands.
#[derive(Clone, Copy, Default)]
pub struct Nesting {
    /// How many blocks it is in. The body of `if a: b` is in one.
    pub depth: usize,
    /// It is a string that is a statement by itself, whose spacing is formatted like a comment's.
    pub is_docstring: bool,
}

/// The width of the indentation that a gap ends with.
fn width(gap: &[u8]) -> usize {
    let indentation = gap.rsplit(|byte| b"\n\x0c".contains(byte)).next().unwrap_or_default();
    let mut width = 0;
    for &byte in indentation {
        width = if byte == b'\t' { width / 8 * 8 + 8 } else { width + 1 };
    }
    width
}

fn opens_block(token: &Token, next: Option<&Token>) -> bool {
    // `case` may be a variable too.
    let is_case = token.is_word("case") && !next.is_some_and(|next| next.is_sign(b":=.,"));
    is_case || BLOCK_WORDS.iter().any(|word| token.is_word(word))
}

/// Gives the place of each token.
pub fn places(tokens: &[Token]) -> Vec<Nesting> {
    let mut places = Vec::with_capacity(tokens.len());
    let mut widths = vec![0];
    let mut brackets = 0_usize;
    let mut depth = 0;
    let mut is_in_header = false;
    let mut starts_statement = true;
    for (index, token) in tokens.iter().enumerate() {
        let next = tokens.get(index + 1);
        // A backslash that is alone on its line continues nothing.
        let is_continued = index > 0 && tokens[index - 1].is_sign(b"\\") && !tokens[index - 1].gap.contains_str("\n");
        let starts_line = index == 0 || (brackets == 0 && token.gap.contains_str("\n") && !is_continued);
        if starts_line && token.kind != Kind::Comment && !token.is_sign(b"\\") {
            let width = width(token.gap);
            while widths.last().is_some_and(|&outer| outer >= width) {
                widths.pop();
            }
            depth = widths.len();
            widths.push(width);
            is_in_header = opens_block(token, next);
            starts_statement = true;
        }
        let is_alone = next.is_none_or(|it| it.line > token.last_line || it.kind == Kind::Comment || it.is_sign(b";"));
        places.push(Nesting { depth, is_docstring: token.kind == Kind::String && starts_statement && is_alone });

        let is_walrus = next.is_some_and(|next| next.is_sign(b"="));
        starts_statement = is_in_header && brackets == 0 && token.is_sign(b":") && !is_walrus;
        if starts_statement {
            is_in_header = false;
            depth += 1;
        } else if token.is_sign(b"([{") {
            brackets += 1;
        } else if token.is_sign(b")]}") {
            brackets = brackets.saturating_sub(1);
        }
    }
    places
}
