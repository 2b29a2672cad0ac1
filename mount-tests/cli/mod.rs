//! The command line, and the scripts that the manual names.

mod bad_input;
mod commands;
mod comments;
mod doctor;
mod run;
mod scripts;
mod setup;
mod terminal;
