//! The patch format of Codex's edit tool, which OpenCode has too.

const HEADERS: [&str; 3] = ["*** Add File: ", "*** Update File: ", "*** Delete File: "];
const MOVE: &str = "*** Move to: ";

/// In the order in which they change. A move writes the new name before it removes the old.
pub fn files(patch: &str) -> impl Iterator<Item = &str> {
    let mut files = Vec::new();
    for line in patch.lines().skip_while(|line| !line.contains("*** Begin Patch")) {
        if let Some(path) = HEADERS.iter().find_map(|header| line.strip_prefix(header)) {
            files.push(path.trim());
        } else if let Some(path) = line.strip_prefix(MOVE) {
            files.insert(files.len().saturating_sub(1), path.trim());
        }
    }
    files.into_iter()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_patch_names_its_files_in_order() {
        let patch =
            "*** Begin Patch\n*** Add File: a b\n+*** Add File: no\n*** Update File: old\r\n*** Move to: new\n@@\n";
        assert_eq!(super::files(patch).collect::<Vec<_>>(), ["a b", "new", "old"]);
        assert_eq!(super::files("*** Add File: no\n").count(), 0);
    }
}
