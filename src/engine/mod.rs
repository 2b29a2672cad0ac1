//! One call, from its arrival to its record.
//!
//! `mount/` hands each call that could change a file to `write`, and each open for reading to `ledger`. `write` asks
//! `guard` about git and `rules::save` about saves. The `ledger` asks the gate, and journals what passes. `refusal`
//! journals what doesn't, and delivers a report in the words of `report`. `keeper` copies what no journal has before it
//! is destroyed. `inputs` notes whose work each program has read. For views, `standstill` keeps ignored files as they
//! were, and `outside_servers` knows which servers read the checkout. `live` puts these together, and carries a
//! command's request to them.
//!
//! # Terms
//!
//! - A **caller** is a process, as `/proc` shows it. An **actor** is a caller with its session, for one call.
//! - The **roster** is the list of sessions.
//! - A path is **tracked** if the gate guards it, whether or not git has it yet.
//! - The **request path** is all that a program waits for. **Chores** are done behind it, by a thread of their own.
//!
//! `ledger`, `write` and `rules::save` each define their own terms.
//!
//! # Assumptions
//!
//! - Nothing here knows of FUSE. The engine runs as well in a command's own process, and in `tests/` on a plain folder.
//! - It reaches files through the descriptor of the covered folder, and never through the mount.
//! - It reads the time from `system::clock`, and every guess that it makes from a time or a size is in `rules::LIMITS`.

mod chores;
pub mod guard;
pub mod inputs;
pub mod keeper;
pub mod ledger;
pub mod live;
pub mod outside_servers;
mod parts;
pub mod refusal;
pub mod report;
pub mod roster;
pub mod standstill;
pub mod tasks;
#[cfg(test)]
mod tests;
pub mod write;
