//! Python.

use tree_sitter::Node;

use super::{Family, Language, Module, USUAL};
use crate::rules::RepoPath;
use crate::rules::code::files::{Files, folders_above, from_folder, with_ending};
use crate::rules::code::manifests::{entries, manifest_of};
use crate::rules::code::source::{Source, child};
use crate::rules::code::{Chain, Import};

pub static PYTHON: Language = Language {
    family: Family::Python,
    endings: &["py", "pyi", "pyw"],
    grammar: || tree_sitter_python::LANGUAGE.into(),
    patterns: &[tree_sitter_python::TAGS_QUERY, PATTERNS],
    functions: &[
        "function_definition",
        "lambda",
        "list_comprehension",
        "set_comprehension",
        "dictionary_comprehension",
        "generator_expression",
    ],
    types: &["class_definition"],
    imports,
    locate,
    submodule: |module, name| {
        Some(if module.ends_with('.') { format!("{module}{name}") } else { format!("{module}.{name}") })
    },
    ..USUAL
};

const PATTERNS: &str = r#"
(assignment left: (identifier) @variable) @definition
(assignment left: (identifier) @variable type: (_) @holds)
(assignment left: (identifier) @variable !type right: (call function: (_) @holds))
(assignment left: (attribute object: (identifier) @_own attribute: (_) @variable) (#any-of? @_own "self" "cls"))
(pattern_list (identifier) @variable)
(tuple_pattern (identifier) @variable)
(list_pattern (identifier) @variable)
(as_pattern_target (identifier) @variable)
(for_statement left: (identifier) @variable)
(for_in_clause left: (identifier) @variable)
(named_expression name: (_) @variable)
(list_splat_pattern (identifier) @variable)
(dictionary_splat_pattern (identifier) @variable)
(parameters (identifier) @parameter)
(lambda_parameters (identifier) @parameter)
(default_parameter name: (identifier) @parameter)
(typed_parameter (identifier) @parameter type: (_) @holds)
(typed_default_parameter name: (_) @parameter type: (_) @holds)
(keyword_argument name: (_) @label)
(class_definition superclasses: (argument_list [(identifier) (attribute) (subscript)] @base))
"#;

/// The well-known packages that are imported by quite another name than they are installed by.
const INSTALLED_AS: [(&str, &str); 8] = [
    ("pil", "pillow"),
    ("bs4", "beautifulsoup4"),
    ("sklearn", "scikit_learn"),
    ("skimage", "scikit_image"),
    ("cv2", "opencv_python"),
    ("attr", "attrs"),
    ("rest_framework", "djangorestframework"),
    ("git", "gitpython"),
];

fn imports(source: Source, node: Node) -> Vec<Import> {
    if !matches!(node.kind(), "import_statement" | "import_from_statement") {
        return Vec::new();
    }
    let from = source.field(node, "module_name");
    let mut imports = Vec::new();
    if let (Some(from), Some(star)) = (&from, child(node, "wildcard_import")) {
        imports.push(Import::at(star, None, Chain::in_module(from, &[])));
    }
    for item in node.children_by_field_name("name", &mut node.walk()) {
        let name = source.field(item, "name").unwrap_or(source.text(item));
        let alias = source.field(item, "alias");
        let top = name.split('.').next().unwrap_or_default();
        match (&from, alias) {
            (Some(from), alias) => {
                imports.push(Import::at(item, Some(alias.as_ref().unwrap_or(&name)), Chain::in_module(from, &[&name])));
            }
            (None, Some(alias)) => imports.push(Import::at(item, Some(&alias), Chain::in_module(&name, &[]))),
            (None, None) => {
                imports.push(Import::at(item, Some(top), Chain::in_module(top, &[])));
                if top != name {
                    imports.push(Import::at(item, Some(&name), Chain::in_module(&name, &[])));
                }
            }
        }
    }
    imports.into_iter().map(Import::public).collect()
}

fn locate(files: &dyn Files, from: &RepoPath, name: &str) -> Option<Module> {
    let dotted = name.trim_start_matches('.');
    let way = dotted.replace('.', "/");
    if dotted != name {
        return module_at(files, &from_folder(&from.parent(), &("../".repeat(name.len() - dotted.len() - 1) + &way)));
    }
    let mut roots = Vec::new();
    for folder in folders_above(from) {
        // A package's own folder isn't on the path, so `import json` there doesn't mean its `json.py`.
        if folder.is_root() || !files.exists(&folder.join(b"__init__.py")) {
            roots.extend([folder.clone(), folder.join(b"src"), folder.join(b"lib")]);
        }
    }
    let modules = || roots.iter().filter_map(|root| module_at(files, &root.join(way.as_bytes())));
    modules()
        .find(|module| !module.files.is_empty())
        .or_else(|| dependency(files, from, name))
        .or_else(|| modules().next())
}

fn module_at(files: &dyn Files, stem: &RepoPath) -> Option<Module> {
    match with_ending(files, stem, &["/__init__.py", ".py", ".pyi"]) {
        Some(path) => Some(Module::of_file(path)),
        None if files.is_folder(stem) => Some(Module::default()),
        None => None,
    }
}

fn dependency(files: &dyn Files, from: &RepoPath, name: &str) -> Option<Module> {
    let top = name.split('.').next()?.to_lowercase();
    for folder in folders_above(from) {
        for path in files.files_in(&folder).iter().filter(|path| manifest_of(path).is_some()) {
            if manifest_of(path).is_some_and(|manifest| manifest.family() == Family::Python)
                && let Some(module) = Module::of_entries(entries(files, path, |package| provides(package, &top)))
            {
                return Some(module);
            }
        }
    }
    None
}

fn provides(package: &str, module: &str) -> bool {
    let package = package.to_lowercase().replace(['-', '.'], "_");
    let package = package.trim_end_matches("_binary");
    let mut prefixes = ["", "py", "python_", "django_"].into_iter();
    INSTALLED_AS.contains(&(module, package)) || prefixes.any(|prefix| package.strip_prefix(prefix) == Some(module))
}
