//! Changes made beneath the mount: which folders are watched for them, and what the kernel must forget.
//! Everything here notifies the kernel, so none of it may run on a thread that answers requests.

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use nix::sys::inotify::{AddWatchFlags as Events, Inotify, InotifyEvent};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Fs;
use super::attr::{self, NodeId, ROOT};
use super::reach::stat_in;
use super::watches::{NAME_EVENTS, Need};
use crate::rules::RepoPath;

/// The reports are kept by folder and name.
type Reports = FxHashMap<(NodeId, Vec<u8>), Report>;

/// All that was reported about one name.
#[derive(Default)]
struct Report {
    /// It came or went, and not through the mount.
    foreign: bool,
    moved_here: bool,
    /// A folder of that name came or went, by anyone's doing.
    folder_came_or_went: bool,
    is_file: bool,
}

impl Fs {
    pub fn inotify(&self) -> Option<&Arc<Inotify>> {
        self.inotify.as_ref()
    }

    pub fn watch_tracked_folders(&self) {
        self.watch_below(ROOT);
    }

    /// Drops what the events have made untrue, and returns the paths that they were about.
    pub fn absorb(self: &Arc<Self>, events: Vec<InotifyEvent>) -> Vec<RepoPath> {
        let (reports, mut folders) = self.gather(events);
        let mut reports = Vec::from_iter(reports);
        // Arrivals come first, so that a node which was moved is never without a name.
        reports.sort_by_key(|(_, report)| !report.moved_here);
        let mut paths = Vec::new();
        for ((parent, name), report) in reports {
            if report.foreign {
                self.compare_name(parent, &name, report.moved_here);
                folders.insert(parent);
            }
            if report.is_file {
                self.compare_file(parent, &name);
            }
            if report.folder_came_or_went
                && let Some(folder) = self.watch_if_tracked(parent, &name)
            {
                self.watch_below(folder);
            }
            if (report.is_file || report.folder_came_or_went)
                && let Some(folder) = self.path(parent)
            {
                paths.push(folder.join(&name));
            }
        }
        for folder in folders {
            self.drop_content(folder);
        }
        paths
    }

    /// Has the kernel ask again about everything that may have changed since that second. Call it when events were lost.
    pub fn distrust_caches(self: &Arc<Self>, since: i64) {
        let ids = {
            let mut nodes = self.nodes.lock();
            nodes.clear_echoes();
            nodes.close_folders();
            nodes.ids()
        };
        for id in ids {
            let is_folder = self.nodes.lock().is_folder(id);
            let was_watched = self.nodes.lock().was_watched(id);
            if was_watched && let Ok(folder) = self.folder(id) {
                self.nodes.lock().watch(id, folder.as_fd(), b".", Need::Changes);
            }
            if let Ok(stat) = self.stat(id)
                && stat.st_ctime < since
            {
                // The node of an earlier daemon has no stamp yet.
                if let Some(node) = self.nodes.lock().get_mut(id)
                    && node.told == 0
                {
                    node.told = attr::stamp(&stat);
                    node.doubtful = false;
                }
                continue;
            }
            if is_folder {
                // The names on disk cover the negative entries, of which no record is kept.
                let mut names = FxHashSet::from_iter(self.nodes.lock().children(id));
                let listed = self.path(id).and_then(|path| self.disk.list(&path).ok()).unwrap_or_default();
                names.extend(listed.iter().map(|entry| entry.path.name().into()));
                for name in &names {
                    self.expire_entry(id, name);
                }
            }
            let _stale = self.mark_stale(id);
            self.drop_content(id);
        }
    }

    /// From now on the kernel is told to cache nothing. The watches stay, for the negative entries that it has.
    pub fn stop_caching(self: &Arc<Self>) {
        self.detached.store(true, Ordering::SeqCst);
        let ids = {
            let mut nodes = self.nodes.lock();
            nodes.watches.stop_adding();
            nodes.ids()
        };
        // Only this reaches the names that the kernel remembers as missing. It needs Linux 6.16.
        let has_dropped_names = self.kernel.get().is_some_and(|kernel| kernel.direct.inc_epoch().is_ok());
        for id in ids {
            if !has_dropped_names {
                let names = self.nodes.lock().children(id);
                for name in &names {
                    self.expire_entry(id, name);
                }
            }
            self.drop_attributes(id);
        }
    }

    /// Sums the events up by name. Also returns the folders whose own attributes were changed.
    fn gather(&self, events: Vec<InotifyEvent>) -> (Reports, FxHashSet<NodeId>) {
        let mut reports = Reports::default();
        let mut folders = FxHashSet::default();
        // Whoever caused one of these events through the mount has recorded it by the time this lock is free.
        drop(self.names.read());
        for InotifyEvent { wd, mask, name, .. } in events {
            let mut nodes = self.nodes.lock();
            let Some(folder) = nodes.watches.folder(wd) else { continue };
            match name.map(OsStringExt::into_vec) {
                None if mask.contains(Events::IN_IGNORED) => nodes.mark_gone(folder),
                None => {
                    folders.insert(folder);
                }
                Some(name) => {
                    let came_or_went = mask.intersects(NAME_EVENTS);
                    let foreign = came_or_went && !nodes.take_echo(folder, &name);
                    let report = reports.entry((folder, name)).or_default();
                    report.foreign |= foreign;
                    report.moved_here |= foreign && mask.contains(Events::IN_MOVED_TO);
                    report.folder_came_or_went |= came_or_went && mask.contains(Events::IN_ISDIR);
                    report.is_file |= !mask.contains(Events::IN_ISDIR);
                }
            }
        }
        (reports, folders)
    }

    /// Has the table and the kernel agree with the disk about a name that may have come or gone.
    pub(super) fn compare_name(&self, parent: NodeId, name: &[u8], moved_here: bool) {
        let names = self.names.read_recursive();
        let found = self.folder(parent).ok().and_then(|folder| stat_in(&folder, name).ok());
        let id = found.map(|stat| self.ids.of(&stat));
        let mut nodes = self.nodes.lock();
        let known = nodes.child(parent, name);
        // A folder that was deleted and made again often has the same number, but not the watch.
        let is_remade = known.is_some_and(|known| nodes.is_folder(known) && !nodes.is_watched(known));
        if known.is_some() && known == id && !is_remade {
            drop(nodes);
            drop(names);
            // The table may have it from the walk of tracked folders, while the kernel holds a negative entry.
            self.expire_entry(parent, name);
            return;
        }
        if let Some(known) = nodes.unname(parent, name) {
            if nodes.is_folder(known) {
                nodes.close_folders();
            }
            nodes.drop_if_unused(known);
        }
        if moved_here
            && let Some(id) = id
            && let Some(stat) = found
            && id != ROOT
            && nodes.get(id).is_some()
        {
            // Whoever has it open goes on reading it under its new name.
            nodes.admit(parent, name, id, &stat, true);
        }
        drop(nodes);
        drop(names);
        self.drop_entry(parent, name);
    }

    fn compare_file(self: &Arc<Self>, parent: NodeId, name: &[u8]) {
        let Some(node) = self.nodes.lock().child(parent, name) else { return };
        // A write through the mount is about to restamp the node; its close brings another event.
        if !self.is_changing(node) && self.take_difference(node) {
            let _stale = self.mark_stale(node);
            self.drop_content(node);
        }
    }

    /// Each folder is watched before it is listed, so that no new one slips between.
    fn watch_below(&self, top: NodeId) {
        let mut folders = vec![top];
        while let Some(folder) = folders.pop() {
            let listed = self.path(folder).and_then(|path| self.disk.list(&path).ok()).unwrap_or_default();
            for entry in listed {
                if entry.is_folder
                    && let Some(inner) = self.watch_if_tracked(folder, entry.path.name())
                {
                    folders.push(inner);
                }
            }
        }
    }

    fn watch_if_tracked(&self, parent: NodeId, name: &[u8]) -> Option<NodeId> {
        if self.is_detached() || !self.live.ledger.folder_is_tracked(&self.path(parent)?.join(name)) {
            return None;
        }
        let _names = self.names.read_recursive();
        let folder = self.folder(parent).ok()?;
        let stat = stat_in(&folder, name).ok()?;
        let id = self.ids.of(&stat);
        if stat.st_mode & libc::S_IFMT != libc::S_IFDIR || id == ROOT {
            return None;
        }
        let mut nodes = self.nodes.lock();
        nodes.admit(parent, name, id, &stat, false);
        nodes.watch(id, folder.as_fd(), name, Need::Changes);
        Some(id)
    }
}
