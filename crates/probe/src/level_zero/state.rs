//! What is known of the program's objects, and the thread that collects finished work.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use tracewell_journal::Runtime;

use super::command::Kernel;
use super::device::Device;
use super::driver::{Call, Handle};
use super::events::{Pool, Watch};
use super::lane::{Key, Lane};
use super::lists::List;
use super::status::Status;
use super::stock::Stock;
use crate::name::Queue;
use crate::panic::{guard, is_off};
use crate::{background, door};

const COLLECT_EVERY: Duration = Duration::from_millis(25);
/// How many commands are looked at before the program's threads get their turn.
const BATCH: usize = 64;

/// This is never held during a call that may wait.
static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
/// A forked child has no use of the driver, and may have found the lock held.
static IS_FORKED: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static IS_LOST: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct State {
    pub numbers: HashMap<Handle, u32>,
    pub devices: HashMap<Handle, Arc<Device>>,
    /// By device, group and index.
    pub engines: HashMap<(Handle, u32, u32), Arc<Queue>>,
    pub stocks: HashMap<Handle, Arc<Stock>>,
    pub kernels: HashMap<Handle, Kernel>,
    pub pools: HashMap<Handle, Pool>,
    pub events: HashMap<Handle, Watch>,
    pub lists: HashMap<Handle, List>,
    pub lanes: HashMap<Handle, Lane>,
    /// The last command that each is signalled after.
    pub fences: HashMap<Handle, Key>,
    /// How many commands have been submitted.
    pub launches: u64,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn with<T>(work: impl FnOnce(&mut State) -> T) -> T {
    extern "C" fn in_child() {
        IS_FORKED.store(true, Relaxed);
    }
    static AT_FORK: Once = Once::new();
    // SAFETY: the handler is async-signal-safe, and this library is never unloaded.
    AT_FORK.call_once(|| unsafe { _ = libc::pthread_atfork(None, None, Some(in_child)) });
    work(&mut lock(&STATE))
}

/// Gives up after a while, since a signal's handler may exit on the thread that holds the lock.
fn try_with<T>(work: impl FnOnce(&mut State) -> T) -> Option<T> {
    let attempt =
        |_| STATE.try_lock().inspect_err(|_| std::thread::sleep(Duration::from_millis(1))).ok();
    // After a panic the lock may be poisoned, and the state half changed.
    (0..500).take_while(|_| !is_off()).find_map(attempt).map(|mut state| work(&mut state))
}

pub fn is_forked() -> bool {
    IS_FORKED.load(Relaxed)
}

pub fn note_loss() {
    IS_LOST.store(true, Relaxed);
}

/// Whether a device has been lost, so that work may have been given up.
pub fn is_lost() -> bool {
    IS_LOST.load(Relaxed)
}

/// To be called once the driver is up, so that our exit handlers run before its own.
pub fn start_collecting() {
    extern "C" fn at_exit() {
        IS_EXITING.store(true, Relaxed);
        if !is_forked() {
            guard(|| try_with(|_| ()));
        }
    }
    static IS_STARTED: AtomicBool = AtomicBool::new(false);
    if IS_STARTED.swap(true, Relaxed) {
        return;
    }
    super::layer::pin();
    // SAFETY: this library is never unloaded.
    unsafe { libc::atexit(at_exit) };
    door::on_drain(Runtime::LevelZero, collect_all);
    background::spawn(|| {
        while !IS_EXITING.load(Relaxed) && !is_off() {
            std::thread::sleep(COLLECT_EVERY);
            collect_all();
        }
    });
}

fn collect_all() {
    let busy = |state: &mut State| {
        let busy = state.lanes.iter().filter(|lane| !lane.1.is_idle());
        (busy.map(|lane| Key { lane: *lane.0, number: 0 }).collect::<Vec<_>>(), state.launches)
    };
    let (mut lanes, last) = try_with(busy).unwrap_or_default();
    while let Some(from) = lanes.pop() {
        let step = |state: &mut State| {
            (!IS_EXITING.load(Relaxed)).then(|| state.collect_some(from, last, BATCH))?
        };
        lanes.extend(try_with(step).flatten());
    }
}

pub fn destroy_context(call: Call) -> Status {
    let context = call.words[0];
    call.after(|state| {
        let lanes = state.lanes.extract_if(|_, lane| lane.context == context);
        for (handle, lane) in lanes.collect::<Vec<_>>() {
            lane.close(handle, &state.events);
        }
        state.lists.retain(|_, list| list.stock.context != context);
        let pools = state.pools.iter().filter(|pool| pool.1.context == context);
        for pool in pools.map(|pool| *pool.0).collect::<Vec<_>>() {
            state.forget_pool(pool);
        }
        state.stocks.remove(&context).inspect(|stock| stock.close())
    })
}
