//! Queues and immediate lists: the commands that are on their way there, and seeing them end.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use tracewell_journal::{Runtime, monotonic_ns};

use super::command::{Command, Timer};
use super::device::Device;
use super::driver::{self, Call, Described, Handle, Stamp};
use super::events::Watch;
use super::relay::{Handover, Run};
use super::state::{self, State};
use super::status::Status;
use crate::device::{self, Ticket, Work};
use crate::name::Queue;

/// One execution of a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key {
    pub lane: Handle,
    pub number: u64,
}

pub struct Lane {
    pub context: Handle,
    device: Arc<Device>,
    engine: Arc<Queue>,
    pub pending: BTreeMap<u64, Pending>,
    /// The driver has been given all commands up to this number.
    pub submitted: u64,
    /// The program has seen all up to this number end.
    over: u64,
    /// The highest number that we have seen end.
    latest: u64,
}

pub struct Pending {
    /// None if the launch is not on file.
    ticket: Option<Ticket>,
    pub command: Arc<Command>,
    /// For a command of a regular list: the execution, and its place in the list.
    run: Option<(Arc<Run>, usize)>,
    since: u64,
    earlier: Earlier,
}

/// What the program's event may show before this command has signalled it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Earlier {
    Nothing,
    Stamp(Stamp),
    /// Another command is still to signal it, so it is read only once this one is known to be over.
    Unknown,
}

enum Seen {
    Running,
    Ended(Option<Stamp>),
    /// No event will tell.
    Hidden,
}

impl Pending {
    fn read(&self, key: Key, events: &HashMap<Handle, Watch>, is_over: bool) -> Seen {
        let stamp = match &self.command.timer {
            Timer::None => return Seen::Hidden,
            Timer::Own(event) => driver::stamp(event.handle),
            Timer::Saved(event) => event.saved(),
            Timer::Between(before, after) => driver::stamp(after.handle)
                .and_then(|after| Some(between(driver::stamp(before.handle)?, after))),
            &Timer::Program { event, has_stamps } => {
                if events.get(&event).is_none_or(|watch| watch.user != Some(key)) {
                    return Seen::Hidden;
                }
                if self.earlier == Earlier::Unknown && !is_over {
                    return Seen::Running;
                }
                if !has_stamps && driver::is_signalled(event) {
                    return Seen::Ended(None);
                }
                let stamp = has_stamps.then(|| driver::stamp(event)).flatten();
                // An event that is signalled again without a reset gets its start before its end.
                stamp.filter(|new| match self.earlier {
                    Earlier::Stamp(old) => old.start != new.start && old.end != new.end,
                    Earlier::Nothing | Earlier::Unknown => true,
                })
            }
        };
        stamp.map_or(Seen::Running, |stamp| Seen::Ended(Some(stamp)))
    }

    /// What was read counts only if the next execution had not yet begun to reset the events.
    fn look(&self, key: Key, events: &HashMap<Handle, Watch>, is_over: bool) -> Seen {
        let Some((run, place)) = &self.run else { return self.read(key, events, is_over) };
        if !run.has_begun() {
            return Seen::Running;
        }
        let seen = self.read(key, events, is_over);
        match (run.handover(), seen) {
            (Handover::Lost, _) => Seen::Hidden,
            (Handover::Relay(relay), _) if relay.has_saved() => Seen::Ended(relay.stamp(*place)),
            (Handover::Relay(_), Seen::Hidden) => Seen::Running,
            (_, seen) => seen,
        }
    }

    fn awaits_relay(&self) -> bool {
        self.run.as_ref().is_some_and(|run| matches!(run.0.handover(), Handover::Relay(_)))
    }
}

/// The time between two barriers.
pub fn between(before: Stamp, after: Stamp) -> Stamp {
    Stamp { start: before.end, end: after.start }
}

impl Lane {
    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    /// Writes the command if it is over, and says whether it was. Commands start in order, so one
    /// that no event tells of is taken to be over once a later one is.
    fn collect(&mut self, key: Key, events: &HashMap<Handle, Watch>) -> bool {
        let Some(pending) = self.pending.get(&key.number) else { return true };
        let is_over = key.number <= self.over;
        let times = match pending.look(key, events, is_over) {
            Seen::Ended(stamp) => {
                self.latest = self.latest.max(key.number);
                stamp.and_then(|stamp| self.device.times(stamp, pending.since))
            }
            Seen::Hidden if is_over || key.number < self.latest => None,
            Seen::Running if is_over && !pending.awaits_relay() => None,
            Seen::Hidden | Seen::Running => return false,
        };
        if let Some(Pending { ticket: Some(ticket), command, since, .. }) =
            self.pending.remove(&key.number)
        {
            let args = match command.appended.map(|appended| since.saturating_sub(appended)) {
                Some(ns) if command.args.is_empty() => format!(r#"{{"appended_ns_before":{ns}}}"#),
                Some(ns) => format!(r#"{{{},"appended_ns_before":{ns}}}"#, command.args),
                None => format!("{{{}}}", command.args),
            };
            device::finish(
                ticket,
                &Work { name: &command.name, queue: &self.engine, times, args: &args },
            );
        }
        true
    }

    fn collect_oldest(&mut self, lane: Handle, events: &HashMap<Handle, Watch>) {
        while let Some((&number, _)) = self.pending.first_key_value()
            && self.collect(Key { lane, number }, events)
        {}
    }

    /// A program lets go of a lane only when its work is over, or its device is lost.
    pub fn close(mut self, lane: Handle, events: &HashMap<Handle, Watch>) {
        if !state::is_lost() {
            self.over = u64::MAX;
        }
        for number in self.pending.keys().copied().collect::<Vec<_>>() {
            self.collect(Key { lane, number }, events);
        }
    }
}

impl State {
    /// Puts the launch on file, before the driver hears of it.
    pub fn launch(
        &mut self,
        lane: Handle,
        command: Arc<Command>,
        run: Option<(Arc<Run>, usize)>,
    ) -> Option<Key> {
        self.launches += 1;
        let key = Key { lane, number: self.launches };
        let engine = &self.lanes.get(&lane)?.engine;
        let ticket = device::launch(Runtime::LevelZero, key.number, &command.name, Some(engine));
        let earlier = match command.timer {
            Timer::Program { event, has_stamps } => self.take_over(event, has_stamps, key),
            _ => Earlier::Nothing,
        };
        command.timer.own_events().for_each(|event| event.set_out(true));
        let pending = Pending { ticket, command, run, since: monotonic_ns(), earlier };
        self.lanes.get_mut(&lane)?.pending.insert(key.number, pending);
        Some(key)
    }

    fn take_over(&mut self, event: Handle, has_stamps: bool, key: Key) -> Earlier {
        let is_awaited = self.is_awaited(event);
        let Some(watch) = self.events.get_mut(&event) else { return Earlier::Unknown };
        watch.user = Some(key);
        if is_awaited {
            Earlier::Unknown
        } else if driver::is_signalled(event) {
            has_stamps
                .then(|| driver::stamp(event))
                .flatten()
                .map_or(Earlier::Unknown, Earlier::Stamp)
        } else {
            Earlier::Nothing
        }
    }

    /// Whether a command that has not ended is to signal the program's event.
    pub fn is_awaited(&mut self, event: Handle) -> bool {
        let user = self.events.get(&event).and_then(|watch| watch.user);
        user.is_some_and(|user| !self.collect(user))
    }

    /// Takes back a launch whose call has failed.
    pub fn withdraw(&mut self, key: Key) -> Option<Arc<Command>> {
        Some(self.lanes.get_mut(&key.lane)?.pending.remove(&key.number)?.command)
    }

    pub fn collect(&mut self, key: Key) -> bool {
        self.lanes.get_mut(&key.lane).is_none_or(|lane| lane.collect(key, &self.events))
    }

    /// Looks at `most` commands of a lane, up to the number `last`, and says where to go on.
    pub fn collect_some(&mut self, mut from: Key, last: u64, most: usize) -> Option<Key> {
        let lane = self.lanes.get_mut(&from.lane)?;
        for _ in 0..most {
            from.number = *lane.pending.range(from.number..).next().filter(|it| *it.0 <= last)?.0;
            lane.collect(from, &self.events);
            from.number += 1;
        }
        Some(from)
    }

    /// After a wait, so that a crash that follows at once blames no work that is over.
    pub fn collect_oldest(&mut self) {
        for (&handle, lane) in &mut self.lanes {
            lane.collect_oldest(handle, &self.events);
        }
    }

    fn note_over(&mut self, last: Key) {
        if let Some(lane) = self.lanes.get_mut(&last.lane) {
            lane.over = lane.over.max(last.number);
            lane.collect_oldest(last.lane, &self.events);
        }
    }

    /// `call` has made `handle` from a context, a device and a `ze_command_queue_desc_t`.
    pub fn add_lane(&mut self, call: &Call, handle: Handle, [group, index, _]: [u32; 3]) {
        let device = self.device(call.words[1]);
        let engine = self.engines.entry((device.handle, group, index));
        let engine = engine.or_insert_with(|| Arc::new(device.engine(group, index))).clone();
        let (context, pending) = (call.words[0], BTreeMap::new());
        let lane = Lane { context, device, engine, pending, submitted: 0, over: 0, latest: 0 };
        self.lanes.insert(handle, lane);
    }
}

/// The group, the index and the flags that a queue or an immediate list is asked to have.
pub fn description(call: &Call) -> [u32; 3] {
    // SAFETY: both calls take a `ze_command_queue_desc_t` there.
    unsafe { call.read::<Described<[u32; 3]>>(2) }.map(|it| it.1).unwrap_or_default()
}

pub fn create(call: Call) -> Status {
    let status = call.make(3, |state, queue| state.add_lane(&call, queue, description(&call)));
    state::start_collecting();
    status
}

/// A driver may wait here for what is still running.
pub fn destroy(call: Call) -> Status {
    let lane = state::with(|state| state.lanes.remove(&call.words[0]));
    let status = call.run();
    if let Some(lane) = lane {
        state::with(|state| lane.close(call.words[0], &state.events));
    }
    status
}

pub fn synchronize(call: Call) -> Status {
    let lane = call.words[0];
    let number = state::with(|state| state.lanes.get(&lane).map_or(0, |lane| lane.submitted));
    call.then(|state| state.note_over(Key { lane, number }))
}

pub fn create_fence(call: Call) -> Status {
    call.make(2, |state, fence| state.fences.insert(fence, Key { lane: call.words[0], number: 0 }))
}

pub fn await_fence(call: Call) -> Status {
    let last = state::with(|state| state.fences.get(&call.words[0]).copied());
    call.then(|state| last.map(|last| state.note_over(last)))
}
