//! Runs a query in a forked child, which shares the trace's memory. So a query that runs for ever,
//! exhausts its memory or crashes ends that child alone, and the kernel refuses it any file.
//!
//! Of the server's threads, the child has only the one that forked. It may allocate, which the C
//! library makes safe, and start threads; but it must use no lock and no pool of the server's.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use serde_json::json;
use tracewell_model::Trace;
use tracewell_sql::Database;

const MOST_ROWS: usize = 1000;
const MOST_SECONDS: u32 = 600;
/// Descriptors are numbered from the least that is free, and a server has few.
const DESCRIPTORS: i32 = 4096;

/// How many bytes a query may allocate.
pub fn budget(trace: &Trace) -> u64 {
    let events = trace.slices.ts.len() + trace.samples.ts.len() + trace.counters.ts.len();
    2_000_000_000 + 256 * events as u64
}

/// Ends the query when it is dropped, whatever state the query is in.
pub struct Child(libc::pid_t);

impl Drop for Child {
    fn drop(&mut self) {
        let pid = self.0;
        // SAFETY: a null status is allowed. Under `record --view`, the recorder may have waited first.
        if unsafe { libc::waitpid(pid, std::ptr::null_mut(), libc::WNOHANG) } != 0 {
            return;
        }
        // SAFETY: the child still runs, so the id is its own.
        unsafe { libc::kill(pid, libc::SIGKILL) };
        // SAFETY: a null status is allowed.
        tokio::task::spawn_blocking(move || unsafe { libc::waitpid(pid, std::ptr::null_mut(), 0) });
    }
}

/// The child writes `{"Ok": rows}` or `{"Err": text}` to the socket, and ends with the server.
pub fn start(trace: Arc<Trace>, sql: &str) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    // SAFETY: the child keeps to what the module's comment allows, and never returns.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            _ = catch_unwind(AssertUnwindSafe(|| answer(trace, sql, theirs)));
            leave()
        }
        pid => Ok((Child(pid), ours)),
    }
}

fn leave() -> ! {
    // SAFETY: it runs none of the server's handlers or destructors.
    unsafe { libc::_exit(0) }
}

fn answer(trace: Arc<Trace>, sql: &str, socket: UnixStream) -> io::Result<()> {
    let quiet = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    // SAFETY: the owners of the descriptors that are closed never run in this process.
    unsafe {
        (0..3).for_each(|it| _ = libc::dup2(quiet.as_raw_fd(), it));
        drop(quiet);
        (3..DESCRIPTORS).filter(|&it| it != socket.as_raw_fd()).for_each(|it| _ = libc::close(it));
        // The server's handlers only wake threads that are not here.
        for signal in [libc::SIGALRM, libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::nice(10);
        libc::alarm(MOST_SECONDS);
    }
    let mut watched = socket.try_clone()?;
    thread::spawn(move || {
        _ = watched.read(&mut [0]);
        leave()
    });
    let budget = budget(&trace);
    let database =
        Database::with_thread_start(trace, adopt_thread).map_err(|error| error.to_string());
    confine(budget)?;
    // Planning recurses, so it needs a large stack.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(64 << 20).build();
    let run = || database?.preview(sql, MOST_ROWS).map_err(|error| error.to_string());
    let result = pool.map_err(io::Error::other)?.install(run);
    (&socket).write_all(json!(result).to_string().as_bytes())
}

/// Makes this thread a pool of its own. Its parallel work would otherwise wait for the server's pool.
fn adopt_thread() {
    std::mem::forget(rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build());
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn confine(budget: u64) -> io::Result<()> {
    let limit = |resource, most: u64| {
        // SAFETY: the pointer is to a live value.
        match unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most }) }
        {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    #[cfg(target_os = "linux")]
    {
        // Where the machine has less to give, the kernel is to end the query first.
        _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        let status = procfs::process::Process::myself().and_then(|process| process.status());
        let used = status.map_err(io::Error::other)?.vmdata.unwrap_or(0) << 10;
        // It fails only if a lower limit is in force.
        _ = limit(libc::RLIMIT_DATA, used + budget);
    }
    [libc::RLIMIT_NOFILE, libc::RLIMIT_FSIZE, libc::RLIMIT_CORE]
        .into_iter()
        .try_for_each(|it| limit(it, 0))
}
