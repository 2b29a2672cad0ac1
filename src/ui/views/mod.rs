//! The four views. Each asks its questions, lets go of the store, and then renders.
//!
//! maud escapes every value, and nothing here uses `PreEscaped`. A view gives `None` while nothing has happened in the
//! checkout, and the welcome page is shown instead.

mod action;
mod agents;
mod attention;
mod branch;
mod code;
mod event;
mod file;
mod files;
mod frame;
mod lanes;
mod now;
mod parts;
mod publishing;
mod ship;
mod threads;
mod timeline;

pub use action::{confirmation, outcome};
pub use attention::attention;
pub use file::file;
pub use frame::{Frame, failure, welcome};
pub use now::now;
pub use ship::ship;
pub use timeline::timeline;
