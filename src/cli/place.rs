//! Where a command runs: its checkout, its folder in it, and the way to its ledger.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use bstr::ByteSlice;

use super::{out, sandbox};
use crate::engine::live::{Client, Live};
use crate::mount::daemon::{self, MountOptions, MountState, Mounted, Record, Trouble};
use crate::mount::host::lasting;
use crate::rules::{Context, Error, RepoPath, Result, normalize, text};
use crate::store::journal::Store;
use crate::system::Disk;
use crate::system::config::Config;
use crate::system::git::Checkout;

pub const REPLACE_HUNG: &str = "ortak restart";

pub struct Place {
    pub checkout: Checkout,
    /// The folder that the command was run in, with no symlink in it.
    pub folder: PathBuf,
}

/// A shell that was inside at an unmount has a working folder with no path, and only `PWD` has one.
fn current_folder() -> Result<PathBuf> {
    let from_shell = || std::env::var_os("PWD").map(PathBuf::from).filter(|folder| folder.is_absolute());
    std::env::current_dir()
        .or_else(|error| from_shell().ok_or(error))
        .context("can't tell which folder this is")
        .map_err(|error| error.hint("Run `cd .` and try again."))
}

impl Place {
    pub fn here() -> Result<Self> {
        Self::at(None)
    }

    /// Fails on a dead mount, through which nothing can be read.
    pub fn at(folder: Option<&Path>) -> Result<Self> {
        let folder = Self::absolute(folder)?;
        if let Some(root) = daemon::dead_mount_above(&folder) {
            return Err(Error::new(format!("ortak's daemon for {} has died", root.display()))
                .hint("Run `ortak mount && cd .` to start it again, or `ortak unmount` for the plain files."));
        }
        let folder = folder
            .canonicalize()
            .context(format_args!("can't open {}", folder.display()))
            .map_err(|error| error.hint("Name a folder in a git checkout."))?;
        Ok(Self { checkout: Checkout::discover(&folder)?, folder })
    }

    /// Does what [`Self::at`] does, but clears a dead mount first. This is for the commands that mount.
    pub fn revived(folder: Option<&Path>) -> Result<Self> {
        match daemon::trouble_above(&Self::absolute(folder)?) {
            Some((root, Trouble::Dead)) => daemon::clear_dead(&root)?,
            Some((root, Trouble::Hung { pid })) => {
                return Err(Error::new(format!("ortak's daemon for {} ({pid}) isn't answering", root.display()))
                    .hint(format!("If that lasts, replace it: {REPLACE_HUNG}")));
            }
            None => {}
        }
        Self::at(folder)
    }

    pub fn absolute(folder: Option<&Path>) -> Result<PathBuf> {
        match folder {
            Some(folder) if folder.is_absolute() => Ok(folder.to_owned()),
            Some(folder) => Ok(current_folder()?.join(folder)),
            None => current_folder(),
        }
    }

    pub fn is_mounted(&self) -> bool {
        matches!(daemon::state(&self.checkout.root), MountState::Serving { .. })
    }

    /// Returns the pid of the daemon that serves the mount now.
    pub fn daemon(&self) -> Option<u32> {
        let MountState::Serving { founder } = daemon::state(&self.checkout.root) else { return None };
        Some(Store::recorded(&self.checkout).map_or(founder, |store| Record::of(&store).serving(founder)))
    }

    pub fn config(&self) -> Result<Config> {
        let (config, warnings) = Config::load(&self.checkout.root)?;
        for warning in &warnings {
            out::warn(warning);
        }
        Ok(config)
    }

    pub fn client(&self) -> Result<Client> {
        self.client_if_used()?.ok_or_else(|| {
            Error::new(format!("ortak hasn't been used in {} yet", self.checkout.root.display()))
                .hint("Start with: ortak mount && cd .")
        })
    }

    /// Returns `None` for a checkout that has never been mounted or initialised.
    pub fn client_if_used(&self) -> Result<Option<Client>> {
        if let Some(client) = lasting::client_from_inside() {
            return Ok(Some(client));
        }
        if self.is_mounted() {
            return Ok(Some(Client::control(&self.checkout.root)));
        }
        // A daemon that is starting has the turn, and will never let go of the store. So wait for it, and look again.
        let _turn = daemon::take_turn(&self.checkout.root);
        if self.is_mounted() {
            return Ok(Some(Client::control(&self.checkout.root)));
        }
        let Some(store) = Store::find(&self.checkout)? else { return Ok(None) };
        let client = self.config().and_then(|config| self.open(config, store)).map_err(sandbox::explain)?;
        Ok(Some(client))
    }

    /// Returns a client for a command's later requests, which need no new scan of the checkout.
    pub fn client_again(&self) -> Result<Client> {
        if !self.is_mounted()
            && let Some(store) = Store::find(&self.checkout)?
        {
            let (config, _) = Config::load(&self.checkout.root)?;
            return Ok(Client::Local(Live::open(&self.checkout, config, store)?));
        }
        self.client()
    }

    pub fn open(&self, config: Config, store: Store) -> Result<Client> {
        store.link(&Disk::open(&self.checkout.root)?)?;
        let _progress = out::progress("Looking for changes");
        Client::local(&self.checkout, config, store)
    }

    pub fn mount(&self, options: MountOptions) -> Result<Mounted> {
        if !self.is_mounted() {
            sandbox::require_outside(&self.checkout.common_dir)?;
        }
        let _progress = if options.foreground { None } else { Some(out::progress("Mounting")) };
        daemon::mount(&self.checkout, options)
    }

    /// Mounts if need be, and moves this process onto the mount.
    pub fn step_on(&self) -> Result<Client> {
        self.mount(MountOptions::default())?;
        std::env::set_current_dir(&self.folder).context(format_args!("can't enter {}", self.folder.display()))?;
        Ok(Client::control(&self.checkout.root))
    }

    /// Returns the folder that the command was typed in. In a view that lasts, the checkout may not have it.
    pub fn typed_in(&self) -> &Path {
        lasting::folder_left().unwrap_or(&self.folder)
    }

    /// Reads a path as the user typed it. It need not exist any more, and a symlink stands for itself.
    pub fn path(&self, typed: &OsStr) -> Result<RepoPath> {
        let whole = normalize(&self.typed_in().join(typed));
        let resolved = whole
            .parent()
            .and_then(|parent| parent.canonicalize().ok())
            .zip(whole.file_name())
            .map(|(parent, name)| parent.join(name));
        let inside = resolved.iter().chain([&whole]).find_map(|path| path.strip_prefix(&self.checkout.root).ok());
        let Some(inside) = inside else {
            return Err(Error::new(format!("{} is outside the checkout", text::line(typed.as_bytes())))
                .hint(format!("Name a path under {}.", self.checkout.root.display())));
        };
        RepoPath::new(inside.as_os_str().as_bytes())
    }

    pub fn optional_path(&self, typed: Option<&OsStr>) -> Result<Option<RepoPath>> {
        typed.map(|typed| self.path(typed)).transpose()
    }

    /// Reads `PATH@REV` or `PATH:LINE`. If a file has the whole text for its name, that file is meant.
    pub fn numbered_path<N: std::str::FromStr>(&self, typed: &OsStr, sign: &str) -> Result<(RepoPath, Option<N>)> {
        let Some((path, number)) = typed.as_bytes().rsplit_once_str(sign) else {
            return Ok((self.path(typed)?, None));
        };
        if self.folder.join(typed).symlink_metadata().is_ok() || number.contains(&b'/') {
            return Ok((self.path(typed)?, None));
        }
        match number.to_str().ok().and_then(|number| number.parse().ok()) {
            Some(number) => Ok((self.path(OsStr::from_bytes(path))?, Some(number))),
            None if self.folder.join(OsStr::from_bytes(path)).is_file() => {
                Err(Error::usage(format!("\"{}\" after {sign} isn't a number that ortak can use", text::line(number)))
                    .hint(format!("Write it like this: src/main.rs{sign}3")))
            }
            None => Ok((self.path(typed)?, None)),
        }
    }
}

/// Replaces this process with the command, so that its terminal, signals and exit status are its own.
pub fn become_command(words: &[OsString], prepare: impl FnOnce(&mut Command) -> &mut Command) -> Result<ExitCode> {
    let (program, arguments) = words.split_first().ok_or_else(|| Error::usage("there is no command after --"))?;
    crate::system::apparmor::leave_profile().context("can't leave ortak's AppArmor profile")?;
    let failure = prepare(Command::new(program).args(arguments)).exec();
    Err(failure)
        .context(format_args!("can't run {}", text::line(program.as_bytes())))
        .map_err(|error| error.hint("Check the command's name, and that it is on PATH."))
}
