//! A process's mounts, as `/proc/PID/mountinfo` lists them.
//!
//! It is parsed by hand, because a mount point is bytes and the procfs crate takes only UTF-8.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

#[derive(Debug, PartialEq)]
pub struct Entry {
    pub id: u64,
    pub parent: u64,
    pub device: u64,
    /// The folder of its filesystem that it shows. Only a bind mount has another than `/`.
    pub root: PathBuf,
    /// Where it is mounted.
    pub place: PathBuf,
    pub is_read_only: bool,
    pub kind: Vec<u8>,
    pub source: Vec<u8>,
}

pub fn parse(table: &[u8]) -> Vec<Entry> {
    table.split_str("\n").filter_map(parse_line).collect()
}

/// The mount in which a path ends. Each mount on the way hides whatever was mounted further down before it.
pub fn holding<'a>(table: &'a [Entry], path: &Path) -> Option<&'a Entry> {
    let on_the_way: Vec<&Entry> = table.iter().filter(|entry| path.starts_with(&entry.place)).collect();
    let on_no_other = on_the_way.iter().copied().filter(|entry| !on_the_way.iter().any(|other| entry.is_on(other)));
    let mut reached = nearest_to_root(on_no_other)?;
    // The count only keeps the walk finite if the table has a cycle.
    for _ in 0..on_the_way.len() {
        match nearest_to_root(on_the_way.iter().copied().filter(|entry| entry.is_on(reached))) {
            Some(next) => reached = next,
            None => break,
        }
    }
    Some(reached)
}

fn nearest_to_root<'a>(entries: impl Iterator<Item = &'a Entry>) -> Option<&'a Entry> {
    entries.min_by_key(|entry| entry.place.as_os_str().len())
}

impl Entry {
    /// Whether it is mounted on a folder of the other. A namespace's first mount may be its own parent.
    fn is_on(&self, other: &Self) -> bool {
        self.parent == other.id && self.id != other.id
    }
}

fn parse_line(line: &[u8]) -> Option<Entry> {
    let mut fields = line.split_str(" ");
    let id = fields.next()?.to_str().ok()?.parse().ok()?;
    let parent = fields.next()?.to_str().ok()?.parse().ok()?;
    let (major, minor) = fields.next()?.to_str().ok()?.split_once(':')?;
    let device = libc::makedev(major.parse().ok()?, minor.parse().ok()?);
    let root = unescape(fields.next()?);
    let place = unescape(fields.next()?);
    let is_read_only = fields.next()?.starts_with(b"ro");
    let mut fields = fields.skip_while(|field| *field != b"-").skip(1);
    let kind = fields.next()?.to_vec();
    let source = fields.next()?.to_vec();
    Some(Entry { id, parent, device, root, place, is_read_only, kind, source })
}

/// The kernel writes a space, a tab, a newline or a backslash as a backslash and three octal digits.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::with_capacity(field.len());
    while let Some((&first, rest)) = field.split_first() {
        if first == b'\\'
            && let Some((digits, after)) = rest.split_at_checked(3)
            && let Ok(escaped) = u8::from_str_radix(&digits.to_str_lossy(), 8)
        {
            bytes.push(escaped);
            field = after;
        } else {
            bytes.push(first);
            field = rest;
        }
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_mount_hides_the_ones_below_its_place() {
        let table = parse(
            b"3 1 0:3 / /a/b rw - x x rw\n1 9 0:1 / / rw - x x rw\n2 1 0:2 / /a ro - x x rw\n4 2 0:4 /c /a/c rw - x x rw\n",
        );
        for (path, id) in [("/ab", 1), ("/a/b/f", 2), ("/a/c", 4)] {
            assert_eq!(holding(&table, Path::new(path)).unwrap().id, id, "{path}");
        }
    }
}
