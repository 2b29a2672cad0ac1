//! Which adapter is whose.

use super::adapter::Adapter;
use super::{claude, codex, copilot, gemini, opencode, pi};
use crate::system::caller::Harness;

pub fn of(harness: Harness) -> &'static Adapter {
    match harness {
        Harness::Claude => &claude::ADAPTER,
        Harness::Codex => &codex::ADAPTER,
        Harness::OpenCode => &opencode::ADAPTER,
        Harness::Copilot => &copilot::ADAPTER,
        Harness::Gemini => &gemini::ADAPTER,
        Harness::Pi => &pi::ADAPTER,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tested_versions_are_those_that_the_tests_install() {
        let packages = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/harness-tests/package.json"));
        let packages = packages.unwrap();
        for harness in Harness::ALL {
            for version in of(harness).tested.split(" and ") {
                let version = format!("\"{version}\"");
                assert!(
                    packages.lines().any(|line| line.contains(harness.name()) && line.contains(&version)),
                    "{harness:?}"
                );
            }
        }
    }
}
