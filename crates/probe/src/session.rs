//! The journal that this process has joined.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, Once, RwLock};

use tracewell_journal::{Identity, Journal, OpenError, Runtime, Stream};

use crate::panic;
use crate::shield::Shield;

/// How many half-filled chunks of ended threads are kept for new ones.
const MOST_SPARES: usize = 16;

/// Changes when a journal is joined or left, and in a forked child. Threads then start afresh.
pub static EPOCH: AtomicU32 = AtomicU32::new(0);

static CURRENT: RwLock<Option<Arc<Session>>> = RwLock::new(None);
static SESSIONS: AtomicU32 = AtomicU32::new(0);
static GUEST: AtomicU32 = AtomicU32::new(0);

pub struct Session {
    /// Tells it from the others of this process, from 1.
    pub number: u32,
    pub journal: Arc<Journal>,
    /// As it was given. On another machine, the journal lies beside it.
    pub path: PathBuf,
    /// The run that the environment named.
    pub run: Option<u32>,
    /// A pid, and below it the id of that process.
    process: AtomicU64,
    /// A pid, and below it the one that the recorder knows that process by, or 0.
    outer_pid: AtomicU64,
    spares: Mutex<Vec<Stream>>,
}

/// A session whose journal may be touched. It is held briefly, and on one thread.
pub struct Shielded {
    session: Arc<Session>,
    _shield: Shield,
}

impl Shielded {
    pub fn new(session: Arc<Session>) -> Self {
        Self { session, _shield: Shield::new() }
    }
}

impl Deref for Shielded {
    type Target = Arc<Session>;

    fn deref(&self) -> &Arc<Session> {
        &self.session
    }
}

pub fn current() -> Option<Shielded> {
    unshielded().map(Shielded::new)
}

/// No lock is ever waited for, since a fork may have left it held.
pub fn unshielded() -> Option<Arc<Session>> {
    CURRENT.try_read().ok()?.clone()
}

pub fn join(path: &Path) -> Result<Shielded, OpenError> {
    let journal = match Journal::open_inherited(path) {
        Err(OpenError::OtherHost(settings)) => Journal::beside(path, *settings),
        journal => journal,
    }?;
    let session = Arc::new(Session {
        number: SESSIONS.fetch_add(1, Relaxed) + 1,
        journal: Arc::new(journal),
        path: path.into(),
        run: Journal::inherited_run(path),
        process: AtomicU64::new(0),
        outer_pid: AtomicU64::new(0),
        spares: Mutex::default(),
    });
    static AT_FORK: Once = Once::new();
    // SAFETY: the handler is async-signal-safe, and this library is never unloaded.
    AT_FORK.call_once(|| unsafe { _ = libc::pthread_atfork(None, None, Some(start_afresh)) });
    let session = Shielded::new(session);
    if panic::is_off() {
        panic::explain(&session.journal);
    } else {
        replace(Some(session.clone()));
    }
    Ok(session)
}

pub fn leave() {
    replace(None);
}

fn replace(session: Option<Arc<Session>>) {
    let journal = session.as_ref().map(|session| &session.journal);
    let guest = journal
        .filter(|journal| journal.other_namespace().is_none())
        .and_then(|journal| journal.settings().guest);
    GUEST.store(guest.unwrap_or(0), SeqCst);
    let attempt = |_| CURRENT.try_write().inspect_err(|_| std::thread::yield_now()).ok();
    if let Some(mut current) = (0..1000).find_map(attempt) {
        *current = session;
    }
    start_afresh();
}

extern "C" fn start_afresh() {
    EPOCH.fetch_add(1, SeqCst);
    if let guest @ 1.. = GUEST.load(Relaxed) {
        // SAFETY: this only names who may read this process. Without Yama it fails, and is not needed.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(guest), 0, 0, 0) };
    }
}

/// Says in the journal why something is missing.
pub fn note(journal: &Journal, kind: &str, message: &str) {
    let message = format!("{}: {message}", Identity::of(std::process::id()).name);
    journal.leave_note(kind, &message);
}

impl Session {
    /// The id of this process, which is defined at its first event.
    pub fn process(&self) -> u64 {
        let (pid, known) = (std::process::id(), self.process.load(Relaxed));
        if known >> 32 == u64::from(pid) {
            return known & 0xffff_ffff;
        }
        let mut identity = Identity::of(pid);
        match self.outer_pid() {
            Some(outer) => identity.pid = outer,
            // It must not be taken for another namespace's process with the same pid.
            None => identity.started |= self.journal.other_namespace().unwrap_or(0) << 40,
        }
        let id = u64::from(self.journal.define(|id| identity.record(id, false)));
        let first =
            self.process.compare_exchange(known, u64::from(pid) << 32 | id, Relaxed, Relaxed);
        first.map_or_else(|other| other & 0xffff_ffff, |_| id)
    }

    /// The pid that the recorder knows this process by, which differs in a container.
    pub fn outer_pid(&self) -> Option<u32> {
        let (pid, mut known) = (u64::from(std::process::id()), self.outer_pid.load(Relaxed));
        if known >> 32 != pid {
            known = pid << 32 | u64::from(self.journal.own_pid().unwrap_or(0));
            self.outer_pid.store(known, Relaxed);
        }
        Some(known as u32).filter(|&outer| outer != 0)
    }

    /// Likewise for the main thread. Other threads know only their own ids.
    pub fn tid(&self) -> u64 {
        let tid = crate::tid();
        (tid == std::process::id()).then(|| self.outer_pid()).flatten().unwrap_or(tid).into()
    }

    #[inline(always)]
    pub fn wants(&self, runtime: Runtime) -> bool {
        self.journal.settings().runtimes.has(runtime)
    }

    pub fn keep_spare(&self, stream: Stream) {
        if let Some(mut spares) = self.spares.try_lock().ok().filter(|it| it.len() < MOST_SPARES) {
            spares.push(stream);
        }
    }

    pub fn take_spare(&self) -> Option<Stream> {
        let mut spares = self.spares.try_lock().ok()?;
        spares.retain(Stream::is_own);
        spares.pop()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _shield = Shield::new();
        self.spares = Mutex::default();
    }
}
