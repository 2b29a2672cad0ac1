//! Revisions, sessions and times.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use super::{Error, Result, text};

/// How many landings a file has had. Revision 0 is its baseline.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Revision(pub u32);

impl Revision {
    pub const BASELINE: Self = Self(0);

    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    #[must_use]
    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A session's row in the journal. Where it says what a mark ships with, it names a task.
///
/// A session's first task has the session's id, and the tasks that are started by name have ids from two ranges above
/// those. The high bits set some of a task's edits apart: the riders that wait, and each lot of riders that has joined it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId(pub u32);

impl SessionId {
    pub const HUMAN: Self = Self(1);
    pub const UNKNOWN: Self = Self(2);

    const AGENTS_TASKS: u32 = 1 << 20;
    const PERSONS_TASKS: u32 = 1 << 21;
    const TASK_BITS: u32 = 22;

    /// Whether it is an agent, or a task of one.
    pub fn is_agent(self) -> bool {
        let task = self.task();
        task != Self::HUMAN && task != Self::UNKNOWN && task.0 < Self::PERSONS_TASKS
    }

    /// Returns the id for the task with this number.
    pub fn named_task(number: usize, owner: Self) -> Self {
        Self(number as u32 + if owner.is_agent() { Self::AGENTS_TASKS } else { Self::PERSONS_TASKS })
    }

    pub fn is_named_task(self) -> bool {
        self.task().0 >= Self::AGENTS_TASKS
    }

    /// Returns the task, without what sets some of its edits apart.
    pub fn task(self) -> Self {
        Self(self.0 & ((1 << Self::TASK_BITS) - 1))
    }

    /// Returns the id that the task's riders ship with while they wait.
    pub fn riding(self) -> Self {
        Self(self.task().0 | 1 << Self::TASK_BITS)
    }

    pub fn is_riding(self) -> bool {
        self.0 >> Self::TASK_BITS == 1
    }

    /// Returns the ids that riders can ship with once they have joined the task.
    pub fn joined_ids(self) -> impl Iterator<Item = Self> {
        (2..1 << (u32::BITS - Self::TASK_BITS)).map(move |lot| Self(self.task().0 | lot << Self::TASK_BITS))
    }
}

/// A name that an agent may have: not reserved, and usable as the last part of a branch name.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SessionName(String);

impl SessionName {
    const RESERVED: [&str; 3] = ["human", "unknown", "all"];
    const MAX_BYTES: usize = 100;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for SessionName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let fault = if name.is_empty() {
            "it is empty"
        } else if name.len() > Self::MAX_BYTES {
            "it is longer than 100 bytes"
        } else if Self::RESERVED.iter().any(|word| word.eq_ignore_ascii_case(name)) {
            "it is reserved"
        } else if !name.chars().all(|c| c.is_alphanumeric() || "-_.+@".contains(c))
            || name.starts_with(['-', '.', '@', '+'])
            || name.ends_with('.')
            || name.ends_with(".lock")
            || name.contains("..")
        {
            "it can't be part of a branch name"
        } else {
            return Ok(Self(name.to_owned()));
        };
        let shown = text::clip(&text::line(name), Self::MAX_BYTES);
        Err(Error::new(format!("\"{shown}\" can't name a session: {fault}"))
            .hint("Choose a name of letters, digits, - and _, such as alice or fix-login."))
    }
}

impl fmt::Display for SessionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Milliseconds since the Unix epoch. JSON shows it in RFC 3339. Whatever needs the clock or the time zone is in
/// `system::clock`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Time(pub i64);

impl Time {
    /// Zero when `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }

    pub fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or_default()
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            self.timestamp().serialize(serializer)
        } else {
            serializer.serialize_i64(self.0)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::fuzz;

    #[test]
    fn a_session_name_must_fit_a_branch() {
        for good in ["alice", "fix-login", "agent_7", "v1.2", "çağrı"] {
            assert!(good.parse::<SessionName>().is_ok(), "{good}");
            assert!(git2::Reference::is_valid_name(&format!("refs/heads/task/{good}")));
        }
        for bad in ["", "human", "Unknown", "all", "a b", "a/b", "-x", "a..b", "x.lock", "a\nb", "a.", "$(x)"] {
            assert!(bad.parse::<SessionName>().is_err(), "{bad:?}");
        }
    }

    proptest::proptest! {
        #[test]
        fn fuzz_a_session_name_fits_a_branch(name in fuzz::bytes("a|.|-|@|{|/|.lock|human", 5)) {
            match String::from_utf8_lossy(&name).parse::<SessionName>() {
                Ok(name) => assert!(git2::Reference::is_valid_name(&format!("refs/heads/task/{name}"))),
                Err(error) => assert!(fuzz::is_printable(&error.to_string())),
            }
        }
    }
}
