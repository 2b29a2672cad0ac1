//! `.ortak/control`, the virtual file through which commands reach the daemon.
//! Each open carries one request, written first, and one answer, read to its end.

use std::sync::Arc;

use fuser::{FileAttr, FileType, FopenFlags, ReplyData};
use nix::errno::Errno;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::attr::{NodeId, ROOT};
use super::handles::HandleId;
use super::reply::{self, Granted, Reply};
use super::{Fs, attr};
use crate::base::memo::{Inherited, Memo, Topic};
use crate::base::{Error, Result};
use crate::caller::Caller;

pub const CONTROL: NodeId = u64::MAX - 1;
pub const FOLDER: &[u8] = b".ortak";
const NAME: &[u8] = b"control";
const MAX_REQUEST_BYTES: usize = 256 << 20;

/// Turns a request's frame into its answer's. It calls the last argument before it does what can't be done twice.
pub type Answerer = Box<dyn Fn(&[u8], &Arc<Caller>, &mut dyn FnMut()) -> Vec<u8> + Send + Sync>;

enum Exchange {
    Asking { caller: Arc<Caller>, frame: Vec<u8> },
    Working,
    Answering { answer: Vec<u8>, sent: usize, _begun: Memo },
}

pub struct Control {
    answerer: Answerer,
    /// Last, and not held while a request is worked on.
    exchanges: Mutex<FxHashMap<HandleId, Exchange>>,
    /// The exchanges in which an earlier daemon had begun to act.
    begun: Mutex<Vec<(HandleId, Memo)>>,
}

impl Control {
    pub fn new(answerer: Answerer) -> Self {
        Self { answerer, exchanges: Mutex::default(), begun: Mutex::default() }
    }

    pub fn inherit(&self, left: &Inherited) -> Result<()> {
        let begun = left.all(Topic::Exchange)?.into_iter();
        self.begun.lock().extend(begun.map(|id| (id, Memo::of(Topic::Exchange, &id))));
        Ok(())
    }

    pub fn is_working(&self) -> bool {
        self.exchanges.lock().values().any(|exchange| matches!(exchange, Exchange::Working))
    }

    /// What a command is told about an exchange with an earlier daemon: to ask again, unless that might act twice.
    fn lost(&self, id: HandleId) -> Error {
        if self.begun.lock().iter().any(|(begun, _)| *begun == id) { Errno::ECONNRESET } else { Errno::ESTALE }.into()
    }

    pub fn write(&self, id: HandleId, data: &[u8]) -> Result<usize> {
        let mut exchanges = self.exchanges.lock();
        let exchange = exchanges.get_mut(&id).ok_or_else(|| self.lost(id))?;
        let Exchange::Asking { frame, .. } = exchange else { return Err(Errno::EINVAL.into()) };
        if frame.len() + data.len() > MAX_REQUEST_BYTES {
            return Err(Error::with_errno(Errno::EFBIG, "a request to the daemon is larger than 256 MB"));
        }
        frame.extend_from_slice(data);
        Ok(data.len())
    }

    pub fn close(&self, id: HandleId) {
        self.exchanges.lock().remove(&id);
        self.begun.lock().retain(|(begun, _)| *begun != id);
    }

    fn next_part(&self, id: HandleId, length: usize) -> Result<Vec<u8>> {
        let mut exchanges = self.exchanges.lock();
        let Exchange::Answering { answer, sent, .. } = exchanges.get_mut(&id).ok_or_else(|| self.lost(id))? else {
            return Err(Errno::EBUSY.into());
        };
        let part = answer[*sent..answer.len().min(*sent + length)].to_vec();
        *sent += part.len();
        Ok(part)
    }
}

impl Fs {
    pub(super) fn is_control(&self, parent: NodeId, name: &[u8]) -> bool {
        name == NAME && self.nodes.lock().child(ROOT, FOLDER) == Some(parent) && !self.is_detached()
    }

    pub(super) fn control_attr(&self) -> FileAttr {
        FileAttr { perm: 0o600, uid: self.user.uid, gid: self.user.gid, ..attr::blank(CONTROL, FileType::RegularFile) }
    }

    pub(super) fn open_control(&self, tid: u32, uid: Option<u32>) -> Result<Granted> {
        // The mode alone would let root in.
        if uid != Some(self.user.uid) {
            return Err(Errno::EACCES.into());
        }
        let exchange = Exchange::Asking { caller: self.live.callers.identify(tid), frame: Vec::new() };
        let handle = self.handles.lock().next_id();
        self.control.exchanges.lock().insert(handle, exchange);
        Ok(Granted {
            handle,
            flags: FopenFlags::FOPEN_DIRECT_IO | FopenFlags::FOPEN_STREAM | FopenFlags::FOPEN_NOFLUSH,
        })
    }

    pub(super) fn read_control(self: &Arc<Self>, id: HandleId, length: usize, reply: ReplyData) {
        let mut exchanges = self.control.exchanges.lock();
        let asking = exchanges.get_mut(&id).filter(|exchange| matches!(exchange, Exchange::Asking { .. }));
        let asked = asking.map(|exchange| std::mem::replace(exchange, Exchange::Working));
        drop(exchanges);
        let Some(Exchange::Asking { caller, frame }) = asked else {
            return reply.send(self.control.next_part(id, length));
        };
        let fs = Arc::clone(self);
        reply::aside(move || {
            let mut begun = Memo::default();
            let answer = (fs.control.answerer)(&frame, &caller, &mut || begun.set(Topic::Exchange, &id));
            if let Some(exchange) = fs.control.exchanges.lock().get_mut(&id) {
                *exchange = Exchange::Answering { answer, sent: 0, _begun: begun };
            }
            reply.send(fs.control.next_part(id, length));
        });
    }
}
