use std::ffi::OsString;

use super::changes::Preview;
use super::out;
use super::place::Place;
use crate::rules::weave::Side;
use crate::rules::{Error, RepoPath, Result, text};
use crate::system::git;
use crate::work::sync::{Options, Reverted, sync};

/// Move the checkout forward to a newer commit, keeping everyone's uncommitted lines
///
/// Two insertions at one place both stay. On a conflict it changes nothing, shows both texts, and tells their owner.
/// If it is interrupted, run it again.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ortak sync\n  ortak sync origin/main\n  ortak sync --ours src/cart.py --theirs")]
pub struct Sync {
    /// [default: the upstream branch, after a fetch]
    #[arg(value_name = "REF")]
    target: Option<String>,
    /// Settle conflicts with the checkout's lines, in these files or folders or else everywhere
    #[arg(long, value_name = "PATH", num_args = 0..)]
    ours: Option<Vec<OsString>>,
    /// Settle conflicts with upstream's lines, in these files or folders or else everywhere
    #[arg(long, value_name = "PATH", num_args = 0..)]
    theirs: Option<Vec<OsString>>,
    #[command(flatten)]
    preview: Preview,
}

impl Sync {
    fn options(&mut self, place: &Place) -> Result<Options> {
        let (mut target, mut winners) = (self.target.take(), Vec::new());
        for (words, side) in [(&mut self.ours, Side::Ours), (&mut self.theirs, Side::Theirs)] {
            let Some(words) = words else { continue };
            // As git does, it takes a word that names a commit and no file for the commit.
            let is_commit = |word: &mut OsString| {
                let parse = ["rev-parse", "--verify", "--quiet", "--end-of-options"];
                std::fs::symlink_metadata(&word).is_err()
                    && git::run(place.checkout.git().args(parse).arg(word)).is_ok()
            };
            target = target.or_else(|| words.pop_if(is_commit)?.into_string().ok());
            let paths = words.iter().map(|word| place.path(word)).collect::<Result<Vec<_>>>()?;
            for path in if paths.is_empty() { vec![RepoPath::root()] } else { paths } {
                if winners.iter().any(|(other, winner)| *other == path && *winner != side) {
                    return Err(Error::usage("--ours and --theirs are about the same files")
                        .hint("Give one of them paths, such as: ortak sync --ours src/cart.py --theirs"));
                }
                winners.push((path, side));
            }
        }
        Ok(Options { target, winners, dry_run: self.preview.dry_run })
    }

    pub fn run(mut self) -> Result<()> {
        let place = Place::here()?;
        super::sandbox::require_outside(&place.checkout.common_dir)?;
        let (options, client, progress) = (self.options(&place)?, place.client()?, out::progress("Syncing"));
        let synced = sync(&place.checkout, &client, options);
        progress.finish_and_clear();
        let synced = synced?;
        self.preview.format.print(&synced, |out| {
            let (to, files) = (&synced.to, text::count(synced.files.len(), "file"));
            if synced.from.as_ref() == Some(to) {
                writeln!(out, "Already up to date.")
            } else if synced.dry_run {
                writeln!(out, "Would move to {to:.10}, which changes {files}:")?;
                synced.files.iter().try_for_each(|path| writeln!(out, "  {path}"))?;
                synced.settled.iter().try_for_each(|path| writeln!(out, "Would settle the conflicts in {path}."))
            } else {
                synced.settled.iter().try_for_each(|path| writeln!(out, "Settled the conflicts in {path}."))?;
                writeln!(out, "Moved to {to:.10}: {files} changed. Uncommitted lines kept their owners.")?;
                for Reverted { path, session } in &synced.reverted {
                    writeln!(out, "Upstream merged {session}'s work in {path}, and no longer has it. It stays here, unpublished.")?;
                }
                if !synced.reverted.is_empty() {
                    writeln!(out, "To ship it again: ortak publish SESSION. To take all of a session's work out: ortak drop SESSION")?;
                }
                Ok(())
            }
        })
    }
}
