//! What happens before and after each call, on the program's own thread.
//!
//! The driver's calls within one of the runtime's are not shown.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use tracewell_journal::{Category, Runtime, monotonic_ns};

use super::collector::{self, Event};
use super::functions::{Function, KERNEL, RUNTIME, Role};
use super::launches::{Expected, Launch};
use super::library::Cupti;
use super::{CUPTI, errors, range};
use crate::device::{self, Ticket};
use crate::name::{Name, bytes};
use crate::panic::guard;

const STATE: u32 = 6;
/// The callbacks by which CUPTI tells of a fatal error, and of another.
pub const COMPLAINTS: [(u32, u32); 2] = [(STATE, 1), (STATE, 2)];
const MOST_COMPLAINTS: u32 = 3;

/// `CUpti_CallbackData`.
#[repr(C)]
struct Call {
    is_exit: u32,
    function_name: *const c_char,
    parameters: *const u64,
    status: *const u32,
    kernel: *const c_char,
    context: *mut c_void,
    context_id: u32,
    scratch: *mut u64,
    correlation: u32,
}

/// `CUpti_StateData`.
#[repr(C)]
struct Complaint {
    status: u32,
    message: *const c_char,
}

/// The outermost call of a thread.
#[derive(Clone, Copy)]
struct Outer {
    subscription: u32,
    /// How many calls are open, this one included.
    depth: u32,
    is_on_file: bool,
    /// When a wait began.
    since: u64,
    /// The correlation id of its launch, or 0.
    launched: u32,
}

const NONE: Outer = Outer { subscription: 0, depth: 0, is_on_file: false, since: 0, launched: 0 };

thread_local! {
    static OUTER: Cell<Outer> = const { Cell::new(NONE) };
}

static SUBSCRIPTION: AtomicU32 = AtomicU32::new(0);
static LAUNCHES: AtomicU64 = AtomicU64::new(0);
/// How many graphs are being captured. Any thread's launches may go into one, and then start nothing.
static CAPTURES: AtomicU32 = AtomicU32::new(0);

/// The ends of the calls that are open will not be seen.
pub fn forget_calls() {
    SUBSCRIPTION.fetch_add(1, Relaxed);
    CAPTURES.store(0, Relaxed);
}

pub unsafe extern "C" fn handle(_: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    guard(|| {
        let Some((cupti, functions)) = CUPTI.get().filter(|_| !data.is_null()) else { return };
        if domain == STATE {
            // SAFETY: that domain's callbacks get this.
            return complain(cupti, unsafe { &*data.cast() });
        }
        let Some(function) = functions.get(domain, id) else { return };
        // SAFETY: those of functions get this.
        let call = unsafe { &*data.cast::<Call>() };
        let subscription = SUBSCRIPTION.load(Relaxed);
        let mut outer =
            Some(OUTER.get()).filter(|outer| outer.subscription == subscription).unwrap_or(NONE);
        if call.is_exit == 0 {
            outer = Outer { subscription, depth: outer.depth + 1, ..outer };
            enter(function, call, &mut outer);
            OUTER.set(outer);
        } else if outer.depth > 1 {
            OUTER.set(Outer { depth: outer.depth - 1, ..outer });
        } else if outer.depth == 1 {
            // Any call that is made from here on counts as nested.
            leave(cupti, function, call, outer, domain == RUNTIME);
            OUTER.set(NONE);
        }
    });
}

#[inline]
fn enter(function: &Function, call: &Call, outer: &mut Outer) {
    if outer.depth == 1 {
        if let Role::Profiler(true) = function.role {
            range::open();
        }
        outer.is_on_file = device::enter(Runtime::Cuda, &function.name);
    }
    if !outer.is_on_file || outer.launched == call.correlation {
        return;
    }
    let (ticket, expected) = match function.role {
        Role::Kernel => {
            // SAFETY: CUPTI names the kernel of such a call, or leaves this null.
            let text = unsafe { bytes(call.kernel) };
            let name = (!text.is_empty()).then(|| Name::of(Category::Kernel, "", text));
            let is_sure = CAPTURES.load(Relaxed) == 0 && outer.launched == 0;
            (
                launch(name.as_deref().unwrap_or(&KERNEL)),
                if is_sure { Expected::One } else { Expected::Any },
            )
        }
        Role::Batch(name) => (launch(name), Expected::Any),
        Role::Wait(_) if outer.depth == 1 => return outer.since = monotonic_ns(),
        _ => return,
    };
    if let Some(ticket) = ticket {
        if outer.launched != 0 {
            // The work will bear the id of this inner call.
            collector::send(Event::Replaced(outer.launched));
        }
        outer.launched = call.correlation;
        collector::send(Event::Launched(
            call.correlation,
            Launch::new(ticket, expected, monotonic_ns()),
        ));
    }
}

fn launch(work: &Name) -> Option<Ticket> {
    device::launch(Runtime::Cuda, LAUNCHES.fetch_add(1, Relaxed), work, None)
}

#[inline]
fn leave(cupti: &Cupti, function: &Function, call: &Call, outer: Outer, is_of_runtime: bool) {
    // SAFETY: every function that is hooked returns a status.
    let status = unsafe { call.status.as_ref() }.copied().unwrap_or(0);
    if outer.launched != 0 {
        collector::send(Event::Returned { correlation: outer.launched, has_failed: status != 0 });
    }
    let is_shown = outer.is_on_file && status == 0;
    match function.role {
        Role::Wait(name) if is_shown => {
            let (times, mut device) = ((outer.since, monotonic_ns()), 0);
            // SAFETY: it writes one number, or fails.
            if unsafe { (cupti.device)(call.context, &mut device) } == 0
                && let Some(ticket) = launch(name)
            {
                super::launches::finish_wait(ticket, name, device, times);
            }
            collector::flush_while_idle(cupti);
        }
        Role::Allocate if is_shown && !call.parameters.is_null() => {
            // SAFETY: see the role. The call has succeeded, and so has written the address.
            let (address, size) = unsafe {
                let place =
                    std::ptr::with_exposed_provenance::<u64>(call.parameters.read() as usize);
                (place.as_ref().copied().unwrap_or(0), call.parameters.add(1).read())
            };
            device::detail(&format!(r#"{{"bytes":{size},"address":"{address:#x}"}}"#));
        }
        Role::Free if outer.is_on_file && !call.parameters.is_null() => {
            // SAFETY: see the role.
            device::detail(&format!(r#"{{"address":"{:#x}"}}"#, unsafe { call.parameters.read() }));
        }
        Role::Capture(true) if status == 0 => _ = CAPTURES.fetch_add(1, Relaxed),
        Role::Capture(false) => {
            _ = CAPTURES.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1))
        }
        _ => {}
    }
    let failure = outer.is_on_file.then(|| errors::failure(status, is_of_runtime)).flatten();
    device::leave(&function.name, failure.as_deref());
    if let Role::Profiler(false) = function.role {
        range::close();
    }
}

#[cold]
fn complain(cupti: &Cupti, complaint: &Complaint) {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    if let Err(cause) = cupti.check(complaint.status)
        && COUNT.fetch_add(1, Relaxed) < MOST_COMPLAINTS
    {
        // SAFETY: it is null or a string, until the callback returns.
        let message = String::from_utf8_lossy(unsafe { bytes(complaint.message) });
        super::explain(&format!("CUDA's work may be missing: {cause} ({})", message.trim()));
    }
}
