//! The requests behind the commands that describe sessions and history.
//!
//! Most of them only read. Those that change something say so: `audit` can repair the stores, `forget` erases from
//! them, `retry` lands a refused save, and `catchup` moves the caller's bookmarks. A **bookmark** records how much of a
//! file's history a session has seen.
//!
//! A request that begins with `live.command(caller)` has the ledger brought up to date, and learns who is asking.
//!
//! The replies are the commands' `--json` formats, so a field may be added, and none may be renamed or removed.

mod audit;
mod blame;
mod catchup;
mod deleted;
mod diff;
mod files;
mod forget;
mod log;
mod retry;
mod scope;
mod session_info;
mod sessions;
mod show;
mod status;

pub use audit::Audit;
pub use blame::{Blame, numbered_line};
pub use catchup::{Catchup, Seen};
pub use deleted::{Deleted, MakeWay};
pub use diff::{Diff, FileDiff, Work};
pub use files::{pending_files_for, with_weave};
pub use forget::Forget;
pub use log::{Log, LogEntry};
pub use retry::Retry;
pub use scope::Scope;
pub use session_info::SessionInfo;
pub use sessions::{Force, Join, Run, Sessions, SetIntent, WhoAmI};
pub use show::{Show, ShowRefused, revision};
pub use status::{FileWork, LATELY, Overview, Parked, SessionWork, Status, work_in};
