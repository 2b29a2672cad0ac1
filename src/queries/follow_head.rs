//! What `sync` asks once it has moved `HEAD`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::caller::Caller;
use crate::ledger;
use crate::live::{Live, Request};

/// Has the ledger take in a move of `HEAD` now.
#[derive(Serialize, Deserialize)]
pub struct FollowHead;

impl Request for FollowHead {
    type Reply = ();
    const NAME: &str = "follow-head";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<()> {
        ledger::follow_head(&live.ledger)
    }
}
