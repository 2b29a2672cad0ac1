//! Where each harness keeps its hooks, and putting ortak's there.

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Serialize;

use super::files::{replace, user_folder};
use super::settings::{self, Events, Settings};
use super::{claude, codex, opencode};
use crate::base::{Context, Error, Result, text};
use crate::caller::Harness;

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    User,
    /// The checkout with this root.
    Project(&'a Path),
}

/// What `setup` did to one file.
pub struct Change {
    pub file: PathBuf,
    pub changed: bool,
}

#[derive(Serialize)]
pub struct Checkup {
    pub harness: &'static str,
    /// The file that has all of ortak's hooks.
    pub file: Option<PathBuf>,
    /// `None` where the hooks will run.
    pub problem: Option<Problem>,
}

#[derive(Serialize)]
pub struct Problem {
    /// "Codex hasn't been told to trust ortak's hooks"
    pub cause: String,
    /// A command to run.
    pub fix: &'static str,
}

/// The harnesses that are on the `PATH`, or have a folder of settings.
pub fn found() -> Vec<Harness> {
    let is_found = |&harness: &Harness| is_on_path(harness.name()) || user_folder(harness).is_ok_and(|it| it.is_dir());
    Harness::ALL.into_iter().filter(is_found).collect()
}

/// Whether a harness will run ortak's hooks, from the user's settings or from those of the checkout at `root`.
pub fn check(harness: Harness, root: Option<&Path>) -> Checkup {
    let files = [Scope::User].into_iter().chain(root.map(Scope::Project)).filter_map(|scope| file(harness, scope).ok());
    let complete: Vec<_> = files.filter(|file| is_complete(harness, file).unwrap_or(false)).collect();
    let working = complete.iter().find(|file| harness != Harness::Codex || codex::trusts(file).unwrap_or(false));
    let problem = match (working, complete.first()) {
        (Some(_), _) => None,
        (None, Some(_)) => {
            Some(Problem { cause: "Codex hasn't been told to trust ortak's hooks".into(), fix: codex::TRUST })
        }
        (None, None) => Some(Problem {
            cause: format!("ortak's hooks for {} are missing or out of date", harness.title()),
            fix: match harness {
                Harness::Claude => "ortak setup claude",
                Harness::Codex => "ortak setup codex",
                Harness::OpenCode => "ortak setup opencode",
            },
        }),
    };
    Checkup { harness: harness.name(), file: working.or(complete.first()).cloned(), problem }
}

pub fn install(harness: Harness, scope: Scope) -> Result<Change> {
    // A project's settings go to other machines, where ortak is in another place.
    let program = if matches!(scope, Scope::User) { this_program()? } else { "ortak".to_owned() };
    edit(file(harness, scope)?, |old| match events(harness) {
        Some(events) => {
            let mut settings = Settings::parse(old.unwrap_or_default())?;
            let changed = settings.add_hooks(events, &hook_command(&program, harness))?;
            Ok(if changed { Edit::Write(settings.to_text()?) } else { Edit::Keep })
        }
        None if old.is_some_and(|old| !opencode::is_ours(old)) => Err(Error::new("it isn't ortak's plugin")),
        None => {
            let plugin = opencode::plugin(&program);
            Ok(if old == Some(plugin.as_bytes()) { Edit::Keep } else { Edit::Write(plugin) })
        }
    })
}

pub fn remove(harness: Harness, scope: Scope) -> Result<Change> {
    let file = file(harness, scope)?;
    let is_link = file.is_symlink();
    edit(file, |old| match (old, events(harness)) {
        (Some(old), Some(_)) => {
            let mut settings = Settings::parse(old)?;
            Ok(match settings.remove_hooks() {
                false => Edit::Keep,
                true if settings.is_empty() && !is_link => Edit::Delete,
                true => Edit::Write(settings.to_text()?),
            })
        }
        (Some(old), None) if opencode::is_ours(old) => Ok(Edit::Delete),
        _ => Ok(Edit::Keep),
    })
}

/// The whole path, since a harness that an editor starts may have another `PATH`.
pub(super) fn this_program() -> Result<String> {
    env::current_exe()?.into_os_string().into_string().map_err(|path| {
        Error::new(format!("ortak's own path, {}, isn't UTF-8, which settings must be", text::line(path.as_bytes())))
            .hint("Install ortak in another folder.")
    })
}

pub(super) fn hook_command(program: &str, harness: Harness) -> String {
    settings::command(&text::shell_word(program.as_bytes()), harness)
}

/// `None` for the harness that takes a plugin instead.
fn events(harness: Harness) -> Option<Events> {
    match harness {
        Harness::Claude => Some(claude::EVENTS),
        Harness::Codex => Some(codex::EVENTS),
        Harness::OpenCode => None,
    }
}

fn file(harness: Harness, scope: Scope) -> Result<PathBuf> {
    let folder = match scope {
        Scope::User => user_folder(harness)?,
        Scope::Project(root) => root.join(format!(".{}", harness.name())),
    };
    Ok(folder.join(match harness {
        Harness::Claude => "settings.json",
        Harness::Codex => "hooks.json",
        Harness::OpenCode => "plugins/ortak.js",
    }))
}

fn is_on_path(program: &str) -> bool {
    // Joined to a whole path, a folder counts for nothing.
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

fn is_complete(harness: Harness, file: &Path) -> Result<bool> {
    let bytes = fs::read(file)?;
    let Some(events) = events(harness) else {
        return Ok(opencode::program_of(&bytes).is_some_and(|program| is_on_path(&program)));
    };
    let settings = Settings::parse(&bytes)?;
    let program = |event| settings::program_of(settings.ours(event)?.2);
    Ok(events.iter().all(|(event, _)| program(event).is_some_and(|program| is_on_path(&program))))
}

enum Edit {
    Keep,
    Write(String),
    Delete,
}

/// `decide` gets the file's bytes, if there is such a file.
fn edit(file: PathBuf, decide: impl FnOnce(Option<&[u8]>) -> Result<Edit>) -> Result<Change> {
    let apply = || {
        let old = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            old => Some(old?),
        };
        match decide(old.as_deref())? {
            Edit::Keep => return Ok(false),
            Edit::Write(text) => replace(&file, &text)?,
            Edit::Delete => fs::remove_file(&file)?,
        }
        Ok::<_, Error>(true)
    };
    let changed = apply()
        .context(format_args!("{} was left as it is", file.display()))
        .map_err(|error| error.hint("Repair that file or move it away, then run this again."))?;
    Ok(Change { file, changed })
}
