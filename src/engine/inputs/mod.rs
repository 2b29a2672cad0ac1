//! Notes which uncommitted work each program has read, and so what has gone into the files that it writes.
//!
//! `publish` learns from it that a bundle has another's code, a view which ignored files to leave out, and a hook whose
//! work a failed command had read.
//!
//! # Terms
//!
//! - A process's **inputs** are the files with uncommitted work that it has opened, each with its revisions. Whose that
//!   work is, and whether it is still uncommitted, is asked of the weaves only when it matters (`work.rs`).
//! - An **output** is a file that a process with inputs has written. Whoever reads it gets those inputs too.
//! - A process's **route** is the other processes that may learn what it reads (`processes.rs`).
//! - A **run** is one program on an agent's command line, with all that it starts (`runs.rs`).
//!
//! # Assumptions
//!
//! - Where a program may have passed something on, it is taken to have done so.
//! - Harnesses, editors, git and ortak read much and build nothing from it, so they have no inputs.
//! - A read of a file that is no output and has no uncommitted work costs two look-ups in memory. So does a write while
//!   no process has inputs.
//! - Nothing here locks a path, except `work.rs`. Each lock is taken after all the others.

mod outputs;
mod processes;
mod runs;
mod work;

pub use outputs::Outputs;
pub use processes::{Feed, Processes};
pub use runs::Run;
pub use work::{Work, left_out_note, made_from, work_in};
