//! What the gate refuses and lets through, and what counts as having seen a line.

mod binary_files;
mod bytes;
mod evidence;
mod exemptions;
mod formatters;
mod long_lines;
mod marks;
mod passages;
mod regions;
mod seeing;
mod stale;
mod tidying;
