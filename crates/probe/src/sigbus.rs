//! Handles the SIGBUS that a mapping of a truncated journal raises, so that the program never sees
//! it.
//!
//! The program may install its own handler or block the signal at any time. So the probe reinstalls
//! its handler before it accesses the journal, and forwards every other SIGBUS to the handler that
//! it replaced.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libc::{SIG_DFL, SIG_IGN, SIGBUS, sigaction, siginfo_t, sigset_t};

use crate::signal::{Handler, handler_of, is_sent_by_process, take_default_action};

/// One handler for each action that the program has set. The program's handler may chain to an
/// earlier one of ours, which must then continue down the chain instead of looping.
const HANDLERS: [Handler; 12] = [
    handle::<0>,
    handle::<1>,
    handle::<2>,
    handle::<3>,
    handle::<4>,
    handle::<5>,
    handle::<6>,
    handle::<7>,
    handle::<8>,
    handle::<9>,
    handle::<10>,
    handle::<11>,
];

/// The action that each handler replaced.
static PREVIOUS_ACTIONS: [OnceLock<sigaction>; HANDLERS.len()] = [const { OnceLock::new() }; _];

/// The thread may access the journal while this guard exists.
pub struct SigbusGuard {
    /// Whether SIGBUS had to be unblocked, because a blocked fault kills the process. It is blocked
    /// again on drop.
    pub has_unblocked: bool,
}

impl SigbusGuard {
    pub fn new() -> Self {
        crate::preserving_errno(|| {
            install_handler();
            // SAFETY: both calls only fill the set.
            let must_unblock = has_sigbus(|set| unsafe { libc::pthread_sigmask(0, null(), set) })
                && !has_sigbus(|set| unsafe { libc::sigpending(set) });
            if must_unblock {
                mask(libc::SIG_UNBLOCK);
            }
            Self { has_unblocked: must_unblock }
        })
    }
}

impl Drop for SigbusGuard {
    #[inline]
    fn drop(&mut self) {
        if self.has_unblocked {
            mask(libc::SIG_BLOCK);
        }
    }
}

fn has_sigbus(fill: impl FnOnce(*mut sigset_t) -> c_int) -> bool {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: zeros are an empty set.
    fill(set.as_mut_ptr()) == 0 && unsafe { libc::sigismember(set.as_ptr(), SIGBUS) } == 1
}

fn mask(how: c_int) {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: zeros are an empty set.
    unsafe {
        libc::sigaddset(set.as_mut_ptr(), SIGBUS);
        libc::pthread_sigmask(how, set.as_ptr(), null_mut());
    }
}

/// Installs `action` unless it is null, and returns the previous action.
fn exchange(action: *const sigaction) -> sigaction {
    let mut before = MaybeUninit::zeroed();
    // SAFETY: an action of ours is valid, as is one that the kernel has given, and as are zeros.
    unsafe {
        sigaction(SIGBUS, action, before.as_mut_ptr());
        before.assume_init()
    }
}

fn install_handler() {
    let is_ours =
        |action: &sigaction| HANDLERS.iter().any(|&ours| ours as usize == action.sa_sigaction);
    let previous = exchange(null());
    if is_ours(&previous) {
        return;
    }
    let is_same = |other: &sigaction| {
        (other.sa_sigaction, other.sa_flags) == (previous.sa_sigaction, previous.sa_flags)
    };
    let Some(layer) =
        PREVIOUS_ACTIONS.iter().position(|slot| is_same(slot.get_or_init(|| previous)))
    else {
        return;
    };
    let flags = match previous.sa_sigaction {
        SIG_DFL | SIG_IGN => libc::SA_ONSTACK | libc::SA_RESTART,
        _ => previous.sa_flags & !libc::SA_RESETHAND,
    };
    let (sa_sigaction, sa_flags) = (HANDLERS[layer] as usize, flags | libc::SA_SIGINFO);
    let replaced = exchange(&sigaction { sa_sigaction, sa_flags, ..previous });
    // Another thread installed a handler in the meantime, so restore that one.
    if !is_same(&replaced) && !is_ours(&replaced) {
        exchange(&replaced);
    }
}

/// Recovers from the signal if it is a fault in the journal, and returns whether it did.
pub fn recover_journal_fault(signal: c_int, info: Option<&siginfo_t>) -> bool {
    let recover_from_sigbus = |info: &siginfo_t| {
        // SAFETY: a memory fault sets this field.
        let address = unsafe { info.si_addr() }.addr();
        crate::preserving_errno(|| tracewell_journal::recover_from_sigbus(address))
    };
    let info = info.filter(|info| signal == SIGBUS && info.si_code == libc::BUS_ADRERR);
    crate::panic::guard(|| info.is_some_and(recover_from_sigbus)).unwrap_or(false)
}

unsafe extern "C" fn handle<const LAYER: usize>(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: the kernel, or a handler that passes on what the kernel gave, has filled `info` and
    // `context`.
    unsafe {
        let Some(previous) =
            PREVIOUS_ACTIONS[LAYER].get().filter(|_| !recover_journal_fault(signal, info.as_ref()))
        else {
            return;
        };
        match previous.sa_sigaction {
            SIG_IGN if is_sent_by_process(info.as_ref()) => {}
            SIG_DFL | SIG_IGN => take_default_action(signal, info.as_ref()),
            _ => {
                if previous.sa_flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, SIG_DFL);
                }
                handler_of(previous)(signal, info, context);
            }
        }
    }
}
