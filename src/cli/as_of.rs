use crate::rules::Time;

/// The page's flag, for a command that it has shown a preview of.
#[derive(clap::Args)]
pub struct AsOf {
    /// Do nothing if the session has changed a file since this time, in milliseconds since 1970
    #[arg(long, hide = true)]
    as_of: Option<i64>,
}

impl AsOf {
    pub fn time(&self) -> Option<Time> {
        self.as_of.map(Time)
    }
}
