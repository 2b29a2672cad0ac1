//! TypeScript, which has a second grammar for files with JSX.

use super::Language;
use super::javascript::{SHARED, SHARED_PATTERNS};

const TAGS: [&str; 2] = [tree_sitter_javascript::TAGS_QUERY, tree_sitter_typescript::TAGS_QUERY];

pub static TYPESCRIPT: Language = Language {
    endings: &["ts", "mts", "cts"],
    grammar: || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
    patterns: &[TAGS[0], TAGS[1], PATTERNS, SHARED_PATTERNS],
    ..SHARED
};

pub static TSX: Language = Language {
    endings: &["tsx"],
    grammar: || tree_sitter_typescript::LANGUAGE_TSX.into(),
    patterns: &[TAGS[0], TAGS[1], PATTERNS, SHARED_PATTERNS, "(jsx_attribute (property_identifier) @label)"],
    ..SHARED
};

const PATTERNS: &str = "
(type_alias_declaration name: (_) @name) @definition
(enum_declaration name: (_) @name) @definition
(enum_body name: (_) @variable)
(enum_assignment name: (_) @variable)
(internal_module name: (identifier) @name) @definition
(public_field_definition name: (_) @name) @definition
(public_field_definition name: (_) @name type: (_) @holds) @definition
(property_signature name: (_) @name) @definition
(variable_declarator name: (identifier) @variable type: (_) @holds)
(required_parameter pattern: (identifier) @parameter type: (_)? @holds)
(optional_parameter pattern: (identifier) @parameter type: (_)? @holds)
(type_parameter name: (_) @parameter)
(mapped_type_clause name: (_) @parameter)
(index_signature name: (_) @parameter)
(extends_clause value: (_) @base)
(extends_type_clause type: (_) @base)
";
