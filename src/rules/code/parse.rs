//! Runs a language's parser and its queries on a text, within limits.

use std::ops::ControlFlow;

use bstr::ByteSlice;
use rustc_hash::{FxHashMap, FxHashSet};
use tree_sitter::{Node, ParseOptions, Parser, Query, QueryCursor, QueryCursorOptions, StreamingIterator, Tree};

use super::languages::{Language, language_of};
use super::manifests::manifest_of;
use super::{Outline, walk};
use crate::rules::RepoPath;

/// A syntax tree takes some thirty times the memory of its text.
pub const MAX_BYTES: usize = 1 << 20;

/// tree-sitter reports its progress every hundred steps. Real code takes less than one step for each byte.
const BYTES_FOR_A_REPORT: usize = 25;
const FREE_REPORTS: usize = 200;

/// How many matches of a query may be unfinished at once.
const MAX_OPEN_MATCHES: u32 = 256;

/// Why a file was passed over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Obstacle {
    #[strum(to_string = "it is larger than 1 MiB")]
    Size,
    #[strum(to_string = "it takes too much work to parse")]
    Work,
    #[strum(to_string = "it is binary, UTF-16 or too large for the journal")]
    NoText,
}

/// What the queries say of a name that is being defined.
#[derive(Clone, Copy)]
pub(super) struct Tag<'tree> {
    pub role: Role,
    /// The whole definition.
    pub node: Node<'tree>,
    pub owner: Option<Node<'tree>>,
    pub holds: Option<Node<'tree>>,
}

/// Where several patterns match one name, the last of these wins.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Role {
    Variable,
    Parameter,
    Definition,
    Namespace,
    Macro,
    /// It is defined for the whole file, although it is written as a member.
    Export,
}

/// What the queries have captured, by the ids of the nodes.
#[derive(Default)]
pub(super) struct Tags<'tree> {
    pub definitions: FxHashMap<usize, Tag<'tree>>,
    /// These names are neither defined nor used, such as that of an argument.
    pub labels: FxHashSet<usize>,
    /// These are members, although no dot comes before them.
    pub members: FxHashSet<usize>,
    pub bases: FxHashSet<usize>,
    pub package: Option<Node<'tree>>,
}

/// Returns `None` for a file that is neither code nor a manifest.
pub fn outline(path: &RepoPath, text: &[u8]) -> Option<Result<Outline, Obstacle>> {
    let manifest = manifest_of(path);
    let language = language_of(path);
    if manifest.is_none() && language.is_none() {
        return None;
    }
    if text.len() > MAX_BYTES {
        return Some(Err(Obstacle::Size));
    }
    if text.contains(&0) {
        return Some(Err(Obstacle::NoText));
    }
    match manifest {
        Some(manifest) => Some(Ok(manifest.outline(&text.to_str_lossy()))),
        None => language.map(|language| of_code(language, text)),
    }
}

fn of_code(language: &Language, text: &[u8]) -> Result<Outline, Obstacle> {
    let tree = parse(language, text).ok_or(Obstacle::Work)?;
    let tags = tags(language.query(), &tree, text).ok_or(Obstacle::Work)?;
    walk::outline(language, &tree, &tags, text).ok_or(Obstacle::Work)
}

/// Counts the reports of progress that are left for one text.
struct Allowance(usize);

impl Allowance {
    fn new(text: &[u8]) -> Self {
        Self(FREE_REPORTS + text.len() / BYTES_FOR_A_REPORT)
    }

    fn spend(&mut self) -> ControlFlow<()> {
        self.0 = self.0.saturating_sub(1);
        if self.0 == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

fn parse(language: &Language, text: &[u8]) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&(language.grammar)()).ok()?;
    let mut allowance = Allowance::new(text);
    parser.parse_with_options(
        &mut |offset, _| text.get(offset..).unwrap_or_default(),
        None,
        Some(ParseOptions::new().progress_callback(&mut |_| allowance.spend())),
    )
}

fn tags<'tree>(query: &Query, tree: &'tree Tree, text: &[u8]) -> Option<Tags<'tree>> {
    let mut tags = Tags::default();
    let mut allowance = Allowance::new(text);
    let mut cursor = QueryCursor::new();
    cursor.set_match_limit(MAX_OPEN_MATCHES);
    {
        let mut report = |_: &_| allowance.spend();
        let options = QueryCursorOptions::new().progress_callback(&mut report);
        let mut matches = cursor.matches_with_options(query, tree.root_node(), text, options);
        while let Some(found) = matches.next() {
            let names = query.capture_names();
            tags.add(found.captures().iter().map(|capture| (names[capture.index as usize], capture.node)));
        }
    }
    if allowance.0 == 0 { None } else { Some(tags) }
}

impl<'tree> Tags<'tree> {
    /// Takes in the captures of one match. `languages/mod.rs` says what their names mean.
    fn add<'q>(&mut self, captures: impl Iterator<Item = (&'q str, Node<'tree>)>) {
        let mut names = Vec::new();
        let mut whole = None;
        let mut owner = None;
        let mut holds = None;
        for (capture, node) in captures {
            match capture {
                "name" => names.push((node, Role::Definition)),
                "variable" => names.push((node, Role::Variable)),
                "parameter" => names.push((node, Role::Parameter)),
                "namespace" => names.push((node, Role::Namespace)),
                "macro" => names.push((node, Role::Macro)),
                "export" => names.push((node, Role::Export)),
                "owner" => owner = Some(node),
                "holds" => holds = Some(node),
                "label" => _ = self.labels.insert(node.id()),
                "member" => _ = self.members.insert(node.id()),
                "base" => _ = self.bases.insert(node.id()),
                "package" => _ = self.package.get_or_insert(node),
                _ if capture.starts_with("definition") => whole = Some(node),
                _ => {}
            }
        }
        for (name, role) in names {
            let new = Tag { role, node: whole.unwrap_or(name), owner, holds };
            let tag = self.definitions.entry(name.id()).or_insert(new);
            if role > tag.role {
                tag.role = role;
            }
            if tag.node == name {
                tag.node = new.node;
            }
            tag.owner = tag.owner.or(owner);
            tag.holds = tag.holds.or(holds);
        }
    }
}
