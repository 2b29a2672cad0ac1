//! ortak lets several coding agents and a person work in one git checkout.
//!
//! `docs/architecture.md` says what each module does and which it may depend on. They serve the
//! `ortak` program: its commands, JSON and settings are the stable interface, and [`main`] the only public function.

mod base;
mod caller;
mod cli;
mod config;
mod daemon;
mod fs;
mod gate;
mod git;
mod harness;
mod journal;
mod publish;
mod sight;
mod story;
mod sync;
mod team;
mod ui;
mod weave;
mod workspace;

pub use cli::main;
