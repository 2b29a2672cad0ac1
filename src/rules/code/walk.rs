//! Goes through a syntax tree once, and makes its outline.
//!
//! The queries have said which names are being defined. Every other name is a use. Chains are read from the order of
//! the tokens and not from the tree's shape, so they are found alike in every language, in a macro and in broken code.

use tree_sitter::{Node, Tree};

use super::languages::Language;
use super::outline::{Chain, Definition, Kind, Lines, Outline, Reach, Start, Use};
use super::parse::{Role, Tag, Tags};
use super::signature::{Call, Signature};
use super::source::{Source, child, is_own, lines};

/// Finding a node's parent takes a step for each level above it.
const MAX_DEPTH: usize = 2000;

const MAX_CHAIN: usize = 8;

const ARGUMENTS: [&str; 4] = ["arguments", "argument_list", "value_arguments", "token_tree"];

/// Where the parser has given up, a name after one of these is still being defined.
const DEFINERS: [&str; 9] = ["def", "class", "fn", "struct", "enum", "func", "function", "interface", "fun"];

/// The owner of the macros, which are found like members: with no import, in any file within reach.
const MACROS: &str = "!";

/// A function, a type or a module that the walk is inside.
struct Frame {
    node: usize,
    lines: Lines,
    kind: FrameKind,
    /// The type that its code is in.
    within: Option<String>,
    has_name: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum FrameKind {
    Function,
    Type,
    Module,
}

/// What the last tokens were.
enum Before {
    Other,
    Definer,
    /// A chain, or a call of it. `is_callee` says that the last use is this very token.
    Chain {
        chain: Chain,
        is_callee: bool,
    },
    /// A dot after that chain.
    Dot(Chain),
}

struct Walk<'a> {
    language: &'a Language,
    tags: &'a Tags<'a>,
    source: Source<'a>,
    outline: Outline,
    frames: Vec<Frame>,
    /// The lists of arguments that the walk is inside, each with what is being called.
    calls: Vec<(usize, Chain)>,
    before: Before,
}

/// Returns `None` for a tree that is nested too deeply.
pub fn outline<'a>(language: &'a Language, tree: &'a Tree, tags: &'a Tags<'a>, text: &'a [u8]) -> Option<Outline> {
    let mut walk = Walk {
        language,
        tags,
        source: Source(text),
        outline: Outline::default(),
        frames: Vec::new(),
        calls: Vec::new(),
        before: Before::Other,
    };
    walk.outline.has_errors = tree.root_node().has_error();
    walk.outline.package = tags.package.map(|node| walk.source.text(node).into_owned()).unwrap_or_default();
    let mut cursor = tree.walk();
    let mut ancestors = Vec::<Node>::new();
    loop {
        let node = cursor.node();
        if walk.enter(node, ancestors.last().copied()) && cursor.goto_first_child() {
            ancestors.push(node);
            if ancestors.len() > MAX_DEPTH {
                return None;
            }
            continue;
        }
        walk.leave(node);
        while !cursor.goto_next_sibling() {
            let Some(parent) = ancestors.pop() else { return Some(walk.outline) };
            cursor.goto_parent();
            walk.leave(parent);
        }
    }
}

impl Walk<'_> {
    /// Says whether the node's children are to be walked.
    fn enter(&mut self, node: Node, parent: Option<Node>) -> bool {
        let kind = node.kind();
        if (node.is_extra() && !node.is_error()) || self.tags.package == Some(node) || self.add_imports(node) {
            return false;
        }
        if self.tags.bases.contains(&node.id())
            && let Some(within) = self.within()
            && let Some(base) = self.source.chain(node)
        {
            self.outline.bases.push((within, base));
        }
        if node.child_count() == 0 {
            self.read_token(node, parent);
        } else if ARGUMENTS.contains(&kind) {
            self.read_call(node);
        } else if self.language.functions.contains(&kind) {
            self.push_frame(node, FrameKind::Function);
        } else if self.language.types.contains(&kind) {
            self.push_frame(node, FrameKind::Type);
        } else if self.language.modules.contains(&kind) {
            self.push_frame(node, FrameKind::Module);
        }
        true
    }

    fn leave(&mut self, node: Node) {
        self.frames.pop_if(|frame| frame.node == node.id());
        if let Some((_, chain)) = self.calls.pop_if(|(list, _)| *list == node.id()) {
            self.before = Before::Chain { chain, is_callee: false };
        }
    }

    fn within(&self) -> Option<String> {
        self.frames.last().and_then(|frame| frame.within.clone())
    }

    fn push_frame(&mut self, node: Node, kind: FrameKind) {
        let mut within = self.within();
        if kind != FrameKind::Function {
            let name = node.child_by_field_name("name").or(node.child_by_field_name("type"));
            let chain = name.or(child(node, "type_identifier")).and_then(|name| self.source.chain(name));
            within = Some(chain.map(|chain| chain.name().to_owned()).unwrap_or_default());
        }
        self.frames.push(Frame { node: node.id(), lines: lines(node), kind, within, has_name: false });
    }

    /// Says whether the node was a statement of imports.
    fn add_imports(&mut self, node: Node) -> bool {
        let imports = (self.language.imports)(self.source, node);
        if imports.is_empty() {
            return false;
        }
        let scope = self.frames.iter().rfind(|frame| frame.kind != FrameKind::Type);
        let modules = self.frames.iter().filter(|frame| frame.kind == FrameKind::Module).count();
        for mut import in imports {
            import.statement = lines(node);
            if let Some(frame) = scope {
                import.reach = Reach::Lines(frame.lines.clone());
            }
            // From a module within a file, `super` leads back to that file.
            let names = &mut import.target.names;
            names.drain(..names.iter().take(modules).take_while(|name| *name == "super").count());
            let line = *import.lines.start();
            self.outline.uses.push(Use {
                chain: import.target.clone(),
                line,
                within: None,
                call: None,
                is_import: true,
            });
            self.outline.imports.push(import);
        }
        self.before = Before::Other;
        true
    }

    fn read_call(&mut self, list: Node) {
        let Before::Chain { chain, is_callee: true } = &self.before else { return };
        self.calls.push((list.id(), chain.clone()));
        let mut call = Call::read(self.source, list);
        if let Some(call) = &mut call
            && list.kind() == "value_arguments"
            && list.next_sibling().is_some()
        {
            call.add_block();
        }
        if let Some(used) = self.outline.uses.last_mut() {
            used.call = call;
        }
    }

    fn read_token(&mut self, node: Node, parent: Option<Node>) {
        let text = self.source.bytes(node);
        if text.is_empty() {
            return;
        }
        let before = std::mem::replace(&mut self.before, Before::Other);
        let is_name = node.kind().contains("identifier") || matches!(node.kind(), "crate" | "super");
        let is_after_dot = matches!(before, Before::Dot(_));
        if matches!(text, b"." | b"::" | b"->" | b"?.") && !node.is_named() || node.kind() == "optional_chain" {
            self.before = match before {
                Before::Chain { chain, .. } => Before::Dot(chain),
                // An arrow also comes before a result's type, and two colons before a global name.
                _ if text == b"->" || parent.is_some_and(|parent| parent.child(0) == Some(node) && text == b"::") => {
                    Before::Other
                }
                _ => Before::Dot(Chain::new(Start::Value, &[])),
            };
            // In these languages an arrow is never followed by a member.
            if text == b"->" && !self.language.has_pointers {
                self.before = Before::Other;
            }
        } else if is_own(text) && !is_after_dot && self.within().is_some() {
            self.before = Before::Chain { chain: Chain::new(Start::Own, &[]), is_callee: false };
        } else if is_name && !self.tags.labels.contains(&node.id()) {
            self.read_name(node, before);
        } else if DEFINERS.contains(&node.kind()) && parent.is_some_and(|parent| parent.is_error()) {
            self.before = Before::Definer;
        }
    }

    fn read_name(&mut self, node: Node, before: Before) {
        let name = self.source.text(node).into_owned();
        let mut tag = self.tags.definitions.get(&node.id()).copied();
        if matches!(before, Before::Definer) {
            tag = tag.or(Some(Tag { role: Role::Export, node, owner: None, holds: None }));
        }
        let mut chain = match before {
            Before::Dot(chain) if chain.names.len() < MAX_CHAIN => chain,
            Before::Dot(_) => Chain::new(Start::Value, &[]),
            _ => Chain::new(Start::Scope, &[]),
        };
        if let Some(tag) = tag {
            self.define(node, name, tag, &chain);
            return;
        }
        if self.tags.members.contains(&node.id()) {
            self.add_use(node, Chain::new(Start::Value, &[&name]));
            if !self.source.0[node.end_byte()..].starts_with(b"!") {
                return;
            }
        }
        chain.names.push(name);
        self.add_use(node, chain.clone());
        self.before = Before::Chain { chain, is_callee: true };
    }

    fn add_use(&mut self, node: Node, chain: Chain) {
        let line = node.start_position().row;
        self.outline.uses.push(Use { chain, line, within: self.within(), call: None, is_import: false });
    }

    /// `prefix` is what stands before the name, as `self` does in `self.total = 0`.
    fn define(&mut self, node: Node, name: String, tag: Tag, prefix: &Chain) {
        // C names a type in the same way where it defines it and where it uses it.
        if self.language.has_pointers && self.is_mere_mention(node) {
            self.add_use(node, Chain::new(Start::Scope, &[&name]));
            return;
        }
        // A definition's name is inside its own frame, and belongs to the one around that.
        let has_own_frame = self.frames.last().is_some_and(|frame| {
            let is_its_head = tag.node.kind() == "function_declarator" && frame.kind == FrameKind::Function;
            frame.node == tag.node.id() || (is_its_head && !frame.has_name)
        });
        let (outer, own) = self.frames.split_at(self.frames.len() - usize::from(has_own_frame));
        let line = node.start_position().row;
        let mut definition = Definition {
            name,
            header: line..=line,
            lines: own.first().map_or(lines(tag.node), |frame| frame.lines.clone()),
            reach: Reach::File,
            owner: None,
            kind: match own.first() {
                _ if tag.role == Role::Namespace => Kind::Namespace,
                Some(frame) if frame.kind != FrameKind::Function => Kind::Type,
                _ => Kind::Other,
            },
            is_private: tag.role != Role::Export && (self.language.is_private)(self.source, tag.node),
            signature: None,
            holds: tag.holds.and_then(|holds| self.source.chain(holds)),
        };
        self.place(&mut definition, tag, prefix, outer.last());
        self.add_signature(&mut definition, tag.node);
        if has_own_frame && let Some(frame) = self.frames.last_mut() {
            frame.has_name = true;
            if frame.kind == FrameKind::Function && definition.owner.is_some() {
                frame.within.clone_from(&definition.owner);
            }
        }
        self.outline.define(definition);
    }

    fn is_mere_mention(&self, name: Node) -> bool {
        name.parent().is_some_and(|it| it.kind().ends_with("_specifier") && it.child_by_field_name("body").is_none())
    }

    /// Decides whose member a definition is, and where it can be used bare.
    fn place(&self, definition: &mut Definition, tag: Tag, prefix: &Chain, around: Option<&Frame>) {
        let is_in_function = around.is_some_and(|frame| frame.kind == FrameKind::Function);
        if tag.role == Role::Export {
            return;
        }
        if tag.role == Role::Parameter && !is_in_function {
            definition.reach = Reach::Lines(definition.header.clone());
        } else if tag.role == Role::Macro {
            definition.owner = Some(MACROS.to_owned());
        } else if let Some(owner) = tag.owner {
            definition.owner = Some(self.source.chain(owner).map(|chain| chain.name().to_owned()).unwrap_or_default());
            definition.reach = Reach::Nowhere;
        } else if prefix.start != Start::Scope || !prefix.names.is_empty() {
            let named = prefix.names.iter().rfind(|name| *name != "prototype").cloned();
            let own = if prefix.start == Start::Own { self.within() } else { None };
            definition.owner = Some(named.or(own).unwrap_or_default());
            definition.reach = Reach::Nowhere;
        } else if let Some(frame) = around {
            definition.reach = Reach::Lines(frame.lines.clone());
            if !is_in_function {
                definition.owner.clone_from(&frame.within);
            }
            if frame.kind == FrameKind::Type && !self.language.has_bare_members {
                definition.reach = Reach::Nowhere;
            }
        }
    }

    fn add_signature(&self, definition: &mut Definition, node: Node) {
        let value = node.child_by_field_name("value").or(node.child_by_field_name("right"));
        let function = value.filter(|value| self.language.functions.contains(&value.kind())).unwrap_or(node);
        let list = function.child_by_field_name("parameters");
        let list = list.or(child(function, "function_value_parameters")).or(child(function, "primary_constructor"));
        let Some(list) = list else { return };
        let mut results = ["return_type", "result", "returns", "type"].into_iter();
        let result = results.find_map(|field| function.child_by_field_name(field));
        let last = list.end_position().row.max(result.map_or(0, |result| result.end_position().row));
        definition.header = *definition.header.start()..=last;
        definition.signature = Signature::read(self.source, list, result);
        if definition.holds.is_none() {
            definition.holds = result.and_then(|result| self.source.chain(result));
        }
    }
}
