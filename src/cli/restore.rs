use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Serialize;

use super::changes::print_changes;
use super::out::{self, Format};
use super::place::Place;
use crate::engine::live::Client;
use crate::engine::write::Changed;
use crate::rules::{Context, Error, RepoPath, Result, Revision, Time, text};
use crate::store::kept::{self, Cause, Kept};
use crate::system::Disk;
use crate::work::queries::{Deleted, MakeWay};
use crate::work::takeback;

/// Bring back a file as it was at a revision, or an ignored or large file that an agent has destroyed
///
/// With a revision, it is a new change like any other, so `ortak undo` takes it back. With none, it brings back
/// the latest kept copy. A file that is there is replaced, and kept in its turn. For a folder, only the files
/// that are missing come back.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ortak restore src/server.go@7\n  ortak restore .env\n  ortak restore --list\n  ortak restore .env --copy 2"
)]
pub struct Restore {
    /// Revision 0 is the baseline
    #[arg(value_name = "PATH[@REV]", required_unless_present = "list")]
    path: Option<OsString>,
    /// List the kept copies, and bring none back
    #[arg(long)]
    list: bool,
    /// Bring back this copy of the file, as `--list` numbers them
    #[arg(long, value_name = "N", conflicts_with = "list")]
    copy: Option<usize>,
    #[command(flatten)]
    format: Format,
}

/// A row of `--list`.
#[derive(Serialize)]
struct Listed {
    path: RepoPath,
    session: String,
    time: Time,
    size: u64,
    mode: u32,
    cause: Cause,
    /// The latest copy of a path is number 1.
    copy: usize,
}

impl Restore {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let (path, rev) = match &self.path {
            Some(typed) => place.numbered_path(typed, "@")?,
            None => (RepoPath::root(), None),
        };
        let client = place.client()?;
        if self.list {
            return self.list(client.ask(Deleted(path))?);
        }
        let changed = match rev {
            Some(_) if self.copy.is_some() => {
                return Err(Error::usage("a revision and --copy can't both be given").hint("Leave one of them out."));
            }
            Some(rev) => client.ask_to_change(takeback::Restore { path, rev: Revision(rev) })?,
            None => self.bring_back(&place.checkout.root, &client, &path)?,
        };
        self.format.print(&changed, |out| print_changes(out, &changed, false, "The file is like that already."))
    }

    fn list(&self, copies: Vec<Kept>) -> Result<()> {
        let mut rows = Vec::new();
        for (path, copies) in by_path(&copies) {
            for (Kept { session, time, found, cause, .. }, copy) in copies.into_iter().zip(1..) {
                rows.push(Listed {
                    path: path.clone(),
                    session: session.clone(),
                    time: *time,
                    size: found.size,
                    mode: found.mode,
                    cause: *cause,
                    copy,
                });
            }
        }
        self.format.page(&rows, |out| {
            for Listed { path, session, time, size, cause, copy, .. } in &rows {
                let earlier = if *copy > 1 { format!(" (--copy {copy})") } else { String::new() };
                writeln!(
                    out,
                    "{time}  {path}  {}, {cause} by {session}{earlier}",
                    text::count(*size as usize, "byte")
                )?;
            }
            if rows.is_empty() { writeln!(out, "No copy is kept.") } else { Ok(()) }
        })
    }

    fn bring_back(&self, root: &Path, client: &Client, path: &RepoPath) -> Result<Vec<Changed>> {
        let all = client.ask(Deleted(path.clone()))?;
        let copies = by_path(&all);
        if copies.is_empty() {
            return Err(Error::usage("there is no revision after the path, and no copy of it is kept").hint(format!(
                "Write PATH@REV; `ortak log {}` lists the revisions. To see what is kept: ortak restore --list",
                path.quoted()
            )));
        }
        let chosen = match (copies.get(path), self.copy) {
            (Some(copies), None) => vec![latest(copies)],
            (None, None) => missing(root, &copies)?,
            (Some(copies), Some(number)) if (1..=copies.len()).contains(&number) => vec![copies[number - 1]],
            (_, Some(number)) => {
                return Err(Error::usage(format!("there is no copy {number} of {path}"))
                    .hint(format!("To see them: ortak restore --list {}", path.quoted())));
            }
        };
        let mut changed = Vec::new();
        for copy in chosen {
            let path = copy.path.clone();
            put_back(root, client, copy).context(format_args!("can't bring {path} back"))?;
            changed.push(Changed { path, change: "wrote".to_owned(), from: None, is_as_committed: false, lines: None });
        }
        Ok(changed)
    }
}

/// Each path's copies, the latest first.
fn by_path(copies: &[Kept]) -> BTreeMap<&RepoPath, Vec<&Kept>> {
    let mut paths = BTreeMap::<_, Vec<_>>::new();
    for copy in copies.iter().rev() {
        paths.entry(&copy.path).or_default().push(copy);
    }
    paths
}

/// Picks the latest copy. What an earlier `restore` displaced is passed over, so that running it twice does no harm.
fn latest<'a>(copies: &[&'a Kept]) -> &'a Kept {
    copies.iter().find(|copy| copy.cause != Cause::Displaced).unwrap_or(&copies[0])
}

fn is_there(root: &Path, path: &RepoPath) -> bool {
    root.join(path.as_path()).symlink_metadata().is_ok()
}

/// The latest copies of those of a folder's files that are gone. A database's log comes with its database.
fn missing<'a>(root: &Path, copies: &BTreeMap<&RepoPath, Vec<&'a Kept>>) -> Result<Vec<&'a Kept>> {
    let logs: BTreeSet<_> = copies.keys().map(|path| kept::beside(path, "-wal")).collect();
    let files = copies.iter().filter(|(path, _)| !logs.contains(**path)).map(|(_, copies)| latest(copies));
    let (taken, missing): (Vec<_>, Vec<_>) = files.partition(|copy| is_there(root, &copy.path));
    if missing.is_empty()
        && let Some(first) = taken.first()
    {
        let hint = format!("To replace it with its copy: ortak restore {}", first.path.quoted());
        return Err(Error::new(format!("there is a file at {} again", first.path)).hint(hint));
    }
    for copy in taken {
        out::warn(format_args!("{} is there again, and was left as it is.", copy.path));
    }
    Ok(missing)
}

fn put_back(root: &Path, client: &Client, copy: &Kept) -> Result<()> {
    let place = root.join(copy.path.as_path());
    client.ask(MakeWay { path: copy.path.clone(), size: copy.found.size })?;
    write(&place, copy)?;
    if !kept::is_sqlite(&Disk::open(copy.folder.as_ref())?, &copy.path) {
        return Ok(());
    }
    // SQLite would play another version's log or journal onto this one.
    for suffix in ["-wal", "-shm", "-journal"] {
        let companion = root.join(kept::beside(&copy.path, suffix).as_path());
        if companion.exists() {
            fs::remove_file(companion)?;
        }
    }
    match copy.beside("-wal")? {
        Some(log) => write(&root.join(log.path.as_path()), &log),
        None => Ok(()),
    }
}

/// Writes a kept copy to a path, where it appears whole or not at all.
fn write(place: &Path, copy: &Kept) -> Result<()> {
    let folder = place.parent().unwrap_or(place);
    fs::create_dir_all(folder)?;
    // It is first written under an editor's name for a swap file, which is never journaled.
    let mut builder = tempfile::Builder::new();
    builder.prefix(".").suffix(".swp");
    let written = if copy.found.is_symlink() {
        let target = Disk::open(copy.folder.as_ref())?.read_link(&copy.path)?;
        builder.make_in(folder, |link| std::os::unix::fs::symlink(OsStr::from_bytes(&target), link))?.into_temp_path()
    } else {
        let mut file = builder.tempfile_in(folder)?;
        std::io::copy(&mut copy.open()?, file.as_file_mut())?;
        file.as_file().set_permissions(Permissions::from_mode(copy.found.mode & 0o777))?;
        file.into_temp_path()
    };
    Ok(written.persist(place).map_err(|error| error.error)?)
}
