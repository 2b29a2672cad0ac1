//! Names that the daemon changes by itself, for a command. The node table follows at once, and the kernel as soon as
//! no path is locked.

use std::collections::BTreeSet;
use std::sync::Arc;

use nix::fcntl::OFlag;

use super::attr::{NodeId, ROOT};
use super::remove::{Pin, Place};
use super::{Fs, reply};
use crate::engine::ledger::staging::steps::Front;
use crate::rules::{RepoPath, Result};

/// Paths that the kernel has yet to hear of, and what is to be done once it has.
pub struct Announcement {
    paths: Vec<RepoPath>,
    then: Box<dyn FnOnce() + Send>,
}

impl Front for Fs {
    fn is_open(&self, path: &RepoPath) -> bool {
        let Some(node) = self.node_at(path) else { return false };
        self.handles.lock().activity(node).is_some_and(|activity| activity.opens > 0)
    }

    fn change_names(&self, paths: &[&RepoPath], act: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let _names = self.names.write();
        let mut places = Vec::new();
        for &path in paths {
            if let Some(parent) = self.node_at(&path.parent()) {
                places.push((path, parent, self.pin_if_known(path)));
            }
        }
        let result = act();
        for (path, parent, pin) in places {
            let found = self.disk.stat(path).ok().flatten();
            let id = found.map(|stat| self.ids.of(&stat));
            if pin.as_ref().is_some_and(|pin| Some(pin.node) != id) {
                self.lose_name(Place { parent, name: path.name() }, pin);
            }
            // A file that has moved here keeps its node.
            let mut nodes = self.nodes.lock();
            if let Some(id) = id
                && let Some(stat) = found
                && nodes.pinned(id).is_some()
            {
                nodes.readmit(parent, path.name(), id, &stat);
            }
        }
        result
    }

    fn announce(self: Arc<Self>, paths: Vec<RepoPath>, then: Box<dyn FnOnce() + Send>) {
        if self.kernel.get().is_none() {
            self.unannounced.lock().push(Announcement { paths, then });
            return;
        }
        // The folders above them may have come or gone too.
        let mut names = BTreeSet::new();
        for mut path in paths {
            while !path.is_root() && names.insert(path.clone()) {
                path = path.parent();
            }
        }
        let mut folders = BTreeSet::new();
        for path in names {
            if let Some(parent) = self.node_at(&path.parent()) {
                self.compare_name(parent, path.name(), true);
                folders.insert(parent);
            }
        }
        for folder in folders {
            self.drop_content(folder);
        }
        then();
    }
}

impl Fs {
    /// Tells the kernel what recovery has changed before there was a way to it.
    pub(super) fn announce_recovered(self: &Arc<Self>) {
        for Announcement { paths, then } in std::mem::take(&mut *self.unannounced.lock()) {
            let fs = Arc::clone(self);
            reply::aside(move || fs.announce(paths, then));
        }
    }

    fn node_at(&self, path: &RepoPath) -> Option<NodeId> {
        let nodes = self.nodes.lock();
        path.parts().try_fold(ROOT, |parent, name| nodes.child(parent, name))
    }

    /// The pin also keeps the inode's number from reuse, until the kernel has been told.
    /// Where descriptors are short, only a file that is open gets one.
    fn pin_if_known(&self, path: &RepoPath) -> Option<Pin> {
        let node = self.node_at(path)?;
        let is_open = self.handles.lock().activity(node).is_some();
        if !is_open && self.check_descriptors().is_err() {
            return None;
        }
        let folder = self.disk.open_at(&path.parent(), OFlag::O_PATH | OFlag::O_DIRECTORY).ok()?;
        self.pin(&folder.into(), path.name())
    }
}
