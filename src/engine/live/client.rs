//! How a command reaches the live parts: through the control file while mounted, else in its own process.

use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::lifecycle::Live;
use crate::rules::{Error, Result, surviving_panic, text};
use crate::store::journal::Store;
use crate::system::caller::Caller;
use crate::system::config::Config;
use crate::system::git::Checkout;

/// Requests are in postcard's encoding, which only a build of the same sources can read.
const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("ORTAK_SOURCES"));

/// Stands in for the build in the few requests that never change. Daemons ignore its value there.
const ANY_BUILD: &str = "0.1.0";

pub const REMOUNT: &str = "ortak unmount --no-publish; ortak mount && cd .";

/// How often a request is made again when daemons keep taking over in the middle of it.
const ATTEMPTS: usize = 8;

/// Most answers fit in this many bytes.
const FIRST_READ: usize = 16 * 1024;

/// One question about the checkout, or one order. Its types must not use serde's `skip` or `flatten`.
pub trait Request: Serialize + DeserializeOwned {
    type Reply: Serialize + DeserializeOwned;
    const NAME: &str;
    /// A daemon of any build answers it, so neither it nor its reply may ever change.
    const IS_FOR_ANY_BUILD: bool = false;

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
                live.ledger.save_unsaved()?;
                Ok(reply)
            }
            Self::Control(path) => {
                let build = if R::IS_FOR_ANY_BUILD { ANY_BUILD } else { BUILD };
                let frame = postcard::to_stdvec(&(build, R::NAME, &request))?;
                let answer = exchange(path, &frame).map_err(|error| match error.kind() {
                    ErrorKind::ConnectionReset => Error::new("ortak's daemon was replaced while it worked on this")
                        .hint("It may or may not have been done. `ortak log` shows which."),
                    _ => Error::new(format!("can't reach ortak's daemon: {}", Error::from(error)))
                        .hint("`ortak status` says how it is, and `ortak mount` starts it again."),
                })?;
                decode::<Result<R::Reply>>(&answer)?
            }
        }
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match postcard::take_from_bytes(bytes)? {
        (value, []) => Ok(value),
        _ => Err(Error::new("a message between ortak's processes has bytes left over")),
    }
}

/// A daemon that takes over in the middle has the request made again, unless the last one had begun to act on it.
fn exchange(path: &Path, frame: &[u8]) -> std::io::Result<Vec<u8>> {
    for _ in 0..ATTEMPTS {
        match exchange_once(path, frame) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::ESTALE | libc::ECONNABORTED)) => {}
            result => return result,
        }
    }
    exchange_once(path, frame)
}

fn exchange_once(path: &Path, frame: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut control = ControlFile(std::fs::File::options().read(true).write(true).open(path)?);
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

/// Before Linux 6.9 a read fails when its daemon dies. This reads again then, because only the next daemon knows how far
/// the request got.
struct ControlFile(std::fs::File);

impl Read for ControlFile {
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

/// A request as it reaches the daemon.
pub struct Frame<'a> {
    build: &'a str,
    pub name: &'a str,
    body: &'a [u8],
}

/// The daemon's answer to these bytes. `dispatch` returns `None` for a request that it doesn't know.
pub fn answer(bytes: &[u8], dispatch: impl FnOnce(&Frame) -> Option<Vec<u8>>) -> Vec<u8> {
    let Ok(((build, name), body)) = postcard::take_from_bytes(bytes) else {
        return encode::<()>(&Err(Error::new("that is no request of ortak's")));
    };
    dispatch(&Frame { build, name, body }).unwrap_or_else(|| encode::<()>(&Err(other_build(build))))
}

fn other_build(build: &str) -> Error {
    let build = text::clip(&text::line(build), 40);
    let cause = format!(
        "the daemon is ortak {BUILD}, and this command is {build}. Use that build, or have this one take over: ortak restart"
    );
    Error::with_errno(Errno::EPROTO, cause)
}

impl Frame<'_> {
    /// `admit` can still turn away a request that is well formed.
    pub fn serve<R: Request>(&self, live: &Live, caller: &Arc<Caller>, admit: impl FnOnce() -> Result<()>) -> Vec<u8> {
        encode(&surviving_panic(|| {
            if self.build != BUILD && !R::IS_FOR_ANY_BUILD {
                return Err(other_build(self.build));
            }
            let request: R = decode(self.body)?;
            admit()?;
            request.run(live, caller)
        }))
    }
}
