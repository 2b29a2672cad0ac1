//! The command that makes each kind of lockfile again.

use crate::rules::{RepoPath, text};

/// Each brings its lockfile in line with the manifest, and upgrades nothing that it needn't.
const LOCKFILES: [(&str, &str); 10] = [
    ("Cargo.lock", "cargo update --workspace"),
    ("package-lock.json", "npm install --package-lock-only"),
    ("npm-shrinkwrap.json", "npm install --package-lock-only"),
    ("pnpm-lock.yaml", "pnpm install --lockfile-only"),
    ("yarn.lock", "yarn install"),
    ("bun.lock", "bun install --lockfile-only"),
    ("pdm.lock", "pdm lock --update-reuse"),
    ("uv.lock", "uv lock"),
    ("poetry.lock", "poetry lock"),
    ("go.sum", "go mod tidy"),
];

/// What makes this lockfile again, run at the checkout's root.
fn command_for(path: &RepoPath) -> Option<String> {
    let (_, command) = LOCKFILES.iter().find(|(name, _)| name.as_bytes() == path.name())?;
    let folder = path.parent();
    Some(if folder.is_root() { (*command).to_owned() } else { format!("cd {} && {command}", folder.quoted()) })
}

pub fn advice(path: &RepoPath, session: &str) -> String {
    advice_with(path, session, None)
}

/// `recipe` is the command line that made the file in the checkout.
pub fn advice_with(path: &RepoPath, session: &str, recipe: Option<&str>) -> String {
    let command = command_for(path).or(recipe.map(str::to_owned));
    let command = command.map_or("COMMAND".into(), |it| text::shell_word(it.as_bytes()));
    format!("to regenerate it on the branch: ortak publish {session} --run {command}")
}
