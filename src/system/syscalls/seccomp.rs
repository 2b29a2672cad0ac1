//! seccomp's user notification, with which one process answers chosen system calls of others.
//!
//! It is no barrier against a program that means harm, which could change a call's arguments after they were read.
//! A filter only adds to those that a thread has already, and any refusal of theirs wins.

use std::fs::File;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, seccomp_data, sock_filter};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// The kernel's `AUDIT_ARCH_*` for this machine. Calls of another architecture have other numbers, and are let through.
const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xC000_003E)
} else if cfg!(target_arch = "aarch64") {
    Some(0xC000_00B7)
} else if cfg!(target_arch = "riscv64") {
    Some(0xC000_00F3)
} else {
    None
};

/// The kernel's `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`, which has the two sides take turns on one core.
const SYNC_WAKE_UP: u64 = 1;

/// A system call to be trapped.
pub struct Rule {
    pub number: c_long,
    /// The call is trapped only if the argument with this index has one of these bits.
    pub only_with: Option<(usize, u32)>,
}

pub struct Listener(OwnedFd);

/// A trapped call, whose thread waits for the answer.
pub struct Call {
    id: u64,
    pub tid: u32,
    pub number: c_long,
    pub arguments: [u64; 6],
}

pub enum Answer {
    /// The kernel makes the call as usual.
    Proceed,
    /// The call isn't made, and has this result.
    Done(nix::Result<()>),
}

fn instruction(code: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { code: code as u16, jt: if_true, jf: if_false, k: value }
}

fn load(offset: usize) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0)
}

/// A jump's two numbers say how many instructions to skip.
fn program(architecture: u32, rules: &[Rule]) -> Vec<sock_filter> {
    let allow = instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0);
    let trap = instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_USER_NOTIF, 0, 0);
    let equals = BPF_JMP | BPF_JEQ | BPF_K;
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        instruction(equals, architecture, 1, 0),
        allow,
        load(offset_of!(seccomp_data, nr)),
    ];
    for rule in rules {
        match rule.only_with {
            None => program.extend([instruction(equals, rule.number as u32, 0, 1), trap]),
            Some((index, bits)) => program.extend([
                instruction(equals, rule.number as u32, 0, 4),
                // These architectures have an argument's low half first.
                load(offset_of!(seccomp_data, args) + index * size_of::<u64>()),
                instruction(BPF_JMP | BPF_JSET | BPF_K, bits, 0, 1),
                trap,
                allow,
            ]),
        }
    }
    program.push(allow);
    program
}

fn set_filter(program: &mut [sock_filter], flags: libc::c_ulong) -> nix::Result<OwnedFd> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // Without the second flag, older kernels would slow the programs down with a defence that is meant for sandboxes.
    let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the kernel only reads the program, which outlives the call, and returns a descriptor that nobody else owns.
    unsafe {
        let listener = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program);
        Errno::result(listener).map(|listener| OwnedFd::from_raw_fd(listener as i32))
    }
}

impl Listener {
    /// Traps these calls of this thread and of all that it starts, for good. Another thread must answer them.
    pub fn install(rules: &[Rule]) -> nix::Result<Self> {
        let mut program = program(ARCHITECTURE.ok_or(Errno::ENOSYS)?, rules);
        // With this flag, which came with Linux 5.19, no signal interrupts a call that is being answered.
        let mut flags = libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let mut listener = set_filter(&mut program, flags);
        if matches!(listener, Err(Errno::EINVAL)) {
            flags = 0;
            listener = set_filter(&mut program, flags);
        }
        if matches!(listener, Err(Errno::EACCES)) {
            nix::sys::prctl::set_no_new_privs()?;
            listener = set_filter(&mut program, flags);
        }
        let listener = listener?;
        // SAFETY: this request takes a plain number. A kernel before 6.6 refuses it, which only costs time.
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Ok(Self(listener))
    }

    /// Returns `None` once no thread with the filter is left.
    pub fn next_call(&self) -> Option<Call> {
        loop {
            let mut waits = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
            match poll(&mut waits, PollTimeout::NONE) {
                Err(Errno::EINTR) => continue,
                Ok(_) if waits[0].revents().is_some_and(|events| events.contains(PollFlags::POLLIN)) => {}
                _ => return None,
            }
            // SAFETY: the record is plain numbers, which the kernel wants zeroed, and then fills.
            let (result, notice) = unsafe {
                let mut notice: libc::seccomp_notif = std::mem::zeroed();
                (libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notice), notice)
            };
            match Errno::result(result) {
                Ok(_) => {
                    let number = notice.data.nr.into();
                    return Some(Call { id: notice.id, tid: notice.pid, number, arguments: notice.data.args });
                }
                // The caller has been interrupted or killed meanwhile.
                Err(Errno::ENOENT | Errno::EINTR) => {}
                Err(_) => return None,
            }
        }
    }

    /// A caller that has gone needs no answer, so nothing is returned.
    pub fn answer(&self, call: &Call, answer: Answer) {
        let mut response = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags: 0 };
        match answer {
            Answer::Proceed => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Answer::Done(Ok(())) => {}
            Answer::Done(Err(errno)) => response.error = -(errno as i32),
        }
        // SAFETY: the kernel only reads the record.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) };
    }
}

impl Call {
    /// Returns up to `length` bytes of the caller's memory. They are fewer where its mapping ends.
    pub fn read(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        let count = File::open(format!("/proc/{}/mem", self.tid)).ok()?.read_at(&mut bytes, address).ok()?;
        bytes.truncate(count);
        Some(bytes)
    }

    /// Returns the string that the argument with this index points to.
    pub fn string(&self, index: usize) -> Option<Vec<u8>> {
        let mut bytes = self.read(self.arguments[index], libc::PATH_MAX as usize)?;
        bytes.truncate(memchr::memchr(0, &bytes)?);
        Some(bytes)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Option<()> {
        File::options().write(true).open(format!("/proc/{}/mem", self.tid)).ok()?.write_all_at(bytes, address).ok()
    }
}
