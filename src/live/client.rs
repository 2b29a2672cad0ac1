//! How a command reaches the live parts: through the control file while mounted, else in its own process.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::parts::Live;
use crate::base::{Context, Error, Result, surviving_panic};
use crate::caller::Caller;
use crate::config::Config;
use crate::git::Checkout;
use crate::journal::Store;

/// Requests are in postcard's encoding, which only the same version can read.
const VERSION: &str = env!("CARGO_PKG_VERSION");

const FIRST_READ: usize = 16 * 1024;

/// One question about the checkout, or one order. Its types must not use serde's `skip` or `flatten`.
pub trait Request: Serialize + DeserializeOwned {
    type Reply: Serialize + DeserializeOwned;
    const NAME: &str;

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply>;
}

pub enum Client {
    Control(PathBuf),
    Local(Arc<Live>),
}

impl Client {
    pub fn control(root: &Path) -> Self {
        Self::Control(root.join(".ortak/control"))
    }

    pub(super) fn mounted_root(&self) -> Option<&Path> {
        if let Self::Control(path) = self { path.ancestors().nth(2) } else { None }
    }

    /// Opens a checkout that isn't mounted, and keeps others out until dropped.
    pub fn local(checkout: &Checkout, config: Config, store: Store) -> Result<Self> {
        let live = Live::open(checkout, config, store)?;
        live.scan()?;
        Ok(Self::Local(live))
    }

    pub fn ask<R: Request>(&self, request: R) -> Result<R::Reply> {
        match self {
            Self::Local(live) => {
                let reply = request.run(live, &live.callers.identify(std::process::id()))?;
                live.ledger.save_unsaved().map(|()| reply)
            }
            Self::Control(path) => {
                let frame = postcard::to_extend(&request, postcard::to_stdvec(&(VERSION, R::NAME))?)?;
                let answer = exchange(path, &frame)
                    .context("can't reach ortak's daemon")
                    .map_err(|error| error.hint("`ortak status` says how it is, and `ortak mount` starts it again."))?;
                postcard::from_bytes(&answer)?
            }
        }
    }
}

fn exchange(path: &Path, frame: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut control = std::fs::File::options().read(true).write(true).open(path)?;
    control.write_all(frame)?;
    let mut answer = vec![0; FIRST_READ];
    let length = control.read(&mut answer)?;
    answer.truncate(length);
    // The daemon fills every read but the last, so most answers take one.
    if length == FIRST_READ {
        // Through `take`, which doesn't ask the daemon for a size first.
        control.take(u64::MAX).read_to_end(&mut answer)?;
    }
    Ok(answer)
}

fn encode<T: Serialize>(reply: &Result<T>) -> Vec<u8> {
    postcard::to_stdvec(reply).unwrap_or_default()
}

/// The daemon's answer to a frame. `dispatch` gets the request's name and body.
pub fn answer(frame: &[u8], dispatch: impl FnOnce(&str, &[u8]) -> Option<Vec<u8>>) -> Vec<u8> {
    let request = postcard::take_from_bytes::<(&str, &str)>(frame).ok().filter(|((version, _), _)| *version == VERSION);
    request.and_then(|((_, name), body)| dispatch(name, body)).unwrap_or_else(|| {
        let error = Error::new(format!("the daemon is ortak {VERSION}, and doesn't know this request"))
            .hint("Run `ortak unmount --no-publish`, then `ortak mount`.");
        encode::<()>(&Err(error))
    })
}

pub fn serve<R: Request>(body: &[u8], live: &Live, caller: &Arc<Caller>) -> Vec<u8> {
    encode(&surviving_panic(|| postcard::from_bytes::<R>(body)?.run(live, caller)))
}
