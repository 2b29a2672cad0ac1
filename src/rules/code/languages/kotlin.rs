//! Kotlin. Its grammar's crate doesn't export a tags query, so all its patterns are here.

use tree_sitter::Node;

use super::{Family, Language, Packages, USUAL, dotted_import, has_modifier};
use crate::rules::code::Import;
use crate::rules::code::source::{Source, child};

pub static KOTLIN: Language = Language {
    family: Family::Java,
    endings: &["kt", "kts"],
    grammar: || tree_sitter_kotlin_sg::LANGUAGE.into(),
    patterns: &[PATTERNS],
    functions: &["function_declaration", "secondary_constructor", "anonymous_initializer", "lambda_literal"],
    types: &["class_declaration", "object_declaration"],
    imports,
    is_private: |source, node| has_modifier(source, node, "private"),
    packages: Packages::Declared,
    has_bare_members: true,
    has_open_types: true,
    ..USUAL
};

const PATTERNS: &str = r#"
(package_header (identifier) @package)
([(class_declaration (type_identifier) @name) (object_declaration (type_identifier) @name)
  (type_alias (type_identifier) @name) (function_declaration (simple_identifier) @name)
  (enum_entry (simple_identifier) @name)] @definition)
(function_declaration receiver: (_) @owner (simple_identifier) @name) @definition
(property_declaration (variable_declaration (simple_identifier) @variable)) @definition
(property_declaration (variable_declaration (simple_identifier) @variable) (call_expression) @holds)
(variable_declaration (simple_identifier) @variable (user_type)? @holds)
(class_parameter (simple_identifier) @variable ":" (user_type)? @holds)
(parameter (simple_identifier) @parameter (user_type)? @holds)
(type_parameter (type_identifier) @parameter)
(value_argument (simple_identifier) @label "=")
(delegation_specifier (_) @base)
"#;

fn imports(source: Source, node: Node) -> Vec<Import> {
    if node.kind() != "import_header" {
        return Vec::new();
    }
    let Some(path) = child(node, "identifier") else { return Vec::new() };
    let dotted = source.text(path);
    let alias = child(node, "import_alias").and_then(|alias| alias.named_child(0)).map(|alias| source.text(alias));
    let name = alias.as_deref().or(dotted.rsplit('.').next());
    vec![dotted_import(path, &dotted, if child(node, "wildcard_import").is_some() { None } else { name })]
}
