//! The folders that hold work apart, one for each task that has some.
//!
//! | In `apart/` | Holds |
//! |---|---|
//! | `open/TASK/upper` | The upper layer of the task's overlay, which is the only copy of what was written there |
//! | `open/TASK/record.json` | Its [`Record`] |
//! | `ended/` | Folders whose work has been dropped or brought into the checkout, for a week |
//! | `locks/` | Two locks for each task |
//!
//! None of this is in the journal. So it needs no daemon, and it outlasts a journal that has been set aside.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::journal::{Store, replace};
use super::kept::{WEEK, free_space_beside};
use crate::rules::{Context, Error, LIMITS, Result, SessionId, Time};
use crate::system::syscalls::locks;

/// In a task's folder: the overlay's upper layer, and the number of the thread that has the view while it runs.
pub const UPPER: &str = "upper";
pub const VIEWER: &str = "viewer";

/// What the upper layer is to be read against. This is a stored format, and each of its names is a git object's.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// What `--base` named. `None` is the shared branch.
    pub base: Option<String>,
    /// The commit whose files are the overlay's lower layer.
    pub lower: String,
    /// The files that the work began with.
    pub start: Stage,
    /// The files as they were at each publish, oldest first.
    pub published: Vec<PublishedStage>,
    /// It is present while the upper layer is being rewritten.
    pub rewriting: Option<Rewriting>,
}

/// The view's files at one moment.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub tree: String,
    /// The base's commit that they were built on.
    pub floor: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PublishedStage {
    pub stage: Stage,
    /// The commit that the publish made. The stage counts only while the journal has a publish of that commit.
    pub commit: String,
}

/// A change of the upper layer, which is on record before it begins so that the next run can finish it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Rewriting {
    pub old_lower: String,
    pub old_tree: String,
    /// Meanwhile this tree is the work, whatever the upper layer holds.
    pub new_tree: String,
}

/// A task's folder, which need not exist.
#[derive(Clone)]
pub struct Folder {
    /// The store's `apart/`.
    top: PathBuf,
    key: String,
}

/// The right to change a folder's record, until dropped.
pub struct Turn {
    _file: File,
}

/// Whether any task of this store's has work apart.
pub fn is_any(store: &Store) -> bool {
    fs::read_dir(store.folder.join("apart/open")).is_ok_and(|mut entries| entries.next().is_some())
}

/// Returns every task's folder.
pub fn folders(store: &Store) -> Vec<Folder> {
    let top = store.folder.join("apart");
    let mut folders = Vec::new();
    for entry in fs::read_dir(top.join("open")).into_iter().flatten().flatten() {
        folders.push(Folder { top: top.clone(), key: entry.file_name().to_string_lossy().into_owned() });
    }
    folders
}

impl Folder {
    /// The folder goes by the task's name, since a new journal gives out its numbers anew.
    pub fn of(store: &Store, task: SessionId, name: &str) -> Self {
        // A session can have the name of another's task. No name has a comma.
        let key = if task.is_named_task() { format!("{name},task") } else { name.to_owned() };
        Self { top: store.folder.join("apart"), key }
    }

    pub fn path(&self) -> PathBuf {
        self.top.join("open").join(&self.key)
    }

    pub fn upper(&self) -> PathBuf {
        self.path().join(UPPER)
    }

    pub fn record_file(&self) -> PathBuf {
        self.path().join("record.json")
    }

    /// Returns the ref that keeps the record's objects from being pruned. Linked worktrees share their refs, so it has
    /// the store's name in it.
    pub fn pin(&self) -> String {
        let store = self.top.parent().and_then(Path::file_name).unwrap_or_default();
        format!("refs/ortak/apart/{}/{}", store.to_string_lossy(), self.key)
    }

    pub fn exists(&self) -> bool {
        self.record_file().exists()
    }

    pub fn record(&self) -> Result<Option<Record>> {
        let file = self.record_file();
        let bytes = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.context(format_args!("can't read {}", file.display()))?,
        };
        serde_json::from_slice(&bytes).map(Some).map_err(|fault| {
            Error::new(format!("{} is damaged: {fault}", file.display())).hint(format!(
                "The files that were written apart are in {}. Copy what you need, then remove the folder that holds both.",
                self.upper().display()
            ))
        })
    }

    pub fn save(&self, record: &Record, _turn: &Turn) -> Result<()> {
        fs::create_dir_all(self.upper().join(".git"))?;
        let bytes = serde_json::to_vec_pretty(record).map_err(std::io::Error::from)?;
        replace(&self.record_file(), &bytes)
    }

    /// An overlay that has no room for its own files is mounted read-only, with no error. So this is asked first.
    pub fn require_room(&self) -> Result<()> {
        if free_space_beside(&self.top) >= LIMITS.journal_room {
            return Ok(());
        }
        let store = self.top.parent().unwrap_or(&self.top);
        Err(Error::with_errno(nix::errno::Errno::ENOSPC, format!("the disk that holds {} is full", store.display()))
            .hint("Free some space, then run this again."))
    }

    fn lock_path(&self, purpose: &str) -> PathBuf {
        self.top.join("locks").join(format!("{},{purpose}", self.key))
    }

    fn open_lock(&self, purpose: &str) -> Result<File> {
        let path = self.lock_path(purpose);
        fs::create_dir_all(self.top.join("locks"))
            .and_then(|()| File::options().append(true).create(true).open(&path))
            .context(format_args!("can't open {}", path.display()))
    }

    /// Waits until no other command is changing the folder.
    pub fn take_turn(&self) -> Result<Turn> {
        let file = self.open_lock("turn")?;
        file.lock()?;
        Ok(Turn { _file: file })
    }

    /// Returns the file whose lock says that the view is running, unless another process holds that.
    pub fn begin_run(&self, _turn: &Turn) -> Result<Option<File>> {
        let file = self.open_lock("run")?;
        Ok(if locks::try_lock(&file)? { Some(file) } else { None })
    }

    pub fn is_running(&self) -> bool {
        File::open(self.lock_path("run")).is_ok_and(|file| locks::is_locked(&file))
    }

    /// Moves the folder to where it stays for a week, since it may have ignored files that nothing else has.
    pub fn end(&self, _turn: &Turn) -> Result<PathBuf> {
        let ended = self.top.join("ended");
        fs::create_dir_all(&ended)?;
        let place = ended.join(format!("{}-{}", Time::now().0, self.key));
        fs::rename(self.path(), &place).context(format_args!("can't move {}", self.path().display()))?;
        Ok(place.join(UPPER))
    }

    /// Removes every task's folders that ended over a week ago. What can't be removed is tried again next time.
    pub fn clear_ended(&self) {
        for entry in fs::read_dir(self.top.join("ended")).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let ended = name.to_string_lossy().split('-').next().and_then(|number| number.parse().ok());
            if ended.is_some_and(|ended| Time(ended).age() > WEEK) {
                let _ = remove_whole(&entry.path());
            }
        }
    }
}

/// Removes a folder whatever its permissions. An overlay's work folder has none, and nor may what a command made.
pub fn remove_whole(folder: &Path) -> std::io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_whole(&entry.path())?;
        } else {
            fs::remove_file(entry.path())?;
        }
    }
    fs::remove_dir(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_run_at_a_time_and_asking_takes_no_lock() {
        let state = tempfile::tempdir().unwrap();
        let folder = Folder::of(&Store { folder: state.path().into() }, SessionId(3), "erin");
        let turn = folder.take_turn().unwrap();
        assert!(!folder.is_running());
        let _run = folder.begin_run(&turn).unwrap().unwrap();
        assert!(folder.is_running() && folder.is_running());
        assert!(folder.begin_run(&turn).unwrap().is_none());
    }

    #[test]
    fn an_ended_folder_stays_for_a_week() {
        let state = tempfile::tempdir().unwrap();
        let folder = Folder::of(&Store { folder: state.path().into() }, SessionId(3), "erin");
        fs::create_dir_all(folder.upper()).unwrap();
        let recent = folder.end(&folder.take_turn().unwrap()).unwrap();
        let old = folder.top.join(format!("ended/{}-erin", Time::now().0 - WEEK.as_millis() as i64 - 1000));
        fs::create_dir_all(old.join(UPPER)).unwrap();
        folder.clear_ended();
        assert!(recent.exists() && !old.exists());
    }
}
