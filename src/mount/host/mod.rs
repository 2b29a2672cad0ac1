//! Runs one command in a view. `work::view` says what the view holds, and defines the terms for that.
//!
//! # Terms
//!
//! - A view is **in place** if it is an overlay at the checkout's own path, in a mount namespace of the command's own
//!   (`namespace`). Its lower layer is the still files, which the host serves itself (`serve`), or which the daemon serves
//!   as a window where the host has no FUSE device.
//! - Where no such mount can be made, a view is a **copy** at another path (`copy`).
//! - The **scratch** folder has all that a view writes. The **janitor** removes it, however the host ends (`scratch`).
//! - The **trap** keeps the command from the ways around its files: servers outside, and in a copy the real checkout.
//! - A view is **lasting** if what it writes goes into a folder of the caller's, and stays there.
//!
//! # Assumptions
//!
//! - The host is a process of its own, which starts with one thread, since no other can enter a user namespace.
//! - Its main thread and its servers keep the real checkout at its path. Only a thread that starts a command joins the
//!   view, and that thread ends with the command.
//! - The command is careless, not hostile. A view is no sandbox, but it is never a way out of one: the command is always
//!   the host's own child.

mod copy;
mod ending;
mod hook;
mod install;
pub mod lasting;
mod namespace;
mod outlook;
mod outside;
mod scratch;
mod serve;
mod signals;
mod trap;
mod warming;

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;

pub use ending::{Ending, run};
pub use namespace::{REMEDY, UPPER, enter, step_out};
pub use outlook::{Kind, Outlook};
pub use scratch::clean_up_after_host;
pub use signals::end_like;

pub use crate::engine::outside_servers::VIEW_VARIABLE;

use crate::engine::live::Client;
use crate::mount::fs::window::OpenWindow;
use crate::rules::{Context, Error, Result, text};
use crate::store::journal::Store;
use crate::system::Disk;
use crate::system::git::Checkout;
use crate::work::view::{self, Changes, Graft, Job, OpenView, Still};
use install::Installs;
use namespace::{Lower, Namespace, Places};
use outside::{BuildFolder, Written};
use scratch::Scratch;
use trap::{Answerer, Fence, Files, Network, Trap};

/// Tells the user something about the view, in one line.
pub type Tell = fn(&str);

/// How a view's files reach its command.
enum Means {
    Own(Namespace),
    Window(Namespace),
    Copy,
}

pub struct Host<'a> {
    job: &'a Job,
    checkout: Checkout,
    still: Arc<Still>,
    means: Means,
    /// The overlay's upper folder, or the copy.
    written: PathBuf,
    is_lasting: bool,
    installs: Installs,
    trap: Arc<Trap>,
    tell: Tell,
    /// This field comes last, so that the view's mounts have gone when the janitor starts.
    scratch: Scratch,
}

/// A command for the view.
struct Start {
    words: Vec<OsString>,
    folder: PathBuf,
    /// It isn't the job's own, so it gets no input, and its output goes to stderr.
    is_aside: bool,
}

impl Start {
    fn aside(words: Vec<OsString>, folder: PathBuf) -> Self {
        Self { words, folder, is_aside: true }
    }
}

fn open_fuse() -> Result<File> {
    File::options().read(true).write(true).open("/dev/fuse").context("can't open /dev/fuse")
}

impl<'a> Host<'a> {
    /// The process must have one thread. With `lasting`, the view writes into that folder, and is never a copy.
    pub fn open(
        job: &'a Job,
        lasting: Option<&Path>,
        connect: &dyn Fn() -> Result<Client>,
        tell: Tell,
    ) -> Result<Self> {
        let checkout = Checkout::discover(job.root.as_ref())?;
        let scratch = Scratch::new(&checkout.root, Store::recorded(&checkout))?;
        // The way to the covered folder is closed to a process in a user namespace, and so to one in a sandbox.
        let disk = match job.view.beneath.as_ref().map(|path| Disk::open(path.as_ref())) {
            Some(Ok(disk)) => disk,
            _ => Disk::open(&checkout.root)?,
        };
        let may_mount = namespace::gain_right_to_mount();
        let opened = connect()?.ask(OpenView(job.view.holds.clone()))?;
        let is_mounted = opened.standstill.is_some();
        let mut still = Still::open(&checkout, &disk, job.view.clone(), opened, &scratch.path)?;
        let installs = Installs::plan(job, &checkout, &mut still, lasting)?;

        let device = may_mount.clone().and_then(|()| open_fuse());
        let mut outside = Vec::new();
        if device.is_ok() {
            outside = outside::build_folders(job, &still, &scratch.path);
        }
        for BuildFolder { path, graft } in &outside {
            still.graft(Graft { path: graft.clone(), folder: Some(path.into()), is_listed: false })?;
        }
        let still = Arc::new(still);
        let places = Places { root: &checkout.root, scratch: &scratch.path, lasting };
        let mut means =
            device.and_then(|it| Namespace::make(Lower::Own(it, &still, &outside), &places)).map(Means::Own);
        if means.is_err() {
            outside.clear();
            if is_mounted && may_mount.is_ok() {
                means = open_window(&still, &places).map(Means::Window);
            }
        }

        let mut written = lasting.unwrap_or(&scratch.path).join(UPPER);
        let mut top = checkout.root.clone();
        let mut fence = None;
        let means = match means {
            Err(cause) if lasting.is_none() => {
                tell(&format!(
                    "{cause}, so this view is a copy at another path, and the checkout's own path is closed to it. \
                     See `ortak doctor`."
                ));
                written =
                    scratch.path.join(scratch::COPY).join(checkout.root.file_name().unwrap_or("checkout".as_ref()));
                copy::make(&still, &checkout, &written).context("can't copy the view")?;
                top.clone_from(&written);
                fence = Some(Fence::new(checkout.clone(), Arc::clone(&still), tell));
                Means::Copy
            }
            means => means?,
        };
        let exempt = outside.into_iter().map(|folder| folder.path).collect();
        let trap = Arc::new(Trap {
            network: Network::new(&checkout.root, &top, is_mounted, job.shares_ports || lasting.is_some()),
            files: Files { written: Mutex::new(Written::new(&still, &checkout.root, &scratch.path, exempt)?), fence },
        });
        Ok(Self { job, checkout, still, means, written, is_lasting: lasting.is_some(), installs, trap, tell, scratch })
    }

    pub fn changes(&self) -> Result<Changes> {
        view::changes(&self.still, &self.written, self.is_copy())
    }

    fn is_copy(&self) -> bool {
        matches!(self.means, Means::Copy)
    }

    fn sees_every_read(&self) -> bool {
        matches!(self.means, Means::Own(_))
    }

    /// Returns the path at which the command has the view.
    fn top(&self) -> &Path {
        if self.is_copy() { &self.written } else { &self.checkout.root }
    }

    /// Returns the path that the command has for one of the checkout's.
    fn in_view(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.checkout.root) {
            Ok(inside) if self.is_copy() => self.top().join(inside).components().collect(),
            _ => path.to_owned(),
        }
    }

    /// Runs the job's command, after any install that it needs, and ends what it leaves running. `prepare` is called in
    /// the view, just before the command starts. The outer error is the view's, and the inner one says that the command
    /// didn't start.
    pub fn run_after(&self, prepare: impl FnOnce() -> Result<()> + Send) -> Result<Result<ExitStatus>> {
        if let Some(status) = self.installs.run(self)? {
            return Ok(Ok(status));
        }
        let mut words = self.job.words.clone();
        if let Some(program) = words.first_mut() {
            *program = self.in_view(program.as_ref()).into();
        }
        let start = Start { words, folder: self.in_view(self.job.folder.as_ref()), is_aside: false };
        let status = self.start(&start, prepare);
        self.scratch.end_processes();
        status
    }

    fn start(&self, start: &Start, prepare: impl FnOnce() -> Result<()> + Send) -> Result<Result<ExitStatus>> {
        let answerer = Answerer::start(&self.trap)?;
        namespace::on_own_thread(move || {
            if let Means::Own(namespace) | Means::Window(namespace) = &self.means {
                namespace.join()?;
            }
            prepare()?;
            match answerer.watch_this_thread() {
                Err(error) if self.is_copy() => {
                    return Err(error).context("can't keep a copy's programs from the real checkout");
                }
                Err(error) if !start.is_aside => {
                    (self.tell)(&format!(
                        "{error}, so a server or a build folder outside may be shared with this view."
                    ));
                }
                _ => {}
            }
            Ok(self.spawn_and_wait(start))
        })
    }

    fn spawn_and_wait(&self, Start { words, folder, is_aside }: &Start) -> Result<ExitStatus> {
        let (program, arguments) = words.split_first().ok_or_else(|| Error::usage("there is no command after --"))?;
        if let Ok(inside) = folder.strip_prefix(self.top())
            && !folder.is_dir()
        {
            return Err(Error::new(format!("the view has no folder {}", inside.display()))
                .hint("Run it from the checkout's root, or add its maker's work with --with NAME."));
        }
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder).env(VIEW_VARIABLE, &self.scratch.path);
        let shells_folder = std::env::var_os("PWD").and_then(|path| Path::new(&path).canonicalize().ok());
        if shells_folder.as_ref() != Some(folder) {
            command.env("PWD", folder);
        }
        if *is_aside {
            command.stdin(Stdio::null()).stdout(std::io::stderr());
        }
        signals::run_passing_on(&mut command)
            .context(format_args!("can't run {}", text::line(program.as_bytes())))
            .map_err(|error| error.hint("Check the command's name, and that it is on PATH or in the view."))
    }
}

fn open_window(still: &Still, places: &Places) -> Result<Namespace> {
    let window = Client::control(places.root).ask(OpenWindow(still.layout_for_daemon()?))?;
    Namespace::make(Lower::Window(&window), places)
}
