//! OpenCL, as a layer of its loader.

mod dispatch;
mod errors;
mod functions;
mod work;

use std::ffi::c_void;
use std::ptr::with_exposed_provenance as pointer;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tracewell_journal::{Category, Runtime};

use self::dispatch::{NEXT, address, next};
use self::functions::{CORE, Error, FUNCTIONS, PLACES, Role, Size, hook};
use self::work::{Launch, Named};
use crate::name::{Name, bytes};
use crate::panic::guard;
use crate::{device, door};

const GET_KERNEL_INFO: usize = 39;
const KERNEL_FUNCTION_NAME: usize = 0x1190;
const QUEUE_PROPERTIES: u64 = 0x1093;
const PROFILING: u64 = 1 << 1;
const LAYER_API_VERSION: u32 = 0x4240;
const LAYER_NAME: u32 = 0x4241;
const INVALID_VALUE: i32 = -30;

/// What the loader gets. It passes on the calls of places that hold 0.
static TABLE: [AtomicUsize; CORE] = [const { AtomicUsize::new(0) }; _];
static IS_LAYER: AtomicBool = AtomicBool::new(false);

/// Sets `outcome` as soon as the call has been passed on.
///
/// # Safety
/// `words` must be the program's arguments to the function at `place`.
unsafe fn call(place: usize, words: &mut [usize], outcome: &mut Option<usize>) {
    let function = &FUNCTIONS[place];
    let is_on_file = device::enter(Runtime::OpenCl, &function.name);
    let (mut code, mut event, mut properties, last) = (0i32, 0usize, Vec::new(), words.len() - 1);
    let event_at = last - usize::from(function.error == Error::Last);
    if function.error == Error::Last && words[last] == 0 {
        words[last] = address(&mut code);
    }
    // SAFETY: the table of functions says what each argument is. Those that we replace outlive the call.
    unsafe {
        match function.role {
            Role::NewQueue => words[2] |= PROFILING as usize,
            Role::NewQueueFromList => {
                properties = with_profiling(pointer(words[2]));
                words[2] = properties.as_ptr().expose_provenance();
            }
            _ => {}
        }
        let launch = is_on_file.then(|| describe(function.role, words)).flatten();
        let is_shared = words[event_at] != 0;
        if launch.is_some() && !is_shared {
            words[event_at] = address(&mut event);
        }

        let answer = *outcome.insert(next(place, words));
        drop(properties);
        let status = match function.error {
            Error::Status => answer as i32,
            Error::Last => pointer::<i32>(words[last]).read(),
            Error::Silent => 0,
        };
        match (function.role, launch) {
            _ if status != 0 => {}
            (_, Some(launch)) => launch.follow(pointer::<usize>(words[event_at]).read(), is_shared),
            (Role::NewQueue | Role::NewQueueFromList, _) => work::add_queue(answer, words[1]),
            (Role::Lookup, _) => *outcome = Some(extension(bytes(pointer(words[last])), answer)),
            _ => {}
        }
        device::leave(&function.name, (status != 0).then(|| errors::name(status)).as_deref());
    }
}

/// Says what a call is about, before it can crash.
///
/// # Safety
/// As for [`call`].
#[inline(always)]
unsafe fn describe(role: Role, words: &[usize]) -> Option<Launch> {
    let sized = |bytes: usize| format!("{{\"bytes\":{bytes}}}");
    // SAFETY: by the caller's word. A kernel has at most three dimensions, and a region exactly three.
    unsafe {
        let kernel = |kernel| -> Option<Arc<Name>> {
            let name =
                |name: &[u8]| (!name.is_empty()).then(|| Name::of(Category::Kernel, "", name));
            dispatch::text(GET_KERNEL_INFO, kernel, KERNEL_FUNCTION_NAME, name)
        };
        let extents = |at: usize, count: usize| match words[at] {
            0 => &[][..],
            list => std::slice::from_raw_parts(pointer::<usize>(list), count),
        };
        match role {
            Role::Prepare => device::prepare(&*kernel(words[0])?),
            Role::Allocate(at) => device::detail(&sized(words[at])),
            Role::Kernel => {
                let args = match (words.len(), words[2] as u32 as usize) {
                    (9, count @ 1..=3) => {
                        format!(
                            "{{\"global\":{:?},\"local\":{:?}}}",
                            extents(4, count),
                            extents(5, count)
                        )
                    }
                    _ => String::new(),
                };
                return Launch::new(words[0], Named::Kernel(kernel(words[1])?), args);
            }
            Role::Move(name, size) => {
                let args = match size {
                    Size::Bytes(at) => sized(words[at]),
                    Size::Region(at) => {
                        sized(extents(at, 3).iter().fold(1, |a, &b| b.saturating_mul(a)))
                    }
                    Size::Unknown => String::new(),
                };
                return Launch::new(words[0], Named::Fixed(name), args);
            }
            _ => {}
        }
    }
    None
}

/// # Safety
/// `list` must be null, or pairs that end with a key of 0.
unsafe fn with_profiling(list: *const u64) -> Vec<u64> {
    let (mut all, mut flags) = (Vec::new(), PROFILING);
    // SAFETY: by the caller's word.
    unsafe {
        for pair in
            (0..).map(|at| list.wrapping_add(2 * at)).take_while(|it| !it.is_null() && **it != 0)
        {
            match [*pair, *pair.add(1)] {
                [QUEUE_PROPERTIES, theirs] => flags |= theirs,
                other => all.extend(other),
            }
        }
    }
    all.extend([QUEUE_PROPERTIES, flags, 0]);
    all
}

/// Each platform has its own function of an extension. That of the first to be asked is recorded.
fn extension(name: &[u8], theirs: usize) -> usize {
    let place = (CORE..PLACES).find(|&place| FUNCTIONS[place].name.text().as_bytes() == name);
    let is_taken = |&place: &usize| {
        NEXT[place]
            .compare_exchange(0, theirs, SeqCst, SeqCst)
            .err()
            .is_none_or(|first| first == theirs)
    };
    place.filter(|_| theirs != 0).filter(is_taken).map_or(theirs, hook)
}

/// # Safety
/// `answer` must be null or have `room` bytes, and `length` must be null or valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetLayerInfo(
    question: u32,
    room: usize,
    answer: *mut c_void,
    length: *mut usize,
) -> i32 {
    let bytes: &[u8] = match question {
        LAYER_API_VERSION => &100u32.to_ne_bytes(),
        LAYER_NAME => b"tracewell\0",
        _ => return INVALID_VALUE,
    };
    if !answer.is_null() && room < bytes.len() {
        return INVALID_VALUE;
    }
    // SAFETY: by the caller's word.
    unsafe {
        length.as_mut().into_iter().for_each(|length| *length = bytes.len());
        if !answer.is_null() {
            answer.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len());
        }
    }
    0
}

/// What `OPENCL_LAYERS` leads to.
///
/// # Safety
/// `theirs` must have `count` places, and the other two must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clInitLayer(
    count: u32,
    theirs: *const usize,
    our_count: *mut u32,
    ours: *mut *const AtomicUsize,
) -> i32 {
    let is_wanted = guard(|| {
        door::open(Runtime::OpenCl)?;
        if IS_LAYER.swap(true, SeqCst) {
            door::explain(
                Runtime::OpenCl,
                "it has two OpenCL loaders, and only the first is recorded",
            );
            return None;
        }
        Some(())
    });
    let count = is_wanted.flatten().map_or(0, |()| CORE.min(count as usize));
    // SAFETY: by the caller's word.
    unsafe {
        for (place, &function) in std::slice::from_raw_parts(theirs, count).iter().enumerate() {
            NEXT[place].store(function, Relaxed);
            TABLE[place].store(if function == 0 { 0 } else { hook(place) }, Relaxed);
        }
        (*our_count, *ours) = (count as u32, TABLE.as_ptr());
    }
    0
}

/// Khronos' loader skips a layer that lacks this or the next.
///
/// # Safety
/// As for [`clInitLayer`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clInitLayerWithProperties(
    count: u32,
    theirs: *const usize,
    our_count: *mut u32,
    ours: *mut *const AtomicUsize,
    _: *const c_void,
) -> i32 {
    // SAFETY: by the caller's word.
    unsafe { clInitLayer(count, theirs, our_count, ours) }
}

/// The loader is being unloaded, and may come back.
#[unsafe(no_mangle)]
pub extern "C" fn clDeinitLayer() -> i32 {
    guard(door::drain_all);
    IS_LAYER.store(false, SeqCst);
    0
}
