//! The session that a command is about, given by position or by `--session`.

#[derive(clap::Args)]
pub struct Whose {
    /// [default: yours]
    #[arg(value_name = "SESSION")]
    name: Option<String>,
    /// The same as SESSION
    #[arg(long, value_name = "NAME", conflicts_with = "name")]
    session: Option<String>,
}

impl Whose {
    /// Returns `None` if the command is about the caller's own session.
    pub fn name(self) -> Option<String> {
        self.name.or(self.session)
    }
}
