//! Running the `git` program.

use std::io::{ErrorKind, Write};
use std::process::{Command, Output, Stdio};

use crate::rules::{Error, Result, text};

/// git sets these for its hooks and aliases. If they were inherited, they would point a command at another repository.
const REPOSITORY_VARIABLES: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_GRAFT_FILE",
    "GIT_SHALLOW_FILE",
    "GIT_CONFIG",
];

/// Makes a `git` command, with no repository chosen for it by the environment.
pub fn command() -> Command {
    let mut git = Command::new("git");
    for variable in REPOSITORY_VARIABLES {
        git.env_remove(variable);
    }
    git
}

/// Returns the command's output; an error carries what it said on stderr.
pub fn run(git: &mut Command) -> Result<Vec<u8>> {
    let output = git.output();
    finish(git, output)
}

pub fn run_with_input(git: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let output = output_with_input(git, input);
    finish(git, output)
}

fn output_with_input(git: &mut Command, input: &[u8]) -> std::io::Result<Output> {
    let mut child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // git may fill its output pipe before it has read everything, so another thread does the writing.
    std::thread::scope(|scope| {
        if let Some(mut stdin) = child.stdin.take() {
            // If git stops reading, its status says why.
            std::thread::Builder::new().spawn_scoped(scope, move || stdin.write_all(input))?;
        }
        child.wait_with_output()
    })
}

fn finish(git: &Command, output: std::io::Result<Output>) -> Result<Vec<u8>> {
    let output = output.map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::new("can't find the git program").hint("Install git, or add it to PATH."),
        _ => Error::new(format!("can't run git: {error}")),
    })?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let mut words = git.get_args().filter_map(|arg| arg.to_str());
    let action = words.find(|word| !word.starts_with('-') && !word.contains(['=', '/'])).unwrap_or_default();
    let mut cause = text::clip(&text::block(output.stderr.trim_ascii()), 4000);
    if cause.is_empty() {
        cause = output.status.to_string();
    }
    Err(Error::new(format!("git {action} failed: {cause}")))
}
