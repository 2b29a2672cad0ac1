//! `.ortak/control`, the virtual file through which commands reach the daemon.
//! Each open carries one request, written first, and one answer, read to its end.

use std::sync::Arc;

use fuser::{FileAttr, FileType, FopenFlags, ReplyData};
use nix::errno::Errno;

use super::attr::{NodeId, ROOT};
use super::exchange::Exchange;
use super::handles::HandleId;
use super::reply::{self, Granted, Reply};
use super::{Fs, attr};
use crate::rules::Result;
use crate::system::memo::{Memo, Topic};

pub const CONTROL: NodeId = u64::MAX - 1;
pub const FOLDER: &[u8] = b".ortak";
const NAME: &[u8] = b"control";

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

    /// The first read has the request carried out, on a side thread. Each read returns the next part of its answer.
    pub(super) fn read_control(self: &Arc<Self>, id: HandleId, length: usize, reply: ReplyData) {
        let mut exchanges = self.control.exchanges.lock();
        let asked = match exchanges.get_mut(&id) {
            Some(exchange @ Exchange::Asking { .. }) => Some(std::mem::replace(exchange, Exchange::Working)),
            _ => None,
        };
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
