//! What all device runtimes have in common: calls, the work that they launch, and its times.
//!
//! A call is [`enter`], then any of [`launch`], [`prepare`] and [`detail`], the runtime's own function, and
//! [`leave`]. Later, on any thread, a launch is [`finish`]ed or [`cancel`]led. One that is neither was not
//! seen to finish, and the report of a crash lists it.

use std::ptr::from_ref;

use tracewell_journal::{Record, Runtime, Sign, State, monotonic_ns};

use crate::name::{Name, Queue};
use crate::thread;

/// A launch that is on file.
#[derive(Clone, Copy)]
pub struct Ticket {
    session: u32,
    launch: u64,
}

/// What a device has done.
pub struct Work<'a> {
    pub name: &'a Name,
    pub queue: &'a Queue,
    /// Its start and end on `CLOCK_MONOTONIC`, unless they never arrived.
    pub times: Option<(u64, u64)>,
    /// A JSON object, or nothing.
    pub args: &'a str,
}

/// Returns whether the call is on file. If not, nothing need be worked out for it, but it must still be left.
#[inline(always)]
pub fn enter(runtime: Runtime, call: &Name) -> bool {
    thread::with(|thread| thread.begin_api(runtime, from_ref(call).addr(), call)).unwrap_or(false)
}

/// `error` is the name of the status with which the call has failed.
#[inline(always)]
pub fn leave(call: &Name, error: Option<&str>) {
    if let Some(error) = error {
        fail(error);
    }
    thread::with_state(|thread| thread.end(from_ref(call).addr()));
}

#[cold]
fn fail(error: &str) {
    let name = Name::of(tracewell_journal::Category::Other, "", error.as_bytes());
    thread::with(|thread| {
        thread.add_to_call(|session| {
            session.journal.give(Sign::Failure);
            Record::Failed { name: name.id(session).into() }
        })
    });
}

/// Adds a JSON object to the arguments of the innermost call.
pub fn detail(args: &str) {
    thread::with(|thread| thread.add_to_call(|_| Record::Detail { args }));
}

/// Says that the innermost call is about this work, and does not yet start it.
pub fn prepare(work: &Name) {
    thread::with(|thread| {
        thread.add_to_call(|session| Record::Launch {
            launch: 0,
            queue: 0,
            name: work.id(session).into(),
        })
    });
}

/// Says that the innermost call is about to start `work`. `number` must be new to this runtime in this process.
pub fn launch(runtime: Runtime, number: u64, work: &Name, queue: Option<&Queue>) -> Option<Ticket> {
    let (launch, mut ticket) = (number << 3 | (runtime as u64 + 1), None);
    thread::with(|thread| {
        thread.add_to_call(|session| {
            session.journal.give(Sign::Launched(runtime));
            ticket = Some(Ticket { session: session.number, launch });
            let queue = queue.map_or(0, |queue| queue.id(session).into());
            Record::Launch { launch, queue, name: work.id(session).into() }
        })
    });
    ticket
}

/// Writes work of a launch, also during a pause. A launch may have any amount of it.
pub fn finish(ticket: Ticket, work: &Work) {
    settle(ticket, Some(work));
}

/// Says that a launch has started nothing. That of a call that has failed needs no such word.
pub fn cancel(ticket: Ticket) {
    settle(ticket, None);
}

fn settle(Ticket { session: number, launch }: Ticket, work: Option<&Work>) {
    thread::with(|thread| {
        let session = thread.session();
        if session.number != number || session.journal.state() == State::Ended {
            return;
        }
        let (name, queue) =
            work.map_or((0, 0), |work| (work.name.id(session), work.queue.id(session)));
        let now = monotonic_ns();
        let (start, dur) = match work.and_then(|work| work.times) {
            Some((start, end)) => (start.min(now), end.saturating_sub(start).saturating_add(1)),
            None => (now, 0),
        };
        let start = start.wrapping_add_signed(session.journal.settings().wall_offset_ns);
        let args = work.map_or("", |work| work.args);
        thread.write(Record::Work {
            launch,
            queue: queue.into(),
            name: name.into(),
            start,
            dur,
            args,
        });
    });
}
