use std::os::unix::ffi::OsStrExt;

use super::out;
use super::place::Place;
use crate::rules::{Result, SessionName, text};
use crate::system::caller::SESSION_VARIABLE;
use crate::work::queries::Join;

/// Print the commands that put a running shell into a session
///
/// Exporting ORTAK_SESSION alone doesn't reach a shell's own `>`. These commands also register the
/// shell, mount if need be, and step onto the mount.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  eval \"$(ortak env alice)\"")]
pub struct Env {
    name: String,
    /// Register the shell that runs this
    #[arg(long, hide = true)]
    join: bool,
}

impl Env {
    pub fn run(self) -> Result<()> {
        let name: SessionName = self.name.parse()?;
        let place = Place::revived(None)?;
        let client = place.step_on()?;
        if self.join {
            return client.ask(Join(name));
        }
        // This process may be the child of a subshell, so the shell itself has to ask.
        let ortak = text::shell_word(std::env::current_exe()?.as_os_str().as_bytes());
        let packages = super::packages::variables(&place.checkout).into_iter();
        let more: String =
            packages.map(|(key, value)| format!(" {key}={}", text::shell_word(value.as_bytes()))).collect();
        out::say(format_args!("{ortak} env {name} --join && export {SESSION_VARIABLE}={name}{more} && cd \"$PWD\""))
    }
}
