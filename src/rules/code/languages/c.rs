//! C. A header may be C++, so it is read as that.

use tree_sitter::Node;

use super::{Language, Module, USUAL};
use crate::rules::RepoPath;
use crate::rules::code::files::{Files, folders_above, from_folder};
use crate::rules::code::source::Source;
use crate::rules::code::{Chain, Import};

pub static C: Language = Language {
    endings: &["c"],
    grammar: || tree_sitter_c::LANGUAGE.into(),
    patterns: &[tree_sitter_c::TAGS_QUERY, SHARED_PATTERNS],
    ..SHARED
};

pub const SHARED: Language = Language {
    functions: &["function_definition", "lambda_expression"],
    types: &["struct_specifier", "union_specifier", "class_specifier"],
    imports,
    locate,
    has_pointers: true,
    ..USUAL
};

pub const SHARED_PATTERNS: &str = "
(preproc_def name: (_) @export) @definition
(preproc_function_def name: (_) @export) @definition
(preproc_params (identifier) @label)
(enumerator name: (_) @variable)
(union_specifier name: (type_identifier) @name body: (_)) @definition
(declaration declarator: (identifier) @variable)
(field_declaration declarator: (field_identifier) @variable)
(init_declarator declarator: (identifier) @variable)
(array_declarator declarator: [(identifier) (field_identifier)] @variable)
(pointer_declarator declarator: [(identifier) (field_identifier) (type_identifier)] @variable)
(parameter_declaration declarator: [
  (identifier) @parameter
  (_ declarator: [(identifier) @parameter (_ declarator: (identifier) @parameter)])])
(statement_identifier) @label
";

fn imports(source: Source, node: Node) -> Vec<Import> {
    if node.kind() != "preproc_include" {
        return Vec::new();
    }
    let header = node.child_by_field_name("path").map(|path| source.unquoted(path));
    Vec::from_iter(header.map(|header| Import::at(node, None, Chain::in_module(&header, &[])).public()))
}

/// The compiler's options say where headers are, so the usual places are tried.
fn locate(files: &dyn Files, from: &RepoPath, name: &str) -> Option<Module> {
    for folder in folders_above(from) {
        for within in ["", "include", "src", "lib"] {
            let path = from_folder(&folder, &format!("{within}/{name}"));
            if path != *from && files.exists(&path) {
                return Some(Module::of_file(path));
            }
        }
    }
    None
}
