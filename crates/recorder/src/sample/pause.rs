//! Holds a thread still with ptrace, and loses no signal and no exit status by it.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use framehop::UnwindRegsNative;
use nix::errno::Errno;

use super::{Miss, refusal};

/// A thread that is stuck in the kernel does not stop. [`reap`] lets it go when it does.
const PATIENCE: Duration = Duration::from_millis(100);

/// A thread that is stopped, and the status that said so. It goes on when this is dropped.
pub struct Pause {
    tid: u32,
    status: Option<i32>,
}

fn ptrace(request: libc::c_uint, tid: u32, address: usize, data: *mut c_void) -> nix::Result<()> {
    // SAFETY: the one request here that writes is given room for it.
    Errno::result(unsafe { libc::ptrace(request, tid, address, data) }).map(drop)
}

/// A thread that stopped on its way to take a signal must still get it.
fn release(tid: u32, status: i32) {
    let signal = if status >> 16 == 0 { libc::WSTOPSIG(status) } else { 0 };
    _ = ptrace(libc::PTRACE_DETACH, tid, 0, std::ptr::without_provenance_mut(signal as usize));
}

/// The next child or held thread that has ended, and its status.
pub fn reap() -> Option<(u32, i32)> {
    loop {
        let mut status = 0;
        // SAFETY: `status` is a valid place for the result.
        let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) };
        match pid {
            ..=0 => return None,
            _ if libc::WIFSTOPPED(status) => release(pid as u32, status),
            _ => return Some((pid as u32, status)),
        }
    }
}

/// The status of a thread's stop, if it has come. An error if the thread has ended, which is left for [`reap`].
fn stop_of(tid: u32) -> nix::Result<Option<i32>> {
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    // SAFETY: `info` is a valid place for the result, and valid as zeros.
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
    pub fn new(pid: u32, tid: u32) -> Result<Self, Miss> {
        let mut pause = Self { tid, status: None };
        match ptrace(libc::PTRACE_SEIZE, tid, 0, null_mut()) {
            // A thread that is exiting refuses too, as does one that we still hold.
            Err(Errno::EPERM) if is_held_by_other(pid, tid) => {
                return Err(Miss::Refused(refusal::of_pausing(pid)));
            }
            Ok(()) if ptrace(libc::PTRACE_INTERRUPT, tid, 0, null_mut()).is_ok() => {}
            _ => return Ok(pause),
        }
        let start = Instant::now();
        while pause.status.is_none() && start.elapsed() < PATIENCE {
            std::thread::sleep(start.elapsed().max(Duration::from_micros(20)) / 2);
            let Ok(status) = stop_of(tid) else { break };
            pause.status = status;
        }
        Ok(pause)
    }

    /// Where the thread is, and the registers to unwind it from.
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

fn is_held_by_other(pid: u32, tid: u32) -> bool {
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
