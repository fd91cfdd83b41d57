//! Holds a thread that received a fatal signal until the recorder has read its stacks, and then
//! lets the signal take its normal course.
//!
//! Some runtimes fault as part of normal operation. So once the program has survived a fault, its
//! own handler runs first, and a fault is reported only if that handler restores the default
//! action.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, sigaction, siginfo_t};
use tracewell_journal::{CrashReport, PendingCrash, monotonic_ns};

use crate::signal::{handler_of, take_default_action};
use crate::{panic, session, sigbus, signal_stack};

const SIGNALS: [c_int; 6] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP];
/// How long a thread waits for a recorder that does not answer.
const TIMEOUT_NS: u64 = 3_000_000_000;
/// At most this many faults are reported before the program's handler runs, because a handler that
/// uses `longjmp` never reveals that the program survived.
const MAX_EARLY: u32 = 3;

/// A signal's previous action. It is written once, before our handler is installed.
struct PreviousAction(UnsafeCell<MaybeUninit<sigaction>>);

// SAFETY: the value is written once, before anything can read it.
unsafe impl Sync for PreviousAction {}

static PREVIOUS_ACTIONS: [PreviousAction; SIGNALS.len()] =
    [const { PreviousAction(UnsafeCell::new(MaybeUninit::zeroed())) }; _];
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
/// How many faults have been reported before the program's handler saw them.
static EARLY: AtomicU32 = AtomicU32::new(0);
/// The pid of the process that is reporting a crash. Other threads that fault meanwhile must not
/// terminate it.
static REPORTING: AtomicU32 = AtomicU32::new(0);

pub fn install() {
    signal_stack::ensure();
    if IS_INSTALLED.swap(true, SeqCst) {
        return;
    }
    for (signal, previous) in SIGNALS.into_iter().zip(&PREVIOUS_ACTIONS) {
        // SAFETY: nothing reads `previous` yet. The handler runs as the program's would have: on
        // its stack, with its mask.
        unsafe {
            let previous = previous.0.get().cast::<sigaction>();
            if sigaction(signal, null(), previous) == 0 && (*previous).sa_sigaction != libc::SIG_IGN
            {
                let is_default = (*previous).sa_sigaction == libc::SIG_DFL;
                let sa_flags = libc::SA_SIGINFO
                    | if is_default { libc::SA_ONSTACK } else { (*previous).sa_flags };
                sigaction(
                    signal,
                    &sigaction {
                        sa_sigaction: handle as *const () as usize,
                        sa_flags,
                        ..*previous
                    },
                    null_mut(),
                );
            }
        }
    }
}

unsafe extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(at) = SIGNALS.iter().position(|&known| known == signal) else { return };
    // SAFETY: the kernel, or a handler that passes on what the kernel gave, has filled `info` and
    // `context`. The program's handler is called as it asked to be.
    unsafe {
        if sigbus::recover_journal_fault(signal, info.as_ref()) {
            return;
        }
        let previous = (*PREVIOUS_ACTIONS[at].0.get()).assume_init_ref();
        let crash =
            crash_report(signal, info.as_ref(), context.cast::<libc::ucontext_t>().as_ref());
        if previous.sa_sigaction == libc::SIG_DFL {
            report(&crash);
            return take_default_action(signal, info.as_ref());
        }
        let is_early = EARLY
            .fetch_update(SeqCst, SeqCst, |count| (count < MAX_EARLY).then_some(count + 1))
            .is_ok();
        if is_early {
            report(&crash);
        }
        handler_of(previous)(signal, info, context);
        let mut now = MaybeUninit::<sigaction>::zeroed();
        sigaction(signal, null(), now.as_mut_ptr());
        let is_deadly = signal == SIGABRT || now.assume_init().sa_sigaction == libc::SIG_DFL;
        if is_deadly && !is_early {
            report(&crash);
        } else if !is_deadly && is_early {
            EARLY.store(MAX_EARLY, SeqCst);
            report(&CrashReport::default());
        }
    }
}

fn crash_report(
    signal: c_int,
    info: Option<&siginfo_t>,
    context: Option<&libc::ucontext_t>,
) -> CrashReport {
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
    CrashReport {
        tid: 0,
        signal: signal as u64,
        // SAFETY: a fault in memory has this field.
        address: info
            .filter(has_address)
            .map_or(0, |info| (unsafe { info.si_addr() }.addr() as u64).wrapping_add(1)),
        registers: context.map(registers).unwrap_or_default(),
    }
}

fn report(crash: &CrashReport) {
    panic::guard(|| crate::preserving_errno(|| wait_for_recorder(*crash)));
}

fn wait_for_recorder(crash: CrashReport) {
    let Some(session) = session::current() else { return };
    let Some(pid) = session.outer_pid() else { return };
    let (journal, deadline) = (&session.journal, monotonic_ns() + TIMEOUT_NS);
    let crash = &CrashReport { tid: session.tid(), ..crash };
    let wait_until = |is_done: &dyn Fn() -> bool| {
        while !is_done() && monotonic_ns() < deadline && journal.has_recorder() {
            std::thread::sleep(Duration::from_millis(1));
        }
    };
    if REPORTING.swap(pid, SeqCst) == pid {
        return wait_until(&|| REPORTING.load(SeqCst) != pid);
    }
    let ours = PendingCrash { pid, address: std::ptr::from_ref(crash).addr() as u64 };
    wait_until(&|| journal.post_crash(pid, crash));
    wait_until(&|| journal.pending_crash() != Some(ours));
    journal.acknowledge_crash(ours);
    REPORTING.store(0, SeqCst);
}
