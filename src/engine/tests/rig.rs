//! A checkout whose engine is called as the mount would call it, by programs that do only what a test tells them to.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use nix::errno::Errno;
use tempfile::NamedTempFile;

use crate::engine::ledger;
use crate::engine::live::Live;
use crate::engine::write::{self, Opened, Writer, by_name};
use crate::rules::save::{Edit, Source};
use crate::rules::{Refused, RepoPath, Result, Revision};
use crate::store::journal::Store;
use crate::system::caller::{Caller, Identity, Process, Role};
use crate::system::clock::TestClock;
use crate::system::config::Config;
use crate::system::git::scratch::Scratch;

/// The committed text of `a.txt` and `b.txt`, with some of its 40 rows replaced.
pub fn text(replaced: &[(usize, &str)]) -> String {
    let mut rows: Vec<_> = (1..=40).map(|row| format!("row {row}\n")).collect();
    for (row, line) in replaced {
        rows[row - 1] = format!("{line}\n");
    }
    rows.concat()
}

/// Why the call was refused. It is `None` if it passed, and any other failure fails the test.
#[track_caller]
pub fn refusal<T>(result: Result<T>) -> Option<Refused> {
    let error = result.err()?;
    assert!(error.refusal().is_some(), "it failed with no refusal: {error}");
    error.refusal()
}

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const MOMENT: Duration = Duration::from_millis(1);

pub struct Rig {
    pub live: Arc<Live>,
    pub clock: TestClock,
    pub repo: Scratch,
}

/// A running process, whose calls the test makes for it. It ends when dropped.
pub struct Program {
    live: Arc<Live>,
    child: Child,
    stderr: NamedTempFile,
}

/// A program's open file. Dropping it leaves it open, as a program that hangs would.
pub struct Handle {
    live: Arc<Live>,
    tid: u32,
    writer: Arc<Writer>,
    offset: u64,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    /// No session has a region, so only what is unseen can be refused.
    pub fn without_regions() -> Self {
        Self::with(|config| config.gate.regions = false)
    }

    pub fn with(configure: impl FnOnce(&mut Config)) -> Self {
        Self::of("seq -f 'row %g' 40 | tee a.txt > b.txt", configure)
    }

    /// Commits whatever the script makes.
    pub fn of(script: &str, configure: impl FnOnce(&mut Config)) -> Self {
        let repo = Scratch::new(&format!("{script}; git add -A; git commit -qm files"));
        let store = Store::create(&repo.checkout, &repo.folder.path().join("state")).unwrap();
        let mut config = Config::default();
        configure(&mut config);
        Self::open(repo, config, store, TestClock::stop())
    }

    fn open(repo: Scratch, config: Config, store: Store, clock: TestClock) -> Self {
        let live = Live::open(&repo.checkout, config, store).unwrap();
        live.scan().unwrap();
        live.ledger.is_mounted.store(true, Ordering::Relaxed);
        clock.advance(seconds(1));
        Self { live, clock, repo }
    }

    /// Drops the engine with no warning, and starts another on what it has left in the store. No program or handle
    /// may be left.
    pub fn after_a_crash(self) -> Self {
        let Self { live, clock, repo } = self;
        let config = Config::clone(&live.config);
        let store = live.store.clone();
        drop(Arc::into_inner(live).expect("no program or handle is left"));
        Self::open(repo, config, store, clock)
    }

    pub fn program(&self, session: &str) -> Program {
        self.program_with(session, |_| {})
    }

    pub fn program_with(&self, session: &str, describe: impl FnOnce(&mut Caller)) -> Program {
        let stderr = NamedTempFile::new().unwrap();
        // `cat` waits on its input, so it also ends if the test is killed.
        let child = Command::new("cat")
            .current_dir(&self.repo.checkout.root)
            .stdin(Stdio::piped())
            .stderr(File::options().append(true).open(stderr.path()).unwrap())
            .spawn()
            .unwrap();
        let id = self.live.callers.identify(child.id()).process.id;
        let mut caller = Caller {
            process: Process { id, program: "program".into(), exe: "/opt/program".into(), args: Vec::new() },
            identity: if session == "human" { Identity::Human } else { Identity::Agent(session.parse().unwrap()) },
            family: id,
            ..Caller::unknown()
        };
        describe(&mut caller);
        self.live.callers.pretend(caller);
        Program { live: Arc::clone(&self.live), child, stderr }
    }

    /// Shows the session the whole file, as a pager does, and returns what it showed.
    pub fn view(&self, session: &str, path: &str) -> String {
        self.program_with(session, |caller| caller.role = Role::Viewer).read(path)
    }

    /// Has the session look at the file and save it with one row replaced.
    pub fn edit(&self, session: &str, path: &str, row: usize, line: &str) {
        let edited = self.view(session, path).replace(&format!("row {row}\n"), &format!("{line}\n"));
        self.program(session).save(path, &edited).unwrap();
    }

    pub fn on_disk(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.repo.checkout.root.join(path)).ok()
    }

    #[track_caller]
    pub fn with_file<T>(&self, path: &str, look: impl FnOnce(&mut ledger::File) -> T) -> T {
        let id = self.live.ledger.file_at(&path.into()).expect("the file has a history");
        self.live.ledger.with_file(id, |file| Ok(look(file))).unwrap().unwrap()
    }

    /// The file's text by its history, as the journal alone gives it.
    pub fn in_journal(&self, path: &str) -> String {
        let id = self.live.ledger.file_at(&path.into()).expect("the file has a history");
        let (weave, _) = self.live.journal.read().unwrap().weave(id).unwrap();
        String::from_utf8(self.live.ledger.bytes_of(weave.current()).unwrap().unwrap()).unwrap()
    }

    /// The session of each of the file's landings, oldest first.
    pub fn landings(&self, path: &str) -> Vec<String> {
        self.with_file(path, |file| {
            file.weave.steps_after(Revision::BASELINE).map(|(_, step)| self.live.roster.name(step.actor)).collect()
        })
    }

    /// Each uncommitted line, as its author, a colon and its text.
    pub fn owners(&self, path: &str) -> Vec<String> {
        self.with_file(path, |file| {
            let mut owners = Vec::new();
            for &line in file.weave.live() {
                if let Some(mark) = file.weave.line(line).uncommitted() {
                    let text = String::from_utf8_lossy(file.weave.text(line));
                    owners.push(format!("{}: {}", self.live.roster.name(mark.credit.author), text.trim_end()));
                }
            }
            owners
        })
    }
}

/// The kernel makes a call that names a path once more after `ESTALE`.
fn as_the_kernel_does<T>(mut call: impl FnMut() -> Result<T>) -> Result<T> {
    match call() {
        Err(error) if error.errno() == Errno::ESTALE => call(),
        result => result,
    }
}

impl Program {
    fn real(&self, path: &str) -> PathBuf {
        self.live.checkout.root.join(path)
    }

    /// All that ortak has written to its stderr.
    pub fn heard(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }

    pub fn read(&self, path: &str) -> String {
        let ino = self.real(path).metadata().unwrap().ino();
        ledger::note_read(&self.live.ledger, &self.live.callers, self.child.id(), &path.into(), ino);
        fs::read_to_string(self.real(path)).unwrap()
    }

    /// Opens a tracked file for writing, or creates it. It waits for its turn if it must.
    pub fn open(&self, path: &str, flags: i32) -> Result<Handle> {
        as_the_kernel_does(|| {
            if !self.real(path).exists() {
                return Ok(self.handle(self.create(path, flags)?.expect("the file is tracked")));
            }
            let file = Arc::new(File::options().read(true).write(true).open(self.real(path))?);
            let opened = by_name(&self.live.writes, self.child.id(), |call| {
                write::open(call, &path.into(), &file, flags, true)
            })?;
            let Opened::Writer { writer, .. } = opened else { panic!("{path} isn't tracked") };
            let handle = self.handle(writer);
            if flags & libc::O_TRUNC != 0
                && let Err(error) = handle.edit(Edit::Truncate(0), Source::Open)
            {
                handle.release();
                return Err(error);
            }
            Ok(handle)
        })
    }

    pub fn create(&self, path: &str, flags: i32) -> Result<Option<Arc<Writer>>> {
        by_name(&self.live.writes, self.child.id(), |call| {
            write::create(call, &path.into(), flags, || Ok(Arc::new(File::create_new(self.real(path))?)))
        })
    }

    fn handle(&self, writer: Arc<Writer>) -> Handle {
        Handle { live: Arc::clone(&self.live), tid: self.child.id(), writer, offset: 0 }
    }

    /// Empties the file and writes the start of its new content.
    pub fn begin_save(&self, path: &str, start: &str) -> Result<Handle> {
        let mut handle = self.open(path, libc::O_WRONLY | libc::O_TRUNC)?;
        if let Err(error) = handle.write(start) {
            handle.release();
            return Err(error);
        }
        Ok(handle)
    }

    pub fn save(&self, path: &str, content: &str) -> Result<()> {
        self.begin_save(path, content)?.close()
    }

    pub fn save_by_rename(&self, path: &str, content: &str) -> Result<()> {
        let temporary = format!("{path}.new");
        self.save(&temporary, content)?;
        self.rename(&temporary, path)
    }

    pub fn append(&self, path: &str, line: &str) -> Result<()> {
        let mut handle = self.open(path, libc::O_WRONLY | libc::O_APPEND)?;
        let written = handle.write(line);
        written.and(handle.close())
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        as_the_kernel_does(|| {
            by_name(&self.live.writes, self.child.id(), |call| {
                let paths = [RepoPath::from(from), RepoPath::from(to)];
                write::rename(call, &paths[0], &paths[1], 0, || Ok(fs::rename(self.real(from), self.real(to))?), &|| ())
            })
        })
    }

    pub fn unlink(&self, path: &str) -> Result<()> {
        as_the_kernel_does(|| {
            by_name(&self.live.writes, self.child.id(), |call| {
                write::unlink(call, &path.into(), || Ok(fs::remove_file(self.real(path))?))
            })
        })
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Handle {
    pub fn edit(&self, edit: Edit, source: Source) -> Result<()> {
        self.writer.edit(&self.live.writes, self.tid, edit, source)?;
        Ok(())
    }

    pub fn write(&mut self, data: &str) -> Result<()> {
        self.edit(Edit::Write { offset: self.offset, data: data.as_bytes() }, Source::Handle)?;
        self.offset += data.len() as u64;
        Ok(())
    }

    pub fn flush(&self) -> Result<()> {
        self.writer.flush(&self.live.writes, self.tid)?;
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.writer.sync(&self.live.writes)?;
        Ok(())
    }

    /// A write has failed with nobody knowing how far it got.
    pub fn cut(&self) -> Result<()> {
        self.writer.cut(&self.live.writes)?;
        Ok(())
    }

    pub fn release(self) {
        self.writer.release(&self.live.writes);
    }

    pub fn close(self) -> Result<()> {
        let flushed = self.flush();
        self.release();
        flushed
    }
}
