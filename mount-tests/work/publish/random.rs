//! Sessions edit, rename, delete, undo and publish at random, and the branches are held against a model.
//! Every line of the model is unique, so that a line on a branch tells who wrote it. In a [`Style`] of code, each is
//! the name of a function whose other lines repeat.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;

use crate::fixture::*;

const SESSIONS: [&str; 3] = [ALICE, BOB, CAROL];

#[derive(Debug, Clone, Copy)]
enum Action {
    Insert,
    Replace,
    RemoveLine,
    Create,
    Rename,
    Delete,
    Undo,
    Publish,
    Stack,
}

/// A session, what it does, and numbers that choose the file and the line.
type Step = (&'static str, Action, usize, usize);

#[derive(Clone)]
struct Line {
    text: String,
    added_by: Option<&'static str>,
    removed_by: Option<&'static str>,
}

#[derive(Clone, Default)]
struct File {
    /// Every line that has been in it.
    lines: Vec<Line>,
    first_path: String,
    created_by: Option<&'static str>,
    moved: Option<(&'static str, String)>,
    deleted_by: Option<&'static str>,
    /// The sessions that have changed it.
    editors: BTreeSet<&'static str>,
}

struct Model {
    style: Style,
    files: Vec<File>,
    /// Nobody may build on another's work.
    independent: bool,
    /// For a session whose last landing is still the last of its file: that file, and how it was before.
    undoable: BTreeMap<&'static str, (usize, File)>,
}

impl File {
    fn path(&self) -> &str {
        self.moved.as_ref().map_or(&self.first_path, |(_, path)| path)
    }

    /// Its path and content had only this session worked.
    fn alone(&self, session: &'static str, style: Style) -> Option<(String, String)> {
        let is_visible = |author: Option<&str>| author.is_none_or(|author| author == session);
        let lines = self.lines.iter().filter(|line| is_visible(line.added_by) && line.removed_by != Some(session));
        let path =
            self.moved.as_ref().filter(|(mover, _)| *mover == session).map_or(&self.first_path, |(_, path)| path);
        (is_visible(self.created_by) && self.deleted_by != Some(session))
            .then(|| (path.clone(), style.dress(lines.map(|line| line.text.as_str()))))
    }
}

impl Model {
    fn new(independent: bool, style: Style) -> Self {
        let file = |name| {
            let line = |number| Line { text: format!("base-{name}-{number}"), added_by: None, removed_by: None };
            File { lines: (0..6).map(line).collect(), first_path: format!("f{name}"), ..File::default() }
        };
        Self { style, files: (0..3).map(file).collect(), independent, undoable: BTreeMap::new() }
    }

    fn sed(&self, script: &str, path: &str) -> String {
        format!("cat {path}; {}", self.style.sed(script, path))
    }

    /// Takes the step and gives its script, or `None` if it can't be taken now.
    fn take(&mut self, (session, action, file, line): Step, serial: usize) -> Option<String> {
        let new = Line { text: format!("{session}-{serial}"), added_by: Some(session), removed_by: None };
        let mut index = file % self.files.len();
        match action {
            Action::Publish | Action::Stack => {
                self.undoable.clear();
                return Some(match action {
                    Action::Stack => "ortak publish --stack".into(),
                    _ if self.independent => "ortak publish".into(),
                    _ => "ortak publish || test $? = 3".into(),
                });
            }
            Action::Undo => {
                let (index, before) = self.undoable.remove(session)?;
                self.files[index] = before;
                return Some("ortak undo".into());
            }
            Action::Create => {
                index = self.files.len();
                let first_path = format!("n{serial}");
                self.files.push(File {
                    first_path,
                    created_by: Some(session),
                    deleted_by: Some(session),
                    ..File::default()
                });
            }
            _ if self.files[index].deleted_by.is_some() => return None,
            _ => {}
        }
        let before = self.files[index].clone();
        let (mut file, path) = (before.clone(), before.path().to_owned());
        let is_barred = |author: Option<&str>| self.independent && author.is_some_and(|author| author != session);
        if is_barred(file.created_by) {
            return None;
        }
        let live: Vec<_> = (0..file.lines.len()).filter(|&at| file.lines[at].removed_by.is_none()).collect();
        let script = match action {
            Action::Create => {
                (file.deleted_by, file.lines) = (None, vec![new.clone()]);
                format!("echo {} | {} > {path}", new.text, self.style.dressing())
            }
            Action::Insert => {
                let after = line % (live.len() + 1);
                let above = after.checked_sub(1).map(|above| live[above]);
                if [above, live.get(after).copied()]
                    .iter()
                    .all(|at| at.is_some_and(|at| is_barred(file.lines[at].added_by)))
                {
                    return None;
                }
                // An insertion attaches to the live line above it, before any removed lines.
                file.lines.insert(above.map_or(0, |at| at + 1), new.clone());
                match after {
                    _ if after == live.len() => {
                        format!("cat {path}; echo {} | {} >> {path}", new.text, self.style.dressing())
                    }
                    _ => self.sed(&format!("{}i {}", after + 1, new.text), &path),
                }
            }
            Action::Replace | Action::RemoveLine => {
                let number =
                    line.checked_rem(live.len()).filter(|&number| !is_barred(file.lines[live[number]].added_by))?;
                file.lines[live[number]].removed_by = Some(session);
                if let Action::Replace = action {
                    file.lines.insert(live[number] + 1, new.clone());
                    self.sed(&format!("{}c {}", number + 1, new.text), &path)
                } else {
                    self.sed(&format!("{}d", number + 1), &path)
                }
            }
            Action::Rename if !is_barred(file.moved.as_ref().map(|(mover, _)| *mover)) => {
                file.moved = Some((session, format!("m{serial}")));
                format!("cat {path}; mv {path} m{serial}")
            }
            Action::Delete if !file.editors.iter().any(|&editor| is_barred(Some(editor))) => {
                file.deleted_by = Some(session);
                live.iter().for_each(|&at| file.lines[at].removed_by = Some(session));
                format!("cat {path}; rm {path}")
            }
            _ => return None,
        };
        file.editors.insert(session);
        self.files[index] = file;
        self.undoable.retain(|_, (undone, _)| *undone != index);
        self.undoable.insert(session, (index, before));
        Some(script)
    }
}

fn files_on(c: &Checkout, branch: &str) -> BTreeMap<String, String> {
    let script = format!(
        "for f in $(git ls-tree --name-only {branch} | grep '^[fmn]'); do printf '\\0%s\\0' $f; git show {branch}:$f; done"
    );
    let listed = c.ok(HUMAN, script);
    let fields: Vec<_> = listed.split('\0').skip(1).map(String::from).collect();
    fields.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect()
}

fn play(independent: bool, style: Style, steps: &[Step]) -> (Checkout, Model) {
    let c = Checkout::new();
    let mut model = Model::new(independent, style);
    for (path, content) in model.files.iter().filter_map(|file| file.alone(ALICE, style)) {
        c.put(&path, content);
    }
    c.mount_with(STALE_ONLY);
    for (serial, &step) in steps.iter().enumerate() {
        if let Some(script) = model.take(step, serial) {
            println!("{}: {script}", step.0);
            c.ok(step.0, script);
        }
    }
    assert_omits(&c.unmount_and_publish(), &["Left out"]);
    (c, model)
}

fn at_random(style: Style, test: impl Fn(&[Step])) {
    use Action::*;
    let actions = [
        Insert, Insert, Insert, Insert, Replace, Replace, Replace, Replace, RemoveLine, RemoveLine, Create, Rename,
        Delete, Undo, Undo, Publish, Publish, Stack,
    ];
    let step = (prop::sample::select(&SESSIONS[..]), prop::sample::select(actions.to_vec()), 0..60_usize, 0..60_usize);
    for_random_steps(step, if style == Style::Plain { 6 } else { 4 }, test);
}

cases!(independent_work_equals_each_sessions_edits_replayed_alone {
    plain: Style::Plain,
    braces: Style::Braces,
    indented: Style::Indented,
});

fn independent_work_equals_each_sessions_edits_replayed_alone(style: Style) {
    at_random(style, |steps| {
        let (c, model) = play(true, style, steps);
        let branches = c.branches();
        for session in SESSIONS {
            let branch = Some(format!("task/{session}")).filter(|branch| branches.contains(branch));
            let expected: BTreeMap<_, _> = model.files.iter().filter_map(|file| file.alone(session, style)).collect();
            assert_eq!(files_on(&c, branch.as_deref().unwrap_or("main")), expected, "{session}");
        }
    });
}

cases!(a_branch_holds_its_sessions_work_and_only_what_it_is_stacked_on {
    plain: Style::Plain,
    braces: Style::Braces,
    indented: Style::Indented,
});

fn a_branch_holds_its_sessions_work_and_only_what_it_is_stacked_on(style: Style) {
    at_random(style, |steps| {
        let (c, model) = play(false, style, steps);
        let look = |branch: String| {
            let named =
                c.ok(HUMAN, format!("git log --format='%(trailers:key=Ortak-Session,valueonly)' main..{branch}"));
            let content: String = files_on(&c, &branch).into_values().collect();
            let names = style.names_in(&content);
            assert_eq!(content, style.dress(names.iter().copied()), "{branch} has a part of a function");
            (branch, named, names.into_iter().map(String::from).collect::<Vec<_>>())
        };
        let branches: Vec<_> = c.branches().into_iter().map(look).collect();
        for (file, Line { text, added_by, removed_by }) in
            model.files.iter().flat_map(|file| file.lines.iter().map(move |line| (file, line)))
        {
            for (branch, named, lines) in &branches {
                let copies = lines.iter().filter(|line| *line == text).count();
                let causes = if copies > 0 { [*added_by, None] } else { [*removed_by, file.deleted_by] };
                let is_as_in_base = (copies > 0) == added_by.is_none();
                assert!(copies <= 1, "{text} is twice on {branch}");
                assert!(
                    is_as_in_base || causes.into_iter().flatten().any(|session| named.contains(session)),
                    "{text} on {branch}"
                );
            }
            let Some(session) = removed_by.or(*added_by).filter(|_| added_by != removed_by) else { continue };
            let has_it = |(_, named, lines): &(String, String, Vec<String>)| {
                named.contains(session) && lines.contains(text) == removed_by.is_none()
            };
            assert!(branches.iter().any(has_it), "no branch has {session}'s work on {text}");
        }
    });
}
