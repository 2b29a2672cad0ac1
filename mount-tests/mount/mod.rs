//! The mount's life, its system calls, and races through it.

mod crashes;
mod lifecycle;
mod limits;
mod packages;
mod stress;
mod suites;
mod supervisor;
mod survival;
mod syscalls;
mod tools;
mod trust;
mod users;
