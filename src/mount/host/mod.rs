//! Runs one command in a view: an overlay at the checkout's own path, in a mount namespace of the command's own,
//! or a copy elsewhere where that is forbidden.

mod copy;
mod namespace;
mod scratch;
mod serve;
mod signals;
mod staged;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::Arc;

pub use namespace::{REMEDY, enter, is_allowed, step_out};
pub use scratch::clean_up_after_host;
pub use signals::end_like;

use crate::engine::live::Client;
use crate::rules::{Context, Error, RepoPath, Result, text};
use crate::system::git::Checkout;
use crate::work::view::{self, Change, Fate, Job, Still};
use scratch::{Scratch, VIEW_VARIABLE};

pub struct Ending {
    /// An error where the command didn't start.
    pub status: Result<ExitStatus>,
    pub dropped: Vec<RepoPath>,
    pub kept: Vec<RepoPath>,
}

/// The process must have one thread. `warn` hears of a view that isn't at the checkout's path, and of
/// files that can't be kept.
pub fn run(job: Job, connect: impl Fn() -> Result<Client>, warn: impl Fn(&str)) -> Result<Ending> {
    let Job { view, root, words, folder, fate } = job;
    let (checkout, folder) = (Checkout::discover(root.as_ref())?, Path::new(&folder));
    let scratch = Scratch::new(&checkout)?;
    let still = Arc::new(Still::open(&checkout, view, &scratch.path)?);
    let inside = folder.strip_prefix(&checkout.root).ok();
    let start = |folder: &Path| {
        if let Some(missing) = inside.filter(|_| !folder.is_dir()) {
            return Err(Error::new(format!("the view has no folder {}", missing.display()))
                .hint("Run it from the checkout's root, or add its maker's work with --with NAME."));
        }
        start(&words, folder, &scratch.path)
    };
    let in_place = is_allowed()
        .and_then(|()| enter())
        .and_then(|()| namespace::with_view(&still, &checkout.root, &scratch.path, || start(folder)));
    let is_copy = in_place.is_err();
    let (status, written) = match (in_place, inside) {
        (Ok(status), _) => (status, scratch.path.join(namespace::UPPER)),
        (Err(cause), None) => {
            warn(&format!("{cause}, so the checkout's own path still shows everyone's work. See `ortak doctor`."));
            return Ok(Ending { status: start(folder), dropped: Vec::new(), kept: Vec::new() });
        }
        (Err(cause), Some(inside)) => {
            let place = scratch.path.join(scratch::COPY).join(checkout.root.file_name().unwrap_or("checkout".as_ref()));
            warn(&format!(
                "{cause}, so this view is a copy at another path. An editable install or an absolute path still leads \
                 to everyone's work, and a build may start afresh. See `ortak doctor`."
            ));
            copy::make(&still, &checkout, &place).context("can't copy the view")?;
            (start(&place.join(inside)), place)
        }
    };
    scratch.end_processes();
    let (changes, private) =
        if fate == Fate::Ignore { Default::default() } else { view::changes(&still, &written, is_copy)? };
    for path in private {
        warn(&format!("the command made {path}, which isn't kept, since git or ortak reserves that name."));
    }
    let mut ending = Ending { status, dropped: Vec::new(), kept: Vec::new() };
    let has_succeeded = ending.status.as_ref().is_ok_and(ExitStatus::success);
    match &fate {
        Fate::Collect(list) => std::fs::write(list, postcard::to_stdvec(&changes)?)?,
        _ if changes.is_empty() => {}
        Fate::Keep if has_succeeded => ending.kept = view::keep(&connect()?, changes)?,
        Fate::FixCommit(_) | Fate::FixBranch if ending.status.as_ref().is_ok_and(|it| it.code().is_some()) => {
            ending.kept = view::keep(&connect()?, changes)?
        }
        _ => ending.dropped = changes.into_iter().map(|Change { path, .. }| path.into()).collect(),
    }
    if let Fate::FixCommit(index) = &fate {
        staged::carry_over(&still, &checkout, &written, &scratch.path, index.as_ref())?;
    }
    Ok(ending)
}

fn start(words: &[OsString], folder: &Path, scratch: &Path) -> Result<ExitStatus> {
    let (program, arguments) = words.split_first().ok_or_else(|| Error::usage("there is no command after --"))?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder).env(VIEW_VARIABLE, scratch);
    let shells = std::env::var_os("PWD").and_then(|path| Path::new(&path).canonicalize().ok());
    if shells.as_deref() != Some(folder) {
        command.env("PWD", folder);
    }
    signals::run_passing_on(&mut command)
        .context(format_args!("can't run {}", text::line(program.as_bytes())))
        .map_err(|error| error.hint("Check the command's name, and that it is on PATH or in the view."))
}
