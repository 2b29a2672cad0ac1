//! Where each harness keeps its hooks, and putting ortak's there.

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Serialize;

use super::adapter::{Hooks, Problem};
use super::files::replace;
use super::settings::{self, Settings};
use super::{adapters, plugin};
use crate::rules::{Context, Error, Result, text};
use crate::system::caller::Harness;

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
    /// The version that ortak is tested with.
    pub tested: &'static str,
}

/// The harnesses that are on the `PATH`, or have a folder of settings.
pub fn found() -> Vec<Harness> {
    let has_home = |harness| adapters::of(harness).home.find().is_ok_and(|it| it.is_dir());
    Harness::ALL.into_iter().filter(|&harness| is_on_path(harness.name()) || has_home(harness)).collect()
}

/// Whether a harness will run ortak's hooks, from the user's settings or from those of the checkout at `root`.
pub fn check(harness: Harness, root: Option<&Path>) -> Checkup {
    let adapter = adapters::of(harness);
    let files = [Scope::User].into_iter().chain(root.map(Scope::Project)).filter_map(|scope| file(harness, scope).ok());
    let complete = files.filter(|file| is_complete(&adapter.hooks, file).unwrap_or(false));
    let home = adapter.home.find().unwrap_or_default();
    let best =
        complete.map(|file| ((adapter.obstacle)(&file, &home, root), Some(file))).min_by_key(|it| it.0.is_some());
    let (problem, file) = best.unwrap_or_else(|| {
        let cause = format!("ortak's hooks for {} are missing or out of date", harness.title());
        (Some(Problem { cause, fix: format!("ortak setup {}", harness.name()) }), None)
    });
    Checkup { harness: harness.name(), file, problem, tested: adapter.tested }
}

pub fn install(harness: Harness, scope: Scope) -> Result<Change> {
    // A project's settings go to other machines, where ortak is in another place.
    let program = if matches!(scope, Scope::User) { this_program()? } else { "ortak".to_owned() };
    edit(file(harness, scope)?, |old| match adapters::of(harness).hooks {
        Hooks::Commands(events) => {
            let mut settings = Settings::parse(old.unwrap_or_default())?;
            let changed = settings.add_hooks(events, &hook_command(&program, harness))?;
            Ok(if changed { Edit::Write(settings.to_text()?) } else { Edit::Keep })
        }
        Hooks::Plugin(_) if old.is_some_and(|old| !plugin::is_ours(old)) => Err(Error::new("it isn't ortak's plugin")),
        Hooks::Plugin(source) => {
            let plugin = plugin::running(source, &program);
            Ok(if old == Some(plugin.as_bytes()) { Edit::Keep } else { Edit::Write(plugin) })
        }
    })
}

pub fn remove(harness: Harness, scope: Scope) -> Result<Change> {
    let (adapter, file) = (adapters::of(harness), file(harness, scope)?);
    let is_link = file.is_symlink();
    let change = edit(file, |old| match (old, &adapter.hooks) {
        (Some(old), Hooks::Commands(_)) => {
            let mut settings = Settings::parse(old)?;
            Ok(match settings.remove_hooks() {
                false => Edit::Keep,
                true if settings.is_empty() && !is_link => Edit::Delete,
                true => Edit::Write(settings.to_text()?),
            })
        }
        (Some(old), Hooks::Plugin(_)) if plugin::is_ours(old) => Ok(Edit::Delete),
        _ => Ok(Edit::Keep),
    })?;
    let leftover = adapter.home.find().ok().zip(adapter.leftover).map(|(home, folder)| home.join(folder));
    match leftover.filter(|folder| matches!(scope, Scope::User) && folder.is_dir()) {
        Some(folder) => {
            fs::remove_dir_all(&folder).context(format_args!("can't remove {}", folder.display()))?;
            Ok(if change.changed { change } else { Change { file: folder, changed: true } })
        }
        None => Ok(change),
    }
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

fn file(harness: Harness, scope: Scope) -> Result<PathBuf> {
    let adapter = adapters::of(harness);
    Ok(match scope {
        Scope::User => adapter.home.find()?.join(adapter.files[0]),
        Scope::Project(root) => root.join(adapter.files[1]),
    })
}

fn is_on_path(program: &str) -> bool {
    // Joined to a whole path, a folder counts for nothing.
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

fn is_complete(hooks: &Hooks, file: &Path) -> Result<bool> {
    let bytes = fs::read(file)?;
    let events = match hooks {
        Hooks::Commands(events) => events,
        Hooks::Plugin(source) => return Ok(plugin::program_of(source, &bytes).is_some_and(|it| is_on_path(&it))),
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
    let changed = apply().context(format_args!("{} was left as it is", file.display())).map_err(|error| {
        error.hint("Repair that file or move it away, then run this again. `ortak run` needs no setup.")
    })?;
    Ok(Change { file, changed })
}
