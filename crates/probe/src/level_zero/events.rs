//! The program's events. Those of plain pools are made to keep timestamps, which the program cannot tell.

use foldhash::HashSet;

use super::driver::{Call, Described, Handle, POOL_HOST_VISIBLE, POOL_TIMESTAMPS};
use super::lane::Key;
use super::state::{self, State};
use super::status::{SUCCESS, Status};

const READABLE: u32 = POOL_HOST_VISIBLE | POOL_TIMESTAMPS;

#[derive(Default)]
pub struct Pool {
    pub context: Handle,
    has_stamps: bool,
    /// The flags that the program did not ask for.
    added: u32,
    events: HashSet<Handle>,
}

pub struct Watch {
    pool: Handle,
    pub has_stamps: bool,
    /// The last command that was to signal the event. No other may read it.
    pub user: Option<Key>,
}

/// A pool that is shared with other processes, or is of an extension's kind, is left as it is.
pub fn create_pool(call: Call) -> Status {
    // SAFETY: this is a `ze_event_pool_desc_t`.
    let Some(asked) = (unsafe { call.read::<Described<[u32; 2]>>(1) }) else { return call.run() };
    let (Described(head, [flags, count]), context) = (asked, call.words[0]);
    let make = |call: Call, added: u32| {
        let has_stamps = head.next == 0 && flags | added == READABLE;
        let pool = Pool { context, has_stamps, added, ..Default::default() };
        call.make(4, |state, handle| state.pools.insert(handle, pool))
    };
    if head.next == 0 && flags & !READABLE == 0 && flags != READABLE {
        let (changed, mut call) = (Described(head, [READABLE, count]), call);
        call.words[1] = std::ptr::from_ref(&changed) as usize;
        if make(call, READABLE & !flags) == SUCCESS {
            return SUCCESS;
        }
    }
    make(call, 0)
}

pub fn open_pool(call: Call) -> Status {
    // On x86-64, the handle before it goes on the stack and takes no register.
    let place = if cfg!(target_arch = "x86_64") { 1 } else { 2 };
    let pool = Pool { context: call.words[0], ..Default::default() };
    call.make(place, |state, handle| state.pools.insert(handle, pool))
}

pub fn pool_flags(call: Call) -> Status {
    call.then(|state| {
        // SAFETY: the driver has just written the flags there.
        let flags = unsafe { (call.words[1] as *mut u32).as_mut() };
        flags.zip(state.pools.get(&call.words[0])).map(|(flags, pool)| *flags &= !pool.added)
    })
}

pub fn destroy_pool(call: Call) -> Status {
    state::with(|state| state.forget_pool(call.words[0]));
    call.run()
}

pub fn create(call: Call) -> Status {
    call.make(2, |state, event| {
        let pool = state.pools.get_mut(&call.words[0])?;
        pool.events.insert(event);
        let watch = Watch { pool: call.words[0], has_stamps: pool.has_stamps, user: None };
        state.events.insert(event, watch)
    })
}

impl State {
    /// Reads the event for the last time before it is reset, signalled again or destroyed.
    pub fn collect_user_of(&mut self, event: Handle) {
        if let Some(user) = self.events.get(&event).and_then(|watch| watch.user) {
            self.collect(user);
        }
    }

    pub fn forget_event(&mut self, event: Handle) {
        self.collect_user_of(event);
        if let Some(pool) = self.events.remove(&event).and_then(|it| self.pools.get_mut(&it.pool)) {
            pool.events.remove(&event);
        }
    }

    pub fn forget_pool(&mut self, pool: Handle) {
        for event in self.pools.remove(&pool).into_iter().flat_map(|pool| pool.events) {
            self.forget_event(event);
        }
    }
}
