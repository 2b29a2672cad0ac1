//! C++.

use super::Language;
use super::c::{SHARED, SHARED_PATTERNS};

pub static CPP: Language = Language {
    endings: &["h", "cc", "cpp", "cxx", "hh", "hpp", "hxx"],
    grammar: || tree_sitter_cpp::LANGUAGE.into(),
    patterns: &[tree_sitter_cpp::TAGS_QUERY, SHARED_PATTERNS, PATTERNS],
    has_bare_members: true,
    ..SHARED
};

const PATTERNS: &str = "
(namespace_definition name: (namespace_identifier) @namespace) @definition
(alias_declaration name: (_) @name type: (_) @holds) @definition
(function_declarator declarator: (qualified_identifier name: (qualified_identifier name: (identifier) @name))) @definition
(reference_declarator [(identifier) (field_identifier)] @variable)
(parameter_declaration declarator: (reference_declarator (identifier) @parameter))
(optional_parameter_declaration declarator: (identifier) @parameter)
(type_parameter_declaration (type_identifier) @parameter)
(for_range_loop declarator: (identifier) @variable)
(structured_binding_declarator (identifier) @variable)
(base_class_clause [(type_identifier) (qualified_identifier) (template_type)] @base)
";
