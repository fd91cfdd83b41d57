//! What is done with one file, here or on the node that holds it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tracewell_analysis::clocks;
use tracewell_analysis::explain::Digest;
use tracewell_analysis::parts::{Order, Outline, Setting};
use tracewell_analysis::stats::Tally;
use tracewell_formats::parts::{self, File, Held, Part, Skipped};
use tracewell_formats::{Options, Progress, export, name_of};
use tracewell_model::{Problem, Selection, TimeSpan, Trace};

use crate::place::Place;

/// A stored part's name takes at most this much from its input's.
const MOST_NAME_CHARS: usize = 50;

#[derive(Clone, Serialize, Deserialize)]
pub enum Unit {
    /// One of `of` files.
    File { file: File, index: usize, of: usize },
    /// Inputs that only make sense together.
    Whole(Vec<PathBuf>),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Work {
    /// Only the outlines.
    Survey,
    Explain {
        for_report: bool,
    },
    Stats {
        is_rounded: bool,
    },
    /// Write Parquet into this folder.
    Store(PathBuf),
}

#[derive(Serialize, Deserialize)]
pub struct Task {
    pub unit: Unit,
    pub selection: Selection,
    pub work: Work,
    /// On a second reading, for each part that is still to be done.
    pub settings: Option<Vec<Option<Setting>>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    /// One for each part, on a first reading.
    pub outlines: Vec<(Order, Outline)>,
    /// Likewise. A part that needs its setting is not done on a first reading.
    pub done: Vec<Option<Done>>,
    pub tally: Tally,
    pub skipped: Vec<Skipped>,
    /// Whether it holds a node's log.
    pub has_log: bool,
}

/// What the selection kept of a part.
#[derive(Serialize, Deserialize)]
pub struct Done {
    /// By source.
    pub spans: Vec<Option<TimeSpan>>,
    /// Whether its times are on the common timeline already.
    pub is_placed: bool,
    pub is_empty: bool,
    /// What the selection had to say.
    pub notes: Vec<Problem>,
    pub digest: Option<Digest>,
}

impl Task {
    pub fn run(&self, options: Options) -> Result<Reply> {
        let mut reply = Reply::default();
        match &self.unit {
            Unit::Whole(paths) => {
                let trace = tracewell_formats::load(paths, options, &Progress::default())?;
                let name = paths.first().map(|it| name_of(it)).unwrap_or_default();
                self.add(Part { name, rank: None, trace }, (0, 1), &mut reply)?;
            }
            Unit::File { file, index, of } => {
                for held in parts::read(file, options) {
                    match held? {
                        Held::Part(part) => self.add(*part, (*index, *of), &mut reply)?,
                        Held::Log => reply.has_log = true,
                        Held::Skipped(skipped) => reply.skipped.push(skipped),
                    }
                }
            }
        }
        Ok(reply)
    }

    fn add(&self, part: Part, (file, files): (usize, usize), reply: &mut Reply) -> Result<()> {
        let (Part { name, rank, trace }, member) = (part, reply.done.len());
        let (order, known) = ((rank.is_none(), rank, file, member), trace.problems.len());
        let selected = match &self.settings {
            Some(settings) => (settings.get(member).and_then(Option::as_ref))
                .map(|setting| setting.select(trace, &self.selection)),
            None => {
                reply.outlines.push((order, Outline::of(name.clone(), &trace, &self.selection)));
                // `explain` takes a stray time for the whole trace's start or end.
                let has_strays = trace.span != trace.extent;
                let waits = self.selection.is_timed()
                    || has_strays && matches!(self.work, Work::Explain { .. });
                (!waits).then(|| trace.select_part(&self.selection, &[]))
            }
        };
        let Some(trace) = selected else {
            reply.done.push(None);
            return Ok(());
        };
        let mut done = Done {
            spans: clocks::spans(&trace),
            is_placed: self.settings.is_some(),
            is_empty: trace.tracks.is_empty(),
            notes: trace.problems[known..].to_vec(),
            digest: None,
        };
        match &self.work {
            Work::Survey => {}
            Work::Explain { for_report } => done.digest = Some(Digest::of(&trace, *for_report)),
            Work::Stats { is_rounded } => {
                reply.tally.add(Tally::of(&trace, order));
                if *is_rounded {
                    reply.tally.round();
                }
            }
            Work::Store(_) if done.is_empty && trace.ids.is_some() && trace.is_complete() => {}
            Work::Store(folder) => {
                store(&trace, folder, &stored_name(&name, file, files, member))?;
            }
        }
        reply.done.push(Some(done));
        Ok(())
    }
}

/// The names sort as the inputs do, so the folder opens with the same ids.
fn stored_name(name: &str, file: usize, files: usize, member: usize) -> String {
    let name = name.rsplit(['/', '\\']).find(|it| !it.is_empty()).unwrap_or_default();
    let stem: String = name.chars().take_while(|&it| it != '.').take(MOST_NAME_CHARS).collect();
    let member = if member == 0 { String::new() } else { format!(".{member:07}") };
    format!("{file:0width$}{member}-{stem}.parquet", width = (files - 1).to_string().len())
}

/// `pending` is the hidden folder within the output, where the parts wait.
pub fn store(trace: &Trace, pending: &Path, name: &str) -> Result<()> {
    let target = export::Target::Parquet;
    let request = export::Request { target, stacks: None, compression: None, title: "" };
    let place = Place::known_as(&pending.with_file_name(name), pending.join(name));
    place.fill(|out| export::write(trace, request, out).map(drop))
}
