use super::changes::{Preview, print_changes};
use super::place::Place;
use crate::rules::{Result, text};
use crate::work::publish;

/// Take all of a session's work out, and delete its branch
///
/// This is for a pull request that was rejected. Its published and unpublished lines leave the checkout, and nothing
/// publishes them again. The journal keeps them. Only a person can drop another session's work.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak drop bob")]
pub struct Drop {
    session: String,
    #[command(flatten)]
    preview: Preview,
    #[command(flatten)]
    as_of: super::as_of::AsOf,
}

impl Drop {
    pub fn run(self) -> Result<()> {
        let (place, dry_run) = (Place::here()?, self.preview.dry_run);
        super::sandbox::require_outside(&place.checkout.common_dir)?;
        let dropped =
            publish::drop_session(&place.checkout, &place.client()?, self.session, dry_run, self.as_of.time())?;
        self.preview.unstage(&place, &dropped.files, true);
        self.preview.format.print(&dropped, |out| {
            let verb = if dry_run { "Would delete" } else { "Deleted" };
            dropped
                .branches
                .iter()
                .try_for_each(|it| writeln!(out, "{verb} the branch {} (at {:.7}).", it.branch, it.commit))?;
            print_changes(
                out,
                &dropped.files,
                dry_run,
                &format!("No file has work of {}'s to take out.", dropped.session),
            )?;
            dropped.pushed.iter().try_for_each(|branch| {
                let [remote, word] = [&dropped.remote, branch].map(|it| text::shell_word(it.as_bytes()));
                writeln!(out, "To delete the remote's copy too: git push {remote} --delete {word}")
            })
        })
    }
}
