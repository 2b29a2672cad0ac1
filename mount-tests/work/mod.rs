//! What commands do.

mod apart;
mod arbiter;
mod cleaning;
mod failures;
mod forget;
mod handover;
mod history;
mod hooks;
mod identity;
mod impact;
mod line;
mod messages;
pub mod outputs;
mod publish;
mod reasons;
mod retry;
pub mod secrets;
mod sync;
mod take_backs;
mod undo;
mod views;
mod waking;
