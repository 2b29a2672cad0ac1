//! The shadow repository's files on disk. It has one writer, who holds the store's lock.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use git2::{Odb, Oid};

use super::pack::{MAX_DEPTH, Pack};
use crate::rules::{Context, Result};
use crate::store::journal::store::replace;
use crate::system::git;

const BRANCH: &str = "refs/heads/main";
/// Automatic collection is off, since it would race with the writer.
const CONFIG: &str =
    "[core]\n\trepositoryformatversion = 0\n\tbare = true\n[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";
/// This many packs may be added between two repacks.
const MAX_NEW_PACKS: usize = 16;

pub struct Repository {
    folder: PathBuf,
    /// libgit2 takes only a UTF-8 path here, which a descriptor always has.
    objects: fs::File,
    packs_after_repack: usize,
}

impl Repository {
    pub fn open(folder: &Path) -> Result<Self> {
        let folder = std::path::absolute(folder)?;
        for name in ["objects/pack", "objects/info", "refs/heads"] {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(folder.join(name));
            made.context(format_args!("can't make the shadow repository {}", folder.display()))?;
        }
        if !folder.join("HEAD").exists() {
            replace(&folder.join("config"), CONFIG.as_bytes())?;
            replace(&folder.join("HEAD"), format!("ref: {BRANCH}\n").as_bytes())?;
        }
        let repository = Self { objects: fs::File::open(folder.join("objects"))?, folder, packs_after_repack: 0 };
        // A crash may have left these half written.
        for file in repository.pack_files()? {
            if file.extension().is_some_and(|extension| extension == "lock") {
                remove(&file)?;
            }
        }
        Ok(repository)
    }

    pub fn objects(&self) -> Result<Odb<'static>> {
        let folder = self.folder.join("objects");
        let objects = Odb::new()?;
        match folder.to_str() {
            Some(folder) => objects.add_disk_alternate(folder)?,
            None => objects.add_disk_alternate(&format!("/proc/self/fd/{}/", self.objects.as_raw_fd()))?,
        }
        Ok(objects)
    }

    pub fn set_branch(&self, tip: Option<Oid>) -> Result<()> {
        let branch = self.folder.join(BRANCH);
        let Some(tip) = tip else {
            remove(&branch)?;
            return remove(&self.folder.join("packed-refs"));
        };
        let line = format!("{tip}\n");
        if fs::read(&branch).is_ok_and(|current| current == line.as_bytes()) {
            return Ok(());
        }
        replace(&branch, line.as_bytes())
    }

    pub fn add_pack(&self, pack: Pack) -> Result<()> {
        let files = pack.finish()?;
        let path = self.folder.join(format!("objects/pack/pack-{}.pack", files.name));
        // Readers find a pack by its index, so that comes last.
        replace(&path, &files.pack)?;
        replace(&path.with_extension("idx"), &files.index)
    }

    /// Returns whether it repacked. A geometric repack rewrites only the small packs, so its cost stays bounded.
    pub fn repack_if_crowded(&mut self) -> Result<bool> {
        let packs = self.count_packs()?;
        if packs < self.packs_after_repack + MAX_NEW_PACKS {
            return Ok(false);
        }
        // After a failure too, wait for more packs before the next try.
        self.packs_after_repack = packs;
        let mut repack = git_in(&self.folder);
        repack.args(["-c", "pack.threads=1", "-c", "pack.windowMemory=64m", "repack", "-d", "-n", "-q"]);
        git::run(repack.args(["--geometric=2", "--no-write-bitmap-index"]).arg(format!("--depth={MAX_DEPTH}")))?;
        self.packs_after_repack = self.count_packs()?;
        Ok(true)
    }

    pub fn remove_packs(&self) -> Result<()> {
        for file in self.pack_files()? {
            remove(&file)?;
        }
        Ok(())
    }

    fn count_packs(&self) -> Result<usize> {
        Ok(self.pack_files()?.filter(|file| file.extension().is_some_and(|extension| extension == "idx")).count())
    }

    fn pack_files(&self) -> Result<impl Iterator<Item = PathBuf>> {
        Ok(fs::read_dir(self.folder.join("objects/pack"))?.flatten().map(|entry| entry.path()))
    }
}

/// Makes a git command for the repository, with none of the user's settings.
pub fn git_in(folder: &Path) -> Command {
    let mut git = git::command();
    git.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1").arg("--git-dir=.");
    git
}

fn remove(file: &Path) -> Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.context(format_args!("can't remove {}", file.display())),
    }
}
