//! Holds a thread that has taken a deadly signal until the recorder has read its stacks, and then lets the
//! signal do what it would have done.
//!
//! Some runtimes take faults in their ordinary work. So once the program has survived one, its handler goes
//! first, and a fault is reported only if that handler has given up by restoring the default.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, sigaction, siginfo_t};
use tracewell_journal::{Alarm, monotonic_ns};

use crate::{panic, session, shield, signal_stack};

pub type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

const SIGNALS: [c_int; 6] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP];
/// How long a thread waits for a recorder that does not answer.
const PATIENCE_NS: u64 = 3_000_000_000;
/// A handler that jumps out never tells us that the program lives on, so only this many are reported at once.
const MOST_EARLY: u32 = 3;

/// What each signal did before. It is written once, before our handler is set.
struct Before(UnsafeCell<MaybeUninit<sigaction>>);

// SAFETY: see above.
unsafe impl Sync for Before {}

static BEFORE: [Before; SIGNALS.len()] =
    [const { Before(UnsafeCell::new(MaybeUninit::zeroed())) }; _];
static IS_WATCHING: AtomicBool = AtomicBool::new(false);
/// How many faults have been reported before the program's handler saw them.
static EARLY: AtomicU32 = AtomicU32::new(0);
/// The process whose thread is waiting. Others that fault meanwhile must not end it.
static REPORTING: AtomicU32 = AtomicU32::new(0);

pub fn watch() {
    signal_stack::provide();
    if IS_WATCHING.swap(true, SeqCst) {
        return;
    }
    for (signal, before) in SIGNALS.into_iter().zip(&BEFORE) {
        // SAFETY: nothing reads `before` yet. The handler runs as the program's would have: on its stack, with its mask.
        unsafe {
            let before = before.0.get().cast::<sigaction>();
            if sigaction(signal, null(), before) == 0 && (*before).sa_sigaction != libc::SIG_IGN {
                let is_default = (*before).sa_sigaction == libc::SIG_DFL;
                let sa_flags = libc::SA_SIGINFO
                    | if is_default { libc::SA_ONSTACK } else { (*before).sa_flags };
                sigaction(
                    signal,
                    &sigaction { sa_sigaction: handle as *const () as usize, sa_flags, ..*before },
                    null_mut(),
                );
            }
        }
    }
}

unsafe extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(at) = SIGNALS.iter().position(|&known| known == signal) else { return };
    // SAFETY: the kernel, or a handler that passes on what the kernel gave, has filled `info` and `context`.
    // The program's handler is called as it asked to be.
    unsafe {
        if shield::absorbs(signal, info.as_ref()) {
            return;
        }
        let before = (*BEFORE[at].0.get()).assume_init_ref();
        let alarm = alarm(signal, info.as_ref(), context.cast::<libc::ucontext_t>().as_ref());
        if before.sa_sigaction == libc::SIG_DFL {
            report(&alarm);
            return die(signal, info.as_ref());
        }
        let is_early = EARLY
            .fetch_update(SeqCst, SeqCst, |count| (count < MOST_EARLY).then_some(count + 1))
            .is_ok();
        if is_early {
            report(&alarm);
        }
        handler_of(before)(signal, info, context);
        let mut now = MaybeUninit::<sigaction>::zeroed();
        sigaction(signal, null(), now.as_mut_ptr());
        let is_deadly = signal == SIGABRT || now.assume_init().sa_sigaction == libc::SIG_DFL;
        if is_deadly && !is_early {
            report(&alarm);
        } else if !is_deadly && is_early {
            EARLY.store(MOST_EARLY, SeqCst);
            report(&Alarm::default());
        }
    }
}

/// # Safety
/// `action` must have a function. One without SA_SIGINFO ignores the other arguments, which the kernel passes too.
pub unsafe fn handler_of(action: &sigaction) -> Handler {
    // SAFETY: by the caller's word.
    unsafe { std::mem::transmute::<usize, Handler>(action.sa_sigaction) }
}

/// Whether a process has sent the signal, so that it is no fault.
pub fn is_sent(info: Option<&siginfo_t>) -> bool {
    info.is_none_or(|info| info.si_code <= 0)
}

/// Has the signal take its default action, at the latest as the handler returns.
pub fn die(signal: c_int, info: Option<&siginfo_t>) {
    // SAFETY: no code of ours runs.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        // A fault comes again by itself, so that a core dump shows it as it was.
        if signal == SIGTRAP || is_sent(info) {
            libc::raise(signal);
        }
    }
}

fn alarm(signal: c_int, info: Option<&siginfo_t>, context: Option<&libc::ucontext_t>) -> Alarm {
    let registers = |context: &libc::ucontext_t| {
        let all = &context.uc_mcontext;
        #[cfg(target_arch = "x86_64")]
        return [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP, libc::REG_RIP]
            .map(|at| all.gregs[at as usize] as u64);
        #[cfg(target_arch = "aarch64")]
        return [all.pc, all.sp, all.regs[29], all.regs[30]];
    };
    let has_address = |info: &&siginfo_t| {
        [SIGSEGV, SIGBUS].contains(&signal) && (1..libc::SI_KERNEL).contains(&info.si_code)
    };
    Alarm {
        tid: 0,
        signal: signal as u64,
        // SAFETY: a fault in memory has this field.
        address: info
            .filter(has_address)
            .map_or(0, |info| (unsafe { info.si_addr() }.addr() as u64).wrapping_add(1)),
        registers: context.map(registers).unwrap_or_default(),
    }
}

fn report(alarm: &Alarm) {
    panic::guard(|| crate::keeping_errno(|| wait_for_recorder(*alarm)));
}

fn wait_for_recorder(alarm: Alarm) {
    let Some(session) = session::current() else { return };
    let Some(pid) = session.outer_pid() else { return };
    let (journal, deadline) = (&session.journal, monotonic_ns() + PATIENCE_NS);
    let alarm = &Alarm { tid: session.tid(), ..alarm };
    let wait_until = |is_done: &dyn Fn() -> bool| {
        while !is_done() && monotonic_ns() < deadline && journal.has_recorder() {
            std::thread::sleep(Duration::from_millis(1));
        }
    };
    if REPORTING.swap(pid, SeqCst) == pid {
        return wait_until(&|| REPORTING.load(SeqCst) != pid);
    }
    let ours = (pid, std::ptr::from_ref(alarm).addr() as u64);
    wait_until(&|| journal.raise(pid, alarm));
    wait_until(&|| journal.alarm() != Some(ours));
    journal.dismiss(ours);
    REPORTING.store(0, SeqCst);
}
