//! The checks that bar a session from every tracked file, whatever it would write.

use nix::errno::Errno;

use super::refuse::Attempt;
use super::{Actor, Workspace};
use crate::base::{Error, RepoPath, Result, text};
use crate::journal::RefusalKind;

impl Workspace {
    /// Every gated change passes here first. A save that has begun is not asked again.
    pub(super) fn admit(&mut self, actor: &Actor, path: &RepoPath) -> Result<()> {
        if !actor.session.is_agent() {
            return Ok(());
        }
        if let Some(report) = self.line_report(actor.session, path)? {
            return Err(self.bar(actor, path, RefusalKind::Line, Errno::EROFS, report));
        }
        if self.config.gate.require_intent
            && self.session(actor.session).is_some_and(|session| session.intent.is_none())
        {
            let report = format!(
                "ortak: refused: this checkout wants a reason for every change, and you have given none. Nothing was written to {}.\n\
                 Say what you are working on, then try again: ortak intent 'TEXT'\n",
                text::clip(&path.to_string(), 250)
            );
            return Err(self.bar(actor, path, RefusalKind::Intent, Errno::EACCES, report));
        }
        Ok(())
    }

    fn bar(&mut self, actor: &Actor, path: &RepoPath, kind: RefusalKind, errno: Errno, report: String) -> Error {
        self.record_refusal(self.file_at(path), kind, Vec::new(), report, Attempt::by_path(actor, path));
        Error::with_errno(errno, format!("refused {} on {path}: {kind}", self.name(actor.session)))
    }
}
