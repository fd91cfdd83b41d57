//! Command lists, and the work that is appended to them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use tracewell_journal::{Runtime, monotonic_ns};

use super::command::{self, Command, Timer};
use super::device::Device;
use super::driver::{self, Call, Described, Handle, Head};
use super::lane::{self, Key};
use super::relay::{Relay, Run};
use super::state::{self, State};
use super::status::{SUCCESS, Status};
use super::stock::{Event, Stock};

const QUEUE_IN_ORDER: u32 = 2;
const LIST_IN_ORDER: u32 = 8;
const LIST_CLONEABLE: u32 = 16;
const MUTABLE_LIST: u32 = 0x2_0016;
/// How long a list is kept for a barrier of ours, which runs just after the program has seen its event.
const BARRIER_NS: usize = 100_000_000;

pub struct List {
    pub stock: Arc<Stock>,
    pub device: Arc<Device>,
    pub group: u32,
    is_in_order: bool,
    /// Whether events of ours may go in. They may not if the list can be cloned or edited.
    is_open: bool,
    is_capturing: bool,
    pub contents: Contents,
}

/// What a reset takes away. An immediate list has only `trailer`.
#[derive(Default)]
pub struct Contents {
    pub commands: Vec<Arc<Command>>,
    /// By the program's event, the command that signals it.
    signallers: HashMap<Handle, usize>,
    /// The last execution, while any of its commands is pending.
    pub run: Weak<Run>,
    pub relays: Vec<Arc<Relay>>,
    /// The barrier after the last command that has one.
    trailer: Weak<Event>,
}

impl State {
    fn add_list(
        &mut self,
        call: &Call,
        handle: Handle,
        group: u32,
        is_in_order: bool,
        is_open: bool,
    ) {
        let (context, device) = (call.words[0], self.device(call.words[1]));
        let stock =
            self.stocks.entry(context).or_insert_with(|| Arc::new(Stock::new(context))).clone();
        let (is_open, contents) = (is_open && device.clock.is_some(), Contents::default());
        let list =
            List { stock, device, group, is_in_order, is_open, is_capturing: false, contents };
        self.lists.insert(handle, list);
    }
}

pub fn create(call: Call) -> Status {
    call.make(3, |state, list| {
        // SAFETY: this is a `ze_command_list_desc_t`.
        let Described(head, [group, flags]) = unsafe { call.read(2) }?;
        // SAFETY: each structure points to the next, or to none.
        let next = |head: &Head| unsafe { (head.next as *const Head).as_ref().copied() };
        let is_mutable = std::iter::successors(Some(head), next).any(|it| it.kind == MUTABLE_LIST);
        let is_open = !is_mutable && flags & LIST_CLONEABLE == 0;
        if !is_open {
            static IS_SAID: AtomicBool = AtomicBool::new(false);
            explain_once(
                &IS_SAID,
                "in a Level Zero list that can be edited or cloned, work has no lengths",
            );
        }
        state.add_list(&call, list, group, flags & LIST_IN_ORDER != 0, is_open);
        Some(())
    })
}

pub fn create_immediate(call: Call) -> Status {
    let status = call.make(3, |state, list| {
        let description @ [group, _, flags] = lane::description(&call);
        state.add_lane(&call, list, description);
        state.add_list(&call, list, group, flags & QUEUE_IN_ORDER != 0, true);
    });
    state::start_collecting();
    status
}

pub fn explain_once(is_said: &AtomicBool, message: &str) {
    if !is_said.swap(true, Relaxed) {
        crate::door::explain(Runtime::LevelZero, message);
    }
}

/// While a list is captured into a graph, nothing that is appended runs.
pub fn capture(call: Call, is_capturing: bool) -> Status {
    static IS_SAID: AtomicBool = AtomicBool::new(false);
    explain_once(&IS_SAID, "the work of Level Zero's graphs is not recorded");
    call.then(|state| state.lists.get_mut(&call.words[0]).map(|it| it.is_capturing = is_capturing))
}

fn empty(list: Handle) {
    let take = |state: &mut State| {
        let is_immediate = state.lanes.contains_key(&list);
        let contents = std::mem::take(&mut state.lists.get_mut(&list)?.contents);
        contents.trailer.upgrade().filter(|_| is_immediate || contents.run.strong_count() > 0)
    };
    if let Some(trailer) = state::with(take) {
        driver::await_event(trailer.handle, BARRIER_NS);
    }
}

pub fn reset(call: Call) -> Status {
    empty(call.words[0]);
    call.run()
}

pub fn destroy(call: Call) -> Status {
    empty(call.words[0]);
    state::with(|state| state.lists.remove(&call.words[0]));
    lane::destroy(call)
}

/// `place` is that of the event to signal.
pub fn append(mut call: Call, place: usize) -> Status {
    let (list, Some(&[signal, count, waits])) = (call.words[0], call.words.get(place..place + 3))
    else {
        return call.run();
    };
    let Some((mut command, key)) = state::with(|state| begin(state, &call, signal)) else {
        return call.run();
    };
    let mut is_timed = true;
    match &command.timer {
        Timer::Own(event) => call.words[place] = event.handle,
        // It waits for what the command waits for, so that this does not count as the command's time.
        Timer::Between(before, _) => {
            is_timed = driver::append_barrier(list, before.handle, [count, waits]).is_some();
        }
        _ => {}
    }
    let status = call.run();
    if let Timer::Between(_, after) = &command.timer {
        is_timed &=
            status == SUCCESS && driver::append_barrier(list, after.handle, [0, 0]).is_some();
        if !is_timed {
            command.timer.own_events().for_each(|event| event.set_out(true));
            Arc::make_mut(&mut command).timer = Timer::None;
        }
    }
    state::with(|state| match (status, key) {
        (SUCCESS, _) => end(state, list, command, key),
        (_, Some(key)) => {
            command.timer.own_events().for_each(|event| event.set_out(false));
            state.withdraw(key);
            None
        }
        _ => None,
    });
    status
}

/// The command, and its key if it runs at once.
fn begin(state: &mut State, call: &Call, signal: Handle) -> Option<(Arc<Command>, Option<Key>)> {
    let (handle, is_immediate) = (call.words[0], state.lanes.contains_key(&call.words[0]));
    let context = state.lists.get(&handle).filter(|list| !list.is_capturing)?.stock.context;
    let (name, args) = command::describe(state, call, context);
    if is_immediate && !crate::thread::with(|it| it.is_recording(Runtime::LevelZero))? {
        state.collect_user_of(signal);
        state.events.get_mut(&signal)?.user = None;
        return None;
    }
    let is_awaited = is_immediate && state.is_awaited(signal);
    let has_stamps = state.events.get(&signal).map(|watch| watch.has_stamps);
    let list = state.lists.get(&handle)?;
    let timer = match has_stamps {
        _ if !list.is_open => None,
        _ if signal == 0 => list.stock.take().map(Timer::Own),
        _ if list.is_in_order && (is_awaited || has_stamps != Some(true)) => {
            list.stock.take().zip(list.stock.take()).map(|(a, b)| Timer::Between(a, b))
        }
        has_stamps => has_stamps.map(|has_stamps| Timer::Program { event: signal, has_stamps }),
    };
    // Whoever signals the event first can no longer be told from this command.
    if let Some(watch) = state.events.get_mut(&signal).filter(|_| is_awaited && list.is_in_order) {
        watch.user = None;
    }
    let (appended, timer) = ((!is_immediate).then(monotonic_ns), timer.unwrap_or(Timer::None));
    let command = Arc::new(Command { name, args, appended, timer });
    if !is_immediate {
        crate::device::prepare(&command.name);
    }
    let key = is_immediate.then(|| state.launch(handle, command.clone(), None)).flatten();
    Some((command, key))
}

fn end(state: &mut State, list: Handle, command: Arc<Command>, key: Option<Key>) -> Option<()> {
    let contents = &mut state.lists.get_mut(&list)?.contents;
    if let Timer::Between(_, after) = &command.timer {
        contents.trailer = Arc::downgrade(after);
    }
    if let Some(key) = key {
        let lane = state.lanes.get_mut(&list)?;
        lane.submitted = key.number;
        lane.pending.get_mut(&key.number)?.command = command;
        return Some(());
    }
    if let Timer::Program { event, .. } = command.timer
        && let Some(earlier) = contents.signallers.insert(event, contents.commands.len())
    {
        Arc::make_mut(contents.commands.get_mut(earlier)?).timer = Timer::None;
    }
    contents.commands.push(command);
    Some(())
}

/// A reset on the device would wipe the times of the list's own command before we could read them.
/// The program has seen to it that the command is over by then.
pub fn append_reset(call: Call) -> Status {
    let [list, event, ..] = call.words;
    let saver = state::with(|state| {
        state.collect_user_of(event);
        signaller(state, list, event)?;
        let list = state.lists.get(&list)?;
        (list.device.computes(list.group) && !list.is_capturing).then(|| list.stock.take())?
    });
    if let Some(saver) = saver {
        let is_saved = driver::append_query(list, &[event], saver.slot)
            .and_then(|()| driver::append_barrier(list, saver.handle, [0, 0]));
        state::with(|state| {
            saver.set_out(state.lanes.contains_key(&list));
            Arc::make_mut(is_saved.and(signaller(state, list, event))?).timer = Timer::Saved(saver);
            state.lists.get_mut(&list)?.contents.signallers.remove(&event)
        });
    }
    call.run()
}

/// The command of `list` that is timed by the program's `event`.
fn signaller(state: &mut State, list: Handle, event: Handle) -> Option<&mut Arc<Command>> {
    let command = match state.lanes.get_mut(&list) {
        Some(lane) => {
            let user = state.events.get(&event)?.user.filter(|user| user.lane == list)?;
            &mut lane.pending.get_mut(&user.number)?.command
        }
        None => {
            let contents = &mut state.lists.get_mut(&list)?.contents;
            contents.commands.get_mut(*contents.signallers.get(&event)?)?
        }
    };
    matches!(command.timer, Timer::Program { has_stamps: true, .. }).then_some(command)
}
