//! ortak lets several coding agents and a person work in one git checkout.
//!
//! `docs/architecture.md` says what each module does and which it may depend on. They serve the
//! `ortak` program: its commands, JSON and settings are the stable interface, and [`main`] the only public function.

mod cli;
mod engine;
#[cfg(test)]
mod layers;
mod mount;
mod rules;
mod store;
mod system;
mod ui;
mod work;

pub use cli::main;
