//! C#.

use tree_sitter::Node;

use super::{Family, Language, Packages, USUAL, has_modifier};
use crate::rules::code::source::{Source, child, children};
use crate::rules::code::{Chain, Import};

pub static CSHARP: Language = Language {
    family: Family::CSharp,
    endings: &["cs"],
    grammar: || tree_sitter_c_sharp::LANGUAGE.into(),
    patterns: &[tree_sitter_c_sharp::TAGS_QUERY, PATTERNS],
    functions: &[
        "method_declaration",
        "constructor_declaration",
        "local_function_statement",
        "accessor_declaration",
        "lambda_expression",
    ],
    types: &[
        "class_declaration",
        "struct_declaration",
        "record_declaration",
        "interface_declaration",
        "enum_declaration",
    ],
    imports,
    is_private: |source, node| has_modifier(source, node, "file"),
    packages: Packages::Declared,
    nests_packages: true,
    has_bare_members: true,
    has_open_types: true,
    ..USUAL
};

const PATTERNS: &str = r#"
(namespace_declaration name: (_) @package)
(file_scoped_namespace_declaration name: (_) @package)
(variable_declaration type: (_) @holds (variable_declarator name: (_) @variable))
(property_declaration type: (_) @holds name: (_) @name) @definition
(parameter type: (_)? @holds name: (_) @variable)
(parameter_list name: (_) @parameter)
((method_declaration name: (_) @name parameters: (parameter_list . (parameter (modifier) @_this type: (_) @owner))) @definition
  (#eq? @_this "this"))
(implicit_parameter) @parameter
(foreach_statement left: (identifier) @variable)
(declaration_expression name: (_) @variable)
(declaration_pattern name: (_) @variable)
(catch_declaration name: (_) @variable)
(type_parameter name: (_) @parameter)
(argument name: (_) @label)
(initializer_expression (assignment_expression left: (identifier) @member))
(base_list (_) @base)
"#;

fn imports(source: Source, node: Node) -> Vec<Import> {
    if node.kind() != "using_directive" {
        return Vec::new();
    }
    let Some(path) = children(node).into_iter().rfind(|part| part.is_named() && !part.is_extra()) else {
        return Vec::new();
    };
    let dotted = source.text(path);
    let alias = source.field(node, "name");
    let target = match dotted.rsplit_once('.') {
        Some((namespace, name)) if alias.is_some() || child(node, "static").is_some() => {
            Chain::in_module(namespace, &[name])
        }
        _ => Chain::in_module(&dotted, &[]),
    };
    vec![Import::at(node, alias.as_deref(), target)]
}
