//! Runs work in a forked child that shares this process's memory but can open and write no file.
//! Work that runs forever, exhausts its memory or crashes ends only that child.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

/// The child closes descriptors below this number. The lowest free one is always used first.
const MAX_DESCRIPTORS: i32 = 4096;

/// The resources that a child may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The memory that it may allocate on top of what it inherits. Only Linux enforces this.
    pub memory_bytes: u64,
    /// The wall-clock time after which it is killed.
    pub seconds: u32,
}

/// A confined process, which is killed when this value is dropped.
#[derive(Debug)]
pub struct Child {
    pid: libc::pid_t,
}

impl Drop for Child {
    fn drop(&mut self) {
        let pid = self.pid;
        // SAFETY: a null status is allowed. The call fails if another thread has reaped the child.
        if unsafe { libc::waitpid(pid, std::ptr::null_mut(), libc::WNOHANG) } != 0 {
            return;
        }
        // SAFETY: the child is still running, so the id is still its own.
        unsafe { libc::kill(pid, libc::SIGKILL) };
        // SAFETY: a null status is allowed.
        let reap = move || unsafe { libc::waitpid(pid, std::ptr::null_mut(), 0) };
        // A large process takes a while to exit, and the caller should not wait for that.
        _ = thread::Builder::new().spawn(reap);
    }
}

/// Forks a child that calls `prepare`, applies `limits`, calls `run` and sends its result to the
/// returned socket. The child exits early if the socket is closed. If it fails or is killed, the
/// output is empty or truncated.
///
/// Only the calling thread exists in the child, and all inherited descriptors are closed. Both
/// closures may allocate and start threads, but they must not use the parent's files. If they wait
/// for one of the parent's locks or thread pools, they block until the time limit. `prepare` is the
/// last chance to open a descriptor.
pub fn spawn<State>(
    limits: Limits,
    prepare: impl FnOnce() -> State,
    run: impl FnOnce(State) -> io::Result<Vec<u8>>,
) -> io::Result<(Child, UnixStream)> {
    let (parent_end, child_end) = UnixStream::pair()?;
    // SAFETY: the C library keeps its allocator usable after a fork, and the child never returns.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            _ = catch_unwind(AssertUnwindSafe(|| {
                detach(&child_end, limits.seconds)?;
                let state = prepare();
                #[cfg(target_os = "linux")]
                limit_memory(limits.memory_bytes)?;
                forbid_files()?;
                (&child_end).write_all(&run(state)?)
            }));
            exit_now()
        }
        pid => Ok((Child { pid }, parent_end)),
    }
}

fn exit_now() -> ! {
    // SAFETY: this runs none of the parent's exit handlers or destructors.
    unsafe { libc::_exit(0) }
}

/// Drops the parent's descriptors and signal handlers, and exits on timeout or when `socket` closes.
fn detach(socket: &UnixStream, seconds: u32) -> io::Result<()> {
    let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    // SAFETY: the owners of the closed descriptors never run in this process.
    unsafe {
        for standard in 0..3 {
            libc::dup2(null.as_raw_fd(), standard);
        }
        drop(null);
        for descriptor in (3..MAX_DESCRIPTORS).filter(|&other| other != socket.as_raw_fd()) {
            libc::close(descriptor);
        }
        // The parent's handlers only wake threads that do not exist here.
        for signal in [libc::SIGALRM, libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::nice(10);
        libc::alarm(seconds);
    }
    let mut watched = socket.try_clone()?;
    thread::spawn(move || {
        _ = watched.read(&mut [0]);
        exit_now()
    });
    Ok(())
}

#[cfg(target_os = "linux")]
fn limit_memory(extra_bytes: u64) -> io::Result<()> {
    // If the machine runs out of memory first, the kernel should kill this process before others.
    _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let status = std::fs::read("/proc/self/status")?;
    let used_kib = String::from_utf8_lossy(&status).lines().find_map(|line| {
        line.strip_prefix("VmData:")?.split_whitespace().next()?.parse::<u64>().ok()
    });
    let bytes = (used_kib.unwrap_or(0) << 10) + extra_bytes;
    // SAFETY: the pointer is to a live value. The call fails only if a lower limit is in force.
    unsafe {
        libc::setrlimit(libc::RLIMIT_DATA, &libc::rlimit { rlim_cur: bytes, rlim_max: bytes })
    };
    Ok(())
}

fn forbid_files() -> io::Result<()> {
    for resource in [libc::RLIMIT_NOFILE, libc::RLIMIT_FSIZE, libc::RLIMIT_CORE] {
        // SAFETY: the pointer is to a live value.
        if unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output(seconds: u32, run: impl FnOnce(&str) -> String) -> String {
        let limits = Limits { memory_bytes: 1 << 30, seconds };
        let (_child, socket) = spawn(limits, || "state", |state| Ok(run(state).into())).unwrap();
        io::read_to_string(socket).unwrap()
    }

    #[test]
    fn the_child_gets_its_state_but_opens_no_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let open = |state: &str| format!("{state} {}", std::fs::File::open(file.path()).is_ok());
        assert_eq!(output(60, open), "state false");
    }

    #[test]
    fn the_child_is_killed_at_the_time_limit() {
        let wait = |_: &str| {
            thread::sleep(std::time::Duration::from_secs(30));
            "finished".to_owned()
        };
        assert_eq!(output(1, wait), "");
    }
}
