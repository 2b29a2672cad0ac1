//! The command that an action's link stands for. The link also has whatever was typed or chosen in its form.

use std::ffi::OsString;

use super::{Kind, missing, required};
use crate::rules::{Result, text};
use crate::ui::link::Link;

#[derive(Clone)]
pub struct CommandLine {
    name: &'static str,
    flags: Vec<String>,
    /// These come after `--`, so that none is taken for a flag.
    operands: Vec<OsString>,
}

impl CommandLine {
    fn new(name: &'static str) -> Self {
        Self { name, flags: Vec::new(), operands: Vec::new() }
    }

    #[must_use]
    pub fn with(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Adds a flag if the link has a value for `key`. A flag that ends in `=` gets that value.
    fn with_given(self, link: &Link, key: &str, flag: &str) -> Self {
        match link.text(key) {
            Some(value) if flag.ends_with('=') => self.with(format!("{flag}{value}")),
            Some(_) => self.with(flag),
            None => self,
        }
    }

    fn on(mut self, operand: impl Into<OsString>) -> Self {
        self.operands.push(operand.into());
        self
    }

    pub(super) fn of(kind: Kind, link: &Link) -> Result<Self> {
        let agent = required(link, "agent");
        let thread = required(link, "thread");
        let path = link.path("path").ok_or_else(|| missing("file"));
        let typed = link.text("text").unwrap_or_default();
        Ok(match kind {
            Kind::Comment => Self::new("comment")
                .with_given(link, "file", "--file=")
                .with_given(link, "at", "--at=")
                .with_given(link, "agent", "--for=")
                .with_given(link, "draft", "--draft")
                .on(path?.as_path())
                .on(typed),
            Kind::Tell => Self::new("tell").on(agent?).on(format!("{}\n{}", required(link, "about")?, typed.trim())),
            Kind::Reply => Self::new("reply").with_given(link, "resolve", "--resolve").on(thread?).on(typed),
            Kind::Resolve => Self::new("reply").with("--resolve").on(thread?),
            Kind::Reopen => Self::new("reply").with("--reopen").on(thread?),
            Kind::Discard => Self::new("comment").with(format!("--discard={}", thread?)),
            Kind::Review => Self::new("comment").with(format!("--send={typed}")),
            Kind::Read => return Err(missing("action with a preview")),
            Kind::Check => Self::new("publish").with("--dry-run").with_given(link, "stack", "--stack").on(agent?),
            Kind::Publish => Self::new("publish").with_given(link, "stack", "--stack").on(agent?),
            Kind::Rewind => Self::new("rewind").with(format!("--session={}", agent?)),
            Kind::Forward => Self::new("rewind").with(format!("--session={}", agent?)).with("--forward"),
            Kind::Park => Self::new("park").on(agent?),
            Kind::Unpark => Self::new("unpark").with_given(link, "both", "--keep-both").on(agent?),
            Kind::Drop => Self::new("drop").on(agent?),
            Kind::Release => Self::new("release").with(format!("--session={}", agent?)).on(path?.as_path()),
            Kind::Fixed => Self::new("resolved").with(format!("--session={}", agent?)),
            Kind::Assign => Self::new("assign").on(required(link, "error")?).on(link.text("to").unwrap_or_default()),
        })
    }

    pub(super) fn arguments(&self) -> Vec<OsString> {
        let mut arguments = vec![OsString::from(self.name)];
        arguments.extend(self.flags.iter().map(OsString::from));
        arguments.push("--".into());
        arguments.extend(self.operands.iter().cloned());
        arguments
    }

    /// Returns the command as a person would type it.
    pub fn typed(&self) -> String {
        let arguments = self.arguments();
        let words = arguments.iter().filter(|word| *word != "--").map(|word| text::shell_word(word.as_encoded_bytes()));
        format!("ortak {}", words.collect::<Vec<_>>().join(" "))
    }
}
