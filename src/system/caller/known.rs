//! Every guess that ortak makes from a program's name.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trait {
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
    OnlyResizes,
    Git,
}

const SHELLS: &[&str] =
    &["sh", "bash", "dash", "zsh", "ash", "ksh", "mksh", "fish", "csh", "tcsh", "yash", "nu", "rbash"];

/// Where a system keeps GNU's tools. Multi-call binaries and rewrites live under other names or in other folders.
pub const SYSTEM_FOLDERS: &[&str] = &["/usr/bin", "/bin"];

/// The git commands that ignore a failed unlink, and then rename a new file over the old one.
pub const GIT_REPLACES_ANYWAY: &[&str] = &["apply", "am"];

impl Trait {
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
    /// The variable that tells a pane which it is, and its value in the first.
    pub pane: &'static str,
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
}

pub const INTERPRETERS: &[Interpreter] = &[
    Interpreter {
        names: SHELLS,
        inline: b"cs",
        valued: &["-o", "+o", "-O", "+O", "-eo", "-euo", "--rcfile", "--init-file"],
    },
    Interpreter { names: &["python", "pypy"], inline: b"c", valued: &["-W", "-X"] },
    Interpreter {
        names: &["node", "nodejs", "bun", "deno"],
        inline: b"ep",
        valued: &["-r", "--require", "--import", "--loader"],
    },
    Interpreter { names: &["perl", "ruby"], inline: b"eE", valued: &["-I", "-r"] },
    Interpreter { names: &["php"], inline: b"r", valued: &["-d", "-c"] },
    Interpreter { names: &["java"], inline: b"", valued: &["-cp", "-classpath", "--add-opens", "--add-exports"] },
];

pub fn is_any(name: &[u8], list: &[impl AsRef<str>]) -> bool {
    list.iter().any(|listed| listed.as_ref().as_bytes() == name)
}
