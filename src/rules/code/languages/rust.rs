//! Rust.

use tree_sitter::Node;

use super::{Family, Language, Module, USUAL};
use crate::rules::RepoPath;
use crate::rules::code::files::{Files, folders_above, from_folder, with_ending};
use crate::rules::code::manifests::entries;
use crate::rules::code::source::{Source, child, children};
use crate::rules::code::{Chain, Import, Start};

pub static RUST: Language = Language {
    family: Family::Rust,
    endings: &["rs"],
    grammar: || tree_sitter_rust::LANGUAGE.into(),
    patterns: &[tree_sitter_rust::TAGS_QUERY, PATTERNS],
    functions: &["function_item", "function_signature_item", "closure_expression"],
    types: &["struct_item", "union_item", "enum_item", "trait_item", "impl_item"],
    modules: &["mod_item"],
    imports,
    locate,
    is_private,
    sees_private: |user, definer| user == definer || user.below(&folder_of_module(definer)).is_some(),
    has_bare_modules: true,
    has_open_types: true,
    ..USUAL
};

const PATTERNS: &str = r#"
(const_item name: (_) @name type: (_) @holds) @definition
(static_item name: (_) @name type: (_) @holds) @definition
(field_declaration name: (_) @name type: (_) @holds) @definition
(enum_variant name: (_) @name) @definition
(function_signature_item name: (_) @name) @definition
(associated_type name: (_) @name) @definition
(macro_definition name: (_) @macro) @definition
(macro_invocation macro: (identifier) @member)
(field_initializer field: (field_identifier) @member)
(field_pattern name: (field_identifier) @member)
(parameter pattern: (identifier) @parameter type: (_) @holds)
(type_parameter name: (_) @parameter)
(closure_parameters (identifier) @parameter)
(let_declaration pattern: (identifier) @variable)
(let_declaration pattern: (identifier) @variable type: (_) @holds)
(let_declaration pattern: (identifier) @variable !type value: (struct_expression name: (_) @holds))
(let_declaration pattern: (identifier) @variable !type value: (call_expression function: (scoped_identifier) @holds))
(shorthand_field_identifier) @variable
(for_expression pattern: (identifier) @variable)
([(tuple_pattern (identifier) @variable) (slice_pattern (identifier) @variable) (match_pattern . (identifier) @variable)
  (tuple_struct_pattern "(" (identifier) @variable) (field_pattern pattern: (identifier) @variable)
  (ref_pattern (identifier) @variable) (mut_pattern (identifier) @variable) (reference_pattern (identifier) @variable)
  (captured_pattern . (identifier) @variable)]
  (#match? @variable "^[a-z_]"))
(lifetime (identifier) @label)
(label (identifier) @label)
(impl_item trait: (_) @base)
"#;

/// The module that `mod name;` declares has this before its name.
const DECLARED: &str = "mod ";

/// How deeply the lists of a `use` are followed.
const MAX_LISTS: usize = 16;

fn imports(source: Source, node: Node) -> Vec<Import> {
    let mut imports = Vec::new();
    if !matches!(node.kind(), "use_declaration" | "mod_item" | "extern_crate_declaration") {
        return imports;
    }
    match (node.kind(), source.field(node, "name")) {
        ("use_declaration", _) => {
            if let Some(tree) = node.child_by_field_name("argument") {
                read_use(source, tree, &[], 0, &mut imports);
            }
        }
        ("mod_item", Some(name)) if node.child_by_field_name("body").is_none() => {
            imports.push(Import::at(node, Some(&name), Chain::in_module(&format!("{DECLARED}{name}"), &[])));
        }
        ("extern_crate_declaration", Some(name)) => {
            let alias = source.field(node, "alias");
            imports.push(Import::at(node, Some(alias.as_ref().unwrap_or(&name)), Chain::in_module(&name, &[])));
        }
        _ => {}
    }
    for import in &mut imports {
        import.is_private = child(node, "visibility_modifier").is_none();
    }
    imports
}

/// Reads one part of a `use`, which comes after the names of `prefix`.
fn read_use(source: Source, node: Node, prefix: &[String], depth: usize, imports: &mut Vec<Import>) {
    let path = match node.kind() {
        "use_list" => None,
        "scoped_use_list" | "use_as_clause" => source.field(node, "path"),
        _ => Some(source.text(node)),
    };
    let mut names = prefix.to_vec();
    for name in path.iter().flat_map(|path| path.split("::")).map(str::trim) {
        if !matches!(name, "" | "*" | "self") {
            names.push(name.to_owned());
        }
    }
    let list = if node.kind() == "use_list" { Some(node) } else { node.child_by_field_name("list") };
    if let Some(list) = list {
        for item in children(list).into_iter().filter(|item| item.is_named() && !item.is_extra()) {
            if depth < MAX_LISTS {
                read_use(source, item, &names, depth + 1, imports);
            }
        }
        return;
    }
    let alias = source.field(node, "alias");
    let name = if node.kind() == "use_wildcard" { None } else { alias.as_deref().or(names.last().map(String::as_str)) };
    imports.push(Import::at(node, name, Chain { start: Start::Scope, names: names.clone() }));
}

fn is_private(_: Source, node: Node) -> bool {
    node.kind().ends_with("_item") && child(node, "visibility_modifier").is_none()
}

/// Returns the folder in which the modules are that this file declares.
fn folder_of_module(path: &RepoPath) -> RepoPath {
    let is_root = matches!(path.parent().name(), b"tests" | b"examples" | b"benches" | b"bin")
        && path.parent().parts().filter(|&part| part == b"src").count() == usize::from(path.parent().name() == b"bin");
    if is_root || matches!(path.name(), b"mod.rs" | b"lib.rs" | b"main.rs" | b"build.rs") {
        return path.parent();
    }
    RepoPath::cleaned(path.as_bytes().strip_suffix(b".rs").unwrap_or_default())
}

fn locate(files: &dyn Files, from: &RepoPath, name: &str) -> Option<Module> {
    if let Some(name) = name.strip_prefix(DECLARED) {
        let folders = [folder_of_module(from), from.parent()];
        let mut paths = folders.iter().map(|it| with_ending(files, &it.join(name.as_bytes()), &[".rs", "/mod.rs"]));
        return paths.find_map(|path| path.filter(|path| path != from)).map(Module::of_file);
    }
    let roots = |folder: &RepoPath| {
        let mut paths = vec![folder.join(b"lib.rs"), folder.join(b"main.rs")];
        paths.retain(|path| files.exists(path));
        if paths.is_empty() { None } else { Some(Module { files: paths, entries: Vec::new() }) }
    };
    match name {
        "crate" => {
            let mut folders = folders_above(from).take_while(|it| !files.exists(&it.join(b"Cargo.toml")));
            Some(folders.find_map(|folder| roots(&folder)).unwrap_or(Module::of_file(from.clone())))
        }
        "super" => {
            let folder = folder_of_module(from).parent();
            with_ending(files, &folder, &["/mod.rs", ".rs"]).map(Module::of_file).or_else(|| roots(&folder))
        }
        _ => dependency(files, from, name),
    }
}

fn dependency(files: &dyn Files, from: &RepoPath, name: &str) -> Option<Module> {
    let is_its = |package: &str| package.replace('-', "_") == name;
    let mut manifests = folders_above(from).map(|it| it.join(b"Cargo.toml")).filter(|path| files.exists(path));
    let nearest = manifests.next()?;
    let library = |folder: RepoPath| with_ending(files, &folder, &["/src/lib.rs"]);
    if is_its(&files.outline(&nearest)?.package) {
        return library(nearest.parent()).map(Module::of_file);
    }
    let mut module = Module::of_entries(entries(files, &nearest, is_its))?;
    // The entry may take its version or its folder from the workspace's.
    for workspace in manifests {
        module.entries.extend(entries(files, &workspace, is_its));
    }
    for entry in &module.entries {
        if let Some(folder) = entry.import().map(|import| import.target.name()).filter(|folder| !folder.is_empty()) {
            module.files.extend(library(from_folder(&entry.path.parent(), folder)));
        }
    }
    Some(module)
}
