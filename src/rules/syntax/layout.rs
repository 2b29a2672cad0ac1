//! What of a text's lines has a meaning: their tokens, and whatever spacing and commas the language minds.

use std::ops::Range;

use bstr::ByteSlice;

use super::language::{Gaps, Language, has_tags};
use super::tokens::{Kind, Token, Tokens, is_word_byte};

/// The smallest thing that has a meaning. Two texts with the same atoms differ only in layout.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Atom<'a> {
    Code(&'a [u8]),
    /// A word or a sign of a comment.
    Comment(&'a [u8]),
    /// As much of a string as lies on one line.
    String(&'a [u8]),
    Indentation(&'a [u8]),
    Gap(&'a [u8]),
    /// Two signs stand together, as in `--`.
    Doubled,
    LineBreak,
    /// Markdown's two spaces at the end of a line.
    HardBreak,
    /// The first blank line after a paragraph of Markdown.
    ParagraphEnd,
    Comma(Comma),
    /// A list's last item has no comma, and would mean the same with one.
    OpenEnd,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Comma {
    /// It has a meaning, as in `timeout = 30,`.
    Fixed,
    /// The list's closing bracket follows.
    Last,
    /// A further item follows. Without the comma that would be an error, or else a part of the item before.
    Between { is_plainly_due: bool },
}

struct Bracket {
    sign: u8,
    /// A first comma would turn what it holds into a tuple.
    holds_one_value: bool,
}

/// The chosen lines of a text, as far as they have a meaning.
pub struct Layout<'a> {
    /// The atoms are in order, each with its line.
    atoms: Vec<(usize, Atom<'a>)>,
}

struct UnsettledComma {
    /// It has this index among the atoms.
    index: usize,
    follows_string: bool,
}

struct Reader<'a, 'w> {
    language: Language,
    has_tags: bool,
    wanted: &'w [Range<usize>],
    atoms: Vec<(usize, Atom<'a>)>,
    brackets: Vec<Bracket>,
    /// The last token that was no comment.
    previous: Option<Token<'a>>,
    /// This is the last comma, until the token after it shows what kind it is.
    comma: Option<UnsettledComma>,
    /// There were this many atoms just after `previous`.
    after_previous: usize,
    is_in_directive: bool,
}

impl<'a> Layout<'a> {
    /// Reads the `wanted` lines, which must be in order.
    pub fn of(language: Language, text: &'a [u8], wanted: &[Range<usize>]) -> Self {
        let language = if language == Language::Notebook { Language::Json } else { language };
        let mut reader = Reader {
            language,
            has_tags: has_tags(language, text),
            wanted,
            atoms: Vec::new(),
            brackets: Vec::new(),
            previous: None,
            comma: None,
            after_previous: 0,
            is_in_directive: false,
        };
        let end = wanted.last().map_or(0, |lines| lines.end);
        for token in Tokens::new(language, text) {
            reader.read(token);
            if token.line >= end && token.kind != Kind::Comment {
                break;
            }
        }
        Self { atoms: reader.atoms }
    }

    fn on(&self, lines: Range<usize>) -> Vec<Atom<'a>> {
        let start = self.atoms.partition_point(|(line, _)| *line < lines.start);
        let on_lines = self.atoms[start..].iter().take_while(|(line, _)| *line < lines.end);
        let mut atoms: Vec<_> = on_lines.map(|(_, atom)| *atom).collect();
        // Whatever is done to whole lines, a line break stays at their end.
        if let Some(last) = atoms.iter().rposition(|atom| !matches!(atom, Atom::Comment(_)))
            && matches!(atoms[last], Atom::LineBreak | Atom::Gap(_))
        {
            atoms.remove(last);
        }
        atoms
    }

    /// Whether these lines of this text mean what those of a later one do.
    pub fn means_the_same(&self, lines: Range<usize>, later: &Self, later_lines: Range<usize>) -> bool {
        let mut old = &self.on(lines)[..];
        let mut new = &later.on(later_lines)[..];
        loop {
            let (old_step, new_step) = match (old.first(), new.first()) {
                (None, None) => return true,
                (Some(Atom::Comma(_)), Some(Atom::Comma(_))) => (1, 1),
                (Some(a), Some(b)) if a == b => (1, 1),
                // An item has come after the last, or the last has gone.
                (Some(Atom::OpenEnd), Some(Atom::Comma(Comma::Between { .. })))
                | (Some(Atom::Comma(Comma::Between { .. })), Some(Atom::OpenEnd)) => (1, 1),
                (Some(Atom::OpenEnd | Atom::Comma(Comma::Last)), _) => (1, 0),
                (_, Some(Atom::OpenEnd | Atom::Comma(Comma::Last | Comma::Between { is_plainly_due: true }))) => (0, 1),
                _ => return false,
            };
            old = &old[old_step..];
            new = &new[new_step..];
        }
    }
}

/// Whether a byte of a comment makes one word with the like bytes beside it. Between tags, what looks like a comment
/// may be text with an address in it.
fn joins_in_comment(byte: u8, has_tags: bool) -> bool {
    if has_tags { !byte.is_ascii_whitespace() } else { is_word_byte(byte) }
}

fn is_hard_break(gap: &[u8]) -> bool {
    gap.find_iter("\n").count() == 1 && gap.lines().next().is_some_and(|trailing| trailing.ends_with(b"  "))
}

impl<'a> Reader<'a, '_> {
    fn is_wanted(&self, line: usize) -> bool {
        let next = self.wanted.partition_point(|lines| lines.end <= line);
        self.wanted.get(next).is_some_and(|lines| lines.contains(&line))
    }

    fn push(&mut self, line: usize, atom: Atom<'a>) {
        if self.is_wanted(line) {
            self.atoms.push((line, atom));
        }
    }

    fn read(&mut self, token: Token<'a>) {
        if token.kind == Kind::Comment {
            let has_tags = self.has_tags;
            for (offset, line) in token.text.lines().enumerate() {
                let words = line.chunk_by(|&a, &b| joins_in_comment(a, has_tags) && joins_in_comment(b, has_tags));
                for word in words.filter(|word| !word[0].is_ascii_whitespace()) {
                    self.push(token.line + offset, Atom::Comment(word));
                }
            }
            return;
        }
        let starts_line = self.previous.is_none_or(|previous| previous.last_line < token.line);
        if let Some(previous) = self.previous {
            self.look_back(previous, token);
        }
        if starts_line {
            let is_continued = self.previous.is_some_and(|previous| previous.is_sign(b"\\"));
            self.is_in_directive = token.is_sign(b"#") || (self.is_in_directive && is_continued);
            let is_in_brackets = self.language == Language::Python && !self.brackets.is_empty();
            if self.language.minds_indentation() && !is_in_brackets {
                let indentation = token.gap.rsplit_once_str("\n").map_or(token.gap, |(_, after)| after);
                self.push(token.line, Atom::Indentation(indentation));
            }
        }
        self.take(token);
        self.previous = Some(token);
        self.after_previous = self.atoms.len();
    }

    fn take(&mut self, token: Token<'a>) {
        if token.kind == Kind::String {
            for (offset, line) in token.text.lines_with_terminator().enumerate() {
                self.push(token.line + offset, Atom::String(line));
            }
            return;
        }
        if token.is_sign(b",") {
            let follows_string = self.previous.is_some_and(|previous| previous.kind == Kind::String);
            if self.is_wanted(token.line) && !self.previous.is_some_and(|previous| previous.is_sign(b",;([{")) {
                self.comma = Some(UnsettledComma { index: self.atoms.len(), follows_string });
            }
            self.push(token.line, Atom::Comma(Comma::Fixed));
            return;
        }
        self.push(token.line, Atom::Code(token.text));
        if token.is_sign(b"([{") {
            let is_call = self.previous.is_some_and(|previous| previous.ends_value() || previous.is_sign(b"!>"));
            let holds_one_value = match (self.language, token.text[0]) {
                (Language::Python | Language::Rust, b'(') => !is_call,
                (Language::Python, b'[') => is_call,
                _ => false,
            };
            self.brackets.push(Bracket { sign: token.text[0], holds_one_value });
        } else if token.is_sign(b")]}") {
            self.brackets.pop();
        }
    }

    /// Notes what lies between two tokens. That goes on the line of the first, before any comment there.
    fn look_back(&mut self, previous: Token<'a>, next: Token<'a>) {
        let is_list_end = next.is_sign(b")]}") && self.brackets.last().is_some_and(|it| !it.holds_one_value);
        if previous.is_sign(b",") {
            self.settle_comma(next, is_list_end);
        }
        let between = if previous.last_line == next.line {
            self.gap(previous, next)
        } else if self.language == Language::Markdown && is_hard_break(next.gap) {
            Some(Atom::HardBreak)
        } else if self.minds_break(previous, next) {
            Some(Atom::LineBreak)
        } else if self.language.gaps() == Gaps::Separate {
            Some(Atom::Gap(b" "))
        } else {
            None
        };
        let is_open_end = is_list_end && !previous.is_sign(b",;([{");
        if self.is_wanted(previous.last_line) {
            if let Some(atom) = between {
                self.atoms.insert(self.after_previous, (previous.last_line, atom));
            }
            if is_open_end {
                self.atoms.insert(self.after_previous, (previous.last_line, Atom::OpenEnd));
            }
        }
        if self.language == Language::Markdown && next.line > previous.last_line + 1 {
            self.push(previous.last_line + 1, Atom::ParagraphEnd);
        }
    }

    fn settle_comma(&mut self, next: Token, is_list_end: bool) {
        let mut sign = None;
        let mut makes_tuple = false;
        if let Some(bracket) = self.brackets.last_mut() {
            sign = Some(bracket.sign);
            makes_tuple = bracket.holds_one_value;
            bracket.holds_one_value = false;
        }
        let Some(UnsettledComma { index, follows_string }) = self.comma.take() else { return };
        let comma = if is_list_end {
            Comma::Last
        } else if makes_tuple || next.is_sign(b")]}") {
            Comma::Fixed
        } else {
            let is_item = next.kind != Kind::Sign || next.is_sign(b"{");
            let joins_strings = follows_string && next.kind == Kind::String;
            let is_in_list = match self.language {
                Language::Json | Language::Sql => true,
                _ => matches!(sign, Some(b'(' | b'[')) && !joins_strings && self.language.gaps() == Gaps::Nothing,
            };
            Comma::Between { is_plainly_due: is_item && is_in_list }
        };
        self.atoms[index].1 = Atom::Comma(comma);
    }

    fn gap(&self, previous: Token, next: Token<'a>) -> Option<Atom<'a>> {
        if next.gap.is_empty() {
            let is_doubled = previous.is_sign(b"+-&|*/") && previous.text == next.text;
            return if is_doubled { Some(Atom::Doubled) } else { None };
        }
        let is_between_values = !previous.is_sign(b":=-,[{") && !next.is_sign(b":=]}#");
        // `#define F (x)` is another macro than `#define F(x)`.
        let is_text = self.has_tags || (self.language == Language::C && self.is_in_directive);
        let gaps = if is_text { Gaps::Separate } else { self.language.gaps() };
        match gaps {
            Gaps::Nothing => None,
            Gaps::Content if is_between_values => Some(Atom::Gap(next.gap)),
            Gaps::Content | Gaps::Separate => Some(Atom::Gap(b" ")),
        }
    }

    fn minds_break(&self, previous: Token, next: Token) -> bool {
        let bracket = self.brackets.last().map(|bracket| bracket.sign);
        match self.language {
            Language::C => self.is_in_directive || next.is_sign(b"#"),
            Language::Python => bracket.is_none(),
            Language::JavaScript if self.has_tags => true,
            Language::Go | Language::JavaScript | Language::Kotlin => {
                matches!(bracket, None | Some(b'{')) && !previous.is_sign(b",;{=") && !next.is_sign(b"}.")
            }
            language => language.minds_line_breaks(),
        }
    }
}
