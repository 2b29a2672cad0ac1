use super::out::{BOLD, DIM, Format, Out};
use super::place::Place;
use crate::rules::{Result, text};
use crate::work::publish::{BareSurvey, TaskRow, list_branches};
use crate::work::team::tasks::SwitchTask;

/// Start a task with a branch of its own, go back to one, or list yours
///
/// A task is the lines that you write under it, and its branch. You start in one that has your session's name.
/// `publish` ships the current task, and `diff`, `try`, `park` and `drop` take a task's name.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ortak task search 'Add a search box'\n  ortak task alice\n  ortak task")]
pub struct Task {
    /// Without a name, list the session's tasks
    name: Option<String>,
    /// What the task is for, which becomes its commits' subject
    intent: Vec<String>,
    /// That session's; only a person can choose another's task
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Task {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let client = place.client()?;
        let mut is_new = None;
        if let Some(name) = self.name {
            let intent = if self.intent.is_empty() { None } else { Some(self.intent.join(" ")) };
            is_new = Some(client.ask(SwitchTask { name, intent, session: self.session.clone() })?);
        }
        let tasks = list_branches(&place.checkout, &client.ask(BareSurvey { session: self.session })?)?.tasks;
        self.format.print(&tasks, |out| match (is_new, tasks.iter().find(|row| row.current)) {
            (Some(is_new), Some(TaskRow { task, branch, .. })) => {
                let verb = if is_new { "Started" } else { "Back in" };
                writeln!(out, "{verb} the task {BOLD}{task}{BOLD:#}. What you write from now on ships on {branch}.")
            }
            _ => print(out, &tasks),
        })
    }
}

fn print(out: Out, tasks: &[TaskRow]) -> std::io::Result<()> {
    let name_width = tasks.iter().map(|row| row.task.chars().count()).max().unwrap_or_default();
    let branch_width = tasks.iter().map(|row| row.branch.chars().count()).max().unwrap_or_default();
    for TaskRow { task, branch, state, intent, current, .. } in tasks {
        let sign = if *current { '*' } else { ' ' };
        let state = state.map_or("unpublished".to_owned(), |state| state.to_string());
        let intent = text::clip(&text::line(intent.as_deref().unwrap_or_default()), 100);
        let row = format!(
            "{sign} {BOLD}{task:name_width$}{BOLD:#}  {branch:branch_width$}  {DIM}{state:11}{DIM:#}  {intent}"
        );
        writeln!(out, "{}", row.trim_end())?;
    }
    Ok(())
}
