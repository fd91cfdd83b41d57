//! All that is known of one run, joined across its nodes.

use foldhash::HashMap;
use serde_json::Value;
use tracewell_io::json::{Object, put, shared_text};
use tracewell_model::NONE;

use super::causes::Graph;
use super::channels::{self, Route};
use super::events::ByEvent;
use super::tables::{Call, Callee, Sort, Subject, Tables, Work};

/// Where the program asked for something.
pub(super) struct Provenance {
    pub text: String,
    /// That text, and any file and line, as arguments.
    pub args: Object,
}

/// Slices are numbered as the works, the calls, two phases for each wait, and then the path.
pub(super) struct Machine {
    pub tables: Tables,
    pub routes: HashMap<u32, Route>,
    pub provenances: HashMap<u64, Provenance>,

    /// For each work and each call, the work that made it, or [`NONE`].
    pub creators: Vec<u32>,
    pub callers: Vec<u32>,
    /// The work of each interval of the critical path.
    pub path: Vec<u32>,
}

impl Machine {
    /// Also returns the work that finishes with each event, and the graph of the other events.
    pub fn new(mut tables: Tables) -> (Self, ByEvent, Graph) {
        let inputs = std::mem::take(&mut tables.inputs);
        let ((finishers, (mut creators, callers)), (graph, (routes, repeats))) = rayon::join(
            || {
                let mut finishers = ByEvent::default();
                tables
                    .works
                    .iter()
                    .zip(0..)
                    .filter(|(work, _)| work.finish != 0)
                    .for_each(|(work, index)| _ = finishers.set(work.finish, index));
                let makers =
                    rayon::join(|| creators(&tables, &finishers), || callers(&tables, &finishers));
                (finishers, makers)
            },
            || (Graph::new(inputs), channels::route(&tables)),
        );
        for original in repeats {
            tables.works.push(Work { is_repeat: true, ..tables.works[original] });
            creators.push(creators[original]);
        }
        let provenances = tables.texts.iter().filter_map(|(of, text)| match of {
            Subject::Callee(Callee::Application(id)) if !text.is_empty() => {
                Some((*id, provenance(text)))
            }
            _ => None,
        });
        let provenances = provenances.collect();
        (
            Self { routes, provenances, creators, callers, tables, path: Vec::new() },
            finishers,
            graph,
        )
    }

    pub fn work(&self, index: u32) -> &Work {
        &self.tables.works[index as usize]
    }

    pub fn creator(&self, index: u32) -> Option<u32> {
        Some(self.creators[index as usize]).filter(|&creator| creator != NONE)
    }

    pub fn first_call(&self) -> usize {
        self.tables.works.len()
    }

    pub fn first_phase(&self) -> usize {
        self.first_call() + self.tables.calls.len()
    }

    pub fn first_interval(&self) -> usize {
        self.first_phase() + 2 * self.tables.waits.len()
    }
}

/// Legate writes a list: a text for people, and an object with the file and the line.
fn provenance(text: &str) -> Provenance {
    let (text, location) = serde_json::from_str::<(String, Value)>(text)
        .unwrap_or_else(|_| (text.into(), Value::Null));
    let mut args = Object::default();
    args.key(br#""provenance""#).extend(shared_text(&text));
    for (key, value) in [(br#""file""#, &location["file"]), (br#""line""#, &location["line"])] {
        if !value.is_null() {
            put(args.key(key), value);
        }
    }
    Provenance { text, args }
}

fn creators(tables: &Tables, finishers: &ByEvent) -> Vec<u32> {
    let creator = |(work, index): (&Work, u32)| {
        if work.sort == Sort::Kernel { index - 1 } else { finishers.get(work.creator) }
    };
    tables.works.iter().zip(0..).map(creator).collect()
}

/// An old log does not say which task made a call. It is the last to start or resume on its processor.
fn callers(tables: &Tables, finishers: &ByEvent) -> Vec<u32> {
    let mut resumes = Vec::new();
    if tables.calls.iter().any(|call| call.caller == 0) {
        let may_call = |work: &Work| {
            matches!(work.sort, Sort::Task | Sort::ImplicitTask | Sort::MetaTask | Sort::Message)
        };
        resumes.extend(
            tables
                .works
                .iter()
                .zip(0..)
                .filter(|(work, _)| may_call(work))
                .map(|(work, index)| (work.location, work.start, index)),
        );
        resumes.extend(
            tables
                .waits
                .iter()
                .map(|wait| (tables.works[wait.owner as usize].location, wait.end, wait.owner)),
        );
        resumes.sort_unstable();
    }
    let caller = |call: &Call| {
        if call.caller != 0 {
            return Some(finishers.get(call.caller));
        }
        let earlier = &resumes[..resumes.partition_point(|&(location, time, _)| {
            (location, time) <= (call.processor, call.start)
        })];
        let &(location, _, index) = earlier.last()?;
        (location == call.processor && call.stop <= tables.works[index as usize].stop)
            .then_some(index)
    };
    tables.calls.iter().map(|call| caller(call).unwrap_or(NONE)).collect()
}
