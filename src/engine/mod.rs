//! One call, from its arrival to its record.

pub mod guard;
pub mod keeper;
pub mod ledger;
pub mod live;
pub mod refusal;
pub mod report;
pub mod roster;
pub mod write;
