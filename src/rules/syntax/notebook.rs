//! Reads a Jupyter notebook as the Python in its code cells, and all the rest.

use super::tokens::{Kind, Token, Tokens};
use super::wording::{Wording, digest};
use super::{Language, numbers};

/// A cell is an object in an array in the notebook's own object.
const CELL_DEPTH: usize = 3;

#[derive(Default)]
pub struct Notebook {
    pub python: String,
    /// For each line of `python`, this has the notebook's line that it begins on.
    pub lines: Vec<usize>,
    /// These are the digests of everything else, each with its line.
    pub words: Vec<(usize, u64)>,
}

#[derive(Default)]
struct Cell {
    is_code: bool,
    /// These are its strings, each with its line.
    source: Vec<(usize, String)>,
}

/// A formatter writes the whole notebook anew, and may spell its escapes in another way.
fn decoded(token: &Token) -> String {
    serde_json::from_slice(token.text).unwrap_or_else(|_| String::from_utf8_lossy(token.text).into_owned())
}

impl Notebook {
    pub fn read(text: &[u8]) -> Self {
        let mut notebook = Self::default();
        let mut cell = Cell::default();
        let mut key = String::new();
        let mut depth = 0_usize;
        let mut tokens = Tokens::new(Language::Json, text).peekable();
        while let Some(token) = tokens.next() {
            if token.is_sign(b"{[") {
                depth += 1;
            } else if token.is_sign(b"}]") {
                if depth == CELL_DEPTH {
                    notebook.add(std::mem::take(&mut cell));
                    key.clear();
                }
                depth = depth.saturating_sub(1);
            } else if token.kind == Kind::Number {
                notebook.words.push((token.line, digest(numbers::spelling(token.text, false))));
            } else if token.kind == Kind::String {
                let string = decoded(&token);
                if depth == CELL_DEPTH && tokens.peek().is_some_and(|next| next.is_sign(b":")) {
                    key = string;
                    continue;
                }
                match key.as_str() {
                    "source" => cell.source.push((token.line, string)),
                    // ruff gives each cell that lacks an id a new one.
                    "id" => {}
                    _ => {
                        if key == "cell_type" && string == "code" {
                            cell.is_code = true;
                        }
                        notebook.words.push((token.line, digest(string)));
                    }
                }
            } else if token.text != b"null" && token.kind != Kind::Sign {
                notebook.words.push((token.line, digest(token.text)));
            }
        }
        notebook.add(cell);
        notebook
    }

    fn add(&mut self, cell: Cell) {
        for (line, string) in cell.source {
            if !cell.is_code {
                let words = Wording::of_text(Language::Prose, string.as_bytes()).words;
                self.words.extend(words.into_iter().map(|(_, word)| (line, word)));
                continue;
            }
            for piece in string.split_inclusive('\n') {
                if self.python.is_empty() || self.python.ends_with('\n') {
                    self.lines.push(line);
                    // A magic or a shell command is no Python, and may leave a bracket open.
                    if piece.starts_with('!') || piece.strip_prefix('%').is_some_and(|rest| !rest.starts_with(' ')) {
                        self.python.push('#');
                    }
                }
                self.python.push_str(piece);
            }
        }
        if !self.python.is_empty() && !self.python.ends_with('\n') {
            self.python.push('\n');
        }
    }
}
