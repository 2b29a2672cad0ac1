//! A file at one moment, and its exact translation to and from lines.
//!
//! In the weave every text line ends in a newline, so that appending to a file that lacks its last
//! one alters no line. A file that counts as one line is a token with no newline.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::rules::RepoPath;

/// Above this a file counts as one line, which bounds the memory that its weave takes.
pub(super) const MAX_LINES: usize = 2_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Regular,
    Executable,
    Symlink,
}

impl Mode {
    /// Reads the mode from `st_mode` or from a git tree entry's mode.
    pub fn from_bits(bits: u32) -> Self {
        if bits & libc::S_IFMT == libc::S_IFLNK {
            Self::Symlink
        } else if bits & 0o100 != 0 {
            Self::Executable
        } else {
            Self::Regular
        }
    }

    pub fn git_bits(self) -> u32 {
        match self {
            Self::Regular => 0o100_644,
            Self::Executable => 0o100_755,
            Self::Symlink => 0o120_000,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Body {
    Text(#[serde(with = "super::bytes")] Vec<u8>),
    /// The file is binary or too large. The token stands for its content, and holds no newline.
    Whole(String),
}

impl Body {
    /// NUL marks a binary file, except after the byte order mark of UTF-16 or UTF-32.
    pub fn is_text(bytes: &[u8]) -> bool {
        let wide = [&b"\xff\xfe"[..], b"\xfe\xff", b"\0\0\xfe\xff"].iter().any(|mark| bytes.starts_with(mark));
        (wide || memchr::memchr(0, bytes).is_none())
            && (bytes.len() <= MAX_LINES || memchr::memchr_iter(b'\n', bytes).count() <= MAX_LINES)
    }

    pub fn empty() -> Self {
        Self::Text(Vec::new())
    }
}

/// All that a file is apart from its lines.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub exists: bool,
    pub path: RepoPath,
    pub mode: Mode,
    /// The last line has this many bytes of line ending in the weave that it lacks in the file.
    pub unterminated: u8,
}

/// The parts of a [`Shape`], which sessions change and `HEAD` catches up with one by one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Exists,
    Path,
    Mode,
    Ending,
}

impl Part {
    pub const ALL: [Self; 4] = [Self::Exists, Self::Path, Self::Mode, Self::Ending];

    pub fn differs(self, a: &Shape, b: &Shape) -> bool {
        match self {
            Self::Exists => a.exists != b.exists,
            Self::Path => a.path != b.path,
            Self::Mode => a.mode != b.mode,
            Self::Ending => a.unterminated != b.unterminated,
        }
    }

    pub fn copy(self, from: &Shape, to: &mut Shape) {
        match self {
            Self::Exists => to.exists = from.exists,
            Self::Path => to.path = from.path.clone(),
            Self::Mode => to.mode = from.mode,
            Self::Ending => to.unterminated = from.unterminated,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub path: RepoPath,
    /// Where there is no file, this is `None` and the body is empty.
    pub mode: Option<Mode>,
    pub body: Body,
}

impl Snapshot {
    pub fn absent(path: RepoPath) -> Self {
        Self { path, mode: None, body: Body::empty() }
    }

    /// The shape, and the text with its last line terminated like the one before it.
    pub(super) fn normalized(&self) -> (Shape, Cow<'_, [u8]>) {
        let (text, ending) = match &self.body {
            Body::Whole(token) => (token.as_bytes(), &b""[..]),
            Body::Text(text) if text.is_empty() || text.ends_with(b"\n") => (&text[..], &b""[..]),
            Body::Text(text) => {
                let dos = memchr::memrchr(b'\n', text).is_some_and(|end| text[..end].ends_with(b"\r"));
                (&text[..], if dos { &b"\r\n"[..] } else { b"\n" })
            }
        };
        let shape = Shape {
            exists: self.mode.is_some(),
            path: self.path.clone(),
            mode: self.mode.unwrap_or(Mode::Regular),
            unterminated: ending.len() as u8,
        };
        (shape, if ending.is_empty() { text.into() } else { [text, ending].concat().into() })
    }

    pub(super) fn from_lines<'a>(shape: &Shape, lines: impl Iterator<Item = &'a [u8]>) -> Self {
        if !shape.exists {
            return Self::absent(shape.path.clone());
        }
        let mut text = Vec::new();
        for line in lines {
            text.extend_from_slice(line);
        }
        let body = if text.is_empty() || text.ends_with(b"\n") {
            let ending = if text.ends_with(b"\r\n") { 2 } else { 1 };
            text.truncate(text.len().saturating_sub(usize::from(shape.unterminated).min(ending)));
            Body::Text(text)
        } else {
            Body::Whole(String::from_utf8_lossy(&text).into_owned())
        };
        Self { path: shape.path.clone(), mode: Some(shape.mode), body }
    }
}

/// A snapshot that is ready to be compared line by line.
pub struct Normalized<'a> {
    body: &'a Body,
    shape: Shape,
    text: Cow<'a, [u8]>,
}

impl<'a> Normalized<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (shape, text) = snapshot.normalized();
        Self { body: &snapshot.body, shape, text }
    }

    pub(super) fn text(&self) -> Text<'_> {
        Text { shape: self.shape.clone(), lines: lines(self.body, &self.text) }
    }
}

/// One version of a file, as lines.
pub(super) struct Text<'a> {
    pub shape: Shape,
    pub lines: Vec<&'a [u8]>,
}

impl Text<'_> {
    /// Compares all but the paths.
    pub fn is_same_as(&self, other: &Self) -> bool {
        if !self.shape.exists || !other.shape.exists {
            return self.shape.exists == other.shape.exists;
        }
        self.lines == other.lines
            && ![Part::Mode, Part::Ending].iter().any(|part| part.differs(&self.shape, &other.shape))
    }

    pub fn is_one_token(&self) -> bool {
        self.lines.first().is_some_and(|line| !line.ends_with(b"\n"))
    }
}

/// Splits what [`Snapshot::normalized`] gave.
pub(super) fn lines<'a>(body: &Body, text: &'a [u8]) -> Vec<&'a [u8]> {
    if matches!(body, Body::Whole(_)) {
        return vec![text];
    }
    let mut lines = Vec::new();
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text) {
        lines.push(&text[start..=end]);
        start = end + 1;
    }
    lines
}
