//! The commands that only ortak itself starts, to run a view.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use bstr::ByteSlice;
use git2::Oid;
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::out;
use super::place::{Place, become_command};
use crate::mount::host::{self, Ending, Outlook};
use crate::rules::Result;
use crate::system::git::{self, hooks};
use crate::system::{AsOid, syscalls};
use crate::work::publish::{Composer, survey_for_view};
use crate::work::view::{CANT_START, Fate, HOST_FAILED, Job};

#[derive(clap::Args)]
#[command(hide = true)]
pub struct ViewHost {
    descriptor: i32,
    /// The view lasts, and has its upper layer in this folder
    #[arg(long, requires = "lock")]
    apart: Option<PathBuf>,
    /// The descriptor whose lock says that this view is running
    #[arg(long)]
    lock: Option<i32>,
}

#[derive(clap::Args)]
#[command(hide = true)]
pub struct ViewJanitor {
    folder: PathBuf,
}

#[derive(clap::Args)]
#[command(hide = true)]
pub struct ViewProbe {
    /// With a checkout's root, all that a view needs is tried, and the outlook is printed.
    root: Option<PathBuf>,
}

/// What the mount has git start in place of a hook.
#[derive(clap::Args)]
#[command(hide = true, disable_help_flag = true)]
pub struct CommitHook {
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

/// Prints what a view has to say.
pub fn tell(line: &str) {
    anstream::eprintln!("ortak: {line}");
}

impl ViewHost {
    pub fn run(self) -> Result<ExitCode> {
        let job = Job::receive(self.descriptor)?;
        if let (Some(folder), Some(lock)) = (&self.apart, self.lock) {
            return run_apart(&job, folder, lock);
        }
        let connect = || Place::at(Some(job.root.as_ref()))?.client_again();
        let Ending { status, has_kept } = match host::run(&job, &connect, tell) {
            Ok(ending) => ending,
            Err(error) => {
                out::error(&error);
                return Ok(ExitCode::from(if job.fate == Fate::Keep { 1 } else { HOST_FAILED }));
            }
        };
        Ok(match status {
            Ok(_) if job.fate == Fate::FixBranch && has_kept => ExitCode::FAILURE,
            Ok(status) => host::end_like(status),
            Err(error) => {
                out::error(&error);
                ExitCode::from(CANT_START)
            }
        })
    }
}

fn run_apart(job: &Job, folder: &Path, lock: i32) -> Result<ExitCode> {
    // Whatever the command leaves running must not go on holding the lock.
    syscalls::close_on_exec(lock)?;
    let connect = || Place::at(Some(job.root.as_ref()))?.client_again();
    let (error, status) = match host::lasting::run(job, folder, &connect, tell) {
        Ok(Ok(status)) => return Ok(host::end_like(status)),
        Ok(Err(error)) => (error, CANT_START),
        Err(error) => (error.hint("Any work that it had is kept. See `ortak doctor`."), HOST_FAILED),
    };
    out::error(&super::run::in_one_line(error));
    Ok(ExitCode::from(status))
}

impl ViewJanitor {
    pub fn run(self) -> Result<()> {
        host::clean_up_after_host(&self.folder)
    }
}

impl ViewProbe {
    pub fn run(self) -> Result<()> {
        let Some(root) = self.root else { return host::enter() };
        Ok(std::io::stdout().write_all(&postcard::to_stdvec(&Outlook::try_here(&root)?)?)?)
    }
}

impl CommitHook {
    pub fn run(self) -> Result<ExitCode> {
        let stage = self.words.first().and_then(|hook| Path::new(hook).file_name()).unwrap_or_default();
        if !hooks::is_stage(stage.as_encoded_bytes()) {
            return become_command(&self.words, |command| command);
        }
        let place = Place::here()?;
        let survey = survey_for_view(place.client()?, None)?;
        let connect = || place.client_again();
        let composer = Composer::new(&place.checkout, &survey, &connect)?;
        let mut pushed = if stage == "pre-push" { pushed_commit(&place)? } else { None };
        if pushed == survey.head()? {
            pushed = None;
        }
        let (view, fate) = match pushed {
            Some(commit) => (composer.of_commit(commit)?, Fate::FixBranch),
            None => {
                let index = match std::env::var_os("GIT_INDEX_FILE") {
                    Some(index) => place.folder.join(index),
                    None => place.checkout.git_dir.join("index"),
                };
                (composer.of_staged(&place.checkout, &index)?, Fate::FixCommit(index.into()))
            }
        };
        Job::new(view, &place.checkout.root, &place.folder, self.words, fate).launch(|host| {
            if std::env::var_os("GIT_INDEX_FILE").is_some() {
                host.env("GIT_INDEX_FILE", ".git/index");
            }
            Err(host.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").exec())
        })
    }
}

/// Returns the newest of the commits that are pushed, if that has all the others. git lists them on the hook's input,
/// which is left for the hook to read again.
fn pushed_commit(place: &Place) -> Result<Option<Oid>> {
    let mut list = Vec::new();
    std::io::stdin().read_to_end(&mut list)?;
    let mut copy = File::from(memfd_create(c"pushed", MFdFlags::MFD_CLOEXEC)?);
    copy.write_all(&list)?;
    copy.rewind()?;
    nix::unistd::dup2_stdin(&copy)?;
    // A line has a ref and its object, and then the remote's. A ref that is deleted has only zeros.
    let objects = list.lines().filter_map(|line| line.fields().nth(1)?.to_str().ok());
    let objects: BTreeSet<_> = objects.filter(|name| name.bytes().any(|digit| digit != b'0')).collect();
    let Ok(newest) = git::run(place.checkout.git().args(["merge-base", "--independent"]).args(objects)) else {
        return Ok(None);
    };
    Ok(newest.trim_ascii().to_str_lossy().oid().ok())
}
