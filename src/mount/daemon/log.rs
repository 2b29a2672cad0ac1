//! The daemon's log: a file of bounded size in the state folder, and stderr too in the foreground.
//! `ORTAK_LOG` sets the level.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, panic};

use tracing::Level;
use tracing_subscriber::fmt::writer::MakeWriterExt;

/// One older file is kept beside the current one.
const MAX_BYTES: u64 = 2 << 20;

pub fn start(path: &Path, foreground: bool) {
    let file = Mutex::new(LogFile { path: path.to_owned(), file: open(path).ok() });
    let level = env::var("ORTAK_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let writer = file.and(io::stderr.with_filter(move |_| foreground));
    let logger = tracing_subscriber::fmt().with_max_level(level).with_target(false).log_internal_errors(false);
    if logger.with_writer(writer).try_init().is_ok() {
        panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    }
}

/// A file that is renamed to `NAME.1` and begun anew once it has grown past [`MAX_BYTES`].
struct LogFile {
    path: PathBuf,
    /// It is absent while the file can't be opened, as on a full disk. Each write then tries again.
    file: Option<File>,
}

fn open(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

impl Write for LogFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut file = match self.file.take() {
            Some(file) => file,
            None => open(&self.path)?,
        };
        if file.metadata()?.len() > MAX_BYTES {
            fs::rename(&self.path, self.path.with_added_extension("1"))?;
            file = open(&self.path)?;
        }
        self.file.insert(file).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_log_replaces_the_one_before_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("daemon.log");
        let mut log = LogFile { path: path.clone(), file: None };
        for letter in *b"ab" {
            log.write_all(&vec![letter; MAX_BYTES as usize + 1]).unwrap();
        }
        log.write_all(b"c").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"c");
        assert!(fs::read(folder.path().join("daemon.log.1")).unwrap() == vec![b'b'; MAX_BYTES as usize + 1]);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    }
}
