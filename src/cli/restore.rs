use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::changes::print_changes;
use super::out::{self, Format};
use super::place::Place;
use crate::base::{Context, Error, RepoPath, Result, Revision, text};
use crate::queries::{Deleted, DeletedFile};
use crate::takeback;
use crate::weave::Mode;
use crate::write::Changed;

/// Bring back a file as it was at a revision, or ignored files that an agent has deleted
///
/// With a revision, it is a new change like any other, so `ortak undo` takes it back. With none, it brings
/// back the ignored files that were kept at or under the path, and replaces no file.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ortak restore src/server.go@7\n  ortak restore .env\n  ortak restore --list")]
pub struct Restore {
    /// Revision 0 is the baseline
    #[arg(value_name = "PATH[@REV]", required_unless_present = "list")]
    path: Option<OsString>,
    /// List the ignored files that are kept, and bring none back
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    format: Format,
}

impl Restore {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let typed = self.path.as_deref().map(|typed| place.numbered_path(typed, "@")).transpose()?;
        let ((path, rev), client) = (typed.unwrap_or((RepoPath::root(), None)), place.client()?);
        let changed = match rev {
            _ if self.list => return self.list(client.ask(Deleted(path))?.into_iter().map(|(file, _)| file).collect()),
            Some(rev) => client.ask_to_change(takeback::Restore { path, rev: Revision(rev) })?,
            None => bring_back(&place.checkout.root, &path, client.ask(Deleted(path.clone()))?)?,
        };
        self.format.print(&changed, |out| print_changes(out, &changed, false, "The file is like that already."))
    }

    fn list(&self, files: Vec<DeletedFile>) -> Result<()> {
        self.format.page(&files, |out| {
            for DeletedFile { path, session, time, size, .. } in &files {
                writeln!(out, "{time}  {path}  {}, deleted by {session}", text::count(*size as usize, "byte"))?;
            }
            if files.is_empty() { writeln!(out, "No deleted file is kept.") } else { Ok(()) }
        })
    }
}

fn bring_back(root: &Path, path: &RepoPath, kept: Vec<(DeletedFile, OsString)>) -> Result<Vec<Changed>> {
    let (taken, missing): (Vec<_>, Vec<_>) =
        kept.into_iter().partition(|(file, _)| root.join(file.path.as_path()).symlink_metadata().is_ok());
    match (&taken[..], &missing[..]) {
        ([], []) => {
            return Err(Error::usage("there is no revision after the path, and no ignored file is kept of it")
                .hint(format!("Write PATH@REV; `ortak log {}` lists the revisions.", path.quoted())));
        }
        ([(first, _), ..], []) => {
            return Err(Error::new(format!("there is a file at {} again", first.path))
                .hint("Move it away, then run this again."));
        }
        _ => taken
            .iter()
            .for_each(|(file, _)| out::warn(format_args!("{} is there again, and was left as it is.", file.path))),
    }
    let restore = |(DeletedFile { path, mode, .. }, copy): (DeletedFile, OsString)| {
        write(&root.join(path.as_path()), mode, copy.as_ref()).context(format_args!("can't bring {path} back"))?;
        Ok(Changed { path, change: "wrote".to_owned(), from: None, is_as_committed: false, lines: None })
    };
    missing.into_iter().map(restore).collect()
}

/// It appears whole or not at all.
fn write(place: &Path, mode: u32, copy: &Path) -> std::io::Result<()> {
    let folder = place.parent().unwrap_or(place);
    fs::create_dir_all(folder)?;
    if Mode::from_bits(mode) == Mode::Symlink {
        return std::os::unix::fs::symlink(OsStr::from_bytes(&fs::read(copy)?), place);
    }
    // Under an editor's name for a swap file, which is never journaled.
    let mut file = tempfile::Builder::new().prefix(".").suffix(".swp").tempfile_in(folder)?;
    std::io::copy(&mut fs::File::open(copy)?, file.as_file_mut())?;
    file.as_file().set_permissions(Permissions::from_mode(mode & 0o777))?;
    file.persist_noclobber(place).map(drop).map_err(|error| error.error)
}
