//! Tests of the whole engine on a temporary folder, with no mount and a clock that each test sets.

mod guard;
mod ledger;
mod model;
mod refusals;
mod rig;
mod saves;
mod turns;
