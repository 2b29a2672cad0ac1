//! Go.

use tree_sitter::Node;

use super::{Family, Language, Module, Packages, USUAL};
use crate::rules::RepoPath;
use crate::rules::code::files::{Files, folders_above, from_folder};
use crate::rules::code::manifests::entries;
use crate::rules::code::source::{Source, child, children};
use crate::rules::code::{Chain, Import};

pub static GO: Language = Language {
    family: Family::Go,
    endings: &["go"],
    grammar: || tree_sitter_go::LANGUAGE.into(),
    patterns: &[tree_sitter_go::TAGS_QUERY, PATTERNS],
    functions: &["function_declaration", "method_declaration", "func_literal"],
    types: &["type_spec"],
    imports,
    locate,
    packages: Packages::Folders,
    has_open_types: true,
    ..USUAL
};

const PATTERNS: &str = "
(package_clause (package_identifier) @package)
(method_declaration receiver: (parameter_list (parameter_declaration type: (_) @owner)) name: (_) @name) @definition
(type_alias name: (_) @name type: (_) @holds) @definition
(const_spec name: (identifier) @variable) @definition
(var_spec name: (identifier) @variable type: (_)? @holds) @definition
(field_declaration name: (field_identifier) @variable type: (_) @holds)
(field_declaration !name type: (_) @base)
(method_elem name: (_) @name) @definition
(type_elem (_) @base)
(parameter_declaration name: (identifier) @parameter type: (_) @holds)
(variadic_parameter_declaration name: (_) @parameter)
(type_parameter_declaration name: (identifier) @parameter)
(short_var_declaration left: (expression_list (identifier) @variable))
(short_var_declaration
  left: (expression_list . (identifier) @variable)
  right: (expression_list . [(call_expression function: (_) @holds) (composite_literal) @holds (unary_expression) @holds]))
(range_clause left: (expression_list (identifier) @variable))
(type_switch_statement alias: (expression_list (identifier) @variable))
(keyed_element key: (literal_element (identifier) @member))
";

fn imports(source: Source, node: Node) -> Vec<Import> {
    if node.kind() != "import_declaration" {
        return Vec::new();
    }
    let mut imports = Vec::new();
    for item in children(child(node, "import_spec_list").unwrap_or(node)) {
        let Some(path) = item.child_by_field_name("path").map(|path| source.unquoted(path)) else { continue };
        let alias = source.field(item, "name");
        let name = alias.as_deref().unwrap_or(usual_name(&path));
        imports.push(Import::at(item, if name == "." { None } else { Some(name) }, Chain::in_module(&path, &[])));
    }
    imports
}

/// Returns the name that a package has by custom, such as `yaml` for `example.org/go-yaml.v3` or `example.org/yaml/v3`.
fn usual_name(path: &str) -> &str {
    let is_version = |part: &str| part.strip_prefix('v').is_some_and(|number| number.parse::<u32>().is_ok());
    let last = path.rsplit(['/', '.']).find(|part| !is_version(part)).unwrap_or(path);
    last.trim_start_matches("go-").trim_end_matches("-go")
}

fn locate(files: &dyn Files, from: &RepoPath, name: &str) -> Option<Module> {
    let manifest = folders_above(from).map(|folder| folder.join(b"go.mod")).find(|path| files.exists(path))?;
    let within = |module: &str| name.strip_prefix(module).filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let Some(way) = within(&files.outline(&manifest)?.package) else {
        return Module::of_entries(entries(files, &manifest, |module| within(module).is_some()));
    };
    let mut paths = files.files_in(&from_folder(&manifest.parent(), way));
    paths.retain(|path| {
        path.name().ends_with(b".go") && (!path.name().ends_with(b"_test.go") || path.parent() == from.parent())
    });
    if paths.is_empty() { None } else { Some(Module { files: paths, entries: Vec::new() }) }
}
