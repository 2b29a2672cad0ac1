//! What is stored, and what it outlasts.

mod disks;
mod gate_edges;
mod kept;
mod power_cuts;
mod released;
mod storage;
