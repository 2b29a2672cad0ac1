//! The requests and answers that are under way through the control file.

use std::sync::Arc;

use nix::errno::Errno;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::handles::HandleId;
use crate::rules::{Error, Result};
use crate::system::caller::Caller;
use crate::system::memo::{Inherited, Memo, Topic};

const MAX_REQUEST_BYTES: usize = 256 << 20;

/// Turns a request's frame into its answer's. It calls the last argument before it does what can't be done twice.
pub type Answerer = Box<dyn Fn(&[u8], &Arc<Caller>, &mut dyn FnMut()) -> Vec<u8> + Send + Sync>;

/// How far one open of the control file has got.
pub enum Exchange {
    Asking { caller: Arc<Caller>, frame: Vec<u8> },
    Working,
    Answering { answer: Vec<u8>, sent: usize, _begun: Memo },
}

pub struct Control {
    pub answerer: Answerer,
    /// This isn't held while a request is worked on.
    pub exchanges: Mutex<FxHashMap<HandleId, Exchange>>,
    /// The exchanges in which an earlier daemon had begun to act. Take this after `exchanges`.
    begun: Mutex<Vec<(HandleId, Memo)>>,
}

impl Control {
    pub fn new(answerer: Answerer) -> Self {
        Self { answerer, exchanges: Mutex::default(), begun: Mutex::default() }
    }

    pub fn inherit(&self, left: &Inherited) -> Result<()> {
        for id in left.all::<HandleId>(Topic::Exchange)? {
            self.begun.lock().push((id, Memo::of(Topic::Exchange, &id)));
        }
        Ok(())
    }

    pub fn is_working(&self) -> bool {
        self.exchanges.lock().values().any(|exchange| matches!(exchange, Exchange::Working))
    }

    /// What a command is told about an exchange with an earlier daemon: to ask again, unless that might act twice.
    fn lost(&self, id: HandleId) -> Error {
        let had_begun = self.begun.lock().iter().any(|(begun, _)| *begun == id);
        if had_begun { Errno::ECONNRESET.into() } else { Errno::ESTALE.into() }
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

    pub fn next_part(&self, id: HandleId, length: usize) -> Result<Vec<u8>> {
        let mut exchanges = self.exchanges.lock();
        let Exchange::Answering { answer, sent, .. } = exchanges.get_mut(&id).ok_or_else(|| self.lost(id))? else {
            return Err(Errno::EBUSY.into());
        };
        let part = answer[*sent..answer.len().min(*sent + length)].to_vec();
        *sent += part.len();
        Ok(part)
    }
}
