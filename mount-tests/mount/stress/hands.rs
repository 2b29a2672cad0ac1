//! How an agent's actions reach the mount: by real programs, or much faster by the same system calls.

use serde_json::{Value, json};

use super::record::Ending;
use crate::fixture::*;

/// What programs print for `ESTALE`, `ETXTBSY` and `EBUSY`.
const REFUSALS: [&str; 3] = ["Stale file handle", "Text file busy", "Device or resource busy"];

pub enum Action {
    Look,
    Remove,
    Move(&'static str),
    Append(String),
    /// Reads the file without seeing it, puts a line first and takes another out.
    Edit {
        adds: Option<String>,
        victim: String,
    },
    Save {
        way: &'static Way,
        text: String,
    },
}

/// One way to save a whole file.
pub struct Way {
    /// In `racer.py`.
    call: &'static str,
    /// Each saves the file `$draft`, which holds `$new`, as `$f`. `perl:` starts a program that ignores `close`.
    scripts: &'static [&'static str],
}

impl Action {
    /// Whether, stopped half way, it leaves the end of the old content after the new.
    pub fn cuts_last(&self) -> bool {
        matches!(self, Self::Edit { .. } | Self::Save { way: Way { call: "cutting_last", .. }, .. })
    }

    fn needs_the_file(&self) -> bool {
        match self {
            Self::Append(_) => false,
            Self::Save { way, .. } => way.call == "with_backup",
            _ => true,
        }
    }

    /// Whether, stopped half way, it leaves the file without its lines.
    pub fn may_empty(&self, ending: Ending) -> bool {
        match self {
            // As OpenCode does, it cuts the file to nothing after a write that failed.
            Self::Save { way: Way { call: "cutting_last", .. }, .. } => ending == Ending::Cut,
            Self::Save { way, .. } => way.call != "by_rename",
            _ => false,
        }
    }
}

pub const WAYS: [Way; 6] = [
    Way {
        call: "truncating",
        scripts: &["cat $draft > $f", "cp $draft $f", r#"perl:open(F, ">", $f) or die $!; save"#],
    },
    Way { call: "in_buffers", scripts: &[r#"echo -n "$new" | cat > $f"#, "tee $f < $draft > /dev/null"] },
    Way {
        call: "cutting_last",
        scripts: &[
            "perl:sysopen(F, $f, O_WRONLY | O_CREAT) or die $!; save; truncate(F, length $new) or $new or die $!",
        ],
    },
    Way { call: "by_rename", scripts: &["cp $draft $f~$$; mv $f~$$ $f || { rm $f~$$; false; }"] },
    Way { call: "by_unlink", scripts: &["install -m 644 $draft $f"] },
    Way {
        call: "with_backup",
        scripts: &[r#"perl:rename($f, "$f~$$") or die $!; open(F, ">", $f) or die $!; save; close F; unlink "$f~$$""#],
    },
];

/// Others' opens reach the file as it moves to its backup and back.
pub const WITH_BACKUP: &[Way] = WAYS.split_at(5).1;

pub struct Reply {
    pub ending: Ending,
    /// What a look showed, or why it failed.
    pub text: String,
    pub how: String,
    /// An edit found no line to put its own before.
    pub found_nothing: bool,
}

pub enum Hands {
    Programs,
    Calls(Job),
}

impl Hands {
    pub fn programs(_: &Checkout, _: &str) -> Self {
        Self::Programs
    }

    pub fn calls(c: &Checkout, session: &str) -> Self {
        c.put(&format!("../{session}.d/racer"), include_str!("racer.py"));
        let mut racer = c.start(session, format!("exec python3 ../{session}.d/racer"));
        // It must have left the mount before the first kill.
        racer.ask(r#"["nothing", null, "look"]"#);
        Self::Calls(racer)
    }

    /// `luck` chooses among programs, and when a `doomed` one is killed.
    pub fn perform(
        &mut self,
        c: &Checkout,
        session: &str,
        file: &str,
        action: &Action,
        doomed: bool,
        luck: usize,
    ) -> Reply {
        match self {
            Self::Programs => run_program(c, session, file, action, doomed, luck),
            Self::Calls(racer) => {
                let call: Vec<Value> = match action {
                    Action::Look => vec!["look".into()],
                    Action::Remove => vec!["remove".into()],
                    Action::Move(target) => vec!["move".into(), json!(target)],
                    Action::Append(line) => vec!["append".into(), json!(line)],
                    Action::Edit { adds, victim } => vec!["edit".into(), json!(adds), json!(victim)],
                    Action::Save { way, text } => vec![way.call.into(), json!(text)],
                };
                let how = call[0].to_string();
                let request = [vec![json!(file), json!(doomed.then_some(1 + luck % 3))], call].concat();
                let (ending, text) = serde_json::from_str(&racer.ask(&json!(request).to_string()).0).unwrap();
                Reply { ending, text, how, found_nothing: false }
            }
        }
    }
}

fn run_program(c: &Checkout, session: &str, file: &str, action: &Action, doomed: bool, luck: usize) -> Reply {
    let how = match action {
        Action::Look => "cat $f".to_owned(),
        Action::Remove => "rm $f".to_owned(),
        Action::Move(target) => format!("mv $f {target}"),
        Action::Append(line) => format!("echo '{line}' >> $f"),
        Action::Edit { adds: None, victim } => format!("sed -i '/^{victim}$/d' $f"),
        Action::Edit { adds: Some(line), victim } => {
            format!("sed -i -e '1{{i {line}' -e 'w /dev/stdout' -e '}}' -e '/^{victim}$/d' $f")
        }
        Action::Save { way, text } => {
            c.put(&format!("../{session}"), text);
            let script = way.scripts[luck % way.scripts.len()];
            let script = script.strip_prefix("perl:").map_or(script.to_owned(), |code| {
                format!("perl -MFcntl -e '($f, $new) = @ARGV; sub save {{ defined syswrite(F, $new) or die $! }} {code}' $f \"$new\"")
            });
            format!("IFS= read -rd '' new < $draft || :; {script}")
        }
    };
    let killer = if doomed { format!("timeout --foreground -s KILL 0.0{:02}", 1 + luck % 40) } else { String::new() };
    // Before Linux 6.9 the look at the mount can itself be cut off.
    let script = format!(
        "test -e .ortak/control || stat .ortak/control > /dev/null || exit 125
        export f={file} draft=../{session}; {killer} bash -ec {}",
        quote(&how)
    );
    let outcome = c.run(session, script);
    let says = |words: &str| outcome.stderr.contains(words);
    let is_about_the_file = |words| outcome.stderr.lines().any(|line| line.contains(words) && !line.contains('~'));
    let ending = match outcome.code {
        0 => Ending::Done,
        124 | 137 => Ending::Killed,
        _ if says("connection abort") => Ending::Cut,
        125 => Ending::Failed,
        _ if REFUSALS.into_iter().any(says) => Ending::Refused,
        _ if action.needs_the_file() && is_about_the_file("No such file") => Ending::Overtaken,
        _ if (how.contains("install") || how.contains("cp $draft $f")) && is_about_the_file("File exists") => {
            Ending::Overtaken
        }
        _ => Ending::Failed,
    };
    let found_nothing = matches!(action, Action::Edit { .. }) && outcome.stdout.is_empty();
    Reply { ending, text: if ending == Ending::Done { outcome.stdout } else { outcome.stderr }, how, found_nothing }
}
