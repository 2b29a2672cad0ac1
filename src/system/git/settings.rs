//! One of git's configuration files, without the files that it includes. Those could lie on the mount.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::rules::Result;
use crate::system::by_descriptor;

/// This is put before the name of a section of includes, so that libgit2 doesn't follow them.
const INCLUDE_PREFIX: &str = "not-";

/// Each key with its value, in the file's order. A key's section and name are in lower case.
#[derive(Default)]
pub struct Settings(pub Vec<(String, Vec<u8>)>);

impl Settings {
    pub fn parse(text: &[u8]) -> Result<Self> {
        let mut file = File::from(memfd_create(c"settings", MFdFlags::MFD_CLOEXEC)?);
        for piece in text.split_inclusive(|&byte| byte == b'[') {
            if piece.get(..7).is_some_and(|start| start.eq_ignore_ascii_case(b"include")) {
                file.write_all(INCLUDE_PREFIX.as_bytes())?;
            }
            file.write_all(piece)?;
        }
        let config = git2::Config::open(Path::new(&by_descriptor(&file)))?;
        let mut entries = config.entries(None)?;
        let mut settings = Self::default();
        while let Some(entry) = entries.next() {
            let entry = entry?;
            let key = String::from_utf8_lossy(entry.name_bytes());
            let value = if entry.has_value() { entry.value_bytes() } else { b"true" };
            settings.0.push((key.trim_start_matches(INCLUDE_PREFIX).to_owned(), value.to_vec()));
        }
        Ok(settings)
    }

    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.iter().rfind(|(known, _)| known == key).map(|(_, value)| &value[..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_include_is_listed_and_not_followed() {
        let other = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&other, "[user]\nname = x\n").unwrap();
        let text = format!("[Core]\n\tHooksPath = \"a b\" # c\n\tbare\n[INCLUDE]\npath = {}\n", other.path().display());
        let settings = Settings::parse(text.as_bytes()).unwrap();
        assert_eq!(
            Vec::from_iter(settings.0.iter().map(|(key, _)| key)),
            ["core.hookspath", "core.bare", "include.path"]
        );
        assert_eq!(settings.get("core.hookspath").unwrap(), b"a b");
    }
}
