//! ortak lets several coding agents and a person work in one git checkout.
//!
//! `docs/architecture.md` says what each module does and which it may depend on. They serve the
//! `ortak` program: its commands, JSON and settings are the stable interface, and [`main`] the only public function.

mod base;
mod caller;
mod cli;
mod config;
mod content;
mod daemon;
mod fs;
mod gate;
mod git;
mod guard;
mod harness;
mod host;
mod journal;
mod kept;
mod ledger;
mod live;
mod publish;
mod queries;
mod refusal;
mod report;
mod roster;
mod save;
mod sight;
mod story;
mod sync;
mod syntax;
mod takeback;
mod team;
mod ui;
mod view;
mod weave;
mod write;

pub use cli::main;
