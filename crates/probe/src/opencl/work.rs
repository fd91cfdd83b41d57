//! Queues, and the times of what they run.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tracewell_journal::{Runtime, monotonic_ns, raw_ns};

use super::dispatch::{self, next};
use crate::device::{self, Ticket, Work};
use crate::door;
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
type Known = (Vec<(usize, Arc<Clock>)>, BTreeMap<usize, Arc<Place>>);

static KNOWN: Mutex<Known> = Mutex::new((Vec::new(), BTreeMap::new()));
static QUEUES: AtomicU32 = AtomicU32::new(0);
static LAUNCHES: AtomicU64 = AtomicU64::new(1);
/// How many callbacks are still to come.
static AWAITED: AtomicUsize = AtomicUsize::new(0);

/// What turns a device's time into ours.
struct Clock(AtomicI64);

struct Place {
    queue: Queue,
    clock: Arc<Clock>,
}

/// Work that a call is about to start, or has started.
pub struct Launch {
    ticket: Ticket,
    place: Arc<Place>,
    name: Named,
    args: String,
    /// Our times before and after that call.
    call: (u64, u64),
}

pub enum Named {
    Fixed(&'static Name),
    Kernel(Arc<Name>),
}

impl Named {
    fn get(&self) -> &Name {
        match self {
            Self::Fixed(name) => name,
            Self::Kernel(name) => name,
        }
    }
}

impl Clock {
    /// A command was queued during its call, so each one bounds the offset, which follows drift that way.
    /// Devices that are processors have one of the kernel's clocks, and are then placed exactly.
    fn offset(&self, queued: u64, (before, after): (u64, u64)) -> i64 {
        let [least, most] = [before, after].map(|ours| ours.wrapping_sub(queued) as i64);
        let (known, fits) = (self.0.load(Relaxed), |offset: &i64| (least..=most).contains(offset));
        if fits(&known) {
            return known;
        }
        let raw = raw_ns();
        let from_raw = monotonic_ns().wrapping_sub(raw) as i64;
        let offset = [0, from_raw].into_iter().find(fits).unwrap_or(known.min(most).max(least));
        self.0.store(offset, Relaxed);
        offset
    }
}

/// # Safety
/// `queue` must have just been made on `device`.
pub unsafe fn add_queue(queue: usize, device: usize) {
    let own = |name: &[u8]| String::from_utf8_lossy(name.trim_ascii()).into_owned();
    // SAFETY: by the caller's word.
    let name = unsafe { dispatch::text(GET_DEVICE_INFO, device, DEVICE_NAME, own) };
    if let Ok((devices, queues)) = KNOWN.lock().as_deref_mut() {
        let at = devices.iter().position(|known| known.0 == device).unwrap_or_else(|| {
            devices.push((device, Arc::new(Clock(AtomicI64::new(i64::MIN)))));
            devices.len() - 1
        });
        let number = QUEUES.fetch_add(1, Relaxed);
        let track = Queue::new(at as u32, Some(number), format!("{name} queue {number}"));
        queues.insert(queue, Arc::new(Place { queue: track, clock: devices[at].1.clone() }));
    }
    door::on_drain(Runtime::OpenCl, drain);
}

impl Launch {
    pub fn new(queue: usize, name: Named, args: String) -> Option<Self> {
        let Some(place) = KNOWN.lock().ok().and_then(|known| known.1.get(&queue).cloned()) else {
            device::prepare(name.get());
            return None;
        };
        let number = LAUNCHES.fetch_add(1, Relaxed);
        let ticket = device::launch(Runtime::OpenCl, number, name.get(), Some(&place.queue))?;
        Some(Self { ticket, place, name, args, call: (monotonic_ns(), 0) })
    }

    /// # Safety
    /// `event` must be that of the work. Unless it `is_shared` with the program, it is ours to release.
    pub unsafe fn follow(mut self, event: usize, is_shared: bool) {
        self.call.1 = monotonic_ns();
        AWAITED.fetch_add(1, SeqCst);
        let launch = Box::into_raw(Box::new(self));
        let words = [event, COMPLETE, on_end as *const () as usize, launch.expose_provenance()];
        // SAFETY: by the caller's word. The callback comes exactly once.
        unsafe {
            if is_shared {
                next(RETAIN_EVENT, &[event]);
            }
            if next(SET_EVENT_CALLBACK, &words) as i32 != 0 {
                on_end(event, 0, launch);
            }
        }
    }
}

/// This runs on any thread, and in any order.
unsafe extern "C" fn on_end(event: usize, status: i32, launch: *mut Launch) {
    guard(|| {
        // SAFETY: `follow` has given us both.
        let (launch, times) = unsafe {
            let times = TIMES.map(|time| dispatch::number(GET_EVENT_PROFILING_INFO, event, time));
            next(RELEASE_EVENT, &[event]);
            (Box::from_raw(launch), times)
        };
        let Launch { ticket, place, name, args, call } = &*launch;
        let finish = |times| {
            device::finish(*ticket, &Work { name: name.get(), queue: &place.queue, times, args })
        };
        match times {
            _ if status < 0 => finish(None),
            [Some(queued), Some(start @ 1..), Some(end)] => {
                let offset = place.clock.offset(queued, *call);
                finish(Some((start.wrapping_add_signed(offset), end.wrapping_add_signed(offset))));
            }
            // Drivers give no times for a command that had nothing to do.
            _ => device::cancel(*ticket),
        }
        AWAITED.fetch_sub(1, SeqCst);
    });
}

/// A callback may come a little after the program has seen its work end.
fn drain() {
    for _ in (0..100).take_while(|_| AWAITED.load(SeqCst) > 0) {
        std::thread::sleep(Duration::from_millis(1));
    }
}
