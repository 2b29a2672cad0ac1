//! The commands that only ortak itself starts, to run a view.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::out;
use super::place::{Place, become_command};
use crate::mount::host::{self, Ending};
use crate::rules::{RepoPath, Result, text};
use crate::work::publish::{Composer, survey_for_view};
use crate::work::view::{CANT_START, Fate, HOST_FAILED, Job};

const MAX_NAMED: usize = 3;

#[derive(clap::Args)]
#[command(hide = true)]
pub struct ViewHost {
    descriptor: i32,
}

#[derive(clap::Args)]
#[command(hide = true)]
pub struct ViewJanitor {
    folder: PathBuf,
}

#[derive(clap::Args)]
#[command(hide = true)]
pub struct ViewProbe;

/// What the mount has `git commit` start in place of a hook.
#[derive(clap::Args)]
#[command(hide = true, disable_help_flag = true)]
pub struct CommitHook {
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

fn some_of(paths: &[RepoPath]) -> String {
    let named: Vec<_> = paths.iter().take(MAX_NAMED).map(ToString::to_string).collect();
    let named = named.join(", ");
    if paths.len() <= MAX_NAMED {
        return named;
    }
    format!("{named} and {}", text::count(paths.len() - MAX_NAMED, "more file"))
}

impl ViewHost {
    pub fn run(self) -> Result<ExitCode> {
        let job = Job::receive(self.descriptor)?;
        let root = PathBuf::from(&job.root);
        let fate = job.fate.clone();
        let Ending { status, dropped, kept } =
            match host::run(job, || Place::at(Some(&root))?.client(), |it| out::warn(it)) {
                Ok(ending) => ending,
                Err(error) => {
                    out::error(&error);
                    return Ok(ExitCode::from(if fate == Fate::Keep { 1 } else { HOST_FAILED }));
                }
            };
        if !dropped.is_empty() {
            let why = if fate == Fate::Drop { "--keep would keep them" } else { "the command didn't succeed" };
            anstream::eprintln!("ortak: the changes to {} were dropped with the view: {why}.", some_of(&dropped));
        }
        if !kept.is_empty() {
            anstream::eprintln!("ortak: the changes to {} are in the checkout now.", some_of(&kept));
        }
        Ok(match status {
            Ok(_) if fate == Fate::FixBranch && !kept.is_empty() => ExitCode::FAILURE,
            Ok(status) => host::end_like(status),
            Err(error) => {
                out::error(&error);
                ExitCode::from(CANT_START)
            }
        })
    }
}

impl ViewJanitor {
    pub fn run(self) -> Result<()> {
        host::clean_up_after_host(&self.folder)
    }
}

impl ViewProbe {
    pub fn run(self) -> Result<()> {
        host::enter()
    }
}

impl CommitHook {
    pub fn run(self) -> Result<ExitCode> {
        if !self.words.first().is_some_and(|hook| Path::new(hook).ends_with("pre-commit")) {
            return become_command(&self.words, |command| command);
        }
        let place = Place::here()?;
        let index =
            std::env::var_os("GIT_INDEX_FILE").map_or(place.checkout.git_dir.join("index"), |it| place.folder.join(it));
        let survey = survey_for_view(place.client()?, None)?;
        let connect = || place.client_again();
        let view = Composer::new(&place.checkout, &survey, &connect)?.of_staged(&place.checkout, &index)?;
        let job = Job::new(view, &place.checkout.root, &place.folder, self.words, Fate::FixCommit(index.into()));
        job.launch(|host| {
            Err(host.env("GIT_INDEX_FILE", ".git/index").env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").exec())
        })
    }
}
