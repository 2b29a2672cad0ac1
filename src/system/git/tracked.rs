//! Which paths the gate and the journal look after.
//!
//! It starts no process and resolves no path through the mount.

mod withheld;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use parking_lot::Mutex;

use super::folder::Folder;
use super::ignore_rules::IgnoreRules;
use super::index::Index;
use super::submodules::git_dir;
use super::{Checkout, Covered};
use crate::rules::{LIMITS, RepoPath, Result, SessionId};
use crate::system::config::Config;
use crate::system::{Disk, Fingerprint, clock};
use withheld::Withheld;

pub use withheld::{Hold, Record, Staging};

const DEPENDENCY_FOLDERS: &[&str] = &[
    "node_modules",
    "bower_components",
    ".pnpm-store",
    ".venv",
    "__pycache__",
    ".tox",
    ".nox",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".gradle",
    ".terraform",
    ".direnv",
];
const MAX_IGNORE_FILE_BYTES: u64 = 4 << 20;
/// The folder cache starts over at about this size.
const MAX_CACHE_BYTES: usize = 16 << 20;

/// The `.gitignore` files that apply in a folder, outermost first. A folder that is left out whole has `None`.
type Scope = Option<Arc<[Arc<IgnoreRules>]>>;

/// Says whether the journal has the file that is at a path.
type History = Box<dyn Fn(&RepoPath) -> bool + Send + Sync>;

pub struct Tracked {
    disk: Arc<Disk>,
    common_dir: Folder,
    /// The rules of `workspace.ignore`, which no `.gitignore` can overrule.
    configured: IgnoreRules,
    /// The rules of `core.excludesFile`, as they were at mount.
    global: IgnoreRules,
    /// The checkout's path, if the files of its submodules are tracked too.
    submodules: Option<PathBuf>,
    /// Take this lock before `index`.
    cache: Mutex<Cache>,
    index: Mutex<Index>,
    /// The text of `configured` and `global`, each under a name for [`Withheld`].
    fixed_rules: [(RepoPath, Vec<u8>); 2],
    has_history: OnceLock<History>,
}

struct Cache {
    /// Each folder's scope. There is none for the folders below one that is left out.
    scopes: BTreeMap<Vec<u8>, Scope>,
    /// The folders that have been found to hold a repository.
    nested: BTreeSet<RepoPath>,
    /// Those among them whose `.git` has just been deleted, and whose other files are likely to follow.
    being_deleted: BTreeMap<RepoPath, Deleter>,
    /// About how much memory `scopes` takes.
    bytes: usize,
    exclude: ExcludeFile,
    withheld: Withheld,
    /// The state at the last [`Tracked::take_change`]. It is cleared once a rule or a repository may have changed.
    unchanged_since: Option<RepositoryState>,
}

/// The thread that last deleted something in a folder, and when it did.
#[derive(Clone, Copy)]
struct Deleter {
    thread: Pid,
    at: Instant,
}

impl Deleter {
    fn has_stopped(&self) -> bool {
        // With no signal, `kill` only asks whether the thread exists.
        clock::since(self.at) > LIMITS.next_step || kill(self.thread, None).is_err()
    }
}

/// The rules of `.git/info/exclude`, with the fingerprint that the file had when it was read.
struct ExcludeFile {
    fingerprint: Fingerprint,
    rules: IgnoreRules,
}

#[derive(Clone, Copy, PartialEq)]
struct RepositoryState {
    index: Fingerprint,
    head: Option<git2::Oid>,
}

impl Tracked {
    pub fn new(covered: &Covered, disk: Arc<Disk>, config: &Config) -> Result<Self> {
        let root = RepoPath::root();
        let checkout = &covered.paths;
        let common_dir = Folder::open(&checkout.common_dir)?;
        Ok(Self {
            disk,
            configured: IgnoreRules::parse(&root, config.workspace.ignore.join("\n").as_bytes()),
            global: IgnoreRules::parse(&root, &covered.excludes),
            cache: Mutex::new(Cache {
                scopes: BTreeMap::new(),
                nested: BTreeSet::new(),
                being_deleted: BTreeMap::new(),
                bytes: 0,
                exclude: read_exclude(&common_dir, &mut Withheld::default()),
                withheld: Withheld::default(),
                unchanged_since: None,
            }),
            index: Index::open(checkout)?.into(),
            common_dir,
            submodules: None,
            fixed_rules: [
                (".git/workspace.ignore".into(), config.workspace.ignore.join("\n").into_bytes()),
                (".git/core.excludesFile".into(), covered.excludes.to_vec()),
            ],
            has_history: OnceLock::new(),
        })
    }

    #[must_use]
    pub fn with_submodules(self, checkout: &Checkout) -> Self {
        Self { submodules: Some(checkout.root.clone()), ..self }
    }

    /// The submodule that this path is in, by the index.
    pub fn submodule_of(&self, path: &RepoPath) -> Option<RepoPath> {
        let mut folder = path.parent();
        while !folder.is_root() {
            if self.exists(&folder.join(b".git")) && self.index.lock().is_submodule(&folder) {
                return Some(folder);
            }
            folder = folder.parent();
        }
        None
    }

    /// Whether the folder is a submodule whose files are tracked. One that is still being checked out has no index yet,
    /// and doesn't count.
    fn is_submodule(&self, folder: &RepoPath) -> bool {
        let Some(root) = &self.submodules else { return false };
        let Some(git_dir) = git_dir(&self.disk, root, folder) else { return false };
        git_dir.fingerprint("index").is_file() && self.index.lock().is_submodule(folder)
    }

    /// Whether the gate and the journal look after a file at this path.
    pub fn file(&self, path: &RepoPath) -> bool {
        if path.is_root() || path.is_private() {
            return false;
        }
        (!self.is_scratch(path) && self.is_included(path)) || self.is_let_in(path)
    }

    /// Whether the index has the file, and not by accident.
    fn is_let_in(&self, path: &RepoPath) -> bool {
        self.is_in_index(path) && self.cache.lock().withheld.get(path).is_none_or(|hold| hold.staging == Staging::Named)
    }

    /// Whether a rule keeps the file out, or it is withheld. That isn't so of a nested repository's files.
    pub fn is_ignored(&self, path: &RepoPath) -> bool {
        !path.is_root()
            && !path.is_private()
            && !self.is_included(path)
            && !self.is_scratch(path)
            && self.repository_of(path).is_none()
            && !self.is_let_in(path)
    }

    pub fn is_in_index(&self, path: &RepoPath) -> bool {
        self.index.lock().contains(path)
    }

    /// Whether no rule ignores the file and it isn't withheld. A file that a lost rule used to ignore is withheld now.
    fn is_included(&self, path: &RepoPath) -> bool {
        let mut cache = self.cache.lock();
        if !self.passes_rules(&mut cache, path) || cache.withheld.get(path).is_some() {
            return false;
        }
        if !cache.withheld.matches_lost_rule(path) {
            return true;
        }
        drop(cache);
        let was_ignored = self.disk.fingerprint(path).is_ok_and(|found| found.is_file())
            && self.has_history.get().is_some_and(|has_history| !has_history(path))
            && !self.is_in_index(path);
        if was_ignored {
            self.withhold(path, None);
        }
        !was_ignored
    }

    fn passes_rules(&self, cache: &mut Cache, path: &RepoPath) -> bool {
        let scope = self.scope(cache, parent(path.as_bytes()));
        scope.is_some_and(|rules| !self.ignores(cache, &rules, path.as_bytes(), false))
    }

    /// The nested repository that this path is in, unless that is ignored or a submodule.
    pub fn repository_of(&self, path: &RepoPath) -> Option<RepoPath> {
        let cache = &mut self.cache.lock();
        if self.scope(cache, parent(path.as_bytes())).is_some() {
            return None;
        }
        for folder in &cache.nested {
            if path.below(folder).is_some()
                && matches!(cache.scopes.get(folder.as_bytes()), Some(None))
                && self.exists(&folder.join(b".git"))
            {
                return Some(folder.clone());
            }
        }
        None
    }

    /// Takes over what was stored of the withheld files. Call it before asking about any path.
    pub fn remember(&self, records: Vec<Record>, has_history: History) {
        let _ = self.has_history.set(has_history);
        let cache = &mut self.cache.lock();
        cache.withheld = Withheld::load(records);
        cache.exclude = read_exclude(&self.common_dir, &mut cache.withheld);
        for (name, rules) in &self.fixed_rules {
            cache.withheld.note_rules(name, rules);
        }
        cache.forget(b"");
    }

    /// Keeps a file out of the gate until `git add` names it. `session` has copied or moved it there.
    pub fn withhold(&self, path: &RepoPath, session: Option<SessionId>) {
        self.set_hold(path, Hold { session, staging: Staging::Unstaged });
    }

    pub fn set_hold(&self, path: &RepoPath, hold: Hold) {
        self.cache.lock().withheld.add(path, hold);
    }

    pub fn is_withheld(&self, path: &RepoPath) -> bool {
        self.is_listed_as_withheld(path) && !self.is_let_in(path)
    }

    /// Unlike [`Self::is_withheld`], this stays true of a file that `git add` has named since.
    pub fn is_listed_as_withheld(&self, path: &RepoPath) -> bool {
        self.cache.lock().withheld.get(path).is_some()
    }

    pub fn release(&self, path: &RepoPath) {
        self.cache.lock().withheld.release(path);
    }

    /// Call this for a path whose file has gone. One that was ignored stays withheld, since it may be made again.
    pub fn release_copy(&self, path: &RepoPath) {
        let withheld = &mut self.cache.lock().withheld;
        if withheld.is_copy(path) {
            withheld.release(path);
        }
    }

    /// Lists the withheld files, including those that are gone, ignored or in the index by now.
    pub fn withheld(&self) -> Vec<(RepoPath, Hold)> {
        self.cache.lock().withheld.files()
    }

    /// Whether git would add this file.
    pub fn is_unignored(&self, path: &RepoPath) -> bool {
        self.passes_rules(&mut self.cache.lock(), path)
    }

    /// Withholds every file that a rule which has gone used to ignore, so that the rule can be forgotten.
    pub fn settle_lost_rules(&self) {
        let mut cache = self.cache.lock();
        for ignore_file in cache.withheld.ignore_files() {
            self.scope(&mut cache, withheld::folder_of(&ignore_file).as_bytes());
        }
        let lost = cache.withheld.with_lost_rules();
        drop(cache);
        for (ignore_file, lines) in lost {
            for path in self.disk.walk(&withheld::folder_of(&ignore_file), |folder| self.folder(folder)) {
                // Asking about a file withholds it, if a lost rule used to ignore it.
                self.file(&path);
            }
            self.cache.lock().withheld.forget_lost_rules(&ignore_file, &lines);
        }
    }

    /// Has `save` store what has changed about the withheld files. It is offered again if that fails.
    pub fn save_withheld(&self, save: impl FnOnce(&[Record]) -> Result<()>) -> Result<()> {
        let records = std::mem::take(self.cache.lock().withheld.unsaved());
        if records.is_empty() {
            return Ok(());
        }
        let saved = save(&records);
        if saved.is_err() {
            self.cache.lock().withheld.unsaved().splice(..0, records);
        }
        saved
    }

    /// Whether what is tracked may have changed since this was last asked.
    pub fn take_change(&self, head: Option<git2::Oid>) -> bool {
        // This has `info/exclude` checked, which may have been written in place, or lie outside the mount.
        self.changed(&".git/info".into());
        let now = RepositoryState { index: self.index.lock().version(), head };
        let before = self.cache.lock().unchanged_since.replace(now);
        before != Some(now)
    }

    /// Whether the folder may hold tracked files.
    pub fn folder(&self, path: &RepoPath) -> bool {
        if path.is_private() {
            return false;
        }
        let is_included = self.scope(&mut self.cache.lock(), path.as_bytes()).is_some();
        is_included || self.index.lock().has_files_under(path)
    }

    /// Call this after a change to an ignore file or a `.git`, and for both names of a moved or removed folder.
    pub fn changed(&self, path: &RepoPath) {
        let mut cache = self.cache.lock();
        if self.common_dir.fingerprint("info/exclude") != cache.exclude.fingerprint
            || path.as_bytes() == b".git/info/exclude"
        {
            cache.exclude = read_exclude(&self.common_dir, &mut cache.withheld);
            cache.forget(b"");
            cache.unchanged_since = None;
        }
        if matches!(path.name(), b".gitignore" | b".git") {
            cache.unchanged_since = None;
            cache.forget(parent(path.as_bytes()));
        } else {
            cache.forget(path.as_bytes());
        }
    }

    /// Call this after any change to a file. It costs nothing unless the name can affect what is tracked.
    pub fn changed_by_name(&self, path: &RepoPath) {
        if path.name() == b"index" && path.is_private() {
            // A nested repository may have become a submodule, or ceased to be one.
            let cache = &mut self.cache.lock();
            for folder in std::mem::take(&mut cache.nested) {
                cache.forget(folder.as_bytes());
            }
        } else if matches!(path.name(), b".gitignore" | b".git" | b"exclude") {
            self.changed(path);
        }
    }

    /// Call this before an untracked file or a folder is deleted by that thread. A nested repository loses its
    /// `.git` at any point of its removal, and the files that are left must not pass for new work meanwhile.
    pub fn will_delete(&self, path: &RepoPath, tid: u32) {
        let folder = path.parent();
        let deleter = Deleter { thread: Pid::from_raw(tid.cast_signed()), at: clock::now() };
        let ends_a_repository = path.name() == b".git" && !folder.is_root() && !self.folder(&folder);
        let mut cache = self.cache.lock();
        if ends_a_repository {
            cache.being_deleted.insert(folder, deleter);
        }
        for (repository, latest) in &mut cache.being_deleted {
            if path.below(repository).is_some() {
                *latest = deleter;
            }
        }
    }

    /// Finds a folder's scope. It goes up to the nearest folder whose scope is known, then works down from there.
    fn scope(&self, cache: &mut Cache, folder: &[u8]) -> Scope {
        cache.forget_finished_deletions();
        let mut unknown = Vec::new();
        let mut at = folder;
        let mut rules = loop {
            if let Some(known) = cache.scopes.get(at) {
                break known.clone()?;
            }
            unknown.push(at);
            if at.is_empty() {
                break Arc::default();
            }
            at = parent(at);
        };
        for folder in unknown.into_iter().rev() {
            let scope = self.enter(cache, rules, &RepoPath::cleaned(folder));
            cache.remember(folder, scope.clone());
            rules = scope?;
        }
        Some(rules)
    }

    /// Works out a folder's scope from the rules that apply in its parent.
    fn enter(&self, cache: &mut Cache, mut outer: Arc<[Arc<IgnoreRules>]>, folder: &RepoPath) -> Scope {
        if !folder.is_root() {
            if is_dependency_folder(folder.name())
                || cache.being_deleted.contains_key(folder)
                || self.ignores(cache, &outer, folder.as_bytes(), true)
            {
                return None;
            }
            if self.exists(&folder.join(b".git")) {
                cache.nested.insert(folder.clone());
                if !self.is_submodule(folder) {
                    return None;
                }
                // The rules of the folders above don't reach into a submodule.
                outer = Arc::default();
            }
        }
        let mut file = Vec::new();
        if let Ok(reader) = self.disk.reader(&folder.join(b".gitignore")) {
            // What can't be read ignores nothing, which errs towards guarding a file.
            let _ = reader.take(MAX_IGNORE_FILE_BYTES).read_to_end(&mut file);
        }
        cache.withheld.note_rules(&folder.join(b".gitignore"), &file);
        if file.is_empty() {
            return Some(outer);
        }
        Some(outer.iter().cloned().chain([Arc::new(IgnoreRules::parse(folder, &file))]).collect())
    }

    fn ignores(&self, cache: &Cache, rules: &[Arc<IgnoreRules>], path: &[u8], is_folder: bool) -> bool {
        let mut by_precedence = rules.iter().rev().map(Arc::as_ref).chain([&cache.exclude.rules, &self.global]);
        self.configured.ignores(path, is_folder) == Some(true)
            || by_precedence.find_map(|rules| rules.ignores(path, is_folder)) == Some(true)
    }

    /// Whether it is an editor's swap or lock file, or one that SQLite keeps beside a database.
    fn is_scratch(&self, path: &RepoPath) -> bool {
        let name = path.name();
        if is_editors_file(name) {
            return true;
        }
        let database = ["-wal", "-shm", "-journal"].iter().find_map(|suffix| name.strip_suffix(suffix.as_bytes()));
        let Some(database) = database else { return false };
        // A document may be called `travel-journal`, so a name with no extension needs its database beside it.
        database.contains(&b'.')
            || self.disk.fingerprint(&path.parent().join(database)).is_ok_and(|found| found.is_file())
    }

    fn exists(&self, path: &RepoPath) -> bool {
        matches!(self.disk.stat(path), Ok(Some(_)))
    }
}

impl Cache {
    fn remember(&mut self, folder: &[u8], scope: Scope) {
        if self.bytes > MAX_CACHE_BYTES {
            self.forget(b"");
        }
        self.bytes += folder.len() + 100;
        self.scopes.insert(folder.to_vec(), scope);
    }

    /// What is left of a nested repository once its deletion has stopped is judged like any other folder.
    fn forget_finished_deletions(&mut self) {
        let finished: Vec<_> = self.being_deleted.extract_if(.., |_, deleter| deleter.has_stopped()).collect();
        for (folder, _) in finished {
            self.forget(folder.as_bytes());
        }
    }

    /// Drops a folder and everything below it.
    fn forget(&mut self, folder: &[u8]) {
        if folder.is_empty() {
            self.scopes.clear();
            self.bytes = 0;
        } else {
            self.scopes.remove(folder);
            // `0` is the byte after `/`.
            let below = [folder, b"/"].concat()..[folder, b"0"].concat();
            for removed in self.scopes.extract_if(below, |_, _| true) {
                drop(removed);
            }
        }
    }
}

pub fn is_dependency_folder(name: &[u8]) -> bool {
    DEPENDENCY_FOLDERS.iter().any(|known| known.as_bytes() == name)
}

fn is_editors_file(name: &[u8]) -> bool {
    // Vim's are `.NAME.swp`, `.NAME.swo` and so on, or just `.swp` for a buffer that has no name.
    let is_vims = matches!(name, [b'.', .., b'.', b's', b'w', _] | [b'.', b's', b'w', b'n'..=b'p']);
    // Emacs's are `.#NAME` and `#NAME#`.
    let is_emacs = matches!(name, [b'.', b'#', ..] | [b'#', .., b'#']);
    is_vims || is_emacs || name.ends_with(b".kate-swp")
}

fn parent(path: &[u8]) -> &[u8] {
    &path[..memchr::memrchr(b'/', path).unwrap_or(0)]
}

fn read_exclude(common_dir: &Folder, withheld: &mut Withheld) -> ExcludeFile {
    let fingerprint = common_dir.fingerprint("info/exclude");
    let file = common_dir.read(b"info/exclude").ok().flatten().unwrap_or_default();
    withheld.note_rules(&".git/info/exclude".into(), &file);
    ExcludeFile { fingerprint, rules: IgnoreRules::parse(&RepoPath::root(), &file) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::git::scratch::Scratch;

    fn open(script: &str) -> (Scratch, Tracked) {
        let repo = Scratch::new(&format!("git config core.excludesFile ../global; echo '*.mine' >../global; {script}"));
        let mut config = Config::default();
        config.workspace.ignore = vec!["tmp/".to_owned()];
        let tracked =
            Tracked::new(&repo.checkout.covered(), Arc::new(Disk::open(&repo.checkout.root).unwrap()), &config)
                .unwrap();
        (repo, tracked)
    }

    #[test]
    fn follows_git_and_leaves_out_scratch_files() {
        let (_repo, tracked) = open(
            r"printf '*.log\n/out/\n*.{a,b}\n' >.gitignore; mkdir src out; printf '!keep.log\n/here\n' >src/.gitignore
              touch out/kept; git add -f out/kept; git init nested; echo secret >>.git/info/exclude",
        );
        let deep = "d/".repeat(1000) + "f";
        for path in
            ["a", "src/keep.log", "src/out/f", "src/x/here", "out/kept", "f~", "4913", "my-journal", "f.a", &deep]
        {
            assert!(tracked.file(&path.into()), "{path}");
        }
        let left_out =
            "a.log src/here out/new nested/f .git/x .ortak/x x/node_modules/y .f.swp #f# a.db-wal secret a.mine tmp/f";
        for path in left_out.split(' ') {
            assert!(!tracked.file(&path.into()), "{path}");
        }
        assert!(
            tracked.folder(&RepoPath::root()) && tracked.folder(&"out".into()) && !tracked.folder(&"out/sub".into())
        );
    }

    #[test]
    fn notices_changes() {
        let (repo, tracked) = open("mkdir -p a/b");
        for (script, changed, expected) in [
            ("true", "a", true),
            ("echo f >a/.gitignore", "a/.gitignore", false),
            ("mv a z; mkdir -p a/b", "a", true),
            ("git init a/b", "a/b/.git", false),
            ("rm -rf a/b/.git", "a/b/.git", true),
            ("echo b >.git/info/exclude", ".git/info/exclude", false),
            ("touch a/b/f; git add -f a/b/f", ".git/index", true),
        ] {
            repo.sh(script);
            tracked.changed(&changed.into());
            assert_eq!(tracked.file(&"a/b/f".into()), expected, "{script}");
        }
    }
}
