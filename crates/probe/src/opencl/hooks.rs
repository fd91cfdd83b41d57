//! The hooks that record the program's calls and forward them.

use std::ptr::with_exposed_provenance as pointer;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use tracewell_journal::{Category, Runtime};

use super::dispatch::{self, CORE, NEXT, SLOTS, address, next, with_arities};
use super::errors;
use super::functions::{Error, FUNCTIONS, Role, Size, with_functions};
use super::work::{self, Launch, WorkName};
use crate::device;
use crate::name::{Name, bytes};
use crate::panic::{guard, is_disabled};

const GET_KERNEL_INFO: usize = 39;
const KERNEL_FUNCTION_NAME: usize = 0x1190;
const QUEUE_PROPERTIES: u64 = 0x1093;
const PROFILING: u64 = 1 << 1;

macro_rules! define_hooks {
    ($($takes:ident($($word:ident)*))*) => {
        $(unsafe extern "C" fn $takes<const SLOT: usize>($($word: usize),*) -> usize {
            let mut outcome = None;
            // SAFETY: these are the program's own arguments.
            unsafe {
                if !is_disabled() {
                    guard(|| call(SLOT, &mut [$($word),*], &mut outcome));
                }
                outcome.unwrap_or_else(|| next(SLOT, &[$($word),*]))
            }
        })*
    };
}

with_arities!(define_hooks);

macro_rules! define_lookup {
    ($($slot:literal $name:ident $takes:ident $error:ident $role:expr;)*) => {
        /// The address of the hook for this slot, or 0 if there is none.
        pub fn hook(slot: usize) -> usize {
            match slot {
                $($slot => $takes::<$slot> as *const () as usize,)*
                _ => 0,
            }
        }
    };
}

with_functions!(define_lookup);

/// Records and forwards a call. `outcome` is set as soon as the call has been forwarded.
///
/// # Safety
/// `arguments` must be the program's arguments to the function at `slot`.
unsafe fn call(slot: usize, arguments: &mut [usize], outcome: &mut Option<usize>) {
    let function = &FUNCTIONS[slot];
    let is_recorded = device::enter(Runtime::OpenCl, &function.name);
    let (mut code, mut event, mut properties, last) =
        (0i32, 0usize, Vec::new(), arguments.len() - 1);
    let event_at = last - usize::from(function.error == Error::Last);
    if function.error == Error::Last && arguments[last] == 0 {
        arguments[last] = address(&mut code);
    }
    // SAFETY: the table of functions says what each argument is. Those that we replace outlive the
    // call.
    unsafe {
        match function.role {
            Role::NewQueue => arguments[2] |= PROFILING as usize,
            Role::NewQueueFromList => {
                properties = with_profiling(pointer(arguments[2]));
                arguments[2] = properties.as_ptr().expose_provenance();
            }
            _ => {}
        }
        let launch = is_recorded.then(|| describe(function.role, arguments)).flatten();
        let is_shared = arguments[event_at] != 0;
        if launch.is_some() && !is_shared {
            arguments[event_at] = address(&mut event);
        }

        let answer = *outcome.insert(next(slot, arguments));
        drop(properties);
        let status = match function.error {
            Error::Status => answer as i32,
            Error::Last => pointer::<i32>(arguments[last]).read(),
            Error::Silent => 0,
        };
        match (function.role, launch) {
            _ if status != 0 => {}
            (_, Some(launch)) => {
                launch.follow(pointer::<usize>(arguments[event_at]).read(), is_shared)
            }
            (Role::NewQueue | Role::NewQueueFromList, _) => work::add_queue(answer, arguments[1]),
            (Role::Lookup, _) => {
                *outcome = Some(extension(bytes(pointer(arguments[last])), answer))
            }
            _ => {}
        }
        device::leave(&function.name, (status != 0).then(|| errors::name(status)).as_deref());
    }
}

/// Records the details of a call before it is made, in case it crashes.
///
/// # Safety
/// As for [`call`].
#[inline(always)]
unsafe fn describe(role: Role, arguments: &[usize]) -> Option<Launch> {
    let sized = |bytes: usize| format!("{{\"bytes\":{bytes}}}");
    // SAFETY: the caller upholds this function's safety contract. A kernel has at most three
    // dimensions, and a region exactly three.
    unsafe {
        let kernel = |kernel| -> Option<Arc<Name>> {
            let name =
                |name: &[u8]| (!name.is_empty()).then(|| Name::intern(Category::Kernel, "", name));
            dispatch::text(GET_KERNEL_INFO, kernel, KERNEL_FUNCTION_NAME, name)
        };
        let extents = |at: usize, count: usize| match arguments[at] {
            0 => &[][..],
            list => std::slice::from_raw_parts(pointer::<usize>(list), count),
        };
        match role {
            Role::Prepare => device::prepare(&*kernel(arguments[0])?),
            Role::Allocate(at) => device::detail(&sized(arguments[at])),
            Role::Kernel => {
                let args = match (arguments.len(), arguments[2] as u32 as usize) {
                    (9, count @ 1..=3) => {
                        format!(
                            "{{\"global\":{:?},\"local\":{:?}}}",
                            extents(4, count),
                            extents(5, count)
                        )
                    }
                    _ => String::new(),
                };
                return Launch::new(arguments[0], WorkName::Kernel(kernel(arguments[1])?), args);
            }
            Role::Move(name, size) => {
                let args = match size {
                    Size::Bytes(at) => sized(arguments[at]),
                    Size::Region(at) => {
                        sized(extents(at, 3).iter().fold(1, |a, &b| b.saturating_mul(a)))
                    }
                    Size::Unknown => String::new(),
                };
                return Launch::new(arguments[0], WorkName::Fixed(name), args);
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
    // SAFETY: the caller upholds this function's safety contract.
    unsafe {
        for pair in
            (0..).map(|at| list.wrapping_add(2 * at)).take_while(|key| !key.is_null() && **key != 0)
        {
            match [*pair, *pair.add(1)] {
                [QUEUE_PROPERTIES, original] => flags |= original,
                other => all.extend(other),
            }
        }
    }
    all.extend([QUEUE_PROPERTIES, flags, 0]);
    all
}

/// Returns the hook for an extension function. Each platform has its own implementation, and only
/// the first one requested is recorded.
fn extension(name: &[u8], original: usize) -> usize {
    let slot = (CORE..SLOTS).find(|&slot| FUNCTIONS[slot].name.text().as_bytes() == name);
    let is_taken = |&slot: &usize| {
        NEXT[slot]
            .compare_exchange(0, original, SeqCst, SeqCst)
            .err()
            .is_none_or(|first| first == original)
    };
    slot.filter(|_| original != 0).filter(is_taken).map_or(original, hook)
}
