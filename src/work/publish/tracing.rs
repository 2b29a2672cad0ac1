//! Says which lines of a weave a branch's file is made of, so that the page can tell each from others that read the same.

use super::plan::{Aim, Plan, Purpose};
use super::select::{Place, Selection};
use super::survey::Pending;
use crate::rules::weave::{LineId, Mark, Share, Split, Weave};
use crate::rules::{RepoPath, Result, Revision};
use crate::store::journal::FileId;

/// Answers for the branches of a preview.
pub struct Tracer<'a>(pub(super) &'a Plan<'a>);

/// One file of one branch. The branch's own copy may differ from this by what its base has and the checkout lacks.
pub struct Traced<'a> {
    file: &'a Pending,
    selection: Selection<'a>,
}

impl<'a> Tracer<'a> {
    /// Returns `None` for a file that has no uncommitted work.
    pub fn trace(&self, branch: &str, path: &RepoPath) -> Result<Option<Traced<'a>>> {
        let plan = self.0;
        let branches = plan.branches();
        let Some(open) = branches.open(branch)? else { return Ok(None) };
        let aim = Aim::new(&plan.survey, open.last.task, branch.to_owned(), Purpose::Refresh);
        let selection = plan.work_as_it_stands(&branches, &aim)?.selection;
        let mut found = None;
        for file in plan.survey.files.iter().filter(|file| has_been_at(&file.weave, path)) {
            let Split { before, after, .. } = file.weave.split_by_line(share(&selection, file, Revision::BASELINE));
            if after.mode.is_some() && after.path == *path {
                found = Some(file);
                break;
            }
            if after.mode.is_none() && before.mode.is_some() && before.path == *path {
                found = Some(file);
            }
        }
        Ok(found.map(|file| Traced { file, selection }))
    }
}

fn has_been_at(weave: &Weave, path: &RepoPath) -> bool {
    weave.head_shape().path == *path
        || weave.reshapings().any(|(_, before, after)| [&before.path, &after.path].contains(&path))
}

/// Counts as shipping what the branch has of the landings after `since`.
fn share<'a>(
    selection: &'a Selection,
    file: &'a Pending,
    since: Revision,
) -> impl Fn(Option<LineId>, &Mark) -> Share + 'a {
    move |line, mark| match selection.place(file, line, mark) {
        Place::Beneath => Share::Present,
        Place::Elsewhere => Share::LeftOut,
        Place::Held | Place::Settled | Place::New if mark.rev <= since => Share::Present,
        Place::Held | Place::Settled | Place::New => Share::Shipping,
    }
}

impl Traced<'_> {
    pub fn id(&self) -> FileId {
        self.file.id
    }

    pub fn weave(&self) -> &Weave {
        &self.file.weave
    }

    /// Gives the file without the branch's landings after `since`, and with them.
    pub fn split(&self, since: Revision) -> Split {
        self.weave().split_by_line(share(&self.selection, self.file, since))
    }

    /// Lists the lines of the two sides of [`Self::split`].
    pub fn lines(&self, since: Revision) -> [Vec<LineId>; 2] {
        self.weave().split_lines(share(&self.selection, self.file, since))
    }
}
