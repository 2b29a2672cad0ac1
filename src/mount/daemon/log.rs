//! The daemon's log: a file of bounded size in the state folder, and stderr too in the foreground.
//! `ORTAK_LOG` sets the level.

use std::path::Path;
use std::sync::Mutex;
use std::{env, io, panic};

use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use tracing::Level;
use tracing_subscriber::fmt::writer::MakeWriterExt;

/// One older file is kept beside the current one.
const MAX_BYTES: usize = 2 << 20;

pub fn start(path: &Path, foreground: bool) {
    let limit = ContentLimit::BytesSurpassed(MAX_BYTES);
    let file = Mutex::new(FileRotate::new(path, AppendCount::new(1), limit, Compression::None, None));
    let level = env::var("ORTAK_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let writer = file.and(io::stderr.with_filter(move |_| foreground));
    let logger = tracing_subscriber::fmt().with_max_level(level).with_target(false).log_internal_errors(false);
    if logger.with_writer(writer).try_init().is_ok() {
        panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    }
}
