//! Tracks command queues and times the work that they run.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tracewell_journal::{Runtime, monotonic_ns, raw_ns};

use super::dispatch::{self, next};
use crate::device::{self, LaunchId, Work};
use crate::injection;
use crate::name::{Name, Queue};
use crate::panic::guard;

const GET_DEVICE_INFO: usize = 3;
const RETAIN_EVENT: usize = 43;
const RELEASE_EVENT: usize = 44;
const GET_EVENT_PROFILING_INFO: usize = 45;
const SET_EVENT_CALLBACK: usize = 81;
const DEVICE_NAME: usize = 0x102b;
/// When a command was queued, began and ended.
const TIMES: [usize; 3] = [0x1280, 0x1282, 0x1283];
const COMPLETE: usize = 0;

/// Each device with its clock, in the order of their first queues; and the queues by their handles.
type Known = (Vec<(usize, Arc<Clock>)>, BTreeMap<usize, Arc<TrackedQueue>>);

static KNOWN: Mutex<Known> = Mutex::new((Vec::new(), BTreeMap::new()));
static QUEUES: AtomicU32 = AtomicU32::new(0);
static LAUNCHES: AtomicU64 = AtomicU64::new(1);
/// The number of completion callbacks that have not run yet.
static PENDING_CALLBACKS: AtomicUsize = AtomicUsize::new(0);

/// The offset from a device's clock to the monotonic clock.
struct Clock(AtomicI64);

struct TrackedQueue {
    queue: Queue,
    clock: Arc<Clock>,
}

/// Work that a call is about to start, or has started.
pub struct Launch {
    launch_id: LaunchId,
    tracked: Arc<TrackedQueue>,
    name: WorkName,
    args: String,
    /// The host times just before and after the call.
    call: (u64, u64),
}

pub enum WorkName {
    Fixed(&'static Name),
    Kernel(Arc<Name>),
}

impl WorkName {
    fn get(&self) -> &Name {
        match self {
            Self::Fixed(name) => name,
            Self::Kernel(name) => name,
        }
    }
}

impl Clock {
    /// Updates and returns the offset. Each command was queued during its call, which bounds the
    /// offset and so tracks drift. CPU devices use one of the kernel's clocks, and then the offset
    /// is exact.
    fn offset(&self, queued: u64, (before, after): (u64, u64)) -> i64 {
        let [min_offset, max_offset] = [before, after].map(|ours| ours.wrapping_sub(queued) as i64);
        let (known, fits) =
            (self.0.load(Relaxed), |offset: &i64| (min_offset..=max_offset).contains(offset));
        if fits(&known) {
            return known;
        }
        let raw = raw_ns();
        let from_raw = monotonic_ns().wrapping_sub(raw) as i64;
        let offset =
            [0, from_raw].into_iter().find(fits).unwrap_or(known.min(max_offset).max(min_offset));
        self.0.store(offset, Relaxed);
        offset
    }
}

/// # Safety
/// `queue` must have just been made on `device`.
pub unsafe fn add_queue(queue: usize, device: usize) {
    let own = |name: &[u8]| String::from_utf8_lossy(name.trim_ascii()).into_owned();
    // SAFETY: the caller upholds this function's safety contract.
    let name = unsafe { dispatch::text(GET_DEVICE_INFO, device, DEVICE_NAME, own) };
    if let Ok((devices, queues)) = KNOWN.lock().as_deref_mut() {
        let at = devices.iter().position(|known| known.0 == device).unwrap_or_else(|| {
            devices.push((device, Arc::new(Clock(AtomicI64::new(i64::MIN)))));
            devices.len() - 1
        });
        let number = QUEUES.fetch_add(1, Relaxed);
        let track = Queue::new(at as u32, Some(number), format!("{name} queue {number}"));
        queues.insert(queue, Arc::new(TrackedQueue { queue: track, clock: devices[at].1.clone() }));
    }
    injection::on_drain(Runtime::OpenCl, drain);
}

impl Launch {
    pub fn new(queue: usize, name: WorkName, args: String) -> Option<Self> {
        let Some(tracked) = KNOWN.lock().ok().and_then(|known| known.1.get(&queue).cloned()) else {
            device::prepare(name.get());
            return None;
        };
        let number = LAUNCHES.fetch_add(1, Relaxed);
        let launch_id = device::launch(Runtime::OpenCl, number, name.get(), Some(&tracked.queue))?;
        Some(Self { launch_id, tracked, name, args, call: (monotonic_ns(), 0) })
    }

    /// Registers the callback that records the work when it completes.
    ///
    /// # Safety
    /// `event` must be the work's event. Unless it `is_shared` with the program, this takes
    /// ownership of it.
    pub unsafe fn follow(mut self, event: usize, is_shared: bool) {
        self.call.1 = monotonic_ns();
        PENDING_CALLBACKS.fetch_add(1, SeqCst);
        let launch = Box::into_raw(Box::new(self));
        let arguments = [event, COMPLETE, on_end as *const () as usize, launch.expose_provenance()];
        // SAFETY: the caller upholds this function's safety contract. The callback comes exactly
        // once.
        unsafe {
            if is_shared {
                next(RETAIN_EVENT, &[event]);
            }
            if next(SET_EVENT_CALLBACK, &arguments) as i32 != 0 {
                on_end(event, 0, launch);
            }
        }
    }
}

/// The completion callback. It runs on any thread and in any order.
unsafe extern "C" fn on_end(event: usize, status: i32, launch: *mut Launch) {
    guard(|| {
        // SAFETY: `follow` passed ownership of the event and the launch.
        let (launch, times) = unsafe {
            let times = TIMES.map(|time| dispatch::number(GET_EVENT_PROFILING_INFO, event, time));
            next(RELEASE_EVENT, &[event]);
            (Box::from_raw(launch), times)
        };
        let Launch { launch_id, tracked, name, args, call } = &*launch;
        let finish = |times| {
            device::finish(
                *launch_id,
                &Work { name: name.get(), queue: &tracked.queue, times, args },
            )
        };
        match times {
            _ if status < 0 => finish(None),
            [Some(queued), Some(start @ 1..), Some(end)] => {
                let offset = tracked.clock.offset(queued, *call);
                finish(Some((start.wrapping_add_signed(offset), end.wrapping_add_signed(offset))));
            }
            // Drivers give no times for a command that had nothing to do.
            _ => device::cancel(*launch_id),
        }
        PENDING_CALLBACKS.fetch_sub(1, SeqCst);
    });
}

/// Waits briefly for callbacks, which may arrive a little after the program has seen its work
/// finish.
fn drain() {
    for _ in (0..100).take_while(|_| PENDING_CALLBACKS.load(SeqCst) > 0) {
        std::thread::sleep(Duration::from_millis(1));
    }
}
