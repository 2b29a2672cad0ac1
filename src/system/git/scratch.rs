//! A throwaway repository for unit tests.

use std::process::Command;

use super::Checkout;

pub struct Scratch {
    pub checkout: Checkout,
    pub folder: tempfile::TempDir,
}

impl Scratch {
    /// Makes an empty repository and runs `script` in it.
    pub fn new(script: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("repo");
        std::fs::create_dir(&root).unwrap();
        let checkout = Checkout { git_dir: root.join(".git"), common_dir: root.join(".git"), root };
        let scratch = Self { checkout, folder };
        scratch.sh(&format!(
            "git init -b main; git config user.name Test; git config user.email test@example.com; {script}"
        ));
        scratch
    }

    pub fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.checkout.root).env_clear();
        let output =
            shell.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.folder.path()).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }
}
