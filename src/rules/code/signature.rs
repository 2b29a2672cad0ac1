//! What a function takes, what a call passes, and whether the two fit. Lists are read by their commas, in any language.

use tree_sitter::Node;

use super::source::{Source, child, children};

/// A plain function of Python's may declare one of these as its result.
const AWAITABLES: [&str; 4] = ["Awaitable", "Coroutine", "Future", "Task"];

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    /// These leave out the receiver, such as `self`.
    parameters: Vec<Parameter>,
    takes_more: bool,
    takes_more_keywords: bool,
    result: String,
    is_async: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Parameter {
    name: String,
    /// Its type as written, without spaces.
    of_type: String,
    is_optional: bool,
    is_keyword_only: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Call {
    positional: usize,
    pub keywords: Vec<String>,
    /// It may pass more, as with `*rest`.
    is_open: bool,
    /// Python awaits its result, which a plain function's seldom allows. JavaScript may await any value.
    is_awaited: bool,
}

/// Returns the nodes between each two commas of a list in brackets.
fn items(list: Node) -> Vec<Vec<Node>> {
    let mut nodes = children(list);
    nodes.retain(|node| !node.is_extra() && !matches!(node.kind(), "(" | ")"));
    nodes.split(|node| node.kind() == ",").filter(|item| !item.is_empty()).map(<[Node]>::to_vec).collect()
}

fn without_spaces(source: Source, node: Option<Node>) -> String {
    node.map(|node| source.text(node).split_whitespace().collect()).unwrap_or_default()
}

fn has_default(item: &[Node]) -> bool {
    item.iter().any(|&node| node.kind() == "=" || node.kind().starts_with("optional") || child(node, "=").is_some())
}

/// Returns the first name in a parameter, past its type.
fn name_of(source: Source, mut node: Node) -> String {
    loop {
        let mut named = ["name", "pattern", "declarator", "left"].into_iter();
        let inner = named.find_map(|field| node.child_by_field_name(field));
        match inner.or_else(|| children(node).into_iter().find(|inner| inner.kind().ends_with("identifier"))) {
            Some(inner) => node = inner,
            None => return source.text(node).into_owned(),
        }
    }
}

impl Signature {
    /// Returns `None` for a list that isn't whole yet.
    pub(super) fn read(source: Source, list: Node, result: Option<Node>) -> Option<Self> {
        if list.has_error() {
            return None;
        }
        let mut signature = Self { result: without_spaces(source, result), ..Self::default() };
        signature.is_async = list.parent().is_some_and(|function| child(function, "async").is_some());
        let mut is_keyword_only = false;
        for (index, item) in items(list).into_iter().enumerate() {
            let text = source.text(item[0]);
            let first_word = text.split([' ', ':']).next().unwrap_or_default();
            let node = item
                .iter()
                .copied()
                .find(|node| node.kind().contains("parameter") && node.kind() != "parameter_modifiers");
            let node = node.unwrap_or(item[0]);
            let is_receiver = node.kind() == "self_parameter" || matches!(first_word, "self" | "cls" | "this");
            let is_rest = first_word == "vararg" || first_word == "params" || text.starts_with("...");
            if (index == 0 && is_receiver) || text == "void" || text == "/" {
                continue;
            } else if text.starts_with("**") {
                signature.takes_more_keywords = true;
            } else if text.starts_with('*') {
                signature.takes_more |= text != "*";
                is_keyword_only = true;
            } else if is_rest || node.kind().starts_with("variadic") || node.kind().starts_with("spread") {
                signature.takes_more = true;
            } else {
                let parameter = Parameter {
                    name: name_of(source, node),
                    of_type: without_spaces(source, node.child_by_field_name("type").or(child(node, "user_type"))),
                    is_optional: has_default(&item),
                    is_keyword_only,
                };
                // In Go, several names may share one type.
                let names = node.children_by_field_name("name", &mut node.walk()).count();
                signature.parameters.extend(std::iter::repeat_n(parameter, names.max(1)));
            }
        }
        Some(signature)
    }

    pub fn accepts(&self, call: &Call) -> bool {
        if call.is_awaited && !self.is_async && !AWAITABLES.iter().any(|name| self.result.contains(name)) {
            return false;
        }
        let positions = self.parameters.iter().filter(|parameter| !parameter.is_keyword_only).count();
        if call.positional > positions && !self.takes_more {
            return false;
        }
        let rest = &self.parameters[call.positional.min(positions)..];
        let are_known = call.keywords.iter().all(|keyword| rest.iter().any(|parameter| parameter.name == *keyword));
        let are_given = rest.iter().all(|parameter| parameter.is_optional || call.keywords.contains(&parameter.name));
        (are_known || self.takes_more_keywords) && (are_given || call.is_open)
    }

    /// Returns the types that differ between the two, among those of the result and of what the call passes.
    pub fn other_types<'a>(&'a self, other: &'a Self, call: &Call) -> Vec<[&'a str; 2]> {
        let mut pairs = vec![[self.result.as_str(), other.result.as_str()]];
        for (own, others) in self.parameters.iter().zip(&other.parameters).take(call.positional) {
            pairs.push([&own.of_type, &others.of_type]);
        }
        pairs.retain(|[own, others]| own != others && !own.is_empty() && !others.is_empty());
        pairs
    }
}

impl Call {
    /// Returns `None` where the arguments can't be counted.
    pub(super) fn read(source: Source, list: Node) -> Option<Self> {
        // Within a macro of Rust's, a closure's or a type's commas look like those of the list.
        let is_vague = list.kind() == "token_tree" && children(list).iter().any(|it| matches!(it.kind(), "|" | "<"));
        if list.has_error() || is_vague || !source.bytes(list).starts_with(b"(") {
            return None;
        }
        let around = list.parent().and_then(|call| call.parent());
        let mut call = Self { is_awaited: around.is_some_and(|node| node.kind() == "await"), ..Self::default() };
        for item in items(list) {
            let node = item[0];
            let is_named = match node.kind() {
                "keyword_argument" | "argument" => node.child_by_field_name("name").is_some(),
                "value_argument" => child(node, "=").is_some(),
                _ => false,
            };
            if is_named {
                call.keywords.push(name_of(source, node));
            } else if ["splat", "spread", "variadic", "pack_expansion"].iter().any(|sign| node.kind().contains(sign)) {
                call.is_open = true;
            } else {
                call.positional += 1;
            }
        }
        Some(call)
    }

    /// Counts a block after the brackets, which Kotlin passes as the last argument.
    pub(super) fn add_block(&mut self) {
        self.is_open = true;
    }
}
