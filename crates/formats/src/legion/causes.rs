//! For each event, the work that decided when it fired.

use foldhash::HashMap;
use tracewell_model::NONE;

use super::machine::Machine;
use super::tables::{Input, Sort};

#[derive(Clone, Copy)]
pub(super) struct Cause {
    /// [`NONE`] if it is nothing that the log shows.
    pub work: u32,
    /// When the event fired, as far as is known.
    pub at: i64,
    /// Whether every input on the way is in the log. Else one that is not may have come later.
    pub is_sure: bool,
}

const UNKNOWN: Cause = Cause { work: NONE, at: 0, is_sure: false };

#[derive(Clone, Copy)]
enum State {
    New,
    /// Its inputs are being worked out. In a cycle, it is unknown to them.
    Open,
    Done(Cause),
}

pub(super) struct Causes<'a> {
    machine: &'a Machine,
    /// The events that have inputs, as indexes into `states`.
    index: HashMap<u64, u32>,
    states: Vec<State>,
}

/// A barrier's generations fire in order.
fn earlier_generation(event: u64) -> Option<u64> {
    (event >> 60 == 2 && event & 0xf_ffff > 1).then(|| event - 1)
}

impl<'a> Causes<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        let events: Vec<&[(u64, Input)]> =
            machine.tables.inputs.0.chunk_by(|a, b| a.0 == b.0).collect();
        let index = events.iter().zip(0..).map(|(inputs, at)| (inputs[0].0, at)).collect();
        let mut causes = Self { machine, index, states: vec![State::New; events.len()] };
        let mut waiting = Vec::new();
        for first in 0..events.len() {
            waiting.push(first);
            while let Some(&at) = waiting.last() {
                let (event, inputs) = (events[at][0].0, events[at].iter().map(|(_, input)| input));
                let earlier =
                    earlier_generation(event).filter(|earlier| causes.index.contains_key(earlier));
                let needed = inputs
                    .clone()
                    .map(|input| input.event)
                    .filter(|&event| event != 0)
                    .chain(earlier);
                match causes.states[at] {
                    State::New => {
                        causes.states[at] = State::Open;
                        let others =
                            needed.filter_map(|event| Some(*causes.index.get(&event)? as usize));
                        waiting.extend(
                            others.filter(|&other| matches!(causes.states[other], State::New)),
                        );
                        continue;
                    }
                    State::Open => {
                        let last =
                            inputs.max_by_key(|input| input.made).unwrap_or(&events[at][0].1);
                        causes.states[at] = State::Done(causes.combine(last, needed));
                    }
                    State::Done(_) => {}
                }
                waiting.pop();
            }
        }
        causes
    }

    /// The deciding input or, if the event was made after that, its maker.
    fn combine(&self, made: &Input, inputs: impl Iterator<Item = u64>) -> Cause {
        let mut is_sure = true;
        let known = inputs
            .map(|event| self.of(event))
            .inspect(|cause| is_sure &= cause.is_sure)
            .filter(|cause| cause.at > 0);
        let deciding = if made.is_any {
            known.min_by_key(|cause| cause.at)
        } else {
            known.max_by_key(|cause| cause.at)
        };
        let (work, at) = match deciding.filter(|cause| cause.at > made.made) {
            Some(cause) => (cause.work, cause.at),
            None => (self.machine.finishers.get(&made.maker).copied().unwrap_or(NONE), made.made),
        };
        Cause { work, at, is_sure }
    }

    pub fn of(&self, event: u64) -> Cause {
        if event == 0 {
            return UNKNOWN;
        }
        if let Some(&at) = self.index.get(&event) {
            return if let State::Done(cause) = self.states[at as usize] { cause } else { UNKNOWN };
        }
        let Some(&index) = self.machine.finishers.get(&event) else { return UNKNOWN };
        let (work, next) =
            (self.machine.work(index), self.machine.tables.works.get(index as usize + 1));
        match next.filter(|next| next.sort == Sort::Kernel && next.stop > work.stop) {
            Some(kernel) => Cause { work: index + 1, at: kernel.stop, is_sure: true },
            // The log does not say who destroyed an instance.
            None => Cause {
                work: if work.sort == Sort::Instance { NONE } else { index },
                at: work.stop,
                is_sure: true,
            },
        }
    }
}
