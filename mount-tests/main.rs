//! Black-box tests: the `ortak` binary, real mounts and real programs, in folders named after those of `src/`.
//! They need what `scripts/test` installs, and fail with the cause where FUSE can't mount.

#[macro_use]
mod fixture;

mod cli;
mod engine;
mod mount;
mod rules;
mod store;
mod system;
mod ui;
mod work;
