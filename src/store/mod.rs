//! What ortak stores outside the checkout: the [`journal`] of every change, the copies that are [`kept`] of what no
//! journal has, and the work that is done [`apart`].
//!
//! All three live in the checkout's *store*, a private folder in the user's state folder, so nothing here goes through the
//! mount. This folder decides nothing about a call. It assumes one writer, who holds the store's lock, and it opens
//! whatever a released ortak has stored.

pub mod apart;
pub mod journal;
pub mod kept;
