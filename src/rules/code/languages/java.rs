//! Java.

use tree_sitter::Node;

use super::{Family, Language, Packages, USUAL, dotted_import};
use crate::rules::code::Import;
use crate::rules::code::source::{Source, child};

pub static JAVA: Language = Language {
    family: Family::Java,
    endings: &["java"],
    grammar: || tree_sitter_java::LANGUAGE.into(),
    patterns: &[tree_sitter_java::TAGS_QUERY, PATTERNS],
    functions: &["method_declaration", "constructor_declaration", "lambda_expression", "static_initializer"],
    types: &[
        "class_declaration",
        "interface_declaration",
        "enum_declaration",
        "record_declaration",
        "annotation_type_declaration",
    ],
    imports,
    packages: Packages::Declared,
    has_bare_members: true,
    ..USUAL
};

const PATTERNS: &str = "
(package_declaration [(identifier) (scoped_identifier)] @package)
(enum_declaration name: (_) @name) @definition
(record_declaration name: (_) @name) @definition
(record_declaration parameters: (formal_parameters (formal_parameter name: (_) @name) @definition))
(annotation_type_declaration name: (_) @name) @definition
(constructor_declaration name: (_) @name) @definition
(enum_constant name: (_) @name) @definition
(variable_declarator name: (_) @variable)
(field_declaration type: (_) @holds declarator: (variable_declarator name: (_) @variable))
(local_variable_declaration type: (_) @holds declarator: (variable_declarator name: (_) @variable))
(formal_parameter type: (_) @holds name: (_) @variable)
(enhanced_for_statement type: (_) @holds name: (_) @variable)
(catch_formal_parameter name: (_) @variable)
(resource name: (_) @variable)
(lambda_expression parameters: (identifier) @parameter)
(inferred_parameters (identifier) @parameter)
(type_parameter (type_identifier) @parameter)
(element_value_pair key: (_) @label)
(superclass (_) @base)
(super_interfaces (type_list (_) @base))
(extends_interfaces (type_list (_) @base))
";

fn imports(source: Source, node: Node) -> Vec<Import> {
    if node.kind() != "import_declaration" {
        return Vec::new();
    }
    let Some(dotted) = child(node, "scoped_identifier").or(child(node, "identifier")) else { return Vec::new() };
    let dotted = source.text(dotted);
    let name = if child(node, "asterisk").is_some() { None } else { dotted.rsplit('.').next() };
    vec![dotted_import(node, &dotted, name)]
}
