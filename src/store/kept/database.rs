//! What the keeper knows of databases.

use std::io::Read;
use std::os::unix::fs::FileExt;

use crate::rules::RepoPath;
use crate::system::Disk;

/// SQLite's header, of which [`drops_something`] reads three big-endian numbers.
const SQLITE: &[u8] = b"SQLite format 3\0";
const HEADER: usize = 100;
const PAGES_AT: usize = 28;
const FREE_PAGES_AT: usize = 36;
const SCHEMA_VERSION_AT: usize = 40;

/// As much of a file as git reads to call it binary.
const SAMPLE: u64 = 8000;

/// A file that SQLite keeps beside a database.
pub enum Companion {
    /// It holds the latest transactions of this database, so neither is of use without the other.
    Log(RepoPath),
    /// It is made again whenever it is needed.
    Scratch,
}

pub fn companion(disk: &Disk, path: &RepoPath) -> Option<Companion> {
    let database = |suffix: &[u8]| {
        let database = RepoPath::new(path.as_bytes().strip_suffix(suffix)?).ok()?;
        is_sqlite(disk, &database).then_some(database)
    };
    match database(b"-wal") {
        Some(database) => Some(Companion::Log(database)),
        None => database(b"-shm").or_else(|| database(b"-journal")).map(|_| Companion::Scratch),
    }
}

/// The path of a database's companion with this suffix.
pub fn beside(database: &RepoPath, suffix: &str) -> RepoPath {
    database.parent().join(&[database.name(), suffix.as_bytes()].concat())
}

pub fn is_sqlite(disk: &Disk, path: &RepoPath) -> bool {
    start_of(disk, path).starts_with(SQLITE)
}

/// A binary file that is written in place is taken for a database.
pub fn is_binary(disk: &Disk, path: &RepoPath) -> bool {
    start_of(disk, path).contains(&0)
}

fn start_of(disk: &Disk, path: &RepoPath) -> Vec<u8> {
    let mut start = Vec::new();
    if let Ok(file) = disk.reader(path) {
        // What can't be read is no database.
        let _ = file.take(SAMPLE).read_to_end(&mut start);
    }
    start
}

/// Whether writing `page` at the start of this file would change a SQLite database's schema and leave less in use, as
/// dropping a table does.
pub fn drops_something(file: &std::fs::File, page: &[u8]) -> bool {
    let mut old = [0; HEADER];
    if !page.starts_with(SQLITE) || page.len() < HEADER || file.read_exact_at(&mut old, 0).is_err() {
        return false;
    }
    let number = |header: &[u8], at: usize| header[at..at + 4].iter().fold(0, |sum, &byte| sum << 8 | i64::from(byte));
    let in_use = |header: &[u8]| number(header, PAGES_AT) - number(header, FREE_PAGES_AT);
    number(page, SCHEMA_VERSION_AT) != number(&old, SCHEMA_VERSION_AT) && in_use(page) < in_use(&old)
}
