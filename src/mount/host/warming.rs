//! Lists a view's tracked folders as soon as git looks for its index.
//!
//! git then asks for each tracked file by its name, which would cost a request for every one. A listing brings a whole
//! folder's files into the kernel's cache at once. It is done by another process, because a host that is killed can't
//! end while one of its own threads waits for its server.

use std::io::{BufWriter, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};

use super::VIEW_VARIABLE;
use crate::rules::Result;
use crate::system::by_descriptor;
use crate::work::view::Still;

pub struct Warming {
    pub still: Arc<Still>,
    /// The root of the mount that has the still files.
    pub lower: OwnedFd,
    pub scratch: PathBuf,
}

impl Warming {
    /// A failure costs only time, so nobody hears of it.
    pub fn start_when(self, signal: mpsc::Receiver<()>) {
        let _ = std::thread::Builder::new().spawn(move || signal.recv().is_ok() && self.list().is_ok());
    }

    fn list(&self) -> Result<()> {
        let mut lister = Command::new("xargs");
        lister.args(["-0", "ls", "-f", "--"]).current_dir(by_descriptor(&self.lower)).process_group(0);
        lister.env(VIEW_VARIABLE, &self.scratch).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut lister = lister.spawn()?;
        if let Some(input) = lister.stdin.take() {
            let mut input = BufWriter::new(input);
            for folder in self.still.committed_folders()? {
                input.write_all(&[b"./", folder.as_bytes(), b"\0"].concat())?;
            }
        }
        lister.wait()?;
        Ok(())
    }
}
