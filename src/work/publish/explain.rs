//! Narrows a check that fails on a branch, and passes with everyone's work, down to the others' lines that it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use bstr::ByteSlice;

use super::views::Composer;
use crate::rules::weave::diff::{self, Change};
use crate::rules::{RepoPath, Result, SessionId, text};
use crate::work::view::{Item, Version, View};

/// It stops narrowing after this many runs, with what it has by then.
const MAX_RUNS: usize = 40;

const MAX_SHOWN: usize = 30;

/// One way in which everyone's work differs from the branch's: some lines, or a whole file.
#[derive(Clone)]
struct Piece<'a>(&'a RepoPath, Option<Change>);

fn lines<'a>(view: &'a View, path: &RepoPath) -> Option<Vec<&'a [u8]>> {
    match view.files.get(path)? {
        Item::Bytes(Version { bytes, .. }) if !bytes.contains(&0) => Some(bytes.lines_with_terminator().collect()),
        _ => None,
    }
}

fn with_pieces(own: &View, all: &View, pieces: &[Piece]) -> View {
    let mut view = own.clone();
    for of_file in pieces.chunk_by(|a, b| a.0 == b.0) {
        let path = of_file[0].0;
        let Some(mut item) = all.files.get(path).cloned() else { continue };
        if let (Item::Bytes(version), Some(old), Some(new), Some(_)) =
            (&mut item, lines(own, path), lines(all, path), &of_file[0].1)
        {
            let (mut mixed, mut next) = (Vec::new(), 0);
            for change in of_file.iter().filter_map(|piece| piece.1.as_ref()) {
                mixed.extend(old[next..change.old.start].iter().chain(&new[change.new.clone()]).copied());
                next = change.old.end;
            }
            version.bytes = [mixed.concat(), old[next..].concat()].concat().into();
        }
        view.files.insert(path.clone(), item);
    }
    view
}

/// Leaves out ever smaller runs of them, for as long as the rest passes.
fn narrow<T: Clone>(mut needed: Vec<T>, passes: &mut impl FnMut(&[T]) -> Result<bool>) -> Result<Vec<T>> {
    let mut size = needed.len();
    while size > 1 {
        size = size.min(needed.len()).div_ceil(2);
        let mut start = 0;
        while start < needed.len() && size < needed.len() {
            let rest = [&needed[..start], needed.get(start + size..).unwrap_or_default()].concat();
            if passes(&rest)? { needed = rest } else { start += size }
        }
    }
    Ok(needed)
}

/// Returns what to tell whoever published the task.
pub fn explain(composer: &Composer, task: SessionId, passes: impl Fn(View) -> Result<bool>) -> Result<String> {
    let group = &[task];
    let (own, _) = composer.of_group(BTreeSet::from(*group))?;
    let (all, _) = composer.of_group(composer.everyone())?;
    if !passes(all.clone())? {
        return Ok("It fails with everyone's work too, so it lacks nobody's lines.".into());
    } else if passes(own.clone())? {
        return Ok(
            "It passes in `ortak try`, so the cause is an ignored file, the branch's base, or what was left out of it."
                .into(),
        );
    }
    let mut pieces = Vec::new();
    for (path, _) in all.files.iter().filter(|(path, item)| own.files.get(path) != Some(item)) {
        let changes = lines(&own, path).zip(lines(&all, path)).map(|(old, new)| diff::changes(&old, &new));
        match changes.filter(|changes| !changes.is_empty()) {
            Some(changes) => pieces.extend(changes.into_iter().map(|change| Piece(path, Some(change)))),
            None => pieces.push(Piece(path, None)),
        }
    }
    let mut runs = 0..MAX_RUNS;
    let mut test =
        |pieces: &[Piece]| if runs.next().is_some() { passes(with_pieces(&own, &all, pieces)) } else { Ok(false) };
    let by_line = narrow(pieces, &mut test)?.into_iter().flat_map(|piece| match &piece.1 {
        Some(Change { old, new }) if old.is_empty() => {
            new.clone().map(|at| Piece(piece.0, Some(Change { old: old.clone(), new: at..at + 1 }))).collect()
        }
        _ => vec![piece],
    });
    let needed = narrow(by_line.collect(), &mut test)?;
    Ok(describe(composer, group, &all, &needed))
}

fn describe(composer: &Composer, group: &[SessionId], all: &View, needed: &[Piece]) -> String {
    let (survey, mut rows, mut owners) = (composer.survey, Vec::new(), BTreeSet::new());
    let weaves: BTreeMap<_, _> = (survey.files.iter().map(|file| &file.weave))
        .flat_map(|weave| [(&weave.head_shape().path, weave), (&weave.shape().path, weave)])
        .collect();
    for (Piece(path, change), weave) in needed.iter().filter_map(|piece| Some((piece, *weaves.get(piece.0)?))) {
        let added = change
            .iter()
            .flat_map(|change| change.new.clone())
            .zip(std::iter::repeat(lines(all, path).unwrap_or_default()));
        if survey.files.iter().any(|file| file.is_generated && file.path() == *path) {
            rows.push(format!("{path}, which is generated: make it again on the branch with --run"));
            rows.dedup();
            continue;
        }
        let count = rows.len();
        for (at, lines) in added {
            let mark = weave.live().get(at).and_then(|&id| weave.line(id).uncommitted());
            let owner = mark.filter(|mark| mark.credit.reformat.is_none()).map(|mark| mark.credit.ships_with.task());
            owners.extend(owner);
            let line = text::clip(&text::line(lines[at].trim_ascii_end()), 200);
            rows.push(format!("{path}:{} ({}): {line}", at + 1, owner.map_or("nobody's", |owner| survey.name(owner))));
        }
        if rows.len() == count {
            let others =
                weave.pending_marks().map(|mark| mark.credit.ships_with.task()).filter(|id| !group.contains(id));
            let others = Vec::from_iter(others.collect::<BTreeSet<_>>());
            let what = change
                .as_ref()
                .map_or("the whole file".into(), |it| format!("the deletion above line {}", it.new.start + 1));
            rows.push(format!(
                "{path} (changed by {}): {what}",
                others.iter().map(|&id| survey.name(id)).collect::<Vec<_>>().join(", ")
            ));
            owners.extend(others);
        }
    }
    let mut out = "It passes with this work of others:\n".to_owned();
    rows.iter().take(MAX_SHOWN).for_each(|row| _ = writeln!(out, "  {row}"));
    if rows.len() > MAX_SHOWN {
        let _ = writeln!(out, "  and {} more", rows.len() - MAX_SHOWN);
    }
    let Some(&owner) = owners.iter().find(|id| id.is_agent() && !group.contains(id)) else {
        return out.trim_end().to_owned();
    };
    let (name, branch) =
        (survey.name(owner), survey.publishes.iter().rfind(|it| it.task == owner).map(|it| it.branch.clone()));
    let word = text::shell_word(branch.unwrap_or_else(|| survey.default_branch(owner).to_owned()).as_bytes());
    out + &format!(
        "Ship such lines on this branch too with `ortak borrow PATH:LINE`. Or build on {name}'s branch with --base {word}, provided that it has them."
    )
}
