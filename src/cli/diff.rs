use super::out::{self, Format};
use super::place::Place;
use super::whose::Whose;
use crate::rules::Result;
use crate::work::{apart, queries};

/// Print one session's uncommitted work as a patch against HEAD
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak diff alice")]
pub struct Diff {
    #[command(flatten)]
    whose: Whose,
    #[command(flatten)]
    format: Format,
}

impl Diff {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let name = self.whose.name();
        let mut files = place.client()?.ask(queries::Diff { session: name.clone() })?;
        files.extend(apart::diffs(&place.checkout, &|| place.client_again(), name)?);
        if self.format.json {
            return self.format.print(&files, |_| Ok(()));
        }
        for file in files.iter().filter(|file| !file.depends_on.is_empty()) {
            out::warn(format_args!(
                "the changes to {} apply on top of those of {}",
                file.path,
                file.depends_on.join(" and ")
            ));
        }
        let patch = bstr::concat(files.iter().map(|file| &file.diff));
        out::content(&patch, out::diff)
    }
}
