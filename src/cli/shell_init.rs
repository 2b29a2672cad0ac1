use super::completions::Shell;
use super::out;
use crate::rules::Result;

/// Print the script that makes a shell step on and off the mount by itself
///
/// A shell that is in a checkout when it is mounted stays on the plain files, with no protection, until `cd .`.
/// This does that for it, before each command line and after each `ortak`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  eval \"$(ortak shell-init bash)\"   # at the end of ~/.bashrc
  eval \"$(ortak shell-init zsh)\"    # in ~/.zshrc
  ortak shell-init fish | source    # in ~/.config/fish/config.fish")]
pub struct ShellInit {
    shell: Shell,
}

impl ShellInit {
    pub fn run(self) -> Result<()> {
        let script = match self.shell {
            Shell::Bash => include_str!("shell_init/ortak.bash"),
            Shell::Zsh => include_str!("shell_init/ortak.zsh"),
            Shell::Fish => include_str!("shell_init/ortak.fish"),
        };
        out::say(script.trim_end())
    }
}
