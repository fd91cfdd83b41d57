//! CUDA, through CUPTI. Callbacks write the calls and their launches; one thread writes the devices' work.

mod activity;
mod buffer;
mod callback;
mod collector;
mod errors;
mod functions;
mod launches;
mod library;
mod range;

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr};

use tracewell_journal::Runtime;

use self::functions::Functions;
use self::library::Cupti;
use crate::door;
use crate::panic::guard;

/// The copy of CUPTI that has accepted us. A process never uses another.
static CUPTI: OnceLock<(Cupti, Functions)> = OnceLock::new();
/// Set while we hold CUPTI's one place for a subscriber, or are about to.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static SUBSCRIBER: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// The driver calls this as it starts, if `CUDA_INJECTION64_PATH` names this library.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    guard(|| crate::keeping_errno(start));
    1
}

/// A program has joined a recording by itself, perhaps long after CUDA started.
pub fn attach() {
    if library::driver_has_started() {
        start();
    }
}

/// It is about to leave that recording. Another profiler may then have CUPTI.
pub fn detach() {
    let subscriber = SUBSCRIBER.swap(null_mut(), SeqCst);
    if let Some((cupti, _)) = CUPTI.get().filter(|_| !subscriber.is_null()) {
        callback::forget_calls();
        if collector::is_here() {
            // SAFETY: the subscriber is ours, and is given up once.
            unsafe {
                activity::KINDS.into_iter().for_each(|kind| _ = (cupti.disable)(kind));
                (cupti.unsubscribe)(subscriber);
            }
        }
        IS_TAKEN.store(false, SeqCst);
    }
}

fn start() {
    if door::open(Runtime::Cuda).is_none() || IS_TAKEN.swap(true, SeqCst) {
        return;
    }
    if let Err(cause) = hook() {
        detach();
        IS_TAKEN.store(false, SeqCst);
        explain(&format!("CUDA is not recorded: {cause}"));
    }
}

fn hook() -> Result<(), String> {
    let (cupti, functions) = match CUPTI.get() {
        Some(known) => subscribe(&known.0).map(|()| known).map_err(|refusal| refusal.cause)?,
        None => {
            let cupti = library::find(subscribe)?;
            CUPTI.get_or_init(|| (cupti, Functions::of(&cupti)))
        }
    };
    if !collector::start(cupti) {
        // SAFETY: the subscriber is ours.
        unsafe { (cupti.unsubscribe)(SUBSCRIBER.swap(null_mut(), SeqCst)) };
        return Err("no thread can be started".into());
    }
    // SAFETY: the callbacks have the types that CUPTI asks for, and this library is never unloaded.
    unsafe {
        cupti.check((cupti.register_buffers)(buffer::lend, buffer::take_back))?;
        for kind in activity::KINDS {
            cupti.check((cupti.enable)(kind))?;
        }
        // Older versions lack some of these.
        for (domain, id) in functions.ids().chain(callback::COMPLAINTS) {
            (cupti.enable_callback)(1, SUBSCRIBER.load(SeqCst), domain, id);
        }
    }
    door::on_drain(Runtime::Cuda, drain);
    Ok(())
}

fn subscribe(cupti: &Cupti) -> Result<(), library::Refusal> {
    let mut subscriber = null_mut();
    // SAFETY: the callback has the type that CUPTI asks for. Nothing calls it until it is enabled.
    let status = unsafe { (cupti.subscribe)(&mut subscriber, callback::handle, null_mut()) };
    if status == library::MULTIPLE_SUBSCRIBERS {
        let cause = "another profiler in the process holds CUPTI; turn that off, or leave cuda out of --trace".into();
        return Err(library::Refusal { cause, is_final: true });
    }
    cupti.check(status).map_err(|cause| library::Refusal { cause, is_final: false })?;
    SUBSCRIBER.store(subscriber, SeqCst);
    Ok(())
}

fn drain() {
    collector::drain();
    range::close();
}

fn explain(message: &str) {
    door::explain(Runtime::Cuda, message);
}
