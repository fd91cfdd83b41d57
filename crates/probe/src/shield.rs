//! Keeps from the program the SIGBUS that a mapping of a truncated journal raises.
//!
//! The program may set its own handler, or block the signal, at any time. So before the journal is touched,
//! ours is put on top again, and passes every other SIGBUS to the handler that it found.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libc::{SIG_DFL, SIG_IGN, SIGBUS, sigaction, siginfo_t, sigset_t};

use crate::fault::{self, Handler};

/// One for each action that the program has set. Its handler may pass a signal to the one of ours that it
/// replaced, which must then go on down, and not back up.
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

/// The action beneath each handler.
static BENEATH: [OnceLock<sigaction>; HANDLERS.len()] = [const { OnceLock::new() }; _];

/// While this lives, the thread may touch the journal.
pub struct Shield {
    /// The thread had blocked SIGBUS, so that a fault would kill it. It is blocked again afterwards.
    pub has_unblocked: bool,
}

impl Shield {
    pub fn new() -> Self {
        crate::keeping_errno(|| {
            go_on_top();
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

impl Drop for Shield {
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

/// Sets the action, unless it is null, and returns the one before.
fn exchange(action: *const sigaction) -> sigaction {
    let mut before = MaybeUninit::zeroed();
    // SAFETY: an action of ours is valid, as is one that the kernel has given, and as are zeros.
    unsafe {
        sigaction(SIGBUS, action, before.as_mut_ptr());
        before.assume_init()
    }
}

fn go_on_top() {
    let is_ours =
        |action: &sigaction| HANDLERS.iter().any(|&ours| ours as usize == action.sa_sigaction);
    let theirs = exchange(null());
    if is_ours(&theirs) {
        return;
    }
    let is_same = |other: &sigaction| {
        (other.sa_sigaction, other.sa_flags) == (theirs.sa_sigaction, theirs.sa_flags)
    };
    let Some(layer) = BENEATH.iter().position(|slot| is_same(slot.get_or_init(|| theirs))) else {
        return;
    };
    let flags = match theirs.sa_sigaction {
        SIG_DFL | SIG_IGN => libc::SA_ONSTACK | libc::SA_RESTART,
        _ => theirs.sa_flags & !libc::SA_RESETHAND,
    };
    let (sa_sigaction, sa_flags) = (HANDLERS[layer] as usize, flags | libc::SA_SIGINFO);
    let replaced = exchange(&sigaction { sa_sigaction, sa_flags, ..theirs });
    // Another thread has set one in between.
    if !is_same(&replaced) && !is_ours(&replaced) {
        exchange(&replaced);
    }
}

/// Whether the signal is a fault in the journal, which has now been mended.
pub fn absorbs(signal: c_int, info: Option<&siginfo_t>) -> bool {
    let rescue = |info: &siginfo_t| {
        // SAFETY: a fault in memory has this field.
        crate::keeping_errno(|| tracewell_journal::rescue(unsafe { info.si_addr() }.addr()))
    };
    let info = info.filter(|info| signal == SIGBUS && info.si_code == libc::BUS_ADRERR);
    crate::panic::guard(|| info.is_some_and(rescue)).unwrap_or(false)
}

unsafe extern "C" fn handle<const LAYER: usize>(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: the kernel, or a handler that passes on what the kernel gave, has filled `info` and `context`.
    unsafe {
        let Some(theirs) = BENEATH[LAYER].get().filter(|_| !absorbs(signal, info.as_ref())) else {
            return;
        };
        match theirs.sa_sigaction {
            SIG_IGN if fault::is_sent(info.as_ref()) => {}
            SIG_DFL | SIG_IGN => fault::die(signal, info.as_ref()),
            _ => {
                if theirs.sa_flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, SIG_DFL);
                }
                fault::handler_of(theirs)(signal, info, context);
            }
        }
    }
}
