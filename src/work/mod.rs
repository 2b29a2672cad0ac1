//! What commands do.

pub mod page;
pub mod publish;
pub mod queries;
pub mod sync;
pub mod takeback;
pub mod team;
pub mod view;
