//! Where each harness keeps its hooks, and putting ortak's there.

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Serialize;
use serde_json::Value;

use super::adapter::{Adapter, Hooks, Installed, Problem};
use super::files::replace;
use super::settings::{self, Settings};
use super::{adapters, plugin, usual};
use crate::rules::{Context, Error, Result, text};
use crate::system::caller::Harness;

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    User,
    /// The checkout with this root.
    Project(&'a Path),
}

/// What `setup` did to one file.
pub struct SetupResult {
    pub file: PathBuf,
    pub changed: bool,
}

#[derive(Serialize)]
pub struct Checkup {
    pub harness: &'static str,
    /// The file that has all of ortak's hooks.
    pub file: Option<PathBuf>,
    /// It is absent where the hooks will run.
    pub problem: Option<Problem>,
    /// The version that ortak is tested with.
    pub tested: &'static str,
}

/// The harnesses that are on the `PATH`, or have a folder of settings.
pub fn found() -> Vec<Harness> {
    Harness::ALL.into_iter().filter(|&harness| is_on_path(harness.name()) || has_home(harness)).collect()
}

fn has_home(harness: Harness) -> bool {
    adapters::of(harness).home.find().is_ok_and(|folder| folder.is_dir())
}

/// Whether a harness will run ortak's hooks, from the user's settings or from those of the checkout at `root`.
pub fn check(harness: Harness, root: Option<&Path>) -> Checkup {
    let adapter = adapters::of(harness);
    let home = adapter.home.find().unwrap_or_default();
    let missing = Problem {
        cause: format!("ortak's hooks for {} are missing or out of date", harness.title()),
        fix: format!("ortak setup {}", harness.name()),
    };
    let mut checkup = Checkup { harness: harness.name(), file: None, problem: Some(missing), tested: adapter.tested };
    let mut scopes = vec![Scope::User];
    scopes.extend(root.map(Scope::Project));
    // The first file whose hooks will run is reported, or else the first that has them at all.
    for scope in scopes {
        let Ok(file) = file(harness, scope) else { continue };
        if !is_complete(adapter, &file) {
            continue;
        }
        let problem = (adapter.obstacle)(&Installed { file: &file, home: &home, root });
        if problem.is_none() || checkup.file.is_none() {
            checkup.file = Some(file);
            checkup.problem = problem;
        }
        if checkup.problem.is_none() {
            break;
        }
    }
    if let Some(problem) = switched_off(harness, root) {
        checkup.problem = Some(problem);
    }
    checkup
}

/// Finds a setting, of the user's or of the checkout at `root`, that turns all of a harness's hooks off.
pub(super) fn switched_off(harness: Harness, root: Option<&Path>) -> Option<Problem> {
    let adapter = adapters::of(harness);
    let switch = adapter.switch.as_ref()?;
    let mut files = Vec::new();
    if let Some(root) = root {
        files.extend(switch.project_files.iter().map(|file| root.join(file)));
    }
    files.extend(adapter.home.find().map(|home| home.join("settings.json")));
    for file in files {
        let Some(value) = usual::read_json(&file).pointer(switch.pointer).and_then(Value::as_bool) else { continue };
        if value != switch.off {
            return None;
        }
        let file = text::line(file.as_os_str().as_bytes());
        let key = switch.pointer[1..].replace('/', ".");
        return Some(Problem { cause: format!("{file} turns every hook off"), fix: format!("take {key} out of it") });
    }
    None
}

pub fn tested_version(harness: Harness) -> &'static str {
    adapters::of(harness).tested
}

pub fn install(harness: Harness, scope: Scope) -> Result<SetupResult> {
    let program = match scope {
        Scope::User => this_program()?,
        // A project's settings go to other machines, where ortak is in another place.
        Scope::Project(_) => "ortak".to_owned(),
    };
    edit(file(harness, scope)?, |old| with_hooks(old, harness, &program))
}

fn with_hooks(old: Option<&[u8]>, harness: Harness, program: &str) -> Result<Edit> {
    match adapters::of(harness).hooks {
        Hooks::Commands(events) => {
            let mut settings = Settings::parse(old.unwrap_or_default())?;
            let command = hook_command(program, harness);
            let mut changed = settings.add_hooks(events, &command)?;
            changed |= settings.add_wakers(adapters::of(harness).waker.events(), &command)?;
            if changed { Ok(Edit::Write(settings.to_text()?)) } else { Ok(Edit::Keep) }
        }
        Hooks::Plugin(source) => {
            if old.is_some_and(|old| !plugin::is_ours(old)) {
                return Err(Error::new("it isn't ortak's plugin"));
            }
            let plugin = plugin::running(source, program);
            if old == Some(plugin.as_bytes()) { Ok(Edit::Keep) } else { Ok(Edit::Write(plugin)) }
        }
    }
}

pub fn remove(harness: Harness, scope: Scope) -> Result<SetupResult> {
    let adapter = adapters::of(harness);
    let file = file(harness, scope)?;
    let is_link = file.is_symlink();
    let result = edit(file, |old| without_hooks(old, &adapter.hooks, is_link))?;
    if matches!(scope, Scope::User)
        && let Some(leftover) = adapter.leftover
        && let Ok(home) = adapter.home.find()
        && home.join(leftover).is_dir()
    {
        let folder = home.join(leftover);
        fs::remove_dir_all(&folder).context(format_args!("can't remove {}", folder.display()))?;
        if !result.changed {
            return Ok(SetupResult { file: folder, changed: true });
        }
    }
    Ok(result)
}

fn without_hooks(old: Option<&[u8]>, hooks: &Hooks, is_link: bool) -> Result<Edit> {
    let Some(old) = old else { return Ok(Edit::Keep) };
    if let Hooks::Plugin(_) = hooks {
        return if plugin::is_ours(old) { Ok(Edit::Delete) } else { Ok(Edit::Keep) };
    }
    let mut settings = Settings::parse(old)?;
    if !settings.remove_hooks() {
        Ok(Edit::Keep)
    } else if settings.is_empty() && !is_link {
        Ok(Edit::Delete)
    } else {
        Ok(Edit::Write(settings.to_text()?))
    }
}

/// Returns ortak's whole path, since a harness that an editor starts may have another `PATH`.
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
        Scope::User => adapter.home.find()?.join(adapter.user_file),
        Scope::Project(root) => root.join(adapter.project_file),
    })
}

fn is_on_path(program: &str) -> bool {
    // `join` ignores the folder if the program is a whole path, so this works for those too.
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(program).is_file())
}

/// Whether the file has all of this version's hooks, and the ortak that they run is there.
fn is_complete(adapter: &Adapter, file: &Path) -> bool {
    let Ok(bytes) = fs::read(file) else { return false };
    match &adapter.hooks {
        Hooks::Plugin(source) => plugin::program_of(source, &bytes).is_some_and(|program| is_on_path(&program)),
        Hooks::Commands(events) => {
            let Ok(settings) = Settings::parse(&bytes) else { return false };
            events.iter().all(|(event, _)| settings.ours(event).is_some_and(|ours| is_on_path(&ours.program)))
                && adapter.waker.events().iter().all(|event| settings.has_waker(event))
        }
    }
}

enum Edit {
    Keep,
    Write(String),
    Delete,
}

/// `decide` gets the file's bytes, if there is such a file.
fn edit(file: PathBuf, decide: impl FnOnce(Option<&[u8]>) -> Result<Edit>) -> Result<SetupResult> {
    let changed = apply_edit(&file, decide).context(format_args!("{} was left as it is", file.display()));
    match changed {
        Ok(changed) => Ok(SetupResult { file, changed }),
        Err(error) => {
            Err(error.hint("Repair that file or move it away, then run this again. `ortak run` needs no setup."))
        }
    }
}

/// Says whether the file was changed.
fn apply_edit(file: &Path, decide: impl FnOnce(Option<&[u8]>) -> Result<Edit>) -> Result<bool> {
    let old = match fs::read(file) {
        Ok(bytes) => Some(bytes),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error.into()),
    };
    match decide(old.as_deref())? {
        Edit::Keep => return Ok(false),
        Edit::Write(text) => replace(file, &text)?,
        Edit::Delete => fs::remove_file(file)?,
    }
    Ok(true)
}
