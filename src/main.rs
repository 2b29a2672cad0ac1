#[path = "mount/resident.rs"]
mod resident;

#[global_allocator]
static ALLOCATOR: resident::Allocator = resident::Allocator;

fn main() -> std::process::ExitCode {
    ortak::main()
}
