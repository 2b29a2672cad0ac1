//! The settings and their defaults.
//!
//! There are two files. The user's is `~/.config/ortak/config.toml`, and the checkout's `ortak.toml` overrides it key by
//! key. The checkout's file may come from a stranger with a clone, so it can't name a program for ortak to run.
//!
//! Each value is checked as it is read, so the rest of ortak takes a [`Config`] to be valid. A daemon reads its settings
//! once, when the mount is made or restarted. `template.toml` says what each setting means.

mod load;
mod values;

use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use bstr::ByteSlice;
use globset::GlobSet;
use serde::{Deserialize, Serialize};

use crate::rules::RepoPath;

/// The checkout's own settings file, in its root.
pub const FILE_NAME: &str = "ortak.toml";

/// The commented file that `ortak init` writes.
pub const TEMPLATE: &str = include_str!("template.toml");

const FORMATTERS: &str = "rustfmt gofmt gofumpt goimports prettier biome dprint oxfmt black ruff isort yapf autopep8 \
    clang-format shfmt stylua taplo ktfmt ktlint google-java-format scalafmt swiftformat swift-format ocamlformat \
    ormolu fourmolu nixfmt alejandra buildifier php-cs-fixer";

const LOCKFILES: &str = "Cargo.lock package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock bun.lockb \
    deno.lock go.sum go.work.sum poetry.lock uv.lock pdm.lock Pipfile.lock pixi.lock Gemfile.lock composer.lock \
    mix.lock pubspec.lock Podfile.lock Package.resolved packages.lock.json gradle.lockfile flake.lock";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub gate: Gate,
    pub journal: Journal,
    pub workspace: Workspace,
    pub publish: Publish,
    pub line: Line,
    pub arbiter: Arbiter,
    pub wake: Wake,
    pub notify: Notify,
    /// The globs of `gate.generated`, which are compiled at their first use.
    #[serde(skip)]
    generated: OnceLock<GlobSet>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [gate] table")]
pub struct Gate {
    pub stale: StaleMode,
    pub regions: bool,
    pub git: bool,
    pub require_intent: bool,
    #[serde(deserialize_with = "values::margin")]
    pub margin_lines: usize,
    #[serde(deserialize_with = "values::minutes")]
    pub presence_minutes: f64,
    /// These are added to the built-in viewers.
    pub viewers: Vec<String>,
    pub formatters: Vec<String>,
    #[serde(deserialize_with = "values::globs")]
    pub generated: Vec<String>,
}

/// What the stale check refuses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StaleMode {
    /// It refuses a write that would remove or alter unseen lines.
    #[default]
    Lines,
    /// It refuses every write to a file with unseen changes.
    File,
    /// This is like `Lines`, but a stale copy whose whole content is known is merged where it can be.
    Merge,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [journal] table")]
pub struct Journal {
    #[serde(deserialize_with = "values::megabytes")]
    pub max_file_mb: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [workspace] table")]
pub struct Workspace {
    /// Each is a line as in `.gitignore`.
    #[serde(deserialize_with = "values::globs")]
    pub ignore: Vec<String>,
    /// How much room the copies of the ignored files that agents delete may take together.
    #[serde(deserialize_with = "values::room")]
    pub keep_deleted_mb: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [publish] table")]
pub struct Publish {
    #[serde(deserialize_with = "values::base_branch")]
    pub base_branch: Option<String>,
    #[serde(deserialize_with = "values::branch_prefix")]
    pub branch_prefix: String,
    /// Run the commit hooks for each branch.
    pub hooks: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [line] table")]
pub struct Line {
    #[serde(deserialize_with = "values::minutes")]
    pub blame_lookback_minutes: f64,
    #[serde(deserialize_with = "values::seconds")]
    pub mid_write_seconds: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an [arbiter] table")]
pub struct Arbiter {
    pub enabled: bool,
    #[serde(deserialize_with = "values::arguments")]
    pub command: Vec<String>,
    #[serde(deserialize_with = "values::timeout")]
    pub timeout_secs: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [wake] table")]
pub struct Wake {
    /// How many times in a row others may wake an idle agent. At zero nobody does, not even the person.
    #[serde(deserialize_with = "values::wakings")]
    pub limit: u32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [notify] table")]
pub struct Notify {
    /// It is empty if the user has chosen none.
    #[serde(deserialize_with = "values::notifier")]
    pub command: Vec<String>,
}

impl Default for Wake {
    fn default() -> Self {
        Self { limit: 5 }
    }
}

impl Default for Line {
    fn default() -> Self {
        Self { blame_lookback_minutes: 120.0, mid_write_seconds: 90.0 }
    }
}

impl Default for Arbiter {
    fn default() -> Self {
        // `--tools` takes a list, so the prompt can't follow it. `--safe-mode` keeps hooks from running, ortak's too.
        let command = [
            "claude",
            "--print",
            "{prompt}",
            "--tools",
            "",
            "--strict-mcp-config",
            "--safe-mode",
            "--no-session-persistence",
        ];
        Self { enabled: false, command: command.map(str::to_owned).into(), timeout_secs: 20.0 }
    }
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            stale: StaleMode::default(),
            regions: true,
            git: true,
            require_intent: false,
            margin_lines: 1,
            presence_minutes: 30.0,
            viewers: Vec::new(),
            formatters: words(FORMATTERS),
            generated: words(LOCKFILES),
        }
    }
}

fn words(list: &str) -> Vec<String> {
    list.split_whitespace().map(str::to_owned).collect()
}

/// Whether a package manager keeps this file.
pub fn is_lockfile(path: &RepoPath) -> bool {
    LOCKFILES.split_whitespace().any(|name| name.as_bytes() == path.name())
}

impl Default for Journal {
    fn default() -> Self {
        Self { max_file_mb: 16 }
    }
}

impl Default for Workspace {
    fn default() -> Self {
        Self { ignore: Vec::new(), keep_deleted_mb: 1024 }
    }
}

impl Default for Publish {
    fn default() -> Self {
        Self { base_branch: None, branch_prefix: "task/".to_owned(), hooks: false }
    }
}

impl Config {
    pub fn presence(&self) -> Duration {
        Duration::try_from_secs_f64(self.gate.presence_minutes * 60.0).unwrap_or_default()
    }

    pub fn blame_lookback(&self) -> Duration {
        Duration::try_from_secs_f64(self.line.blame_lookback_minutes * 60.0).unwrap_or_default()
    }

    pub fn mid_write(&self) -> Duration {
        Duration::try_from_secs_f64(self.line.mid_write_seconds).unwrap_or_default()
    }

    pub fn arbiter_timeout(&self) -> Duration {
        Duration::try_from_secs_f64(self.arbiter.timeout_secs).unwrap_or_default()
    }

    pub fn max_file_bytes(&self) -> u64 {
        self.journal.max_file_mb.saturating_mul(1 << 20)
    }

    pub fn is_generated(&self, path: &RepoPath) -> bool {
        let globs = self.generated.get_or_init(|| {
            GlobSet::new(self.gate.generated.iter().filter_map(|pattern| values::glob(pattern).ok()))
                .unwrap_or_default()
        });
        globs.is_match(path.as_path()) || globs.is_match::<&Path>(&path.name().to_path_lossy())
    }
}
