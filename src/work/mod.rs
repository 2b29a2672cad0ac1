//! What ortak's commands do, apart from parsing their arguments and printing their results.
//!
//! | Folder | Its job |
//! |---|---|
//! | `queries/` | Answers questions about sessions and history, such as `status`, `log` and `blame`. |
//! | `takeback/` | Takes work out of the checkout and puts it back, as `undo` and `park` do. |
//! | `names/` | Finds what one piece of uncommitted work does to the names that another uses. |
//! | `publish/` | Puts each session's work on a branch. |
//! | `sync/` | Brings upstream's commits into the checkout. |
//! | `view/` | Works out the files that `ortak try` runs a command on. |
//! | `apart/` | Reads, moves and brings in the work of a view that lasts. |
//! | `team/` | Hooks, messages, errors and everything else by which agents work together. |
//! | `page/` | Answers the questions of `ortak ui`. |
//!
//! # Terms
//!
//! - A **request** is a value that implements `Request`. A command sends it, and its `run` has the whole engine at hand.
//! - A **landing** is one recorded change to one file. It gives the file its next **revision**.
//! - A **mark** says that a landing added or removed a line, who wrote that, and whose branch takes it.
//! - A session's **work** is the marks that its branch takes and that `HEAD` doesn't have yet.
//! - A **loan** lets a session's branch take a mark of another session's as well.
//!
//! # Assumptions
//!
//! - A request runs in the daemon while the checkout is mounted, and otherwise in the command's own process. It must
//!   give the same answer in both, and `mount/daemon/requests.rs` must list it.
//! - Agents go on saving while a request runs. A file stands still only while the request holds that file's lock.
//! - A request doesn't trust its sender. It takes the caller's identity from the kernel, and checks what that may do.

pub mod apart;
pub mod names;
pub mod page;
pub mod publish;
pub mod queries;
pub mod sync;
pub mod takeback;
pub mod team;
pub mod view;
