//! Turns libgit2's errors into ortak's.

use crate::rules::Error;

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::new(format!("git: {}", error.message()))
    }
}
