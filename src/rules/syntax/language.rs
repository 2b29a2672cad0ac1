//! Which language a file is in, and what its spacing means there.

use bstr::ByteSlice;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Python,
    Rust,
    Go,
    JavaScript,
    /// This also stands for C++, Java, C# and the others in which a semicolon ends each statement.
    C,
    /// This also stands for Swift and the others that have C's comments and end a statement with its line.
    Kotlin,
    Json,
    /// JSON with Python in its strings.
    Notebook,
    Css,
    Sql,
    Shell,
    /// Ruby, Lua, TOML and others in which lines have a meaning and their indentation has none.
    Script,
    /// HTML, XML and the templates that look like them.
    Markup,
    Markdown,
    Yaml,
    Prose,
    /// Tables, patches and snapshots, in which every byte counts.
    Data,
    /// Any other language is this. Its lines, its indentation and the spaces between its words are all taken to have a
    /// meaning.
    Unknown,
}

/// What the space between two tokens on a line means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gaps {
    Nothing,
    /// It matters whether there is one, as in `rm -r / tmp`.
    Separate,
    /// A value needs no quotes, so the spaces between its words are part of it.
    Content,
}

impl Language {
    /// Tells the language by the file's name, or else by the interpreter on its first line.
    pub fn of(name: &[u8], text: &[u8]) -> Self {
        let extension = name.rsplit_once_str(".").map_or(name, |(_, extension)| extension).to_ascii_lowercase();
        match extension.to_str().unwrap_or_default() {
            "py" | "pyi" | "pyw" | "bzl" | "bazel" | "star" => Self::Python,
            "rs" => Self::Rust,
            "go" => Self::Go,
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Self::JavaScript,
            "c" | "h" | "cc" | "cpp" | "cxx" | "hh" | "hpp" | "java" | "cs" | "proto" | "dart" => Self::C,
            "kt" | "kts" | "swift" | "groovy" | "gradle" => Self::Kotlin,
            "json" | "jsonc" | "json5" => Self::Json,
            "ipynb" => Self::Notebook,
            "css" | "scss" | "less" => Self::Css,
            "sql" => Self::Sql,
            "sh" | "bash" | "zsh" => Self::Shell,
            "rb" | "lua" | "pl" | "pm" | "php" | "toml" | "tf" | "ex" | "exs" | "r" | "zig" | "graphql" => Self::Script,
            "html" | "htm" | "xml" | "svg" | "vue" | "svelte" | "astro" => Self::Markup,
            "md" | "mdx" | "markdown" => Self::Markdown,
            "yml" | "yaml" => Self::Yaml,
            "txt" => Self::Prose,
            "csv" | "tsv" | "patch" | "diff" | "snap" => Self::Data,
            _ => Self::of_interpreter(text),
        }
    }

    fn of_interpreter(text: &[u8]) -> Self {
        let first_line = text.lines().next().unwrap_or_default();
        let Some(command) = first_line.strip_prefix(b"#!") else { return Self::Unknown };
        for word in command.split(|byte| !byte.is_ascii_alphabetic()) {
            match word {
                b"python" => return Self::Python,
                b"node" | b"deno" | b"bun" => return Self::JavaScript,
                b"sh" | b"bash" | b"dash" | b"zsh" => return Self::Shell,
                _ => {}
            }
        }
        Self::Unknown
    }

    pub(super) fn minds_indentation(self) -> bool {
        matches!(self, Self::Python | Self::Markdown | Self::Yaml | Self::Data | Self::Unknown)
    }

    pub(super) fn minds_line_breaks(self) -> bool {
        !matches!(self, Self::Rust | Self::C | Self::Json | Self::Css | Self::Sql | Self::Prose)
    }

    pub(super) fn gaps(self) -> Gaps {
        match self {
            Self::Css | Self::Shell | Self::Script | Self::Markup | Self::Markdown | Self::Prose => Gaps::Separate,
            Self::Yaml | Self::Data | Self::Unknown => Gaps::Content,
            _ => Gaps::Nothing,
        }
    }

    pub(super) fn has_c_comments(self) -> bool {
        matches!(self, Self::Rust | Self::Go | Self::JavaScript | Self::C | Self::Kotlin | Self::Json | Self::Css)
    }
}

/// Whether it may be JSX, whose code can't be told from the text between its tags without a parser.
pub(super) fn has_tags(language: Language, text: &[u8]) -> bool {
    language == Language::JavaScript && (text.contains_str("</") || text.contains_str("/>"))
}

/// Whether a value may follow this word, so that a bracket after it is no call and a slash no division.
pub(super) fn is_keyword(word: &[u8]) -> bool {
    #[rustfmt::skip]
    const KEYWORDS: &[&str] = &[
        "and", "assert", "await", "case", "default", "del", "delete", "do", "elif", "else", "except", "export", "for",
        "from", "if", "import", "in", "instanceof", "is", "let", "match", "mut", "not", "of", "or", "raise", "return",
        "throw", "typeof", "void", "while", "with", "yield",
    ];
    KEYWORDS.iter().any(|keyword| keyword.as_bytes() == word)
}
