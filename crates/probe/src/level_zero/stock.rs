//! The probe's own events, which are kept for each context and used again.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::driver::{self, Handle, Stamp, Stamps};
use super::state::lock;
use super::tables::Function::{zeEventDestroy, zeEventHostReset, zeEventPoolDestroy};

const POOL_EVENTS: u32 = 256;

pub struct Stock {
    pub context: Handle,
    shelves: Mutex<Shelves>,
}

#[derive(Default)]
struct Shelves {
    /// Each pool, and the memory of its events' slots.
    pools: Vec<(Handle, usize)>,
    /// Each event, and its slot.
    all: Vec<(Handle, usize)>,
    free: Vec<(Handle, usize)>,
    is_closed: bool,
}

impl Stock {
    pub fn new(context: Handle) -> Self {
        Self { context, shelves: Mutex::default() }
    }

    pub fn take(self: &Arc<Self>) -> Option<Arc<Event>> {
        let mut shelves = lock(&self.shelves);
        let (handle, slot) = shelves.free.pop().or_else(|| shelves.make(self.context))?;
        Some(Arc::new(Event { handle, slot, is_out: AtomicBool::new(false), stock: self.clone() }))
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.shelves).is_closed
    }

    /// Destroys everything, as must be done before the context is.
    pub fn close(&self) {
        let closed = Shelves { is_closed: true, ..Default::default() };
        let shelves = std::mem::replace(&mut *lock(&self.shelves), closed);
        for (event, _) in shelves.all {
            driver::act(zeEventDestroy, event);
        }
        for (pool, slots) in shelves.pools {
            driver::act(zeEventPoolDestroy, pool);
            driver::free(self.context, slots);
        }
    }
}

impl Shelves {
    fn make(&mut self, context: Handle) -> Option<(Handle, usize)> {
        let size = POOL_EVENTS as usize;
        if self.all.len() == self.pools.len() * size && !self.is_closed {
            let pool = driver::create_pool(context, POOL_EVENTS)?;
            let Some(slots) = driver::allocate(context, size * size_of::<Stamps>()) else {
                driver::act(zeEventPoolDestroy, pool);
                return None;
            };
            self.pools.push((pool, slots));
        }
        let (&(pool, slots), index) = (self.pools.last()?, self.all.len() % size);
        let made = (driver::create_event(pool, index as u32)?, slots + index * size_of::<Stamps>());
        self.all.push(made);
        Some(made)
    }
}

pub struct Event {
    pub handle: Handle,
    /// Room in host memory for the [`Stamps`] of another event.
    pub slot: usize,
    is_out: AtomicBool,
    stock: Arc<Stock>,
}

impl Event {
    /// Says whether a device has been told to signal this. If so, it is not used again until it has.
    pub fn set_out(&self, is_out: bool) {
        self.is_out.store(is_out, Relaxed);
    }

    pub fn is_signalled(&self) -> bool {
        driver::is_signalled(self.handle)
    }

    /// Makes the event as new, unless a device may yet signal it.
    pub fn clear(&self) -> bool {
        let is_clear = !self.is_out.load(Relaxed)
            || self.is_signalled() && driver::act(zeEventHostReset, self.handle).is_some();
        self.set_out(!is_clear);
        is_clear
    }

    /// What is in the slot, once the event is signalled.
    pub fn saved(&self) -> Option<Stamp> {
        // SAFETY: nothing asks after the context, and so the slot, is gone.
        self.is_signalled().then(|| unsafe { (self.slot as *const Stamp).read_volatile() })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let mut shelves = lock(&self.stock.shelves);
        if !shelves.is_closed && self.clear() {
            shelves.free.push((self.handle, self.slot));
        }
    }
}
