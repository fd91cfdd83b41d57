//! What one process has done, in unitrace's terms.

use std::collections::HashSet;
use std::rc::Rc;

use serde::Deserialize;
use tracewell_model::{FlowKind, Kind, Process, Trace};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Backend {
    LevelZero,
    OpenCl,
}

impl Backend {
    pub const ALL: [Self; 2] = [Self::LevelZero, Self::OpenCl];

    pub fn word(self) -> &'static str {
        ["L0", "CL"][self as usize]
    }

    fn of(category: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .zip(["level_zero", "opencl"])
            .find(|it| it.1 == category)
            .map(|it| it.0)
    }
}

pub struct Activity<'a> {
    pub trace: &'a Trace,
    pub process: &'a Process,
    /// The slices of its threads, in the order in which they began.
    pub calls: Vec<u32>,
    /// By start.
    pub commands: Vec<Command<'a>>,
}

/// One execution of a kernel, a copy or a fill.
pub struct Command<'a> {
    pub slice: u32,
    /// The call that submitted it.
    pub call: u32,
    pub backend: Backend,
    pub name: &'a str,
    pub facts: Rc<Facts>,
    /// How long it lay in its list before that call.
    pub appended_ns: i64,
}

/// The arguments of a command.
#[derive(Default, Deserialize, PartialEq, Eq, Hash)]
#[serde(default)]
pub struct Facts {
    pub simd: Option<u32>,
    pub arguments: u32,
    #[serde(rename = "shared memory")]
    pub local_bytes: u32,
    #[serde(rename = "private memory")]
    pub private_bytes: u32,
    #[serde(rename = "spill memory")]
    pub spill_bytes: u32,
    /// Level Zero counts groups, and OpenCL items.
    #[serde(alias = "global")]
    grid: Vec<u64>,
    #[serde(alias = "local")]
    block: Vec<u64>,
    bytes: u64,
}

impl Facts {
    pub fn simd(&self) -> Option<String> {
        self.simd
            .filter(|&it| it != 0)
            .map(|it| if it == 1 { "ANY".into() } else { it.to_string() })
    }
}

impl Command<'_> {
    /// The name, with the shape of a kernel or the size of a copy.
    pub fn title(&self) -> String {
        let (name, Facts { grid, block, bytes, .. }) = (self.name, &*self.facts);
        let three = |sizes: &[u64]| {
            let unset = u64::from(!sizes.is_empty());
            let [x, y, z] = [0, 1, 2].map(|at| sizes.get(at).copied().unwrap_or(unset));
            format!("{{{x}; {y}; {z}}}")
        };
        let simd = self.facts.simd().map(|it| format!("SIMD{} ", it.replace("ANY", "_ANY")));
        match bytes {
            0 if grid.is_empty() => name.into(),
            0 => format!("{name}[{}{} {}]", simd.unwrap_or_default(), three(grid), three(block)),
            _ => format!("{name}[{bytes}]"),
        }
    }
}

impl<'a> Activity<'a> {
    /// That of each process.
    pub fn of(trace: &'a Trace) -> Vec<Self> {
        let new = |process| Self { trace, process, calls: Vec::new(), commands: Vec::new() };
        let mut all: Vec<_> = trace.processes.iter().map(new).collect();
        let (slices, flows) = (&trace.slices, &trace.flows);
        for track in trace.tracks.iter().filter(|track| track.device.is_none()) {
            all[track.process as usize].calls.extend(trace.slices_on(track).map(|at| at as u32));
        }
        let launches = (0..flows.kind.len()).filter(|&at| flows.kind[at] == FlowKind::Launch);
        let mut launches: Vec<_> =
            launches.map(|at| (flows.slice_out[at], flows.slice_in[at])).collect();
        launches.sort_unstable_by_key(|&(_, slice)| slices.event[slice as usize]);
        let (mut args, mut known) = (trace.args.reader(), HashSet::<Rc<Facts>>::new());
        for (call, slice) in launches {
            let Some(backend) = Backend::of(trace.names.category(slices.label[call as usize]))
            else {
                continue;
            };
            let event = slices.event[slice as usize];
            let facts = args.raw(event).and_then(|raw| serde_json::from_slice(raw).ok());
            let facts: Facts = facts.unwrap_or_default();
            let facts = known.get(&facts).cloned().unwrap_or_else(|| Rc::new(facts));
            known.insert(facts.clone());
            let appended = args.member(event, "appended_ns_before").and_then(|ns| ns.parse().ok());
            let is_transfer = matches!(trace.label(slice).kind, Kind::Copy | Kind::Memset);
            let name =
                trace.name(if is_transfer && backend == Backend::OpenCl { call } else { slice });
            let command =
                Command { slice, call, backend, name, facts, appended_ns: appended.unwrap_or(0) };
            let track = &trace.tracks[slices.track[slice as usize] as usize];
            all[track.process as usize].commands.push(command);
        }
        for activity in &mut all {
            activity.calls.sort_unstable_by_key(|&call| slices.event[call as usize]);
            activity.commands.sort_by_key(|command| slices.ts[command.slice as usize]);
        }
        all
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.commands.is_empty()
    }

    pub fn pid(&self) -> u32 {
        self.process.pid.as_ref().and_then(|pid| pid.parse().ok()).unwrap_or(0)
    }

    /// What tells its files from those of other processes.
    pub fn number(&self) -> String {
        let rank = self.process.rank.map(|rank| format!(".{rank}"));
        format!("{}{}", self.pid(), rank.unwrap_or_default())
    }

    /// Its name, as short as the kernel keeps it.
    pub fn program(&self) -> String {
        let name = self.process.name.as_deref().and_then(|name| name.split(' ').next());
        let name = name.filter(|name| !name.is_empty()).unwrap_or("unitrace");
        name[..name.floor_char_boundary(15)].replace('/', "_")
    }

    /// The backend of a call, if it is one of theirs.
    pub fn backend(&self, call: u32) -> Option<Backend> {
        Backend::of(self.category(call))
    }

    pub fn category(&self, slice: u32) -> &'a str {
        self.trace.names.category(self.trace.slices.label[slice as usize])
    }

    pub fn track(&self, slice: u32) -> &'a tracewell_model::Track {
        &self.trace.tracks[self.trace.slices.track[slice as usize] as usize]
    }

    pub fn tid(&self, call: u32) -> u32 {
        self.track(call).tid.as_ref().and_then(|tid| tid.parse().ok()).unwrap_or(0)
    }

    pub fn start(&self, slice: u32) -> i64 {
        self.trace.slices.ts[slice as usize]
    }

    pub fn length(&self, slice: u32) -> i64 {
        self.trace.slices.dur[slice as usize]
    }

    pub fn is_finished(&self, slice: u32) -> bool {
        !self.trace.slices.unfinished.value(slice as usize)
    }

    pub fn finished_commands(&self) -> impl Iterator<Item = &Command<'a>> {
        self.commands.iter().filter(|command| self.is_finished(command.slice))
    }
}
