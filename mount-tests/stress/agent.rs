//! One racing agent. Every line that it writes is unique, and starts with its name.

use std::collections::{HashMap, HashSet};

use super::FILES;
use crate::fixture::*;

const PERL: &str = "perl -MFcntl -e '($f, $new) = @ARGV; sub save { syswrite(F, $new) or die $! }";

/// Each saves `$new`, which the file `$draft` also holds, as the whole of `$f`.
fn saves() -> [String; 9] {
    let perl = |code: &str| format!("{PERL} {code}' $f \"$new\"");
    [
        "echo -n \"$new\" | cat > $f".into(),
        "cat $draft > $f".into(),
        "cp $draft $f".into(),
        "tee $f < $draft > /dev/null".into(),
        "cp $draft $f.tmp.$$; mv $f.tmp.$$ $f || { rm $f.tmp.$$; false; }".into(),
        "install -m 644 $draft $f".into(),
        // Programs that ignore an error at close: with a truncating open, with a last cut, and with a backup.
        perl("open(F, \">\", $f) or die $!; save"),
        perl("sysopen(F, $f, O_WRONLY | O_CREAT) or die $!; save; truncate(F, length $new)"),
        perl("rename($f, \"$f~$$\") or die $!; open(F, \">\", $f) or die $!; save; close F; unlink \"$f~$$\""),
    ]
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Done,
    Refused,
    Killed,
}

/// What an agent knows of one thing that it tried.
pub struct Record {
    pub agent: String,
    pub command: String,
    pub ending: Ending,
    pub stderr: String,
    pub file: &'static str,
    pub moves_to: Option<&'static str>,
    pub adds: Option<String>,
    /// The lines that it had seen or written, and was content to lose from the file.
    pub gives_up: HashSet<String>,
}

impl std::fmt::Display for Record {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let said = self.stderr.lines().next().unwrap_or_default();
        write!(out, "{:?}: {} on {}: `{}` {said}", self.ending, self.agent, self.file, self.command)
    }
}

pub struct Agent {
    name: String,
    random: u64,
    written: usize,
    /// Each file as it last saw or saved it.
    views: HashMap<&'static str, Vec<String>>,
    known: HashSet<String>,
}

impl Agent {
    pub fn new(number: usize, seed: u64) -> Self {
        let random = seed.wrapping_mul(1000).wrapping_add(number as u64);
        Self { name: format!("agent{number}"), random, written: 0, views: HashMap::new(), known: HashSet::new() }
    }

    fn below(&mut self, limit: usize) -> usize {
        let mut hasher = std::hash::DefaultHasher::new();
        std::hash::Hash::hash(&self.random, &mut hasher);
        self.random = std::hash::Hasher::finish(&hasher);
        (self.random % limit as u64) as usize
    }

    fn look(&mut self, c: &Checkout, file: &'static str) {
        let lines: Vec<_> = c.run(&self.name, format!("cat {file}")).stdout.lines().map(String::from).collect();
        self.known.extend(lines.clone());
        self.views.insert(file, lines);
    }

    pub fn act(&mut self, c: &Checkout) -> Record {
        let file = FILES[self.below(FILES.len())];
        if !self.views.contains_key(file) || self.below(5) > 0 {
            self.look(c, file);
        }
        self.written += 1;
        let line = format!("{} line {} end", self.name, self.written);
        let mut view = self.views[file].clone();
        let place = self.below(view.len() + 1);
        let victim = view.get(place).filter(|line| !line.is_empty()).cloned();
        let (mut adds, mut moves_to, mut gives_up) = (Some(line.clone()), None, self.known.clone());
        let command = match (self.below(40), victim) {
            (0, _) => {
                adds = None;
                "rm $f".to_owned()
            }
            (1, _) => {
                let target = FILES[self.below(FILES.len())];
                self.look(c, target);
                (adds, moves_to, gives_up) = (None, Some(target), self.known.clone());
                format!("mv $f {target}")
            }
            (2..8, _) => {
                gives_up.clear();
                format!("echo '{line}' >> $f")
            }
            (8..14, Some(victim)) => {
                // sed's read is no seeing, so it gives up only the line that it names.
                let command = format!("sed -i -e '1{{i {line}' -e 'w /dev/stdout' -e '}}' -e '/^{victim}$/d' $f");
                gives_up = [victim].into();
                command
            }
            (kind, _) => {
                view.splice(place..view.len().min(place + kind % 2), [line.clone()]);
                gives_up.retain(|line| !view.contains(line));
                c.put(&format!("../{}", self.name), view.join("\n") + "\n");
                let saves = saves();
                format!("IFS= read -rd '' new < $draft || :; {}", saves[self.below(saves.len())])
            }
        };
        let killer = match self.below(8) {
            0 => format!("timeout --foreground -s KILL 0.0{:02} ", 1 + self.below(40)),
            _ => String::new(),
        };
        let script = format!("export f={file} draft=../{}; {killer}bash -ec {}", self.name, quote(&command));
        let outcome = c.run(&self.name, script);
        let ending = match outcome.code {
            0 => Ending::Done,
            124 | 137 => Ending::Killed,
            _ => Ending::Refused,
        };
        if command.starts_with("sed") && ending == Ending::Done && outcome.stdout.is_empty() {
            // It found the file empty.
            adds = None;
        }
        if ending == Ending::Killed {
            // It may have got as far as emptying the file.
            gives_up = self.known.clone();
        }
        self.known.insert(line);
        Record { agent: self.name.clone(), command, ending, stderr: outcome.stderr, file, moves_to, adds, gives_up }
    }
}
