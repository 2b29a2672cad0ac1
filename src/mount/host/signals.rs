//! Lets the command have its signals and its ending as if no host stood above it.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, sigaction};
use nix::unistd::Pid;

const PASSED_ON: [Signal; 6] =
    [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGUSR1, Signal::SIGUSR2];

/// The command's pid while it runs, and a signal that came before that.
static CHILD: AtomicI32 = AtomicI32::new(0);
static EARLY: AtomicI32 = AtomicI32::new(0);

extern "C" fn pass_on(signal: libc::c_int, about: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel gives a valid record, and `kill` may be called in a handler.
    unsafe {
        match CHILD.load(Ordering::SeqCst) {
            0 => EARLY.store(signal, Ordering::SeqCst),
            // The terminal has sent its own to the command too.
            child if (*about).si_code != libc::SI_KERNEL => drop(libc::kill(child, signal)),
            _ => {}
        }
    }
}

/// Afterwards these signals do nothing, so that none cuts the landing of the command's changes short.
pub fn run_passing_on(command: &mut Command) -> std::io::Result<ExitStatus> {
    let action = SigAction::new(SigHandler::SigAction(pass_on), SaFlags::SA_RESTART, SigSet::empty());
    for signal in PASSED_ON {
        // SAFETY: the handler only touches atomics and calls `kill`.
        let earlier = unsafe { sigaction(signal, &action) }?;
        if matches!(earlier.handler(), SigHandler::SigIgn) {
            // SAFETY: it runs no code. The command inherits it, as under `nohup`.
            unsafe { sigaction(signal, &earlier) }?;
        }
    }
    let mut child = command.spawn()?;
    CHILD.store(child.id().cast_signed(), Ordering::SeqCst);
    if let Ok(signal) = Signal::try_from(EARLY.load(Ordering::SeqCst)) {
        kill(Pid::from_raw(child.id().cast_signed()), signal)?;
    }
    let status = child.wait()?;
    CHILD.store(0, Ordering::SeqCst);
    Ok(status)
}

/// Dies of the command's signal, so that a shell stops its loop at Ctrl-C.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    ExitCode::from(128 + signal as u8)
}
