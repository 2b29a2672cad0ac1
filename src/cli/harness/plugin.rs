//! A script that a harness loads, with ortak's path written into it.

use bstr::ByteSlice;
use serde_json::Value;

const PROGRAM_IS: &str = "const PROGRAM = ";

/// The plugin's source, changed so that it runs the ortak at this path.
pub fn running(source: &str, program: &str) -> String {
    source.replacen(&format!("{PROGRAM_IS}\"ortak\""), &format!("{PROGRAM_IS}{}", Value::from(program)), 1)
}

/// Whether the file is ortak's plugin, of any version.
pub fn is_ours(file: &[u8]) -> bool {
    file.starts_with(b"// ortak's plugin for ")
}

/// The ortak that the plugin in this file runs, if the plugin is this version's.
pub fn program_of(source: &str, file: &[u8]) -> Option<String> {
    let file = file.replace("\r\n", "\n");
    let quoted = file.lines().find_map(|line| line.strip_prefix(PROGRAM_IS.as_bytes())?.strip_suffix(b";"))?;
    let program: String = serde_json::from_slice(quoted).ok()?;
    if running(source, &program).as_bytes() == file { Some(program) } else { None }
}
