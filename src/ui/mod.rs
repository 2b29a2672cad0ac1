//! `ortak ui`: a read-only page about one checkout, rendered here and served on loopback.

mod highlight;
mod link;
mod routes;
mod server;
mod source;
mod views;

pub use server::Server;
