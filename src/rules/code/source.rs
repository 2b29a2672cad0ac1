//! Reads text and lines off the nodes of a syntax tree.

use std::borrow::Cow;

use bstr::ByteSlice;
use tree_sitter::Node;

use super::outline::{Chain, Import, Lines, Reach, Start};
use super::words::is_word_byte;

/// A type or a callee is named within this many bytes of its node's start.
const MAX_CHAIN_BYTES: usize = 200;

/// These may come before the name of a type, and aren't part of it.
const MODIFIERS: [&str; 9] = ["mut", "dyn", "impl", "new", "const", "struct", "await", "public", "virtual"];

#[derive(Clone, Copy)]
pub struct Source<'a>(pub &'a [u8]);

impl<'a> Source<'a> {
    pub fn bytes(self, node: Node) -> &'a [u8] {
        self.0.get(node.byte_range()).unwrap_or_default()
    }

    pub fn text(self, node: Node) -> Cow<'a, str> {
        self.bytes(node).to_str_lossy()
    }

    pub fn field(self, node: Node, field: &str) -> Option<Cow<'a, str>> {
        node.child_by_field_name(field).map(|child| self.text(child))
    }

    /// Returns a string's text without its quotes.
    pub fn unquoted(self, node: Node) -> String {
        self.text(node).trim_matches(['"', '\'', '`', '<', '>']).to_owned()
    }

    /// Returns the names that a node starts with, such as `a` and `B` for `&mut a::B<C>`.
    pub fn chain(self, node: Node) -> Option<Chain> {
        let bytes = self.bytes(node);
        let text = bytes[..bytes.len().min(MAX_CHAIN_BYTES)].to_str_lossy();
        let mut rest = text.as_ref();
        let mut names = Vec::new();
        loop {
            if names.is_empty() {
                rest = rest.trim_start_matches([' ', '&', '*', ':']);
            }
            let (word, after) = rest.split_at(rest.bytes().take_while(|&byte| is_word_byte(byte)).count());
            if word.is_empty() {
                return None;
            }
            rest = after;
            if names.is_empty() && MODIFIERS.contains(&word) && rest.starts_with(' ') {
                continue;
            }
            names.push(word);
            match rest.strip_prefix("::").or(rest.strip_prefix('.')) {
                Some(after) => rest = after,
                None => break,
            }
        }
        match names[..] {
            [own, ref members @ ..] if is_own(own.as_bytes()) => Some(Chain::new(Start::Own, members)),
            _ => Some(Chain::new(Start::Scope, &names)),
        }
    }
}

/// Whether the word stands for the object or the type that the code is in.
pub fn is_own(word: &[u8]) -> bool {
    matches!(word, b"self" | b"this" | b"Self" | b"cls")
}

pub fn lines(node: Node) -> Lines {
    let first = node.start_position().row;
    let end = node.end_position();
    // A node that takes in its line's ending stops at the start of the next line.
    let last = if end.column == 0 { end.row.saturating_sub(1) } else { end.row };
    first..=last.max(first)
}

pub fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

pub fn child<'tree>(node: Node<'tree>, kind: &str) -> Option<Node<'tree>> {
    node.children(&mut node.walk()).find(|child| child.kind() == kind)
}

impl Import {
    /// Makes an import that stands at `item`. The walk fills in its statement and its reach.
    pub(super) fn at(item: Node, name: Option<&str>, target: Chain) -> Self {
        Self {
            name: name.map(str::to_owned),
            target,
            lines: lines(item),
            statement: lines(item),
            reach: Reach::File,
            is_private: true,
        }
    }

    #[must_use]
    pub(super) fn public(self) -> Self {
        Self { is_private: false, ..self }
    }
}
