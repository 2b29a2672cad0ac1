//! Reads a git process's arguments for what it would do to uncommitted work, so that it can be refused before it begins.
//!
//! git runs an alias, a script's or a hook's command and `pull`'s rebase as processes of their own, so the
//! arguments of the process that takes a lock always name the real command.

use std::path::PathBuf;

use bstr::{BString, ByteSlice};

/// git's own options that take their value as the next argument.
const GLOBAL_VALUES: &str = "-C -c --git-dir --work-tree --namespace --config-env --attr-source";

#[derive(Debug, Default)]
pub struct Invocation {
    pub verb: String,
    /// Where `-C` leads from the folder that git was started in.
    pub folder: PathBuf,
    /// The options, each short one by itself and the long ones without their values.
    options: Vec<String>,
    /// The value of `-b`, `-B`, `-c` or `-C`, which names a branch to make or to move.
    new_branch: Option<BString>,
    /// The arguments before any `--` that are neither options nor their values.
    words: Vec<BString>,
    /// What follows `--`.
    paths: Option<Vec<BString>>,
}

/// What a command would do to uncommitted work. An empty pathspec means every file.
#[derive(Debug, PartialEq, Eq)]
pub enum Sweep {
    /// Takes changes out of the files that git knows, and of new ones too if `untracked`.
    Takes {
        pathspec: Vec<BString>,
        untracked: bool,
    },
    /// Takes the staged changes out of the files.
    TakesStaged {
        pathspec: Vec<BString>,
    },
    /// Puts these paths back as git has them.
    Discards {
        pathspec: Vec<BString>,
    },
    MovesHead,
    /// Commits the working files that match `pathspec`.
    Commits {
        pathspec: Option<Vec<BString>>,
        amends: bool,
    },
    /// Takes the stash's entry at this place, or with `None` all of them.
    Unstashes(Option<usize>),
}

/// What a word on a `checkout` or `switch` line names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Named {
    CurrentBranch,
    Path,
    Other,
}

/// The options of one git command that take a value.
struct ValuedOptions {
    /// The letters of the short ones.
    short: &'static str,
    /// The long ones, without their dashes and with spaces between them.
    long: &'static str,
}

impl ValuedOptions {
    fn of(verb: &str) -> Self {
        match verb {
            "commit" => Self {
                short: "mFCct",
                long: "message file reuse-message reedit-message template author date fixup squash cleanup trailer \
                       pathspec-from-file",
            },
            "checkout" | "switch" => {
                Self { short: "bBcC", long: "orphan conflict create force-create pathspec-from-file" }
            }
            "restore" => Self { short: "s", long: "source conflict pathspec-from-file" },
            "stash" => Self { short: "m", long: "message pathspec-from-file" },
            "update-ref" => Self { short: "m", long: "" },
            "tag" => Self { short: "mFu", long: "message file local-user cleanup trailer" },
            "config" => Self { short: "f", long: "file type default comment value" },
            _ => Self { short: "", long: "" },
        }
    }

    /// git takes the start of a long option for all of it. But `--force` is an option itself, and no `--force-create`.
    fn has_long(&self, given: &str) -> bool {
        let may_be_shortened = given.len() > 3 && given != "force";
        self.long.split(' ').any(|option| option == given || (may_be_shortened && option.starts_with(given)))
    }
}

type Args<'a> = std::slice::Iter<'a, BString>;

impl Sweep {
    fn takes_everything() -> Self {
        Self::Takes { pathspec: Vec::new(), untracked: false }
    }
}

impl Invocation {
    pub fn parse(args: &[BString]) -> Self {
        let mut parsed = Self::default();
        let mut args = args.iter();
        let Some(verb) = parsed.read_up_to_verb(&mut args) else { return parsed };
        parsed.verb = verb.to_str_lossy().into_owned();
        let valued = ValuedOptions::of(&parsed.verb);
        while let Some(arg) = args.next() {
            let text = arg.to_str_lossy();
            if text == "--" {
                parsed.paths = Some(args.by_ref().cloned().collect());
            } else if let Some(long) = text.strip_prefix("--") {
                parsed.read_long_option(long, &valued, &mut args);
            } else if let Some(letters) = text.strip_prefix('-')
                && !letters.is_empty()
            {
                parsed.read_short_options(letters, &valued, &mut args);
            } else {
                parsed.words.push(arg.clone());
            }
        }
        parsed
    }

    /// Reads the program's name and git's own options, and returns the command's name.
    fn read_up_to_verb<'a>(&mut self, args: &mut Args<'a>) -> Option<&'a [u8]> {
        let program = args.next()?.rsplit_str("/").next().unwrap_or_default();
        if let Some(verb) = program.strip_prefix(b"git-") {
            return Some(verb);
        }
        loop {
            let arg = args.next()?;
            if !arg.starts_with(b"-") {
                return Some(arg);
            }
            if GLOBAL_VALUES.split(' ').any(|option| arg == option) {
                let value = args.next()?;
                if arg == "-C" {
                    self.folder.push(value.to_path_lossy());
                }
            }
        }
    }

    fn read_long_option(&mut self, option: &str, valued: &ValuedOptions, args: &mut Args) {
        match option.split_once('=') {
            Some((name, _)) => self.options.push(format!("--{name}")),
            None => {
                self.options.push(format!("--{option}"));
                if valued.has_long(option) {
                    args.next();
                }
            }
        }
    }

    /// Reads a word such as `-qam`. The first letter that takes a value has the rest of the word, or else the next one.
    fn read_short_options(&mut self, letters: &str, valued: &ValuedOptions, args: &mut Args) {
        for (at, letter) in letters.char_indices() {
            self.options.push(format!("-{letter}"));
            // These two may have a value, but only in the same word.
            if self.verb == "commit" && matches!(letter, 'S' | 'u') {
                return;
            }
            if valued.short.contains(letter) {
                let attached = &letters[at + 1..];
                let value = if attached.is_empty() { args.next().cloned() } else { Some(attached.into()) };
                // Each short option of these two commands that takes a value names a new branch.
                if matches!(self.verb.as_str(), "checkout" | "switch") {
                    self.new_branch = value;
                }
                return;
            }
        }
    }

    /// Whether any of these options, which have spaces between them, was given. git takes any unambiguous start of a
    /// long option.
    fn has(&self, options: &str) -> bool {
        options.split(' ').any(|option| {
            self.options.iter().any(|given| given == option || (given.len() > 3 && option.starts_with(given)))
        })
    }

    fn has_paths_after_dashes(&self) -> bool {
        self.paths.as_ref().is_some_and(|paths| !paths.is_empty())
    }

    fn first_word(&self) -> Option<&[u8]> {
        self.words.first().map(|word| word.as_slice())
    }

    /// The paths among the words after the first `skip`. An empty list means every file.
    fn pathspec(&self, skip: usize) -> Vec<BString> {
        // The paths in that file aren't known, so they may be any.
        if self.has("--pathspec-from-file") {
            return Vec::new();
        }
        self.words.iter().skip(skip).chain(self.paths.iter().flatten()).cloned().collect()
    }

    /// Returns `None` for a command that can be left to the checks on each file and ref.
    pub fn sweep(&self, name: impl Fn(&[u8]) -> Named) -> Option<Sweep> {
        if self.has("-h --help") {
            return None;
        }
        match self.verb.as_str() {
            "stash" => self.sweep_of_stash(),
            "checkout" | "switch" => self.sweep_of_checkout(name),
            "commit" => self.sweep_of_commit(),
            "reset" if self.has("--hard") => Some(Sweep::takes_everything()),
            "rebase" if !self.has("--quit --edit-todo --show-current-patch") => Some(Sweep::takes_everything()),
            "read-tree" if self.has("-u") && self.has("--reset") => Some(Sweep::takes_everything()),
            "restore" if self.has("-W --worktree") || !self.has("-S --staged") => {
                Some(Sweep::Discards { pathspec: self.pathspec(0) })
            }
            "bisect" if self.first_word() == Some(b"start") && !self.has("--no-checkout") => Some(Sweep::MovesHead),
            _ => None,
        }
    }

    fn sweep_of_stash(&self) -> Option<Sweep> {
        let untracked = self.has("-u -a --include-untracked --all");
        match self.first_word() {
            None | Some(b"push") if self.has("-S --staged") => Some(Sweep::TakesStaged { pathspec: self.pathspec(1) }),
            None | Some(b"push") => Some(Sweep::Takes { pathspec: self.pathspec(1), untracked }),
            Some(b"save") => Some(Sweep::Takes { pathspec: Vec::new(), untracked }),
            // An autostash resets the files next.
            Some(b"create") if self.words.get(1).is_some_and(|word| word == "autostash") => {
                Some(Sweep::takes_everything())
            }
            Some(b"clear") => Some(Sweep::Unstashes(None)),
            Some(b"pop" | b"drop") => Some(Sweep::Unstashes(Some(self.stash_entry()?))),
            Some(b"branch") => Some(Sweep::MovesHead),
            _ => None,
        }
    }

    fn sweep_of_commit(&self) -> Option<Sweep> {
        if self.has("--dry-run --short --porcelain") {
            return None;
        }
        let paths = self.pathspec(0);
        let takes_working_files =
            !paths.is_empty() || self.has("-a --all -p --patch --interactive --pathspec-from-file");
        let pathspec = if takes_working_files { Some(paths) } else { None };
        Some(Sweep::Commits { pathspec, amends: self.has("--amend") })
    }

    fn sweep_of_checkout(&self, name: impl Fn(&[u8]) -> Named) -> Option<Sweep> {
        if self.has("-b -B -c -C -d --create --orphan --detach")
            || self.options.iter().any(|option| option.starts_with("--force-"))
        {
            return Some(Sweep::MovesHead);
        }
        let first = self.first_word().map(name);
        let has_paths =
            self.has_paths_after_dashes() || self.words.len() > 1 || self.has("-p --patch --pathspec-from-file");
        if self.verb == "checkout" && (has_paths || first == Some(Named::Path)) {
            let names_a_tree = first.is_some() && (self.paths.is_some() || first != Some(Named::Path));
            let skip = if names_a_tree { 1 } else { 0 };
            return Some(Sweep::Discards { pathspec: self.pathspec(skip) });
        }
        match first {
            Some(Named::Path | Named::Other) => Some(Sweep::MovesHead),
            None | Some(Named::CurrentBranch) if self.has("-f --force --discard-changes") => {
                Some(Sweep::takes_everything())
            }
            None | Some(Named::CurrentBranch) => None,
        }
    }

    /// The place in the stash that `stash@{2}` or `2` names. With no such word it is the newest entry's.
    fn stash_entry(&self) -> Option<usize> {
        let Some(word) = self.words.get(1) else { return Some(0) };
        let number = match word.rsplit_once_str("@{") {
            Some((_, rest)) => rest.strip_suffix(b"}")?,
            None => word,
        };
        number.to_str().ok()?.parse().ok()
    }

    /// The word for the commit at which it would point this branch, which is checked out.
    pub fn moves_to(&self, branch: Option<&BString>) -> Option<&BString> {
        match (self.verb.as_str(), self.words.as_slice()) {
            ("reset", [commit]) if !self.has_paths_after_dashes() && !self.has("-p --patch --pathspec-from-file") => {
                Some(commit)
            }
            ("checkout" | "switch", [commit]) if self.has("-B -C") && self.new_branch.as_ref()? == branch? => {
                Some(commit)
            }
            ("update-ref", [name, commit, ..]) if !self.has("-d") => {
                if name == "HEAD" || branch? == name.strip_prefix(b"refs/heads/")? { Some(commit) } else { None }
            }
            _ => None,
        }
    }

    /// The branches and tags that it would set, by their full names, each with the word for its new commit. One that it
    /// would delete has none. `exists` takes a full name, and `current` is the branch that is checked out.
    pub fn sets_refs(
        &self,
        current: Option<&BString>,
        exists: impl Fn(&[u8]) -> bool,
    ) -> Vec<(BString, Option<BString>)> {
        let mut changes = self.named_refs();
        let overwrites =
            self.verb == "update-ref" || self.has("-B -C -M") || (self.new_branch.is_none() && self.has("-f --force"));
        let current = current.map(|branch| full_name("refs/heads/", branch));
        changes.retain(|(name, _)| Some(name) != current.as_ref());
        if !overwrites {
            // git itself refuses to make a ref that is already there.
            changes.retain(|(name, new)| new.is_none() || !exists(name));
        }
        changes
    }

    /// The refs that the command line asks to set or to delete, whether or not git would agree.
    fn named_refs(&self) -> Vec<(BString, Option<BString>)> {
        let folder = match self.verb.as_str() {
            "branch" | "checkout" | "switch" => "refs/heads/",
            "tag" => "refs/tags/",
            "update-ref" => "",
            _ => return Vec::new(),
        };
        if self.has("-h --help -r --remotes --stdin") {
            return Vec::new();
        }
        let head = BString::from("HEAD");
        let words = self.words.as_slice();

        if matches!(self.verb.as_str(), "checkout" | "switch") {
            let Some(name) = &self.new_branch else { return Vec::new() };
            return vec![(full_name(folder, name), Some(words.first().cloned().unwrap_or(head)))];
        }
        if self.verb == "update-ref"
            && self.has("-d")
            && let Some(name) = words.first()
        {
            return vec![(full_name(folder, name), None)];
        }
        if self.has("-d -D --delete") {
            return words.iter().map(|name| (full_name(folder, name), None)).collect();
        }
        if self.verb == "branch" && self.has("-m -M -c -C --move --copy") {
            return match words {
                [to] => vec![(full_name(folder, to), Some(head))],
                [from, to] => vec![(full_name(folder, to), Some(full_name(folder, from)))],
                _ => Vec::new(),
            };
        }
        // With its other options, `git branch` lists branches or changes their settings.
        if self.verb == "branch" && !self.has_only("-f -q -t --force --quiet --track --no-track") {
            return Vec::new();
        }
        // Without force, `git tag` lists tags or makes a new one.
        if self.verb == "tag" && !self.has("-f --force") {
            return Vec::new();
        }
        match words {
            [] => Vec::new(),
            [name] => vec![(full_name(folder, name), Some(head))],
            [name, start, ..] => vec![(full_name(folder, name), Some(start.clone()))],
        }
    }

    fn has_only(&self, options: &str) -> bool {
        self.options.iter().all(|given| options.split(' ').any(|option| option == given))
    }

    /// The name that `git branch -m` would give a branch.
    pub fn renames_to(&self) -> Option<&BString> {
        if self.verb == "branch" && self.has("-m -M --move") { self.words.last() } else { None }
    }

    /// The words for a tip and a base, where it would leave out the commits that the first has and the second lacks.
    pub fn leaves_out(&self) -> Option<(BString, BString)> {
        match (self.verb.as_str(), &self.words[..]) {
            ("rebase", [onto, upstream]) if self.has("--onto") => Some((upstream.clone(), onto.clone())),
            ("history", [verb, commit]) if verb == "drop" && !self.has("--dry-run") => {
                Some((commit.clone(), [commit, &b"^"[..]].concat().into()))
            }
            _ => None,
        }
    }

    /// The key that `git config` would change in the repository's own file, in lower case, with its new value.
    pub fn sets(&self) -> Option<(String, Option<&BString>)> {
        if self.verb != "config" || self.has("--global --system -f --file --get --get-all --get-regexp") {
            return None;
        }
        let (key, value) = match &self.words[..] {
            [verb, key, value, ..] if verb == "set" => (key, Some(value)),
            [verb, key, ..] if verb == "unset" => (key, None),
            [key, ..] if self.has("--unset --unset-all") => (key, None),
            [key, value, ..] if key.contains(&b'.') => (key, Some(value)),
            _ => return None,
        };
        Some((key.to_str_lossy().to_lowercase(), value))
    }

    /// Whether it only ever points `HEAD` at a commit that was there before.
    pub fn only_moves(&self) -> bool {
        matches!(self.verb.as_str(), "reset" | "checkout" | "switch" | "branch" | "bisect" | "fetch" | "symbolic-ref")
    }

    /// Whether it changes a file as an editor would, starting from what is there. Any other command replaces it.
    pub fn edits(&self) -> bool {
        match self.verb.as_str() {
            "apply" | "mv" | "rm" | "config" | "merge-file" | "submodule--helper" | "interpret-trailers" => true,
            "merge" | "cherry-pick" | "revert" | "am" => !self.has("--abort --skip"),
            "stash" => self.words.first().is_some_and(|word| word == "pop" || word == "apply"),
            _ => false,
        }
    }

    /// Whether it takes files out of the index and leaves them on the disk.
    pub fn untracks(&self) -> bool {
        (self.verb == "rm" && self.has("--cached")) || (self.verb == "update-index" && self.has("--force-remove"))
    }
}

fn full_name(folder: &str, name: &[u8]) -> BString {
    [folder.as_bytes(), name].concat().into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::fuzz;

    fn words(line: &str) -> Vec<BString> {
        line.split_whitespace().map(BString::from).collect()
    }

    fn sweep(line: &str) -> Option<Sweep> {
        Invocation::parse(&words(line)).sweep(|word| match word {
            b"main" => Named::CurrentBranch,
            _ if word.contains(&b'.') => Named::Path,
            _ => Named::Other,
        })
    }

    #[test]
    fn harmless_commands_sweep_nothing() {
        for line in [
            "git add -A",
            "git -c stash=1 -C reset status",
            "git stash apply",
            "git stash create",
            "git stash list",
            "git reset a.c",
            "git restore --staged .",
            "git checkout main",
            "git fetch",
            "git",
        ] {
            assert_eq!(sweep(line), None, "{line}");
        }
    }

    #[test]
    fn options_and_their_values_are_not_paths() {
        let commits = |paths: Option<&str>, amends| Some(Sweep::Commits { pathspec: paths.map(words), amends });
        assert_eq!(sweep("git commit -qm -a"), commits(None, false));
        assert_eq!(sweep("git commit -qam all"), commits(Some(""), false));
        assert_eq!(sweep("git commit --amen --author me a.c -mfix"), commits(Some("a.c"), true));
        assert_eq!(
            sweep("git-stash push -um note a.c"),
            Some(Sweep::Takes { pathspec: words("a.c"), untracked: true })
        );
    }

    #[test]
    fn checkout_moves_head_or_discards() {
        for line in [
            "git checkout -qb x",
            "git checkout other",
            "git switch -",
            "git switch --force other",
            "git checkout --detach",
        ] {
            assert_eq!(sweep(line), Some(Sweep::MovesHead), "{line}");
        }
        for line in [
            "git checkout a.c",
            "git checkout -q --force -- a.c",
            "git checkout other a.c",
            "git checkout v1.0 -- a.c",
            "git restore -s other a.c",
        ] {
            assert_eq!(sweep(line), Some(Sweep::Discards { pathspec: words("a.c") }), "{line}");
        }
    }

    proptest::proptest! {
        #[test]
        fn fuzz_a_hard_reset_is_known_whatever_surrounds_it(
            args in fuzz::arguments("git|-|--|-C|-c|-m|-a|-S|--amend|--force|=|commit|stash|checkout|restore|a.c"),
        ) {
            Invocation::parse(&args).sweep(|_| Named::Path);
            Invocation::parse(&[words("git commit"), args.clone()].concat()).sweep(|_| Named::Other);
            let reset = Invocation::parse(&[words("git reset --hard"), args].concat());
            assert!(reset.has("-h --help") || reset.sweep(|_| Named::Other).is_some());
        }
    }
}
