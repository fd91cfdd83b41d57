//! Executing regular lists.
//!
//! A list's events serve each of its executions. As a rule the last one is over and read, and the
//! host resets ours. If not, a relay goes first: a list of ours that saves the stamps and then resets.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use super::command::Timer;
use super::driver::{self, Call, Handle, Stamp, Stamps};
use super::lane::{self, Key};
use super::lists::{self, List};
use super::state::{self, State, lock};
use super::status::{SUCCESS, Status};
use super::stock::{Event, Stock};
use super::tables::Function;

/// How many executions of one list can be timed while they all wait.
const MOST_RELAYS: usize = 1024;

/// One execution of a list.
pub struct Run {
    /// What had to make room for it.
    start: Handover,
    end: Mutex<Handover>,
}

/// How one execution leaves the events to the next.
#[derive(Clone)]
pub enum Handover {
    None,
    Relay(Arc<Relay>),
    /// There was no relay to be had, so nothing tells whose stamps the events hold.
    Lost,
}

impl Run {
    /// Whether the events have been cleared of the execution before.
    pub fn has_begun(&self) -> bool {
        !matches!(&self.start, Handover::Relay(relay) if !relay.cleared.is_signalled())
    }

    pub fn handover(&self) -> Handover {
        if matches!(self.start, Handover::Lost) { Handover::Lost } else { lock(&self.end).clone() }
    }
}

pub struct Relay {
    list: Handle,
    memory: usize,
    /// For each command: the first of its [`Stamps`] in `memory`, and whether it has two.
    places: Vec<Option<(usize, bool)>>,
    saved: Arc<Event>,
    cleared: Arc<Event>,
    stock: Arc<Stock>,
}

impl Relay {
    fn new(of: &List) -> Option<Self> {
        let (stock, commands) = (of.stock.clone(), &of.contents.commands);
        let (saved, cleared) = (stock.take()?, stock.take()?);
        let list = driver::create_list(stock.context, of.device.handle, of.group)?;
        let mut relay = Self { list, memory: 0, places: Vec::new(), saved, cleared, stock };
        driver::append_barrier(list, 0, [0, 0])?;
        // A copy engine cannot query events.
        if of.device.computes(of.group) {
            relay.append_saving(of)?;
        }
        driver::append_barrier(list, relay.saved.handle, [0, 0])?;
        for event in commands.iter().flat_map(|command| command.timer.own_events()) {
            driver::append_reset(list, event.handle)?;
        }
        driver::append_barrier(list, relay.cleared.handle, [0, 0])?;
        driver::act(Function::zeCommandListClose, list).map(|()| relay)
    }

    /// The queried stamps lie at the start of the memory, and the copied ones at its end.
    fn append_saving(&mut self, of: &List) -> Option<()> {
        let (mut events, mut end) = (Vec::new(), 2 * of.contents.commands.len());
        self.memory = driver::allocate(self.stock.context, end * size_of::<Stamps>())?;
        for command in &of.contents.commands {
            let first = events.len();
            match &command.timer {
                Timer::None | Timer::Program { has_stamps: false, .. } => {}
                Timer::Program { event, .. } => events.push(*event),
                Timer::Own(event) => events.push(event.handle),
                Timer::Between(before, after) => events.extend([before.handle, after.handle]),
                Timer::Saved(event) => {
                    end -= 1;
                    driver::append_copy(
                        self.list,
                        self.address(end),
                        event.slot,
                        size_of::<Stamps>(),
                    )?;
                    self.places.push(Some((end, false)));
                    continue;
                }
            }
            self.places.push((events.len() > first).then_some((first, events.len() > first + 1)));
        }
        if events.is_empty() {
            Some(())
        } else {
            driver::append_query(self.list, &events, self.memory)
        }
    }

    fn address(&self, place: usize) -> usize {
        self.memory + place * size_of::<Stamps>()
    }

    pub fn has_saved(&self) -> bool {
        self.saved.is_signalled()
    }

    /// An event that another list has reset holds a start and an end that are the same.
    pub fn stamp(&self, command: usize) -> Option<Stamp> {
        // SAFETY: each place lies within the memory.
        let read = |place| unsafe { (self.address(place) as *const Stamp).read_volatile() };
        match (*self.places.get(command)?)? {
            (place, true) => Some(lane::between(read(place), read(place + 1))),
            (place, false) => Some(read(place)).filter(|stamp| stamp.start != stamp.end),
        }
    }

    fn set_out(&self, is_out: bool) {
        self.saved.set_out(is_out);
        self.cleared.set_out(is_out);
    }

    /// Makes it ready to run again, unless it has yet to run.
    fn clear(&self) -> bool {
        self.cleared.clear() && self.saved.clear()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if !self.stock.is_closed() && self.clear() {
            driver::act(Function::zeCommandListDestroy, self.list);
            if self.memory != 0 {
                driver::free(self.stock.context, self.memory);
            }
        }
    }
}

impl List {
    fn spare_relay(&mut self) -> Option<Arc<Relay>> {
        let relays = &mut self.contents.relays;
        if let Some(spare) = relays.iter().find(|it| Arc::strong_count(it) == 1 && it.clear()) {
            return Some(spare.clone());
        }
        let relay = Arc::new((relays.len() < MOST_RELAYS).then(|| Relay::new(self))??);
        self.contents.relays.push(relay.clone());
        Some(relay)
    }

    fn hand_over(&mut self, last: Option<&Run>) -> Handover {
        let timers = || self.contents.commands.iter().map(|command| &command.timer);
        if timers().all(|timer| matches!(timer, Timer::None))
            || last.is_none() && timers().flat_map(Timer::own_events).all(|event| event.clear())
        {
            return Handover::None;
        }
        let relay = self.spare_relay().inspect(|relay| relay.set_out(true));
        if relay.as_ref().is_none_or(|relay| relay.places.is_empty()) {
            static IS_SAID: AtomicBool = AtomicBool::new(false);
            let message = "a Level Zero list was executed again before it had ended, on a copy engine or \
                too many times, so some of its work may have no lengths";
            lists::explain_once(&IS_SAID, message);
        }
        relay.map_or(Handover::Lost, Handover::Relay)
    }
}

/// What is undone if the call fails.
struct Started {
    list: Handle,
    run: Arc<Run>,
    last: Option<Arc<Run>>,
    keys: Vec<Key>,
}

impl State {
    fn start(&mut self, lane: Handle, handle: Handle) -> Option<Started> {
        let list = self.lists.get_mut(&handle).filter(|list| !list.contents.commands.is_empty())?;
        let last = list.contents.run.upgrade();
        let run = Arc::new(Run {
            start: list.hand_over(last.as_deref()),
            end: Mutex::new(Handover::None),
        });
        last.iter().for_each(|last| *lock(&last.end) = run.start.clone());
        list.contents.run = Arc::downgrade(&run);
        let commands = list.contents.commands.clone().into_iter().enumerate();
        let keys = commands.filter_map(|(at, it)| self.launch(lane, it, Some((run.clone(), at))));
        Some(Started { list: handle, keys: keys.collect(), run, last })
    }

    fn undo(&mut self, Started { list, run, last, keys }: Started) {
        for command in keys.into_iter().filter_map(|key| self.withdraw(key)) {
            command
                .timer
                .own_events()
                .for_each(|it| it.set_out(!matches!(run.start, Handover::None)));
        }
        if let Handover::Relay(relay) = &run.start {
            relay.set_out(false);
        }
        if let Some((list, last)) = self.lists.get_mut(&list).zip(last) {
            *lock(&last.end) = Handover::None;
            list.contents.run = Arc::downgrade(&last);
        }
    }
}

/// `call` takes a queue or an immediate list, a count, and an array of lists.
pub fn execute(mut call: Call) -> Status {
    let [lane, count, lists, fence, ..] = call.words;
    if lists == 0 || count as u32 == 0 {
        return call.run();
    }
    // SAFETY: by the program's word.
    let lists =
        unsafe { std::slice::from_raw_parts(lists as *const Handle, count as u32 as usize) };
    let (mut all, mut started) = (Vec::new(), Vec::new());
    state::with(|state| {
        let is_known = state.lanes.contains_key(&lane);
        state.collect_oldest();
        for &list in lists {
            let start = is_known.then(|| state.start(lane, list)).flatten();
            if let Some(Handover::Relay(relay)) = start.as_ref().map(|it| &it.run.start) {
                all.push(relay.list);
            }
            all.push(list);
            started.extend(start);
        }
    });
    (call.words[1], call.words[2]) = (all.len(), all.as_mut_ptr() as usize);
    let status = call.run();
    state::with(|state| {
        if status != SUCCESS {
            return started.into_iter().rev().for_each(|it| state.undo(it));
        }
        let last = started.into_iter().filter_map(|it| it.keys.last().copied()).next_back();
        let Some((last, lane)) = last.zip(state.lanes.get_mut(&lane)) else { return };
        lane.submitted = lane.submitted.max(last.number);
        if call.function == Function::zeCommandQueueExecuteCommandLists {
            state.fences.entry(fence).and_modify(|fence| *fence = last);
        }
    });
    status
}
