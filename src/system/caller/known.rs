//! The names by which ortak recognises a calling program, and what it takes each name to mean.
//!
//! Two lists of names are elsewhere. Agent harnesses are in `harness.rs`, and the formatters are the default of a
//! setting, in `system/config/`. A program's arguments are read in `printer.rs` for those that print lines, in
//! `instance.rs` and `launchers.rs` for harnesses, and in `system/git/invocation.rs` for git.

/// A kind of program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Its `>` is made before the command that fills the file, and it never looks at the result of `close`.
    Shell,
    /// It is whichever program it is called as.
    MultiCall,
    /// These two take over the terminal to show all of a file.
    Pager,
    Editor,
    /// These six print the lines that their arguments say.
    Cat,
    Nl,
    Bat,
    Head,
    Tail,
    Sed,
    /// It only searches. A harness's binary runs as this tool too, and is then no harness.
    Searcher,
    /// GNU's build of it fails when `close` does.
    ChecksClose,
    /// It changes a file's size and writes nothing.
    OnlyResizes,
    /// It runs JavaScript, as most harnesses need.
    JavaScript,
    Git,
}

/// The name of ortak's own commands.
pub const ORTAK: &str = "ortak";

/// This program copies and then deletes what it can't rename.
pub const MOVE: &str = "mv";

/// The names of git's own helper programs start with this.
pub const GIT_HELPER_PREFIX: &str = "git-";

/// With one of these options an editor runs a script, and shows nothing.
pub const BATCH_OPTIONS: &[&str] = &["-es", "-Es", "-e", "-E", "--headless", "--batch"];

const SHELLS: &[&str] =
    &["sh", "bash", "dash", "zsh", "ash", "ksh", "mksh", "fish", "csh", "tcsh", "yash", "nu", "rbash"];

/// Where a system keeps GNU's tools. Multi-call binaries and rewrites live under other names or in other folders.
pub const SYSTEM_FOLDERS: &[&str] = &["/usr/bin", "/bin"];

/// The git commands that ignore a failed unlink, and then rename a new file over the old one.
pub const GIT_REPLACES_ANYWAY: &[&str] = &["apply", "am"];

impl Kind {
    #[rustfmt::skip]
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Shell => SHELLS,
            Self::MultiCall => &["busybox", "toybox", "coreutils", "uutils", "uu-coreutils"],
            Self::Pager => &["less", "more", "most", "pager", "moar", "moor"],
            Self::Editor => &[
                "vi", "vim", "view", "ex", "nvi", "nvim", "vimdiff", "nano", "pico", "emacs", "emacs-nox", "emacs-gtk",
                "hx", "helix", "kak", "micro", "joe", "mg", "mcedit", "vis",
            ],
            Self::Cat => &["cat", "gcat"],
            Self::Nl => &["nl"],
            Self::Bat => &["bat", "batcat"],
            Self::Head => &["head", "ghead"],
            Self::Tail => &["tail", "gtail"],
            Self::Sed => &["sed", "gsed"],
            Self::Searcher => &["rg", "grep", "ugrep", "find", "bfs"],
            Self::ChecksClose => &["cat", "cp", "dd", "tee"],
            Self::OnlyResizes => &["truncate", "fallocate"],
            Self::JavaScript => &["node", "nodejs", "bun"],
            Self::Git => &["git"],
        }
    }

    pub fn fits(self, name: &[u8]) -> bool {
        is_any(name, self.names())
    }
}

pub struct Multiplexer {
    /// Its server's name in `/proc`.
    pub servers: &'static [&'static str],
    /// The variable that tells a pane which one it is.
    pub pane: &'static str,
    /// That variable's value in the first pane.
    pub first: &'static str,
}

pub const MULTIPLEXERS: &[Multiplexer] = &[
    Multiplexer { servers: &["tmux: server", "tmux"], pane: "TMUX_PANE", first: "%0" },
    Multiplexer { servers: &["screen", "SCREEN"], pane: "WINDOW", first: "0" },
];

/// How to find the script among an interpreter's arguments.
pub struct Interpreter {
    pub names: &'static [&'static str],
    /// Short options that mean the code is given in place, not in a file.
    pub inline: &'static [u8],
    /// Arguments that take the next one as their value.
    pub valued: &'static [&'static str],
    /// Whether the word `run` may come before the script.
    pub has_run_command: bool,
    /// Whether `-mNAME` runs the module of that name.
    pub has_module_option: bool,
}

const PLAIN: Interpreter =
    Interpreter { names: &[], inline: b"", valued: &[], has_run_command: false, has_module_option: false };

pub const INTERPRETERS: &[Interpreter] = &[
    Interpreter {
        names: SHELLS,
        inline: b"cs",
        valued: &["-o", "+o", "-O", "+O", "-eo", "-euo", "--rcfile", "--init-file"],
        ..PLAIN
    },
    Interpreter { names: &["python", "pypy"], inline: b"c", valued: &["-W", "-X"], has_module_option: true, ..PLAIN },
    Interpreter {
        names: &["node", "nodejs", "bun", "deno"],
        inline: b"ep",
        valued: &["-r", "--require", "--import", "--loader"],
        has_run_command: true,
        ..PLAIN
    },
    Interpreter { names: &["perl", "ruby"], inline: b"eE", valued: &["-I", "-r"], ..PLAIN },
    Interpreter { names: &["php"], inline: b"r", valued: &["-d", "-c"], ..PLAIN },
    Interpreter { names: &["java"], valued: &["-cp", "-classpath", "--add-opens", "--add-exports"], ..PLAIN },
];

pub fn is_any(name: &[u8], list: &[impl AsRef<str>]) -> bool {
    list.iter().any(|listed| listed.as_ref().as_bytes() == name)
}
