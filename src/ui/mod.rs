//! `ortak ui` serves a page about one checkout on the loopback address. The HTML is rendered here.
//!
//! A request passes `server.rs`, which checks who is asking, and `routes.rs`, which picks one of the `views/`. The view
//! gets its facts from the requests in `work/page/`.
//!
//! # Terms
//!
//! - A **view** is one of the page's four tabs. It has nothing to do with the views of `ortak try`.
//! - A **link** is a view's address. It holds all of the view's state.
//! - The **token** is the secret at the start of every address.
//! - A **stamp** is a text that changes whenever a view might. The page's script polls it, and then loads the view again.
//! - An **action** is one of ortak's commands that the page runs after showing a preview of it.
//!
//! # Assumptions
//!
//! - Other users of the machine and any web site can reach the port, so the token and the `Host` are always checked.
//! - The checkout may be mounted or unmounted at any moment, and its daemon may hang.
//! - Every text from the journal may be hostile. It reaches the HTML only through maud, which escapes it.

mod actions;
mod highlight;
mod link;
mod routes;
mod server;
mod source;
mod views;

pub use server::Server;
