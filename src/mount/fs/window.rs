//! Serves a view's still files for a host that can't mount FUSE itself, as in a harness's sandbox.
//!
//! A *window* is a read-only folder in `.ortak` that no listing shows, and whose name only its host is told. The host
//! mounts its overlay on that, and runs the command itself. So nothing runs outside the sandbox, and a window has no
//! file that the sandbox covers.
//!
//! A window ends with its daemon. Its nodes then mean nothing to the next one, and the view's run fails.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use fuser::{FopenFlags, Generation};
use nix::errno::Errno;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::Fs;
use super::attr::{NodeId, ROOT};
use super::control::{CONTROL, FOLDER};
use super::handles::READER;
use super::reply::{Entry, Granted};
use crate::engine::live::{Live, Request};
use crate::mount::served::{Served, Told};
use crate::rules::{Error, RepoPath, Result};
use crate::system::caller::{Caller, ProcessId};
use crate::work::view::{Incidents, Layout, Still};

/// No covered file's node has both of the top bits. The next 30 number the window, and the rest its nodes.
const TAG: NodeId = 0b11 << 62;
const NODE_BITS: NodeId = u32::MAX as NodeId;

/// The folder in the store that has the dependencies which views have installed.
pub const INSTALLS: &str = "installs";

const PREFIX: &str = "view-";

struct Window {
    owner: ProcessId,
    name: String,
    served: Arc<Served>,
}

/// A process serves one mount. These are its windows, by their roots. No other lock is taken while this one is held.
static WINDOWS: RwLock<BTreeMap<NodeId, Window>> = RwLock::new(BTreeMap::new());

pub fn owns(node: NodeId) -> bool {
    node & TAG == TAG && node != CONTROL
}

pub fn served(node: NodeId) -> Result<Arc<Served>> {
    Ok(WINDOWS.read().get(&(node & !NODE_BITS)).map(|window| Arc::clone(&window.served)).ok_or(Errno::ESTALE)?)
}

pub fn open(flags: i32) -> Result<Granted> {
    if flags & libc::O_ACCMODE != libc::O_RDONLY {
        return Err(Errno::EROFS.into());
    }
    Ok(Granted { handle: READER, flags: FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_NOFLUSH })
}

pub fn read(node: NodeId, offset: u64, length: usize) -> Result<Vec<u8>> {
    served(node)?.read(node, offset, length)
}

/// An overlay looks for holes when it copies a file. A window's files have none.
pub fn seek(node: NodeId, offset: i64, whence: i32) -> Result<i64> {
    let (attr, _) = served(node)?.attributes(node)?;
    let size = attr.size.cast_signed();
    if offset >= size {
        return Err(Errno::ENXIO.into());
    }
    Ok(if whence == libc::SEEK_HOLE { size } else { offset })
}

fn entry(Told { attr, attr_lifetime, name_lifetime }: Told) -> Entry {
    Entry { attr, generation: Generation(0), attr_lifetime, name_lifetime }
}

impl Fs {
    /// Returns `None` unless the name is a window, or is in one.
    pub(super) fn look_up_in_window(&self, parent: NodeId, name: &[u8]) -> Option<Result<Entry>> {
        if owns(parent) {
            return Some(served(parent).and_then(|served| served.look_up(parent, name)).map(entry));
        }
        if !name.starts_with(PREFIX.as_bytes()) || self.nodes.lock().child(ROOT, FOLDER) != Some(parent) {
            return None;
        }
        let windows = WINDOWS.read();
        let served = Arc::clone(&windows.values().find(|window| window.name.as_bytes() == name)?.served);
        drop(windows);
        Some(served.root().map(entry))
    }
}

/// Asks for a window with these files, and for its path in the checkout.
#[derive(Serialize, Deserialize)]
pub struct OpenWindow(pub Layout);

impl Request for OpenWindow {
    type Reply = RepoPath;
    const NAME: &str = "open-window";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<RepoPath> {
        let owner = caller.process.id;
        let mut layout = self.0;
        // The host names no folder that the daemon reads for it, but for one that a view's install has filled.
        layout.opened.standstill = Some(live.standstills.folder_of(owner).into());
        let installs = live.store.folder.join(INSTALLS);
        for folder in layout.grafts.iter().filter_map(|graft| graft.folder.as_ref()) {
            if !is_plainly_below(folder.as_ref(), &installs) {
                return Err(Error::with_errno(Errno::EACCES, "a view in a sandbox has no folder from outside it"));
            }
        }
        let closed = live.callers.covered_for(caller, &live.checkout.common_dir)?;
        let still = Arc::new(Still::open_in_daemon(live, layout, closed)?);
        // The kernel may still have the nodes of an earlier window, even one of an earlier daemon.
        let root = TAG | (random()? & !TAG & !NODE_BITS & !(1 << 61));
        let name = format!("{PREFIX}{:016x}", random()?);
        let path = RepoPath::cleaned(FOLDER).join(name.as_bytes());
        let window = Window { owner, name, served: Arc::new(Served::new(still, root)?) };
        let mut windows = WINDOWS.write();
        windows.retain(|_, other| other.owner != owner && other.owner.exists());
        windows.insert(root, window);
        Ok(path)
    }
}

/// Whether the path leads below the folder, with no symlink and no `..` on the way from there.
fn is_plainly_below(path: &Path, folder: &Path) -> bool {
    let Ok(rest) = path.strip_prefix(folder) else { return false };
    let Ok(rest) = RepoPath::new(rest.as_os_str().as_encoded_bytes()) else { return false };
    crate::system::Disk::open(folder).is_ok_and(|disk| disk.fingerprint(&rest).is_ok_and(|found| found.is_folder()))
}

fn random() -> Result<u64> {
    getrandom::u64().map_err(|error| Error::new(format!("can't get random numbers: {error}")))
}

/// Ends the caller's window, and asks how it went.
#[derive(Serialize, Deserialize)]
pub struct CloseWindow;

impl Request for CloseWindow {
    type Reply = Incidents;
    const NAME: &str = "close-window";

    fn run(self, _: &Live, caller: &Arc<Caller>) -> Result<Incidents> {
        let own = WINDOWS.write().extract_if(.., |_, window| window.owner == caller.process.id).next();
        let (_, window) = own.ok_or_else(|| {
            Error::new("ortak's daemon was replaced while it served this view").hint("Run the command again.")
        })?;
        Ok(window.served.still().incidents())
    }
}
