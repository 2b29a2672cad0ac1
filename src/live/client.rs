//! How a command reaches the live parts: through the control file while mounted, else in its own process.

use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::parts::Live;
use crate::base::{Error, Result, surviving_panic};
use crate::caller::Caller;
use crate::config::Config;
use crate::git::Checkout;
use crate::journal::Store;

/// Requests are in postcard's encoding, which only the same version can read.
const VERSION: &str = env!("CARGO_PKG_VERSION");

const ATTEMPTS: usize = 8;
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
                let answer = exchange(path, &frame).map_err(|error| match error.kind() {
                    ErrorKind::ConnectionReset => Error::new("ortak's daemon was replaced while it worked on this")
                        .hint("It may or may not have been done. `ortak log` shows which."),
                    _ => Error::new(format!("can't reach ortak's daemon: {}", Error::from(error)))
                        .hint("`ortak status` says how it is, and `ortak mount` starts it again."),
                })?;
                postcard::from_bytes(&answer)?
            }
        }
    }
}

/// A daemon that takes over in the middle has the request made again, unless the last one had begun to act on it.
fn exchange(path: &Path, frame: &[u8]) -> std::io::Result<Vec<u8>> {
    let is_cut = |error: &std::io::Error| matches!(error.raw_os_error(), Some(libc::ESTALE | libc::ECONNABORTED));
    let mut attempts = std::iter::repeat_with(|| exchange_once(path, frame)).take(ATTEMPTS);
    attempts.find(|result| !result.as_ref().is_err_and(is_cut)).unwrap_or_else(|| exchange_once(path, frame))
}

fn exchange_once(path: &Path, frame: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut control = Patient(std::fs::File::options().read(true).write(true).open(path)?);
    control.0.write_all(frame)?;
    let mut answer = vec![0; FIRST_READ];
    let length = control.read(&mut answer)?;
    answer.truncate(length);
    // The daemon fills every read but the last, so most answers take one.
    if length == FIRST_READ {
        control.read_to_end(&mut answer)?;
    }
    Ok(answer)
}

/// Before Linux 6.9 a read fails when its daemon dies. Only the next daemon knows how far the request got.
struct Patient(std::fs::File);

impl Read for Patient {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                result => return result,
            }
        }
    }
}

fn encode<T: Serialize>(reply: &Result<T>) -> Vec<u8> {
    postcard::to_stdvec(reply).unwrap_or_default()
}

/// The daemon's answer to a frame. `dispatch` gets the request's name and body.
pub fn answer(frame: &[u8], dispatch: impl FnOnce(&str, &[u8]) -> Option<Vec<u8>>) -> Vec<u8> {
    let request = postcard::take_from_bytes::<(&str, &str)>(frame).ok().filter(|((version, _), _)| *version == VERSION);
    request.and_then(|((_, name), body)| dispatch(name, body)).unwrap_or_else(|| {
        let error = Error::new(format!("the daemon is ortak {VERSION}, and doesn't know this request"))
            .hint("Run `ortak restart`.");
        encode::<()>(&Err(error))
    })
}

pub fn serve<R: Request>(body: &[u8], live: &Live, caller: &Arc<Caller>) -> Vec<u8> {
    encode(&surviving_panic(|| postcard::from_bytes::<R>(body)?.run(live, caller)))
}
