//! Whether a checkout is meant to be mounted. It is from `ortak mount` until `ortak unmount`, whatever else ends the
//! mount in between, such as a restart of the machine.

use std::path::{Path, PathBuf};

use super::record::Record;
use crate::store::journal::Store;
use crate::system::git::Checkout;

fn file(store: &Store) -> PathBuf {
    store.folder.join("mount.wanted")
}

/// A failure costs the hooks their warning, and must cost no more.
pub(super) fn mark(store: &Store) {
    if let Err(error) = std::fs::write(file(store), b"") {
        tracing::warn!("can't write {}: {error}", file(store).display());
    }
}

/// Call this only while the checkout isn't mounted.
pub(super) fn unmark(root: &Path) {
    if let Some((_, store)) = store_above(root) {
        let _ = std::fs::remove_file(file(&store));
    }
}

/// The root of the checkout that `dir` lies in, if it is meant to be mounted and has no daemon. `dir` must be on no mount.
pub fn lost_mount_above(dir: &Path) -> Option<PathBuf> {
    let (checkout, store) = store_above(dir)?;
    let has_daemon = Record::of(&store).daemon.is_some_and(|daemon| daemon.is_alive());
    if file(&store).exists() && !has_daemon { Some(checkout.root) } else { None }
}

fn store_above(dir: &Path) -> Option<(Checkout, Store)> {
    let checkout = Checkout::discover(dir).ok()?;
    let store = Store::find(&checkout).ok()??;
    Some((checkout, store))
}
