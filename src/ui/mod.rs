//! `ortak ui`: a page about one checkout, rendered here and served on loopback.

mod actions;
mod highlight;
mod link;
mod routes;
mod server;
mod source;
mod views;

pub use server::Server;
