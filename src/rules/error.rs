//! The one error type: an errno for the kernel, and a cause and next step for a person.

use std::{fmt, io};

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Its fields never change, since a command and a daemon of any two builds may exchange one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Error {
    errno: i32,
    /// Absent for a bare errno, which is an everyday answer such as `ENOENT` and isn't logged.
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

    /// The journal can't be trusted. `EUCLEAN` is what Linux's own filesystems answer then.
    pub fn damaged(fault: impl fmt::Display) -> Self {
        Self::with_errno(Errno::EUCLEAN, format!("the journal is damaged: {fault}"))
            .hint("Your files aren't affected. `ortak doctor --repair` sets the journal aside and starts a new one.")
    }

    pub fn is_damage(&self) -> bool {
        self.errno() == Errno::EUCLEAN && !self.is_bare_errno()
    }

    /// Adds the next step.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn errno(&self) -> Errno {
        Errno::from_raw(self.errno)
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
        Self { errno: errno as i32, cause: None, hint: None, usage: false }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(code) => Errno::from_raw(code).into(),
            None if error.kind() == io::ErrorKind::StorageFull => Self::with_errno(Errno::ENOSPC, error.to_string()),
            None => Self::new(error.to_string()),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DatabaseCorrupt, DiskFull, NotADatabase};
        let (code, cause) = (error.sqlite_error_code(), format!("the journal failed: {error}"));
        if code == Some(DiskFull) || error.sqlite_extended_error_code() == Some(rusqlite::ffi::SQLITE_IOERR_SHMSIZE) {
            Self::with_errno(Errno::ENOSPC, cause).hint("Make room on the disk that holds ortak's state folder.")
        } else if matches!(code, Some(DatabaseCorrupt | NotADatabase))
            || matches!(error, rusqlite::Error::FromSqlConversionFailure(..))
        {
            Self::damaged(error)
        } else {
            Self::new(cause)
        }
    }
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::new(format!("git: {}", error.message()))
    }
}

impl From<postcard::Error> for Error {
    fn from(error: postcard::Error) -> Self {
        Self::new(format!("unreadable data: {error}"))
    }
}

pub trait Context<T> {
    /// Puts what was being done in front of the cause, keeping the errno and the hint.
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

/// Turns a panic, which its hook has logged, into `EIO`, so that what follows an error follows it too.
pub fn surviving_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Error::new("ortak ran into a bug of its own, which its log describes")
            .hint("`ortak doctor` checks whether the journal is sound."))
    })
}
