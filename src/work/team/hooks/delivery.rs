//! News counts as told only once its hook has passed it on. If the hook ends without saying so, the next one has it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::live::{Live, Request};
use crate::rules::{Result, SessionId};
use crate::system::caller::Caller;

/// A hook's word that the harness has its answer. Only the process that got the answer can give it.
#[derive(Serialize, Deserialize)]
pub struct Receipt(pub(super) SessionId);

impl Request for Receipt {
    type Reply = ();
    const NAME: &str = "receipt";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        let session = self.0;
        let telling = Arc::clone(&live.refusals.untold.of(session).telling);
        let _telling = telling.lock();
        let delivery = live.refusals.untold.of(session).take_delivery(caller.process.id);
        if let Some(last) = delivery.and_then(|delivery| delivery.last_message) {
            live.journal.write(|journal| journal.mark_read(session, last))?;
        }
        Ok(())
    }
}

/// Takes back the news of the hooks that have ended with no receipt.
pub fn recall_undelivered(live: &Live, session: SessionId) {
    let carriers = live.refusals.untold.of(session).carriers();
    for hook in carriers {
        if hook.is_alive() {
            continue;
        }
        let mut pending = live.refusals.untold.of(session);
        if let Some(delivery) = pending.take_delivery(hook) {
            pending.put_back(delivery);
        }
    }
}
