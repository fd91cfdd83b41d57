//! Pauses a thread with ptrace, without losing any signal or exit status.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use framehop::UnwindRegsNative;
use nix::errno::Errno;

use super::error::SampleError;
use super::permissions;

/// How long to wait for a thread to stop. One that is stuck in the kernel stops later, and [`reap`]
/// then releases it.
const TIMEOUT: Duration = Duration::from_millis(100);

/// A stopped thread and its wait status. The thread resumes when this is dropped.
pub struct Pause {
    tid: u32,
    status: Option<i32>,
}

fn ptrace(request: libc::c_uint, tid: u32, address: usize, data: *mut c_void) -> nix::Result<()> {
    // SAFETY: the only request here that writes is given a large enough buffer.
    Errno::result(unsafe { libc::ptrace(request, tid, address, data) }).map(drop)
}

/// Detaches from a thread, and redelivers the signal that it stopped for, if any.
fn release(tid: u32, status: i32) {
    let signal = if status >> 16 == 0 { libc::WSTOPSIG(status) } else { 0 };
    _ = ptrace(libc::PTRACE_DETACH, tid, 0, std::ptr::without_provenance_mut(signal as usize));
}

/// Returns the next child or traced thread that has exited, with its status.
pub fn reap() -> Option<(u32, i32)> {
    loop {
        let mut status = 0;
        // SAFETY: `status` is a valid output buffer.
        let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) };
        match pid {
            ..=0 => return None,
            _ if libc::WIFSTOPPED(status) => release(pid as u32, status),
            _ => return Some((pid as u32, status)),
        }
    }
}

/// Returns the thread's stop status if it has stopped. Fails if it has exited, which is left for
/// [`reap`].
fn stop_of(tid: u32) -> nix::Result<Option<i32>> {
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    // SAFETY: `info` is a valid output buffer, and valid as zeros.
    unsafe {
        Errno::result(libc::waitid(
            libc::P_PID,
            tid,
            info.as_mut_ptr(),
            libc::WSTOPPED | libc::WNOHANG | libc::__WALL,
        ))?;
        let info = info.assume_init();
        Ok((info.si_pid() != 0).then(|| info.si_status() << 8 | 0x7f))
    }
}

impl Pause {
    pub fn new(pid: u32, tid: u32) -> Result<Self, SampleError> {
        let mut pause = Self { tid, status: None };
        match ptrace(libc::PTRACE_SEIZE, tid, 0, null_mut()) {
            // `EPERM` is also returned for an exiting thread, and for one that we still trace.
            Err(Errno::EPERM) if has_other_tracer(pid, tid) => {
                return Err(SampleError::Denied(permissions::pause_denied(pid)));
            }
            Ok(()) if ptrace(libc::PTRACE_INTERRUPT, tid, 0, null_mut()).is_ok() => {}
            _ => return Ok(pause),
        }
        let start = Instant::now();
        while pause.status.is_none() && start.elapsed() < TIMEOUT {
            std::thread::sleep(start.elapsed().max(Duration::from_micros(20)) / 2);
            let Ok(status) = stop_of(tid) else { break };
            pause.status = status;
        }
        Ok(pause)
    }

    /// The thread's program counter, and the registers needed to unwind it.
    pub fn registers(&self) -> Option<(u64, UnwindRegsNative)> {
        let mut all = MaybeUninit::<libc::user_regs_struct>::zeroed();
        let mut room =
            libc::iovec { iov_base: all.as_mut_ptr().cast(), iov_len: size_of_val(&all) };
        ptrace(
            libc::PTRACE_GETREGSET,
            self.tid,
            libc::NT_PRSTATUS as usize,
            (&raw mut room).cast(),
        )
        .ok()?;
        // SAFETY: registers are plain numbers.
        let all = unsafe { all.assume_init() };
        #[cfg(target_arch = "x86_64")]
        return Some((all.rip, UnwindRegsNative::new(all.rip, all.rsp, all.rbp)));
        #[cfg(target_arch = "aarch64")]
        return Some((all.pc, UnwindRegsNative::new(all.regs[30], all.sp, all.regs[29])));
    }
}

fn has_other_tracer(pid: u32, tid: u32) -> bool {
    let task = procfs::process::Process::new(pid as i32)
        .and_then(|process| process.task_from_tid(tid as i32));
    task.and_then(|task| task.status()).is_ok_and(|status| {
        status.vmsize.is_some() && status.tracerpid != std::process::id() as i32
    })
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.status.into_iter().for_each(|status| release(self.tid, status));
    }
}
