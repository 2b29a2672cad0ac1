//! The command line. Each command parses its arguments, sends requests or calls `work/`, and prints the result.
//!
//! A command is a file with one struct, whose doc comments are its help, and that struct's `run`. The list in
//! `commands!` below gives it its place in `ortak --help`. `docs/commands.md` is generated from the help.
//!
//! # Terms
//!
//! - A **place** (`place.rs`) is the checkout and the folder that a command was run in.
//! - A **client** takes requests to the daemon. If the checkout isn't mounted, it runs them in this process instead, and
//!   holds the store's lock until it is dropped.
//! - A **harness** (`harness/`) is a program that runs an agent, such as Claude Code or Codex.
//! - A **view** is the private set of files that `ortak try` runs a command on.
//!
//! # Assumptions
//!
//! - Results go to stdout and everything else to stderr, both through `out.rs`.
//! - Text that comes from a file or an agent may hold terminal escapes, so it is printed through `rules::text`.
//! - Scripts rely on the exit status and on `--json`.

mod as_of;
mod assign;
mod bisect;
mod blame;
mod borrow;
mod branches;
mod catchup;
mod changes;
mod claim;
mod comment;
mod completions;
mod courier;
mod diff;
mod doctor;
mod drop;
mod env;
mod errors;
mod force;
mod forget;
mod harness;
mod hook;
mod impact;
mod inbox;
mod init;
mod intent;
mod log;
mod manual;
mod mount;
mod out;
mod packages;
mod pager;
mod park;
mod place;
mod publish;
mod release;
mod report;
mod resolved;
mod restart;
mod restore;
mod retry;
mod rewind;
mod run;
mod sandbox;
mod sessions;
mod setup;
mod shell_init;
mod show;
mod status;
mod sync;
mod task;
mod tell;
mod try_it;
mod ui;
mod undo;
mod unmount;
mod view_host;
mod whoami;
mod whose;
mod why;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::rules::{Error, Result};

/// One git checkout for several coding agents and a person: nobody writes over a change they haven't seen.
#[derive(Parser)]
#[command(name = "ortak", version, max_term_width = 100, after_help = OPENING)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const OPENING: &str = "Example:
  ortak mount && cd .                  # in the checkout; `cd .` steps onto the mount
  ortak run alice -- claude            # an agent, under the name alice
  ortak try --session alice -- make    # her work alone
  ortak publish alice                  # her branch, task/alice

`ortak help COMMAND` tells more.

Exit status: 0 done, 1 failed, 2 usage, 3 published in part.";

/// Each command is a module with its arguments, its help, and a `run`.
macro_rules! commands {
    ($($heading:literal { $($name:ident($arguments:ty),)* })*) => {
        #[derive(Subcommand)]
        enum Command {
            $($($name($arguments),)*)*
        }

        /// Each heading of the help, with the number of commands under it.
        const GROUPS: &[(&str, usize)] = &[$(($heading, [$(stringify!($name)),*].len())),*];

        impl Command {
            fn run(self) -> Result<ExitCode> {
                match self {
                    $($(Self::$name(arguments) => arguments.run().map(std::process::Termination::report),)*)*
                }
            }
        }
    };
}

commands! {
    "Every day" {
        Mount(mount::Mount),
        Run(run::Run),
        Status(status::Status),
        Diff(diff::Diff),
        Try(try_it::Try),
        Task(task::Task),
        Publish(publish::Publish),
        Ui(ui::Ui),
        Unmount(unmount::Unmount),
    }
    "After a refusal" {
        Catchup(catchup::Catchup),
        Retry(retry::Retry),
        Release(release::Release),
        Force(force::Force),
    }
    "Branches" {
        Branches(branches::Branches),
        Sync(sync::Sync),
        Borrow(borrow::Borrow),
    }
    "Taking work back" {
        Undo(undo::Undo),
        Rewind(rewind::Rewind),
        Park(park::Park),
        Unpark(park::Unpark),
        Drop(drop::Drop),
        Restore(restore::Restore),
        Forget(forget::Forget),
    }
    "History" {
        Log(log::Log),
        Show(show::Show),
        Blame(blame::Blame),
        Why(why::Why),
        Bisect(bisect::Bisect),
        Impact(impact::Impact),
    }
    "Working together" {
        Sessions(sessions::Sessions),
        Whoami(whoami::Whoami),
        Env(env::Env),
        Intent(intent::Intent),
        Tell(tell::Tell),
        Inbox(inbox::Inbox),
        Comment(comment::Comment),
        Reply(comment::Reply),
        Claim(claim::Claim),
        Report(report::Report),
        Errors(errors::Errors),
        Assign(assign::Assign),
        Resolved(resolved::Resolved),
    }
    "Setting up" {
        Setup(setup::Setup),
        Init(init::Init),
        Doctor(doctor::Doctor),
        Restart(restart::Restart),
        ShellInit(shell_init::ShellInit),
        Completions(completions::Completions),
        Hook(hook::Hook),
        Manual(manual::Manual),
        Daemon(mount::Daemon),
        ViewHost(view_host::ViewHost),
        ViewJanitor(view_host::ViewJanitor),
        ViewProbe(view_host::ViewProbe),
        CommitHook(view_host::CommitHook),
    }
}

/// Builds the parser, with a help page of our own, because clap would list every command under one heading.
fn parser() -> clap::Command {
    let ortak = Cli::command();
    let mut commands = ortak.get_subcommands();
    let style = ortak.get_styles().get_header();
    let literal = ortak.get_styles().get_literal();
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n\n");
    for (heading, size) in GROUPS {
        template += &format!("{style}{heading}:{style:#}\n");
        for command in commands.by_ref().take(*size).filter(|command| !command.is_hide_set()) {
            let name = command.get_name();
            template += &format!("  {literal}{name:12}{literal:#} {}\n", command.get_about().unwrap_or_default());
        }
        template.push('\n');
    }
    template += &format!("{style}Options:{style:#}\n{{options}}{{after-help}}");
    drop(commands);
    ortak.help_template(template)
}

impl Command {
    /// In a view, a command is about the real checkout, and may change neither its files nor its branches.
    fn leave_view(&self) -> Result<()> {
        use Command::*;
        if matches!(self, ViewHost(_) | ViewJanitor(_) | ViewProbe(_)) {
            return Ok(());
        }
        let changes_files =
            matches!(self, Init(_) | Setup(_) | Retry(_) | Undo(_) | Restore(_) | Forget(_) | Sync(_) | Publish(_))
                || matches!(self, Rewind(_) | Park(_) | Unpark(_) | Borrow(_) | Drop(_));
        let mounts = matches!(
            self,
            Mount(_) | Unmount(_) | Restart(_) | Doctor(_) | Run(_) | Env(_) | Force(_) | Try(_) | Bisect(_)
        );
        let was_apart = crate::mount::host::lasting::step_out();
        // These need nothing but the daemon.
        if was_apart.is_err() && matches!(self, Tell(_) | Inbox(_) | Intent(_) | Whoami(_) | Sessions(_)) {
            return Ok(());
        }
        if was_apart? {
            let is_allowed =
                matches!(self, Publish(_) | Try(_)) || !(changes_files || mounts || matches!(self, Task(_)));
            if is_allowed {
                return Ok(());
            }
            return Err(Error::new("this can't be done while working apart").hint(
                "git works on the files here, and is yours alone. For the checkout's, run it outside this view.",
            ));
        }
        let was_in_view = crate::mount::host::step_out()?;
        if was_in_view && (changes_files || mounts) {
            return Err(Error::new("this can't be done inside a view").hint("Run it outside `ortak try`."));
        }
        Ok(())
    }
}

/// Runs the `ortak` program with this process's arguments.
pub fn main() -> ExitCode {
    completions::answer_the_shell(Cli::command);
    let command = match hook::Hook::if_called() {
        Some(hook) => Command::Hook(hook),
        None => Cli::from_arg_matches(&parser().get_matches()).unwrap_or_else(|error| error.exit()).command,
    };
    match command.leave_view().and_then(|()| command.run()) {
        Ok(status) => status,
        Err(error) => {
            // A closed pipe only means that whoever was reading has had enough, as `head` does.
            if error.errno() != nix::errno::Errno::EPIPE {
                out::error(&error);
            }
            ExitCode::from(if error.is_usage() { 2 } else { 1 })
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_has_help_and_an_example() {
        super::Cli::command().debug_assert();
        for command in super::Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
            let example = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(
                command.get_about().is_some() && example.contains(&format!("ortak {}", command.get_name())),
                "{}",
                command.get_name()
            );
        }
    }
}
