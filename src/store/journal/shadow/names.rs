//! The files that `git fsck` objects to, which the shadow repository leaves out.

use bstr::ByteSlice;

use crate::rules::{RepoPath, folded_name};
use crate::system::git::tree;

/// This is git's default `core.maxTreeDepth`.
const MAX_DEPTH: usize = 2048;
const MAX_ATTRIBUTES_LINE: usize = 2048;
const MAX_ATTRIBUTES_BYTES: usize = 100 << 20;

pub fn is_allowed(path: &RepoPath, mode: u32, content: &[u8]) -> bool {
    let depth = path.parts().count();
    let is_regular = matches!(mode, tree::FILE | tree::EXECUTABLE);
    if !(is_regular || mode == tree::SYMLINK) || !(1..MAX_DEPTH).contains(&depth) {
        return false;
    }
    path.parts().enumerate().all(|(at, name)| {
        let is_the_file = is_regular && at + 1 == depth;
        is_allowed_name(name, if is_the_file { Some(content) } else { None })
    })
}

/// `content` is `None` for a folder or a symlink.
fn is_allowed_name(name: &[u8], content: Option<&[u8]>) -> bool {
    // Windows takes a backslash for a separator, so git checks each side of one.
    name.split_str("\\").all(|part| match folded_name(part).as_str() {
        // fsck vets the submodules in `.gitmodules`, and one careless save would fail it for good.
        ".git" | "git~1" | ".gitmodules" => false,
        ".gitattributes" => content.is_some_and(|content| {
            content.len() <= MAX_ATTRIBUTES_BYTES
                && content.split_str("\n").all(|line| line.len() < MAX_ATTRIBUTES_LINE)
        }),
        ".gitignore" | ".mailmap" => content.is_some(),
        other => !is_short_alias(other),
    })
}

/// Whether this is a Windows short name that could stand for one of git's own files, such as `gitmod~1`.
fn is_short_alias(name: &str) -> bool {
    if name.len() != 8 {
        return false;
    }
    let Some((start, number)) = name.split_once('~') else { return false };
    let stems = ["gitmod", "gitatt", "gitign", "mailma", "gi7eba", "gi7d29", "gi250a", "maba30"];
    stems.iter().any(|stem| stem.starts_with(start)) && number.bytes().all(|digit| digit.is_ascii_digit())
}
