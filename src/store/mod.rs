//! What ortak stores: the journal, and copies of what no journal has.

pub mod journal;
pub mod kept;
