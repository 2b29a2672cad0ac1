//! What ortak stores outside the checkout: the [`journal`] of every change, and the copies that are [`kept`] of what no
//! journal has.
//!
//! Both live in the checkout's *store*, a private folder in the user's state folder, so nothing here goes through the
//! mount. This folder decides nothing about a call. It assumes one writer, who holds the store's lock, and it opens
//! whatever a released ortak has stored.

pub mod journal;
pub mod kept;
