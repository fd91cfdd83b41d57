//! Calls to what lies below the probe: the program's as they came, and the probe's own.

use std::cell::Cell;
use std::ffi::c_char;
use std::ptr::{from_mut, from_ref};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::state::{self, State};
use super::status::{SUCCESS, Status, UNSUPPORTED_FEATURE};
use super::tables::FUNCTIONS;
use super::tables::Function::{self, *};

pub type Handle = usize;

/// The arguments of any function. None takes a float, so on x86-64 and on AArch64 all lie in the
/// integer registers and the next words of the stack. The longest is an IPC handle, by value, on
/// x86-64. Words beyond a function's own are passed on unread, and only half of a `u32`'s is set.
pub type Words = [usize; 14];

#[rustfmt::skip]
pub type Entry = unsafe extern "C" fn(
    usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize,
) -> Status;

/// What each of the loader's slots held before.
pub static NEXT: [AtomicUsize; FUNCTIONS.len()] = [const { AtomicUsize::new(0) }; _];

/// A call whose words are right for its function, by the word of the program or of this module.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub function: Function,
    pub words: Words,
    /// Gets the status of a call of the program's, so that after a panic it is made exactly once.
    pub outcome: Option<&'a Cell<Option<Status>>>,
}

impl Call<'_> {
    #[inline]
    pub fn run(&self) -> Status {
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = self.words;
        // SAFETY: the slot is null or holds this function; see `Words`.
        let status = unsafe {
            let next = NEXT[self.function as usize].load(Relaxed);
            let next = std::mem::transmute::<usize, Option<Entry>>(next);
            next.map_or(UNSUPPORTED_FEATURE, |next| next(a, b, c, d, e, f, g, h, i, j, k, l, m, n))
        };
        self.outcome.inspect(|outcome| outcome.set(Some(status)));
        status
    }

    /// Runs the call after `work`. A handle is forgotten in this way, before it can be given out again.
    pub fn after<T>(&self, work: impl FnOnce(&mut State) -> T) -> Status {
        state::with(work);
        self.run()
    }

    /// Runs the call, and then `work` if it has succeeded.
    pub fn then<T>(&self, work: impl FnOnce(&mut State) -> T) -> Status {
        let status = self.run();
        if status == SUCCESS {
            state::with(work);
        }
        status
    }

    /// What the argument at `place` points to, unless it is null.
    ///
    /// # Safety
    /// The function must take a pointer to a `T` in host memory there.
    pub unsafe fn read<T: Copy>(&self, place: usize) -> Option<T> {
        // SAFETY: by the caller's word.
        unsafe { (*self.words.get(place)? as *const T).as_ref().copied() }
    }

    /// Runs a call that makes an object, and gives its handle, which it has put at `place`, to `work`.
    pub fn make<T>(&self, place: usize, work: impl FnOnce(&mut State, Handle) -> T) -> Status {
        // SAFETY: the driver has just written there.
        self.then(|state| unsafe { self.read(place) }.map(|handle| work(state, handle)))
    }
}

/// How every structure starts.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Head {
    pub kind: u32,
    pub next: usize,
}

/// A structure of Level Zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Described<T>(pub Head, pub T);

impl<T> Described<T> {
    fn new(kind: u32, body: T) -> Self {
        Self(Head { kind, next: 0 }, body)
    }
}

/// When a command started and ended, in the ticks of its device.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    pub start: u64,
    pub end: u64,
}

/// By the wall clock, and counting only while the context ran.
pub type Stamps = [Stamp; 2];

#[repr(C)]
pub struct DeviceProperties {
    _before: [u32; 15],
    pub ticks_per_second: u64,
    pub clock_bits: u32,
    pub stamp_bits: u32,
    _uuid: [u8; 16],
    pub name: [c_char; 256],
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct KernelProperties {
    pub arguments: u32,
    _required: [u32; 5],
    pub simd: u32,
    _subgroups: u32,
    pub local_bytes: u32,
    pub private_bytes: u32,
    pub spill_bytes: u32,
    _uuid: [u8; 32],
}

pub const POOL_HOST_VISIBLE: u32 = 1;
pub const POOL_TIMESTAMPS: u32 = 4;
const SCOPE_HOST: u32 = 4;

fn call(function: Function, given: &[usize]) -> Option<()> {
    let words = std::array::from_fn(|at| given.get(at).copied().unwrap_or(0));
    (Call { function, words, outcome: None }.run() == SUCCESS).then_some(())
}

/// Calls a function whose last argument is where it puts its answer.
fn ask<T, const N: usize>(function: Function, given: [usize; N], mut answer: T) -> Option<T> {
    let mut words = Words::default();
    words[..N].copy_from_slice(&given);
    words[N] = from_mut(&mut answer) as usize;
    call(function, &words).map(|()| answer)
}

fn at<T>(value: &T) -> usize {
    from_ref(value) as usize
}

/// Calls one of the functions that take only a handle.
pub fn act(function: Function, handle: Handle) -> Option<()> {
    call(function, &[handle])
}

pub fn device_properties(device: Handle) -> Option<DeviceProperties> {
    // SAFETY: these are all numbers.
    let blank = Described::new(0x2_0006, unsafe { std::mem::zeroed() });
    ask(zeDeviceGetProperties, [device], blank).map(|it| it.1)
}

/// The flags of each group of engines.
pub fn engine_groups(device: Handle) -> Option<Vec<u32>> {
    #[repr(C)]
    #[derive(Clone, Copy)]
    struct Group(u32, usize, u32);
    let mut count = ask(zeDeviceGetCommandQueueGroupProperties, [device], 0_u32)?;
    let mut groups = vec![Described::new(0x6, Group(0, 0, 0)); count as usize];
    let words = [device, from_mut(&mut count) as usize, groups.as_mut_ptr() as usize];
    call(zeDeviceGetCommandQueueGroupProperties, &words)?;
    Some(groups.iter().map(|group| group.1.0).collect())
}

/// The host's nanoseconds and the device's ticks, at one moment.
pub fn clocks(device: Handle) -> Option<(u64, u64)> {
    let mut host = 0_u64;
    let ticks = ask(zeDeviceGetGlobalTimestamps, [device, from_mut(&mut host) as usize], 0)?;
    Some((host, ticks))
}

pub fn kernel_properties(kernel: Handle) -> Option<KernelProperties> {
    let blank = Described::new(0x1e, KernelProperties::default());
    ask(zeKernelGetProperties, [kernel], blank).map(|it| it.1)
}

/// A `ze_memory_type_t`.
pub fn memory_type(context: Handle, address: usize) -> Option<u32> {
    let blank = Described::new(0x17, [0_u32; 6]);
    ask(zeMemGetAllocProperties, [context, address], blank).map(|it| it.1[0])
}

pub fn allocate(context: Handle, bytes: usize) -> Option<usize> {
    ask(zeMemAllocHost, [context, at(&Described::new(0x16, 0_u32)), bytes, 64], 0)
}

pub fn free(context: Handle, address: usize) {
    call(zeMemFree, &[context, address]);
}

pub fn create_pool(context: Handle, count: u32) -> Option<Handle> {
    let description = Described::new(0x10, [POOL_HOST_VISIBLE | POOL_TIMESTAMPS, count]);
    ask(zeEventPoolCreate, [context, at(&description), 0, 0], 0)
}

pub fn create_event(pool: Handle, index: u32) -> Option<Handle> {
    ask(zeEventCreate, [pool, at(&Described::new(0x11, [index, SCOPE_HOST, SCOPE_HOST]))], 0)
}

pub fn is_signalled(event: Handle) -> bool {
    act(zeEventQueryStatus, event).is_some()
}

pub fn await_event(event: Handle, most_ns: usize) {
    call(zeEventHostSynchronize, &[event, most_ns]);
}

/// None until the event is signalled.
pub fn stamp(event: Handle) -> Option<Stamp> {
    act(zeEventQueryStatus, event)?;
    ask(zeEventQueryKernelTimestamp, [event], Stamps::default()).map(|stamps| stamps[0])
}

pub fn create_list(context: Handle, device: Handle, group: u32) -> Option<Handle> {
    ask(zeCommandListCreate, [context, device, at(&Described::new(0xf, [group, 0]))], 0)
}

/// `signal` may be null. `waits` is a count and an array of events; without any, all before is awaited.
pub fn append_barrier(list: Handle, signal: Handle, waits: [usize; 2]) -> Option<()> {
    call(zeCommandListAppendBarrier, &[list, signal, waits[0], waits[1]])
}

pub fn append_reset(list: Handle, event: Handle) -> Option<()> {
    call(zeCommandListAppendEventReset, &[list, event])
}

/// Has a compute engine write the [`Stamps`] of each event, one after the other.
pub fn append_query(list: Handle, events: &[Handle], to: usize) -> Option<()> {
    let words = [list, events.len(), events.as_ptr() as usize, to];
    call(zeCommandListAppendQueryKernelTimestamps, &words)
}

pub fn append_copy(list: Handle, to: usize, from: usize, bytes: usize) -> Option<()> {
    call(zeCommandListAppendMemoryCopy, &[list, to, from, bytes])
}
