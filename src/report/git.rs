//! The git guard's reports: the lines at risk, and the way that works.

use std::fmt::Write;

use super::landings::{DIFF_BUDGET, History};
use crate::base::{RepoPath, Revision, SessionId, text};
use crate::git::Sweep;
use crate::journal::FileId;

const MAX_FILES: usize = 6;

/// Others' work in one file: each owner, with the landing where there is one.
pub struct Risk {
    pub file: FileId,
    pub path: RepoPath,
    pub work: Vec<(SessionId, Option<Revision>)>,
}

pub fn sweep(history: History, session: SessionId, verb: &str, sweep: &Sweep, risks: &[Risk]) -> String {
    let mut owners: Vec<_> = risks.iter().flat_map(|risk| &risk.work).map(|(owner, _)| *owner).collect();
    owners.sort_unstable();
    owners.dedup();
    let mut owners: Vec<_> = owners.into_iter().map(|owner| history.roster.name(owner)).collect();
    owners.sort_unstable();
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
            history.landings(risk.file, &revs, &[], Some(DIFF_BUDGET * 2 / 3 / shown.len())).unwrap_or_default();
        let landings = if revs.is_empty() {
            "It differs from HEAD since HEAD moved.\n".to_owned()
        } else {
            text::clip(&landings, DIFF_BUDGET * 5 / 6 / shown.len())
        };
        let _ = write!(report, "\n{}\n{landings}", text::clip(&risk.path.to_string(), 200));
    }
    if risks.len() > shown.len() {
        let _ = write!(report, "\nAnd {}.", text::count(risks.len() - shown.len(), "more file"));
    }
    let _ = writeln!(report, "\nFor all of someone's work: ortak diff SESSION\n{way}");
    if session == SessionId::HUMAN {
        report.push_str("A person can go past the guard with: ortak force -- git ...\n");
    }
    report
}

/// `maker` made the commit on the mount, if anyone did.
pub fn amend(maker: Option<String>) -> String {
    let made = maker.map_or("wasn't made by you on this mount".to_owned(), |maker| format!("is {maker}'s"));
    format!(
        "ortak: refused: the commit that git commit --amend would rewrite {made}. Nothing was changed.\nMake a new commit of your own files (git commit -m MESSAGE -- PATH...), or use ortak publish.\n"
    )
}
