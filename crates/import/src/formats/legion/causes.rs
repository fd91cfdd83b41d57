//! For each event, the work that decided when it fired.

use tracewell_model::NONE;

use super::events::ByEvent;
use super::tables::{Input, Sort, Work};

#[derive(Clone, Copy)]
pub(super) struct Cause {
    /// The work that caused the event, or [`NONE`] if the log does not show it.
    pub work: u32,
    /// When the event fired, as far as is known.
    pub at: i64,
    /// Whether every input on the way is in the log. Otherwise a missing input may have come later.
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

/// The events that have inputs. Each is identified by the index of its last input.
pub(super) struct Graph {
    inputs: Vec<Input>,
    last: ByEvent,
    /// For each input, the one before it.
    earlier: Vec<u32>,
    states: Vec<State>,
}

impl Graph {
    pub fn new(inputs: Vec<Input>) -> Self {
        let (mut last, mut states) = (ByEvent::default(), vec![State::New; inputs.len()]);
        let earlier: Vec<u32> =
            inputs.iter().zip(0..).map(|(input, at)| last.set(input.result, at)).collect();
        earlier
            .iter()
            .filter(|&&at| at != NONE)
            .for_each(|&at| states[at as usize] = State::Done(UNKNOWN));
        Self { inputs, last, earlier, states }
    }

    /// Lists the events that one needs, each also by its last input. Returns the input that was given latest.
    fn gather(&self, at: u32, needed: &mut Vec<(u64, u32)>) -> Input {
        let mut latest = self.inputs[at as usize];
        needed.clear();
        for at in std::iter::successors(Some(at), |&at| {
            Some(self.earlier[at as usize]).filter(|&at| at != NONE)
        }) {
            let input = self.inputs[at as usize];
            needed.extend((input.event != 0).then(|| (input.event, self.last.get(input.event))));
            latest = if input.made > latest.made { input } else { latest };
        }
        // A barrier's generations fire in order.
        if latest.result >> 60 == 2 && latest.result & 0xf_ffff > 1 {
            let before = latest.result - 1;
            needed.extend(Some((before, self.last.get(before))).filter(|&(_, at)| at != NONE));
        }
        latest
    }
}

pub(super) struct Causes<'a> {
    works: &'a [Work],
    finishers: &'a ByEvent,
    graph: Graph,
}

impl<'a> Causes<'a> {
    pub fn new(graph: Graph, works: &'a [Work], finishers: &'a ByEvent) -> Self {
        let mut causes = Self { works, finishers, graph };
        let (mut waiting, mut needed) = (Vec::new(), Vec::new());
        for first in 0..causes.graph.inputs.len() as u32 {
            waiting.push(first);
            while let Some(at) = waiting.pop() {
                let graph = &mut causes.graph;
                let is_new = match graph.states[at as usize] {
                    State::Done(_) => continue,
                    state => matches!(state, State::New),
                };
                let made = graph.gather(at, &mut needed);
                graph.states[at as usize] = State::Open;
                let is_due = |&other: &u32| {
                    is_new && matches!(graph.states.get(other as usize), Some(State::New))
                };
                let mut due = needed.iter().map(|&(_, other)| other).filter(is_due).peekable();
                if due.peek().is_some() {
                    waiting.extend([at].into_iter().chain(due));
                } else {
                    causes.graph.states[at as usize] = State::Done(causes.combine(&made, &needed));
                }
            }
        }
        (causes.graph.inputs, causes.graph.earlier) = Default::default();
        causes
    }

    /// Whether the log has no event records.
    pub fn is_empty(&self) -> bool {
        self.graph.states.is_empty()
    }

    /// The deciding input or, if the event was made after that, its maker.
    fn combine(&self, made: &Input, needed: &[(u64, u32)]) -> Cause {
        let mut is_sure = true;
        let known = needed
            .iter()
            .map(|&(event, at)| self.known(event, at))
            .inspect(|cause| is_sure &= cause.is_sure)
            .filter(|cause| cause.at > 0);
        let deciding = if made.is_any {
            known.min_by_key(|cause| cause.at)
        } else {
            known.max_by_key(|cause| cause.at)
        };
        let (work, at) = match deciding.filter(|cause| cause.at > made.made) {
            Some(cause) => (cause.work, cause.at),
            None => (self.finishers.get(made.maker), made.made),
        };
        Cause { work, at, is_sure }
    }

    #[inline]
    pub fn for_event(&self, event: u64) -> Cause {
        if event == 0 { UNKNOWN } else { self.known(event, self.graph.last.get(event)) }
    }

    #[inline]
    fn known(&self, event: u64, last_input: u32) -> Cause {
        if let Some(&state) = self.graph.states.get(last_input as usize) {
            return if let State::Done(cause) = state { cause } else { UNKNOWN };
        }
        let index = self.finishers.get(event);
        let Some(work) = self.works.get(index as usize) else { return UNKNOWN };
        let (work, at) = match work.sort {
            _ if work.is_outlasted => (index + 1, self.works[index as usize + 1].stop),
            // The log does not say who destroyed it.
            Sort::Instance => (NONE, work.stop),
            _ => (index, work.stop),
        };
        Cause { work, at, is_sure: true }
    }
}
