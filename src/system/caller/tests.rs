//! Programs told apart by their command lines, and sessions found for real processes.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::*;
use crate::system::config::Config;

fn process(exe: &str, line: &str) -> Process {
    Process::new(ProcessId::default(), exe.into(), line.split(' ').map(Into::into).collect(), "")
}

#[test]
fn roles_follow_the_program_and_its_options() {
    for (exe, line, role) in [
        ("/bin/busybox", "busybox cat f", Role::Printer),
        ("/bin/coreutils", "head f", Role::Printer),
        ("/bin/vim.basic", "editor f", Role::Other),
        ("/bin/sed", "sed -n -e 5p f", Role::Printer),
        ("/bin/sed", "sed -nes/i/j/p f", Role::Other),
        ("/bin/sed", "sed -ni p f", Role::Other),
        ("/bin/sed", "sed p f --in-place=.bak", Role::Other),
        ("/bin/mawk", "awk 1 f", Role::Other),
        ("/bin/python3.13", "python3 cat.py", Role::Other),
        ("/x/claude/versions/2.1.0", "2.1.0", Role::Harness),
        ("/x/claude.exe", "rg word", Role::Other),
        ("/x/codex", "apply_patch", Role::Harness),
        ("/bin/node", "node /x/bin/codex.js", Role::Harness),
    ] {
        assert_eq!(Role::of(&process(exe, line), &[]), role, "{line}");
    }
    assert!(role::is_full_screen(&process("/bin/vim.basic", "editor f")));
}

#[test]
fn formatters_are_known_by_program_or_script() {
    for (exe, line, name, is_formatter) in [
        ("/bin/node", "node --no-warnings /x/prettier.cjs -w .", "prettier.cjs", true),
        ("/bin/python3.13", "python3 -m black .", "black", true),
        ("/bin/python3.13", "python3 -c black", "python3", false),
        ("/bin/clang-format-19", "clang-format-19 -i f", "clang-format-19", true),
        ("/bin/bash", "-bash -lc rustfmt", "bash", false),
    ] {
        let process = process(exe, line);
        assert_eq!(
            (&*process.program, program::is_listed(&process, &Config::default().gate.formatters)),
            (name, is_formatter)
        );
    }
}

/// A shell that runs a line at a time, and ends when its input closes.
struct Shell(Child);

impl Shell {
    fn start(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// Runs a line that prints a pid.
    fn run(&mut self, line: &str) -> u32 {
        writeln!(self.0.stdin.as_ref().unwrap(), "{line}").unwrap();
        BufReader::new(self.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap().parse().unwrap()
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

fn session(callers: &Callers, pid: u32) -> String {
    match &callers.identify(pid).identity {
        Identity::Agent(name) => name.to_string(),
        Identity::Unusable(_) => "unusable".to_owned(),
        other => format!("{other:?}"),
    }
}

#[test]
fn a_session_follows_ancestors_registration_and_exec() {
    let callers = Callers::new(Path::new("/checkout"), &Config::default());
    let mut shell = Shell::start(Command::new("bash").env(SESSION_VARIABLE, "alice"));
    let pid = shell.run("echo $$");
    assert_eq!(session(&callers, pid), "alice");
    assert_eq!(session(&callers, shell.run("env -i sh -c 'echo $$; read x'")), "alice");

    callers.register_shell(ProcessId::of(pid).unwrap(), "bob".parse().unwrap());
    callers.register_force(ProcessId::of(pid).unwrap());
    assert_eq!(session(&callers, shell.run("\n(echo $BASHPID; read x)")), "bob");
    assert_eq!(session(&callers, pid), "bob");
    assert!(callers.identify(pid).habits.is_shell && !callers.identify(pid).forced);

    shell.run("\nORTAK_SESSION= exec bash -c 'echo $$; read x'");
    assert_eq!(session(&callers, pid), "unusable");
    drop(shell);
    assert_eq!([session(&callers, pid), session(&callers, 0)], ["Unknown", "Unknown"]);
}

#[test]
fn a_report_survives_the_programs_next_message() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut shell = Shell::start(Command::new("bash").stderr(log.reopen().unwrap()));
    let caller = Callers::new(Path::new("/checkout"), &Config::default()).identify(shell.run("echo $$"));
    assert!(Stderr::of(&caller, log.path().parent().unwrap()).is_none());
    Stderr::of(&caller, Path::new("/checkout")).unwrap().tell("report\n");
    shell.run("echo failed >&2; echo $$");
    let written = std::fs::read_to_string(log.path()).unwrap();
    assert!(written.contains("report\n") && written.contains("failed\n"));
}

#[test]
fn a_full_pipe_does_not_block_a_report() {
    let mut shell = Shell::start(Command::new("bash").stderr(Stdio::piped()));
    let caller = Callers::new(Path::new("/checkout"), &Config::default()).identify(shell.run("echo $$"));
    Stderr::of(&caller, Path::new("/checkout")).unwrap().tell(&"x".repeat(1 << 21));
}

#[test]
fn any_prefix_makes_a_name() {
    for prefix in ["", "-", "..", "a b", "ç", "human", &"x".repeat(500)] {
        assert!(generate_name(prefix).as_str().contains('-'));
    }
}
