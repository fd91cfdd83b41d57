//! Takes native stacks by pausing threads.

use super::address_space::AddressSpace;
use super::binary::Binaries;
use super::error::SampleError;
use super::pause::Pause;
use super::threads::{self, Activity, Threads};
use super::trace::{Frame, StackTrace};

/// The state needed to unwind native stacks.
pub struct NativeUnwinder<'a> {
    pub space: &'a mut AddressSpace,
    pub binaries: &'a mut Binaries,
}

/// Pauses and unwinds one thread at a time. Idle threads are skipped unless `with_idle` is set.
pub fn native_stacks(
    pid: u32,
    with_idle: bool,
    threads: &mut Threads,
    NativeUnwinder { space, binaries }: &mut NativeUnwinder,
    mut each: impl FnMut(StackTrace, Activity, &mut Threads),
) -> Result<(), SampleError> {
    for tid in threads.list() {
        let Some(activity) = threads.poll(tid) else { continue };
        let is_runnable = activity == Activity::Runnable;
        if is_runnable || with_idle {
            let addresses = space.unwind_paused(&Pause::new(pid, tid)?, binaries);
            each(native_trace(pid, tid, is_runnable, space.frames(&addresses)), activity, threads);
        }
    }
    Ok(())
}

pub fn native_trace(pid: u32, tid: u32, active: bool, frames: Vec<Frame>) -> StackTrace {
    StackTrace {
        pid,
        thread_id: tid.into(),
        thread_name: threads::name(pid, tid).map(Into::into),
        os_thread_id: tid,
        active,
        frames: frames.into(),
        ..StackTrace::default()
    }
}
