//! Which hooks git runs for a commit or a push, and where its settings put them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bstr::{BString, ByteSlice};

use super::{Checkout, Invocation, run};

/// A hook manager may stash what isn't staged in any of these.
const STAGES: [&str; 6] =
    ["pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg", "post-commit", "pre-push"];

/// These say which files of settings git reads.
pub const SETTINGS_VARIABLES: [&str; 5] =
    ["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

/// Whether git makes a commit or a push when it has these arguments.
pub fn runs_hooks(args: &[BString]) -> bool {
    matches!(Invocation::parse(args).verb.as_str(), "commit" | "merge" | "push")
}

pub fn is_stage(name: &[u8]) -> bool {
    STAGES.iter().any(|stage| stage.as_bytes() == name)
}

/// A hook that the settings define, as they can since git 2.54.
#[derive(Default, Debug, PartialEq)]
pub struct SetHook {
    /// This is a line for the shell.
    pub command: BString,
    /// This is one of the stages of a commit or a push that it runs in, if it runs in any.
    pub stage: Option<BString>,
}

#[derive(Debug, PartialEq)]
pub struct Hooks {
    pub folder: PathBuf,
    /// These are found by their names.
    pub set: BTreeMap<BString, SetHook>,
}

impl Hooks {
    /// Asks git, with `variable` giving the value of each of [`SETTINGS_VARIABLES`].
    pub fn of(checkout: &Checkout, variable: impl Fn(&str) -> Option<Vec<u8>>) -> Self {
        let mut git = checkout.git();
        for name in SETTINGS_VARIABLES {
            match variable(name) {
                Some(value) => git.env(name, OsStr::from_bytes(&value)),
                None => git.env_remove(name),
            };
        }
        git.args(["config", "-z", "--get-regexp", r"^(core\.hookspath|hook\..*\.(command|event))$"]);
        // git fails when no setting matches.
        Self::parse(checkout, &run(&mut git).unwrap_or_default(), variable("HOME"))
    }

    fn parse(checkout: &Checkout, settings: &[u8], home: Option<Vec<u8>>) -> Self {
        let mut hooks = Self { folder: checkout.common_dir.join("hooks"), set: BTreeMap::new() };
        for (key, value) in settings.split_str("\0").filter_map(|setting| setting.split_once_str("\n")) {
            let Some((name, field)) = key.strip_prefix(b"hook.").and_then(|rest| rest.rsplit_once_str(".")) else {
                let path = match (value.strip_prefix(b"~/"), &home) {
                    (Some(rest), Some(home)) => [home, &b"/"[..], rest].concat(),
                    _ => value.to_vec(),
                };
                hooks.folder = checkout.root.join(OsStr::from_bytes(&path));
                continue;
            };
            let hook = hooks.set.entry(name.into()).or_default();
            if field == b"command" {
                hook.command = value.into();
            } else if value.is_empty() {
                // An empty event takes back those before it.
                hook.stage = None;
            } else if is_stage(value) && hook.stage.as_ref().is_none_or(|stage| stage == "pre-push") {
                hook.stage = Some(value.into());
            }
        }
        hooks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_command_counts_and_only_a_commits_or_a_pushs_event() {
        let checkout = Checkout { root: "/r".into(), git_dir: "/r/.git".into(), common_dir: "/r/.git".into() };
        let settings =
            b"core.hookspath\n~/hooks\0hook.a.b.command\nold\0hook.a.b.command\nnew\0hook.a.b.event\ncommit-msg\0\
            hook.c.command\nc\0hook.c.event\npre-commit\0hook.c.event\n\0hook.c.event\npost-checkout\0";
        let set = BTreeMap::from([
            ("a.b".into(), SetHook { command: "new".into(), stage: Some("commit-msg".into()) }),
            ("c".into(), SetHook { command: "c".into(), stage: None }),
        ]);
        assert_eq!(Hooks::parse(&checkout, settings, Some(b"/h".into())), Hooks { folder: "/h/hooks".into(), set });
    }
}
