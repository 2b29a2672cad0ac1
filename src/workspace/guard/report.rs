//! The guard's reports: the lines at risk, and the way that works.

use std::fmt::Write;

use nix::errno::Errno;

use super::Risk;
use crate::base::{Error, RepoPath, SessionId, text};
use crate::git::Sweep;
use crate::journal::RefusalKind;
use crate::workspace::refuse::Attempt;
use crate::workspace::report::DIFF_BUDGET;
use crate::workspace::{Actor, Workspace};

const MAX_FILES: usize = 6;

impl Workspace {
    pub(super) fn refuse_git(&mut self, actor: &Actor, verb: &str, sweep: &Sweep, risks: &[Risk]) -> Error {
        let mut owners: Vec<_> = risks.iter().flat_map(|risk| &risk.work).map(|(owner, _)| self.name(*owner)).collect();
        owners.sort_unstable();
        owners.dedup();
        let (effect, outcome, way) = match sweep {
            Sweep::Takes { .. } => (
                "sweep up",
                "Nothing was changed.",
                "Name only files that hold nobody else's work (git stash push -- PATH), or take back your own with ortak undo --all. To move to a newer commit: ortak sync.",
            ),
            Sweep::Discards { .. } => (
                "discard",
                "Nothing was changed.",
                "Take back your own lines with ortak undo, or ortak undo --all; everyone else's stay.",
            ),
            Sweep::Cleans => ("remove", "This file stays.", "Remove your own files by name, or with ortak undo --all."),
            Sweep::MovesHead => (
                "move the shared HEAD under",
                "Nothing was changed.",
                "Stay on this branch: ortak publish puts your work on a branch of its own, and ortak sync moves everyone forward.",
            ),
            Sweep::Commits { .. } => (
                "commit",
                "Nothing was changed.",
                "Commit only your own files (git commit -m MESSAGE -- PATH...), or use ortak publish, which also takes your lines out of shared files.",
            ),
        };
        let mut report = format!(
            "ortak: refused: git {} would {effect} uncommitted work of {}. {outcome}\n",
            text::clip(&text::line(verb), 40),
            text::clip(&owners.join(", "), 300)
        );
        let shown = &risks[..risks.len().min(MAX_FILES)];
        for risk in shown {
            let revs: Vec<_> = risk.work.iter().filter_map(|(_, rev)| *rev).collect();
            let (landings, _) =
                self.landings_text(risk.file, &revs, &[], Some(DIFF_BUDGET * 2 / 3 / shown.len())).unwrap_or_default();
            let landings = if revs.is_empty() {
                "It differs from HEAD since HEAD moved.\n".to_owned()
            } else {
                text::clip(&landings, DIFF_BUDGET * 5 / 6 / shown.len())
            };
            let _ = write!(report, "\n{}\n{landings}", text::clip(&self.loaded(risk.file).path().to_string(), 200));
        }
        if risks.len() > shown.len() {
            let _ = write!(report, "\nAnd {}.", text::count(risks.len() - shown.len(), "more file"));
        }
        let _ = writeln!(report, "\nFor all of someone's work: ortak diff SESSION\n{way}");
        if actor.session == SessionId::HUMAN {
            report.push_str("A person can go past the guard with: ortak force -- git ...\n");
        }
        let first = risks.first().map(|risk| {
            (risk.file, self.loaded(risk.file).path().clone(), risk.work.iter().filter_map(|(_, rev)| *rev).collect())
        });
        let (file, path, causes) =
            first.map_or_else(Default::default, |(file, path, causes)| (Some(file), path, causes));
        // git may try several locks before it gives up, and one report is enough. `clean` has one for each file.
        if *sweep == Sweep::Cleans || !self.refusals.has_told(actor.process()) {
            self.record_refusal(file, RefusalKind::Git, causes, report, Attempt::by_path(actor, &path));
        }
        Error::with_errno(Errno::EPERM, format!("refused git {} by {}", text::line(verb), self.name(actor.session)))
    }

    pub(super) fn refuse_amend(&mut self, actor: &Actor, maker: Option<SessionId>) -> Error {
        let made =
            maker.map_or("wasn't made by you on this mount".to_owned(), |maker| format!("is {}'s", self.name(maker)));
        let report = format!(
            "ortak: refused: the commit that git commit --amend would rewrite {made}. Nothing was changed.\nMake a new commit of your own files (git commit -m MESSAGE -- PATH...), or use ortak publish.\n"
        );
        if !self.refusals.has_told(actor.process()) {
            self.record_refusal(
                None,
                RefusalKind::Git,
                Vec::new(),
                report,
                Attempt::by_path(actor, &RepoPath::from(".git")),
            );
        }
        Error::with_errno(Errno::EPERM, format!("refused an amend by {}", self.name(actor.session)))
    }
}
