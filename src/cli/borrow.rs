use std::ffi::OsString;
use std::ops::RangeInclusive;

use super::changes::Preview;
use super::place::Place;
use crate::rules::{Error, Result, text};
use crate::work::publish;

/// Ship another session's lines on your branch too, such as an import
///
/// They stay their author's, and go on both branches. Once both have been published, they share a commit with
/// those lines, so git merges them with one copy.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ortak borrow src/cart.py:3\n  ortak borrow src/cart.py:40-52")]
pub struct Borrow {
    #[arg(value_name = "PATH:LINE[-LINE]")]
    place: OsString,
    /// Name no lines, and take others' removals of your own lines in that file
    #[arg(long)]
    removals: bool,
    /// Give the lines back, before they are published
    #[arg(long)]
    cancel: bool,
    /// For that session's branch; only a person can name another's
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    #[command(flatten)]
    preview: Preview,
}

struct Lines(RangeInclusive<usize>);

impl std::str::FromStr for Lines {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Ok(Self(first.parse()?..=last.parse()?))
    }
}

impl Borrow {
    pub fn run(self) -> Result<()> {
        let (place, dry_run) = (Place::here()?, self.preview.dry_run);
        let (path, lines) = place.numbered_path(&self.place, ":")?;
        let lines = match lines {
            None if self.removals => None,
            Some(_) if self.removals => {
                return Err(Error::usage("--removals takes a path with no lines").hint("Leave them out."));
            }
            Some(Lines(lines)) if !lines.is_empty() && *lines.start() > 0 => Some(lines),
            _ => {
                return Err(Error::usage("there are no lines after the path")
                    .hint("Write it like src/cart.py:3 or src/cart.py:40-52."));
            }
        };
        let borrowed = place.client()?.ask(publish::Borrow {
            session: self.session,
            path,
            lines,
            cancels: self.cancel,
            dry_run,
        })?;
        self.preview.format.print(&borrowed, |out| {
            let fate = if self.cancel { "stay off the branch" } else { "go on the branch with the next publish" };
            let what = if self.removals { "The removals of these" } else { "These" };
            writeln!(out, "{what} lines {}{fate}:", if dry_run { "would " } else { "" })?;
            borrowed.iter().try_for_each(|it| {
                writeln!(out, "  {}:{} ({}): {}", it.path, it.line, it.session, text::clip(&it.text, 200))
            })
        })
    }
}
