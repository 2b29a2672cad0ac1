//! Every guess that ortak makes from a time or a size, in one value.
//!
//! The kernel says what a program does, and never what it will do next. Where ortak has to conclude that from how long
//! ago something happened or how large it is, or holds a call up for another program's sake, the figure is a field of
//! [`LIMITS`]. Before adding one, look for a state that ortak could know instead, and then for a field that already
//! means the same.
//!
//! Figures that conclude nothing about a program stay beside their code: how often a loop polls, how long a cache
//! lasts, when ortak gives up on one of its own processes, and bounds on memory, work and the length of a message.

use std::time::Duration;

pub struct Limits {
    /// The steps that a program takes for one purpose come within this of each other. Examples are the delete and the
    /// create of a save, the read and the write of a copy, git's lock and the files that it then writes, and a refused
    /// call and its repeat. A program that has been silent for longer is doing something else.
    pub next_step: Duration,
    /// How long a call is held up for another program to finish, such as an open for another session's save. Nearly
    /// every save ends sooner, and a person doesn't yet think that the disk hangs.
    pub turn_wait: Duration,
    /// How long a save keeps others out after its last edit. A program that is merely slow writes again sooner, and one
    /// that holds a file open for good blocks nobody for longer.
    pub save_lease: Duration,
    /// How long a rename or a delete waits for a handle that may have been closed already, since the kernel reports a
    /// release only after `close` has returned. It is short because the kernel keeps the folder locked meanwhile.
    pub release_wait: Duration,
    /// How long a call that keeps its folder locked waits for the arbiter. A script answers sooner, and nobody misses
    /// the folder for so long.
    pub ruling_wait: Duration,
    /// A failure of the arbiter stands for this long, so that a program's own retries don't each ask it again.
    pub arbiter_failure: Duration,
    /// A viewer such as `cat` has read a file within this of opening it.
    pub viewer_read: Duration,
    /// A model takes longer than this to answer what it has read. A read that a save follows sooner was the edit
    /// tool's own, and no model has seen it.
    pub model_answer: Duration,
    /// A watcher, such as `tsc --watch`, has answered a change within this.
    pub watcher_answer: Duration,
    /// A file that has changed is likely to change again within this, so its readers bypass the kernel's cache.
    pub in_motion: Duration,
    /// A process that has run for this long before it starts another is a shell or an agent, and no part of that
    /// one's command.
    pub starts_commands: Duration,
    /// A running program that changes no file for this long has reached a moment that `rewind` can go back to.
    pub rewind_step: Duration,
    /// A slow step of a command is over within this, such as git's checkout or the start of a harness's service.
    pub slow_step: Duration,
    /// One command is over within this, and has written whatever it made of the files that it read. A program that
    /// goes on for longer, as a server does, counts as a new command.
    pub one_command: Duration,
    /// A refusal is news to a model for this long, which is longer than a tool call. An older report describes
    /// another state of the file.
    pub refusal_news: Duration,

    /// A write of this many bytes may be a buffer that has filled up, so more may follow it.
    pub full_buffer: usize,
    /// A refused start of this many bytes, which is one page, may have been cut off by its program's buffer.
    pub cut_off_start: usize,
    /// A draft up to this size is judged at each piece that changes lines. A larger one is judged each time it has
    /// grown by a quarter, so that the work stays in proportion to the file.
    pub small_draft: usize,
    /// No database writes this many bytes in one stretch from its first byte, except one that locks the file.
    pub database_stretch: usize,
    /// A new file of this size is probably about to be renamed over another, and a landing of its own would cost more
    /// than that save.
    pub late_landing: u64,
    /// The room that the state folder must have beyond a change itself, which SQLite's log may need.
    pub journal_room: u64,
    /// An ignored file up to this size is compared with any new file to see whether that is a copy. A larger one is
    /// compared only with files of about its size.
    pub always_compared: u64,
    /// Lines that two files share may be alike by chance if together they have fewer bytes than this.
    pub copied_lines: usize,
    /// A passage with fewer bytes than this, spaces aside, could be any file's, or a program's own words.
    pub distinct_passage: usize,
    /// A prompt of at most this many bytes, such as "go ahead", says less about the task than the one before it.
    pub mere_answer: usize,
}

pub const LIMITS: Limits = Limits {
    next_step: Duration::from_secs(2),
    turn_wait: Duration::from_secs(2),
    save_lease: Duration::from_secs(10),
    release_wait: Duration::from_millis(50),
    ruling_wait: Duration::from_millis(800),
    arbiter_failure: Duration::from_secs(5),
    viewer_read: Duration::from_secs(1),
    model_answer: Duration::from_millis(500),
    watcher_answer: Duration::from_secs(10),
    in_motion: Duration::from_secs(60),
    starts_commands: Duration::from_secs(5),
    rewind_step: Duration::from_millis(100),
    slow_step: Duration::from_secs(60),
    one_command: Duration::from_secs(10 * 60),
    refusal_news: Duration::from_secs(15 * 60),

    full_buffer: 2048,
    cut_off_start: 4096,
    small_draft: 256 << 10,
    database_stretch: 512 << 10,
    late_landing: 1 << 20,
    journal_room: 1 << 20,
    always_compared: 16 << 10,
    copied_lines: 16,
    distinct_passage: 12,
    mere_answer: 10,
};
