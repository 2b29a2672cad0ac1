//! Each file's history and who has seen what of it, behind that file's own lock.
//!
//! # Terms
//!
//! - A file is **touched** once it has a history. That starts from its **baseline**, the content that `HEAD` has, when
//!   something first changes the file. Most files in a checkout are never touched.
//! - A change **lands** when it enters the journal and the file's weave, as its next **revision**. The last landing
//!   can be **amended** or **retracted** until it is **sealed**, as when another session has seen it.
//! - Bytes are **unlanded** while they are in the real file and not in the journal.
//! - A **proposal** is a change that the gate has accepted. Nothing else can land. A change that is on the disk
//!   already can't be refused, so it is **acknowledged** or **absorbed** instead of judged.
//! - A session's **bookmark** says what it has seen of a file. A **scan** is a read that showed nobody anything, such
//!   as a compiler's or `sed -i`'s.
//! - A file **holds** its path, also after it is deleted, until another takes that. Its **home** is the path whose
//!   lock guards it. A **stray** is a file that has moved away from a path and may be taken back there.
//! - A change is made **beneath** the mount when a program writes to the covered folder, around the gate.
//! - A **fingerprint** is a file's inode, size and times. While it stays the same, the file isn't read again.
//!
//! # Where things are
//!
//! [`Ledger`] is what all files share, and [`Locked`] is the only way to a [`File`]. The rest are functions on those.
//!
//! | Job | Modules |
//! |---|---|
//! | Finding and locking a file | `shared`, `index`, `locks`, `locked`, `cache`, `file` |
//! | Asking the gate, and landing | `judge`, `regions`, `rebase`, `land`, `touch`, `moving`, `room` |
//! | Saves under way | `saving`, `rollback`, `applying`, `staging` |
//! | Who has read and seen what | `reads`, `readers`, `evidence`, `bookmark`, `unsaved` |
//! | Following git | `head`, `head_state`, `clients`, `cleaning`, `withholding`, `watcher` |
//! | Behind the request path | `around`, `copying`, `shadow`, `shadow_appends` |
//! | After a daemon has died | `memos` and `resume` with its supervisor still there, and `recover` without |
//!
//! # Assumptions
//!
//! - A thread locks all the paths that it needs at once, and no more until it has let go of them.
//! - While a path is locked, nothing here starts a child, reads a process's status or resolves a path through the
//!   mount. Any of those could wait for a call that is waiting for the lock.
//! - A file in memory agrees with the journal, except within a transaction. If that fails, the file is read again.
//! - The daemon can die between any two statements, so whatever it writes to the disk is on record first.

mod applying;
mod around;
mod bookmark;
mod cache;
mod cleaning;
mod clients;
mod copying;
mod evidence;
mod file;
mod head;
mod head_state;
mod index;
mod judge;
mod land;
mod locked;
mod locks;
pub mod memos;
mod moving;
mod readers;
mod reads;
mod rebase;
mod recover;
mod regions;
mod resume;
mod rollback;
mod room;
mod saving;
mod shadow;
mod shadow_appends;
mod shared;
pub mod staging;
mod touch;
mod unsaved;
mod watcher;
mod withholding;

pub use applying::{Record, overwrite};
pub use around::{clear_backlog, look_around, look_at, scan, settle_torn, skip_unreadable};
pub use cleaning::{Unmerged, end_cleanings, note_cleaning, note_refill, parked_sessions};
pub use evidence::{Excerpt, Offer, Output, Sighting, accept, offer, take_excerpt, take_output};
pub use file::{Backup, File, Leftover, Unlanded};
pub use head::{actor, enter, follow_head, keep_up_with_head, published_at};
pub use head_state::ExpectedHead;
pub use judge::{Judgement, Proposal, Purpose, acknowledge, ask, judge};
pub use land::{land, land_nothing, take_back};
pub use locked::{Landed, Locked};
pub use moving::{MOVE_BATCH, begin_move, end_move, finish_moves, land_move, land_moves, moved_path};
pub use reads::{Noted, check_backup, check_viewer, note_read, note_scan, read_may_wait};
pub use rebase::{Merged, Sent, Study, merge, study};
pub use regions::{at_risk, binding_regions, matter, owners, regions};
pub use resume::{
    adopt_last_landing, claim, resume_reads, resume_rewrites, resume_unlanded, unlanded_writer, unrecorded_saver,
};
pub use rollback::{abandon, roll_back, settle_abandoned};
pub use saving::{
    HandedOff, begin_save, end_save, hand_off, land_when_able, note_left, note_rolled_back, note_write, tear_reads,
};
pub use shadow::ShadowWriter;
pub use shared::Ledger;
pub use touch::{absorb, first_touch, land_everything, land_later, land_unlanded, prepare, touch, touch_file};
pub use withholding::{recall_withheld, save_withheld, unless_withheld};
