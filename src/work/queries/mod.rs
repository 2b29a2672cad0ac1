//! The requests behind the session and history commands. Their replies are the `--json` formats:
//! a field may be added, and none renamed or removed.

mod audit;
mod blame;
mod catchup;
mod deleted;
mod diff;
mod files;
mod forget;
mod log;
mod retry;
mod session_info;
mod sessions;
mod show;
mod status;

pub use audit::Audit;
pub use blame::{Blame, BlameLine, numbered_line};
pub use catchup::{Catchup, Seen};
pub use deleted::{Deleted, MakeWay};
pub use diff::{Diff, Work};
pub use files::{pending_files_for, with_weave};
pub use forget::Forget;
pub use log::{Log, LogEntry};
pub use retry::Retry;
pub use session_info::SessionInfo;
pub use sessions::{Force, Join, Run, Sessions, SetIntent, WhoAmI};
pub use show::{Show, ShowRefused, revision};
pub use status::{FileWork, LATELY, Overview, Parked, Status, work_in};
