//! Each file's history and who has seen what of it, behind that file's own lock.
//!
//! [`Ledger`] is what all files share, and [`Locked`] is the way to any of them. The rest are functions on those
//! two, each module using only the ones that it imports. While a path is locked, nothing here starts a child,
//! reads a process's status or resolves a path through the mount.

mod applying;
mod around;
mod bookmark;
mod cleaning;
mod clients;
mod evidence;
mod file;
mod head;
mod index;
mod judge;
mod land;
mod locked;
mod locks;
mod moving;
mod readers;
mod reads;
mod rebase;
mod recover;
mod regions;
mod resume;
mod rollback;
mod saving;
mod shadow;
mod shadow_appends;
mod shared;
mod shelf;
pub mod staging;
mod touch;
mod watcher;
mod withholding;

pub use applying::{Record, overwrite};
pub use around::{clear_backlog, look_around, look_at, scan, settle_torn, skip_unreadable};
pub use cleaning::{Unmerged, end_cleanings, note_cleaning, note_refill, parked_sessions};
pub use evidence::{Excerpt, Offer, Output, Sighting, accept, offer, take_excerpt, take_output};
pub use file::{File, Leftover, Unlanded};
pub use head::{ExpectedHead, actor, enter, follow_head, keep_up_with_head, published_at};
pub use judge::{Proposal, Purpose, acknowledge, ask, judge};
pub use land::{land, land_nothing, take_back};
pub use locked::{Landed, Locked};
pub use moving::{MOVE_BATCH, begin_move, end_move, finish_moves, land_move, land_moves, moved_path};
pub use reads::{Noted, check_backup, check_viewer, note_read, note_scan, read_may_wait};
pub use rebase::{Merged, Sent, Study, merge, study};
pub use regions::{at_risk, matter, owners, regions};
pub use resume::{
    Rewrite, adopt_last_landing, claim, resume_reads, resume_rewrites, resume_unlanded, rewrites, unlanded_writer,
    unrecorded_saver,
};
pub use rollback::{abandon, roll_back, settle_abandoned};
pub use saving::{begin_save, end_save, hand_off, land_when_able, note_left, note_rolled_back, note_write, tear_reads};
pub use shadow::ShadowWriter;
pub use shared::Ledger;
pub use touch::{absorb, first_touch, land_everything, land_later, land_unlanded, prepare, touch, touch_file};
pub use withholding::{recall_withheld, save_withheld, unless_withheld};
