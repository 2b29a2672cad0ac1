use std::path::PathBuf;

use clap::{Command, CommandFactory};

use super::Cli;
use super::out::{self, Out};
use crate::rules::{Context, Result};

const OPENING: &str = "# Commands

This page is ortak's own help. After changing that, run `cargo run -- manual > docs/commands.md`.";

/// Print docs/commands.md, which is made from the help
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Manual {
    /// Write man pages into this folder instead
    #[arg(long, value_name = "DIR")]
    man: Option<PathBuf>,
}

impl Manual {
    pub fn run(self) -> Result<()> {
        match self.man {
            Some(folder) => clap_mangen::generate_to(Cli::command(), &folder)
                .context(format_args!("can't write man pages into {}", folder.display())),
            None => out::print(markdown),
        }
    }
}

fn markdown(out: Out) -> std::io::Result<()> {
    // The width is fixed, or the page would depend on the terminal that it was made in.
    let mut ortak = super::parser().term_width(100).disable_help_subcommand(true);
    ortak.build();
    writeln!(out, "{OPENING}\n\n```text\n{}\n```", help(&ortak))?;
    for command in ortak.get_subcommands().filter(|command| !command.is_hide_set()) {
        writeln!(out, "\n## ortak {}\n\n```text\n{}\n```", command.get_name(), help(command))?;
    }
    Ok(())
}

fn help(command: &Command) -> String {
    let help = command.clone().render_long_help().to_string();
    help.lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_reference_is_current() {
        let mut page = Vec::new();
        super::markdown(&mut page).unwrap();
        let is_current = page == include_bytes!("../../docs/commands.md");
        assert!(is_current, "the help has changed: run `cargo run -- manual > docs/commands.md`");
    }
}
