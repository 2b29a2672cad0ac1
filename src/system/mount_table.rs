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
    let on_the_way: Vec<_> = table.iter().filter(|entry| path.starts_with(&entry.place)).collect();
    let is_on = |upper: &Entry, lower: &Entry| upper.parent == lower.id && upper.id != lower.id;
    let depth = |entry: &&&Entry| entry.place.as_os_str().len();
    let mut reached =
        *on_the_way.iter().filter(|entry| !on_the_way.iter().any(|it| is_on(entry, it))).min_by_key(depth)?;
    for _ in &on_the_way {
        match on_the_way.iter().filter(|entry| is_on(entry, reached)).min_by_key(depth) {
            Some(next) => reached = next,
            None => break,
        }
    }
    Some(reached)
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

fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::with_capacity(field.len());
    while let Some((&first, rest)) = field.split_first() {
        let octal = if first == b'\\' { rest.get(..3) } else { None };
        let escaped = octal.and_then(|digits| u8::from_str_radix(digits.to_str().ok()?, 8).ok());
        bytes.push(escaped.unwrap_or(first));
        field = if escaped.is_some() { &rest[3..] } else { rest };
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
