//! Checks access to other processes, and explains what to change when the system denies it.

use std::io::{self, IoSliceMut};

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::{Pid, geteuid};
use procfs::process::Process;

use crate::Error;

/// Reads an integer setting under `/proc/sys/kernel`.
pub fn read_sysctl(name: &str) -> Option<i32> {
    std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

pub fn check_exists(pid: u32) -> Result<(), Error> {
    match Process::new(pid as i32).and_then(|process| process.status()) {
        // A leader that has exited before its other threads is a zombie too.
        Ok(status) if status.state.starts_with(['Z', 'X']) && status.threads == 1 => {
            Err(Error::ProcessExited(pid))
        }
        Ok(status) if status.tgid == status.pid => Ok(()),
        Ok(status) => Err(Error::NotAProcess { tid: pid, pid: status.tgid as u32 }),
        Err(_) => Err(Error::NoProcess(pid)),
    }
}

/// Reads as much of another process's memory as is mapped.
pub fn read(pid: u32, address: u64, into: &mut [u8]) -> nix::Result<usize> {
    let from = RemoteIoVec { base: address as usize, len: into.len() };
    process_vm_readv(Pid::from_raw(pid as i32), &mut [IoSliceMut::new(into)], &[from])
}

/// Why a process's memory may not be read, if so.
pub fn read_denied(pid: u32) -> Option<String> {
    matches!(read(pid, 0, &mut [0]), Err(Errno::EPERM | Errno::ENOSYS)).then(|| {
        let owner = Process::new(pid as i32).and_then(|process| process.status()).map(|status| status.euid);
        let is_root = geteuid().is_root();
        let fix = match read_sysctl("yama/ptrace_scope") {
            _ if !is_root && owner.is_ok_and(|owner| owner != geteuid().as_raw()) => {
                "it belongs to another user, and ptrace is refused; run tracewell as that user, or with sudo".into()
            }
            Some(3) => "kernel.yama.ptrace_scope is 3, which only a reboot with a lower value undoes".into(),
            Some(scope @ 1..) if !is_root => format!(
                "kernel.yama.ptrace_scope is {scope}; run `sudo sysctl kernel.yama.ptrace_scope=0`{}",
                if scope == 1 { ", or start the program with `tracewell record --`" } else { "" }
            ),
            _ => "ptrace is refused; use sudo, and in a container `--cap-add SYS_PTRACE`".into(),
        };
        format!("its stacks cannot be read: {fix}")
    })
}

/// Why a thread may not be paused.
pub fn pause_denied(pid: u32) -> String {
    match Process::new(pid as i32)
        .and_then(|process| process.status())
        .map_or(0, |status| status.tracerpid)
    {
        0 => format!(
            "process {pid} cannot be paused, since ptrace is refused; leave out --blocking and --native"
        ),
        tracer => format!(
            "process {pid} cannot be paused while process {tracer} traces it; leave out --blocking and --native"
        ),
    }
}

/// Why the kernel takes no samples, unless that is because the process has ended.
pub fn perf_denied(error: &io::Error) -> Option<String> {
    let fix = match read_sysctl("perf_event_paranoid") {
        _ if error.raw_os_error() == Some(libc::ESRCH) => return None,
        Some(level @ 3..) => format!("kernel.perf_event_paranoid is {level}; run `sudo sysctl kernel.perf_event_paranoid=2`"),
        _ => "try `sudo sysctl kernel.perf_event_paranoid=1` and a higher kernel.perf_event_mlock_kb, and in a container `--cap-add PERFMON`".into(),
    };
    Some(format!(
        "the kernel takes no samples of it ({error}): {fix}. Or add --blocking, which pauses it for each"
    ))
}
