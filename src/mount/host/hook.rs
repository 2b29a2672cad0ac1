//! Takes what one of git's hooks has done to its view's repository to the real one: what it has staged, the message
//! that it has edited, and the refs that it has moved.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

use super::Host;
use crate::rules::{Context, RepoPath, Result};
use crate::system::Disk;
use crate::system::git::{self, Checkout, Entry};

/// `words` are the hook and its arguments. `index` is the one that git is about to commit.
pub fn carry_over(host: &Host, words: &[OsString], index: &Path) -> Result<()> {
    for argument in words.iter().skip(1) {
        let path = RepoPath::cleaned(argument.as_bytes());
        let edited = host.written.join(path.as_path());
        if argument.as_bytes().starts_with(b".git/") && edited.is_file() {
            fs::write(host.checkout.root.join(path.as_path()), fs::read(edited)?)?;
        }
    }
    let staged = staged(host)?;
    let moved = moved_refs(host)?;
    if staged.is_empty() && moved.is_empty() {
        return Ok(());
    }
    copy_objects(&host.written.join(".git/objects"), &host.checkout.common_dir.join("objects"))?;
    if !staged.is_empty() {
        let mut git = host.checkout.git();
        git.env("GIT_INDEX_FILE", index).args(["update-index", "-z", "--index-info"]);
        git::run_with_input(&mut git, &staged).context("can't stage what the hook staged")?;
    }
    if !moved.is_empty() {
        let mut git = host.checkout.git();
        git.args(["update-ref", "-m", "a hook", "--stdin"]);
        git::run_with_input(&mut git, &moved).context("can't move the refs that the hook moved")?;
    }
    Ok(())
}

fn entries(checkout: &Checkout, index: &Path) -> Result<BTreeMap<Vec<u8>, Entry>> {
    let index = checkout.open_index(index)?;
    Ok(index.iter().map(|entry| (entry.path, Entry { mode: entry.mode, oid: entry.id })).collect())
}

/// Returns orders for `git update-index`. They name only the entries that differ, since others may have staged files
/// meanwhile.
fn staged(host: &Host) -> Result<Vec<u8>> {
    let written = host.written.join(".git/index");
    let mut orders = Vec::new();
    let Some(bytes) = host.still.file(&".git/index".into())? else { return Ok(orders) };
    if !written.is_file() {
        return Ok(orders);
    }
    let first = host.scratch.path.join("first-index");
    fs::write(&first, bytes)?;
    let before = entries(&host.checkout, &first)?;
    let after = entries(&host.checkout, &written)?;
    for (path, entry) in before.iter().filter(|(path, _)| !after.contains_key(*path)) {
        orders.extend([format!("0 {}\t", entry.oid).as_bytes(), path, b"\0"].concat());
    }
    for (path, entry) in after.iter().filter(|(path, entry)| before.get(*path) != Some(entry)) {
        orders.extend([format!("{:o} {}\t", entry.mode, entry.oid).as_bytes(), path, b"\0"].concat());
    }
    Ok(orders)
}

/// Returns orders for `git update-ref`. The stash stays in the view, since that is what the view is for.
fn moved_refs(host: &Host) -> Result<Vec<u8>> {
    let mut orders = Vec::new();
    let Ok(written) = Disk::open(&host.written) else { return Ok(orders) };
    for path in written.walk(&".git/refs".into(), |_| true) {
        let Ok(new) = fs::read(host.written.join(path.as_path())) else { continue };
        let old = host.still.file(&path)?.unwrap_or_default();
        let name = path.below(&".git".into()).unwrap_or_default();
        if new != old && name != b"refs/stash" && !name.ends_with(b".lock") && !new.starts_with(b"ref:") {
            // With no old value, as for a ref that is new or packed, git takes whatever is there.
            let order = [b"update", name, new.trim(), old.trim()].join(&b' ');
            orders.extend([order.trim(), b"\n"].concat());
        }
    }
    Ok(orders)
}

fn copy_objects(from: &Path, to: &Path) -> Result<()> {
    let Ok(objects) = Disk::open(from) else { return Ok(()) };
    let mut files = objects.walk(&RepoPath::root(), |folder| folder.name() != b"info");
    // A pack comes before its index.
    files.sort_by(|a, b| b.cmp(a));
    for file in files {
        let source = from.join(file.as_path());
        let target = to.join(file.as_path());
        if !source.is_file() || target.exists() {
            continue;
        }
        let folder = to.join(file.parent().as_path());
        fs::create_dir_all(&folder)?;
        let copy = tempfile::Builder::new().prefix("tmp_obj_").tempfile_in(folder)?;
        fs::copy(source, &copy)?;
        copy.persist(target).map_err(std::io::Error::from)?;
    }
    Ok(())
}
