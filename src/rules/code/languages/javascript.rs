//! JavaScript, with both kinds of module. TypeScript shares all of this.

use tree_sitter::Node;

use super::{Family, Language, Module, USUAL};
use crate::rules::RepoPath;
use crate::rules::code::files::{Files, folders_above, from_folder, with_ending};
use crate::rules::code::manifests::entries;
use crate::rules::code::source::{Source, child, children};
use crate::rules::code::{Chain, Import, Start};

pub static JAVASCRIPT: Language = Language {
    endings: &["js", "jsx", "mjs", "cjs"],
    grammar: || tree_sitter_javascript::LANGUAGE.into(),
    patterns: &[tree_sitter_javascript::TAGS_QUERY, SHARED_PATTERNS, PATTERNS],
    ..SHARED
};

pub const SHARED: Language = Language {
    family: Family::JavaScript,
    functions: &[
        "function_declaration",
        "function_expression",
        "generator_function",
        "generator_function_declaration",
        "arrow_function",
        "method_definition",
        "for_statement",
        "for_in_statement",
        "catch_clause",
    ],
    types: &[
        "class",
        "class_declaration",
        "abstract_class_declaration",
        "interface_declaration",
        "enum_declaration",
        "object",
        "object_type",
    ],
    modules: &["internal_module"],
    imports,
    locate,
    is_private,
    ..USUAL
};

pub const SHARED_PATTERNS: &str = r#"
(variable_declarator name: (identifier) @variable) @definition
(variable_declarator name: (identifier) @variable value: (new_expression constructor: (_) @holds))
(variable_declarator name: (identifier) @variable value: (call_expression function: (_) @holds))
(method_definition name: (_) @name) @definition
(assignment_expression left: (member_expression object: (this) property: (_) @variable))
((assignment_expression left: (member_expression object: (_) @_in property: (_) @export)) @definition
  (#any-of? @_in "exports" "module.exports"))
((assignment_expression left: (_) @_in right: (object [(pair key: (_) @export) (method_definition name: (_) @export)] @definition))
  (#eq? @_in "module.exports"))
(shorthand_property_identifier_pattern) @variable
(pair_pattern key: (property_identifier) @label)
(pair_pattern value: (identifier) @variable)
(array_pattern (identifier) @variable)
(rest_pattern (identifier) @parameter)
(assignment_pattern left: (identifier) @variable)
(for_in_statement left: (identifier) @variable)
(catch_clause parameter: (identifier) @variable)
(arrow_function parameter: (identifier) @parameter)
(pair key: (property_identifier) @variable)
(statement_identifier) @label
"#;

const PATTERNS: &str = "
(formal_parameters (identifier) @parameter)
(field_definition property: (_) @name) @definition
(class_heritage (_) @base)
(jsx_attribute (property_identifier) @label)
";

const ENDINGS: [&str; 13] = [
    "",
    ".ts",
    ".tsx",
    ".js",
    ".jsx",
    ".mjs",
    ".cjs",
    ".d.ts",
    ".json",
    "/index.ts",
    "/index.tsx",
    "/index.js",
    "/index.jsx",
];

fn imports(source: Source, node: Node) -> Vec<Import> {
    match node.kind() {
        "import_statement" => of_import(source, node),
        "export_statement" => of_export(source, node).into_iter().map(Import::public).collect(),
        "variable_declarator" => of_require(source, node).unwrap_or_default(),
        "call_expression" => Vec::from_iter(required(source, node).map(|module| for_effect(node, &module))),
        "default" => Vec::from_iter(of_default(source, node)),
        "shorthand_property_identifier" => Vec::from_iter(of_shorthand(source, node)),
        _ => Vec::new(),
    }
}

/// Returns an import that gives the file no name.
fn for_effect(node: Node, module: &str) -> Import {
    Import::at(node, Some(""), Chain::in_module(module, &[]))
}

fn of_import(source: Source, node: Node) -> Vec<Import> {
    let clause = child(node, "import_clause").or(child(node, "import_require_clause"));
    let string = node.child_by_field_name("source").or(clause.and_then(|it| it.child_by_field_name("source")));
    let Some(module) = string.map(|string| source.unquoted(string)) else { return Vec::new() };
    let Some(clause) = clause else { return vec![for_effect(node, &module)] };
    let mut imports = Vec::new();
    for part in children(clause) {
        match part.kind() {
            "identifier" => {
                let names: &[&str] = if clause.kind() == "import_clause" { &["default"] } else { &[] };
                imports.push(Import::at(part, Some(&source.text(part)), Chain::in_module(&module, names)));
            }
            "namespace_import" => {
                let name = child(part, "identifier").map(|name| source.text(name)).unwrap_or_default();
                imports.push(Import::at(part, Some(&name), Chain::in_module(&module, &[])));
            }
            _ => imports.extend(specifiers(source, part, &Start::Module(module.clone()))),
        }
    }
    imports
}

fn specifiers(source: Source, list: Node, start: &Start) -> Vec<Import> {
    let mut imports = Vec::new();
    for item in children(list) {
        if let Some(name) = source.field(item, "name") {
            let alias = source.field(item, "alias");
            imports.push(Import::at(item, Some(alias.as_ref().unwrap_or(&name)), Chain::new(start.clone(), &[&name])));
        }
    }
    imports
}

fn of_export(source: Source, node: Node) -> Vec<Import> {
    let module = node.child_by_field_name("source").map(|string| source.unquoted(string));
    match (child(node, "export_clause"), module) {
        (Some(list), module) => specifiers(source, list, &module.map_or(Start::Scope, Start::Module)),
        (None, Some(module)) => {
            let name = child(node, "namespace_export").and_then(|it| child(it, "identifier")).map(|it| source.text(it));
            vec![Import::at(node, name.as_deref(), Chain::in_module(&module, &[]))]
        }
        (None, None) => Vec::new(),
    }
}

/// Reads the keyword of `export default`, so that the value after it is walked like any other.
fn of_default(source: Source, keyword: Node) -> Option<Import> {
    if keyword.parent()?.kind() != "export_statement" {
        return None;
    }
    let value = keyword.next_named_sibling()?;
    let name = if value.kind() == "identifier" { Some(source.text(value)) } else { source.field(value, "name") };
    let target = name.map_or(Chain::new(Start::Value, &[]), |name| Chain::new(Start::Scope, &[&name]));
    Some(Import::at(keyword, Some("default"), target).public())
}

/// Reads a lone name in `module.exports = { … }`.
fn of_shorthand(source: Source, node: Node) -> Option<Import> {
    if source.field(node.parent()?.parent()?, "left")? != "module.exports" {
        return None;
    }
    let name = source.text(node);
    Some(Import::at(node, Some(&name), Chain::new(Start::Scope, &[&name])).public())
}

/// Returns the module of `require("…")` or `import("…")`.
fn required(source: Source, call: Node) -> Option<String> {
    if !matches!(source.bytes(call.child_by_field_name("function")?), b"require" | b"import") {
        return None;
    }
    Some(source.unquoted(child(call.child_by_field_name("arguments")?, "string")?))
}

fn of_require(source: Source, node: Node) -> Option<Vec<Import>> {
    let module = required(source, node.child_by_field_name("value")?)?;
    let pattern = node.child_by_field_name("name")?;
    if pattern.kind() == "identifier" {
        return Some(vec![Import::at(pattern, Some(&source.text(pattern)), Chain::in_module(&module, &[]))]);
    }
    let mut imports = Vec::new();
    for item in children(pattern).into_iter().filter(|item| item.is_named() && !item.is_extra()) {
        let name = source.field(item, "key").unwrap_or(source.text(item));
        let alias = source.field(item, "value");
        imports.push(Import::at(item, Some(alias.as_ref().unwrap_or(&name)), Chain::in_module(&module, &[&name])));
    }
    Some(imports)
}

fn is_private(_: Source, node: Node) -> bool {
    let mut around = std::iter::successors(node.parent(), Node::parent).take(4);
    !around.any(|outer| outer.kind() == "export_statement")
}

fn locate(files: &dyn Files, from: &RepoPath, name: &str) -> Option<Module> {
    if name.starts_with('.') {
        return file_at(files, &from.parent(), name).map(Module::of_file);
    }
    let package = name.split('/').take(if name.starts_with('@') { 2 } else { 1 }).collect::<Vec<_>>().join("/");
    let mut module = Module::default();
    for folder in folders_above(from) {
        if module.entries.is_empty() {
            module.entries = entries(files, &folder.join(b"package.json"), |listed| listed == package);
        }
        // By custom, `@/` and `~/` stand for a project's sources, and a workspace keeps its packages in one folder.
        let ways = match name.strip_prefix("@/").or(name.strip_prefix("~/")) {
            Some(way) => vec![format!("src/{way}"), way.to_owned()],
            None if name.starts_with("src/") => vec![name.to_owned()],
            None if name == package => {
                let folder = package.rsplit('/').next().unwrap_or_default();
                vec![format!("packages/{folder}/src"), format!("packages/{folder}")]
            }
            None => Vec::new(),
        };
        if module.files.is_empty() {
            module.files.extend(ways.iter().find_map(|way| file_at(files, &folder, way)));
        }
    }
    if module.files.is_empty() && module.entries.is_empty() { None } else { Some(module) }
}

fn file_at(files: &dyn Files, folder: &RepoPath, way: &str) -> Option<RepoPath> {
    let found = with_ending(files, &from_folder(folder, way), &ENDINGS);
    // TypeScript is imported by the name of what it is compiled to.
    found.or_else(|| with_ending(files, &from_folder(folder, way.strip_suffix("js")?), &["ts", "tsx", "d.ts"]))
}
