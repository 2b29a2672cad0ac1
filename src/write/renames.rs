//! Makes a command's change on the disk, and takes it back unless it lands.

use std::sync::atomic::Ordering;

use super::change::Change;
use super::rewrite::Rewrite;
use crate::base::{Context, Error, RepoPath, Result};
use crate::journal::Rename;
use crate::ledger::{Ledger, staging};

/// `land` runs in a transaction, once every file has changed.
pub fn carry_out(
    change: &mut Change,
    rewrites: &[Rewrite],
    land: impl FnOnce(&mut Change) -> Result<()>,
) -> Result<()> {
    let (writes, ledger, sources) = (change.writes, change.ledger, &change.ledger.sources);
    let (disk, folder) = (&sources.disk, staging::make_folder(&sources.disk, writes.next_handle().0)?);
    let recorded = |steps: Vec<_>| ledger.journal.write(|journal| journal.add_staging(&folder, &steps)).map(|()| steps);
    let steps = stage(ledger, &folder, rewrites).and_then(recorded).map_err(|error| {
        staging::tidy(disk, &folder, &[]);
        unchanged(error)
    })?;
    let relayed = match ledger.is_mounted.load(Ordering::Relaxed) && !steps.is_empty() {
        true => writes.relay.offer(change.actor.process(), (folder.clone(), steps.clone())),
        false => 0,
    };
    let made = steps[relayed..].iter().try_for_each(|Rename { from, to, .. }| {
        let named = if staging::is_staged(to) { from } else { to };
        staging::rename(disk, from, to).context(format_args!("can't change {named}"))
    });
    let note_names =
        || steps.iter().flat_map(|it| [&it.from, &it.to]).for_each(|it| sources.tracked.changed_by_name(it));
    note_names();
    let ended = folder.clone();
    let landed = made.and_then(|()| {
        change.transact(|change| land(change).and(change.locked.write(move |journal| journal.remove_staging(&ended))))
    });
    if landed.is_err() {
        let stuck =
            "Only some of the files have changed. `ortak unmount --no-publish`, then `ortak mount`, puts them back.";
        staging::go_back(disk, &steps).map_err(|error| error.hint(stuck))?;
        note_names();
        // Going back a second time changes nothing.
        let _ = ledger.journal.write(|journal| journal.remove_staging(&folder));
    }
    if landed.is_err() || relayed < steps.len().max(1) {
        staging::tidy(disk, &folder, &steps);
    }
    landed.map_err(unchanged)
}

fn unchanged(error: Error) -> Error {
    let hint = error.next_step().unwrap_or("Once that is put right, run this again.").to_owned();
    error.hint(format!("No file was changed. {hint}"))
}

/// Writes the new contents, and returns the steps: first those that empty a path.
fn stage(ledger: &Ledger, folder: &RepoPath, rewrites: &[Rewrite]) -> Result<Vec<Rename>> {
    let (disk, mut outs, mut ins) = (&ledger.sources.disk, Vec::new(), Vec::new());
    for (number, rewrite) in rewrites.iter().enumerate() {
        let [old, new] = ["old", "new"].map(|name| folder.join(format!("{name}-{number}").as_bytes()));
        let (path, then) = (&rewrite.now.path, &rewrite.then.snapshot);
        let found = rewrite.now.mode.map(|_| disk.fingerprint(path)).transpose()?.unwrap_or_default();
        if rewrite.leaves() {
            outs.push(Rename { from: path.clone(), to: old.clone(), fingerprint: found, backup: None });
        }
        let Some(mode) = then.mode.filter(|_| rewrite.moves() || !rewrite.keeps_content()) else { continue };
        if rewrite.keeps_content() {
            ins.push(Rename { from: old, to: then.path.clone(), fingerprint: found, backup: None });
            continue;
        }
        let backup = (found.is_file() && !rewrite.leaves()).then_some(old);
        let written = match (&rewrite.staged, rewrite.then.bytes()) {
            (Some(staged), _) => staging::rename(disk, staged, &new),
            (None, Some(bytes)) => staging::write(disk, &new, mode, bytes, found),
            (None, None) => match ledger.bytes_of(then.clone())? {
                Some(bytes) => staging::write(disk, &new, mode, &bytes, found),
                None => {
                    return Err(Error::new(format!("{} was too large for the journal to keep", then.path))
                        .hint("Get it from git or from a backup."));
                }
            },
        };
        let kept = written.and_then(|()| backup.as_ref().map_or(Ok(()), |backup| staging::link(disk, path, backup)));
        kept.context(format_args!("can't change {}", then.path))?;
        ins.push(Rename { fingerprint: disk.fingerprint(&new)?, from: new, to: then.path.clone(), backup });
    }
    outs.append(&mut ins);
    Ok(outs)
}
