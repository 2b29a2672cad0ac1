//! Stops a build for another system with one sentence, which the compiler would bury among its errors.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system != "linux") {
        println!("cargo::error=ortak builds only on Linux, because it relies on Linux's FUSE, /proc and inotify.");
    }
}
