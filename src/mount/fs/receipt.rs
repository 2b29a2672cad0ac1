//! What a call that can't simply be repeated is doing, for a daemon that finds it unanswered. It is set down before the
//! call touches the disk, marked done before the answer goes out, and gone after that.

use std::hash::BuildHasher;
use std::sync::Arc;

use bstr::BString;
use fuser::{ReplyEmpty, Request};
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use super::attr::NodeId;
use super::handles::HandleId;
use super::reply::Reply;
use crate::rules::Result;
use crate::rules::save::Source;
use crate::system::memo::{Memo, Topic};

/// A folder and a name in it.
pub type Named = (NodeId, BString);

/// What a call is doing.
#[derive(Serialize, Deserialize)]
pub enum Effect {
    /// It makes a file that comes with a handle.
    Creates(Named),
    /// It makes any other name.
    Makes(Named),
    Removes(Named),
    Moves {
        from: Named,
        to: Named,
        node: NodeId,
    },
    Writes {
        handle: HandleId,
        length: u64,
        append: Option<Append>,
    },
    Truncates {
        handle: HandleId,
        size: u64,
        source: Source,
    },
    Flushes(HandleId),
    Releases(HandleId),
    /// A daemon that took over has worked out this answer, and may have died before it was sent.
    Answered(Vec<u8>),
}

/// Where an append goes.
#[derive(Serialize, Deserialize)]
pub struct Append {
    /// The file's size before it.
    pub size: u64,
    /// The length of the handle's draft before it, if there is one.
    pub draft: Option<usize>,
    /// A hash of its bytes.
    pub digest: u64,
}

pub fn digest(data: &[u8]) -> u64 {
    FxBuildHasher.hash_one(data)
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub id: u64,
    pub tid: u32,
    pub effect: Effect,
    pub is_done: bool,
}

impl Call {
    /// Whether it is in the middle of changing the content through this handle.
    pub fn is_editing(&self, id: HandleId) -> bool {
        match self.effect {
            Effect::Writes { handle, .. } | Effect::Truncates { handle, .. } => handle == id && !self.is_done,
            _ => false,
        }
    }
}

pub struct Receipt {
    pub id: u64,
    pub tid: u32,
    /// Take this before the memos' own lock, and after any other.
    noted: Mutex<Option<(Call, Memo)>>,
}

impl Receipt {
    pub fn new(request: &Request) -> Arc<Self> {
        Arc::new(Self { id: request.request_id().0, tid: request.pid(), noted: Mutex::default() })
    }

    pub fn note(&self, effect: Effect) {
        let call = Call { id: self.id, tid: self.tid, effect, is_done: false };
        let memo = Memo::of(Topic::Call, &call);
        *self.noted.lock() = Some((call, memo));
    }
}

/// A reply that keeps its call's receipt true.
pub struct Receipted<R> {
    pub receipt: Arc<Receipt>,
    reply: R,
}

impl<R> Receipted<R> {
    /// Also returns the receipt, for the call's own use.
    pub fn new(request: &Request, reply: R) -> (Arc<Receipt>, Self) {
        let receipt = Receipt::new(request);
        (Arc::clone(&receipt), Self { receipt, reply })
    }
}

impl<R: Reply> Reply for Receipted<R> {
    type Value = R::Value;

    fn send(self, result: Result<R::Value>) {
        let mut noted = self.receipt.noted.lock().take();
        if result.is_err() {
            // If the daemon dies before this answer is out, the call is simply made again.
            noted = None;
        }
        if let Some((call, memo)) = &mut noted {
            call.is_done = true;
            memo.set(Topic::Call, call);
        }
        self.reply.send(result);
        // The memo must last until the kernel has the answer.
        drop(noted);
    }
}

/// A reply that may be sent before its call has ended. The first to send it wins.
#[derive(Clone)]
pub struct Once(Arc<Mutex<Option<Receipted<ReplyEmpty>>>>);

impl Once {
    pub fn new(reply: Receipted<ReplyEmpty>) -> Self {
        Self(Arc::new(Some(reply).into()))
    }
}

impl Reply for Once {
    type Value = ();

    fn send(self, result: Result<()>) {
        if let Some(reply) = self.0.lock().take() {
            reply.send(result);
        }
    }
}
