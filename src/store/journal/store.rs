//! The checkout's own folder in the user's state folder, out of reach of the mount and of `git clean`.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, readlinkat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, symlinkat, unlinkat};

use crate::rules::{Context, Error, Result};
use crate::system::Disk;
use crate::system::git::Checkout;

const ELSEWHERE: &str = "Set ORTAK_STATE_DIR to a folder outside the checkout that you may write to.";

#[derive(Debug, Clone)]
pub struct Store {
    pub folder: PathBuf,
}

/// The right to write to a store, until dropped.
#[derive(Debug)]
pub struct StoreLock {
    _file: File,
}

impl Store {
    /// Call it only while unmounted, since the mount shows another device.
    pub fn open_or_create(checkout: &Checkout) -> Result<Self> {
        // Two first commands at once must end up with one store.
        let git_dir = File::open(&checkout.git_dir)?;
        git_dir.lock()?;
        match Self::find(checkout)? {
            Some(store) => Ok(store),
            None => Self::create(checkout, &state_folder()?),
        }
    }

    /// The store, if this checkout has one of its own. Call it only while unmounted.
    pub fn find(checkout: &Checkout) -> Result<Option<Self>> {
        let Some(store) = Self::recorded(checkout) else { return Ok(None) };
        let recorded = match fs::read(store.owner_file()) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read
                .context(format_args!("can't read this checkout's journal in {}", store.folder.display()))
                .map_err(|error| error.hint("Run ortak as the user who first mounted the checkout."))?,
        };
        let current = Owner::of(checkout)?;
        let recorded = Owner::parse(&recorded).ok_or_else(|| {
            Error::new(format!("{} is damaged, so this journal's checkout isn't known", store.owner_file().display()))
                .hint("Remove that file to start a new journal. The old one stays where it is.")
        })?;
        if !recorded.became(&current) {
            return Ok(None);
        }
        refuse_inside(checkout, &store.folder)?;
        if recorded != current {
            replace(&store.owner_file(), &current.to_bytes())?;
        }
        Ok(Some(store))
    }

    /// The store that the checkout names. In a copy that was never mounted, that is still the original's.
    pub fn recorded(checkout: &Checkout) -> Option<Self> {
        let line = fs::read(checkout.store_pointer()).ok()?;
        let folder = PathBuf::from(OsString::from_vec(line.strip_suffix(b"\n")?.to_vec()));
        if folder.is_absolute() { Some(Self { folder }) } else { None }
    }

    /// The stores in the state folder whose checkout was last at `root`. This doesn't look into the checkout.
    pub fn made_for(root: &Path) -> Vec<Self> {
        let Ok(state) = state_folder() else { return Vec::new() };
        let mut stores = Vec::new();
        for entry in fs::read_dir(state).into_iter().flatten().flatten() {
            let store = Self { folder: entry.path() };
            let Ok(recorded) = fs::read(store.owner_file()) else { continue };
            if Owner::parse(&recorded).is_some_and(|owner| owner.root == root) {
                stores.push(store);
            }
        }
        stores
    }

    /// Makes a new store for the checkout in this state folder.
    pub fn create(checkout: &Checkout, state: &Path) -> Result<Self> {
        refuse_inside(checkout, state)?;
        let name = checkout.root.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).take(40).collect();
        let folder = make_private_folder(state, &format!("{name}-"))
            .context(format_args!("can't make a journal in {}", state.display()))
            .map_err(|error| error.hint(ELSEWHERE))?;
        let store = Self { folder: folder.path().to_owned() };
        replace(&store.owner_file(), &Owner::of(checkout)?.to_bytes())?;
        replace(&checkout.store_pointer(), &[store.folder.as_os_str().as_bytes(), b"\n"].concat())?;
        Ok(Self { folder: folder.keep() })
    }

    pub fn database(&self) -> PathBuf {
        self.folder.join("db.sqlite")
    }

    pub fn shadow(&self) -> PathBuf {
        self.folder.join("shadow")
    }

    /// Gives the path of a file that holds a rewrite's new content while it is being applied.
    pub fn applying(&self, number: usize) -> PathBuf {
        self.folder.join(if number == 0 { "applying".to_owned() } else { format!("applying-{number}") })
    }

    /// Lists those files. There are as many as have ever been in use at once.
    pub fn every_applying(&self) -> impl Iterator<Item = PathBuf> + '_ {
        (0..).map(|number| self.applying(number)).take_while(|path| path.exists())
    }

    pub fn kept(&self) -> PathBuf {
        self.folder.join("kept")
    }

    pub fn in_flight(&self) -> PathBuf {
        self.folder.join("in-flight")
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("daemon.log")
    }

    fn owner_file(&self) -> PathBuf {
        self.folder.join("checkout")
    }

    /// Fails with `EWOULDBLOCK` if another process holds the lock for longer than `wait`.
    pub fn lock(&self, wait: Duration) -> Result<StoreLock> {
        let path = self.folder.join("lock");
        let file = OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&path)
            .context(format_args!("can't open {}", path.display()))?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(StoreLock { _file: file }),
                Err(TryLockError::Error(error)) => {
                    return Err(error).context(format_args!("can't lock {}", path.display()));
                }
                Err(TryLockError::WouldBlock) if start.elapsed() < wait => {
                    std::thread::sleep(Duration::from_millis(10))
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::with_errno(
                        Errno::EWOULDBLOCK,
                        "another ortak process is using this checkout's journal",
                    )
                    .hint("Try again when it has finished. `ortak status` shows whether a daemon is running."));
                }
            }
        }
    }

    /// Makes or repairs `.ortak/`. A clone may have put anything there, so no symlink is followed.
    pub fn link(&self, disk: &Disk) -> Result<()> {
        self.make_links(disk).context("can't set up .ortak in the checkout").map_err(|error| {
            error.hint(
                "ortak needs .ortak to be a real folder that it may write to. Move away what is there, then try again.",
            )
        })
    }

    pub fn is_linked_from(&self, root: &Path) -> bool {
        self.links()
            .iter()
            .all(|(name, target)| fs::read_link(root.join(".ortak").join(name)).is_ok_and(|it| it == *target))
    }

    fn links(&self) -> [(&'static str, PathBuf); 2] {
        [("db.sqlite", self.database()), ("shadow", self.shadow())]
    }

    fn make_links(&self, disk: &Disk) -> Result<()> {
        allow(Errno::EEXIST, mkdirat(disk.root(), ".ortak", Mode::from_bits_truncate(0o755)))?;
        let folder = match disk.open_at(&".ortak".into(), OFlag::O_DIRECTORY) {
            Err(Errno::ENOTDIR | Errno::ELOOP) => return Err(Error::new("it is a file or a symlink, not a folder")),
            opened => opened?,
        };
        let existing =
            disk.reader(&".ortak/.gitignore".into()).ok().and_then(|file| std::io::read_to_string(file).ok());
        if existing.as_deref() != Some("*\n") {
            remove_entry(&folder, ".gitignore")?;
            let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
            File::from(openat(&folder, ".gitignore", flags, Mode::from_bits_truncate(0o644))?).write_all(b"*\n")?;
        }
        for (name, target) in self.links() {
            if !readlinkat(&folder, name).is_ok_and(|current| current == target.as_os_str()) {
                remove_entry(&folder, name)?;
                symlinkat(&target, &folder, name).context(name)?;
            }
        }
        Ok(())
    }
}

/// The checkout that a store belongs to, known by its git folder's inode.
#[derive(PartialEq)]
struct Owner {
    device: u64,
    inode: u64,
    root: PathBuf,
}

impl Owner {
    fn of(checkout: &Checkout) -> Result<Self> {
        let git_dir = fs::metadata(&checkout.git_dir)?;
        Ok(Self { device: git_dir.dev(), inode: git_dir.ino(), root: checkout.root.clone() })
    }

    /// Whether `current` is this checkout, perhaps moved, and not a copy of it.
    fn became(&self, current: &Self) -> bool {
        if self.device == current.device {
            return self.inode == current.inode;
        }
        // A reboot can renumber devices, and a move to another disk leaves nothing behind.
        self.root == current.root || self.root.join(".git").try_exists().is_ok_and(|exists| !exists)
    }

    fn to_bytes(&self) -> Vec<u8> {
        [format!("{} {} ", self.device, self.inode).as_bytes(), self.root.as_os_str().as_bytes(), b"\n"].concat()
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = bytes.strip_suffix(b"\n")?.splitn_str(3, " ");
        let device = fields.next()?.to_str().ok()?.parse().ok()?;
        let inode = fields.next()?.to_str().ok()?.parse().ok()?;
        Some(Self { device, inode, root: fields.next()?.to_path().ok()?.to_owned() })
    }
}

fn path_from_environment(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn state_folder() -> Result<PathBuf> {
    let folder = if let Some(folder) = path_from_environment("ORTAK_STATE_DIR") {
        folder
    } else if let Some(state) = path_from_environment("XDG_STATE_HOME")
        && state.is_absolute()
    {
        state.join("ortak")
    } else if let Some(home) = std::env::home_dir() {
        home.join(".local/state/ortak")
    } else {
        return Err(Error::new("there is no home folder to keep the journal in").hint(ELSEWHERE));
    };
    Ok(std::path::absolute(folder)?)
}

/// Makes a folder with a new name in `state`. It is removed again when dropped, unless it is kept.
fn make_private_folder(state: &Path, prefix: &str) -> std::io::Result<tempfile::TempDir> {
    DirBuilder::new().recursive(true).mode(0o700).create(state)?;
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir_in(state.canonicalize()?)
}

/// The daemon would wait on its own mount for a journal inside the checkout. `folder` need not exist yet.
fn refuse_inside(checkout: &Checkout, folder: &Path) -> Result<()> {
    let existing = folder.ancestors().find_map(|above| above.canonicalize().ok());
    if existing.is_some_and(|real| real.starts_with(&checkout.root)) {
        return Err(Error::new(format!("the state folder {} is inside the checkout", folder.display())).hint(ELSEWHERE));
    }
    Ok(())
}

fn allow(harmless: Errno, result: nix::Result<()>) -> nix::Result<()> {
    match result {
        Err(errno) if errno == harmless => Ok(()),
        result => result,
    }
}

fn remove_entry(folder: impl AsFd, name: &str) -> Result<()> {
    allow(Errno::ENOENT, unlinkat(folder, name, UnlinkatFlags::NoRemoveDir)).context(name)
}

/// Writes a file so that a crash leaves either the old content or the new.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    write_and_rename(path, content).context(format_args!("can't write {}", path.display()))
}

fn write_and_rename(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::Builder::new().prefix(".tmp-").suffix(".lock").tempfile_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::git::scratch::Scratch;

    fn create() -> (Scratch, Store) {
        let repo = Scratch::new("true");
        let store = Store::create(&repo.checkout, &repo.folder.path().join("state")).unwrap();
        (repo, store)
    }

    #[test]
    fn a_move_keeps_the_store_and_a_copy_does_not() {
        let (repo, store) = create();
        repo.sh("cd ..; mv repo moved; cp -a moved repo");
        assert!(Store::find(&repo.checkout).unwrap().is_none());
        let moved = Checkout::discover(&repo.folder.path().join("moved")).unwrap();
        assert_eq!(Store::find(&moved).unwrap().unwrap().folder, store.folder);
        assert!(Store::create(&moved, &moved.root.join("state/ortak")).is_err());
    }

    #[test]
    fn links_are_repaired_and_never_followed() {
        let (repo, store) = create();
        let disk = Disk::open(&repo.checkout.root).unwrap();
        repo.sh("mkdir ../other; echo mine >../other/f; ln -s ../other .ortak");
        assert!(store.link(&disk).is_err());
        repo.sh("rm .ortak; mkdir .ortak; ln -s ../../other/f .ortak/.gitignore; ln -s ../../other .ortak/shadow");
        store.link(&disk).and_then(|()| store.link(&disk)).unwrap();
        assert_eq!(repo.sh("git status --short; ls ../other; cat ../other/f"), "f\nmine");
        assert_eq!(fs::read_link(repo.checkout.root.join(".ortak/shadow")).unwrap(), store.shadow());
    }

    #[test]
    fn the_lock_has_one_holder() {
        let (_repo, store) = create();
        let held = store.lock(Duration::ZERO).unwrap();
        assert_eq!(store.lock(Duration::ZERO).unwrap_err().errno(), Errno::EWOULDBLOCK);
        drop(held);
        store.lock(Duration::from_secs(5)).unwrap();
    }
}
