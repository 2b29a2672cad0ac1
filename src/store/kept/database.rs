//! What the keeper knows of databases.

use std::io::Read;
use std::os::unix::fs::FileExt;

use crate::rules::RepoPath;
use crate::system::Disk;

/// SQLite's header starts with this. [`drops_something`] reads three big-endian numbers from it.
const SQLITE: &[u8] = b"SQLite format 3\0";
const HEADER: usize = 100;
const PAGES_AT: usize = 28;
const FREE_PAGES_AT: usize = 36;
const SCHEMA_VERSION_AT: usize = 40;

/// git reads this much of a file to call it binary.
const SAMPLE: u64 = 8000;

/// A file that SQLite keeps beside a database.
pub enum Companion {
    /// It holds the latest transactions of this database, so neither is of use without the other.
    Log(RepoPath),
    /// It is made again whenever it is needed.
    Scratch,
}

pub fn companion(disk: &Disk, path: &RepoPath) -> Option<Companion> {
    if let Some(database) = database_of(disk, path, b"-wal") {
        return Some(Companion::Log(database));
    }
    if database_of(disk, path, b"-shm").is_some() || database_of(disk, path, b"-journal").is_some() {
        return Some(Companion::Scratch);
    }
    None
}

/// Gives the database that is at this path without that suffix, if there is one.
fn database_of(disk: &Disk, path: &RepoPath, suffix: &[u8]) -> Option<RepoPath> {
    let database = RepoPath::new(path.as_bytes().strip_suffix(suffix)?).ok()?;
    if is_sqlite(disk, &database) { Some(database) } else { None }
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
    number_at(page, SCHEMA_VERSION_AT) != number_at(&old, SCHEMA_VERSION_AT) && pages_in_use(page) < pages_in_use(&old)
}

fn number_at(header: &[u8], at: usize) -> i64 {
    u32::from_be_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]).into()
}

fn pages_in_use(header: &[u8]) -> i64 {
    number_at(header, PAGES_AT) - number_at(header, FREE_PAGES_AT)
}
