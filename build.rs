//! Names this build by its sources. It also stops a build for another system with one sentence, which the compiler
//! would bury among its errors.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system != "linux") {
        println!("cargo::error=ortak builds only on Linux, because it relies on Linux's FUSE, /proc and inotify.");
    }
    // A hook runs around every tool call, and much of its start would go into relocating the executable's tables. The
    // libraries, the heap and the stack still get random addresses.
    let is_static = std::env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|library| library == "gnu") && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    let mut hasher = DefaultHasher::new();
    hash_sources(Path::new("src"), &mut hasher)?;
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=ORTAK_SOURCES={:012x}", hasher.finish() >> 16);
    Ok(())
}

fn hash_sources(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_dir() {
        let mut entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        entries.sort();
        for entry in entries {
            hash_sources(&entry, hasher)?;
        }
    } else if path.is_file() && path.extension().is_some_and(|extension| extension == "rs") {
        fs::read(path)?.hash(hasher);
    }
    Ok(())
}
