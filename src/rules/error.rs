//! The one error type: what kind of outcome it is, and a cause and next step for a person.
//!
//! ortak's own outcomes, such as a refusal, are no errnos until [`Error::errno`] makes one for the reply to the kernel.
//! So a disk that answers `EROFS` is never taken for a stopped line, nor a stopped line for a read-only disk.

use std::fmt;
use std::panic::{self, AssertUnwindSafe};

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why ortak refused a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refused {
    /// The call would undo a change that its session hasn't seen.
    Stale,
    /// The call would change another session's region.
    Region,
    /// Another session is in the middle of saving the file.
    Busy,
    /// An open error has stopped the line.
    Line,
    /// The session hasn't said what it is working on.
    Intent,
    /// The git guard has stopped a git command.
    Git,
    /// A delete by a program that will try another way to replace the file.
    Preliminary,
}

/// What kind of outcome an error is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "i32", into = "i32")]
enum Kind {
    /// The system has answered with this errno, or ortak answers as a disk would.
    System(Errno),
    Refused(Refused),
    Outdated,
    Adjourned,
    Damage,
}

/// Every kind that isn't an errno, with the negative number that stands for it between ortak's processes.
const CODES: [(Kind, i32); 10] = [
    (Kind::Refused(Refused::Stale), -1),
    (Kind::Refused(Refused::Region), -2),
    (Kind::Refused(Refused::Busy), -3),
    (Kind::Refused(Refused::Line), -4),
    (Kind::Refused(Refused::Intent), -5),
    (Kind::Refused(Refused::Git), -6),
    (Kind::Refused(Refused::Preliminary), -7),
    (Kind::Outdated, -8),
    (Kind::Adjourned, -9),
    (Kind::Damage, -10),
];

impl Kind {
    fn errno(self) -> Errno {
        match self {
            Self::System(errno) => errno,
            Self::Refused(Refused::Stale) => Errno::ESTALE,
            Self::Refused(Refused::Region) => Errno::ETXTBSY,
            Self::Refused(Refused::Busy) => Errno::EBUSY,
            Self::Refused(Refused::Line) => Errno::EROFS,
            Self::Refused(Refused::Intent) => Errno::EACCES,
            Self::Refused(Refused::Git) => Errno::EPERM,
            // git warns of any other error from a delete, and goes on all the same.
            Self::Refused(Refused::Preliminary) => Errno::ENOENT,
            Self::Outdated => Errno::ERESTART,
            Self::Adjourned => Errno::EINPROGRESS,
            // Linux's own filesystems answer this when they find themselves damaged.
            Self::Damage => Errno::EUCLEAN,
        }
    }
}

impl From<Kind> for i32 {
    fn from(kind: Kind) -> Self {
        match CODES.iter().find(|(known, _)| *known == kind) {
            Some((_, code)) => *code,
            None => kind.errno() as i32,
        }
    }
}

impl From<i32> for Kind {
    fn from(code: i32) -> Self {
        match CODES.iter().find(|(_, known)| *known == code) {
            Some((kind, _)) => *kind,
            None => Self::System(Errno::from_raw(code)),
        }
    }
}

/// Its encoding never changes, since a command and a daemon of any two builds may exchange one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Error {
    kind: Kind,
    /// A bare errno has no cause. That is an everyday answer such as `ENOENT` and isn't logged.
    cause: Option<String>,
    hint: Option<String>,
    usage: bool,
}

impl Error {
    pub fn new(cause: impl Into<String>) -> Self {
        Self::with_errno(Errno::EIO, cause)
    }

    pub fn with_errno(errno: Errno, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..errno.into() }
    }

    /// A mistake in a command's arguments, which exits with status 2.
    pub fn usage(cause: impl Into<String>) -> Self {
        Self { usage: true, ..Self::with_errno(Errno::EINVAL, cause) }
    }

    /// ortak has refused a call, and has sent the report on its way.
    pub fn refused(why: Refused, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..Self::bare(Kind::Refused(why)) }
    }

    /// The call's paths may have gone out of date. It has changed nothing, and is made again at once.
    pub fn outdated() -> Self {
        Self::bare(Kind::Outdated)
    }

    /// The call has changed nothing, and will be made again once the arbiter has ruled.
    pub fn adjourned() -> Self {
        Self::bare(Kind::Adjourned)
    }

    /// The journal can't be trusted.
    pub fn damaged(fault: impl fmt::Display) -> Self {
        Self { cause: Some(format!("the journal is damaged: {fault}")), ..Self::bare(Kind::Damage) }
            .hint("Your files aren't affected. `ortak doctor --repair` sets the journal aside and starts a new one.")
    }

    fn bare(kind: Kind) -> Self {
        Self { kind, cause: None, hint: None, usage: false }
    }

    /// Whether the system has answered with this errno. No refusal is one, whatever its program will be told.
    pub fn is(&self, errno: Errno) -> bool {
        self.kind == Kind::System(errno)
    }

    /// Why ortak refused the call, if it did.
    pub fn refusal(&self) -> Option<Refused> {
        match self.kind {
            Kind::Refused(why) => Some(why),
            _ => None,
        }
    }

    pub fn is_outdated(&self) -> bool {
        self.kind == Kind::Outdated
    }

    pub fn is_adjourned(&self) -> bool {
        self.kind == Kind::Adjourned
    }

    pub fn is_damage(&self) -> bool {
        self.kind == Kind::Damage
    }

    /// Adds the next step.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// The errno for the reply to the kernel. To ask what happened, use [`Self::is`] or [`Self::refusal`].
    pub fn errno(&self) -> Errno {
        self.kind.errno()
    }

    pub fn next_step(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    pub fn is_usage(&self) -> bool {
        self.usage
    }

    pub fn is_bare_errno(&self) -> bool {
        self.cause.is_none()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.cause.as_deref().unwrap_or(self.errno().desc()))
    }
}

impl std::error::Error for Error {}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        Self::bare(Kind::System(errno))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.raw_os_error() {
            Some(code) => Errno::from_raw(code).into(),
            None if error.kind() == std::io::ErrorKind::StorageFull => {
                Self::with_errno(Errno::ENOSPC, error.to_string())
            }
            None => Self::new(error.to_string()),
        }
    }
}

impl From<postcard::Error> for Error {
    fn from(error: postcard::Error) -> Self {
        Self::new(format!("unreadable data: {error}"))
    }
}

pub trait Context<T> {
    /// Puts what was being done in front of the cause, keeping the kind and the hint.
    fn context(self, doing: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context(self, doing: impl fmt::Display) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            Error { cause: Some(format!("{doing}: {error}")), ..error }
        })
    }
}

/// Ends the call that is under way with an error, from deep within code that can't return one. The stack unwinds to the
/// nearest [`surviving_panic`], which returns this very error. Nothing is reported as a bug.
pub(super) fn abandon_call(error: Error) -> ! {
    panic::resume_unwind(Box::new(error))
}

/// Turns a panic, which its hook has logged, into `EIO`, so that what follows an error follows it too.
pub fn surviving_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let payload = match panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => return result,
        Err(payload) => payload,
    };
    match payload.downcast::<Error>() {
        Ok(error) => Err(*error),
        Err(_) => Err(Error::new("ortak ran into a bug of its own, which its log describes")
            .hint("`ortak doctor` checks whether the journal is sound.")),
    }
}
