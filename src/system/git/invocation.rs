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
    /// Each short option by itself, and long ones without their values.
    options: Vec<String>,
    /// The value of `-b`, `-B`, `-c` or `-C`, which names a branch to make or to move.
    new_branch: Option<BString>,
    words: Vec<BString>,
    /// What follows `--`.
    paths: Option<Vec<BString>>,
}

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

/// The letters of a command's short options that take a value, and its long options that do.
fn values(verb: &str) -> (&'static str, &'static str) {
    match verb {
        "commit" => (
            "mFCct",
            "message file reuse-message reedit-message template author date fixup squash cleanup trailer pathspec-from-file",
        ),
        "checkout" | "switch" => ("bBcC", "orphan conflict create force-create pathspec-from-file"),
        "restore" => ("s", "source conflict pathspec-from-file"),
        "stash" => ("m", "message pathspec-from-file"),
        "update-ref" => ("m", ""),
        "tag" => ("mFu", "message file local-user cleanup trailer"),
        "config" => ("f", "file type default comment value"),
        _ => ("", ""),
    }
}

impl Invocation {
    pub fn parse(args: &[BString]) -> Self {
        let mut parsed = Self::default();
        let mut args = args.iter();
        let program = args.next().and_then(|program| program.rsplit_str("/").next()).unwrap_or_default();
        let mut verb = program.strip_prefix(b"git-");
        while verb.is_none() {
            let Some(arg) = args.next() else { return parsed };
            if !arg.starts_with(b"-") {
                verb = Some(arg);
            } else if let Some(value) =
                GLOBAL_VALUES.split(' ').any(|option| arg == option).then(|| args.next()).flatten()
                && arg == "-C"
            {
                parsed.folder.push(value.to_path_lossy());
            }
        }
        parsed.verb = verb.unwrap_or_default().to_str_lossy().into_owned();
        let (short_values, long_values) = values(&parsed.verb);
        while let Some(arg) = args.next() {
            let text = arg.to_str_lossy();
            if text == "--" {
                parsed.paths = Some(args.by_ref().cloned().collect());
            } else if let Some(long) = text.strip_prefix("--") {
                if !long.contains('=')
                    && long_values
                        .split(' ')
                        .any(|option| option == long || (long.len() > 3 && option.starts_with(long) && long != "force"))
                {
                    args.next();
                }
                parsed.options.push(format!("--{}", long.split('=').next().unwrap_or_default()));
            } else if let Some(letters) = text.strip_prefix('-').filter(|letters| !letters.is_empty()) {
                // After one of these, the rest of the word is its value.
                let ends =
                    |letter: char| short_values.contains(letter) || (parsed.verb == "commit" && "Su".contains(letter));
                let end = letters.find(ends).map_or(letters.len(), |at| at + 1);
                let mut value = Some(BString::from(&letters[end..]));
                if end == letters.len() && letters.ends_with(|letter| short_values.contains(letter)) {
                    value = args.next().cloned();
                }
                if matches!(&parsed.verb[..], "checkout" | "switch") && letters[..end].ends_with(['b', 'B', 'c', 'C']) {
                    parsed.new_branch = value;
                }
                parsed.options.extend(letters[..end].chars().map(|letter| format!("-{letter}")));
            } else {
                parsed.words.push(arg.clone());
            }
        }
        parsed
    }

    /// git takes any unambiguous start of a long option.
    fn has(&self, options: &str) -> bool {
        options.split(' ').any(|option| {
            self.options.iter().any(|given| given == option || (given.len() > 3 && option.starts_with(given)))
        })
    }

    /// The paths among the words after the first `skip`. Empty means all.
    fn pathspec(&self, skip: usize) -> Vec<BString> {
        let listed = self.words.iter().skip(skip).chain(self.paths.iter().flatten());
        listed.filter(|_| !self.has("--pathspec-from-file")).cloned().collect()
    }

    /// `None` for a command that can be left to the checks on each file and ref.
    pub fn sweep(&self, name: impl Fn(&[u8]) -> Named) -> Option<Sweep> {
        let everything = Sweep::Takes { pathspec: Vec::new(), untracked: false };
        let first = self.words.first().map(|word| word.as_slice());
        if self.has("-h --help") {
            return None;
        }
        match &self.verb[..] {
            "stash" => {
                let untracked = self.has("-u -a --include-untracked --all");
                match first {
                    None | Some(b"push") if self.has("-S --staged") => {
                        Some(Sweep::TakesStaged { pathspec: self.pathspec(1) })
                    }
                    None | Some(b"push") => Some(Sweep::Takes { pathspec: self.pathspec(1), untracked }),
                    Some(b"save") => Some(Sweep::Takes { pathspec: Vec::new(), untracked }),
                    // An autostash resets the files next.
                    Some(b"create") => self.words.get(1).is_some_and(|word| word == "autostash").then_some(everything),
                    Some(b"clear") => Some(Sweep::Unstashes(None)),
                    Some(b"pop" | b"drop") => self.stash_entry().map(|entry| Sweep::Unstashes(Some(entry))),
                    Some(b"branch") => Some(Sweep::MovesHead),
                    _ => None,
                }
            }
            "reset" => self.has("--hard").then_some(everything),
            "rebase" => (!self.has("--quit --edit-todo --show-current-patch")).then_some(everything),
            "read-tree" => (self.has("-u") && self.has("--reset")).then_some(everything),
            "restore" => (self.has("-W --worktree") || !self.has("-S --staged"))
                .then(|| Sweep::Discards { pathspec: self.pathspec(0) }),
            "checkout" | "switch" => self.checkout(name),
            "bisect" => (first == Some(b"start") && !self.has("--no-checkout")).then_some(Sweep::MovesHead),
            "commit" if !self.has("--dry-run --short --porcelain") => {
                let all = self.has("-a --all -p --patch --interactive --pathspec-from-file");
                let pathspec = Some(self.pathspec(0)).filter(|paths| all || !paths.is_empty());
                Some(Sweep::Commits { pathspec, amends: self.has("--amend") })
            }
            _ => None,
        }
    }

    fn checkout(&self, name: impl Fn(&[u8]) -> Named) -> Option<Sweep> {
        if self.has("-b -B -c -C -d --create --orphan --detach")
            || self.options.iter().any(|option| option.starts_with("--force-"))
        {
            return Some(Sweep::MovesHead);
        }
        let first = self.words.first().map(|word| name(word));
        let has_paths = self.paths.as_ref().is_some_and(|paths| !paths.is_empty())
            || self.words.len() > 1
            || self.has("-p --patch --pathspec-from-file");
        if self.verb == "checkout" && (has_paths || first == Some(Named::Path)) {
            let names_a_tree = first.is_some() && (self.paths.is_some() || first != Some(Named::Path));
            return Some(Sweep::Discards { pathspec: self.pathspec(usize::from(names_a_tree)) });
        }
        match first {
            None | Some(Named::CurrentBranch) => self
                .has("-f --force --discard-changes")
                .then_some(Sweep::Takes { pathspec: Vec::new(), untracked: false }),
            Some(_) => Some(Sweep::MovesHead),
        }
    }

    fn stash_entry(&self) -> Option<usize> {
        let Some(word) = self.words.get(1) else { return Some(0) };
        let number = word.rsplit_once_str("@{").map_or(Some(&word[..]), |(_, rest)| rest.strip_suffix(b"}"));
        number?.to_str().ok()?.parse().ok()
    }

    /// The word for the commit at which it would point this branch, which is checked out.
    pub fn moves_to(&self, branch: Option<&BString>) -> Option<&BString> {
        let is_branch = |name: &[u8]| branch.is_some_and(|branch| branch == name);
        let has_paths = self.paths.as_ref().is_some_and(|paths| !paths.is_empty());
        match (&self.verb[..], &self.words[..]) {
            ("reset", [commit]) if !has_paths && !self.has("-p --patch --pathspec-from-file") => Some(commit),
            ("checkout" | "switch", [commit]) if self.has("-B -C") && is_branch(self.new_branch.as_ref()?) => {
                Some(commit)
            }
            ("update-ref", [name, commit, ..]) if !self.has("-d") => {
                (name == "HEAD" || name.strip_prefix(b"refs/heads/").is_some_and(is_branch)).then_some(commit)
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
        let folder = match &self.verb[..] {
            "branch" | "checkout" | "switch" => "refs/heads/",
            "tag" => "refs/tags/",
            "update-ref" => "",
            _ => return Vec::new(),
        };
        let full = |name: &BString| BString::from([folder.as_bytes(), name].concat());
        let head = BString::from("HEAD");
        let copies = self.verb == "branch" && self.has("-m -M -c -C --move --copy");
        let mut changes = Vec::new();
        match (&self.verb[..], &self.words[..]) {
            _ if self.has("-h --help -r --remotes --stdin") => {}
            ("checkout" | "switch", words) => {
                if let Some(name) = &self.new_branch {
                    changes.push((full(name), Some(words.first().cloned().unwrap_or(head))));
                }
            }
            ("update-ref", [name, ..]) if self.has("-d") => changes.push((full(name), None)),
            (_, names) if self.has("-d -D --delete") => changes.extend(names.iter().map(|name| (full(name), None))),
            (_, [to]) if copies => changes.push((full(to), Some(head))),
            (_, [from, to]) if copies => changes.push((full(to), Some(full(from)))),
            // The other options of these two list refs, or change their settings.
            ("branch", _) if !self.has_only("-f -q -t --force --quiet --track --no-track") => {}
            ("tag", _) if !self.has("-f --force") => {}
            (_, [name]) => changes.push((full(name), Some(head))),
            (_, [name, start, ..]) => changes.push((full(name), Some(start.clone()))),
            _ => {}
        }
        let overwrites =
            self.verb == "update-ref" || self.has("-B -C -M") || (self.new_branch.is_none() && self.has("-f --force"));
        let current = current.map(|branch| [b"refs/heads/", &branch[..]].concat());
        changes.retain(|(name, new)| {
            Some(&name[..]) != current.as_deref() && (new.is_none() || overwrites || !exists(name))
        });
        changes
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
        match (&self.verb[..], &self.words[..]) {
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
        matches!(&self.verb[..], "reset" | "checkout" | "switch" | "branch" | "bisect" | "fetch" | "symbolic-ref")
    }

    /// Whether it changes a file as an editor would, starting from what is there. Any other command replaces it.
    pub fn edits(&self) -> bool {
        match &self.verb[..] {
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
